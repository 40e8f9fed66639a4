#include "base/bell.h"

unsigned mfi_bell_listen(struct bell *bell)
{
    atomic_fetch_add(&bell->listeners, 1);
    return atomic_load(&bell->rings);
}

void mfi_bell_leave(struct bell *bell)
{
    atomic_fetch_sub(&bell->listeners, 1);
}

void mfi_bell_sleep(struct bell *bell, unsigned ticket, int64_t until)
{
    struct timespec time = {.tv_sec = until / SECOND, .tv_nsec = until % SECOND};
    int error = 0;
    pthread_mutex_lock(&bell->mutex);
    while (!error && atomic_load(&bell->rings) == ticket)
        error = until == NEVER
                    ? pthread_cond_wait(&bell->rung, &bell->mutex)
                    : pthread_cond_clockwait(&bell->rung, &bell->mutex, CLOCK_MONOTONIC, &time);
    pthread_mutex_unlock(&bell->mutex);
    mfi_bell_leave(bell);
}

void mfi_bell_wake(struct bell *bell)
{
    pthread_mutex_lock(&bell->mutex);
    atomic_fetch_add(&bell->rings, 1);
    pthread_mutex_unlock(&bell->mutex);
    pthread_cond_broadcast(&bell->rung);
}
