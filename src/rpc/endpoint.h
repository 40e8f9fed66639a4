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
    MPI_Comm given_comm; /* only for the watchdog: the program may have freed it */
    double timeout;
    struct limits limits, *all_limits;
    size_t post_budget; /* 0 for the usual */
    char *names;        /* each in name_room bytes; "" for the default */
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

/* The receiving of posts: see mailbox.h. */
struct mailboxes {
    mfut_rpc_mailbox **by_name; /* a mailbox's index is its number on the wire */
    size_t count;
    uint64_t open_phase;     /* posts of a later one are held */
    struct list inbox, held; /* frames of posts */
    size_t waiting_bytes;    /* in both */
    bool is_handling;        /* a thread runs their functions */
    uint64_t frames_handled;
    int failure;   /* the first code that a function has returned since the last fence, or 0 */
    char *message; /* of that, or NULL */
};

/* The sending of posts: see posting.h. */
struct posting {
    struct post_slot *slots; /* of each rank */
    size_t buffer_size, window;
    struct list open;  /* buffers */
    size_t bytes;      /* of open and sealed buffers, which the budget bounds */
    size_t sealed;     /* buffers */
    size_t under_way;  /* the sum of the peers' */
    mfut_future *room; /* pending while some post waits for the budget; or NULL */
    bool is_frozen;    /* none may leave */
    bool is_given_up;  /* by finalizing */
    bool has_unfenced; /* some have left since the last fence */
    uint64_t frames_sent;
    int64_t last_flush;
};

/* See fence.h. */
struct fences {
    struct list pending;
    uint64_t phase;                  /* how many have ended with all ranks in them */
    uint64_t ended;                  /* in any way */
    size_t late_calls, late_pending; /* made by the program while one was pending; since then */
    uint64_t remotes_made, remotes_served;

    /* Which ranks the first lacks. */
    int64_t next_report;
    bool has_reported;
    int lacks, lack_count; /* the lowest of them, or -1 if that is not known; how many */
};

/* See termination.h. */
struct termination {
    mfut_future *done; /* NULL unless shutdown is waiting */
    enum { BETWEEN_WAVES, COUNTING, CONFIRMING, FINDING_FAILURE, SPREADING_FAILURE } stage;
    bool is_quiet;         /* shutdown has found all ranks so */
    int64_t join_by;       /* the next wave, even if this rank is busy; 0 until it is due one */
    int64_t last_activity; /* of all ranks, at the last wave */
    int64_t last_change;   /* when a wave found that to have grown; 0 before the first */
    unsigned running_callbacks; /* threads that run those of replies */
};

/* While the last mfut_finalize runs. */
struct draining {
    size_t awaited, fewest_awaited; /* answers from other ranks */
    uint64_t sent;                  /* calls and frames of posts */
    int64_t last_look;              /* 0 before finalizing */
    int64_t silence;                /* how long it has been polled with no answer */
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
    _Atomic(MPI_Comm) watched_comm;     /* the roster's, for replies that outlast an opening */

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
    struct mailboxes mailboxes;
    struct posting posting;
    struct fences fences;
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

/* Runs the callbacks that are due, without the lock, after which the endpoint may have closed. A
 * fence waits for those of replies, since they may send more. */
static inline void rpc_run_callbacks(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    rpc->termination.running_callbacks++;
    rpc_unlock(rpc, deferral);
    rpc_lock(rpc, deferral);
    rpc->termination.running_callbacks--;
}

/* How many handlers of calls are on this thread's stack. */
INTERNAL THREAD_LOCAL unsigned mfi_handlers_running;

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

/* Checks the name of a function, a mailbox or a worker, and gives its length. */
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
