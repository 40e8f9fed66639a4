/* Remote calls, remote references and posts over the application's MPI. The conventions of <mfut.h>
 * hold.
 *
 * A rank serves calls whenever it makes progress. Calls that send count as MPI calls, so under
 * MPI_THREAD_SINGLE and MPI_THREAD_FUNNELED they give MFUT_ERR_THREAD on any thread but MPI's main
 * one. So do the collective calls under MPI_THREAD_SERIALIZED too. Any thread may post, set
 * results, and create, retain, release and inspect references. */
#ifndef MFUT_RPC_H
#define MFUT_RPC_H

#include <mfut.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The longest name of a function, a mailbox or a worker; the most references in one message; and
 * the most bytes of one post. */
#define MFUT_RPC_MAX_NAME 255
#define MFUT_RPC_MAX_RREFS 262144
#define MFUT_RPC_MAX_ITEM 1073741824

/* One rank's end of a group that can call each other. Any number can exist side by side. */
typedef struct mfut_rpc mfut_rpc;

/* A handle of a value that lives on one rank, its owner. It belongs to one mfut_rpc. The owner lets
 * go of the value exactly once: never while any rank holds a reference or one is in flight, and
 * promptly after. */
typedef struct mfut_rref mfut_rref;

/* Arguments, or a result. Bytes that the library hands out are aligned for any type. */
typedef struct {
    const void *data;
    size_t size;
    mfut_rref *const *rrefs;
    size_t rref_count;
} mfut_rpc_message;

/* Made by the library, and valid until the handler's result has ended. args is never NULL. Retain a
 * reference from it to keep that for longer. Later releases may add members at its end. */
typedef struct {
    mfut_rpc *rpc;
    const mfut_rpc_message *args;
    int source;
} mfut_rpc_call;

/* Ends result as a then function does. If it links result, the reply goes out when that ends, and
 * no thread is held meanwhile. It runs at most once for a call. The result's value may point into
 * the argument bytes, which then live as long as it does. An error reaches the caller with its
 * code, and with its message plus the rank and function. */
typedef int mfut_rpc_handler_fn(const mfut_rpc_call *call, mfut_future *result, void *arg);

typedef struct {
    size_t struct_size;
    const char *name;   /* of this rank, for mfut_rpc_rank_of; default "worker" and its rank */
    double timeout;     /* of this rank's calls, in seconds; default 60 */
    size_t max_message; /* the most bytes that this rank sends or takes in one; default 16 GiB */
    /* The most that this rank holds, beyond one message, of calls whose handlers have not begun.
     * The rest wait at their callers. Default 64 MiB. */
    size_t max_queued_bytes;
} mfut_rpc_options;

/** Create this rank's end of a group. Collective.
 *
 * It works on a private duplicate of comm, and drives progress while it waits for the others. If it
 * fails on one rank it fails on all, unless that rank may not call MPI at all. Ranks on one node
 * talk through shared memory, except those that have MFUT_RPC_SHM=off in their environment.
 *
 * Errors: MFUT_ERR_ARG for bad options or a bad MFUT_RPC_SHM, a name used twice, or a null or
 * inter-communicator; MFUT_ERR_STATE if ranks have different versions of the wire format;
 * MFUT_ERR_MPI. */
MFUT_API int mfut_rpc_create(MPI_Comm comm, const mfut_rpc_options *options, mfut_rpc **rpc);

/** Give a function a name that other ranks can call.
 *
 * fn runs as a callback does or, if pool is not NULL, on that pool; calls that come after
 * mfut_pool_destroy get threads of their own. The name is copied. A function registered after
 * mfut_rpc_start serves the calls that arrive later.
 *
 * Errors: MFUT_ERR_ARG for an empty or overlong name; MFUT_ERR_ALREADY_SET for one that is taken.
 */
MFUT_API int mfut_rpc_register(mfut_rpc *rpc, const char *function, mfut_rpc_handler_fn *fn,
                               void *arg, mfut_pool *pool);

