/* Futures as generalized requests.
 *
 * MPICH 4 holds its global lock while it runs the cancel and free hooks, so those two may neither
 * call MPI nor run anything of the application's. A request therefore has no reference to its
 * future: it watches it while it is pending, and copies what it needs when it completes. */
#include "base/options.h"
#include "future/cancel.h"
#include "future/read.h"
#include "grequest/status.h"
#include "progress/budget.h"
#include "progress/idle.h"
#include "progress/progress.h"
#include "progress/wait.h"

#include <stdio.h>

struct request {
    struct watcher watcher;
    _Atomic(mfut_future *) future; /* NULL once complete; the store publishes the next two */
    MPI_Status status;
    _Atomic(char *) complaint; /* a failure's message, until it is printed */
    MPI_Request handle;
    /* MPI's until the free hook, which may come before or after completion; the watcher's; and a
     * noted cancel's. */
    _Atomic size_t references;
    struct job cancellation;
};
FITS_IN_CELL(struct request);

static void release_request(struct request *request)
{
    if (counter_add(&request->references, -1) != 0)
        return;
    char *complaint = load_relaxed(&request->complaint);
    if (unlikely(complaint))
        free(complaint);
    cell_free(request);
    counter_add(&mfi_live_requests, -1);
}

HOT_INLINE void complete(struct request *request)
{
    store_release(&request->future, NULL);
    PMPI_Grequest_complete(request->handle);
    release_request(request);
}

static void complete_quietly(struct watcher *watcher, mfut_future *f)
{
    struct request *request = container_of(watcher, struct request, watcher);
    status_of_outcome(&f->outcome, &request->status);
    request->status.MPI_ERROR = MPI_SUCCESS;
    complete(request);
}

static COLD char *copy_complaint(const struct outcome *outcome)
{
    static const char format[] = "mfut: the future of an MPI request failed with code %d: %s\n";
    const char *message = mfi_outcome_message(outcome);
    size_t size = sizeof format + sizeof "-2147483648" + strlen(message);
    char *complaint = heap_alloc(size);
    if (complaint)
        (void)snprintf(complaint, size, format, outcome->code, message);
    return complaint;
}

static void complete_plainly(struct watcher *watcher, mfut_future *f)
{
    struct request *request = container_of(watcher, struct request, watcher);
    status_of_outcome(&f->outcome, &request->status);
    if (unlikely(request->status.MPI_ERROR != MPI_SUCCESS))
        store_relaxed(&request->complaint, copy_complaint(&f->outcome));
    complete(request);
}

/* MPI's own message for the abort gives only a number. */
static COLD void complain_if_fatal(struct request *request)
{
    char *complaint =
        mfi_request_errors_are_fatal() ? atomic_exchange(&request->complaint, NULL) : NULL;
    if (complaint) {
        (void)fputs(complaint, stderr);
        (void)fflush(stderr);
        free(complaint);
    }
}

/* MPI may call this any number of times, or never. */
int mfi_request_query(void *state, MPI_Status *status)
{
    struct request *request = state;
    if (unlikely(load_acquire(&request->future))) /* MPI asks only about complete requests */
        return MPI_ERR_PENDING;
    *status = request->status;
    if (unlikely(request->status.MPI_ERROR != MPI_SUCCESS))
        complain_if_fatal(request);
    return request->status.MPI_ERROR;
}

int mfi_request_free(void *state)
{
    release_request(state);
    return MPI_SUCCESS;
}

/* The request's future, with a hold on it, or NULL if the request is complete. */
static mfut_future *hold_future(struct request *request)
{
    mfut_future *f = atomic_load(&request->future);
    if (!f || !mfi_future_try_hold(f))
        return NULL;
    if (atomic_load(&request->future))
        return f;
    mfi_future_unhold(f);
    return NULL;
}

static void cancel_future(struct job *job)
{
    struct request *request = container_of(job, struct request, cancellation);
    mfut_future *f = hold_future(request);
    if (f) {
        mfi_cancel(f);
        mfi_future_unhold(f);
    }
    release_request(request);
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
        release_request(request);
    return MPI_SUCCESS;
}

/* A hook cannot refuse to nest as an mfut wait does, since its error would abort the job. Past the
 * limit it polls only what it waits for, unless that has not been enough for a long while. */
