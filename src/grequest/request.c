/* Futures as generalized requests.
 *
 * MPICH 4 holds its global lock while it runs the cancel and free hooks, so those two may neither
 * call MPI nor run anything of the application's. A request therefore has no reference to its
 * future: it watches it while it is pending, and copies what it needs when it completes. It shares
 * a failure, which counts as seen only once MPI has asked for it. */
#include "grequest/request.h"

#include "compose/pending_work.h"
#include "future/cancel.h"
#include "grequest/raise.h"
#include "grequest/status.h"
#include "mpi/completion.h"
#include "mpi/operation.h"

FITS_IN_CELL(struct request);

atomic_bool mfi_wrapped;

enum { BUCKET_BITS = 15 }; /* chains of about four at MFUT_MAX_REQUESTS */

/* The wrappers find pending requests by their handles. */
static spinlock directory_lock; /* guards the chains */
static struct request *buckets[1 << BUCKET_BITS];

/* A handle is an integer or a pointer, depending on the MPI. */
static struct request **bucket_of(MPI_Request handle)
{
    return &buckets[(uint64_t)(uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >>
                    (64 - BUCKET_BITS)];
}

HOT_INLINE void directory_add(struct request *request)
{
    struct request **bucket = bucket_of(request->handle);
    spin_lock(&directory_lock);
    request->next_in_bucket = *bucket;
    *bucket = request;
    spin_unlock(&directory_lock);
}

HOT_INLINE void directory_remove(struct request *request)
{
    struct request **link = bucket_of(request->handle);
    spin_lock(&directory_lock);
    while (*link != request)
        link = &(*link)->next_in_bucket;
    *link = request->next_in_bucket;
    spin_unlock(&directory_lock);
}

HOT_INLINE struct request *directory_find(MPI_Request handle)
{
    struct request *found = *bucket_of(handle);
    while (found && found->handle != handle)
        found = found->next_in_bucket;
    return found;
}

struct request *mfi_request_find(MPI_Request handle)
{
    spin_lock(&directory_lock);
    struct request *found = directory_find(handle);
    spin_unlock(&directory_lock);
    return found;
}

const mfut_future *mfi_request_peek_future(MPI_Request handle)
{
    spin_lock(&directory_lock);
    const struct request *found = directory_find(handle);
    const mfut_future *f = found ? load_relaxed(&found->future) : NULL;
    spin_unlock(&directory_lock);
    return f;
}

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
        directory_remove(request);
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
    if (!outcome_shared(&failure)) /* a static message, which needs no report */
        failure = mfi_outcome_of_quiet_failure(&failure);
    request->failure = outcome_shared(&failure);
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

static void after_work_plainly(struct watcher *watcher, mfut_future *work);
static void after_work_quietly(struct watcher *watcher, mfut_future *work);

/* MPI knows no streams, so the request goes on to watch the pending work of a future, to which it
 * has a reference. */
static NOINLINE void await_pending_work(struct request *request, mfut_future *f, bool quiet)
{
    static const struct watcher_type types[] = {{after_work_plainly, WATCHER_CALLBACK},
                                                {after_work_quietly, WATCHER_CALLBACK}};
    request->ended_early = f;
    request->watcher.type = &types[quiet];
    for (mfut_future *work; (work = mfi_pending_work_unfinished(f));) {
        atomic_store(&request->future, work);
        if (future_watch_before(work, STATE_ENDED, &request->watcher))
            return;
    }
    const mfut_future *failed = f->outcome.code ? NULL : mfi_pending_work_failed(f);
    complete_as(request, failed ? failed : f, quiet);
    mfi_future_unref(f);
}

static void after_work_plainly(struct watcher *watcher, mfut_future *work)
{
    (void)work;
    struct request *request = container_of(watcher, struct request, watcher);
    await_pending_work(request, request->ended_early, false);
}

static void after_work_quietly(struct watcher *watcher, mfut_future *work)
{
    (void)work;
    struct request *request = container_of(watcher, struct request, watcher);
    await_pending_work(request, request->ended_early, true);
}

HOT_INLINE void follow_future(struct watcher *watcher, mfut_future *f, bool quiet)
{
    struct request *request = container_of(watcher, struct request, watcher);
    if (!has_pending_work(f)) {
        complete_as(request, f, quiet);
        return;
    }
    future_ref(f);
    await_pending_work(request, f, quiet);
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
    struct shared_value *failure = request->failure;
    if (unlikely(failure)) {
        store_relaxed(&failure->seen, true);
        mfi_explain_if_fatal(failure->failure ? failure->failure : MFUT_ERR_ABANDONED,
                             failure->data);
    }
    return request->status.MPI_ERROR;
}

mfut_future *mfi_request_ref_future(struct request *request)
{
    mfut_future *f = atomic_load(&request->future);
    if (!f || !mfi_future_try_ref(f))
        return NULL;
    if (atomic_load(&request->future) == f)
        return f;
    mfi_future_unref(f);
    return NULL;
}

static void cancel_future(struct deferred_call *deferred)
{
    struct request *request = container_of(deferred, struct request, cancellation);
    mfut_future *f = mfi_request_ref_future(request);
    if (f) {
        mfi_cancel(f);
        mfi_future_unref(f);
    }
    mfi_request_release(request);
}

/* Calls of MPI on one request do not overlap, so `cancellation.run` needs no lock. */
int mfi_request_cancel(void *state, int complete)
{
    struct request *request = state;
    if (complete || request->cancellation.run)
        return MPI_SUCCESS;
    request->cancellation = (struct deferred_call){.run = cancel_future};
    counter_add(&request->references, 1);
    if (!mfi_defer_call(&request->cancellation))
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
    if (run == after_work_plainly || run == after_work_quietly)
        mfi_future_unref(request->ended_early);
    request->status = mfi_empty_status;
    complete(request);
}

/* The deferred call of an earlier MPI_Cancel may not have run yet, and would find no future
 * afterwards. */
void mfi_request_detach(struct request *request, mfut_future *f)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    if (request->cancellation.run)
        mfi_cancel(f);
    stop_watching(request, f);
    frame_leave(&frame);
}

struct detachment {
    struct deferred_call deferred;
    struct request *request; /* with MPI's reference */
};

static void run_detachment(struct deferred_call *deferred)
{
    struct request *request = container_of(deferred, struct detachment, deferred)->request;
    cell_free(deferred);
    mfut_future *f = mfi_request_ref_future(request);
    if (f) {
        mfi_request_detach(request, f);
        mfi_future_unref(f);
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
    bool added = mfi_defer_call(&detachment->deferred);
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

void mfi_request_follow(struct request *request, mfut_future *f, bool quiet)
{
    static const struct watcher_type types[] = {{complete_plainly, WATCHER_CALLBACK},
                                                {complete_quietly, WATCHER_CALLBACK}};
    request->watcher.type = &types[quiet];
    counter_add(&mfi_live_requests, 1);
    if (load_relaxed(&mfi_wrapped))
        directory_add(request);
    if ((unlikely(mfi_frame) && mfi_inside_callback_of(f)) ||
        !future_watch_before(f, STATE_SETTLED, &request->watcher))
        request->watcher.type->run(&request->watcher, f);
}
