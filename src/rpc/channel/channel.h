/* The channel layer: the ranks that an endpoint talks to, and the frames on their way to them. This
 * file has the peers and their queues of packets. outbox.h adds flow control on the caller's side,
 * admission.h on the callee's, and inbox.h takes packets apart. All is under the endpoint's lock.
 */
#ifndef MFUT_RPC_CHANNEL_CHANNEL_H
#define MFUT_RPC_CHANNEL_CHANNEL_H

#include "rpc/transport/transport.h"
#include "rpc/wire.h"

#include <mfut/rpc.h>

/* Frames that wait for room in their transport. One frame that is longer than PACKET_CAPACITY has
 * a packet to itself, which leaves in fragments. */
struct packet {
    struct node node;
    size_t size, capacity;
    size_t sent;        /* of a long one */
    int rank;           /* of an open buffer of posts */
    bool is_from_lanes; /* see outbox.c */
    _Alignas(max_align_t) unsigned char bytes[];
};

/* Messages to one peer that have not left, in order. */
struct lane {
    struct node node; /* in the peer's `lanes`, while it has a message or a ticket */
    struct list messages;
    struct target *target; /* NULL in the lane of replies, which need no credit */
    enum { NOT_ASKING, ASKING, GRANTED } state;
    uint64_t ticket; /* this and the next: of the last ask */
    size_t asked;
    unsigned transfers; /* under way; each has a use of the target */
};

/* It exists once two ranks have talked. */
struct peer {
    struct keyed keyed;
    struct route route;
    size_t max_message; /* from max_message_with */
    struct sequence sequence;
    bool is_given_up; /* finalizing has waited for its answers in vain */

    struct node node;       /* in `listed_in` */
    struct list *listed_in; /* the channel's `dirty` or `stalled`, or NULL */
    struct list packets, lanes;
    struct lane replies;
    bool is_turn_of_lanes;
    size_t credit;      /* for calls to it */
    unsigned transfers; /* under way to it */
    unsigned held_back; /* calls with MFUT_RPC_MORE since it was last flushed */

    size_t owed;               /* credit that its calls have used, and that can go back */
    unsigned last_told;        /* the function whose id it was last told */
    unsigned char *long_frame; /* as much as has come of one */
    size_t long_size, long_capacity, long_total;

    struct list sealed_posts; /* packets that wait for its window: see posting.h */
    size_t posts_under_way;   /* the cost of those that it has not acknowledged */
    size_t posts_owed;        /* the same for its own, which have been handled here */
    bool has_unasked_posts;   /* no request to acknowledge has followed the last */
    uint64_t in_fence;        /* on rank 0: the last phase whose fence it has reported, plus one */
};

struct limits {
    uint64_t max_message, max_queued_bytes;
};

struct channel {
    struct network *network;
    struct protocol *protocol; /* which makes the forks of references that leave */
    int rank, size;
    struct limits limits;
    struct limits *all_limits; /* of each rank; NULL if all have the same */

    struct table peers;
    struct peer *last_peer;
    struct list dirty;   /* peers that have something new to send */
    struct list stalled; /* peers that lacked room or memory, and are tried at each poll */
    struct list spare_packets;
    size_t spare_packet_count;
    bool is_frozen;          /* nothing may leave */
    uint64_t sent, received; /* packets */
    size_t bytes_sent, malformed;

    struct table targets;
    struct target *last_target;
    size_t waiting;     /* messages in lanes */
    unsigned transfers; /* under way to all peers */
    uint64_t last_ticket;
    struct node *spare_messages; /* a stack */
    size_t spare_message_count;
};

static inline struct limits limits_of(const struct channel *channel, int rank)
{
    return channel->all_limits ? channel->all_limits[rank] : channel->limits;
}

static inline size_t max_message_with(const struct channel *channel, int rank)
{
    uint64_t theirs = limits_of(channel, rank).max_message;
    return (size_t)(theirs < channel->limits.max_message ? theirs : channel->limits.max_message);
}

/* Half of a callee's max_queued_bytes is shared out as credit, equally among all ranks. */
static inline size_t standing_credit(const struct channel *channel, int callee)
{
    return (size_t)(limits_of(channel, callee).max_queued_bytes / 2 / (uint64_t)channel->size);
}

/* What a call takes of its callee's memory, and so of its credit. */
HOT_INLINE size_t cost_of_call(const struct frame *call)
{
    enum { EACH_CALL = 512, EACH_REFERENCE = 256 };
    return EACH_CALL + call->size + call->fork_count * EACH_REFERENCE;
}

/* NULL if there is no memory. */
struct peer *mfi_channel_find_peer(struct channel *channel, int rank);

HOT_INLINE struct peer *channel_peer(struct channel *channel, int rank)
{
    struct peer *last = channel->last_peer;
    return likely(last && last->route.rank == rank) ? last : mfi_channel_find_peer(channel, rank);
}

/* Puts a peer into one of the channel's lists, or with NULL into none. */
static inline void list_peer(struct peer *peer, struct list *list)
{
    if (peer->listed_in)
        list_remove(peer->listed_in, &peer->node);
    peer->listed_in = list;
    if (list)
        list_append(list, &peer->node);
}

static inline void mark_dirty(struct channel *channel, struct peer *peer)
{
    if (!peer->listed_in)
        list_peer(peer, &channel->dirty);
}

/* An empty packet with room for at least `size` bytes, or NULL. */
struct packet *mfi_packet_create(struct channel *channel, size_t size);
void mfi_packet_free(struct channel *channel, struct packet *packet);

/* The peer's last packet, with room for `size` more bytes; or NULL if there is no memory. */
struct packet *mfi_channel_open_packet(struct channel *channel, struct peer *peer, size_t size);

/* Sends the peer's first packet, or a fragment of it. False if the transport has no room. */
bool mfi_channel_send_packet(struct channel *channel, struct peer *peer);

/* For encoding: makes the fork of one of an array of references. */
struct fork mfi_export_fork(const void *rrefs, size_t index);

/* It must come before a frame is encoded. False if there is no memory. */
HOT_INLINE bool reserve_forks(struct channel *channel, const struct frame *frame)
{
    return likely(!frame->fork_count) || mfi_protocol_reserve(channel->protocol, frame->fork_count);
}

/* Queues a frame that needs no credit and has no bulk transfer, for the next flush. It calls no
 * MPI. False, with nothing done, if there is no memory. */
bool mfi_channel_queue(struct channel *channel, struct peer *peer, const struct frame *frame,
                       mfut_rref *const rrefs[]);

/* Writes a frame straight into the transport, unless it would have to wait. */
HOT_INLINE bool channel_send_in_place(struct channel *channel, struct peer *peer,
                                      const struct frame *frame, mfut_rref *const rrefs[])
{
    size_t size = wire_size(frame);
    if (unlikely(peer->listed_in || channel->is_frozen || size > PACKET_CAPACITY) ||
        !reserve_forks(channel, frame))
        return false;
    const struct transport_type *transport = peer->route.transport->type;
    unsigned char *place = transport->reserve(&peer->route, size);
    if (unlikely(!place))
        return false;
    wire_encode(frame, mfi_export_fork, rrefs, place);
    transport->commit(&peer->route, size);
    channel->sent++;
    return true;
}

/* Queues the protocol's control messages, as far as there is memory. */
void mfi_channel_queue_controls(struct channel *channel);

/* After the network has closed, and the lanes are empty. */
void mfi_channel_close(struct channel *channel);

#endif
