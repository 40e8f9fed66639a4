/* Finding out that all ranks are quiet, by counting in waves. All of it is under the endpoint's
 * lock. */
#ifndef MFUT_RPC_TERMINATION_H
#define MFUT_RPC_TERMINATION_H

#include "rpc/endpoint.h"

/* Whether this rank has anything to do, or to wait for. */
bool mfi_rpc_is_busy(const mfut_rpc *rpc);

/* Joins the next wave, or looks at the one under way. Tells whether that has ended. */
bool mfi_termination_poll(mfut_rpc *rpc);

/* For a closed endpoint. */
void mfi_termination_close(mfut_rpc *rpc);

#endif
