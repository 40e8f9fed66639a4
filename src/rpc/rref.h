/* References as the application sees them, and the values behind those that this rank owns. */
#ifndef MFUT_RPC_RREF_H
#define MFUT_RPC_RREF_H

#include "rpc/endpoint.h"

/* Under the lock: the future that an owned reference stands for, made on first need. NULL with no
 * memory. */
mfut_future *mfi_rref_content(mfut_rref *rref);

extern const struct protocol_host mfi_rref_host;

#endif
