/* One rank's end of a group: what its parts share.
 *
 * One lock guards all of it. Callbacks are deferred while the lock is held, so any mfut call that
 * does not wait may be made under it, and nothing of the application's runs there. */
#ifndef MFUT_RPC_ENDPOINT_H
#define MFUT_RPC_ENDPOINT_H

#include "progress/progress.h"
#include "rpc/channel/admission.h"

/* What the ranks told each other at the start. The lists are NULL if there was nothing to tell. */
struct roster {
    int rank, size;
    double timeout;
    struct limits limits, *all_limits;
    char *names; /* each in name_room bytes; "" for the default */
    size_t name_room;
};

/* The calls that this rank has made: see call.h. */
struct calls {
    struct call *slots; /* a call's index is its number on the wire */
    size_t capacity, ever_used, first_free;
    size_t in_burst;         /* made since none was pending */
    size_t remotes_to_self;  /* on their way; no confirmation tells of these */
    size_t answers_arriving; /* whose frame has come, but not all else */

    /* Timeouts go by a clock that runs only while the endpoint is polled. */
    int64_t clock, last_look;
    int64_t next_expiry; /* no call times out before this; 0 if none can */
    struct grace {
        size_t polls; /* for which timeouts have been put off */
        int64_t until;
    } grace;
};

/* See function.h. */
struct functions {
    struct table by_name, pools;
    struct function **by_id;
    size_t count, capacity;
    struct executor callbacks;
};

/* The messages that have come in: see incoming.h. */
struct incoming_lists {
    size_t count;           /* that have not been freed */
    struct list prompt;     /* complete, and with no handler to run on this thread */
    struct list handlers;   /* complete, and with one */
    struct list unanswered; /* for lack of memory */
    struct node *spare;     /* a stack */
    size_t spare_count;
};

/* See termination.h. */
struct termination {
    mfut_future *done; /* NULL unless shutdown is waiting */
    bool is_counting;  /* a wave is under way */
    int64_t join_by;   /* the next wave, even if this rank is busy; 0 until it is due one */
    int64_t last_sent; /* by all ranks, at the last wave */
    unsigned stalled_waves;
};

/* While the last mfut_finalize runs. */
struct draining {
    size_t awaited, fewest_awaited; /* answers from other ranks */
    uint64_t calls_made;
    int64_t last_look; /* 0 before finalizing */
    int64_t silence;   /* how long it has been polled with no answer */
    /* The latest of any code that has made a call. A call that comes in may be the next turn of a
     * loop through other ranks, and so inherits this. */
    unsigned generation;
};

enum endpoint_state { ENDPOINT_CLOSED, ENDPOINT_CREATED, ENDPOINT_STARTING, ENDPOINT_SERVING };

/* Progress and late callbacks may look at an endpoint at any time, so its memory is never freed. It
 * is used again once it is closed and nothing refers to it. */
struct mfut_rpc {
    struct progress_source source;
    mfut_rpc *next_endpoint;
    atomic_bool locked;
    _Atomic(enum endpoint_state) state; /* may be peeked at */

    /* From here on, all is zero when the endpoint opens. */
    struct channel channel;
    struct admission admission;
    struct protocol protocol;
    struct roster roster; /* fixed */
    bool is_traced;       /* fixed */
    unsigned polls, idle_polls;
    mfut_rpc_stats stats;
    struct calls calls;
    struct functions functions;
    struct incoming_lists incoming;
    struct termination termination;
    struct draining draining;
    struct table default_names; /* those that mfut_rpc_name_of has given out */
};

void mfi_rpc_wait_for_lock(mfut_rpc *rpc);

HOT_INLINE void rpc_lock(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    defer_begin(deferral);
    if (unlikely(!flag_try_set(&rpc->locked)))
        mfi_rpc_wait_for_lock(rpc);
}

/* The release pairs with flag_try_set. */
HOT_INLINE void rpc_unlock(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    invariant(load_relaxed(&rpc->locked));
    store_release(&rpc->locked, false);
    defer_end(deferral);
}

HOT_INLINE enum endpoint_state rpc_state(const mfut_rpc *rpc)
{
    return load_relaxed(&rpc->state);
}

static inline mfut_rpc *rpc_of(const mfut_rref *rref)
{
    return container_of(rref->protocol, mfut_rpc, protocol);
}

HOT_INLINE mfut_rpc *rpc_of_channel(struct channel *channel)
{
    return container_of(channel, mfut_rpc, channel);
}

COLD void mfi_rpc_explain_state(const char *call, const mfut_rpc *rpc);

/* Under the lock: gives MFUT_ERR_STATE unless the endpoint has reached `least`. */
HOT_INLINE int rpc_check_state(const char *call, const mfut_rpc *rpc, enum endpoint_state least)
{
    if (likely(rpc_state(rpc) >= least))
        return 0;
    mfi_rpc_explain_state(call, rpc);
    return MFUT_ERR_STATE;
}

static inline int rpc_check_rank(const char *call, const mfut_rpc *rpc, int rank)
{
    if (likely(rank >= 0 && rank < rpc->roster.size))
        return 0;
    return fail(MFUT_ERR_ARG, "%s: there is no rank %d; give one from 0 to %d", call, rank,
                rpc->roster.size - 1);
}

/* Checks the name of a function or a worker, and gives its length. */
int mfi_rpc_check_name(const char *call, const char *what, const char *name, size_t *size);

/* Whether a message may go to a rank. If not, gives a code and records why. */
int mfi_rpc_check_message(const char *call, const mfut_rpc *rpc, int rank,
                          const mfut_rpc_message *message);

HOT_INLINE int rpc_check_message(const char *call, const mfut_rpc *rpc, const struct peer *peer,
                                 const mfut_rpc_message *message)
{
    if (likely(message->size <= peer->max_message && message->data && !message->rref_count))
        return 0;
    return mfi_rpc_check_message(call, rpc, peer->route.rank, message);
}

#endif