static bool must_stay_narrow(void)
{
    static THREAD_LOCAL unsigned depth;
    static THREAD_LOCAL int64_t until;
    bool same_level = depth == mfi_wait_depth;
    depth = mfi_wait_depth;
    if (depth < MFUT_MAX_WAIT_DEPTH)
        return false;
    if (!same_level)
        until = clock_now() + 20 * MILLISECOND;
    return clock_now() < until;
}

/* The pass of a hook that has more to do than usual: `f` may be worth polling, or the wait may be
 * inside one of its callbacks, behind which the request would never get its turn. */
static NOINLINE bool drive_towards(struct request *request, struct pass *pass)
{
    mfut_future *f = hold_future(request);
    if (!f)
        return true;
    bool active = mfi_inside_callback_of(f) && mfi_future_unwatch(f, &request->watcher);
    if (active) {
        request->watcher.type->run(&request->watcher, f);
    } else {
        pass->awaited = f;
        pass->narrow = must_stay_narrow();
        active = (mfi_worker_hooks && mfi_worker_hooks->help(f)) || mfi_progress_pass(pass);
    }
    mfi_future_unhold(f);
    return active;
}

/* A thread that is inside MPI may call it, whichever thread it is. */
HOT_INLINE void drive(struct request *request, bool blocking)
{
    struct pass pass = {.budget = BUDGET_OF_HOOK, .blocking = blocking};
    if (unlikely(mfi_scope) && !blocking && mfi_testing_in == mfi_scope)
        return;
    mfi_mpi_grants++;
    bool active = unlikely(mfi_scope || mfi_pass_would_sample(pass.budget))
                      ? drive_towards(request, &pass)
                      : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    mfi_idle_politely(active);
}

void mfi_request_poll(void *state)
{
    struct request *request = state;
    if (load_relaxed(&request->future))
        drive(request, false);
}

/* MPI calls this for one request at a time, so it drives all futures. It never sleeps, because it
 * cannot see the ordinary requests in the same array. */
void mfi_request_wait(void *state)
{
    struct request *request = state;
    while (load_relaxed(&request->future))
        drive(request, true);
}

static int check_can_make_request(const char *call)
{
    int code = check_may_start_mpi(call);
    if (code)
        return code;
    if (unlikely(load_relaxed(&mfi_live_requests) >= MFUT_MAX_REQUESTS))
        return fail(MFUT_ERR_LIMIT,
                    "%s: %d requests are live, which is the limit; wait for some, or give many "
                    "futures one request with mfut_collect_all",
                    call, MFUT_MAX_REQUESTS);
    if (unlikely(!mfi_mpi_has_poll_hook()))
        return fail(MFUT_ERR_STATE,
                    "%s: this MPI has no poll hook, so nothing would drive the request", call);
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
        return fail_null(call, "the future");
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
    store_relaxed(&request->complaint, NULL);
    store_relaxed(&request->references, 2);
    int error = mfi_start_grequest(request, &request->handle);
    if (unlikely(error != MPI_SUCCESS)) {
        cell_free(request);
        return fail(MFUT_ERR_MPI, "%s: MPI could not start a generalized request (error %d)", call,
                    error);
    }
    counter_add(&mfi_live_requests, 1);
    *handle = request->handle;
    if ((unlikely(mfi_scope) && mfi_inside_callback_of(f)) ||
        !future_watch_before(f, STATE_SETTLED, &request->watcher))
        request->watcher.type->run(&request->watcher, f);
    return 0;
}

int mfut_request(mfut_future *f, unsigned flags, MPI_Request *request)
{
    return make_request(__func__, f, flags, request);
}

int mfut_into_request(mfut_future **f, MPI_Request *request)
{
    mfut_future *handle = f ? *f : NULL;
    int code = make_request(__func__, handle, 0, request);
    if (code)
        return code;
    *f = NULL;
    mfut_release(handle);
    return 0;
}

int mfut_mpi_status(const mfut_future *f, MPI_Status *status)
{
    if (!status || status == MPI_STATUS_IGNORE)
        return fail_null(__func__, "the place for the status");
    int code = check_ended("mfut_mpi_status", f);
    if (!code)
        status_of_outcome(&f->outcome, status);
    return code;
}
