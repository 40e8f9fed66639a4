/* Futures as generalized requests.
 *
 * MPICH 4 holds its global lock while it runs the cancel and free hooks, so those two may neither
 * call MPI nor run anything of the application's. A request therefore has no reference to its
 * future: it watches it while it is pending, and copies what it needs when it completes. */
#include "grequest/request.h"

#include "base/notice.h"
#include "base/options.h"
#include "future/cancel.h"
#include "future/fence.h"
#include "future/read.h"
#include "grequest/directory.h"
#include "grequest/drive.h"
#include "grequest/status.h"
#include "progress/budget.h"
#include "progress/thread.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

FITS_IN_CELL(struct request);

void mfi_request_release(struct request *request)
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
    if (mfi_wrapped)
        mfi_directory_remove(request);
    store_release(&request->future, NULL);
    PMPI_Grequest_complete(request->handle);
    mfi_request_release(request);
}

static COLD char *copy_complaint(const struct outcome *outcome)
{
    outcome_note_seen(outcome);
    static const char format[] =
        NOTICE_PREFIX "the future of an MPI request failed with code %d: %s\n";
    const char *message = mfi_outcome_message(outcome);
    size_t size = sizeof format + 2 * sizeof "-2147483648" + strlen(message);
    char *complaint = heap_alloc(size);
    if (complaint)
        (void)snprintf(complaint, size, format, load_relaxed(&mfi_world_rank), outcome->code,
                       message);
    return complaint;
}

HOT_INLINE void complete_as(struct request *request, const mfut_future *f, bool quiet)
{
    status_of_outcome(&f->outcome, &request->status);
    if (quiet)
        request->status.MPI_ERROR = MPI_SUCCESS;
    else if (unlikely(request->status.MPI_ERROR != MPI_SUCCESS))
        store_relaxed(&request->complaint, copy_complaint(&f->outcome));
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

/* A launcher drops the output that it has not read by the time it hears of an abort. */
static void let_launcher_read(void)
{
    struct stat file;
    int unread = 0;
    if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    for (int64_t end = clock_now() + SECOND;
         ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0 && clock_now() < end;)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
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
        let_launcher_read();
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
    mfi_request_release(state);
    return MPI_SUCCESS;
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
    if (unlikely(!HAS_POLL_HOOK && !mfi_wrapped && !mfi_progress_thread_runs()))
        return fail(
            MFUT_ERR_STATE,
            "%s: nothing would drive the request, since this MPI has no poll hook; link "
            "-lmfut-pmpi ahead of MPI, as pkg-config --libs mfut does, or set MFUT_PROGRESS=thread",
            call);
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
    if (mfi_wrapped)
        mfi_directory_add(request);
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
    if (code)
        return code;
    outcome_note_seen(&f->outcome);
    status_of_outcome(&f->outcome, status);
    return 0;
}
