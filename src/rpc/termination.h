/* Finding out that a fence's phase is over, or that all ranks are quiet for shutdown, by counting
 * in waves. All of it is under the endpoint's lock. */
#ifndef MFUT_RPC_TERMINATION_H
#define MFUT_RPC_TERMINATION_H

#include "rpc/endpoint.h"

/* Whether this rank has anything to do, or to wait for. */
bool mfi_rpc_is_busy(const mfut_rpc *rpc);

HOT_INLINE bool termination_is_awaited(const mfut_rpc *rpc)
{
    return (uintptr_t)rpc->termination.done | (uintptr_t)rpc->fences.pending.first;
}

/* Joins the next wave, or looks at the one under way. Tells whether that has ended. */
bool mfi_termination_poll(mfut_rpc *rpc);

/* Fails all fences, and a shutdown. No wave may follow. */
void mfi_termination_abandon(mfut_rpc *rpc, int code, const char *why);

#endif
