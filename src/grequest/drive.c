#include "grequest/drive.h"

#include "grequest/directory.h"
#include "grequest/quirks.h"
#include "progress/budget.h"
#include "progress/idle.h"
#include "progress/pollable.h"
#include "progress/wait.h"

#include <sched.h>

enum { REQUESTS_LOOKED_UP = 64 };

atomic_bool mfi_wrapped, mfi_wrappers_idle;
THREAD_LOCAL unsigned mfi_hooks_muted, mfi_wrappers_bypassed;
_Atomic(void (*)(void)) mfi_on_next_request;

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

/* A thread that is inside MPI may call it, whichever thread it is. */
HOT_INLINE void drive_for_hook(struct request *request, bool blocking)
{
    struct pass pass = {.budget = BUDGET_OF_HOOK, .blocking = blocking};
    mfi_mpi_grants++;
    bool active = awaited_matters(&pass)
                      ? drive_towards(request, mfi_request_hold_future(request), &pass)
                      : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    if (blocking)
        mfi_idle_politely(active);
}

void mfi_request_poll(void *state)
{
    struct request *request = state;
    bool wrapper_made_pass = mfi_hooks_muted && !load_relaxed(&mfi_wrappers_idle);
    if (!wrapper_made_pass && load_relaxed(&request->future) && !is_testing_for_a_pass())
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

/* What is awaited is the first of the requests that is ours and pending. */
static NOINLINE bool drive_towards_any(int count, const MPI_Request handles[], struct pass *pass)
{
    struct request *awaited = NULL;
    mfut_future *f = NULL;
    for (int i = 0; load_relaxed(&mfi_wrapped) && !f && i < count && i < REQUESTS_LOOKED_UP; i++)
        if (handles[i] != MPI_REQUEST_NULL)
            f = mfi_directory_find(handles[i], &awaited);
    return drive_towards(awaited, f, pass);
}

/* The test of a long array costs more than a pass, which may then look at more too. */
bool mfi_drive(int count, const MPI_Request requests[], bool blocking)
{
    enum { REQUESTS_PER_EXTRA_POLL = 64 };
    count = requests && count > 0 ? count : 0;
    struct pass pass = {.budget = BUDGET_OF_HOOK + (size_t)count / REQUESTS_PER_EXTRA_POLL,
                        .blocking = blocking};
    mfi_mpi_grants++;
    bool active = awaited_matters(&pass) ? drive_towards_any(count, requests, &pass)
                                         : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    return active;
}

/* A pass delays the test that follows it. So while futures are quiet, and the call waits for none
 * of them, most rounds only test. With more ranks than cores, the rank that this one waits for may
 * need the core, so a call that has been idle for long yields now and then. */
void mfi_drive_blocked(struct blocked_call *call, int count, const MPI_Request requests[])
{
    enum { ROUNDS_PER_QUIET_PASS = 16, EAGER_ROUNDS = 128, ROUNDS_PER_YIELD = 16 };
    unsigned long idle = call->rounds - call->last_activity;
    bool is_eager = mfi_scope || (count && load_relaxed(&mfi_live_requests)) ||
                    (call->last_activity && idle < EAGER_ROUNDS);
    if ((is_eager || call->rounds % ROUNDS_PER_QUIET_PASS == 1) &&
        (call->rounds == 1 || mfi_scope || anything_is_pending()) &&
        current_phase() != PHASE_STOPPED && mfi_drive(count, requests, true))
        call->last_activity = call->rounds;
    else if (idle > EAGER_ROUNDS && idle % ROUNDS_PER_YIELD == 0)
        sched_yield();
}

void mfi_detach_freed_request(MPI_Request handle)
{
    struct request *request = NULL;
    mfut_future *f = load_relaxed(&mfi_wrapped) && load_relaxed(&mfi_live_requests)
                         ? mfi_directory_find(handle, &request)
                         : NULL;
    if (f) {
        mfi_request_detach(request, f);
        mfi_future_unhold(f);
    }
}
