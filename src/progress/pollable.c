#include "progress/pollable.h"

#include "future/behind.h"
#include "future/set.h"

enum {
    NEWEST_POLLED = 4,
    INPUTS_SEARCHED = 16,
    /* MPI searches its posted receives from the oldest, so cancelling many of them newest first is
     * quadratic. In a queue longer than this, cancels wait for the next pass, which sorts them. */
    CANCEL_AT_ONCE = 1024
};

struct queue mfi_queues[QUEUE_COUNT];

static const struct pollable_type *type_of(const struct pollable *pollable)
{
    return (const struct pollable_type *)(const void *)pollable->producer.type;
}

static struct queue *queue_of(const struct pollable *pollable)
{
    return &mfi_queues[type_of(pollable)->queue];
}

void mfi_pollable_free_cell(struct producer *producer)
{
    cell_free(producer);
}

void mfi_pollable_start(struct pollable *pollable, const struct pollable_type *type, mfut_future *f,
                        mfut_future **handle)
{
    struct queue *queue = &mfi_queues[type->queue];
    future_set_producer(f, &pollable->producer, &type->producer);
    pollable->node.previous = NULL;
    pollable->claimed = false;
    future_publish(f, handle);

    spin_lock(&queue->lock);
    pollable->sequence = queue->started++;
    list_append(&queue->operations, &pollable->node);
    if (!queue->rotation)
        queue->rotation = &pollable->node;
    store_relaxed(&queue->length, load_relaxed(&queue->length) + 1);
    spin_unlock(&queue->lock);
    bell_ring(&mfi_progress_bell);
}

bool mfi_any_queue_has_work(void)
{
    bool any = false;
    for (enum queue_name name = 0; name < QUEUE_COUNT; name++) {
        spin_lock(&mfi_queues[name].lock);
        any = any || queue_has_work(name);
        spin_unlock(&mfi_queues[name].lock);
    }
    return any;
}

HOT_INLINE void dequeue(struct queue *queue, struct node *node)
{
    queue->follower = list_next(&queue->operations, node);
    if (queue->rotation == node)
        queue->rotation = node->next == node ? NULL : node->next;
    list_remove(&queue->operations, node);
    store_relaxed(&queue->length, load_relaxed(&queue->length) - 1);
}

/* Unlocks the queue, and polls `node` unless it is NULL, gone or being polled. */
HOT_INLINE bool unlock_and_poll(struct scope *scope, struct queue *queue, struct node *node)
{
    struct pollable *pollable = node ? container_of(node, struct pollable, node) : NULL;
    if (unlikely(!pollable || !node_is_listed(node) || pollable->claimed)) {
        spin_unlock(&queue->lock);
        return false;
    }
    pollable->claimed = true;
    spin_unlock(&queue->lock);

    bool over = type_of(pollable)->poll(pollable);

    spin_lock(&queue->lock);
    if (over)
        dequeue(queue, node);
    else
        pollable->claimed = false;
    spin_unlock(&queue->lock);
    if (over)
        result_apply(pollable->producer.future);
    if (scope && scope_has_work(scope))
        mfi_scope_run(scope);
    return over;
}

/* The caller holds the operation's future. With no scope, callbacks are left on the agenda. */
static bool poll_held(struct scope *scope, struct pollable *pollable)
{
    struct queue *queue = queue_of(pollable);
    spin_lock(&queue->lock);
    return unlock_and_poll(scope, queue, &pollable->node);
}

