#include "grequest/drive.h"

#include "grequest/directory.h"
#include "grequest/quirks.h"
#include "progress/budget.h"
#include "progress/idle.h"
#include "progress/pollable.h"
#include "progress/progress.h"
#include "progress/wait.h"

enum { REQUESTS_LOOKED_UP = 64 };

bool mfi_wrapped;
static THREAD_LOCAL bool wrapper_called;

/* MPI's calls cannot refuse to nest as an mfut wait does, since an error would abort the job. Past
 * the limit they poll only what they wait for, unless that has not been enough for a long while. */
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

/* Inside one of f's callbacks its request would never get its turn, and on a pool's thread f may
 * be waiting for that very thread. Tells whether it did anything about either. */
static bool unblock(struct request *request, mfut_future *f)
{
    if (!mfi_inside_callback_of(f) || !mfi_future_unwatch(f, &request->watcher))
        return mfi_worker_hooks && mfi_worker_hooks->help(f);
    request->watcher.type->run(&request->watcher, f);
    return true;
}

/* A pass that knows what is awaited: f, with a hold that this gives up, or NULL. */
static NOINLINE bool drive_towards(struct request *request, mfut_future *f, struct pass *pass)
{
    if (mfi_worker_hooks && (f || pass->blocking))
        mfi_worker_hooks->note_mpi_poll();
    pass->awaited = f;
    pass->narrow = must_stay_narrow();
    bool active = (f && unblock(request, f)) || mfi_progress_pass(pass);
    if (f)
        mfi_future_unhold(f);
    return active;
}

HOT_INLINE bool awaited_matters(const struct pass *pass)
{
    return unlikely(mfi_scope || pass_would_sample(pass->budget));
}

HOT_INLINE bool is_testing_for_a_pass(void)
{
    return unlikely(mfi_scope) && mfi_testing_in == mfi_scope;
}

/* A thread that is inside MPI may call it, whichever thread it is. */
HOT_INLINE void drive_for_hook(struct request *request, bool blocking)
{
    struct pass pass = {.budget = BUDGET_OF_HOOK, .blocking = blocking};
    mfi_mpi_grants++;
    bool active = awaited_matters(&pass)
                      ? drive_towards(request, mfi_request_hold_future(request), &pass)
                      : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    mfi_idle_politely(active);
}

void mfi_request_poll(void *state)
{
    struct request *request = state;
    if (load_relaxed(&request->future) && !is_testing_for_a_pass())
        drive_for_hook(request, false);
}

/* MPI calls this for one request at a time, so it drives all futures. It never sleeps, because it
 * cannot see the ordinary requests in the same array. */
void mfi_request_wait(void *state)
{
    struct request *request = state;
    while (load_relaxed(&request->future))
        drive_for_hook(request, true);
}

/* Being linked is not enough: MPI itself or a profiler may come first in the order of lookup. */
void mfi_look_for_wrappers(void)
{
    MPI_Request none = MPI_REQUEST_NULL;
    int done = 0;
    wrapper_called = false;
    MPI_Test(&none, &done, MPI_STATUS_IGNORE);
    mfi_wrapped = wrapper_called;
}

mfut_ext_need mfut_ext_need_to_drive(void)
{
    if (unlikely(current_phase() == PHASE_STOPPED)) {
        wrapper_called = true;
        return MFUT_EXT_NO_NEED;
    }
    if (unlikely(mfi_scope))
        return is_testing_for_a_pass() ? MFUT_EXT_NO_NEED : MFUT_EXT_IF_BLOCKED;
    return (unlikely(!lone_tally_is_settled()) && mfi_any_future_unsettled()) ||
                   load_relaxed(&mfi_servers) || load_relaxed(&mfi_backlog_waits)
               ? MFUT_EXT_ALWAYS
               : MFUT_EXT_NO_NEED;
}

/* What is awaited is the first of the requests that is ours and pending. */
static NOINLINE bool drive_towards_any(int count, const MPI_Request handles[], struct pass *pass)
{
    struct request *awaited = NULL;
    mfut_future *f = NULL;
    for (int i = 0; mfi_wrapped && !f && i < count && i < REQUESTS_LOOKED_UP; i++)
        if (handles[i] != MPI_REQUEST_NULL)
            f = mfi_directory_find(handles[i], &awaited);
    return drive_towards(awaited, f, pass);
}

void mfut_ext_drive(int count, const MPI_Request requests[], bool blocking)
{
    struct pass pass = {.budget = BUDGET_OF_HOOK, .blocking = blocking};
    mfi_mpi_grants++;
    bool active = awaited_matters(&pass) ? drive_towards_any(requests ? count : 0, requests, &pass)
                                         : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    mfi_idle_politely(active);
}

void mfut_ext_before_request_free(MPI_Request handle)
{
    struct request *request = NULL;
    mfut_future *f = mfi_wrapped && load_relaxed(&mfi_live_requests)
                         ? mfi_directory_find(handle, &request)
                         : NULL;
    if (f) {
        mfi_request_detach(request, f);
        mfi_future_unhold(f);
    }
}
