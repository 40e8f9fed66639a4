#include "rpc/transport/ring_transport.h"

static struct ring_transport *ring_transport_of(struct transport *transport)
{
    return container_of(transport, struct ring_transport, transport);
}

static bool has_room(struct route *route)
{
    return ring_has_room(route->ring, load_relaxed(&route->ring->tail), &route->known_head);
}

static unsigned char *reserve(struct route *route, size_t size)
{
    uint64_t *position = &ring_transport_of(route->transport)->reserved;
    return ring_reserve(route->ring, size, &route->known_head, position)
               ? ring_at(route->ring, *position)->bytes
               : NULL;
}

static void commit(struct route *route, size_t size)
{
    const struct ring_transport *transport = ring_transport_of(route->transport);
    ring_commit(route->ring, transport->reserved, transport->rank, size);
}

static bool peek(struct transport *transport, struct received_packet *packet)
{
    const struct ring_record *record = ring_peek(ring_transport_of(transport)->own);
    if (record)
        *packet = (struct received_packet){record->bytes, record->size, record->source};
    return record != NULL;
}

static void consume(struct transport *transport)
{
    ring_consume(ring_transport_of(transport)->own);
}

void mfi_ring_transport_open(struct ring_transport *transport, int rank, struct ring *own)
{
    static const struct transport_type type = {has_room, reserve, commit, peek, consume};
    *transport = (struct ring_transport){.transport.type = &type, .rank = rank, .own = own};
}
