/* A message's envelope, in words. None of this calls MPI. */
#ifndef MFUT_MPI_ENVELOPE_H
#define MFUT_MPI_ENVELOPE_H

#include "future/future.h"

/* The detail and the wait of a send, a receive or a probe. `direction` ends in "to" or "from". */
void mfi_describe_envelope(struct description *description, enum wait_kind kind,
                           const char *direction, int rank, int tag, MPI_Comm comm);

/* As in "MPI_Irecv from rank 1, tag 7, on MPI_COMM_WORLD", for a message or a collective. */
void mfi_word_wait(char *text, size_t size, const struct peer_wait *wait);

enum { COMM_WORDS = 72, RANK_WORDS = 56 };

/* Each gives `text`. A rank is given as in MPI_COMM_WORLD, where the watchdog knows that. */
const char *mfi_word_rank(char text[RANK_WORDS], int rank, MPI_Comm comm);
const char *mfi_word_comm(char text[COMM_WORDS], MPI_Comm comm);

#endif
