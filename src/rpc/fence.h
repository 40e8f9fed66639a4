/* Pending fences, and which ranks the first of them lacks. termination.h finds out when that ends.
 *
 * A collective does not tell who has yet to join it. So a rank whose fence takes long reports to
 * rank 0, which tells those that have reported who has not. Functions here are called under the
 * endpoint's lock. */
#ifndef MFUT_RPC_FENCE_H
#define MFUT_RPC_FENCE_H

#include "rpc/posting.h"

/* Does that reporting, while a fence is pending. */
void mfi_fence_report(mfut_rpc *rpc);

/* Handles FRAME_IN_FENCE and FRAME_FENCE_LACKS. */
void mfi_fence_hear(mfut_rpc *rpc, struct peer *peer, const struct frame *frame);

/* A wave has shown that all ranks are in the first fence. */
void mfi_fence_note_all_in(mfut_rpc *rpc);

/* Ends the first fence. With `ends_phase`, all ranks do so, and have handled all of that. */
void mfi_fence_end(mfut_rpc *rpc, struct outcome outcome, bool ends_phase);

#endif
