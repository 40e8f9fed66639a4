#include "rpc/channel/outbox.h"

#include <stdlib.h>

enum { TRANSFERS_PER_PEER = 16, MOST_TRANSFERS = 512, SMALL_OUTGOING = 256, MOST_SPARE = 256 };

static struct lane *lane_at(struct node *node)
{
    return container_of(node, struct lane, node);
}

static struct outgoing *first_of(const struct lane *lane)
{
    return lane->messages.first ? container_of(lane->messages.first, struct outgoing, node) : NULL;
}

static void free_message(struct channel *channel, struct outgoing *message)
{
    if (!message->is_small || channel->spare_message_count == MOST_SPARE) {
        free(message);
        return;
    }
    message->node.next = channel->spare_messages;
    channel->spare_messages = &message->node;
    channel->spare_message_count++;
}

BEGIN_HANDING_ON_MEMORY
static struct outgoing *allocate_message(struct channel *channel, size_t size)
{
    bool is_small = size <= SMALL_OUTGOING;
    struct node *spare = is_small ? channel->spare_messages : NULL;
    if (spare) {
        channel->spare_messages = spare->next;
        channel->spare_message_count--;
        return container_of(spare, struct outgoing, node);
    }
    struct outgoing *message = malloc(is_small ? SMALL_OUTGOING : size);
    if (message)
        message->is_small = is_small;
    return message;
}

struct outgoing *mfi_outbox_add(struct channel *channel, struct peer *peer, struct target *target,
                                const struct frame *frame, mfut_rref *const rrefs[],
                                const struct sender *sender)
{
    size_t copied = sender->lends ? 0 : frame->size;
    size_t head = sizeof(struct outgoing) + frame->fork_count * sizeof(mfut_rref *);
    struct outgoing *message =
        copied < PTRDIFF_MAX / 2 ? allocate_message(channel, head + copied) : NULL;
    if (!message)
        return NULL;
    struct lane *lane = target ? &target->lanes[frame->size > WIRE_INLINE] : &peer->replies;
    message->lane = lane;
    message->peer = peer;
    message->sender = *sender;
    /* A network only reads what it sends. */
    message->bulk.transfer.data = copied ? memcpy((char *)message + head, frame->data, copied)
                                         : (void *)(uintptr_t)frame->data;
    message->bulk.transfer.size = frame->size;
    message->bulk.transfer.abandoned = false;
    message->kind = frame->kind;
    message->number = frame->number;
    if (frame->parts & PART_IDS)
        message->value = frame->value;
    message->rref_count = frame->fork_count;
    for (size_t i = 0; i < frame->fork_count; i++)
        (message->rrefs[i] = rrefs[i])->references++;

    list_append(&lane->messages, &message->node);
    if (!node_is_listed(&lane->node)) {
        list_append(&peer->lanes, &lane->node);
        if (target)
            target->users++;
    }
    channel->waiting++;
    mark_dirty(channel, peer);
    return message;
}
END_HANDING_ON_MEMORY

/* It may free the lane. */
static void unlist_if_idle(struct channel *channel, struct peer *peer, struct lane *lane)
{
    if (lane->messages.first || lane->state != NOT_ASKING)
        return;
    list_remove(&peer->lanes, &lane->node);
    if (lane->target)
        target_release(channel, lane->target);
}

static void take_out_of_lane(struct channel *channel, struct outgoing *message)
{
    list_remove(&message->lane->messages, &message->node);
    channel->waiting--;
    for (size_t i = 0; i < message->rref_count; i++)
        mfi_protocol_release(message->rrefs[i]);
}

static void tell_sender(struct channel *channel, struct outgoing *message)
{
    if (message->sender.let_go)
        message->sender.let_go(channel, message);
    message->sender.let_go = NULL;
}

/* What was behind it may be able to leave. */
static void drop(struct channel *channel, struct outgoing *message)
{
    take_out_of_lane(channel, message);
    unlist_if_idle(channel, message->peer, message->lane);
    mark_dirty(channel, message->peer);
    tell_sender(channel, message);
    free_message(channel, message);
}

/* With no memory for the frame, the loan ends once the callee has room. */
void mfi_outbox_withdraw(struct channel *channel, struct outgoing *message)
{
    if (message->lane)
        drop(channel, message);
    else if (message->ticket)
        mfi_channel_queue(channel, message->peer,
                          &(struct frame){FRAME_WITHDRAW, .number = message->ticket}, NULL);
}