/** Begin serving and calling. Collective.
 *
 * Errors: MFUT_ERR_ARG on all ranks if they have opened different mailboxes, after which it may be
 * called again; MFUT_ERR_STATE if it has succeeded before; MFUT_ERR_MPI. */
MFUT_API int mfut_rpc_start(mfut_rpc *rpc);

/** Serve until all ranks are quiet, and free rpc. Collective.
 *
 * Quiet means that no post, no call, nested or timed out, and no protocol message is left on any
 * rank; so every handler's result, and every value that was fetched, must end. Values that are
 * still referenced are then let go. Their handles give MFUT_ERR_STATE from then on, and must still
 * be released.
 *
 * mfut_finalize closes an rpc that was not shut down, once this rank's own calls have been
 * answered, or no answer has come for 3 seconds.
 *
 * Errors: MFUT_ERR_STATE from a callback or a task; MFUT_ERR_MPI, or the failure of a mailbox's
 * function that no fence has reported, after either of which rpc is freed too. */
MFUT_API int mfut_rpc_shutdown(mfut_rpc *rpc);

/** Find the rank that has a name.
 *
 * Errors: MFUT_ERR_NOT_FOUND. */
MFUT_API int mfut_rpc_rank_of(const mfut_rpc *rpc, const char *worker, int *rank);

/** Give the name of a rank.
 *
 * It is borrowed from rpc, until that is shut down.
 *
 * Errors: MFUT_ERR_ARG for a rank out of range. */
MFUT_API int mfut_rpc_name_of(const mfut_rpc *rpc, int rank, const char **worker);

enum {
    /* The argument bytes are lent, not copied: leave them alone until the reply has ended. A
     * timeout or a cancel then ends the reply only when they have been sent, unless the call has
     * not left. */
    MFUT_RPC_BORROW = 1,
    /* The call may wait, to share a message, for the next call without this flag or the next
     * progress. */
    MFUT_RPC_MORE = 2
};

typedef struct {
    size_t struct_size;
    double timeout; /* in seconds; default the rpc's */
    uint64_t flags;
} mfut_rpc_call_options;

/** Call a function on a rank, and get the future of its reply.
 *
 * args may be NULL, and rank may be the caller's own. The call is on its way when this returns,
 * unless MFUT_RPC_MORE lets it wait or the callee has no room for it yet; it then leaves as this
 * rank makes progress. Calls may overtake others. Read the reply with mfut_value, mfut_get or
 * mfut_rpc_result. A call that times out or is cancelled before it has left is dropped. After that,
 * only the caller's future ends: the function may still run. A timeout counts only the time in
 * which this rank makes progress.
 *
 * The reply fails with MFUT_ERR_NOT_FOUND for an unknown function, MFUT_ERR_TIMEOUT,
 * MFUT_ERR_LIMIT for a result over max_message, or MFUT_ERR_TYPE for one that is a local object.
 *
 * Errors: MFUT_ERR_ARG for a rank out of range, a bad name, or a reference of another rpc;
 * MFUT_ERR_LIMIT for arguments over either rank's max_message, or over MFUT_RPC_MAX_RREFS;
 * MFUT_ERR_STATE before mfut_rpc_start. */
MFUT_API int mfut_rpc_async(mfut_rpc *rpc, int rank, const char *function,
                            const mfut_rpc_message *args, const mfut_rpc_call_options *options,
                            mfut_future **reply);

/** Call a function on a rank, and wait for its reply.
 *
 * This is mfut_rpc_async and mfut_wait. If the reply has failed, its code is returned, its message
 * is mfut_last_error(), and *reply is NULL. */
MFUT_API int mfut_rpc_sync(mfut_rpc *rpc, int rank, const char *function,
                           const mfut_rpc_message *args, const mfut_rpc_call_options *options,
                           mfut_future **reply);

/** Call a function on a rank, and leave its result there.
 *
 * The reference can be used and passed on at once. The function's errors, MFUT_ERR_NOT_FOUND
 * included, become the value's. The timeout applies to each mfut_rref_to_here on this handle. rref
 * may be NULL, for a call whose result nobody wants.
 *
 * Errors: MFUT_ERR_ARG for MFUT_RPC_BORROW; others as for mfut_rpc_async. */
