/* Deadlines, which progress looks at. Most come nearly in the order of time, since a program uses
 * the same few durations. Those join a sorted line, at a constant cost; the others go into a heap.
 */
#ifndef MFUT_PROGRESS_TIMER_H
#define MFUT_PROGRESS_TIMER_H

#include "progress/source.h"

struct timer {
    void (*fire)(struct timer *timer); /* runs in a frame, under no lock */
    bool is_deadline;                  /* firing it cancels other work */
    /* The rest is guarded by the timers' lock. It is zero before the timer is armed. */
    int64_t deadline;
    size_t position;  /* in the heap, or 0 */
    struct node node; /* in the line */
};

/* It is added first, and so polled last: work that is over then meets its deadline. */
INTERNAL struct progress_source mfi_timers;

/* Makes room for one timer, which must then be armed. False if there is no memory. */
bool mfi_timer_reserve(void);
void mfi_timer_arm(struct timer *timer, double seconds);

/* False means that the timer is not armed: it has fired, or is about to. */
bool mfi_timer_disarm(struct timer *timer);

#endif
