/* What may still start while the last mfut_finalize runs.
 *
 * Accepted work, which is tasks, launches and remote calls, runs to its end. It and the callbacks
 * of what ends may start more, and each future so made is one generation later than the one whose
 * function made it. The first few generations are always allowed. Later ones are a loop, perhaps an
 * endless one, and are refused once nothing else has been started for CLOSING_PATIENCE. Nothing is
 * started from outside a callback or a task, or by the callbacks of what was cancelled. */
#ifndef MFUT_FUTURE_CLOSING_H
#define MFUT_FUTURE_CLOSING_H

#include "future/dispatch.h"

#define CLOSING_PATIENCE SECOND

/* These mark the stages. The first comes before the phase is PHASE_CLOSING. After the second, new
 * futures have the request to cancel from the start. After the third, nothing may start. */
void mfi_begin_closing(void);
void mfi_lose_closing_patience(void);
void mfi_end_closing(void);

/* Says that accepted work has got further, so that loops are given more time. */
void mfi_renew_closing_patience(void);

/* Of the code that this thread is running. */
unsigned mfi_running_generation(void);

/* Code that belongs to no future, such as a destructor, counts as a loop. This gives such code on
 * this thread another generation, and returns the one to put back. */
unsigned mfi_swap_generation(unsigned generation);

COLD int mfi_check_not_looping(const char *call);

/* As check_running, for timers, tasks and launches. With those a function can loop by itself, and
 * no sweep would find anything to cancel. So one that ignores its own cancel counts as a loop. */
HOT_INLINE int check_may_loop(const char *call)
{
    if (likely(current_phase() == PHASE_RUNNING))
        return 0;
    return mfi_may_start_late(call) ? mfi_check_not_looping(call) : MFUT_ERR_STATE;
}

#endif
