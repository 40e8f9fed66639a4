/* Blocking until a condition holds. */
#ifndef MFUT_PROGRESS_WAIT_H
#define MFUT_PROGRESS_WAIT_H

#include "future/dispatch.h"

struct condition {
    bool (*holds)(void *arg); /* by sequentially consistent loads, or under a lock */
    void *arg;
    /* From mfi_eventcount_for_waiting. It is notified when the condition comes to hold. */
    struct eventcount *events;
    mfut_future *awaited; /* a hint, with a reference; may be NULL */
    int64_t deadline;
    bool (*help)(void *arg);  /* may be NULL; gives the worker's help hook each awaited future */
    struct time_limit *limit; /* on starting work, or NULL */
};

/* What a thread that works for a pool does about waiting. */
struct worker_hooks {
    /* Runs queued tasks that the referenced future f cannot end without. Tells whether there were
     * any. */
    bool (*help)(mfut_future *f);
    /* Tasks are queued, every thread waits, and the pool may start no more. `help` then also runs
     * tasks that f could end without. */
    bool (*is_starved)(void);
    /* Around sleeping. If the first gives false, the queue would starve, and the second is not
     * called. */
    bool (*step_aside)(void);
    void (*come_back)(void);
    /* For each pass that one of MPI's wait or test calls makes. */
    void (*note_mpi_poll)(void);
};

extern THREAD_LOCAL const struct worker_hooks *mfi_worker_hooks;

struct eventcount *mfi_eventcount_for_waiting(void);

/* Drives progress meanwhile if this thread may, for at least one pass. Gives 0; MFUT_ERR_PENDING if
 * time ran out; or, on a pool's thread, MFUT_ERR_LIMIT. It records no error. */
int mfi_block_until(const struct condition *condition);

/* The same, for a call that waits for futures without a list of them, and that the watchdog names.
 */
void mfi_block_in(const char *call, const struct condition *condition);

/* For a stopped library: returns once no other thread's wait can call MPI any more. */
void mfi_await_drivers(void);

#endif