/* If the transfer failed, so does the receiver's end of it, which answers for the call. */
static void end_bulk_send(struct channel *channel, struct bulk *bulk)
{
    struct outgoing *message = container_of(bulk, struct outgoing, bulk);
    message->left->transfers--;
    message->peer->transfers--;
    channel->transfers--;
    if (message->peer->lanes.first)
        mark_dirty(channel, message->peer);
    if (message->left->target)
        target_release(channel, message->left->target);
    tell_sender(channel, message);
    if (message->sender.lends || !bulk->transfer.abandoned)
        free_message(channel, message);
}

void mfi_outbox_finish_transfers(struct channel *channel)
{
    for (struct node *node; (node = list_pop(&channel->network->finished));) {
        struct bulk *bulk = container_of(node, struct bulk, transfer.node);
        bulk->ended(channel, bulk);
    }
}

bool mfi_outbox_take_grant(struct channel *channel, struct peer *peer, uint64_t ticket)
{
    for (struct node *node = peer->lanes.first; node; node = list_next(&peer->lanes, node))
        if (lane_at(node)->state == ASKING && lane_at(node)->ticket == ticket) {
            lane_at(node)->state = GRANTED;
            mark_dirty(channel, peer);
            return true;
        }
    return false;
}

/* What came of a lane's turn. */
enum turn { WROTE, BLOCKED, PACKET_FULL, NO_MEMORY };

static bool write_frame(struct packet *packet, const struct frame *frame)
{
    size_t size = wire_size(frame);
    if (size > packet->capacity - packet->size)
        return false;
    wire_encode(frame, NULL, NULL, packet->bytes + packet->size);
    packet->size += size;
    return true;
}

static enum turn ask(struct channel *channel, struct lane *lane, size_t cost, struct packet *batch)
{
    struct frame frame = {
        .kind = FRAME_ASK, .parts = PART_EXTRA, .number = channel->last_ticket + 1, .extra = cost};
    frame_set_target(&frame, lane->target);
    if (!write_frame(batch, &frame))
        return PACKET_FULL;
    lane->state = ASKING;
    lane->ticket = ++channel->last_ticket;
    lane->asked = cost;
    return WROTE;
}

static enum turn decline(struct lane *lane, struct packet *batch)
{
    if (!write_frame(batch, &(struct frame){.kind = FRAME_DECLINE, .number = lane->ticket}))
        return PACKET_FULL;
    lane->state = NOT_ASKING;
    return WROTE;
}

static bool start_bulk_send(struct channel *channel, struct outgoing *message)
{
    struct transfer *transfer = &message->bulk.transfer;
    transfer->rank = message->peer->route.rank;
    transfer->sends = true;
    message->bulk.ended = end_bulk_send;
    if (!channel->network->type->start_transfer(channel->network, transfer))
        return false;
    message->left = message->lane;
    if (message->left->target)
        message->left->target->users++;
    message->left->transfers++;
    message->peer->transfers++;
    channel->transfers++;
    return true;
}

static enum turn write_message(struct channel *channel, struct outgoing *message,
                               struct frame *frame, struct packet *packet)
{
    size_t size = wire_size(frame);
    bool is_bulk = frame->parts & PART_BULK;
    if (size > PACKET_CAPACITY)
        packet = mfi_channel_open_packet(channel, message->peer, size);
    else if (size > packet->capacity - packet->size)
        return PACKET_FULL;
    if (!packet || !reserve_forks(channel, frame) ||
        (is_bulk && !start_bulk_send(channel, message)))
        return NO_MEMORY;
    if (is_bulk)
        frame->tag = message->bulk.transfer.tag;
    wire_encode(frame, mfi_export_fork, message->rrefs, packet->bytes + packet->size);
    packet->size += size;
    channel->bytes_sent += frame->size;

    take_out_of_lane(channel, message);
    message->lane = NULL;
    message->ticket = frame->parts & PART_EXTRA ? frame->extra : 0;
    if (!is_bulk || !message->sender.lends)
        tell_sender(channel, message);
    if (!is_bulk)
        free_message(channel, message);
    return WROTE;
}

/* A lane can always have one, since those of other lanes may be waiting for a stuck pool. */
static bool may_start_transfer(const struct channel *channel, const struct peer *peer,
                               const struct lane *lane)
{
    return lane->transfers == 0 ||
           (peer->transfers < TRANSFERS_PER_PEER && channel->transfers < MOST_TRANSFERS);
}

/* A grant is for whichever call is first in the lane when it comes. */
static enum turn take_turn(struct channel *channel, struct peer *peer, struct lane *lane,
                           struct packet *batch)
{
    struct outgoing *message = first_of(lane);
    if (!message)
        return lane->state == GRANTED ? decline(lane, batch) : BLOCKED;
    struct frame frame = {.kind = message->kind, .number = message->number};
    frame_set_body(&frame, message->bulk.transfer.data, message->bulk.transfer.size,
                   message->rref_count);
    size_t cost = lane->target ? cost_of_call(&frame) : 0;
    bool is_granted = lane->state == GRANTED;
    if (is_granted && cost > lane->asked)
        return decline(lane, batch);
    if (frame.parts & PART_BULK && !may_start_transfer(channel, peer, lane))
        return BLOCKED;
    if (!is_granted && cost > peer->credit)
        return lane->state == ASKING ? BLOCKED : ask(channel, lane, cost, batch);

