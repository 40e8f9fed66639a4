#include "grequest/start.h"

#include "base/options.h"
#include "future/read.h"
#include "grequest/drive.h"
#include "grequest/raise.h"
#include "grequest/status.h"
#include "mpi/operation.h"
#include "progress/thread.h"

_Atomic(void (*)(void)) mfi_on_next_request;

#ifdef HAVE_MPIX_GREQUEST_START

/* The status that these two get may be derived from MPI_STATUSES_IGNORE: never touch it. */
static int poll_hook(void *state, MPI_Status *status)
{
    (void)status;
    mfi_request_poll(state);
    return MPI_SUCCESS;
}

static int wait_hook(int count, void **states, double timeout, MPI_Status *status)
{
    (void)timeout;
    (void)status;
    for (int i = 0; i < count; i++)
        mfi_request_wait(states[i]);
    return MPI_SUCCESS;
}

/* The hooks are given even when something else drives progress: MPICH 4 aborts in an MPI_Waitall
 * over a null request and a pending one that has no wait hook. */
static int start_grequest(void *state, MPI_Request *request)
{
    return MPIX_Grequest_start(mfi_request_query, mfi_request_free, mfi_request_cancel, poll_hook,
                               wait_hook, state, request);
}

#else

static int start_grequest(void *state, MPI_Request *request)
{
    return MPI_Grequest_start(mfi_request_query, mfi_request_free, mfi_request_cancel, state,
                              request);
}

#endif

/* Requests that the program has freed may be waiting to be detached. */
static COLD bool is_still_full(void)
{
    if (may_run_callbacks())
        mfi_run_deferred();
    return load_relaxed(&mfi_live_requests) >= MFUT_MAX_REQUESTS;
}

static int check_can_make_request(const char *call)
{
    int code = check_may_start_mpi(call);
    if (code)
        return code;
    if (unlikely(load_relaxed(&mfi_live_requests) >= MFUT_MAX_REQUESTS) && is_still_full())
        return fail(MFUT_ERR_LIMIT,
                    "%s: %d requests are live, which is the limit; wait for some, or give many "
                    "futures one request with mfut_collect_all",
                    call, MFUT_MAX_REQUESTS);
    if (unlikely(!HAS_POLL_HOOK && !load_relaxed(&mfi_wrapped) && !mfi_progress_thread_runs()))
        return fail(
            MFUT_ERR_STATE,
            "%s: nothing would drive the request, since this MPI has no poll hook, and the "
            "program's MPI calls are not bound to mfut; unset MFUT_INTERCEPT, link mfut-pmpi ahead "
            "of MPI, or set MFUT_PROGRESS=thread",
            call);
    if (unlikely(load_relaxed(&mfi_on_next_request))) {
        void (*hook)(void) = atomic_exchange(&mfi_on_next_request, NULL);
        if (hook)
            hook();
    }
    return check_room_for_requests(call, 1);
}

static int make_request(const char *call, mfut_future *f, unsigned flags, MPI_Request *handle)
{
    if (unlikely(!handle))
        return fail_null(call, "the place for the request");
    *handle = MPI_REQUEST_NULL;
    if (unlikely(!f))
        return fail_missing_future(call);
    if (unlikely(flags & MFUT_REQUEST_QUIET) && has_flag(f, FLAG_LOST_STEP))
        return fail(MFUT_ERR_STATE,
                    "%s: an mfut_chain failed, so the future lacks a step, which a quiet request "
                    "would hide",
                    call);
    int code = check_flags(call, flags, MFUT_REQUEST_QUIET, "MFUT_REQUEST_QUIET");
    if (!code)
        code = check_can_make_request(call);
    if (code)
        return code;
    struct request *request = cell_alloc();
    if (unlikely(!request))
        return fail_nomem(call);
    request->cancellation.run = NULL;
    store_relaxed(&request->future, f);
    request->failure = NULL;
    store_relaxed(&request->references, 2);
    int error = start_grequest(request, &request->handle);
    if (unlikely(error != MPI_SUCCESS)) {
        cell_free(request);
        return fail(MFUT_ERR_MPI, "%s: MPI could not start a generalized request (error %d)", call,
                    error);
    }
    *handle = request->handle;
    mfi_request_follow(request, f, flags & MFUT_REQUEST_QUIET);
    return 0;
}

int mfut_request(mfut_future *f, unsigned flags, MPI_Request *request)
{
    int code = make_request(__func__, f, flags, request);
    if (unlikely(code) && !(flags & MFUT_REQUEST_QUIET))
        mfi_raise_last_error();
    return code;
}

int mfut_into_request(mfut_future **f, MPI_Request *request)
{
    mfut_future *handle = f ? *f : NULL;
    int code = make_request(__func__, handle, 0, request);
    if (unlikely(code)) {
        mfi_raise_last_error();
        return code;
    }
    *f = NULL;
    mfut_release(handle);
    return 0;
}

int mfut_mpi_status(const mfut_future *f, MPI_Status *status)
{
    if (!status || status == MPI_STATUS_IGNORE)
        return fail_null(__func__, "the place for the status");
    int code = check_ended("mfut_mpi_status", f);
    if (code)
        return code;
    outcome_note_seen(&f->outcome);
    status_of_outcome(&f->outcome, status);
    return 0;
}
