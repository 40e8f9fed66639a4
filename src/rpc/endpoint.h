/* One rank's end of a group: what its parts share.
 *
 * One lock guards all of it. Callbacks are deferred while the lock is held, so any mfut call that
 * does not wait may be made under it, and nothing of the application's runs there. */
#ifndef MFUT_RPC_ENDPOINT_H
#define MFUT_RPC_ENDPOINT_H

#include "compose/callback.h"
#include "progress/progress.h"
#include "rpc/transport.h"
#include "rpc/wire.h"

#include <stdlib.h>
#include <string.h>

/* It exists once two ranks have talked. */
struct peer {
    struct keyed keyed;
    int rank;
    struct channel channel;
    STAILQ_HEAD(, packet) outbox;
    struct packet *open;              /* the last of the outbox, if frames may be added to it */
    TAILQ_HEAD(, shipment) shipments; /* waiting for a place */
    unsigned transfers;               /* under way to it */
    TAILQ_ENTRY(peer) link;
    bool is_dirty;    /* it is listed as having something to send */
    bool is_given_up; /* finalizing has waited for its answers in vain */
    unsigned failures;
    int64_t retry_at;
};

/* What the ranks told each other at the start. The lists are NULL if there was nothing to tell. */
struct roster {
    int rank, size;
    double timeout;
    size_t max_message;
    uint64_t *max_messages;
    char *names; /* each in name_room bytes; "" for the default */
    size_t name_room;
};

struct shutdown {
    mfut_future *done; /* NULL unless shutdown is waiting */
    bool counting;     /* a census is under way */
    bool frozen;       /* the last was quiet, so nothing is sent until this one has answered */
    int64_t join_by;   /* the next census, even if this rank is busy; 0 until it is due one */
    struct census last;
};

enum endpoint_state { ENDPOINT_CLOSED, ENDPOINT_CREATED, ENDPOINT_STARTING, ENDPOINT_SERVING };

/* Progress and late hooks may look at an endpoint at any time, so its memory is never freed. It is
 * used again once it is closed and nothing refers to it. */
struct mfut_rpc {
    struct progress_source source;
    mfut_rpc *next_endpoint;
    atomic_bool locked;
    _Atomic(enum endpoint_state) state; /* may be peeked at */

    /* From here on, all is zero when the endpoint opens. */
    struct transport *transport;
    struct roster roster; /* fixed */
    bool is_traced;       /* fixed */
    struct protocol protocol;
    mfut_rpc_stats stats;
    struct shutdown shutdown;
    struct draining {
        size_t awaited, fewest_awaited; /* answers from other ranks */
        uint64_t calls_made;
        int64_t last_look; /* 0 before finalizing */
        int64_t silence;   /* how long it has been polled with no answer */
        /* The latest of any code that has made a call. A call that comes in may be the next turn of
         * a loop through other ranks, and so inherits this. */
        unsigned generation;
    } draining;

    struct table peers;
    struct peer *last_peer;
    TAILQ_HEAD(, peer) dirty;
    unsigned transfers; /* under way to all peers */
    STAILQ_HEAD(, packet) spare_packets;
    size_t spare_packet_count;
    unsigned held_back; /* calls with MFUT_RPC_MORE since the last flush */
    struct embedded_callback flush;
    bool flush_scheduled; /* behind the handlers and callbacks that the last poll set off */

    struct call *calls; /* a call's index is its number on the wire */
    size_t call_capacity, calls_ever_used, first_free_call;
    size_t remotes_to_self;  /* on their way; no confirmation tells of these */
    size_t calls_in_burst;   /* made since none was pending */
    int64_t next_expiry;     /* no call times out before this; 0 if none can */
    size_t answers_arriving; /* whose frame has come, but not all else */
    struct grace {
        size_t polls; /* for which timeouts have been put off */
        int64_t until;
    } grace;

    struct table functions;
    struct function *last_function;
    size_t arrivals; /* that have not been freed */
    struct arrival *spare_arrivals;
    size_t spare_arrival_count;
    STAILQ_HEAD(, arrival) unanswered; /* for lack of memory */
};

/* endpoint.c */

/* Takes over the transport and the roster's lists, unless it gives NULL for lack of memory. */
mfut_rpc *mfi_rpc_open(struct transport *transport, const struct roster *roster);
void mfi_rpc_begin_serving(mfut_rpc *rpc);

/* Starts shutdown's rounds of counting. `done` is an unpublished future, and ends when all is
 * quiet. */
void mfi_rpc_begin_shutdown(mfut_rpc *rpc, mfut_future *done, mfut_future **handle);

/* Lets go of everything. `stats` may be NULL. */
void mfi_rpc_close(mfut_rpc *rpc, mfut_rpc_stats *stats);

void mfi_rpc_wait_for_lock(mfut_rpc *rpc);

/* The acquire pairs with the release in rpc_unlock. */
static inline bool rpc_try_lock(mfut_rpc *rpc)
{
    return !atomic_exchange_explicit(&rpc->locked, true, memory_order_acquire);
}

static inline void rpc_lock(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    defer_begin(deferral);
    if (!rpc_try_lock(rpc))
        mfi_rpc_wait_for_lock(rpc);
}

static inline void rpc_unlock(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    atomic_store_explicit(&rpc->locked, false, memory_order_release);
    defer_end(deferral);
}

static inline enum endpoint_state rpc_state(const mfut_rpc *rpc)
{
    return atomic_load_explicit(&rpc->state, memory_order_relaxed);
}

static inline mfut_rpc *rpc_of(const mfut_rref *rref)
{
    return container_of(rref->protocol, mfut_rpc, protocol);
}

/* Under the lock: gives MFUT_ERR_STATE unless the endpoint has reached `least`. */
int mfi_rpc_check_state(const char *call, const mfut_rpc *rpc, enum endpoint_state least);

/* Checks the name of a function or a worker, and gives its length. */
int mfi_rpc_check_name(const char *call, const char *what, const char *name, size_t *size);

#endif
