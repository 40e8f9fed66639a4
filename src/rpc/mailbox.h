/* Mailboxes, and the posts that have come for them. Their functions get the frames in the order of
 * arrival, on one thread at a time. Functions here are called under the endpoint's lock. */
#ifndef MFUT_RPC_MAILBOX_H
#define MFUT_RPC_MAILBOX_H

#include "rpc/endpoint.h"

/* It outlasts shutdown, until its endpoint is used again, so that a late post is refused. */
struct mfut_rpc_mailbox {
    struct post_slot *slots; /* the endpoint's */
    _Atomic unsigned ranks; /* 0 unless the endpoint is serving; its store publishes the next two */
    uint32_t index;
    size_t small_item; /* no rank refuses one of this size */
    mfut_rpc *rpc;
    mfut_rpc_item_fn *fn;
    void *arg;
    char name[];
};

/* What a frame of posts takes of its receiver's memory, and so of its sender's window. */
static inline size_t cost_of_posts(size_t size)
{
    enum { EACH_FRAME = 64 };
    return EACH_FRAME + size;
}

/* Under the lock, for a name that is not taken. NULL if there is no memory. */
mfut_rpc_mailbox *mfi_mailbox_add(mfut_rpc *rpc, const char *name, size_t size);

/* The mailbox with this name, or NULL. */
mfut_rpc_mailbox *mfi_mailbox_named(const mfut_rpc *rpc, const char *name);

/* Handles FRAME_POSTS. False if there is no memory. */
bool mfi_mailboxes_receive(mfut_rpc *rpc, struct peer *peer, const struct frame *frame);

/* Lets the posts of the current phase be handled. */
void mfi_mailboxes_resume(mfut_rpc *rpc);

static inline bool mailboxes_are_paused(const mfut_rpc *rpc)
{
    return rpc->mailboxes.open_phase < rpc->fences.phase;
}

/* Runs the functions of some posts, without the lock. The endpoint may have closed when it returns.
 * Tells whether there were any. */
bool mfi_mailboxes_handle(mfut_rpc *rpc, struct dispatch_frame *deferral);

/* Acknowledges all that has been handled, for a rank that may close next. */
void mfi_mailboxes_acknowledge(mfut_rpc *rpc);

void mfi_mailboxes_forget_failure(mfut_rpc *rpc);

/* The first refuses further posts, and drops those that have come. The second is for an endpoint
 * that is used again. */
void mfi_mailboxes_close(mfut_rpc *rpc);
void mfi_mailboxes_free(mfut_rpc *rpc);

#endif
