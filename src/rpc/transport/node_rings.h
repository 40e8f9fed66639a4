/* The rings of the ranks that share a node, in a window of MPI's. */
#ifndef MFUT_RPC_TRANSPORT_NODE_RINGS_H
#define MFUT_RPC_TRANSPORT_NODE_RINGS_H

#include "rpc/transport/mpi_handles.h"
#include "rpc/transport/ring.h"

#include <mpi.h>

struct node_rings {
    struct window *window; /* NULL if there are no rings */
    int count;
    int *ranks; /* in the group, ascending */
    struct ring **rings;
};

/* Collective and blocking, on a communicator that returns its errors. Ranks that do not want shared
 * memory get no rings, and nor does any rank of a node on which one could not reserve its own. */
void mfi_node_rings_create(struct node_rings *node, MPI_Comm comm, bool wanted);

/* NULL for a rank that has none here. */
struct ring *mfi_node_ring_of(const struct node_rings *node, int rank);

/* Leaves the window, since freeing that is collective. */
void mfi_node_rings_forget(struct node_rings *node);

#endif
