/* The transport over MPI. mpi_transport.c carries packets, and mpi_transfer.c large bytes.
 *
 * Requests are tested with PMPI calls, since a wrapper would make progress under the lock. */
#ifndef MFUT_RPC_MPI_TRANSPORT_H
#define MFUT_RPC_MPI_TRANSPORT_H

#include "rpc/table.h"
#include "rpc/transport.h"

enum {
    PACKET_TAG = 0,
    LAST_TAG = 32767, /* what every MPI allows; transfers use those from 1 */
    RECEIVES = 8
};

#define PIECE ((size_t)32 << 20) /* the most bytes of a transfer in one MPI message */

/* A packet needs one of its sender's credits, which comes back, in a packet's first byte, once it
 * has been taken in. That needs nothing but progress on the receiver, so floods cannot deadlock. */
struct link {
    struct keyed keyed;
    int rank;
    unsigned credits, owed;
    unsigned last_tag, last_tag_in_pieces;
    bool is_owing; /* it is listed for a packet that only returns credits */
    SLIST_ENTRY(link) next_owing;
};

struct mpi_transport {
    struct transport transport;
    MPI_Comm comm;
    struct census census, sum;
    uint64_t sent, received;
    MPI_Request counting;
    bool is_quiet; /* no rank will send to it any more */
    int error;     /* of MPI, in a packet's request: packets may have been lost */

    struct table links;
    struct link *last_link;
    SLIST_HEAD(, link) owing;

    /* A ring of receives. MPI matches them in the order posted, so only the oldest is tested. */
    MPI_Request receives[RECEIVES];
    unsigned oldest, posted;
    bool was_active;
    struct {
        bool present; /* the oldest has come, but has not all been taken */
        int source;
        size_t size, taken;
    } held;

    MPI_Request *sends; /* with the packet of each, or NULL, in `sending` */
    struct packet **sending;
    int send_count, send_capacity, next_to_reap;

    TAILQ_HEAD(flows, flow) flows;
    STAILQ_HEAD(, long_packet) long_packets; /* that have come, and are to be taken in */

    unsigned char buffers[RECEIVES][1 + PACKET_CAPACITY];
};

/* The communicator, which must return its errors, is set by the caller and freed by close. */
struct mpi_transport *mfi_mpi_transport_create(void);

static inline struct mpi_transport *mpi_transport_of(struct transport *transport)
{
    return container_of(transport, struct mpi_transport, transport);
}

/* The transfer has its tag. False, with nothing begun, if there is no memory or MPI refuses. */
bool mfi_flow_start(struct mpi_transport *transport, struct transfer *transfer, bool sends);
bool mfi_flows_poll(struct mpi_transport *transport);
void mfi_flows_close(struct mpi_transport *transport);

#endif
