#include "rpc/outbox.h"

enum { SPARE_PACKETS = 128, TRANSFERS_PER_PEER = 16, TRANSFERS = 512 };

struct peer *mfi_rpc_find_peer(mfut_rpc *rpc, int rank)
{
    struct id id = {.rank = (uint32_t)rank};
    struct keyed *found = mfi_table_find(&rpc->peers, id, NULL);
    struct peer *peer = found ? container_of(found, struct peer, keyed) : malloc(sizeof *peer);
    if (peer && !found) {
        *peer = (struct peer){.keyed.id = id, .rank = rank};
        STAILQ_INIT(&peer->outbox);
        TAILQ_INIT(&peer->shipments);
        mfi_table_add(&rpc->peers, &peer->keyed);
    }
    rpc->last_peer = peer;
    return peer;
}

static int check_references(const char *call, const mfut_rpc *rpc, const mfut_rpc_message *message)
{
    if (message->rref_count > MFUT_RPC_MAX_RREFS)
        return fail(MFUT_ERR_LIMIT, "%s: %zu references in a message; the most is %d", call,
                    message->rref_count, MFUT_RPC_MAX_RREFS);
    if (!message->rrefs)
        return fail(MFUT_ERR_ARG, "%s: rrefs is NULL but rref_count is %zu", call,
                    message->rref_count);
    for (size_t i = 0; i < message->rref_count; i++) {
        const mfut_rref *rref = message->rrefs[i];
        if (!rref)
            return fail(MFUT_ERR_ARG, "%s: reference %zu is NULL", call, i);
        if (rpc_state(rpc_of(rref)) == ENDPOINT_CLOSED)
            return fail(MFUT_ERR_STATE, "%s: the rpc of reference %zu has been shut down", call, i);
        if (rpc_of(rref) != rpc)
            return fail(MFUT_ERR_ARG, "%s: reference %zu belongs to another mfut_rpc", call, i);
    }
    return 0;
}

int mfi_rpc_check_message(const char *call, const mfut_rpc *rpc, int rank,
                          const mfut_rpc_message *message)
{
    const struct roster *roster = &rpc->roster;
    bool theirs = roster->max_messages && roster->max_messages[rank] < roster->max_message;
    size_t most = theirs ? (size_t)roster->max_messages[rank] : roster->max_message;
    if (message->size > most)
        return fail(MFUT_ERR_LIMIT,
                    "%s: a message of %zu bytes is over the max_message of rank %d, which is %zu",
                    call, message->size, theirs ? rank : roster->rank, most);
    if (message->size && !message->data)
        return fail(MFUT_ERR_ARG, "%s: data is NULL but size is %zu", call, message->size);
    return message->rref_count ? check_references(call, rpc, message) : 0;
}

static struct packet *allocate_packet(size_t capacity)
{
    struct packet *packet = malloc(sizeof *packet + capacity);
    if (packet) {
        packet->size = 0;
        packet->capacity = capacity;
    }
    return packet;
}

static struct packet *new_packet(mfut_rpc *rpc, size_t needed)
{
    struct packet *packet = STAILQ_FIRST(&rpc->spare_packets);
    if (!packet || needed > PACKET_CAPACITY)
        return allocate_packet(needed > PACKET_CAPACITY ? needed : PACKET_CAPACITY);
    STAILQ_REMOVE_HEAD(&rpc->spare_packets, link);
    rpc->spare_packet_count--;
    packet->size = 0;
    return packet;
}

void mfi_rpc_recycle(mfut_rpc *rpc, struct packet *packet)
{
    if (packet->capacity != PACKET_CAPACITY || rpc->spare_packet_count == SPARE_PACKETS) {
        free(packet);
        return;
    }
    STAILQ_INSERT_HEAD(&rpc->spare_packets, packet, link);
    rpc->spare_packet_count++;
}

static void mark_dirty(mfut_rpc *rpc, struct peer *peer)
{
    if (!peer->is_dirty)
        TAILQ_INSERT_TAIL(&rpc->dirty, peer, link);
    peer->is_dirty = true;
}

