/* How many MPI requests the library holds, for its operations and for mfut_request together. */
#ifndef MFUT_PROGRESS_BUDGET_H
#define MFUT_PROGRESS_BUDGET_H

#include "progress/pollable.h"

#include <mfut/bridge.h>

/* Made by mfut_request, and not yet both complete and freed. */
INTERNAL _Atomic size_t mfi_live_requests;

/* Pending operations that mfut made persistent. MPICH holds two requests for each. */
INTERNAL _Atomic size_t mfi_persistent_operations;

/* Threads that race may pass the limit by one each, for which MPI has ample room. */
HOT_INLINE int check_room_for_request(const char *call)
{
    if (likely(load_relaxed(&mfi_live_requests) + queue_length(QUEUE_REQUESTS) +
                   load_relaxed(&mfi_persistent_operations) <
               MFUT_MAX_MPI_REQUESTS))
        return 0;
    return fail(MFUT_ERR_LIMIT,
                "%s: mfut already holds %d MPI requests, and MPI would abort with many more; wait "
                "for some first",
                call, MFUT_MAX_MPI_REQUESTS);
}

#endif
