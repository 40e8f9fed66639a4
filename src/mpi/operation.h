/* MPI operations as futures, and the limit on the MPI requests that the library holds. */
#ifndef MFUT_MPI_OPERATION_H
#define MFUT_MPI_OPERATION_H

#include "progress/pollable.h"

#include <mfut/bridge.h>

/* Records that `what` failed at once, and gives MFUT_ERR_MPI. */
COLD int mfi_fail_mpi(const char *call, const char *what, int error);

/* The outcome of an operation that failed later, with MPI's code in status->MPI_ERROR. */
COLD struct outcome mfi_outcome_of_mpi_failure(const char *what, const MPI_Status *status);

/* Whether a request that has completed was cancelled, which the program may have done before it
 * gave it to us. Clears a bit that is false. */
bool mfi_was_cancelled(bool cancel_sent, MPI_Status *status);

/* The operation of a future from mfut_start, whose request is for whoever has claimed it; or NULL.
 */
struct pollable *mfi_round_of(const mfut_future *f, MPI_Request **request);

/* Made by mfut_request, and not yet both complete and freed. */
INTERNAL _Atomic size_t mfi_live_requests;

/* Requests beyond one for each pending operation: those of patterns, and the second that MPICH
 * holds for an operation that mfut made persistent. */
INTERNAL _Atomic size_t mfi_further_requests;

INTERNAL struct queue mfi_mpi_operations;

/* Threads that race may pass the limit by one each, for which MPI has ample room. */
HOT_INLINE int check_room_for_requests(const char *call, size_t count)
{
    size_t held = load_relaxed(&mfi_live_requests) +
                  load_relaxed(&mfi_mpi_operations.source.pending) +
                  load_relaxed(&mfi_further_requests);
    if (likely(held + count <= MFUT_MAX_MPI_REQUESTS))
        return 0;
    return fail(MFUT_ERR_LIMIT,
                "%s: mfut already holds %zu MPI requests, and MPI would abort with many more; wait "
                "for some first",
                call, held);
}

#endif
