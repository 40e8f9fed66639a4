#include "rpc/transport/mpi_network.h"

#include "intercept/bind.h"

#include <mfut/runtime.h>
#include <stdlib.h>

static void find_route(struct network *base, struct route *route)
{
    struct mpi_network *network = mpi_network_of(base);
    struct ring *ring = route->rank == network->rings.rank
                            ? network->rings.own
                            : mfi_node_ring_of(&network->node, route->rank);
    route->transport = ring ? &network->rings.transport : &network->messages.transport;
    route->ring = ring;
}

static bool start_transfer(struct network *base, struct transfer *transfer)
{
    return mfi_bulk_start(&mpi_network_of(base)->bulk, transfer);
}

static bool progress(struct network *base)
{
    struct mpi_network *network = mpi_network_of(base);
    mfi_mpi_transport_progress(&network->messages);
    bool active = mfi_bulk_progress(&network->bulk);
    base->needs_progress =
        network->bulk.under_way.first || mpi_transport_is_sending(&network->messages);
    return active;
}

static void start_wave(struct network *base, int count, enum wave_operation operation)
{
    struct mpi_network *network = mpi_network_of(base);
    network->wave_failed = PMPI_Iallreduce(MPI_IN_PLACE, base->wave, count, MPI_INT64_T,
                                           operation == WAVE_SUM ? MPI_SUM : MPI_MAX, network->comm,
                                           &network->wave) != MPI_SUCCESS;
}

static int test_wave(struct network *base)
{
    struct mpi_network *network = mpi_network_of(base);
    int done = 0;
    if (network->wave_failed || PMPI_Test(&network->wave, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return MFUT_ERR_MPI;
    return done ? 0 : MFUT_ERR_PENDING;
}

static void close_network(struct network *base)
{
    struct mpi_network *network = mpi_network_of(base);
    mfi_mpi_transport_close(&network->messages);
    mfi_bulk_close(&network->bulk);
    if (network->frees_comm)
        mfi_comm_free(network->comm);
}

static void dispose(struct network *base)
{
    struct mpi_network *network = mpi_network_of(base);
    mfi_node_rings_forget(&network->node);
    free(network->private_ring);
    if (network->wave == MPI_REQUEST_NULL) /* a wave cannot be cancelled, and writes into it */
        free(network);
}

__attribute__((constructor)) static void reach_mpi_directly(void)
{
    mfi_bind_again();
}

struct mpi_network *mfi_mpi_network_create(MPI_Comm comm)
{
    static const struct network_type type = {find_route, start_transfer, progress, start_wave,
                                             test_wave,  close_network,  dispose};
    struct mpi_network *network = calloc(1, sizeof *network);
    char *memory = network ? calloc(1, sizeof(struct ring) + _Alignof(struct ring)) : NULL;
    if (!memory) {
        free(network);
        return NULL;
    }
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    network->network = (struct network){
        .type = &type,
        .transports = {&network->rings.transport, size > 1 ? &network->messages.transport : NULL}};
    network->comm = comm;
    network->wave = MPI_REQUEST_NULL;
    network->private_ring = memory;
    network->bulk = (struct mpi_bulk){.network = &network->network, .comm = comm};
    mfi_ring_transport_open(&network->rings, rank,
                            (void *)(memory + -(uintptr_t)memory % _Alignof(struct ring)));
    mfi_mpi_transport_open(&network->messages, &network->network, comm);
    return network;
}

void mfi_mpi_network_share_memory(struct mpi_network *network, bool wanted)
{
    int size = 0;
    network->has_tried_sharing = true;
    mfi_node_rings_create(&network->node, network->comm, wanted);
    if (network->node.count == 0)
        return;
    free(network->private_ring);
    network->private_ring = NULL;
    network->rings.own = mfi_node_ring_of(&network->node, network->rings.rank);
    network->network.ranks_in_shared_memory = (size_t)network->node.count - 1;
    PMPI_Comm_size(network->comm, &size);
    if (network->node.count == size)
        network->network.transports[1] = NULL;
}
