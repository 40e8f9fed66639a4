/* Operations that have to be polled, and the choice of which ones a pass polls.
 *
 * MPI calls a request's poll hook once for each of our requests in an array, so a pass must cost a
 * bounded amount however many operations are pending. */
#ifndef MFUT_PROGRESS_POLLABLE_H
#define MFUT_PROGRESS_POLLABLE_H

#include "future/future.h"

/* Operations of one kind tend to finish in the order they began, so each kind has a queue. */
enum queue_name { QUEUE_REQUESTS, QUEUE_PROBES, QUEUE_POLLS, QUEUE_COUNT };

struct pollable;
struct pollable_type {
    struct producer_type producer; /* from POLLABLE_PRODUCER */
    enum queue_name queue;
    /* Runs on one thread at a time, under no lock, in a scope. Gives true when the work is over,
     * with the future's outcome or link staged. It looks at the future for a request to cancel. */
    bool (*poll)(struct pollable *pollable);
};

/* Its queue's lock guards all but the producer. */
struct pollable {
    struct producer producer;
    struct node node;
    struct pollable *next_cancelled;
    uint64_t sequence; /* fixed once it is queued */
    bool claimed;      /* a thread is polling it */
};

/* Has a cancelled operation polled soon. */
void mfi_pollable_hurry(struct producer *producer);

#define POLLABLE_PRODUCER(name, describe_fn, cancel_fn, dispose_fn)                                \
    {                                                                                              \
        .kind = (name), .describe = (describe_fn), .cancel = (cancel_fn), .dispose = (dispose_fn), \
        .is_polled = true                                                                          \
    }

/* A dispose function for a pollable at the start of a cell. */
void mfi_pollable_free_cell(struct producer *producer);

static inline bool cancel_is_requested(const struct pollable *pollable)
{
    return has_flag(pollable->producer.future, FLAG_CANCEL_REQUESTED);
}

/* Publishes f as the future of `pollable`, and queues that. */
void mfi_pollable_start(struct pollable *pollable, const struct pollable_type *type, mfut_future *f,
                        mfut_future **handle);

struct queue {
    _Alignas(CACHE_LINE) spinlock lock; /* guards the rest; the atomics may be peeked at */
    _Atomic size_t length;
    struct list operations;               /* oldest first */
    struct node *rotation;                /* next in turn; NULL only if the queue is empty */
    struct node *follower;                /* what came after the last one that ended, or NULL */
    _Atomic(struct pollable *) cancelled; /* each with a hold on its future */
    uint64_t started;
};

INTERNAL struct queue mfi_queues[QUEUE_COUNT];

HOT_INLINE size_t queue_length(enum queue_name name)
{
    return load_relaxed(&mfi_queues[name].length);
}

HOT_INLINE bool queue_has_work(enum queue_name name)
{
    return queue_length(name) |
           (uintptr_t)load_relaxed(&mfi_queues[name].cancelled); /* one branch */
}

/* Whether some queue is too long for a pass with this budget to poll all of it. */
HOT_INLINE bool pass_would_sample(size_t budget)
{
    return unlikely(queue_length(QUEUE_REQUESTS) > budget) ||
           unlikely(queue_length(QUEUE_PROBES) > budget) ||
           unlikely(queue_length(QUEUE_POLLS) > budget);
}

/* For a thread that is listening to the progress bell, and would sleep until it rings. */
bool mfi_any_queue_has_work(void);

/* Polls the likeliest operations of a queue and `budget` more, or all if there are no more than
 * that, and runs the callbacks of those that end. Gives how many ended. */
size_t mfi_queue_poll(struct scope *scope, enum queue_name name, size_t budget);

/* Polls the next operation of a queue in rotation, and no other. */
size_t mfi_queue_poll_one(struct scope *scope, enum queue_name name);

/* Polls the operations that f waits for, if they are few and near. Tells whether any ended. */
bool mfi_poll_work_behind(struct scope *scope, mfut_future *f);

#endif
