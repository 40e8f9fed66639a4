#include "rpc/mpi_transport.h"

#include "intercept/bind.h"

#include <stdlib.h>

/* GCC's analyzer does not see that a flow owns the long packet around its transfer. */
#if defined(__GNUC__) && __GNUC__ >= 10
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

enum {
    WINDOW = 127, /* packets on their way to one rank */
    CREDIT_BATCH = 48,
    MOST_SENDS = 16384,
    SENDS_REAPED = 64,
    PACKETS_PER_POLL = 64,
    BYTES_PER_POLL =
        4096, /* or the calls of a flood would all be in memory before one was served */
    CREDITS_MASK = 0x7f,
    ANNOUNCES = 0x80, /* the packet has only the size and the tag of a longer one */
    ANNOUNCEMENT = 6
};

/* Added to a census's count of busy ranks by one that may have lost a packet. */
#define LOSS (UINT64_C(1) << 32)

/* A packet too long for the receives that are posted ahead, which goes as a transfer. */
struct long_packet {
    struct transfer transfer;
    STAILQ_ENTRY(long_packet) link;
    struct mpi_transport *transport;
    struct packet *packet; /* on the sender */
    size_t taken;
    unsigned char bytes[]; /* on the receiver */
};

static struct link *link_to(struct mpi_transport *transport, int rank)
{
    if (transport->last_link && transport->last_link->rank == rank)
        return transport->last_link;
    struct id id = {.rank = (uint32_t)rank};
    struct keyed *found = mfi_table_find(&transport->links, id, NULL);
    struct link *link = found ? container_of(found, struct link, keyed) : malloc(sizeof *link);
    if (link && !found) {
        *link = (struct link){.keyed.id = id, .rank = rank, .credits = WINDOW};
        mfi_table_add(&transport->links, &link->keyed);
    }
    transport->last_link = link;
    return link;
}

static void drop_send(struct mpi_transport *transport, int index)
{
    if (transport->sending[index])
        mfi_rpc_recycle(transport->transport.endpoint, transport->sending[index]);
    transport->send_count--;
    transport->sends[index] = transport->sends[transport->send_count];
    transport->sending[index] = transport->sending[transport->send_count];
}

static void reap_sends(struct mpi_transport *transport)
{
    int indices[SENDS_REAPED];
    int ended = 0;
    int first = transport->next_to_reap < transport->send_count ? transport->next_to_reap : 0;
    int end =
        transport->send_count - first < SENDS_REAPED ? transport->send_count : first + SENDS_REAPED;
    int error =
        PMPI_Testsome(end - first, transport->sends + first, &ended, indices, MPI_STATUSES_IGNORE);
    if (error != MPI_SUCCESS)
        transport->error = error;
    for (int i = end - 1; ended != 0 && i >= first; i--)
        if (transport->sends[i] == MPI_REQUEST_NULL)
            drop_send(transport, i);
    transport->next_to_reap = end;
}

static bool make_room_to_send(struct mpi_transport *transport)
{
    if (transport->send_count >= SENDS_REAPED)
        reap_sends(transport);
    if (transport->send_count < transport->send_capacity)
        return true;
    size_t capacity =
        transport->send_capacity ? 2 * (size_t)transport->send_capacity : SENDS_REAPED;
    if (capacity > MOST_SENDS)
        return false;
    MPI_Request *sends = realloc(transport->sends, capacity * sizeof(MPI_Request));
    if (!sends)
        return false;
    transport->sends = sends;
    struct packet **sending = realloc(transport->sending, capacity * sizeof(struct packet *));
    if (!sending)
        return false;
    transport->sending = sending;
    transport->send_capacity = (int)capacity;
    return true;
}

/* There is room. `packet` is what holds the bytes, or NULL if they are static. */
static bool post_send(struct mpi_transport *transport, struct link *link,
                      const unsigned char *bytes, size_t size, struct packet *packet)
{
    if (PMPI_Isend(bytes, (int)size, MPI_BYTE, link->rank, PACKET_TAG, transport->comm,
                   &transport->sends[transport->send_count]) != MPI_SUCCESS)
        return false;
    transport->sending[transport->send_count++] = packet;
    transport->sent++;
    link->owed -= bytes[0] & CREDITS_MASK;
    return true;
}

