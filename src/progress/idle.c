#include "progress/idle.h"

#include "progress/pollable.h"
#include "progress/thread.h"
#include "progress/timer.h"

#include <sched.h>

enum { SPINS = 128, ROUNDS_PER_YIELD = 16 };
#define YIELD_TIME (200 * MICROSECOND)
#define YIELD_TIME_FOR_MPI MILLISECOND
#define SLOW_YIELD (2 * MICROSECOND)
#define LONG_LOOK (20 * MICROSECOND)
#define POLLING_TIME (30 * MICROSECOND)

/* A slow yield means that another thread ran on this core. That may be the one that this thread
 * waits for, which spinning would only hold up. */
static THREAD_LOCAL bool shares_core;

HOT_INLINE bool may_spin(struct idler *idler)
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
    if (!may_spin(idler))
        return yield(idler, YIELD_TIME);
    cpu_relax();
    return false;
}

/* Nothing wakes a sleeper for a message, and the peer may take this long to copy a large one. */
static int64_t patience_of_driver(void)
{
    return passes_test_mpi() && !mfi_is_progress_thread ? YIELD_TIME_FOR_MPI : YIELD_TIME;
}

/* A pass is pause enough, and one more would show in the latency. */
bool mfi_idle_after_pass(struct idler *idler, struct pass *pass, bool active)
{
    if (active)
        *idler = (struct idler){0};
    bool sleepy = !active && !may_spin(idler) && yield(idler, patience_of_driver());
    bool sweeps = sleepy && pass_would_sample(pass->budget);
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
        mfi_nudge_mpi();
        int64_t after = clock_now();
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

/* Naps grow with the time spent idle, so they add a bounded share to a wait. */
void mfi_idle_nap(struct idler *idler, unsigned ticket, int64_t deadline, int64_t longest)
{
    int64_t now = clock_now();
    if (mpi_seems_busy(now - idler->since < 4 * LONGEST_NAP ? LONG_LOOK : MICROSECOND)) {
        mfi_bell_leave(&mfi_progress_bell);
        idler->since = now;
        idler->awake_until = now + 2 * LONGEST_NAP; /* until the peer has woken too */
        return;
    }
    int64_t nap = earlier_of((now - idler->since) / 8, longest);
    mfi_bell_sleep(&mfi_progress_bell, ticket,
                   earlier_of(now + nap, earlier_of(deadline, next_deadline())));
    if (queue_length(QUEUE_POLLS)) /* which may be counting polls rather than time */
        idler->awake_until = clock_now() + POLLING_TIME;
}

/* With more ranks than cores, the rank that this one waits for may need the core. */
void mfi_idle_politely(bool active)
{
    static THREAD_LOCAL unsigned idle_rounds;
    if (active) {
        idle_rounds = 0;
    } else if (++idle_rounds == SPINS + ROUNDS_PER_YIELD) {
        idle_rounds = SPINS;
        sched_yield();
    }
}
