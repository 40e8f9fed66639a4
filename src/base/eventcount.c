#include "base/eventcount.h"

unsigned mfi_eventcount_prepare_wait(struct eventcount *events)
{
    atomic_fetch_add(&events->waiters, 1);
    return atomic_load(&events->epoch);
}

void mfi_eventcount_cancel_wait(struct eventcount *events)
{
    atomic_fetch_sub(&events->waiters, 1);
}

void mfi_eventcount_wait(struct eventcount *events, unsigned ticket, int64_t until)
{
    struct timespec time = {.tv_sec = until / SECOND, .tv_nsec = until % SECOND};
    int error = 0;
    pthread_mutex_lock(&events->mutex);
    while (!error && atomic_load(&events->epoch) == ticket)
        error = until == NEVER ? pthread_cond_wait(&events->changed, &events->mutex)
                               : pthread_cond_clockwait(&events->changed, &events->mutex,
                                                        CLOCK_MONOTONIC, &time);
    pthread_mutex_unlock(&events->mutex);
    mfi_eventcount_cancel_wait(events);
}

void mfi_eventcount_wake(struct eventcount *events)
{
    pthread_mutex_lock(&events->mutex);
    atomic_fetch_add(&events->epoch, 1);
    pthread_mutex_unlock(&events->mutex);
    pthread_cond_broadcast(&events->changed);
}
