#include "progress/idle.h"

#include "progress/pollable.h"
#include "progress/progress.h"

#include <sched.h>

enum { SPINS = 128, ROUNDS_PER_YIELD = 16 };
#define YIELD_TIME (200 * MICROSECOND)
#define POLLING_TIME (30 * MICROSECOND)

bool mfi_idle_is_sleepy(struct idler *idler)
{
    if (idler->rounds < SPINS) {
        idler->rounds++;
        cpu_relax();
        return false;
    }
    int64_t now = clock_now();
    if (!idler->since) {
        idler->since = now;
        idler->awake_until = now + YIELD_TIME;
    }
    if (now >= idler->awake_until)
        return true;
    sched_yield();
    return false;
}

/* A large transfer or a collective may need thousands of calls into MPI before any request shows
 * it, and at one call a nap it would crawl. MPI does not say whether a call did anything, but one
 * that did takes much longer than the quickest. The first call finds cold caches. */
static bool mpi_seems_busy(void)
{
    enum { CALLS = 5, SLOW_CALLS_OF_BUSY = 2 };
    static _Atomic int64_t quickest = NEVER; /* a hint: a lost update does no harm */
    int slow = 0;
    mfi_nudge_mpi();
    int64_t before = clock_now();
    for (int i = 0; i < CALLS; i++) {
        mfi_nudge_mpi();
        int64_t after = clock_now();
        int64_t least = earlier_of(load_relaxed(&quickest), after - before);
        store_relaxed(&quickest, least);
        slow += after - before > 4 * least + MICROSECOND;
        before = after;
    }
    return slow >= SLOW_CALLS_OF_BUSY;
}

/* Naps grow with the time spent idle, so they add a bounded share to a wait. */
void mfi_idle_nap(struct idler *idler, unsigned ticket, int64_t deadline)
{
    int64_t now = clock_now();
    int64_t nap = earlier_of((now - idler->since) / 8, LONGEST_NAP);
    mfi_bell_sleep(&mfi_progress_bell, ticket, earlier_of(now + nap, deadline));

    if (mpi_seems_busy())
        idler->awake_until = clock_now() + 2 * LONGEST_NAP; /* until the peer has woken too */
    else if (queue_length(QUEUE_POLLS)) /* which may be counting polls rather than time */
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
