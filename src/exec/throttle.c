#include "exec/throttle.h"

#include "base/options.h"
#include "compose/pending_work.h"
#include "future/cancel.h"
#include "future/closing.h"
#include "future/result.h"

#include <sched.h>

FITS_IN_CELL(struct item);
FITS_IN_CELL(struct epoch);

enum { DEFAULT_INFLIGHT = 32 };

static void raise_peak(size_t *peak, size_t value)
{
    if (value > *peak)
        *peak = value;
}

void mfi_throttle_announce_room(mfut_throttle *t)
{
    for (;;) {
        spin_lock(&t->lock);
        struct node *node = throttle_has_room(t) ? list_pop(&t->awaiting_room) : NULL;
        spin_unlock(&t->lock);
        if (!node)
            return;
        future_end_with(container_of(node, struct room_waiter, node)->producer.future,
                        outcome_empty());
    }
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

/* The functions from here to admit_and_unlock are called under the lock. */

static void account_for_waiting(mfut_throttle *t)
{
    int64_t now = clock_now();
    t->stats.wait_seconds += (double)t->stats.queued * (double)(now - t->waited_until) / 1e9;
    t->waited_until = now;
}

static bool fits(const mfut_throttle *t, size_t bytes)
{
    size_t most = t->limits.max_bytes;
    return t->stats.inflight == 0 || (t->stats.inflight < t->limits.max_inflight &&
                                      t->stats.bytes <= most && bytes <= most - t->stats.bytes);
}

static void grant(mfut_throttle *t, struct item *item)
{
    item->stage = ITEM_GRANTED;
    item->holds_slot = true;
    t->stats.bytes += item->bytes;
    raise_peak(&t->stats.peak_inflight, ++t->stats.inflight);
    raise_peak(&t->stats.peak_bytes, t->stats.bytes);
}

/* Moves a cursor off an item that is leaving its part of the list. */
static void step_over(mfut_throttle *t, struct node **cursor, const struct item *item)
{
    if (*cursor != &item->node)
        return;
    do
        *cursor = list_next(&t->items, *cursor);
    while (*cursor && item_at(*cursor)->stage == ITEM_SKIPPED);
}

static void leave_queue(mfut_throttle *t, struct item *item)
{
    account_for_waiting(t);
    t->stats.queued--;
    step_over(t, &t->next_to_grant, item);
}

static struct item *launchable(const mfut_throttle *t)
{
    struct item *item = item_at(t->next_to_launch);
    return item && item->stage == ITEM_GRANTED ? item : NULL;
}

/* Grants what fits, unlocks, and sees to it that launches follow. Needs a frame. */
static void admit_and_unlock(mfut_throttle *t)
{
    while (t->next_to_grant && fits(t, item_at(t->next_to_grant)->bytes)) {
        struct item *item = item_at(t->next_to_grant);
        leave_queue(t, item);
        grant(t, item);
    }
    bool starts_pump = !t->pumping && launchable(t);
    bool announces = t->awaiting_room.first && throttle_has_room(t);
    t->pumping |= starts_pump;
    spin_unlock(&t->lock);
    if (starts_pump) {
        throttle_retain(t);
        mfi_call_soon(&t->pump);
    }
    if (announces)
        mfi_throttle_announce_room(t);
}

static void launch_and_unlock(mfut_throttle *t, struct item *item)
{
    mfut_future *result = item->producer.future;
    item->stage = ITEM_LAUNCHED;
    step_over(t, &t->next_to_launch, item);
    t->launcher = &mfi_frame;
    bool waited = item->waited;
    spin_unlock(&t->lock);
    if (is_tracing() && waited)
        mfi_observer->left_queue("throttle", result);
    if (program_cancelled(result)) {
        future_end_with(result, outcome_cancelled());
        return;
    }
    unsigned errors = result_open(result);
    int64_t start = trace_time();
    int code = NO_UNWIND_VALUE("a launch", result->own.task(result, result->own.arg));
    trace_run("launch", result, NULL, start);
    result_finish(result, code, NULL, errors);
}

/* One launch a turn, so that an item which ends at once frees its memory before the next. */
static void pump(struct deferred_call *deferred)
{
    mfut_throttle *t = container_of(deferred, mfut_throttle, pump);
    spin_lock(&t->lock);
    if (launchable(t)) {
        launch_and_unlock(t, launchable(t));
        spin_lock(&t->lock);
        t->launcher = NULL;
    }
    bool more = launchable(t) != NULL;
    t->pumping = more;
    spin_unlock(&t->lock);
    if (more)
        mfi_call_soon(deferred);
    else
        mfi_throttle_release(t);
}

void mfi_item_unpin_and_unlock(struct item *item)
{
    bool last = --item->pins == 0;
    spin_unlock(&item->throttle->lock);
    if (last)
        mfi_future_unref(item->producer.future);
}

/* A drain is told after the item's callbacks, which its waiter will expect to have run. */
static void finish_item(struct watcher *watcher, mfut_future *f)
{
    (void)f;
    struct item *item = container_of(watcher, struct item, watcher);
    mfut_throttle *t = item->throttle;
    spin_lock(&t->lock);
    if (t->next_to_sweep == &item->node)
        t->next_to_sweep = list_next(&t->items, &item->node);
    list_remove(&t->items, &item->node);
    bool ends_drain = --item->epoch->unfinished == 0 && item->epoch != t->open_epoch;
    struct eventcount *destroyer = t->items.first ? NULL : t->destroyer;
    mfi_item_unpin_and_unlock(item); /* f, and so the throttle, outlives its watcher */
    if (ends_drain)
        mfi_throttle_end_drains(t);
    if (destroyer)
        eventcount_notify(destroyer);
}

static void note_failure(struct item *item, const struct outcome *outcome)
{
    struct outcome failure = mfi_outcome_pass_failure(outcome);
    spin_lock(&item->throttle->lock);
    bool first = item->epoch->failure.code == 0;
    if (first)
        item->epoch->failure = failure;
    spin_unlock(&item->throttle->lock);
    if (!first)
        outcome_drop(&failure);
}

/* What keeps the slot of an item whose future has ended, or NULL. */
static mfut_future *unfinished_work(const struct item *item)
{
    const mfut_future *f = item->producer.future;
    if (item->has_tail && !future_has_ended(f->own.arg))
        return f->own.arg;
    return has_pending_work(f) ? mfi_pending_work_unfinished(f) : NULL;
}

/* This counts as a callback, though it could run anywhere. If a pool's thread gave the slot back,
 * launches could run far ahead of the callbacks that free their memory. */
static void give_slot_back(struct watcher *watcher, mfut_future *ended)
{
    static const struct watcher_type last = {finish_item, WATCHER_RELAY};
    struct item *item = container_of(watcher, struct item, watcher);
    mfut_throttle *t = item->throttle;
    mfut_future *f = item->producer.future;
    for (mfut_future *work; (work = unfinished_work(item));)
        if (future_watch_before(work, STATE_ENDED, watcher))
            return;
    const mfut_future *failed =
        f->outcome.code == 0 && has_pending_work(f) ? mfi_pending_work_failed(f) : f;
    if (failed && failed->outcome.code != 0 && failed->outcome.code != MFUT_ERR_CANCELLED)
        note_failure(item, &failed->outcome);
    if (item->has_tail)
        mfi_future_unref(f->own.arg);

    watcher->type = &last;
    if (ended == f)
        mfi_future_watch_last(f, watcher);
    spin_lock(&t->lock);
    if (item->holds_slot) {
        t->stats.inflight--;
        t->stats.bytes -= item->bytes;
    }
    admit_and_unlock(t);
    if (ended != f) { /* its callbacks may be waiting for a drain, so it does not wait for them */
        future_ref(f);
        finish_item(watcher, f);
        mfi_future_unref(f);
    }
}

void mfi_throttle_hold_until(mfut_future *result, mfut_future *work)
{
    future_ref(work);
    result->own.arg = work;
    container_of(result->producer, struct item, producer)->has_tail = true;
}

bool mfi_throttle_take(mfut_throttle *t, bool force)
{
    spin_lock(&t->lock);
    bool taken = force || throttle_has_room(t);
    if (taken)
        raise_peak(&t->stats.peak_inflight, ++t->stats.inflight);
    spin_unlock(&t->lock);
    return taken;
}

void mfi_throttle_give_back(mfut_throttle *t)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    spin_lock(&t->lock);
    t->stats.inflight--;
    admit_and_unlock(t);
    frame_leave(&frame);
}

