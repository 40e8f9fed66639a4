/* Going on with the messages that are complete, and running their handlers. */
#ifndef MFUT_RPC_SERVE_H
#define MFUT_RPC_SERVE_H

#include "rpc/endpoint.h"

/* Under the lock, which it gives up for each handler. The endpoint may have closed when it returns.
 */
void mfi_serve(mfut_rpc *rpc, struct dispatch_frame *deferral);

/* Under the lock of a closed endpoint: has those that are left fail. */
void mfi_serve_close(mfut_rpc *rpc);

#endif
