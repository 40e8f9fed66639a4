#include "progress/thread.h"

#include "base/thread.h"
#include "progress/idle.h"

#include <sched.h>

/* Waking costs about 20 microseconds, so this keeps an idle thread near 1% of a core. */
#define THREAD_NAP (2 * MILLISECOND)
#define TIME_TO_LEAVE (200 * MILLISECOND)

static pthread_t thread;
static sigset_t starter_signal_mask; /* written before the thread starts */
static atomic_bool runs;             /* it has been started, and not yet joined */
static atomic_bool wanted;           /* it leaves when this is false */
static atomic_bool left;
static struct eventcount stop_events = EVENTCOUNT_INITIALIZER;

/* Two threads that poll only slow each other down, and the program's is the one with the warm
 * cache. So the thread ignores notifications until a nap has passed without a pass. */
static void stand_back(void)
{
    store_relaxed(&mfi_no_pass_since.for_progress_thread, true);
    unsigned ticket = mfi_eventcount_prepare_wait(&stop_events);
    mfi_eventcount_wait(&stop_events, ticket, atomic_load(&wanted) ? clock_now() + THREAD_NAP : 0);
}

static void rest(struct idler *idler)
{
    unsigned ticket = mfi_eventcount_prepare_wait(&mfi_progress_events);
    struct needs needs = mfi_needs_before_sleep();
    if (!atomic_load(&wanted) || atomic_load(&mfi_has_deferred))
        mfi_eventcount_cancel_wait(&mfi_progress_events);
    else if (needs.urgency != POLL_WHEN_DUE)
        mfi_idle_nap(idler, ticket, NEVER, THREAD_NAP);
    else
        mfi_eventcount_wait(&mfi_progress_events, ticket, needs.due);
}

/* With nothing to do the thread stays out of MPI, where it would only hold up the program. If this
 * misses new work, that costs one round, since rest looks again before it sleeps. */
static bool has_work(void)
{
    struct needs needs = needs_of_sources();
    return needs.urgency != POLL_WHEN_DUE || load_relaxed(&mfi_has_deferred) ||
           (needs.due != NEVER && needs.due <= clock_now());
}

static void *drive(void *unused)
{
    (void)unused;
    struct idler idler = {0};
    struct pass pass = {.budget = BUDGET_OF_CALL, .blocking = true};
    mfi_is_progress_thread = true;
    mfi_decide_lock_mode();
    atomic_fetch_sub(&mfi_other_threads, 1); /* MPI_Finalize can dismiss this one */
    while (atomic_load(&wanted)) {
        if (!load_relaxed(&mfi_no_pass_since.for_progress_thread)) {
            stand_back();
            idler = (struct idler){0};
        } else if (mfi_idle_after_pass(&idler, &pass, has_work() && mfi_progress_pass(&pass))) {
            rest(&idler);
        }
    }
    store_relaxed(&mfi_no_pass_since.for_progress_thread, false);
    atomic_store(&left, true);
    return NULL;
}

void mfi_get_program_signal_mask(sigset_t *mask)
{
    if (mfi_is_progress_thread)
        *mask = starter_signal_mask;
    else
        pthread_sigmask(SIG_BLOCK, NULL, mask);
}

int mfi_progress_thread_start(void)
{
    atomic_store(&wanted, true);
    atomic_store(&left, false);
    mfi_get_program_signal_mask(&starter_signal_mask);
    int error = mfi_start_thread(&thread, NULL, "mfut progress", drive, NULL);
    atomic_store(&runs, !error);
    return error;
}

static void ask_to_leave(void)
{
    atomic_store(&wanted, false);
    eventcount_notify(&stop_events);
    eventcount_notify(&mfi_progress_events);
}

bool mfi_progress_thread_dismiss(void)
{
    if (!atomic_load(&runs))
        return true;
    ask_to_leave();
    for (int64_t end = clock_now() + TIME_TO_LEAVE; !atomic_load(&left) && clock_now() < end;)
        sched_yield();
    return atomic_load(&left);
}

void mfi_progress_thread_stop(void)
{
    if (!atomic_exchange(&runs, false))
        return;
    ask_to_leave();
    pthread_join(thread, NULL);
}

bool mfi_progress_thread_runs(void)
{
    return load_relaxed(&runs);
}
