/* An eventcount, for sleeping until another thread has news.
 *
 * A waiter prepares to wait, looks once more at what it waits for, and then either waits or
 * cancels. The other side stores its news and then notifies. Both the store and the look must be
 * sequentially consistent, or under one lock. */
#ifndef MFUT_BASE_EVENTCOUNT_H
#define MFUT_BASE_EVENTCOUNT_H

#include "base/clock.h"

#include <pthread.h>

struct eventcount {
    _Atomic unsigned waiters;
    _Atomic unsigned epoch; /* changed under the mutex */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

#define EVENTCOUNT_INITIALIZER                                                                     \
    {                                                                                              \
        0, 0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER                                  \
    }

/* Returns a ticket for mfi_eventcount_wait. */
unsigned mfi_eventcount_prepare_wait(struct eventcount *events);
void mfi_eventcount_cancel_wait(struct eventcount *events);

/* Sleeps until there has been a notification since the ticket was taken, or the time has come. */
void mfi_eventcount_wait(struct eventcount *events, unsigned ticket, int64_t until);
void mfi_eventcount_wake(struct eventcount *events);

static inline void eventcount_notify(struct eventcount *events)
{
    if (unlikely(atomic_load(&events->waiters)))
        mfi_eventcount_wake(events);
}

#endif
