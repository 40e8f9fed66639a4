/* Making calls and fetches: checking what the caller asks for, and sending it. */
#include "base/options.h"
#include "future/closing.h"
#include "rpc/call.h"

#include <math.h>

/* What the caller asked for. */
struct call_arguments {
    const char *call; /* the public function, for messages */
    enum frame_kind kind;
    int rank;
    const char *function;
    const mfut_rpc_message *args;
    uint64_t flags;
    double timeout; /* 0 for the rpc's */
    mfut_rref *fetched;
};

static const mfut_rpc_message no_arguments = {.data = ""};

static int read_options(struct call_arguments *asked, const mfut_rpc_call_options *given)
{
    uint64_t allowed = MFUT_RPC_MORE | (asked->kind == FRAME_CALL ? MFUT_RPC_BORROW : 0);
    mfut_rpc_call_options options;
    if (unlikely(given->struct_size != sizeof *given)) {
        int code = mfi_read_options(asked->call, given, &options, sizeof options);
        if (code)
            return code;
        given = &options;
    }
    if (unlikely(given->flags & ~allowed))
        return fail(MFUT_ERR_ARG, "%s: flags 0x%" PRIx64 " are unknown or not allowed; give %s",
                    asked->call, given->flags & ~allowed,
                    allowed & MFUT_RPC_BORROW
                        ? "0, MFUT_RPC_BORROW or MFUT_RPC_MORE"
                        : "0 or MFUT_RPC_MORE, as no reply would end the loan of MFUT_RPC_BORROW");
    asked->flags = given->flags;
    asked->timeout = given->timeout;
    return check_seconds(asked->call, given->timeout);
}

/* What can be checked without the lock. */
HOT_INLINE int read_arguments(struct call_arguments *asked, const mfut_rpc *rpc,
                              const mfut_rpc_call_options *options)
{
    if (unlikely(!rpc || !asked->function))
        return fail_null(asked->call, rpc ? "the function's name" : "the rpc");
    if (!asked->args)
        asked->args = &no_arguments;
    int code = options ? read_options(asked, options) : 0;
    return code ? code : check_may_start_mpi(asked->call);
}

/* A call that is refused makes no peer. */
static NOINLINE int find_target(mfut_rpc *rpc, const char *call, int rank, const char *function,
                                const mfut_rpc_message *args, struct target **target)
{
    size_t size = 0;
    int code = function ? mfi_rpc_check_name(call, "the function's name", function, &size) : 0;
    if (!code)
        code = rpc_check_rank(call, rpc, rank);
    if (!code)
        code = mfi_rpc_check_message(call, rpc, rank, args);
    if (code)
        return code;
    *target = mfi_target_find(&rpc->channel, rank, function ? function : "", size);
    return *target ? 0 : fail_nomem(call);
}

/* Under the lock. Gives a use of the target, unless it fails. */
HOT_INLINE int check_arguments(mfut_rpc *rpc, struct call_arguments *asked, struct target **target)
{
    int code = rpc_check_state(asked->call, rpc, ENDPOINT_SERVING);
    if (code)
        return code;
    *target =
        asked->function ? target_find_last(&rpc->channel, asked->rank, asked->function) : NULL;
    if (!*target &&
        (code = find_target(rpc, asked->call, asked->rank, asked->function, asked->args, target)))
        return code;
    if (!(asked->timeout > 0))
        asked->timeout = rpc->roster.timeout;
    code = rpc_check_message(asked->call, rpc, (*target)->peer, asked->args);
    if (!code && unlikely((*target)->peer->is_given_up))
        code = fail(MFUT_ERR_STATE,
                    "%s: mfut_finalize has given up on rank %d, which stopped answering",
                    asked->call, asked->rank);
    if (unlikely(code))
        target_release(&rpc->channel, *target);
    return code;
}

