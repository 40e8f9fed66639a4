#include "rpc/channel/channel.h"

#include <stdlib.h>

enum { MOST_SPARE_PACKETS = 32, FRAGMENT_SIZE = PACKET_CAPACITY - 2 * WIRE_HEADER };

BEGIN_HANDING_ON_MEMORY
struct peer *mfi_channel_find_peer(struct channel *channel, int rank)
{
    struct id id = {.rank = (uint32_t)rank};
    struct keyed *found = mfi_table_find(&channel->peers, id, NULL);
    struct peer *peer = found ? container_of(found, struct peer, keyed) : malloc(sizeof *peer);
    if (peer && !found) {
        *peer = (struct peer){.keyed.id = id,
                              .route.rank = rank,
                              .max_message = max_message_with(channel, rank),
                              .credit = standing_credit(channel, rank)};
        channel->network->type->find_route(channel->network, &peer->route);
        mfi_table_add(&channel->peers, &peer->keyed);
    }
    channel->last_peer = peer;
    return peer;
}

static struct packet *packet_at(struct node *node)
{
    return container_of(node, struct packet, node);
}

struct packet *mfi_packet_create(struct channel *channel, size_t size)
{
    size_t capacity = size > PACKET_CAPACITY ? size : PACKET_CAPACITY;
    struct node *spare = size > PACKET_CAPACITY ? NULL : list_pop(&channel->spare_packets);
    struct packet *packet = spare ? packet_at(spare) : malloc(sizeof *packet + capacity);
    channel->spare_packet_count -= spare != NULL;
    if (packet)
        *packet = (struct packet){.capacity = capacity};
    return packet;
}

void mfi_packet_free(struct channel *channel, struct packet *packet)
{
    if (packet->capacity != PACKET_CAPACITY || channel->spare_packet_count == MOST_SPARE_PACKETS) {
        free(packet);
        return;
    }
    list_prepend(&channel->spare_packets, &packet->node);
    channel->spare_packet_count++;
}

/* A long packet stays empty if its frame was not written after all, and then takes no other. */
struct packet *mfi_channel_open_packet(struct channel *channel, struct peer *peer, size_t size)
{
    if (peer->packets.first) {
        struct packet *last = packet_at(peer->packets.first->previous);
        if (last->capacity <= PACKET_CAPACITY && last->capacity - last->size >= size)
            return last;
    }
    struct packet *packet = mfi_packet_create(channel, size);
    if (packet) {
        list_append(&peer->packets, &packet->node);
        mark_dirty(channel, peer);
    }
    return packet;
}
END_HANDING_ON_MEMORY

static bool send_next_part(struct channel *channel, struct peer *peer, struct packet *packet)
{
    const struct transport_type *transport = peer->route.transport->type;
    bool is_long = packet->size > PACKET_CAPACITY;
    size_t left = packet->size - packet->sent;
    struct frame fragment = {.kind = FRAME_FRAGMENT,
                             .parts = PART_EXTRA,
                             .number = packet->size,
                             .extra = packet->sent,
                             .data = packet->bytes + packet->sent,
                             .size = is_long && left > FRAGMENT_SIZE ? FRAGMENT_SIZE : left};
    size_t size = is_long ? wire_size(&fragment) : left;
    unsigned char *place = transport->reserve(&peer->route, size);
    if (!place)
        return false;
    if (is_long)
        wire_encode(&fragment, NULL, NULL, place);
    else
        memcpy(place, packet->bytes, size);
    transport->commit(&peer->route, size);
    channel->sent++;
    packet->sent += fragment.size;
    return true;
}

bool mfi_channel_send_packet(struct channel *channel, struct peer *peer)
{
    struct packet *packet = packet_at(peer->packets.first);
    if (packet->size > 0 && !send_next_part(channel, peer, packet))
        return false;
    if (packet->sent == packet->size) {
        list_remove(&peer->packets, &packet->node);
        mfi_packet_free(channel, packet);
    }
    return true;
}

struct fork mfi_export_fork(const void *rrefs, size_t index)
{
    return mfi_protocol_export(((mfut_rref *const *)rrefs)[index]);
}

BEGIN_HANDING_ON_MEMORY
bool mfi_channel_queue(struct channel *channel, struct peer *peer, const struct frame *frame,
                       mfut_rref *const rrefs[])
{
    size_t size = wire_size(frame);
    struct packet *packet =
        reserve_forks(channel, frame) ? mfi_channel_open_packet(channel, peer, size) : NULL;
    if (!packet)
        return false;
    wire_encode(frame, mfi_export_fork, rrefs, packet->bytes + packet->size);
    packet->size += size;
    return true;
}
END_HANDING_ON_MEMORY

void mfi_channel_queue_controls(struct channel *channel)
{
    uint32_t rank = 0;
    for (const struct control *control;
         (control = mfi_protocol_next_control(channel->protocol, &rank));) {
        struct peer *peer = channel_peer(channel, (int)rank);
        struct frame frame = {.kind = FRAME_CONTROL,
                              .parts = PART_EXTRA | PART_IDS,
                              .number = peer ? peer->sequence.sent : 0,
                              .extra = control->kind,
                              .value = control->value,
                              .fork = control->fork};
        if (!peer || !mfi_channel_queue(channel, peer, &frame, NULL))
            return;
        mfi_protocol_take_control(channel->protocol, &peer->sequence);
    }
}

static void free_packets(struct list *packets)
{
    for (struct node *node; (node = list_pop(packets));)
        free(packet_at(node));
}

void mfi_channel_close(struct channel *channel)
{
    for (struct keyed *item = mfi_table_take_all(&channel->peers), *next; item; item = next) {
        struct peer *peer = container_of(item, struct peer, keyed);
        next = item->next;
        free_packets(&peer->packets);
        free(peer->long_frame);
        free(peer);
    }
    free_packets(&channel->spare_packets);
    free(channel->all_limits);
    channel->network->type->dispose(channel->network);
    *channel = (struct channel){.is_frozen = true};
}
