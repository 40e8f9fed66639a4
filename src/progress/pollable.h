/* Sources that are queues of operations, and the choice of which ones a pass polls.
 *
 * A pass costs a bounded amount however many operations are pending. It takes those that are
 * likeliest to be over, and some more in rotation, so that none starves. */
#ifndef MFUT_PROGRESS_POLLABLE_H
#define MFUT_PROGRESS_POLLABLE_H

#include "progress/source.h"

struct pollable;

/* Operations of one kind tend to finish in the order they began, so each kind has a queue. */
struct queue {
    _Alignas(
        CACHE_LINE) struct progress_source source; /* whose lock guards all but the functions */
    /* Runs on one thread at a time, under no lock, in a frame. Gives true when the work is over,
     * with the future's outcome or link staged. It looks at the future for a request to cancel. */
    bool (*poll)(struct pollable *pollable);
    /* The same for several, where that costs less; or NULL. It may run no callback. */
    void (*poll_several)(struct pollable *const batch[], size_t count, bool over[]);
    struct list operations; /* oldest first */
    struct node *rotation;  /* next in turn; NULL only if the queue is empty */
    struct node *follower;  /* what came after the last one that ended, or NULL */
    _Atomic(struct pollable *)
        cancelled; /* each with a reference; the list counts once in `pending` */
    uint64_t started;
    uint64_t lap_end;        /* the rotation turns back at this sequence number */
    unsigned glances_at_new; /* glances that the newest of several operations has used up */
};

enum { WIDEST_BATCH = 64 };

struct pollable_type {
    struct producer_type producer; /* with `is_polled` */
    struct queue *queue;
};

/* Its queue's lock guards all but the producer. */
struct pollable {
    struct producer producer;
    struct node node;
    struct pollable *next_cancelled;
    uint64_t sequence; /* fixed once it is queued */
    bool claimed;      /* a thread is polling it */
    bool is_new;       /* nobody has yet */
};

static inline bool cancel_is_requested(const struct pollable *pollable)
{
    return has_flag(pollable->producer.future, FLAG_CANCEL_REQUESTED);
}

/* Publishes the future of a pollable, and queues that. */
void mfi_pollable_start(struct pollable *pollable, mfut_future **handle);

/* The second half of that, for a future that is pending already. Before it, the node is unlisted.
 */
void mfi_pollable_queue(struct pollable *pollable);

/* Keeps every thread from polling it, until the second call. False if one is, or it is over. */
bool mfi_pollable_try_claim(struct pollable *pollable);
void mfi_pollable_unclaim(struct pollable *pollable);

/* A producer's cancel function: has the operation polled soon. */
void mfi_pollable_hurry(struct producer *producer);

/* A queue's poll function as a source. */
bool mfi_queue_poll(struct progress_source *source, const struct pass *pass, size_t budget);

/* Polls the next operation in rotation, and no other. */
bool mfi_queue_poll_next(struct queue *queue);

/* Polls the operations that f waits for, if they are few and near. */
enum awaited { AWAITED_NOT_FOUND, AWAITED_PENDING, AWAITED_OVER };
enum awaited mfi_poll_dependencies(mfut_future *f);

#endif