    if (lane->target)
        frame_set_target(&frame, lane->target);
    if (frame.kind == FRAME_FETCH || frame.kind == FRAME_READY) {
        frame.parts |= PART_IDS;
        frame.value = message->value;
    }
    if (is_granted) {
        frame.parts |= PART_EXTRA;
        frame.extra = lane->ticket;
    }
    enum turn turn = write_message(channel, message, &frame, batch);
    if (turn == WROTE && is_granted)
        lane->state = NOT_ASKING;
    else if (turn == WROTE)
        peer->credit -= cost;
    return turn;
}

/* The lanes take turns until a packet is full, or all are blocked. False if memory is short. */
static bool fill_from_lanes(struct channel *channel, struct peer *peer)
{
    struct packet *batch = mfi_packet_create(channel, 0);
    if (!batch)
        return false;
    enum turn turn = WROTE;
    for (const struct node *first_blocked = NULL;
         peer->lanes.first && peer->lanes.first != first_blocked;) {
        struct lane *lane = lane_at(peer->lanes.first);
        turn = take_turn(channel, peer, lane, batch);
        if (turn == PACKET_FULL || turn == NO_MEMORY)
            break;
        peer->lanes.first = lane->node.next;
        if (turn == WROTE) {
            first_blocked = NULL;
            unlist_if_idle(channel, peer, lane);
        } else if (!first_blocked) {
            first_blocked = &lane->node;
        }
    }
    batch->is_from_lanes = true;
    if (batch->size)
        list_prepend(&peer->packets, &batch->node);
    else
        mfi_packet_free(channel, batch);
    return turn != NO_MEMORY;
}

/* While the transport is short of room, the lanes and the queued packets get it by turns. A message
 * stays in its lane until there is room, where it can still be dropped. */
static bool send_all(struct channel *channel, struct peer *peer)
{
    for (bool has_memory = true;;) {
        if (peer->lanes.first && (!peer->packets.first || peer->is_turn_of_lanes)) {
            if (!has_memory || !peer->route.transport->type->has_room(&peer->route))
                return false;
            has_memory = fill_from_lanes(channel, peer);
            peer->is_turn_of_lanes = false;
        }
        if (!peer->packets.first)
            return has_memory;
        bool was_from_lanes = container_of(peer->packets.first, struct packet, node)->is_from_lanes;
        if (!mfi_channel_send_packet(channel, peer))
            return false;
        peer->is_turn_of_lanes = !was_from_lanes;
    }
}

bool mfi_outbox_flush_peer(struct channel *channel, struct peer *peer)
{
    uint64_t before = channel->sent;
    if (channel->is_frozen)
        return false;
    peer->held_back = 0;
    list_peer(peer, send_all(channel, peer) ? NULL : &channel->stalled);
    return channel->sent != before;
}

/* A message that leaves gives up its references, which can make control messages. */
bool mfi_outbox_flush(struct channel *channel)
{
    bool any = false;
    while (!channel->is_frozen) {
        if (channel->protocol->first_control)
            mfi_channel_queue_controls(channel);
        if (!channel->dirty.first)
            break;
        any |=
            mfi_outbox_flush_peer(channel, container_of(channel->dirty.first, struct peer, node));
    }
    return any;
}

bool mfi_outbox_flush_all(struct channel *channel)
{
    while (channel->stalled.first)
        list_peer(container_of(channel->stalled.first, struct peer, node), &channel->dirty);
    return mfi_outbox_flush(channel);
}

static void empty_lanes(struct keyed *item, void *channel)
{
    struct peer *peer = container_of(item, struct peer, keyed);
    while (peer->lanes.first) {
        struct lane *lane = lane_at(peer->lanes.first);
        lane->state = ASKING; /* so that it outlasts its last message */
        for (struct node *node = lane->messages.first, *next; node; node = next) {
            next = list_next(&lane->messages, node);
            drop(channel, container_of(node, struct outgoing, node));
        }
        lane->state = NOT_ASKING;
        unlist_if_idle(channel, peer, lane);
    }
}

void mfi_outbox_close(struct channel *channel)
{
    mfi_table_visit(&channel->peers, empty_lanes, channel);
    for (struct node *node; (node = channel->spare_messages);
         free(container_of(node, struct outgoing, node)))
        channel->spare_messages = node->next;
}
