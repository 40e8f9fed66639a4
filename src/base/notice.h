/* What the library says on stderr. Many ranks share that stream, so each line names its own. */
#ifndef MFUT_BASE_NOTICE_H
#define MFUT_BASE_NOTICE_H

#include "base/error.h"

#include <stdio.h>

/* In MPI_COMM_WORLD. The first mfut_init stores it, for threads that may not ask MPI. */
INTERNAL _Atomic int mfi_world_rank;

#define NOTICE_PREFIX "mfut: rank %d: "

enum { NAME_SHOWN = 120 };

/* Prints one line. */
#define notice(format, ...)                                                                        \
    (void)fprintf(stderr, NOTICE_PREFIX format "\n", load_relaxed(&mfi_world_rank), __VA_ARGS__)

/* A name or a message may hold anything, but must not break the lines, or drive a terminal. This
 * copies it with a question mark for each control character. What does not fit is cut between
 * characters, and ends in three dots. `size` is at least 8. */
void mfi_copy_printable(char *to, size_t size, const char *text);

#endif