static enum sending send_short(struct mpi_transport *transport, struct link *link,
                               struct packet *packet, unsigned flags)
{
    unsigned char *first = &packet->headroom[sizeof packet->headroom - 1];
    *first = (unsigned char)(flags | link->owed);
    if (!post_send(transport, link, first, 1 + packet->size, packet))
        return SEND_FAILED;
    link->credits--;
    return SENT;
}

/* Transfers of one piece may share a tag, as both ends post them in the same order. One of several
 * pieces is posted bit by bit, and can outlast a whole round of small ones. So those have the upper
 * half of the tags, a round of which is more than 512 GiB. */
static unsigned next_tag(struct link *link, size_t size)
{
    enum { HALF = LAST_TAG / 2 };
    unsigned *last = size > PIECE ? &link->last_tag_in_pieces : &link->last_tag;
    *last = *last % HALF + 1;
    return size > PIECE ? HALF + *last : *last;
}

static void finish_long_send(struct transfer *transfer, bool succeeded)
{
    (void)succeeded;
    struct long_packet *sent = container_of(transfer, struct long_packet, transfer);
    if (!transfer->abandoned)
        mfi_rpc_recycle(sent->transport->transport.endpoint, sent->packet);
    free(sent);
}

/* If the announcement is refused after the transfer has begun, the packet has left with no word of
 * it. Nothing can take it back, so that counts as a loss. */
static enum sending send_long(struct mpi_transport *transport, struct link *link,
                              struct packet *packet)
{
    struct packet *announcement = malloc(sizeof *announcement + ANNOUNCEMENT);
    struct long_packet *sent = malloc(sizeof *sent);
    if (sent)
        *sent = (struct long_packet){.transfer = {.rank = link->rank,
                                                  .tag = next_tag(link, packet->size),
                                                  .data = packet->bytes,
                                                  .size = packet->size,
                                                  .done = finish_long_send},
                                     .transport = transport,
                                     .packet = packet};
    if (!announcement || !sent || !mfi_flow_start(transport, &sent->transfer, true)) {
        free(announcement);
        free(sent);
        return SEND_FAILED;
    }
    uint64_t fields = packet->size | (uint64_t)sent->transfer.tag << 32;
    announcement->size = announcement->capacity = ANNOUNCEMENT;
    for (int i = 0; i < ANNOUNCEMENT; i++)
        announcement->bytes[i] = (unsigned char)(fields >> 8 * i);
    if (send_short(transport, link, announcement, ANNOUNCES) != SENT) {
        transport->error = MPI_ERR_OTHER;
        free(announcement);
    }
    return SENT;
}

static enum sending send_packet(struct transport *base, int rank, struct packet *packet)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    struct link *link = link_to(transport, rank);
    if (!link || link->credits == 0 || !make_room_to_send(transport))
        return SEND_BUSY;
    return packet->size > PACKET_CAPACITY ? send_long(transport, link, packet)
                                          : send_short(transport, link, packet, 0);
}

static enum sending send_bytes(struct transport *base, struct transfer *transfer)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    struct link *link = link_to(transport, transfer->rank);
    if (!link || link->credits == 0)
        return SEND_BUSY;
    transfer->tag = next_tag(link, transfer->size);
    return mfi_flow_start(transport, transfer, true) ? SENT : SEND_FAILED;
}

static bool receive_bytes(struct transport *base, struct transfer *transfer)
{
    return mfi_flow_start(mpi_transport_of(base), transfer, false);
}

/* Such a packet needs no credit and earns none. */
static void return_credits(struct mpi_transport *transport)
{
    static const unsigned char batch = CREDIT_BATCH;
    for (struct link *link; (link = SLIST_FIRST(&transport->owing));) {
        while (link->owed >= CREDIT_BATCH)
            if (!make_room_to_send(transport) || !post_send(transport, link, &batch, 1, NULL))
                return;
        SLIST_REMOVE_HEAD(&transport->owing, next_owing);
        link->is_owing = false;
    }
}

