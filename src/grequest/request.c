/* Futures as generalized requests.
 *
 * MPICH 4 holds its global lock while it runs the cancel and free hooks, so those two may neither
 * call MPI nor run anything of the application's. A request therefore has no reference to its
 * future: it watches it while it is pending, and copies what it needs when it completes. It shares
 * a failure, which counts as seen only once MPI has asked for it. */
#include "grequest/request.h"

#include "base/options.h"
#include "future/cancel.h"
#include "future/fence.h"
#include "future/read.h"
#include "grequest/directory.h"
#include "grequest/drive.h"
#include "grequest/raise.h"
#include "grequest/status.h"
#include "progress/budget.h"
#include "progress/progress.h"
#include "progress/thread.h"

FITS_IN_CELL(struct request);

void mfi_request_release(struct request *request)
{
    if (counter_add(&request->references, -1) != 0)
        return;
    if (unlikely(request->failure))
        mfi_failure_release_later(request->failure);
    cell_free(request);
    counter_add(&mfi_live_requests, -1);
}

HOT_INLINE void complete(struct request *request)
{
    if (load_relaxed(&mfi_wrapped))
        mfi_directory_remove(request);
    store_release(&request->future, NULL);
    PMPI_Grequest_complete(request->handle);
    mfi_request_release(request);
}

/* For a future that failed, was cancelled, or lost a step. */
static COLD void keep_failure(struct request *request, const mfut_future *f)
{
    if (f->outcome.code && request->status.MPI_ERROR == MPI_SUCCESS)
        return;
    struct outcome failure =
        f->outcome.code ? mfi_outcome_pass_failure(&f->outcome) : mfi_outcome_of_lost_step();
    if (!f->outcome.code)
        status_of_outcome(&failure, &request->status);
    if (!outcome_box(&failure)) /* a static message, which needs no report */
        failure = mfi_outcome_of_quiet_failure(&failure);
    request->failure = outcome_box(&failure);
}

HOT_INLINE void complete_as(struct request *request, const mfut_future *f, bool quiet)
{
    status_of_outcome(&f->outcome, &request->status);
    if (quiet)
        request->status.MPI_ERROR = MPI_SUCCESS;
    else if (unlikely(f->outcome.code || has_flag(f, FLAG_LOST_STEP)))
        keep_failure(request, f);
    complete(request);
}

static void pass_fence_plainly(struct watcher *watcher, mfut_future *work);
static void pass_fence_quietly(struct watcher *watcher, mfut_future *work);

/* MPI knows no streams, so the request goes on to watch the work behind a held future. */
static NOINLINE void pass_fences(struct request *request, mfut_future *f, bool quiet)
{
    static const struct watcher_type types[] = {{pass_fence_plainly, WATCHER_CALLBACK},
                                                {pass_fence_quietly, WATCHER_CALLBACK}};
    request->fenced = f;
    request->watcher.type = &types[quiet];
    for (mfut_future *work; (work = mfi_fences_unfinished(f));) {
        atomic_store(&request->future, work);
        if (future_watch_before(work, STATE_ENDED, &request->watcher))
            return;
    }
    const mfut_future *failed = f->outcome.code ? NULL : mfi_fences_failed(f);
    complete_as(request, failed ? failed : f, quiet);
    mfi_future_unhold(f);
}

static void pass_fence_plainly(struct watcher *watcher, mfut_future *work)
{
    (void)work;
    struct request *request = container_of(watcher, struct request, watcher);
    pass_fences(request, request->fenced, false);
}

static void pass_fence_quietly(struct watcher *watcher, mfut_future *work)
{
    (void)work;
    struct request *request = container_of(watcher, struct request, watcher);
    pass_fences(request, request->fenced, true);
}

HOT_INLINE void follow_future(struct watcher *watcher, mfut_future *f, bool quiet)
{
    struct request *request = container_of(watcher, struct request, watcher);
    if (!is_fenced(f)) {
        complete_as(request, f, quiet);
        return;
    }
    future_hold(f);
    pass_fences(request, f, quiet);
}

static void complete_plainly(struct watcher *watcher, mfut_future *f)
{
    follow_future(watcher, f, false);
}

static void complete_quietly(struct watcher *watcher, mfut_future *f)
{
    follow_future(watcher, f, true);
}

/* MPI may call this any number of times, or never. */
int mfi_request_query(void *state, MPI_Status *status)
{
    struct request *request = state;
    if (unlikely(load_acquire(&request->future))) /* MPI asks only about complete requests */
        return MPI_ERR_PENDING;
    *status = request->status;
    struct box *failure = request->failure;
    if (unlikely(failure)) {
        store_relaxed(&failure->seen, true);
        mfi_explain_if_fatal(failure->failure ? failure->failure : MFUT_ERR_ABANDONED,
                             failure->data);
    }
    return request->status.MPI_ERROR;
}