void mfi_pollable_hurry(struct producer *producer)
{
    struct pollable *pollable = container_of(producer, struct pollable, producer);
    struct queue *queue = queue_of(pollable);
    if (may_run_callbacks() && load_relaxed(&queue->length) <= CANCEL_AT_ONCE) {
        poll_held(NULL, pollable);
        return;
    }
    future_hold(producer->future);
    spin_lock(&queue->lock);
    bool pending = node_is_listed(&pollable->node);
    if (pending) {
        pollable->next_cancelled = load_relaxed(&queue->cancelled);
        store_relaxed(&queue->cancelled, pollable);
    }
    spin_unlock(&queue->lock);
    if (pending)
        bell_ring(&mfi_progress_bell);
    else
        mfi_future_unhold(producer->future);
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
static NOINLINE size_t poll_cancelled(struct scope *scope, struct queue *queue)
{
    spin_lock(&queue->lock);
    struct pollable *pollable = load_relaxed(&queue->cancelled);
    store_relaxed(&queue->cancelled, NULL);
    spin_unlock(&queue->lock);

    size_t ended = 0;
    for (pollable = sort_by_age(pollable); pollable;) {
        struct pollable *next = pollable->next_cancelled;
        ended += poll_held(NULL, pollable);
        mfi_future_unhold(pollable->producer.future);
        pollable = next;
    }
    mfi_scope_run(scope);
    return ended;
}

static bool poll_in_turn(struct scope *scope, struct queue *queue, bool from_oldest)
{
    spin_lock(&queue->lock);
    struct node *node = from_oldest ? queue->operations.first : queue->rotation;
    if (node)
        queue->rotation = node->next;
    return unlock_and_poll(scope, queue, node);
}

static bool poll_oldest(struct scope *scope, struct queue *queue)
{
    spin_lock(&queue->lock);
    return unlock_and_poll(scope, queue, queue->operations.first);
}

static bool poll_follower(struct scope *scope, struct queue *queue)
{
    spin_lock(&queue->lock);
    return unlock_and_poll(scope, queue, queue->follower);
}

static bool poll_newest(struct scope *scope, struct queue *queue, size_t skipped)
{
    spin_lock(&queue->lock);
    struct node *node = queue->operations.first;
    for (size_t i = 0; node && i <= skipped; i++)
        node = node->previous;
    return unlock_and_poll(scope, queue, node);
}

/* Each success earns another poll of what comes next, but callbacks that keep starting work which
 * is over at once must not keep the pass from returning. */
static size_t poll_sample(struct scope *scope, struct queue *queue, size_t budget, size_t length)
{
    size_t ended = 0;
    while (ended < length && poll_follower(scope, queue))
        ended++;
    while (ended < length && poll_oldest(scope, queue))
        ended++;
    for (size_t i = 0; i < NEWEST_POLLED; i++)
        ended += poll_newest(scope, queue, i);
    for (size_t misses = 0; misses < budget && ended < length;) {
        if (poll_in_turn(scope, queue, false))
            ended++;
        else
            misses++;
    }
    return ended;
}

static NOINLINE size_t poll_many(struct scope *scope, struct queue *queue, size_t budget)
{
    size_t ended = unlikely(load_relaxed(&queue->cancelled)) ? poll_cancelled(scope, queue) : 0;
    size_t length = load_relaxed(&queue->length);
    if (length > budget)
        return ended + poll_sample(scope, queue, budget, length);
    for (size_t i = 0; i < length; i++)
        ended += poll_in_turn(scope, queue, i == 0);
    return ended;
}

size_t mfi_queue_poll(struct scope *scope, enum queue_name name, size_t budget)
{
    struct queue *queue = &mfi_queues[name];
    if (load_relaxed(&queue->length) != 1 || unlikely(load_relaxed(&queue->cancelled)))
        return poll_many(scope, queue, budget);
    spin_lock(&queue->lock);
    return unlock_and_poll(scope, queue, queue->operations.first);
}

size_t mfi_queue_poll_one(struct scope *scope, enum queue_name name)
{
    return poll_in_turn(scope, &mfi_queues[name], false);
}

static bool poll_if_polled(struct producer *producer, void *scope)
{
    return producer->type->is_polled &&
           poll_held(scope, container_of(producer, struct pollable, producer));
}

bool mfi_poll_work_behind(struct scope *scope, mfut_future *f)
{
    return mfi_search_behind(f, &(struct search){poll_if_polled, scope, .widest = INPUTS_SEARCHED});
}
