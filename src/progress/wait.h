/* Blocking until a condition holds. */
#ifndef MFUT_PROGRESS_WAIT_H
#define MFUT_PROGRESS_WAIT_H

#include "future/future.h"

struct condition {
    bool (*holds)(void *arg); /* by sequentially consistent loads, or under a lock */
    void *arg;
    struct bell *bell;    /* from mfi_bell_for_waiting; rung when the condition comes to hold */
    mfut_future *awaited; /* a hint, with a reference; may be NULL */
    int64_t deadline;
};

struct bell *mfi_bell_for_waiting(void);

/* Drives progress meanwhile if this thread may, for at least one pass. False if time ran out. */
bool mfi_block_until(const struct condition *condition);

#endif