void mfi_throttle_limit_bytes(mfut_throttle *t, size_t bytes)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    spin_lock(&t->lock);
    t->limits.max_bytes = bytes;
    admit_and_unlock(t);
    frame_leave(&frame);
}

static void cancel_item(struct producer *producer)
{
    struct item *item = container_of(producer, struct item, producer);
    mfut_throttle *t = item->throttle;
    spin_lock(&t->lock);
    bool skips = item->stage == ITEM_QUEUED || item->stage == ITEM_GRANTED;
    if (item->stage == ITEM_QUEUED)
        leave_queue(t, item);
    if (skips) {
        item->stage = ITEM_SKIPPED;
        step_over(t, &t->next_to_launch, item);
    }
    spin_unlock(&t->lock);
    if (skips)
        future_end_with(producer->future, outcome_cancelled());
}

static void free_item(struct producer *producer)
{
    struct item *item = container_of(producer, struct item, producer);
    mfi_throttle_release(item->throttle);
    cell_free(item);
}

/* Under the lock. */
static void accept_item(mfut_throttle *t, struct item *item, bool waits)
{
    item->epoch = t->open_epoch;
    item->epoch->unfinished++;
    list_append(&t->items, &item->node);
    if (!t->next_to_sweep)
        t->next_to_sweep = &item->node;
    if (!t->next_to_launch)
        t->next_to_launch = &item->node;
    t->stats.submitted++;
    if (!waits) {
        grant(t, item);
        return;
    }
    item->stage = ITEM_QUEUED;
    item->waited = true;
    if (!t->next_to_grant)
        t->next_to_grant = &item->node;
    account_for_waiting(t);
    t->stats.stalled++;
    raise_peak(&t->stats.peak_queued, ++t->stats.queued);
}

