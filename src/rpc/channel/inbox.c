#include "rpc/channel/inbox.h"

#include "rpc/channel/outbox.h"

#include <stdlib.h>

/* More would only keep calls in memory before the first is served. */
enum { PACKETS_PER_POLL = 64, BYTES_PER_POLL = 16 << 10 };

/* With no memory, the calls just go on carrying the name. */
static void learn_function_id(struct channel *channel, struct peer *peer, const struct frame *frame)
{
    struct target *target =
        mfi_target_find(channel, peer->route.rank, frame->name, frame->name_size);
    if (!target)
        return;
    target->id = frame->function;
    target_release(channel, target);
}

static void take_credit(struct channel *channel, struct peer *peer, uint64_t credit)
{
    if (credit > standing_credit(channel, peer->route.rank) - peer->credit) {
        channel->malformed++;
        return;
    }
    peer->credit += credit;
    if (peer->lanes.first)
        mark_dirty(channel, peer);
}

/* For any frame but a fragment. */
HOT_INLINE bool take_frame(struct channel *channel, struct peer *peer, const struct frame *frame,
                           enum decoding decoding, frame_handler *handle)
{
    if (likely(decoding == DECODED && frame->kind < FRAME_FUNCTION_ID))
        return handle(channel, peer, frame, true);
    if (decoding != DECODED || frame->kind == FRAME_FRAGMENT) {
        bool taken = decoding != MALFORMED_FRAME || handle(channel, peer, frame, false);
        channel->malformed += taken;
        return taken;
    }
    if (frame->kind == FRAME_FUNCTION_ID)
        learn_function_id(channel, peer, frame);
    else if (frame->kind == FRAME_CREDIT)
        take_credit(channel, peer, frame->number);
    else if (frame->kind == FRAME_GRANT)
        channel->malformed += !mfi_outbox_take_grant(channel, peer, frame->number);
    else
        return handle(channel, peer, frame, true);
    return true;
}

static void forget_long_frame(struct peer *peer)
{
    free(peer->long_frame);
    peer->long_frame = NULL;
    peer->long_size = peer->long_capacity = 0;
}

/* The memory grows with what has come, so a wrong length costs nothing. */
static bool make_room_for(struct peer *peer, const struct frame *fragment)
{
    size_t end = (size_t)fragment->extra + fragment->size;
    if (peer->long_frame && end <= peer->long_capacity)
        return true;
    size_t capacity = 4 * end < fragment->number ? 4 * end : (size_t)fragment->number;
    unsigned char *bytes = realloc(peer->long_frame, capacity);
    if (!bytes)
        return false;
    peer->long_frame = bytes;
    peer->long_capacity = capacity;
    return true;
}

BEGIN_HANDING_ON_MEMORY
static NOINLINE bool take_fragment(struct channel *channel, struct peer *peer,
                                   const struct frame *fragment, frame_handler *handle)
{
    if (fragment->extra != peer->long_size || fragment->size == 0 ||
        (fragment->extra != 0 && fragment->number != peer->long_total)) {
        channel->malformed++;
        forget_long_frame(peer);
        if (fragment->extra != 0 || fragment->size == 0)
            return true;
    }
    if (!make_room_for(peer, fragment))
        return false;
    memcpy(peer->long_frame + peer->long_size, fragment->data, fragment->size);
    if (peer->long_size + fragment->size < fragment->number) {
        peer->long_size += fragment->size;
        peer->long_total = (size_t)fragment->number;
        return true;
    }
    struct frame frame;
    size_t used = 0;
    enum decoding decoding = wire_decode(peer->long_frame, (size_t)fragment->number,
                                         (uint32_t)channel->size, &frame, &used);
    if (!take_frame(channel, peer, &frame, decoding, handle))
        return false;
    forget_long_frame(peer);
    return true;
}
END_HANDING_ON_MEMORY

HOT_INLINE bool take_packet(struct channel *channel, struct transport *transport,
                            const struct received_packet *packet, frame_handler *handle)
{
    struct peer *peer = channel_peer(channel, packet->source);
    if (unlikely(!peer))
        return false;
    for (size_t at = transport->taken, used = 0; at < packet->size; at += used) {
        struct frame frame;
        enum decoding decoding = wire_decode(packet->bytes + at, packet->size - at,
                                             (uint32_t)channel->size, &frame, &used);
        if (unlikely(decoding == DECODED && frame.kind == FRAME_FRAGMENT)
                ? !take_fragment(channel, peer, &frame, handle)
                : !take_frame(channel, peer, &frame, decoding, handle)) {
            transport->taken = at;
            return false;
        }
    }
    transport->taken = 0;
    transport->type->consume(transport);
    channel->received++;
    return true;
}

/* After an idle poll only one packet is taken, since looking for a second would delay its answer.
 */
void mfi_inbox_take(struct channel *channel, struct transport *transport,
                    struct received_packet *first, frame_handler *handle)
{
    struct received_packet *packet = first;
    size_t bytes = 0;
    for (int count = 1; take_packet(channel, transport, packet, handle); count++) {
        bytes += packet->size;
        if (!transport->was_active || count == PACKETS_PER_POLL || bytes >= BYTES_PER_POLL ||
            !transport->type->peek(transport, packet))
            return;
    }
}