/* Sends the call, or else gives it as it waits in its lane. False if there is no memory. */
HOT_INLINE bool send_or_queue(mfut_rpc *rpc, const struct call_arguments *asked,
                              struct target *target, uint64_t number, struct outgoing **queued)
{
    const mfut_rpc_message *args = asked->args;
    struct frame frame;
    frame.kind = asked->kind;
    frame.parts = 0;
    frame.number = number;
    frame_set_body(&frame, args->data, args->size, args->rref_count);
    frame_set_target(&frame, target);
    if (asked->fetched) {
        frame.parts |= PART_IDS;
        frame.value = frame.fork = asked->fetched->value;
    }
    *queued = NULL;
    if (likely(!(asked->flags & MFUT_RPC_MORE)) &&
        outbox_send_call(&rpc->channel, target->peer, &frame, args->rrefs))
        return true;
    struct sender sender = {asked->kind == FRAME_REMOTE ? NULL : mfi_call_let_go,
                            .index = (size_t)number, .lends = asked->flags & MFUT_RPC_BORROW};
    *queued = mfi_outbox_add(&rpc->channel, target->peer, target, &frame, args->rrefs, &sender);
    return *queued != NULL;
}

/* A long run of calls goes in batches, so that the callee works on one while the next is made. */
HOT_INLINE void finish_call(mfut_rpc *rpc, const struct call_arguments *asked, struct peer *peer)
{
    enum { BATCH = 8 };
    rpc->stats.calls_made++;
    if (unlikely(rpc->draining.last_look) && mfi_running_generation() > rpc->draining.generation)
        rpc->draining.generation = mfi_running_generation();
    bool may_wait = asked->flags & MFUT_RPC_MORE;
    if (may_wait ? ++peer->held_back == BATCH : unlikely(peer->listed_in))
        mfi_outbox_flush_peer(&rpc->channel, peer);
    if (!may_wait)
        outbox_flush_news(&rpc->channel);
}

/* The call is sent before its slot and its future are filled in, which its answer cannot overtake.
 */
HOT_INLINE int start_call(mfut_rpc *rpc, struct call_arguments *asked,
                          const struct producer_type *type, mfut_future **handle)
{
    struct calls *calls = &rpc->calls;
    struct target *target = NULL;
    struct outgoing *queued = NULL;
    int code = check_arguments(rpc, asked, &target);
    if (code)
        return code;
    struct reply_producer *work = likely(calls->first_free) || mfi_calls_add_slot(calls)
                                      ? producer_create(type, FLAG_WATCHER_SPARE)
                                      : NULL;
    size_t index = calls->first_free - 1;
    if (unlikely(!work || !send_or_queue(rpc, asked, target, index, &queued))) {
        if (work)
            producer_discard(&work->producer);
        target_release(&rpc->channel, target);
        return fail_nomem(asked->call);
    }

    struct call *call = &calls->slots[index];
    calls->first_free = call->next_free;
    calls->in_burst++;
    rpc->stats.calls_pending++;
    call->stage = CALL_SENT;
    call->decided = false;
    call->reply = work->producer.future;
    call->target = target;
    call->outgoing = queued;
    call->fetched = asked->fetched;
    if (call->fetched)
        call->fetched->references++;
    call->late_for = 0;
    if (unlikely(rpc->fences.pending.first) && !mfi_frame->outer) { /* in no callback */
        call->late_for = rpc->fences.ended + 1;
        rpc->fences.late_calls++;
        rpc->fences.late_pending++;
    }
    call_start_timeout(calls, call, asked->timeout);
    work->rpc = rpc;
    work->index = index;
    work->rank = asked->rank;
    memcpy(work->function, target->name, SHORT_NAME);
    future_publish(call->reply, handle);
    finish_call(rpc, asked, target->peer);
    return 0;
}

static int call_function(const char *call, mfut_rpc *rpc, int rank, const char *function,
                         const mfut_rpc_message *args, const mfut_rpc_call_options *options,
                         mfut_future **reply)
{
    struct call_arguments asked = {call, FRAME_CALL, rank, function, .args = args};
    clear_output(reply);
    int code = read_arguments(&asked, rpc, options);
    if (code)
        return code;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = start_call(rpc, &asked, &mfi_call_type, reply);
    rpc_unlock(rpc, &deferral);
    return code;
}

