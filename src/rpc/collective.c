#include "rpc/collective.h"

#include "diagnostics/debug_info.h"
#include "mpi/operation.h"

#include <sched.h>

/* With no memory for a future, other groups are not served. */
int mfi_finish_collective(const char *call, const char *what, int error, MPI_Request *request)
{
    mfut_future *f = NULL;
    if (error == MPI_SUCCESS && mfut_from_request(request, 0, &f) != 0)
        error = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (!f)
        return error == MPI_SUCCESS ? 0 : mfi_fail_mpi(call, what, error);
    mfi_suggest_name(f, "%s, which needs every rank", call);
    int code = 0;
    do
        code = mfut_wait(f);
    while (!mfut_done(f));
    mfut_release(f);
    return code;
}

/* In a blocking collective a rank serves no other group, and a rank may still be in a callback that
 * waits for another. So the others serve if a round takes long, but not before, since their own
 * callbacks could begin such a wait. The next round tells all whether any did. Patience grows, so
 * that the rounds end under any load.
 */
void mfi_gather_for_blocking_call(const char *call, MPI_Comm comm)
{
    bool has_served = true;
    for (int64_t patience = 100 * MILLISECOND;; patience *= 4) {
        MPI_Request request = MPI_REQUEST_NULL;
        int any_has_served = has_served;
        int error =
            PMPI_Iallreduce(MPI_IN_PLACE, &any_has_served, 1, MPI_INT, MPI_MAX, comm, &request);
        int done = 0;
        for (int64_t until = clock_now() + patience;
             error == MPI_SUCCESS && !done && clock_now() < until; sched_yield())
            error = PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
        has_served = !done;
        if ((!done && mfi_finish_collective(call, "MPI_Iallreduce", error, &request)) ||
            !any_has_served)
            return;
    }
}

int mfi_agree_on_largest(const char *call, int64_t values[], int count, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    return mfi_finish_collective(
        call, "MPI_Iallreduce",
        MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, comm, &request),
        &request);
}
