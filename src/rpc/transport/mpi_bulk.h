/* Bulk transfers over MPI, to any rank. A transfer goes in pieces. That keeps counts within an int,
 * and lets a receiver that has no room for the whole take the pieces one by one and throw them
 * away. */
#ifndef MFUT_RPC_TRANSPORT_MPI_BULK_H
#define MFUT_RPC_TRANSPORT_MPI_BULK_H

#include "rpc/transport/transport.h"

#include <mpi.h>

enum { LAST_TAG = 32767 }; /* what every MPI allows; transfers use those from 1 */

#define PIECE ((size_t)32 << 20)

struct mpi_bulk {
    struct network *network; /* which gets the finished transfers */
    MPI_Comm comm;
    struct list under_way;
    unsigned last_tag;
};

/* False, with nothing begun, if there is no memory. */
bool mfi_bulk_start(struct mpi_bulk *bulk, struct transfer *transfer);
bool mfi_bulk_progress(struct mpi_bulk *bulk);
void mfi_bulk_close(struct mpi_bulk *bulk);

#endif
