#include "progress/thread.h"

#include "progress/idle.h"
#include "progress/pollable.h"
#include "progress/progress.h"
#include "progress/timer.h"

/* Waking costs about 20 microseconds, so this keeps an idle thread near 1% of a core. */
#define THREAD_NAP (2 * MILLISECOND)

_Alignas(CACHE_LINE) atomic_bool mfi_thread_has_the_floor;
THREAD_LOCAL bool mfi_is_progress_thread;

static pthread_t thread;
static atomic_bool runs;
static struct bell stop_bell = BELL_INITIALIZER;

/* Two threads that poll only slow each other down, and the program's is the one with the warm
 * cache. So the thread listens to no news until a nap has passed without a pass. */
static void stand_back(void)
{
    store_relaxed(&mfi_thread_has_the_floor, true);
    unsigned ticket = mfi_bell_listen(&stop_bell);
    mfi_bell_sleep(&stop_bell, ticket, atomic_load(&runs) ? clock_now() + THREAD_NAP : 0);
}

static void rest(struct idler *idler)
{
    unsigned ticket = mfi_bell_listen(&mfi_progress_bell);
    if (!atomic_load(&runs) || atomic_load(&mfi_backlog_waits))
        mfi_bell_leave(&mfi_progress_bell);
    else if (mfi_any_queue_has_work() || atomic_load(&mfi_servers))
        mfi_idle_nap(idler, ticket, NEVER, THREAD_NAP);
    else
        mfi_bell_sleep(&mfi_progress_bell, ticket, atomic_load(&mfi_next_deadline));
}

static void *drive(void *unused)
{
    (void)unused;
    struct idler idler = {0};
    struct pass pass = {.budget = BUDGET_OF_CALL, .blocking = true};
    mfi_is_progress_thread = true;
    while (atomic_load(&runs)) {
        if (!load_relaxed(&mfi_thread_has_the_floor)) {
            stand_back();
            idler = (struct idler){0};
        } else if (mfi_idle_after_pass(&idler, &pass, mfi_progress_pass(&pass))) {
            rest(&idler);
        }
    }
    store_relaxed(&mfi_thread_has_the_floor, false);
    return NULL;
}

int mfi_progress_thread_start(void)
{
    atomic_store(&runs, true);
    int error = mfi_start_thread(&thread, NULL, drive, NULL);
    if (error)
        atomic_store(&runs, false);
    return error;
}

void mfi_progress_thread_stop(void)
{
    if (!atomic_exchange(&runs, false))
        return;
    bell_ring(&stop_bell);
    bell_ring(&mfi_progress_bell);
    pthread_join(thread, NULL);
}

bool mfi_progress_thread_runs(void)
{
    return load_relaxed(&runs);
}