int mfut_rpc_async(mfut_rpc *rpc, int rank, const char *function, const mfut_rpc_message *args,
                   const mfut_rpc_call_options *options, mfut_future **reply)
{
    return call_function(__func__, rpc, rank, function, args, options, reply);
}

int mfut_rpc_sync(mfut_rpc *rpc, int rank, const char *function, const mfut_rpc_message *args,
                  const mfut_rpc_call_options *options, mfut_future **reply)
{
    mfut_future *f = NULL;
    int code = check_wait_depth(__func__);
    if (!code)
        code = call_function(__func__, rpc, rank, function, args, options, &f);
    if (!code)
        code = mfut_wait(f);
    while (f && !mfut_done(f)) /* a pool had no spare thread, but lent bytes may still be in use */
        code = mfut_wait(f);
    if (reply)
        *reply = code ? NULL : f;
    if (code || !reply)
        mfut_release(f);
    return code;
}

static int ask_owner(const char *call, enum frame_kind kind, mfut_rref *rref, mfut_future **f)
{
    clear_output(f);
    if (!rref)
        return fail_null(call, "the reference");
    int code = check_may_start_mpi(call);
    if (code)
        return code;
    struct call_arguments asked = {call,
                                   kind,
                                   (int)rref->owner,
                                   .args = &no_arguments,
                                   .timeout =
                                       kind == FRAME_FETCH ? rref->timeout : (double)INFINITY,
                                   .fetched = rref};
    mfut_rpc *rpc = rpc_of(rref);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = start_call(rpc, &asked, kind == FRAME_FETCH ? &mfi_fetch_type : &mfi_ready_type, f);
    rpc_unlock(rpc, &deferral);
    return code;
}

int mfut_rref_to_here(mfut_rref *rref, mfut_future **value)
{
    return ask_owner(__func__, FRAME_FETCH, rref, value);
}

int mfut_rref_ready(mfut_rref *rref, mfut_future **f)
{
    return ask_owner(__func__, FRAME_READY, rref, f);
}

/* The value's number is known before its handle is made, so that nothing is left to undo. */
static int start_remote(mfut_rpc *rpc, struct call_arguments *asked, mfut_rref **handle)
{
    struct target *target = NULL;
    struct outgoing *queued = NULL;
    int code = check_arguments(rpc, asked, &target);
    if (code)
        return code;
    struct peer *peer = target->peer;
    uint64_t number = mfi_protocol_new_number(&rpc->protocol);
    bool accepted = mfi_protocol_reserve(&rpc->protocol, asked->args->rref_count + 1) &&
                    send_or_queue(rpc, asked, target, number, &queued);
    target_release(&rpc->channel, target);
    if (!accepted)
        return fail_nomem(asked->call);
    mfut_rref *rref = mfi_protocol_request(&rpc->protocol, (uint32_t)asked->rank, number);
    rref->timeout = asked->timeout;
    rpc->fences.remotes_made++;
    rpc->calls.remotes_to_self += asked->rank == rpc->roster.rank;
    if (handle)
        *handle = rref;
    else
        mfi_protocol_release(rref);
    finish_call(rpc, asked, peer);
    return 0;
}

int mfut_rpc_remote(mfut_rpc *rpc, int rank, const char *function, const mfut_rpc_message *args,
                    const mfut_rpc_call_options *options, mfut_rref **rref)
{
    struct call_arguments asked = {__func__, FRAME_REMOTE, rank, function, .args = args};
    if (rref)
        *rref = NULL;
    int code = read_arguments(&asked, rpc, options);
    if (code)
        return code;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = start_remote(rpc, &asked, rref);
    rpc_unlock(rpc, &deferral);
    return code;
}
