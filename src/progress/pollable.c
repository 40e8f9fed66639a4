#include "progress/pollable.h"

#include "future/result.h"
#include "future/walk.h"

enum {
    NEWEST_POLLED = 4,
    GLANCES_PER_SAMPLE = 128,
    INPUTS_SEARCHED = 16,
    /* MPI searches its posted receives from the oldest, so cancelling many of them newest first is
     * quadratic. In a queue longer than this, cancels wait for the next pass, which sorts them. */
    CANCEL_AT_ONCE = 1024
};

static struct queue *queue_of(const struct pollable *pollable)
{
    return ((const struct pollable_type *)(const void *)pollable->producer.type)->queue;
}

HOT_INLINE void count_pending(struct queue *queue, int change)
{
    assert_locked(&queue->source.lock);
    store_relaxed(&queue->source.pending, load_relaxed(&queue->source.pending) + (size_t)change);
}

HOT_INLINE void add_to_queue(struct pollable *pollable)
{
    struct queue *queue = queue_of(pollable);
    spin_lock(&queue->source.lock);
    pollable->claimed = false;
    pollable->is_new = true;
    pollable->sequence = queue->started++;
    list_append(&queue->operations, &pollable->node);
    if (!queue->rotation)
        queue->rotation = &pollable->node;
    count_pending(queue, 1);
    spin_unlock(&queue->source.lock);
    eventcount_notify(&mfi_progress_events);
}

void mfi_pollable_start(struct pollable *pollable, mfut_future **handle)
{
    pollable->node.previous = NULL;
    future_publish(pollable->producer.future, handle);
    add_to_queue(pollable);
}

void mfi_pollable_queue(struct pollable *pollable)
{
    add_to_queue(pollable);
}

/* Gives NULL if `node` is that, or has gone, or is being polled. */
HOT_INLINE struct pollable *claim(struct node *node)
{
    struct pollable *pollable = node ? container_of(node, struct pollable, node) : NULL;
    if (unlikely(!pollable || !node_is_listed(node) || pollable->claimed))
        return NULL;
    pollable->claimed = true;
    pollable->is_new = false;
    return pollable;
}

HOT_INLINE void unclaim(struct queue *queue, struct pollable *pollable, bool is_over)
{
    struct node *node = &pollable->node;
    pollable->claimed = false;
    if (!is_over)
        return;
    queue->follower = list_next(&queue->operations, node);
    if (queue->rotation == node)
        queue->rotation = node->next == node ? NULL : node->next;
    list_remove(&queue->operations, node);
    count_pending(queue, -1);
}

bool mfi_pollable_try_claim(struct pollable *pollable)
{
    struct queue *queue = queue_of(pollable);
    spin_lock(&queue->source.lock);
    bool claimed = claim(&pollable->node) != NULL;
    spin_unlock(&queue->source.lock);
    return claimed;
}

void mfi_pollable_unclaim(struct pollable *pollable)
{
    struct queue *queue = queue_of(pollable);
    spin_lock(&queue->source.lock);
    unclaim(queue, pollable, false);
    spin_unlock(&queue->source.lock);
}

/* Unlocks the queue, and polls `node` if it can be claimed. Callbacks are left to the frame. */
HOT_INLINE bool unlock_and_poll(struct queue *queue, struct node *node)
{
    struct pollable *pollable = claim(node);
    spin_unlock(&queue->source.lock);
    if (unlikely(!pollable))
        return false;
    bool is_over = NO_UNWIND_VALUE("an MPI error handler", queue->poll(pollable));
    spin_lock(&queue->source.lock);
    unclaim(queue, pollable, is_over);
    spin_unlock(&queue->source.lock);
    if (is_over)
        result_apply(pollable->producer.future);
    return is_over;
}

/* The caller has a reference to the operation's future. */
static bool poll_one(struct pollable *pollable)
{
    struct queue *queue = queue_of(pollable);
    spin_lock(&queue->source.lock);
    return unlock_and_poll(queue, &pollable->node);
}

HOT_INLINE void run_callbacks(void)
{
    if (frame_has_work(mfi_frame))
        mfi_frame_run(mfi_frame);
}