/* A future is published under no lock, and a refused one never. So a place in the queue is booked
 * first. Gives false if the queue is full. Other threads' bookings may turn out to need no place,
 * and are settled within a few instructions, so they are waited out. */
static bool book_place(mfut_throttle *t)
{
    if (t->limits.max_queued == MFUT_UNLIMITED)
        return true;
    for (;;) {
        spin_lock(&t->lock);
        bool full = t->stats.queued >= t->limits.max_queued;
        bool booked = t->stats.queued + t->booked < t->limits.max_queued;
        t->booked += booked;
        spin_unlock(&t->lock);
        if (booked || full)
            return booked;
        sched_yield();
    }
}

static void start_item(mfut_throttle *t, struct item *item, mfut_future **handle)
{
    struct starting starting;
    start_future(&starting, item->producer.future, handle);
    spin_lock(&t->lock);
    t->booked -= t->limits.max_queued != MFUT_UNLIMITED;
    accept_item(t, item, t->stats.queued > 0 || !fits(t, item->bytes));
    /* A launch that submits has the turn, and may go on to wait for what it submitted. */
    if (t->launcher == &mfi_frame && launchable(t) == item &&
        starting.frame.depth <= MFUT_MAX_CALLBACK_DEPTH)
        launch_and_unlock(t, item);
    else
        admit_and_unlock(t);
    finish_starting(&starting);
}

void mfi_throttle_describe_slot(const struct producer *producer, struct description *description)
{
    (void)producer;
    description->wait.kind = WAIT_SLOT;
}

int mfut_throttle_submit(mfut_throttle *t, size_t bytes, mfut_task_fn *launch, void *arg,
                         mfut_future **f)
{
    static const struct producer_type type = {.kind = "launch",
                                              .describe = mfi_throttle_describe_slot,
                                              .while_queued = ": queued in its throttle",
                                              .cancel = cancel_item,
                                              .dispose = free_item,
                                              .is_accepted = true};
    static const struct watcher_type first = {give_slot_back, WATCHER_CALLBACK};
    clear_output(f);
    if (!t || !launch)
        return fail_null(__func__, t ? "the launch function" : "the throttle");
    int code = check_may_loop(__func__);
    if (code)
        return code;
    run_deferred_if_allowed(); /* first, since that may give slots back */
    struct item *item = producer_create(&type, 0);
    if (!item)
        return fail_nomem(__func__);
    mfut_future *result = item->producer.future;
    if (!book_place(t)) {
        producer_discard(&item->producer);
        return fail(MFUT_ERR_LIMIT,
                    "%s: %zu items are waiting, which is max_queued; wait for mfut_throttle_ready",
                    __func__, t->limits.max_queued);
    }
    *item = (struct item){item->producer, .watcher.type = &first, .throttle = t, .bytes = bytes,
                          .pins = 1};
    throttle_retain(t);
    result->own.task = launch;
    result->own.arg = arg;
    result->refs = 1;
    list_append(&result->watchers, &item->watcher.node);
    start_item(t, item, f);
    return 0;
}

int mfut_throttle_get_stats(mfut_throttle *t, mfut_throttle_stats *stats)
{
    if (!t)
        return fail_null(__func__, "the throttle");
    spin_lock(&t->lock);
    account_for_waiting(t);
    mfut_throttle_stats ours = t->stats;
    spin_unlock(&t->lock);
    return mfi_write_stats(__func__, stats, &ours, sizeof ours);
}

void mfi_throttle_release(mfut_throttle *t)
{
    if (counter_add(&t->references, -1) != 0)
        return;
    outcome_drop(&t->open_epoch->failure);
    cell_free(t->open_epoch);
    free(t);
}

int mfut_throttle_create(const mfut_throttle_options *options, mfut_throttle **t)
{
    if (!t)
        return fail_null(__func__, "the place for the new throttle");
    *t = NULL;
    mfut_throttle_options limits;
    int code = mfi_read_options(__func__, options, &limits, sizeof limits);
    if (!code)
        code = check_running(__func__);
    if (code)
        return code;
    limits.max_inflight = limits.max_inflight ? limits.max_inflight : DEFAULT_INFLIGHT;
    limits.max_bytes = limits.max_bytes ? limits.max_bytes : MFUT_UNLIMITED;
    limits.max_queued = limits.max_queued ? limits.max_queued : MFUT_UNLIMITED;

    mfut_throttle *made = heap_alloc(sizeof *made);
    struct epoch *epoch = made ? cell_alloc() : NULL;
    if (!epoch) {
        free(made);
        return fail_nomem(__func__);
    }
    *epoch = (struct epoch){0};
    *made = (mfut_throttle){.references = 1,
                            .limits = limits,
                            .pump = {.run = pump, .is_callback = true},
                            .oldest_epoch = epoch,
                            .open_epoch = epoch};
    *t = made;
    return 0;
}
