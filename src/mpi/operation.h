/* MPI operations as futures, and the limit on the MPI requests that the library holds. */
#ifndef MFUT_MPI_OPERATION_H
#define MFUT_MPI_OPERATION_H

#include "progress/pollable.h"

#include <mfut/bridge.h>

/* Records that `what` failed at once, and gives MFUT_ERR_MPI. */
COLD int mfi_fail_mpi(const char *call, const char *what, int error);

/* The outcome of an operation that failed later, with MPI's code in status->MPI_ERROR. */
COLD struct outcome mfi_outcome_of_mpi_failure(const char *what, const MPI_Status *status);

/* Made by mfut_request, and not yet both complete and freed. */
INTERNAL _Atomic size_t mfi_live_requests;

/* Pending operations that mfut made persistent. MPICH holds two requests for each. */
INTERNAL _Atomic size_t mfi_persistent_operations;

INTERNAL struct queue mfi_mpi_operations;

/* Threads that race may pass the limit by one each, for which MPI has ample room. */
HOT_INLINE int check_room_for_request(const char *call)
{
    if (likely(load_relaxed(&mfi_live_requests) + load_relaxed(&mfi_mpi_operations.source.pending) +
                   load_relaxed(&mfi_persistent_operations) <
               MFUT_MAX_MPI_REQUESTS))
        return 0;
    return fail(MFUT_ERR_LIMIT,
                "%s: mfut already holds %d MPI requests, and MPI would abort with many more; wait "
                "for some first",
                call, MFUT_MAX_MPI_REQUESTS);
}

#endif