void mfi_pollable_hurry(struct producer *producer)
{
    struct pollable *pollable = container_of(producer, struct pollable, producer);
    struct queue *queue = queue_of(pollable);
    if (may_run_callbacks() && load_relaxed(&queue->source.pending) <= CANCEL_AT_ONCE) {
        poll_one(pollable);
        return;
    }
    future_ref(producer->future);
    spin_lock(&queue->source.lock);
    bool is_queued = node_is_listed(&pollable->node);
    if (is_queued) {
        pollable->next_cancelled = load_relaxed(&queue->cancelled);
        store_relaxed(&queue->cancelled, pollable);
        count_pending(queue, !pollable->next_cancelled);
    }
    spin_unlock(&queue->source.lock);
    if (is_queued)
        eventcount_notify(&mfi_progress_events);
    else
        mfi_future_unref(producer->future);
}

static struct pollable *merge_by_age(struct pollable *a, struct pollable *b)
{
    struct pollable *merged = NULL;
    struct pollable **end = &merged;
    while (a && b) {
        struct pollable **older = a->sequence < b->sequence ? &a : &b;
        *end = *older;
        end = &(*older)->next_cancelled;
        *older = *end;
    }
    *end = a ? a : b;
    return merged;
}

/* A merge sort from the bottom up: runs[i] is empty or has 2 to the power of i entries. */
static struct pollable *sort_by_age(struct pollable *unsorted)
{
    enum { RUNS = 40 };
    struct pollable *runs[RUNS] = {0};
    while (unsorted) {
        struct pollable *run = unsorted;
        unsorted = run->next_cancelled;
        run->next_cancelled = NULL;
        size_t i = 0;
        for (; i < RUNS - 1 && runs[i]; i++) {
            run = merge_by_age(runs[i], run);
            runs[i] = NULL;
        }
        runs[i] = merge_by_age(runs[i], run);
    }
    struct pollable *sorted = NULL;
    for (size_t i = 0; i < RUNS; i++)
        sorted = merge_by_age(runs[i], sorted);
    return sorted;
}

/* All are cancelled before any callback runs, since a callback may wait for one of the others. */
static NOINLINE bool poll_cancelled(struct queue *queue)
{
    spin_lock(&queue->source.lock);
    struct pollable *pollable = load_relaxed(&queue->cancelled);
    store_relaxed(&queue->cancelled, NULL);
    count_pending(queue, pollable ? -1 : 0);
    spin_unlock(&queue->source.lock);

    bool any = false;
    for (pollable = sort_by_age(pollable); pollable;) {
        struct pollable *next = pollable->next_cancelled;
        any |= poll_one(pollable);
        mfi_future_unref(pollable->producer.future);
        pollable = next;
    }
    run_callbacks();
    return any;
}

/* Under the lock. A lap leaves out what was started after it began. Otherwise a stream of new
 * operations could keep the rotation from ever coming back to the old ones. */
static struct node *rotation_of(struct queue *queue, bool begins_lap)
{
    if (begins_lap || queue->rotation == queue->operations.first ||
        container_of(queue->rotation, struct pollable, node)->sequence >= queue->lap_end) {
        queue->rotation = queue->operations.first;
        queue->lap_end = queue->started;
    }
    return queue->rotation;
}

/* Where a run of neighbours in the queue begins. */
enum start { AT_OLDEST, AT_FOLLOWER, AT_NEWEST, IN_ROTATION };

static struct node *first_of_run(const struct queue *queue, enum start start, size_t count)
{
    struct node *node = start == AT_FOLLOWER ? queue->follower : queue->operations.first;
    for (size_t i = 0; node && start == AT_NEWEST && i < count; i++)
        node = node->previous;
    return node;
}

/* Unlocks the queue, polls up to `count` neighbours at once, and runs the callbacks. Gives how many
 * have ended. */
static size_t poll_batch(struct queue *queue, struct node *node, size_t count, bool moves_rotation)
{
    struct pollable *batch[WIDEST_BATCH];
    bool over[WIDEST_BATCH];
    size_t claimed = 0;
    for (size_t i = 0; node && i < count; i++, node = node->next) {
        batch[claimed] = claim(node);
        claimed += batch[claimed] != NULL;
    }
    if (moves_rotation)
        queue->rotation = node;
    spin_unlock(&queue->source.lock);
    if (claimed == 1)
        over[0] = NO_UNWIND_VALUE("an MPI error handler", queue->poll(batch[0]));
    else if (claimed > 1)
        NO_UNWIND("an MPI error handler", queue->poll_several(batch, claimed, over));

    size_t ended = 0;
    spin_lock(&queue->source.lock);
    for (size_t i = 0; i < claimed; i++) {
        unclaim(queue, batch[i], over[i]);
        if (over[i])
            batch[ended++] = batch[i];
    }
    spin_unlock(&queue->source.lock);
    for (size_t i = 0; i < ended; i++)
        result_apply(batch[i]->producer.future);
    run_callbacks();
    return ended;
}

