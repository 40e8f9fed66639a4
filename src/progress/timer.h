/* Deadlines, in one heap that progress looks at. */
#ifndef MFUT_PROGRESS_TIMER_H
#define MFUT_PROGRESS_TIMER_H

#include "future/scope.h"

struct timer {
    void (*fire)(struct timer *timer); /* runs in a scope, under no lock */
    size_t position;                   /* guarded by the heap's lock; 0 while not armed */
};

INTERNAL _Atomic int64_t mfi_next_deadline;

HOT_INLINE int64_t next_deadline(void)
{
    return load_relaxed(&mfi_next_deadline);
}

/* Makes room for one timer, which must then be armed. False if there is no memory. */
bool mfi_timer_reserve(void);
void mfi_timer_arm(struct timer *timer, int64_t deadline);

/* False means that the timer is not armed: it has fired, or is about to. */
bool mfi_timer_disarm(struct timer *timer);

/* Fires those that are due, and runs the callbacks. Gives how many. */
size_t mfi_fire_timers(struct scope *scope);

#endif