MFUT_API int mfut_rpc_remote(mfut_rpc *rpc, int rank, const char *function,
                             const mfut_rpc_message *args, const mfut_rpc_call_options *options,
                             mfut_rref **rref);

/** End a future with bytes and references.
 *
 * The bytes are copied and the references retained. NULL is an empty message. To send large bytes
 * without a copy, use mfut_set_result_owned. Errors are as for mfut_set_result. */
MFUT_API int mfut_rpc_set_result(mfut_future *result, const mfut_rpc_message *message);

/** Look at the bytes and references that a future ended with.
 *
 * They are borrowed from reply. Returns its code; other errors are as for mfut_value. */
MFUT_API int mfut_rpc_result(const mfut_future *reply, mfut_rpc_message *message);

/** Make a reference, owned by this rank, to the value of a future.
 *
 * The future may still be pending, and may end with a local object. The reference does not keep an
 * unset promise from being abandoned. */
MFUT_API int mfut_rref_create(mfut_rpc *rpc, mfut_future *value, mfut_rref **rref);

/** Take one more reference to a handle.
 *
 * Returns rref, which may be NULL. */
MFUT_API mfut_rref *mfut_rref_retain(mfut_rref *rref);

/** Give up one reference to a handle.
 *
 * NULL does nothing. It may be called after mfut_rpc_shutdown and mfut_finalize. */
MFUT_API void mfut_rref_release(mfut_rref *rref);

/** Give the rank that owns a reference's value.
 *
 * NULL gives MFUT_ERR_ARG, which is negative. */
MFUT_API int mfut_rref_owner(const mfut_rref *rref);

/** Tell whether the owner is known to have heard of this handle.
 *
 * That is true from the start of every handle but one from mfut_rpc_remote. NULL gives false. */
MFUT_API bool mfut_rref_confirmed(const mfut_rref *rref);

/** Fetch a copy of a reference's value, once that exists.
 *
 * The future fails as the value did, or with MFUT_ERR_TYPE if that is a local object, or as the
 * reply of a call can.
 *
 * Errors: MFUT_ERR_STATE before mfut_rpc_start or after mfut_rpc_shutdown. */
MFUT_API int mfut_rref_to_here(mfut_rref *rref, mfut_future **value);

/** Get a future that ends as a reference's value does, without fetching that.
 *
 * It has no value, also if the reference's is a local object, and no timeout.
 *
 * Errors: as for mfut_rref_to_here. */
MFUT_API int mfut_rref_ready(mfut_rref *rref, mfut_future **f);

/** On the owner, get the future that is a reference's value.
 *
 * Errors: MFUT_ERR_STATE on another rank, or after mfut_rpc_shutdown. */
MFUT_API int mfut_rref_local(mfut_rref *rref, mfut_future **value);

/* Where posts go: a function with one name on all ranks. It lasts until its rpc is shut down. */
typedef struct mfut_rpc_mailbox mfut_rpc_mailbox;

/* Runs once for each post, as a callback does, and never beside another such function of its rpc.
 * The item is valid until it returns, and is aligned for any type of its size, up to max_align_t.
 * It may post and call. A code other than 0 fails the next fence on every rank, with the last
 * error's message if that has the same code; later items are still handled. */
typedef int mfut_rpc_item_fn(const void *item, size_t size, int source, void *arg);

/** Open a mailbox for posts.
 *
 * Every rank opens the same ones before mfut_rpc_start, in any order. The name is copied. mailbox
 * may be NULL on a rank that does not post.
 *
 * Errors: MFUT_ERR_ARG for an empty or overlong name; MFUT_ERR_ALREADY_SET for one that is taken;
 * MFUT_ERR_STATE after mfut_rpc_start. */
MFUT_API int mfut_rpc_open_mailbox(mfut_rpc *rpc, const char *name, mfut_rpc_item_fn *fn, void *arg,
                                   mfut_rpc_mailbox **mailbox);

