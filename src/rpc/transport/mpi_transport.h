/* The transport by MPI's messages. Requests are tested with PMPI calls, since a wrapper would make
 * progress under the lock. */
#ifndef MFUT_RPC_TRANSPORT_MPI_TRANSPORT_H
#define MFUT_RPC_TRANSPORT_MPI_TRANSPORT_H

#include "rpc/transport/transport.h"

#include <mpi.h>

enum { PACKET_TAG = 0, RECEIVES = 8 };

struct mpi_transport {
    struct transport transport;
    struct network *network; /* for its flags and counts */
    MPI_Comm comm;

    /* A ring of receives. MPI matches them in the order posted, so only the oldest is tested. */
    MPI_Request receives[RECEIVES];
    unsigned oldest, posted;
    struct received_packet arrived; /* in the oldest; its bytes are NULL until then */

    struct send *reserved;
    struct list spare, refused;
    size_t spare_count;
    MPI_Request *requests; /* each of the same place in `sends` */
    struct send **sends;
    int send_count, send_capacity, next_to_reap;

    _Alignas(max_align_t) unsigned char buffers[RECEIVES][PACKET_CAPACITY];
};

/* The transport is zero before, and the communicator returns its errors. */
void mfi_mpi_transport_open(struct mpi_transport *transport, struct network *network,
                            MPI_Comm comm);

static inline bool mpi_transport_is_sending(const struct mpi_transport *transport)
{
    return transport->send_count > 0 || transport->refused.first;
}

/* Moves the sends on. */
void mfi_mpi_transport_progress(struct mpi_transport *transport);

void mfi_mpi_transport_close(struct mpi_transport *transport);

#endif
