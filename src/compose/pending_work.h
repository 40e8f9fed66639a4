/* Values whose future has ended while work on them, such as a device's, is still pending. The core
 * only calls their hooks. A collection's value lists those values of its inputs. */
#ifndef MFUT_COMPOSE_PENDING_WORK_H
#define MFUT_COMPOSE_PENDING_WORK_H

#include "future/future.h"

/* Each function gets the value's `owned`. There is one such table in a process. */
struct pending_work_type {
    /* Borrowed: a future that ends as that work does. */
    mfut_future *(*finished)(void *owned);
    /* Called on a thread that has waited for the value. */
    void (*order)(void *owned);
    /* Before a callback, for each value that it sees, with *state NULL at first; and after it. */
    void (*enter)(void *owned, void **state);
    void (*leave)(void *state);
    /* Makes a future of the value as bytes. */
    int (*fetch_bytes)(void *owned, mfut_future **bytes);
};

/* For an ended future: if its value has to be fetched to become bytes, starts that. Otherwise
 * *bytes is NULL. */
int mfi_pending_work_fetch_bytes(const mfut_future *f, mfut_future **bytes);

HOT_INLINE bool has_pending_work(const mfut_future *f)
{
    return unlikely(outcome_shared(&f->outcome)) && f->outcome.shared->pending_count > 0;
}

/* Gives a collection's shared value the pending work of some ended futures. False if there is no
 * memory. */
bool mfi_pending_work_inherit(struct shared_value *shared, mfut_future *const futures[],
                              size_t count);

/* The rest are for an ended future with pending work. */

/* For a thread that has waited for f. */
void mfi_pending_work_order_waiter(const mfut_future *f);

/* Around a callback of f. The second takes what the first gave. */
struct pending_work_guard {
    const struct pending_work_type *pending_work;
    void *state;
};
struct pending_work_guard mfi_pending_work_enter(const mfut_future *f);

/* Borrowed futures of the work behind f: one that has not ended, or one that failed; or NULL. */
mfut_future *mfi_pending_work_unfinished(const mfut_future *f);
mfut_future *mfi_pending_work_failed(const mfut_future *f);

HOT_INLINE struct pending_work_guard pending_work_enter(const mfut_future *f)
{
    return f && has_pending_work(f) ? mfi_pending_work_enter(f) : (struct pending_work_guard){0};
}

HOT_INLINE void pending_work_leave(struct pending_work_guard guard)
{
    if (unlikely(guard.pending_work))
        guard.pending_work->leave(guard.state);
}

#endif