/* A packet of the outbox with room for a frame, or NULL. */
static struct packet *open_packet(mfut_rpc *rpc, struct peer *peer, size_t needed)
{
    if (peer->open && peer->open->capacity - peer->open->size >= needed)
        return peer->open;
    struct packet *packet = new_packet(rpc, needed);
    if (packet) {
        STAILQ_INSERT_TAIL(&peer->outbox, packet, link);
        peer->open = packet;
        mark_dirty(rpc, peer);
    }
    return packet;
}

static struct fork export_fork(void *rrefs, size_t index)
{
    return mfi_protocol_export((*(mfut_rref *const **)rrefs)[index]);
}

static void append(mfut_rpc *rpc, struct packet *packet, const struct frame *frame,
                   mfut_rref *const rrefs[])
{
    packet->size += mfi_wire_encode(frame, export_fork, &rrefs, packet->bytes + packet->size);
    if (frame_has_body(frame))
        rpc->stats.bytes_sent += frame->size;
}

static bool reserve_forks(mfut_rpc *rpc, const struct frame *frame)
{
    return frame->fork_count == 0 || mfi_protocol_reserve(&rpc->protocol, frame->fork_count);
}

bool mfi_rpc_queue(mfut_rpc *rpc, struct peer *peer, const struct frame *frame,
                   mfut_rref *const rrefs[])
{
    struct packet *packet =
        reserve_forks(rpc, frame) ? open_packet(rpc, peer, frame_bound(frame)) : NULL;
    if (packet)
        append(rpc, packet, frame, rrefs);
    return packet != NULL;
}

static void free_shipment(struct shipment *shipment)
{
    bool abandoned = shipment->transfer.abandoned;
    bool lent = shipment->loan.give_back != NULL;
    if (lent)
        shipment->loan.give_back(shipment->rpc, &shipment->loan, abandoned);
    free(shipment->frame);
    if (lent || !abandoned)
        free(shipment);
}

/* If the transfer failed, so does the receiver's end of it, which answers for the call. */
static void finish_shipment(struct transfer *transfer, bool succeeded)
{
    (void)succeeded;
    struct shipment *shipment = container_of(transfer, struct shipment, transfer);
    shipment->peer->transfers--;
    shipment->rpc->transfers--;
    free_shipment(shipment);
}

struct shipment *mfi_rpc_ship(mfut_rpc *rpc, struct peer *peer, const struct frame *frame,
                              mfut_rref *const rrefs[], struct loan loan)
{
    size_t copied = loan.give_back ? 0 : frame->size;
    struct packet *packet = reserve_forks(rpc, frame) ? allocate_packet(frame_bound(frame)) : NULL;
    struct shipment *shipment =
        packet && copied < PTRDIFF_MAX / 2 ? malloc(sizeof *shipment + copied) : NULL;
    if (!shipment) {
        free(packet);
        return NULL;
    }
    *shipment = (struct shipment){
        .transfer = {.rank = peer->rank, .size = frame->size, .done = finish_shipment},
        .rpc = rpc,
        .peer = peer,
        .frame = packet,
        .has_forks = frame->fork_count > 0,
        .loan = loan};
    /* A transport only reads what it sends. */
    shipment->transfer.data =
        copied ? memcpy(shipment->copy, frame->data, copied) : (void *)(uintptr_t)frame->data;
    append(rpc, packet, frame, rrefs);
    TAILQ_INSERT_TAIL(&peer->shipments, shipment, link);
    mark_dirty(rpc, peer);
    return shipment;
}

bool mfi_rpc_recall(struct shipment *shipment)
{
    if (!shipment->frame || shipment->has_forks)
        return false;
    TAILQ_REMOVE(&shipment->peer->shipments, shipment, link);
    free_shipment(shipment);
    return true;
}

/* Nothing has left, so even a call can be offered again. The pause doubles, from nothing up to a
 * second. */
static bool accepted(mfut_rpc *rpc, struct peer *peer, enum sending sending)
{
    enum { RETRIES_AT_ONCE = 4, DOUBLINGS = 10 };
    if (sending == SENT)
        peer->failures = 0;
    if (sending != SEND_FAILED)
        return sending == SENT;
    rpc->stats.retries++;
    peer->failures += peer->failures < RETRIES_AT_ONCE + DOUBLINGS;
    if (peer->failures >= RETRIES_AT_ONCE)
        peer->retry_at = coarse_now() + (INT64_C(1000000) << (peer->failures - RETRIES_AT_ONCE));
    return false;
}

