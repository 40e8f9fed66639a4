/* Sending posts.
 *
 * Each rank that is being posted to has an open buffer, which becomes one frame. It is sealed when
 * it is full, or when a poll finds that it could leave. It leaves once the peer's window allows,
 * which is how much that one may have of ours and not have handled. All buffers come from one
 * budget. Functions here are called under the endpoint's lock. */
#ifndef MFUT_RPC_POSTING_H
#define MFUT_RPC_POSTING_H

#include "rpc/post_slot.h"

enum { POST_BUDGET = 4 << 20 };

/* For an endpoint that begins to serve. */
void mfi_posting_start(mfut_rpc *rpc);

/* An empty buffer, which counts against the budget; or NULL if there is no memory. */
struct packet *mfi_posting_new_buffer(mfut_rpc *rpc, int rank, size_t capacity);

/* Takes the buffer out of a slot, with its frame complete but for the header. */
struct packet *mfi_posting_take_buffer(mfut_rpc *rpc, struct post_slot *slot);

/* Has such a buffer leave when it can. The second does so with the peer's open one. */
void mfi_posting_queue(mfut_rpc *rpc, struct peer *peer, struct packet *buffer);
void mfi_posting_seal(mfut_rpc *rpc, struct peer *peer);

/* For a budget that is short. */
void mfi_posting_send_fullest(mfut_rpc *rpc);

/* Has the next post to each rank look at the endpoint's state again. */
void mfi_posting_note_change(mfut_rpc *rpc);

/* Hands the channel every buffer that can leave. */
void mfi_posting_flush(mfut_rpc *rpc);

/* Ends a freeze, with the buffers that were sealed meanwhile. */
void mfi_posting_thaw(mfut_rpc *rpc);

/* Handles FRAME_POST_CREDIT. */
void mfi_posting_take_credit(mfut_rpc *rpc, struct peer *peer, uint64_t credit);

/* Those in open buffers, which the statistics do not have yet. */
size_t mfi_posting_open_items(mfut_rpc *rpc);

/* For finalizing: asks the peers to acknowledge what no fence has followed, and gives how many
 * bytes are not known to have been handled. */
size_t mfi_posting_drain(mfut_rpc *rpc);

/* Fails the posts that wait for room, and later ones. */
void mfi_posting_give_up(mfut_rpc *rpc);

/* Drops the buffers. */
void mfi_posting_close(mfut_rpc *rpc);

#endif
