/* A message's envelope, in words. */
#ifndef MFUT_MPI_ENVELOPE_H
#define MFUT_MPI_ENVELOPE_H

#include "future/future.h"

/* The detail of a send, a receive or a probe. `direction` is "to" or "from". */
void mfi_describe_envelope(struct description *description, const char *direction, int rank,
                           int tag, MPI_Comm comm);

const char *mfi_name_of_comm(MPI_Comm comm);

#endif