static void finish_long_receive(struct transfer *transfer, bool succeeded)
{
    struct long_packet *packet = container_of(transfer, struct long_packet, transfer);
    if (succeeded)
        STAILQ_INSERT_TAIL(&packet->transport->long_packets, packet, link);
    else if (!transfer->abandoned)
        free(packet);
}

static bool expect_long_packet(struct mpi_transport *transport, int source,
                               const unsigned char *announcement)
{
    uint64_t fields = 0;
    for (int i = 0; i < ANNOUNCEMENT; i++)
        fields |= (uint64_t)announcement[i] << 8 * i;
    size_t size = (uint32_t)fields;
    struct long_packet *packet = malloc(sizeof *packet + size);
    if (!packet)
        return false;
    *packet = (struct long_packet){.transfer = {.rank = source,
                                                .tag = (unsigned)(fields >> 32),
                                                .data = packet->bytes,
                                                .size = size,
                                                .done = finish_long_receive},
                                   .transport = transport};
    if (mfi_flow_start(transport, &packet->transfer, false))
        return true;
    free(packet);
    return false;
}

static void take_in_long_packets(struct mpi_transport *transport)
{
    for (struct long_packet *packet; (packet = STAILQ_FIRST(&transport->long_packets));
         free(packet)) {
        size_t size = packet->transfer.size;
        packet->taken += mfi_rpc_receive(transport->transport.endpoint, packet->transfer.rank,
                                         packet->bytes + packet->taken, size - packet->taken);
        if (packet->taken < size)
            return;
        STAILQ_REMOVE_HEAD(&transport->long_packets, link);
    }
}

/* False if there was no memory, in which case it stays held. */
static bool take_in_held_packet(struct mpi_transport *transport)
{
    const unsigned char *bytes = transport->buffers[transport->oldest];
    size_t size = transport->held.size;
    size_t *taken = &transport->held.taken;
    struct link *link = link_to(transport, transport->held.source);
    if (!link)
        return false;
    if (size == 1 + ANNOUNCEMENT && bytes[0] & ANNOUNCES)
        *taken = expect_long_packet(transport, link->rank, bytes + 1) ? size : 1;
    else if (size > *taken)
        *taken += mfi_rpc_receive(transport->transport.endpoint, link->rank, bytes + *taken,
                                  size - *taken);
    if (*taken < size)
        return false;

    link->credits += size ? bytes[0] & CREDITS_MASK : 0;
    link->owed += size > 1 && link->owed < WINDOW;
    if (link->owed >= CREDIT_BATCH && !link->is_owing) {
        SLIST_INSERT_HEAD(&transport->owing, link, next_owing);
        link->is_owing = true;
    }
    transport->held.present = false;
    transport->oldest = (transport->oldest + 1) % RECEIVES;
    transport->posted--;
    transport->received++;
    return true;
}

static void post_receives(struct mpi_transport *transport)
{
    for (; transport->posted < RECEIVES; transport->posted++) {
        unsigned next = (transport->oldest + transport->posted) % RECEIVES;
        if (PMPI_Irecv(transport->buffers[next], sizeof transport->buffers[next], MPI_BYTE,
                       MPI_ANY_SOURCE, PACKET_TAG, transport->comm,
                       &transport->receives[next]) != MPI_SUCCESS)
            return;
    }
}

static bool receive_packet(struct mpi_transport *transport)
{
    if (transport->posted == 0)
        post_receives(transport);
    if (transport->posted > 0 && !transport->held.present) {
        MPI_Status status;
        int done = 0;
        int size = 0;
        int error = PMPI_Test(&transport->receives[transport->oldest], &done, &status);
        if (error == MPI_SUCCESS && !done)
            return false;
        if (error == MPI_SUCCESS)
            PMPI_Get_count(&status, MPI_BYTE, &size);
        else
            transport->error = error;
        transport->held.present = true;
        transport->held.source = error == MPI_SUCCESS ? status.MPI_SOURCE : 0;
        transport->held.size = (size_t)size;
        transport->held.taken = 1;
    }
    return transport->held.present && take_in_held_packet(transport);
}

