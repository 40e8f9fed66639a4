#include "grequest/drive.h"

#include "mpi/operation.h"
#include "progress/idle.h"
#include "progress/wait.h"

#include <sched.h>

enum { REQUESTS_LOOKED_UP = 64, REQUESTS_PER_EXTRA_POLL = 128 };

atomic_bool mfi_wrappers_idle;
THREAD_LOCAL unsigned mfi_hooks_muted, mfi_wrappers_bypassed;

/* MPI's calls cannot refuse to nest as an mfut wait does, since an error would abort the job. Past
 * the limit they poll only what they wait for, unless that has not been enough for a long while. */
static bool must_stay_narrow(void)
{
    static THREAD_LOCAL struct {
        unsigned depth;
        int64_t until;
    } last;
    bool same_level = last.depth == mfi_wait_depth;
    last.depth = mfi_wait_depth;
    if (last.depth < MFUT_MAX_WAIT_DEPTH)
        return false;
    if (!same_level)
        last.until = clock_now() + 20 * MILLISECOND;
    return clock_now() < last.until;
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

/* A pass that knows which request is awaited, unless that is NULL. */
static NOINLINE bool drive_towards(struct request *request, struct pass *pass)
{
    mfut_future *f = request ? mfi_request_ref_future(request) : NULL;
    if (mfi_worker_hooks && (f || pass->blocking))
        mfi_worker_hooks->note_mpi_poll();
    pass->awaited = f;
    if (must_stay_narrow())
        pass->budget = 0;
    bool active = (f && unblock(request, f)) || mfi_progress_pass(pass);
    if (f)
        mfi_future_unref(f);
    return active;
}

/* With a single operation pending, any pass polls it. */
HOT_INLINE bool awaited_matters(void)
{
    return unlikely(mfi_frame) || needs_of_sources().items > 1;
}

/* A thread that is inside MPI may call it, whichever thread it is. */
HOT_INLINE bool drive_for_request(struct request *request, bool blocking)
{
    struct pass pass = {.budget = BUDGET_OF_HOOK, .blocking = blocking};
    mfi_mpi_grants++;
    bool active = awaited_matters() ? drive_towards(request, &pass) : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    return active;
}

void mfi_request_poll(void *state)
{
    struct request *request = state;
    bool wrapper_made_pass = mfi_hooks_muted && !load_relaxed(&mfi_wrappers_idle);
    if (!wrapper_made_pass && load_relaxed(&request->future) && !is_testing_for_a_pass())
        drive_for_request(request, false);
}

/* With more ranks than cores, the rank that this
 * one waits for may need the core, so a wait that has been idle for long yields now and then. */
HOT_INLINE void yield_if_long_idle(unsigned long idle_rounds)
{
    enum { ROUNDS_WITHOUT_YIELD = 128, ROUNDS_PER_YIELD = 16 };
    if (idle_rounds > ROUNDS_WITHOUT_YIELD && idle_rounds % ROUNDS_PER_YIELD == 0)
        sched_yield();
}

/* MPI calls this for one request at a time, so it drives all futures. It never sleeps, because it
 * cannot see the ordinary requests in the same array. */
void mfi_request_wait(void *state)
{
    struct request *request = state;
    for (unsigned long idle = 0; load_relaxed(&request->future); yield_if_long_idle(idle))
        idle = drive_for_request(request, true) ? 0 : idle + 1;
}

/* The first of the requests that is ours and pending, or NULL. */
static struct request *find_awaited(int count, const MPI_Request handles[])
{
    struct request *found = NULL;
    if (!load_relaxed(&mfi_wrapped) || !load_relaxed(&mfi_live_requests))
        return NULL;
    for (int i = 0; !found && i < count && i < REQUESTS_LOOKED_UP; i++)
        found = handles[i] != MPI_REQUEST_NULL ? mfi_request_find(handles[i]) : NULL;
    return found;
}

bool mfi_drive_until_complete(MPI_Request handle)
{
    struct request *request = find_awaited(1, &handle);
    if (request)
        mfi_request_wait(request);
    return request != NULL;
}

/* The test of a long array costs more than a pass, which may then look at more too. */
HOT_INLINE bool drive_for_array(int count, const MPI_Request requests[], size_t budget,
                                bool blocking)
{
    count = requests && count > 0 ? count : 0;
    struct pass pass = {.budget = budget + (size_t)count / REQUESTS_PER_EXTRA_POLL,
                        .blocking = blocking,
                        .caller_tests_mpi = true};
    mfi_mpi_grants++;
    bool active = mfi_frame || (count && awaited_matters())
                      ? drive_towards(find_awaited(count, requests), &pass)
                      : mfi_progress_pass(&pass);
    mfi_mpi_grants--;
    return active;
}

void mfi_drive_once(int count, const MPI_Request requests[])
{
    drive_for_array(count, requests, BUDGET_OF_HOOK, false);
}

/* A pass delays the test that follows it. So the first only glances, since the call may be over at
 * once. And while futures are quiet, and the call waits for none of them, most rounds only test. */
void mfi_drive_blocked(struct blocked_call *call, int count, const MPI_Request requests[])
{
    enum { ROUNDS_PER_QUIET_PASS = 16, EAGER_ROUNDS = 128 };
    unsigned long idle = call->rounds - call->last_activity;
    bool is_first = call->rounds == 1;
    bool is_due = call->rounds % ROUNDS_PER_QUIET_PASS == 1 || mfi_frame ||
                  (count && load_relaxed(&mfi_live_requests)) ||
                  (call->last_activity && idle < EAGER_ROUNDS);
    if ((is_first ||
         (is_due && (mfi_frame || anything_is_pending()) && current_phase() != PHASE_STOPPED)) &&
        drive_for_array(count, requests, is_first ? BUDGET_OF_GLANCE : BUDGET_OF_HOOK, true))
        call->last_activity = call->rounds;
    else
        yield_if_long_idle(idle);
}

void mfi_detach_freed_request(MPI_Request handle)
{
    struct request *request = find_awaited(1, &handle);
    mfut_future *f = request ? mfi_request_ref_future(request) : NULL;
    if (f) {
        mfi_request_detach(request, f);
        mfi_future_unref(f);
    }
}
