/* Waiting for a throttle: for room, for its items to end, and to destroy it. */
#include "exec/throttle.h"

#include "future/cancel.h"
#include "progress/wait.h"

struct room_waiter {
    struct producer producer;
    struct node node;
    mfut_throttle *throttle; /* with a reference */
};
FITS_IN_CELL(struct room_waiter);

void mfi_throttle_announce_room(mfut_throttle *t)
{
    for (;;) {
        spin_lock(&t->lock);
        struct node *node = throttle_has_room(t) ? list_pop(&t->awaiting_room) : NULL;
        spin_unlock(&t->lock);
        if (!node)
            return;
        future_end_with(container_of(node, struct room_waiter, node)->producer.future,
                        (struct outcome){.form = FORM_INLINE});
    }
}

static void cancel_room_waiter(struct producer *producer)
{
    struct room_waiter *waiter = container_of(producer, struct room_waiter, producer);
    mfut_throttle *t = waiter->throttle;
    spin_lock(&t->lock);
    bool waiting = node_is_listed(&waiter->node);
    if (waiting)
        list_remove(&t->awaiting_room, &waiter->node);
    spin_unlock(&t->lock);
    if (waiting)
        future_end_with(producer->future, outcome_cancelled());
}

static void free_room_waiter(struct producer *producer)
{
    struct room_waiter *waiter = container_of(producer, struct room_waiter, producer);
    mfi_throttle_release(waiter->throttle);
    cell_free(waiter);
}

/* Makes an unpublished future and a cell, and takes a reference to the throttle for its producer.
 */
static int prepare(const char *call, mfut_throttle *t, mfut_future **f, void **cell)
{
    if (!t)
        return fail_null(call, "the throttle");
    int code = check_running(call);
    if (code)
        return code;
    *f = future_alloc(FLAG_WATCHER_SPARE);
    *cell = *f ? cell_alloc() : NULL;
    if (!*cell) {
        future_discard(*f);
        return fail_nomem(call);
    }
    throttle_retain(t);
    return 0;
}

int mfut_throttle_ready(mfut_throttle *t, mfut_future **f)
{
    static const struct producer_type type = {.kind = "room in a throttle",
                                              .cancel = cancel_room_waiter,
                                              .dispose = free_room_waiter,
                                              .is_passive = true};
    mfut_future *ready = NULL;
    void *cell = NULL;
    clear_output(f);
    int code = prepare(__func__, t, &ready, &cell);
    if (code)
        return code;
    struct room_waiter *waiter = cell;
    *waiter = (struct room_waiter){.throttle = t};
    future_set_producer(ready, &waiter->producer, &type);

    struct starting starting;
    start_future(&starting, ready, f);
    spin_lock(&t->lock);
    list_append(&t->awaiting_room, &waiter->node);
    spin_unlock(&t->lock);
    mfi_throttle_announce_room(t);
    finish_starting(&starting);
    return 0;
}

void mfi_throttle_end_drains(mfut_throttle *t)
{
    for (;;) {
        spin_lock(&t->lock);
        struct epoch *epoch = t->oldest_epoch;
        bool over = epoch != t->open_epoch && epoch->unfinished == 0;
        if (over)
            t->oldest_epoch = epoch->later;
        spin_unlock(&t->lock);
        if (!over)
            return;
        future_end_with(epoch->drain, epoch->failure);
        cell_free(epoch);
    }
}

struct drain {
    struct producer producer;
    mfut_throttle *throttle; /* with a reference */
    uint64_t epochs;         /* it waits for those with a smaller number; guarded by the lock */
};
FITS_IN_CELL(struct drain);

/* The cursor never goes back, so however many drains are cancelled, each item is visited once. */
static void cancel_drained_items(struct producer *producer)
{
    struct drain *drain = container_of(producer, struct drain, producer);
    mfut_throttle *t = drain->throttle;
    for (;;) {
        spin_lock(&t->lock);
        struct item *item = item_at(t->next_to_sweep);
        if (!item || item->epoch->number >= drain->epochs) {
            spin_unlock(&t->lock);
            return;
        }
        t->next_to_sweep = list_next(&t->items, &item->node);
        item->pins++;
        spin_unlock(&t->lock);
        mfi_cancel(item->producer.future);
        spin_lock(&t->lock);
        mfi_item_unpin_and_unlock(item);
    }
}

static void free_drain(struct producer *producer)
{
    struct drain *drain = container_of(producer, struct drain, producer);
    mfi_throttle_release(drain->throttle);
    cell_free(drain);
}

int mfut_throttle_drain(mfut_throttle *t, mfut_future **f)
{
    static const struct producer_type type = {.kind = "drain of a throttle",
                                              .cancel = cancel_drained_items,
                                              .dispose = free_drain,
                                              .is_passive = true};
    mfut_future *drained = NULL;
    void *cell = NULL;
    clear_output(f);
    struct epoch *next = cell_alloc();
    int code = next ? prepare(__func__, t, &drained, &cell) : fail_nomem(__func__);
    if (code) {
        if (next)
            cell_free(next);
        return code;
    }
    struct drain *drain = cell;
    *drain = (struct drain){.throttle = t};
    future_set_producer(drained, &drain->producer, &type);

    struct starting starting;
    start_future(&starting, drained, f);
    spin_lock(&t->lock);
    *next = (struct epoch){.number = t->open_epoch->number + 1};
    drain->epochs = next->number;
    t->open_epoch->drain = drained;
    t->open_epoch->later = next;
    t->open_epoch = next;
    spin_unlock(&t->lock);
    mfi_throttle_end_drains(t);
    finish_starting(&starting);
    return 0;
}

static bool is_empty(void *arg)
{
    mfut_throttle *t = arg;
    spin_lock(&t->lock);
    bool empty = !t->items.first;
    spin_unlock(&t->lock);
    return empty;
}

static void await_items(mfut_throttle *t)
{
    struct bell *bell = mfi_bell_for_waiting();
    spin_lock(&t->lock);
    t->destroyer = bell;
    spin_unlock(&t->lock);
    while (!is_empty(t))
        mfi_block_until(&(struct condition){is_empty, t, bell, .deadline = NEVER});
}

int mfut_throttle_destroy(mfut_throttle *t)
{
    if (!t)
        return fail_null(__func__, "the throttle");
    int code = check_not_in_callback(__func__);
    if (code)
        return code;
    await_items(t);
    code = outcome_report(&t->open_epoch->failure);
    mfi_throttle_release(t);
    return code;
}

void mfut_ext_throttle_drop(mfut_throttle *t)
{
    await_items(t);
    mfi_throttle_release(t);
}
