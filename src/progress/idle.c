#include "progress/idle.h"

#include "progress/poll.h"

#include <sched.h>
#include <sys/prctl.h>

enum { SPINS = 128, NAPS_WITH_LONG_LOOK = 12 };
#define YIELD_TIME (200 * MICROSECOND)
#define YIELD_TIME_FOR_MPI MILLISECOND
#define SLOW_YIELD (2 * MICROSECOND)
#define LONG_LOOK (20 * MICROSECOND)
#define POLLING_TIME (30 * MICROSECOND)

atomic_bool mfi_waits_never_sleep;

/* A slow yield means that another thread ran on this core. That may be the one that this thread
 * waits for, which spinning would only hold up. */
static THREAD_LOCAL bool shares_core;

bool mfi_idle_may_spin(struct idler *idler)
{
    if (idler->rounds == SPINS || shares_core)
        return false;
    idler->rounds++;
    return true;
}

/* Gives true instead when it is time to sleep. */
static bool yield(struct idler *idler, int64_t patience)
{
    int64_t now = clock_now();
    if (!idler->since) {
        idler->since = now;
        idler->awake_until = now + patience;
    }
    if (now >= idler->awake_until)
        return true;
    sched_yield();
    shares_core = clock_now() - now > SLOW_YIELD;
    return false;
}

bool mfi_idle_is_sleepy(struct idler *idler)
{
    if (!mfi_idle_may_spin(idler))
        return yield(idler, YIELD_TIME);
    cpu_relax();
    return false;
}

/* No CPU pause here: a pass already takes longer than one, and adding it raises message latency. */
bool mfi_idle_after_pass(struct idler *idler, struct pass *pass, bool active)
{
    if (active)
        *idler = (struct idler){0};
    bool sleepy = false;
    bool sweeps = false;
    if (!active && !mfi_idle_may_spin(idler)) {
        /* Nothing wakes a sleeper for a message, and the peer may take long to copy a large one. */
        struct needs needs = needs_of_sources();
        bool is_patient = needs.urgency == POLL_IN_MPI && !mfi_is_progress_thread;
        sleepy = yield(idler, is_patient ? YIELD_TIME_FOR_MPI : YIELD_TIME);
        sweeps = sleepy && needs.items > 1 && pass->budget != SIZE_MAX;
    }
    pass->budget = sweeps ? SIZE_MAX : BUDGET_OF_CALL;
    return sleepy && !sweeps;
}

/* A large transfer or a collective may need thousands of calls into MPI before any request shows
 * it, and at one call a nap it would crawl. MPI does not say whether a call did anything, but one
 * that did takes much longer than the quickest. */
static bool mpi_seems_busy(int64_t window)
{
    enum { SLOW_CALLS_OF_BUSY = 4 };
    static _Atomic int64_t quickest = NEVER; /* a hint: a lost update does no harm */
    int slow = 0;
    mfi_nudge_mpi(); /* which finds cold caches */
    int64_t before = clock_now();
    for (int64_t end = before + window; before < end && slow < SLOW_CALLS_OF_BUSY;) {
        bool has_called = mfi_nudge_mpi();
        int64_t after = clock_now();
        if (!has_called) { /* beside which every real call would seem slow from now on */
            before = after;
            continue;
        }
        int64_t least = earlier_of(load_relaxed(&quickest), after - before);
        store_relaxed(&quickest, least);
        if (after - before > 3 * least + MICROSECOND / 4) {
            slow++;
            end = after + LONG_LOOK;
        }
        before = after;
    }
    return slow == SLOW_CALLS_OF_BUSY;
}

/* The kernel lets a sleep overrun by the thread's timer slack, which is 50 microseconds unless the
 * program or the system chose more. */
static void sleep_without_slack(unsigned ticket, int64_t until)
{
    int slack = prctl(PR_GET_TIMERSLACK, 0UL, 0UL, 0UL, 0UL);
    bool lowered = slack > 1 && prctl(PR_SET_TIMERSLACK, 1UL, 0UL, 0UL, 0UL) == 0;
    mfi_eventcount_wait(&mfi_progress_events, ticket, until);
    if (lowered)
        (void)prctl(PR_SET_TIMERSLACK, (unsigned long)slack, 0UL, 0UL, 0UL);
}

static void stay_awake(struct idler *idler, int64_t until)
{
    mfi_eventcount_cancel_wait(&mfi_progress_events);
    idler->awake_until = until;
}

/* Naps grow with the time spent idle, so they add a bounded share to a wait. */
void mfi_idle_nap(struct idler *idler, unsigned ticket, int64_t deadline, int64_t longest)
{
    int64_t now = clock_now();
    int64_t waited = now - idler->since;
    struct needs needs = mfi_needs_before_sleep();
    bool expects_message = needs.urgency >= POLL_FOR_MESSAGE && !mfi_is_progress_thread;
    int64_t nap = expects_message ? nap_before_message(waited) : earlier_of(waited / 8, longest);
    if (nap == 0 || (load_relaxed(&mfi_waits_never_sleep) && !mfi_is_progress_thread)) {
        stay_awake(idler, now + YIELD_TIME_FOR_MPI);
        return;
    }
    if (mpi_seems_busy(idler->naps < NAPS_WITH_LONG_LOOK ? LONG_LOOK : MICROSECOND)) {
        /* An idle MPI can seem busy too, most of all in a long look after a sleep. So this earns
         * one more long look, and a wait for a message does not go back to its early yielding. */
        idler->naps -= idler->naps == NAPS_WITH_LONG_LOOK;
        if (!expects_message)
            *idler = (struct idler){.rounds = idler->rounds, .since = now};
        stay_awake(idler, now + 2 * LONGEST_NAP); /* until the peer has woken too */
        return;
    }
    idler->naps += idler->naps < NAPS_WITH_LONG_LOOK;
    int64_t until = earlier_of(now + nap, earlier_of(deadline, needs.due));
    if (expects_message)
        sleep_without_slack(ticket, until);
    else
        mfi_eventcount_wait(&mfi_progress_events, ticket, until);
    if (load_relaxed(&mfi_poll_functions.source.pending)) /* they may count polls, and not time */
        idler->awake_until = clock_now() + POLLING_TIME;
}

void mfi_idle_sleep(struct eventcount *events, unsigned ticket, int64_t until)
{
    if (!load_relaxed(&mfi_waits_never_sleep)) {
        mfi_eventcount_wait(events, ticket, until);
        return;
    }
    mfi_eventcount_cancel_wait(events);
    sched_yield();
}
