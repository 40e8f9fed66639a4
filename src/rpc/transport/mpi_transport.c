#include "rpc/transport/mpi_transport.h"

#include "base/clock.h"
#include "mpi/quirks.h"

#include <stdlib.h>

/* MPI itself takes small messages without bound. So each run of packets to a rank is followed by a
 * marker, an empty synchronous send, which ends only once that rank has come so far. */
enum { PACKETS_PER_MARKER = 48, MOST_MARKERS = 3 };

enum { MOST_SENDS = 16384, SENDS_REAPED = 64, MOST_SPARE = 64 };

/* A packet, or a marker. */
struct send {
    struct node node; /* among the spare or the refused */
    struct route *route;
    size_t size;
    unsigned refusals;
    int64_t retry_at;
    _Alignas(max_align_t) unsigned char bytes[PACKET_CAPACITY];
};

static struct mpi_transport *mpi_transport_of(struct transport *transport)
{
    return container_of(transport, struct mpi_transport, transport);
}

static void recycle(struct mpi_transport *transport, struct send *send)
{
    if (transport->spare_count == MOST_SPARE) {
        free(send);
        return;
    }
    list_prepend(&transport->spare, &send->node);
    transport->spare_count++;
}

static void drop_send(struct mpi_transport *transport, int index)
{
    struct send *send = transport->sends[index];
    send->route->markers -= send->size == 0;
    recycle(transport, send);
    transport->send_count--;
    transport->requests[index] = transport->requests[transport->send_count];
    transport->sends[index] = transport->sends[transport->send_count];
}

static void reap_sends(struct mpi_transport *transport)
{
    int indices[SENDS_REAPED];
    int ended = 0;
    int count = transport->send_count;
    int first = transport->next_to_reap < count ? transport->next_to_reap : 0;
    int end = count - first < SENDS_REAPED ? count : first + SENDS_REAPED;
    if (PMPI_Testsome(end - first, transport->requests + first, &ended, indices,
                      MPI_STATUSES_IGNORE) != MPI_SUCCESS)
        transport->network->has_lost = true;
    for (int i = end - 1; ended != 0 && i >= first; i--)
        if (transport->requests[i] == MPI_REQUEST_NULL)
            drop_send(transport, i);
    transport->next_to_reap = end;
}

BEGIN_HANDING_ON_MEMORY
static NOINLINE bool make_place_for_request(struct mpi_transport *transport)
{
    if (transport->send_count > 0)
        reap_sends(transport);
    if (transport->send_count < transport->send_capacity)
        return true;
    size_t capacity =
        transport->send_capacity ? 2 * (size_t)transport->send_capacity : SENDS_REAPED;
    if (capacity > MOST_SENDS)
        return false;
    MPI_Request *requests = realloc(transport->requests, capacity * sizeof(MPI_Request));
    if (!requests)
        return false;
    transport->requests = requests;
    struct send **sends = realloc(transport->sends, capacity * sizeof(struct send *));
    if (!sends)
        return false;
    transport->sends = sends;
    transport->send_capacity = (int)capacity;
    return true;
}

HOT_INLINE bool has_place_for_request(struct mpi_transport *transport)
{
    return likely(transport->send_count < transport->send_capacity) ||
           make_place_for_request(transport);
}

/* NULL if there is no memory, or no place for its request. */
HOT_INLINE struct send *new_send(struct mpi_transport *transport, struct route *route, size_t size)
{
    if (!has_place_for_request(transport))
        return NULL;
    struct node *spare = list_pop(&transport->spare);
    struct send *send = spare ? container_of(spare, struct send, node) : malloc(sizeof *send);
    transport->spare_count -= spare != NULL;
    if (send) {
        send->route = route;
        send->size = size;
        send->refusals = 0;
    }
    return send;
}

/* Nothing has left, so the packet can be offered again. The pause doubles, from nothing up to a
 * second, and the route takes no other packet meanwhile. */
static COLD void retry_later(struct mpi_transport *transport, struct send *send)
{
    enum { RETRIES_AT_ONCE = 4, DOUBLINGS = 10 };
    send->refusals += send->refusals < RETRIES_AT_ONCE + DOUBLINGS;
    send->retry_at = send->refusals < RETRIES_AT_ONCE
                         ? 0
                         : coarse_now() + (MILLISECOND << (send->refusals - RETRIES_AT_ONCE));
    send->route->is_refused = true;
    list_append(&transport->refused, &send->node);
    transport->network->retries++;
}

HOT_INLINE void post_send(struct mpi_transport *transport, struct send *send)
{
    MPI_Request *request = &transport->requests[transport->send_count];
    int error = (send->size ? PMPI_Isend : PMPI_Issend)(send->bytes, (int)send->size, MPI_BYTE,
                                                        send->route->rank, PACKET_TAG,
                                                        transport->comm, request);
    if (likely(error == MPI_SUCCESS) && send->size && send_was_over_at_once(*request)) {
        recycle(transport, send);
        return;
    }
    transport->network->needs_progress = true;
    if (likely(error == MPI_SUCCESS))
        transport->sends[transport->send_count++] = send;
    else
        retry_later(transport, send);
}

