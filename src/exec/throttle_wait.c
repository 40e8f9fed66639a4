#include "exec/throttle_wait.h"

#include "future/cancel.h"
#include "progress/wait.h"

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

/* Makes a producer, which gets a reference to the throttle. */
static int prepare(const char *call, mfut_throttle *t, const struct producer_type *type,
                   void **made)
{
    int code = t ? check_running(call) : fail_null(call, "the throttle");
    if (code)
        return code;
    *made = producer_create(type, FLAG_WATCHER_SPARE);
    if (!*made)
        return fail_nomem(call);
    throttle_retain(t);
    return 0;
}

int mfut_throttle_ready(mfut_throttle *t, mfut_future **f)
{
    static const struct producer_type type = {.kind = "room in a throttle",
                                              .describe = mfi_throttle_describe_slot,
                                              .cancel = cancel_room_waiter,
                                              .dispose = free_room_waiter,
                                              .is_passive = true};
    void *cell = NULL;
    clear_output(f);
    int code = prepare(__func__, t, &type, &cell);
    if (code)
        return code;
    struct room_waiter *waiter = cell;
    *waiter = (struct room_waiter){waiter->producer, .throttle = t};

    struct starting starting;
    start_future(&starting, waiter->producer.future, f);
    spin_lock(&t->lock);
    list_append(&t->awaiting_room, &waiter->node);
    spin_unlock(&t->lock);
    mfi_throttle_announce_room(t);
    finish_starting(&starting);
    return 0;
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

static void describe_drain(const struct producer *producer, struct description *description)
{
    (void)producer;
    description->wait.kind = WAIT_DRAIN;
}

int mfut_throttle_drain(mfut_throttle *t, mfut_future **f)
{
    static const struct producer_type type = {.kind = "drain of a throttle",
                                              .describe = describe_drain,
                                              .cancel = cancel_drained_items,
                                              .dispose = free_drain,
                                              .is_passive = true};
    void *cell = NULL;
    clear_output(f);
    struct epoch *next = cell_alloc();
    int code = next ? prepare(__func__, t, &type, &cell) : fail_nomem(__func__);
    if (code) {
        if (next)
            cell_free(next);
        return code;
    }
    struct drain *drain = cell;
    *drain = (struct drain){drain->producer, .throttle = t};
    mfut_future *drained = drain->producer.future;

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

static void await_items(const char *call, mfut_throttle *t)
{
    struct eventcount *events = mfi_eventcount_for_waiting();
    spin_lock(&t->lock);
    t->destroyer = events;
    spin_unlock(&t->lock);
    while (!is_empty(t))
        mfi_block_in(call, &(struct condition){is_empty, t, events, .deadline = NEVER});
}

int mfut_throttle_destroy(mfut_throttle *t)
{
    if (!t)
        return fail_null(__func__, "the throttle");
    int code = check_not_in_callback(__func__);
    if (code)
        return code;
    await_items(__func__, t);
    code = outcome_report(&t->open_epoch->failure);
    mfi_throttle_release(t);
    return code;
}

void mfut_throttle_drop(mfut_throttle *t)
{
    if (t && !mfi_frame)
        await_items(__func__, t);
    if (t)
        mfi_throttle_release(t);
}

void mfi_throttle_drop(mfut_throttle *t)
{
    await_items("a wait for a device's work", t);
    mfi_throttle_release(t);
}
