/* Ways for ranks to wait for each other while they drive futures. The messages are the same whether
 * or not a rank has anything to drive. All give MPI's code, and have met comm's error handler. */
#ifndef MFUT_INTERCEPT_COLLECTIVE_BARRIER_H
#define MFUT_INTERCEPT_COLLECTIVE_BARRIER_H

#include "intercept/collective_mark.h"
#include "mpi/duplicating.h"

/* Comes before a call that starts a nonblocking collective on comm, or may do so within MPI. */
void mfi_await_duplicate(MPI_Comm comm);

HOT_INLINE void await_duplicate(MPI_Comm comm)
{
    if (any_comm_is_duplicating())
        mfi_await_duplicate(comm);
}

/* These two return once every rank of comm has called them, in both groups if it has two. */
int mfi_barrier_driving(MPI_Comm comm);
int mfi_maximum_driving(MPI_Comm comm, int *value);

/* A barrier for the members of a group alone. It does nothing for any other caller, or if the group
 * is not within the family. */
int mfi_group_barrier_driving(MPI_Comm comm, const struct family *family, MPI_Group group, int tag);

/* Swaps a value with one rank of the intracommunicator. If there is no such rank, the value is 0.
 */
int mfi_swap_driving(MPI_Comm comm, const struct family *family, int rank, int tag, int *value);

#endif
