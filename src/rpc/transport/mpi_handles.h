/* The windows and communicators of rpcs. An rpc that closes without a shutdown cannot free its own:
 * that is collective, and packets may still come. MPI_Finalize frees what is left. */
#ifndef MFUT_RPC_TRANSPORT_MPI_HANDLES_H
#define MFUT_RPC_TRANSPORT_MPI_HANDLES_H

#include <mpi.h>
#include <stdint.h>

struct window {
    struct window *next;
    int64_t made_at; /* the same on all its ranks */
    MPI_Win handle;
};

/* The window comes from malloc. Freeing it is collective and blocking. */
void mfi_window_remember(struct window *window);
void mfi_window_free(struct window *window);

/* A communicator can be freed even if it has not been remembered. */
void mfi_comm_remember(MPI_Comm comm);
void mfi_comm_free(MPI_Comm comm);

#endif