/* Housekeeping comes first, where it delays no message that has just been seen. After an idle poll
 * only one packet is taken, since looking for a second would delay its answer. */
static bool poll_transport(struct transport *base)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    post_receives(transport);
    if (transport->send_count > 0)
        reap_sends(transport);
    if (!SLIST_EMPTY(&transport->owing))
        return_credits(transport);

    int most = transport->was_active ? PACKETS_PER_POLL : 1;
    int packets = 0;
    for (size_t bytes = 0; packets < most && bytes < BYTES_PER_POLL && receive_packet(transport);
         packets++)
        bytes += transport->held.size;
    transport->was_active = packets > 0;

    bool active = !TAILQ_EMPTY(&transport->flows) && mfi_flows_poll(transport);
    take_in_long_packets(transport);
    return active || packets > 0;
}

static void start_census(struct transport *base, uint64_t busy)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    busy += !TAILQ_EMPTY(&transport->flows) || !STAILQ_EMPTY(&transport->long_packets) ||
            !SLIST_EMPTY(&transport->owing) || transport->send_count > 0;
    transport->census =
        (struct census){transport->sent, transport->received, busy + (transport->error ? LOSS : 0)};
    int error = PMPI_Iallreduce(&transport->census, &transport->sum, 3, MPI_UINT64_T, MPI_SUM,
                                transport->comm, &transport->counting);
    if (error != MPI_SUCCESS) {
        transport->counting = MPI_REQUEST_NULL;
        transport->sum.busy = LOSS;
    }
}

static int test_census(struct transport *base, struct census *sum)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    int done = 0;
    if (PMPI_Test(&transport->counting, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return MFUT_ERR_MPI;
    if (!done)
        return MFUT_ERR_PENDING;
    *sum = transport->sum;
    return sum->busy >= LOSS ? MFUT_ERR_MPI : 0;
}

/* A send that is left may yet be read by MPI, so its packet is never freed. */
static void close_transport(struct transport *base)
{
    struct mpi_transport *transport = mpi_transport_of(base);
    for (unsigned i = 0; i < transport->posted; i++) {
        MPI_Request *request = &transport->receives[(transport->oldest + i) % RECEIVES];
        if (*request != MPI_REQUEST_NULL)
            PMPI_Cancel(request);
        PMPI_Wait(request, MPI_STATUS_IGNORE);
    }
    mfi_flows_close(transport);
    for (int i = 0; i < transport->send_count; i++) {
        int done = 0;
        PMPI_Test(&transport->sends[i], &done, MPI_STATUS_IGNORE);
        if (done)
            free(transport->sending[i]);
        else
            PMPI_Request_free(&transport->sends[i]);
    }
    for (struct long_packet *packet; (packet = STAILQ_FIRST(&transport->long_packets));
         free(packet))
        STAILQ_REMOVE_HEAD(&transport->long_packets, link);
    for (struct keyed *item = mfi_table_take_all(&transport->links), *next; item; item = next) {
        next = item->next;
        free(container_of(item, struct link, keyed));
    }
    /* Packets that come after a close without quiet must not reach the next communicator that MPI
     * makes, so then this one keeps its context. */
    if (transport->comm != MPI_COMM_NULL && transport->is_quiet)
        PMPI_Comm_free(&transport->comm);
    free(transport->sends);
    free(transport->sending);
    free(transport);
}

__attribute__((constructor)) static void reach_mpi_directly(void)
{
    mfi_bind_again();
}

struct mpi_transport *mfi_mpi_transport_create(void)
{
    static const struct transport_type type = {send_packet,    send_bytes,   receive_bytes,
                                               poll_transport, start_census, test_census,
                                               close_transport};
    struct mpi_transport *transport = calloc(1, sizeof *transport);
    if (!transport)
        return NULL;
    transport->transport.type = &type;
    transport->comm = MPI_COMM_NULL;
    transport->counting = MPI_REQUEST_NULL;
    transport->is_quiet = true;
    TAILQ_INIT(&transport->flows);
    STAILQ_INIT(&transport->long_packets);
    return transport;
}
