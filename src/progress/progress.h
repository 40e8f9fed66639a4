/* One pass of progress. Any thread that may run callbacks can make one, and passes nest. */
#ifndef MFUT_PROGRESS_PROGRESS_H
#define MFUT_PROGRESS_PROGRESS_H

#include "progress/source.h"

/* How many calls that make progress or wait are on this thread's stack. */
extern THREAD_LOCAL unsigned mfi_wait_depth;

INTERNAL THREAD_LOCAL bool mfi_is_progress_thread;

/* Hints for threads that ask whether anybody drives progress. Each raises its own, and the next
 * pass lowers it. The progress thread's own passes leave its flag up. */
INTERNAL struct pass_flags {
    _Alignas(CACHE_LINE) atomic_bool for_progress_thread;
    atomic_bool for_watchdog;
} mfi_no_pass_since;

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

/* Adds the sources that every program has. Before the library first runs. */
void mfi_progress_start(void);

#endif