mfut_future *mfi_request_hold_future(struct request *request)
{
    mfut_future *f = atomic_load(&request->future);
    if (!f || !mfi_future_try_hold(f))
        return NULL;
    if (atomic_load(&request->future) == f)
        return f;
    mfi_future_unhold(f);
    return NULL;
}

static void cancel_future(struct job *job)
{
    struct request *request = container_of(job, struct request, cancellation);
    mfut_future *f = mfi_request_hold_future(request);
    if (f) {
        mfi_cancel(f);
        mfi_future_unhold(f);
    }
    mfi_request_release(request);
}

/* Calls of MPI on one request do not overlap, so `cancellation.run` needs no lock. */
int mfi_request_cancel(void *state, int complete)
{
    struct request *request = state;
    if (complete || request->cancellation.run)
        return MPI_SUCCESS;
    request->cancellation = (struct job){.run = cancel_future};
    counter_add(&request->references, 1);
    if (!mfi_backlog_add_job(&request->cancellation))
        mfi_request_release(request);
    return MPI_SUCCESS;
}

static void stop_watching(struct request *request, mfut_future *f)
{
    spin_lock(&f->lock);
    bool watching = !future_has_ended(f) && node_is_listed(&request->watcher.node);
    if (watching)
        list_remove(&f->watchers, &request->watcher.node);
    spin_unlock(&f->lock);
    if (!watching)
        return;
    void (*run)(struct watcher *, mfut_future *) = request->watcher.type->run;
    if (run == pass_fence_plainly || run == pass_fence_quietly)
        mfi_future_unhold(request->fenced);
    status_of_outcome(&(struct outcome){.form = FORM_INLINE}, &request->status);
    complete(request);
}

/* The job of an earlier MPI_Cancel may not have run yet, and would find no future afterwards. */
void mfi_request_detach(struct request *request, mfut_future *f)
{
    struct scope scope;
    scope_enter(&scope);
    if (request->cancellation.run)
        mfi_cancel(f);
    stop_watching(request, f);
    scope_leave(&scope);
}

struct detachment {
    struct job job;
    struct request *request; /* with MPI's reference */
};

static void run_detachment(struct job *job)
{
    struct request *request = container_of(job, struct detachment, job)->request;
    cell_free(job);
    mfut_future *f = mfi_request_hold_future(request);
    if (f) {
        mfi_request_detach(request, f);
        mfi_future_unhold(f);
    }
    mfi_request_release(request);
}

/* MPICH 4 calls this as soon as the program frees a request, but keeps that until it completes. */
static COLD bool detach_later(struct request *request)
{
    struct detachment *detachment = cell_alloc();
    if (!detachment)
        return false;
    *detachment = (struct detachment){{.run = run_detachment, .is_callback = true}, request};
    bool added = mfi_backlog_add_job(&detachment->job);
    if (!added)
        cell_free(detachment);
    return added;
}

int mfi_request_free(void *state)
{
    struct request *request = state;
    if (likely(!load_relaxed(&request->future)) || !detach_later(request))
        mfi_request_release(request);
    return MPI_SUCCESS;
}

/* Requests that the program has freed may be waiting to be detached. */
static COLD bool is_still_full(void)
{
    if (may_run_callbacks())
        mfi_run_backlog();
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
    return check_room_for_request(call);
}

static int make_request(const char *call, mfut_future *f, unsigned flags, MPI_Request *handle)
{
    static const struct watcher_type plain = {complete_plainly, WATCHER_CALLBACK};
    static const struct watcher_type quiet = {complete_quietly, WATCHER_CALLBACK};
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
    request->watcher.type = flags & MFUT_REQUEST_QUIET ? &quiet : &plain;
    request->cancellation.run = NULL;
    store_relaxed(&request->future, f);
    request->failure = NULL;
    store_relaxed(&request->references, 2);
    int error = mfi_start_grequest(request, &request->handle);
    if (unlikely(error != MPI_SUCCESS)) {
        cell_free(request);
        return fail(MFUT_ERR_MPI, "%s: MPI could not start a generalized request (error %d)", call,
                    error);
    }
    counter_add(&mfi_live_requests, 1);
    if (load_relaxed(&mfi_wrapped))
        mfi_directory_add(request);
    *handle = request->handle;
    if ((unlikely(mfi_scope) && mfi_inside_callback_of(f)) ||
        !future_watch_before(f, STATE_SETTLED, &request->watcher))
        request->watcher.type->run(&request->watcher, f);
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
