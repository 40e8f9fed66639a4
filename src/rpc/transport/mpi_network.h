/* The network of an MPI job: rings where ranks share memory, and messages elsewhere. */
#ifndef MFUT_RPC_TRANSPORT_MPI_NETWORK_H
#define MFUT_RPC_TRANSPORT_MPI_NETWORK_H

#include "rpc/transport/mpi_bulk.h"
#include "rpc/transport/mpi_transport.h"
#include "rpc/transport/node_rings.h"
#include "rpc/transport/ring_transport.h"

struct mpi_network {
    struct network network;
    MPI_Comm comm;
    bool frees_comm; /* closing may, since nobody has sent on it */
    bool has_tried_sharing;
    MPI_Request wave;
    bool wave_failed;
    void *private_ring; /* the memory of this rank's, if it shares none */
    struct node_rings node;
    struct ring_transport rings;
    struct mpi_bulk bulk;
    struct mpi_transport messages;
};

/* The communicator must return its errors. NULL if there is no memory. */
struct mpi_network *mfi_mpi_network_create(MPI_Comm comm);

/* Collective and blocking, before anything is sent. */
void mfi_mpi_network_share_memory(struct mpi_network *network, bool wanted);

static inline struct mpi_network *mpi_network_of(struct network *network)
{
    return container_of(network, struct mpi_network, network);
}

#endif