/** Send an item one way, for a mailbox's function on a rank.
 *
 * The item is copied, and may be empty. rank may be the caller's own. Posts to one rank keep their
 * order. They travel packed, and leave at the latest when this rank next waits or makes progress.
 * With too much under way the call drives progress until there is room, and so may run callbacks;
 * on a thread that cannot drive, it waits for one that does. In a callback or a handler it never
 * waits.
 *
 * Errors: MFUT_ERR_ARG for a rank out of range; MFUT_ERR_LIMIT for an item over MFUT_RPC_MAX_ITEM
 * or either rank's max_message; MFUT_ERR_STATE before mfut_rpc_start, or outside callbacks and
 * tasks while a fence is pending. */
MFUT_API int mfut_rpc_post(mfut_rpc_mailbox *mailbox, int rank, const void *item, size_t size);

/** End a phase of posts and calls. Collective, but it does not block.
 *
 * The future ends when every post and call that any rank made before its own fence has been
 * handled, with all that their handlers and the callbacks of their replies sent in turn. A
 * callback's post that comes too late for that belongs to the next phase. This rank handles no post
 * of the next phase until it posts outside a call's handler, fences, resumes or shuts down; it
 * serves calls meanwhile. Several fences end in the order made. A fence cannot be cancelled.
 *
 * The future fails on every rank if a mailbox's function has failed on any, with the first such
 * failure of the lowest rank; with MFUT_ERR_STATE if a rank shuts down instead; or with
 * MFUT_ERR_MPI.
 *
 * Errors: MFUT_ERR_STATE before mfut_rpc_start or during mfut_rpc_shutdown. */
MFUT_API int mfut_rpc_fence(mfut_rpc *rpc, mfut_future **f);

/** After a fence has ended, let this rank handle the posts of the next phase.
 *
 * It is for a rank that will not post or fence soon. At any other time it does nothing.
 *
 * Errors: MFUT_ERR_STATE before mfut_rpc_start. */
MFUT_API int mfut_rpc_resume(mfut_rpc *rpc);

/* Of this rank. Fetches count as calls. */
typedef struct {
    size_t struct_size;
    size_t calls_made, calls_served;
    size_t calls_pending;              /* made, and not yet answered */
    size_t bytes_sent, bytes_received; /* of arguments and results */
    size_t retries;                    /* of sends that failed */
    size_t timeouts;
    size_t malformed;       /* messages that were refused */
    size_t peers;           /* ranks that this one has talked with */
    size_t owned_values;    /* alive here */
    size_t forks;           /* handles of those on other ranks */
    size_t handles;         /* held here, of other ranks' values */
    size_t pending_handles; /* not yet confirmed, or kept alive for one that was passed on */
    size_t values_let_go, handles_let_go; /* by shutdown, while still referenced */
    size_t calls_dropped;                 /* unrun, after a timeout or a cancel */
    size_t ranks_in_shared_memory;        /* other ranks that this one reaches without messages */
    size_t posts_made, posts_handled;
    size_t post_bytes_unsent;    /* of the buffers that hold this rank's */
    size_t post_bytes_unhandled; /* of those that have come, for this phase or the next */
    size_t fences;               /* phases that have ended */
    size_t waves;                /* of counting, for fences and shutdown */
    /* The lowest rank that a pending fence still lacks, or -1. It is known after a fence has been
     * pending for 0.3 s or so. */
    int64_t fence_lacks;
} mfut_rpc_stats;

/** Read an rpc's counters.
 *
 * Set stats->struct_size first. */
MFUT_API int mfut_rpc_get_stats(mfut_rpc *rpc, mfut_rpc_stats *stats);

/** Shut an rpc down, and get its last counters. Collective.
 *
 * This is mfut_rpc_shutdown, which other ranks may call instead. Set stats->struct_size first. */
MFUT_API int mfut_rpc_shutdown_with_stats(mfut_rpc *rpc, mfut_rpc_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