static bool send_packet(mfut_rpc *rpc, struct peer *peer)
{
    struct packet *packet = STAILQ_FIRST(&peer->outbox);
    STAILQ_REMOVE_HEAD(&peer->outbox, link);
    if (!accepted(rpc, peer, rpc->transport->type->send(rpc->transport, peer->rank, packet))) {
        STAILQ_INSERT_HEAD(&peer->outbox, packet, link);
        return false;
    }
    if (peer->open == packet)
        peer->open = NULL;
    return true;
}

/* One starts only when the outbox is empty, so that the window on packets bounds transfers too. */
static bool start_shipment(mfut_rpc *rpc, struct peer *peer)
{
    struct shipment *shipment = TAILQ_FIRST(&peer->shipments);
    if (!shipment || peer->transfers == TRANSFERS_PER_PEER ||
        (rpc->transfers >= TRANSFERS && peer->transfers > 0) ||
        !accepted(rpc, peer, rpc->transport->type->send_bytes(rpc->transport, &shipment->transfer)))
        return false;
    TAILQ_REMOVE(&peer->shipments, shipment, link);
    mfi_wire_set_tag(shipment->frame->bytes + shipment->frame->size, shipment->transfer.tag);
    STAILQ_INSERT_TAIL(&peer->outbox, shipment->frame, link);
    shipment->frame = NULL;
    peer->transfers++;
    rpc->transfers++;
    return true;
}

static bool flush_peer(mfut_rpc *rpc, struct peer *peer)
{
    if (peer->retry_at && coarse_now() < peer->retry_at)
        return false;
    peer->retry_at = 0;
    bool any = false;
    while (STAILQ_EMPTY(&peer->outbox) ? start_shipment(rpc, peer) : send_packet(rpc, peer))
        any = true;
    if (STAILQ_EMPTY(&peer->outbox) && TAILQ_EMPTY(&peer->shipments)) {
        TAILQ_REMOVE(&rpc->dirty, peer, link);
        peer->is_dirty = false;
    }
    return any;
}

static void queue_notes(mfut_rpc *rpc)
{
    uint32_t rank = 0;
    for (const struct note *note; (note = mfi_protocol_next_note(&rpc->protocol, &rank));) {
        struct frame frame = {.kind = FRAME_NOTE, .note = *note};
        struct peer *peer = peer_of(rpc, (int)rank);
        struct packet *packet = peer ? open_packet(rpc, peer, frame_bound(&frame)) : NULL;
        if (!packet)
            return;
        frame.number = mfi_protocol_take_note(&rpc->protocol, &peer->channel);
        append(rpc, packet, &frame, NULL);
    }
}

bool mfi_rpc_flush(mfut_rpc *rpc)
{
    if (rpc->shutdown.frozen || rpc_state(rpc) != ENDPOINT_SERVING)
        return false;
    rpc->held_back = 0;
    if (rpc->protocol.first_note)
        queue_notes(rpc);
    bool any = false;
    for (struct peer *peer = TAILQ_FIRST(&rpc->dirty), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, link);
        any |= flush_peer(rpc, peer);
    }
    return any;
}

static void free_packets(struct packet *packet)
{
    for (struct packet *next; packet; packet = next) {
        next = STAILQ_NEXT(packet, link);
        free(packet);
    }
}

void mfi_rpc_free_peers(mfut_rpc *rpc)
{
    for (struct keyed *item = mfi_table_take_all(&rpc->peers), *next; item; item = next) {
        struct peer *peer = container_of(item, struct peer, keyed);
        next = item->next;
        for (struct shipment *shipment = TAILQ_FIRST(&peer->shipments), *after; shipment;
             shipment = after) {
            after = TAILQ_NEXT(shipment, link);
            free_shipment(shipment);
        }
        free_packets(STAILQ_FIRST(&peer->outbox));
        free(peer);
    }
    free_packets(STAILQ_FIRST(&rpc->spare_packets));
    STAILQ_INIT(&rpc->spare_packets);
    TAILQ_INIT(&rpc->dirty);
    rpc->last_peer = NULL;
}
