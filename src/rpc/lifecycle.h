/* An endpoint's life: opening, being polled, draining and closing. */
#ifndef MFUT_RPC_LIFECYCLE_H
#define MFUT_RPC_LIFECYCLE_H

#include "rpc/endpoint.h"

/* Takes over the network and the roster's lists, unless it gives NULL for lack of memory. */
mfut_rpc *mfi_rpc_open(struct network *network, const struct roster *roster);
void mfi_rpc_begin_serving(mfut_rpc *rpc);

/* Starts shutdown's waves. `done` is an unpublished future, and ends when all is quiet. */
void mfi_rpc_begin_shutdown(mfut_rpc *rpc, mfut_future *done, mfut_future **handle);

/* Lets go of everything. `stats` may be NULL. */
void mfi_rpc_close(mfut_rpc *rpc, mfut_rpc_stats *stats);

#endif
