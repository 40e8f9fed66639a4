/* Deadlines, which progress looks at. Most come nearly in the order of time, since a program uses
 * the same few durations. Those join a sorted line, at a constant cost; the others go into a heap.
 */
#ifndef MFUT_PROGRESS_TIMER_H
#define MFUT_PROGRESS_TIMER_H

#include "base/list.h"
#include "future/scope.h"

struct timer {
    void (*fire)(struct timer *timer); /* runs in a scope, under no lock */
    bool is_deadline;                  /* firing it cancels other work */
    /* The rest is guarded by the timers' lock. It is zero before the timer is armed. */
    int64_t deadline;
    size_t position;  /* in the heap, or 0 */
    struct node node; /* in the line */
};

INTERNAL _Atomic int64_t mfi_next_deadline;

HOT_INLINE int64_t next_deadline(void)
{
    return load_relaxed(&mfi_next_deadline);
}

/* Makes room for one timer, which must then be armed. False if there is no memory. */
bool mfi_timer_reserve(void);
void mfi_timer_arm(struct timer *timer, double seconds);

/* False means that the timer is not armed: it has fired, or is about to. */
bool mfi_timer_disarm(struct timer *timer);

/* Notes that progress has looked at the timers, and gives the time since the look before. */
int64_t mfi_timers_note_look(int64_t now);

/* Fires those that were due at `now`, in order, and runs the callbacks. Gives how many. Without
 * `deadlines_too` it stops at the first that is a deadline. */
size_t mfi_fire_timers(struct scope *scope, int64_t now, bool deadlines_too);

#endif