static NOINLINE bool send_marker(struct mpi_transport *transport, struct route *route)
{
    if (route->markers == MOST_MARKERS)
        reap_sends(transport);
    struct send *marker = route->markers < MOST_MARKERS ? new_send(transport, route, 0) : NULL;
    if (!marker)
        return false;
    route->markers++;
    route->unmarked = 0;
    post_send(transport, marker);
    return !route->is_refused;
}

static bool has_room(struct route *route)
{
    struct mpi_transport *transport = mpi_transport_of(route->transport);
    return likely(!route->is_refused) &&
           (likely(route->unmarked < PACKETS_PER_MARKER) || send_marker(transport, route)) &&
           has_place_for_request(transport);
}

static unsigned char *reserve(struct route *route, size_t size)
{
    struct mpi_transport *transport = mpi_transport_of(route->transport);
    transport->reserved = has_room(route) ? new_send(transport, route, size) : NULL;
    return transport->reserved ? transport->reserved->bytes : NULL;
}
END_HANDING_ON_MEMORY

static void commit(struct route *route, size_t size)
{
    struct mpi_transport *transport = mpi_transport_of(route->transport);
    (void)size;
    route->unmarked++;
    post_send(transport, transport->reserved);
}

static COLD void retry_refused(struct mpi_transport *transport)
{
    struct list refused = transport->refused;
    transport->refused = (struct list){0};
    for (struct node *node; (node = list_pop(&refused));) {
        struct send *send = container_of(node, struct send, node);
        if (coarse_now() < send->retry_at || !has_place_for_request(transport)) {
            list_append(&transport->refused, node);
            continue;
        }
        send->route->is_refused = false;
        post_send(transport, send);
    }
}

void mfi_mpi_transport_progress(struct mpi_transport *transport)
{
    if (transport->send_count > 0)
        reap_sends(transport);
    if (unlikely(transport->refused.first))
        retry_refused(transport);
}

static void post_receives(struct mpi_transport *transport)
{
    for (; transport->posted < RECEIVES; transport->posted++) {
        unsigned next = (transport->oldest + transport->posted) % RECEIVES;
        if (PMPI_Irecv(transport->buffers[next], PACKET_CAPACITY, MPI_BYTE, MPI_ANY_SOURCE,
                       PACKET_TAG, transport->comm, &transport->receives[next]) != MPI_SUCCESS)
            return;
    }
}

static void consume(struct transport *base)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    transport->arrived.bytes = NULL;
    transport->oldest = (transport->oldest + 1) % RECEIVES;
    transport->posted--;
}

/* A receive is posted again only here, where that delays no answer. Markers are passed over. */
static bool peek(struct transport *base, struct received_packet *packet)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    while (!transport->arrived.bytes) {
        MPI_Status status;
        int done = 0;
        int size = 0;
        post_receives(transport);
        if (transport->posted == 0)
            return false;
        int error = PMPI_Test(&transport->receives[transport->oldest], &done, &status);
        if (error == MPI_SUCCESS && !done)
            return false;
        if (error != MPI_SUCCESS) {
            transport->network->has_lost = true;
            consume(base);
            return false;
        }
        PMPI_Get_count(&status, MPI_BYTE, &size);
        transport->arrived = (struct received_packet){transport->buffers[transport->oldest],
                                                      (size_t)size, status.MPI_SOURCE};
        if (size == 0)
            consume(base);
    }
    *packet = transport->arrived;
    return true;
}

void mfi_mpi_transport_open(struct mpi_transport *transport, struct network *network, MPI_Comm comm)
{
    static const struct transport_type type = {has_room, reserve, commit, peek, consume};
    transport->transport.type = &type;
    transport->network = network;
    transport->comm = comm;
}

static void free_sends(struct list *list)
{
    for (struct node *node; (node = list_pop(list));)
        free(container_of(node, struct send, node));
}

/* A send that is left may yet be read by MPI, so its packet is never freed. */
void mfi_mpi_transport_close(struct mpi_transport *transport)
{
    for (unsigned i = 0; i < transport->posted; i++) {
        MPI_Request *request = &transport->receives[(transport->oldest + i) % RECEIVES];
        if (*request != MPI_REQUEST_NULL)
            PMPI_Cancel(request);
        PMPI_Wait(request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < transport->send_count; i++) {
        int done = 0;
        PMPI_Test(&transport->requests[i], &done, MPI_STATUS_IGNORE);
        if (!done)
            PMPI_Request_free(&transport->requests[i]);
        if (done || transport->sends[i]->size == 0)
            free(transport->sends[i]);
    }
    free_sends(&transport->spare);
    free_sends(&transport->refused);
    free(transport->requests);
    free(transport->sends);
}