/* Polls `count` operations in batches. A run from the oldest goes on in rotation. */
static size_t poll_run(struct queue *queue, enum start start, size_t count)
{
    size_t width = queue->poll_several ? WIDEST_BATCH : 1;
    size_t ended = 0;
    bool rotates = start == IN_ROTATION || (start == AT_OLDEST && count > 1);
    for (size_t step; count > 0; count -= step, start = rotates ? IN_ROTATION : start) {
        step = count < width ? count : width;
        spin_lock(&queue->source.lock);
        struct node *first =
            rotates ? rotation_of(queue, start == AT_OLDEST) : first_of_run(queue, start, count);
        ended += poll_batch(queue, first, step, rotates);
    }
    return ended;
}

/* Each success earns more polls of what comes next. But callbacks that keep starting work which is
 * over at once must not keep the pass from returning, so no more than `most` end. */
static size_t poll_while_lucky(struct queue *queue, enum start start, size_t most)
{
    size_t ended = 0;
    for (size_t found = 0; ended < most; ended += found, start = AT_FOLLOWER) {
        size_t count = found && queue->poll_several ? 2 * found : 1;
        found = poll_run(queue, start, count < WIDEST_BATCH ? count : WIDEST_BATCH);
        if (!found)
            break;
    }
    return ended;
}

static NOINLINE bool poll_many(struct queue *queue, size_t budget)
{
    bool any = unlikely(load_relaxed(&queue->cancelled)) && poll_cancelled(queue);
    size_t length = load_relaxed(&queue->source.pending);
    if (length <= budget)
        return poll_run(queue, AT_OLDEST, length) || any;
    size_t ended = poll_while_lucky(queue, AT_FOLLOWER, length);
    ended += poll_while_lucky(queue, AT_OLDEST, length - (ended < length ? ended : length));
    ended += poll_run(queue, AT_NEWEST, NEWEST_POLLED);
    size_t found = poll_run(queue, IN_ROTATION, budget);
    if (found)
        poll_while_lucky(queue, AT_FOLLOWER, length);
    return ended || found || any;
}

/* Under the lock. */
static struct node *next_in_rotation(struct queue *queue)
{
    struct node *node = rotation_of(queue, false);
    queue->rotation = node ? node->next : NULL;
    return node;
}

/* A glance takes the newest operation if that has never been polled, and otherwise the next. A
 * program may start one before each glance, so now and then the first kind looks further. */
bool mfi_queue_poll(struct progress_source *source, const struct pass *pass, size_t budget)
{
    struct queue *queue = container_of(source, struct queue, source);
    (void)pass;
    if (unlikely(load_relaxed(&queue->cancelled)) ||
        (budget > BUDGET_OF_GLANCE && load_relaxed(&source->pending) > 1))
        return poll_many(queue, budget);
    spin_lock(&source->lock);
    struct node *node = queue->operations.first ? queue->operations.first->previous : NULL;
    if (node && !container_of(node, struct pollable, node)->is_new) {
        node = next_in_rotation(queue);
    } else if (node != queue->operations.first &&
               ++queue->glances_at_new % GLANCES_PER_SAMPLE == 0) {
        spin_unlock(&source->lock);
        return poll_many(queue, BUDGET_OF_HOOK);
    }
    bool is_over = unlock_and_poll(queue, node);
    run_callbacks();
    return is_over;
}

bool mfi_queue_poll_next(struct queue *queue)
{
    spin_lock(&queue->source.lock);
    bool is_over = unlock_and_poll(queue, next_in_rotation(queue));
    run_callbacks();
    return is_over;
}

static bool poll_if_polled(struct producer *producer, void *found)
{
    if (!producer->type->is_polled)
        return false;
    *(bool *)found = true;
    struct pollable *pollable = container_of(producer, struct pollable, producer);
    struct queue *queue = queue_of(pollable);
    /* It may be among the cancelled, and this pass may poll nothing else. */
    if (unlikely(load_relaxed(&queue->cancelled)) && !mfi_frame->outer)
        poll_cancelled(queue);
    bool is_over = poll_one(pollable) || future_has_ended(producer->future);
    run_callbacks();
    return is_over;
}

enum awaited mfi_poll_dependencies(mfut_future *f)
{
    bool found = false;
    if (mfi_walk_dependencies(f, &(struct walk){poll_if_polled, &found, .widest = INPUTS_SEARCHED}))
        return AWAITED_OVER;
    return found ? AWAITED_PENDING : AWAITED_NOT_FOUND;
}
