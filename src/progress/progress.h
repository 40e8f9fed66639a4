/* One pass of progress. Any thread that may run callbacks can make one, and passes nest. */
#ifndef MFUT_PROGRESS_PROGRESS_H
#define MFUT_PROGRESS_PROGRESS_H

#include "progress/pollable.h"

enum {
    BUDGET_OF_HOOK = 8, /* for MPI's poll hook, which runs once for each of our requests */
    BUDGET_OF_CALL = 64
};

struct pass {
    mfut_future *awaited;     /* a hint, with a reference; may be NULL */
    size_t budget;            /* of operations of each kind polled in rotation */
    bool blocking;            /* the caller will not return until something has happened */
    struct time_limit *limit; /* NULL for none */
    bool narrow;              /* it is too deep to run callbacks that `awaited` does not need */
};

/* How many calls that make progress or wait are on this thread's stack. */
INTERNAL THREAD_LOCAL unsigned mfi_wait_depth;

/* Set while this thread tests an operation, which may be a request of ours: the pass that made the
 * test is still on the stack, and its hook need not start another. */
INTERNAL THREAD_LOCAL const struct scope *mfi_testing_in;

/* If set, this thread's passes from inside a callback call it, in their scope. */
INTERNAL THREAD_LOCAL void (*mfi_on_nested_pass)(void);

/* Sources that need polling even when no future is pending. */
INTERNAL _Atomic size_t mfi_servers;
INTERNAL _Atomic size_t mfi_servers_testing_mpi;

HOT_INLINE bool passes_test_mpi(void)
{
    return queue_length(QUEUE_REQUESTS) || load_relaxed(&mfi_servers_testing_mpi);
}

/* The watchdog raises this, and the next pass lowers it. */
INTERNAL atomic_bool mfi_pass_is_awaited;

/* Lets MPI progress. Set before the library first runs. */
INTERNAL void (*mfi_nudge_mpi)(void);

static inline int check_wait_depth(const char *call)
{
    if (likely(mfi_wait_depth < MFUT_MAX_WAIT_DEPTH))
        return 0;
    return fail(MFUT_ERR_LIMIT,
                "%s: waits are nested %d deep in callbacks; compose with mfut_set_from instead",
                call, MFUT_MAX_WAIT_DEPTH);
}

/* Tells whether anything happened. */
bool mfi_progress_pass(const struct pass *pass);

/* Runs the callbacks that other threads have left, and polls nothing. */
void mfi_run_backlog(void);

/* The same, if there are any, and this thread may run callbacks and is not inside one. */
HOT_INLINE void run_backlog_if_allowed(void)
{
    if (unlikely(load_relaxed(&mfi_backlog_waits)) && !mfi_scope && may_run_callbacks())
        mfi_run_backlog();
}

/* For finalizing. The first tells whether any source still has work to see through. */
bool mfi_drain_sources(void);
void mfi_finalize_sources(void);

#endif
