/* Sending, and flow control on the caller's side.
 *
 * A call leaves only with credit, or with a grant that its lane has asked the callee for. Until
 * then it is whole, so it can be dropped. Each function has lanes of its own, which take turns, so
 * a call never waits behind those of a function that is stuck. */
#ifndef MFUT_RPC_CHANNEL_OUTBOX_H
#define MFUT_RPC_CHANNEL_OUTBOX_H

#include "rpc/channel/target.h"

/* A bulk transfer, and what the channel calls once it has ended. */
struct bulk {
    struct transfer transfer;
    void (*ended)(struct channel *channel, struct bulk *bulk);
};

struct outgoing;

/* Who is told of a message, once: when it leaves, or is dropped; or, if it has a bulk transfer of
 * lent bytes, when that has ended. */
struct sender {
    void (*let_go)(struct channel *channel, const struct outgoing *message); /* or NULL */
    union {
        void *pointer;
        size_t index;
    };
    bool lends; /* the bytes are not copied */
};

/* A call, a fetch or a bulk reply that could not be written in place. */
struct outgoing {
    struct node node;  /* in its lane */
    struct lane *lane; /* NULL once it has left */
    struct lane *left; /* the lane that it has left, during its bulk transfer */
    struct peer *peer;
    struct sender sender;
    struct bulk bulk; /* its data and size are those of any message */
    enum frame_kind kind;
    bool is_small; /* it has SMALL_OUTGOING bytes, and can be used again */
    uint64_t number;
    uint64_t ticket; /* with which it has left, or 0 */
    struct id value;
    size_t rref_count;
    mfut_rref *rrefs[]; /* each with a reference until it leaves; a copy of the bytes follows */
};

/* Sends a call that has its target, if it can leave at once and whole. */
HOT_INLINE bool outbox_send_call(struct channel *channel, struct peer *peer,
                                 const struct frame *call, mfut_rref *const rrefs[])
{
    size_t cost = cost_of_call(call);
    if (unlikely(peer->lanes.first || cost > peer->credit || call->parts & PART_BULK) ||
        !channel_send_in_place(channel, peer, call, rrefs))
        return false;
    peer->credit -= cost;
    channel->bytes_sent += call->size;
    return true;
}

/* Puts a message into a lane: one of the target's, or with NULL that of replies. It leaves with a
 * flush. Gives NULL, with nothing done, if there is no memory. */
struct outgoing *mfi_outbox_add(struct channel *channel, struct peer *peer, struct target *target,
                                const struct frame *frame, mfut_rref *const rrefs[],
                                const struct sender *sender);

/* Drops a message that has not left. Of one that has, it has the callee take the bytes even without
 * room, so that their loan ends. */
void mfi_outbox_withdraw(struct channel *channel, struct outgoing *message);

/* Handles FRAME_GRANT. False if nothing has asked for it. */
bool mfi_outbox_take_grant(struct channel *channel, struct peer *peer, uint64_t ticket);

/* These send what can be sent, and tell whether there was any: to one peer; to all that have
 * something new; and to those that were stalled too. Only for a thread that may call MPI. */
bool mfi_outbox_flush_peer(struct channel *channel, struct peer *peer);
bool mfi_outbox_flush(struct channel *channel);
bool mfi_outbox_flush_all(struct channel *channel);

HOT_INLINE bool outbox_has_news(const struct channel *channel)
{
    return (uintptr_t)channel->dirty.first | (uintptr_t)channel->protocol->first_control;
}

HOT_INLINE void outbox_flush_news(struct channel *channel)
{
    if (unlikely(outbox_has_news(channel)))
        mfi_outbox_flush(channel);
}

/* Hands the transfers that have ended to their owners. */
void mfi_outbox_finish_transfers(struct channel *channel);

/* Drops every message that has not left. */
void mfi_outbox_close(struct channel *channel);

#endif
