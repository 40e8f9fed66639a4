/* Sleeping until another thread has news.
 *
 * A sleeper calls mfi_bell_listen, looks once more at what it waits for, and then calls either
 * mfi_bell_sleep or mfi_bell_leave. The other side stores its news and then calls bell_ring.
 * Both the store and the look must be sequentially consistent, or under one lock. */
#ifndef MFUT_BASE_BELL_H
#define MFUT_BASE_BELL_H

#include "base/clock.h"

#include <pthread.h>

struct bell {
    _Atomic unsigned listeners;
    _Atomic unsigned rings; /* changed under the mutex */
    pthread_mutex_t mutex;
    pthread_cond_t rung;
};

#define BELL_INITIALIZER                                                                           \
    {                                                                                              \
        0, 0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER                                  \
    }

/* Returns a ticket for mfi_bell_sleep. */
unsigned mfi_bell_listen(struct bell *bell);
void mfi_bell_leave(struct bell *bell);

/* Sleeps until the bell has rung since the ticket was taken, or the time has come. */
void mfi_bell_sleep(struct bell *bell, unsigned ticket, int64_t until);
void mfi_bell_wake(struct bell *bell);

static inline void bell_ring(struct bell *bell)
{
    if (unlikely(atomic_load(&bell->listeners)))
        mfi_bell_wake(bell);
}

#endif
