/* The program's communicators that mfut is duplicating with MPI_Comm_idup, on Open MPI. It starts
 * that call's inner collectives later, at a different moment on each rank, so any other that starts
 * on the same communicator meanwhile can match them. The wrappers hold such calls back. */
#ifndef MFUT_MPI_DUPLICATING_H
#define MFUT_MPI_DUPLICATING_H

#include "base/list.h"

#include <mpi.h>
#include <stdatomic.h>

struct duplicating {
    struct node node;
    MPI_Comm parent;
};

/* Calls on one communicator are ordered by the program, so a relaxed load sees those that matter.
 */
INTERNAL atomic_size_t mfi_duplicating_count;

HOT_INLINE bool any_comm_is_duplicating(void)
{
#ifdef OPEN_MPI
    return unlikely(load_relaxed(&mfi_duplicating_count) != 0);
#else
    return false;
#endif
}

/* A pass of progress must be what ends it. */
void mfi_duplicating_begin(struct duplicating *entry, MPI_Comm parent);
void mfi_duplicating_end(struct duplicating *entry);

bool mfi_is_duplicating(MPI_Comm parent);

#endif
