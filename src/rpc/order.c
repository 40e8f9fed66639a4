/* Making calls and fetches: checking what the caller asks for, and sending it. */
#include "base/options.h"
#include "future/closing.h"
#include "rpc/call.h"

#include <inttypes.h>

/* What the caller asked for, checked. */
struct order {
    const char *call;
    int rank;
    struct frame frame;
    mfut_rpc_message args;
    mfut_rpc_call_options options;
    mfut_rref *fetched;
};

static int read_options(struct order *order, const mfut_rpc_call_options *given, uint64_t flags)
{
    mfut_rpc_call_options *options = &order->options;
    if (given->struct_size == sizeof *given && !(given->flags & ~flags) && given->timeout >= 0) {
        *options = *given;
        return 0;
    }
    int code = mfi_read_options(order->call, given, options, sizeof *options);
    if (!code && options->flags & ~flags)
        code = fail(MFUT_ERR_ARG, "%s: flags 0x%" PRIx64 " are unknown or not allowed; give %s",
                    order->call, options->flags & ~flags,
                    flags & MFUT_RPC_BORROW
                        ? "0, MFUT_RPC_BORROW or MFUT_RPC_MORE"
                        : "0 or MFUT_RPC_MORE, as no reply would end the loan of MFUT_RPC_BORROW");
    return code ? code : check_seconds(order->call, options->timeout);
}

static int read_order(struct order *order, const mfut_rpc *rpc, const char *function,
                      const mfut_rpc_message *args, const mfut_rpc_call_options *options)
{
    if (!rpc)
        return fail_null(order->call, "the rpc");
    uint64_t flags = MFUT_RPC_MORE | (order->frame.kind == FRAME_CALL ? MFUT_RPC_BORROW : 0);
    int code =
        mfi_rpc_check_name(order->call, "the function's name", function, &order->frame.name_size);
    if (!code && options)
        code = read_options(order, options, flags);
    if (args)
        order->args = *args;
    order->frame.name = function;
    order->frame.fork_count = order->args.rref_count;
    order->frame.data = order->args.data;
    order->frame.size = order->args.size;
    return code ? code : check_may_start_mpi(order->call);
}

/* Under the lock. */
static int check_order(mfut_rpc *rpc, struct order *order, struct peer **peer)
{
    int code = mfi_rpc_check_state(order->call, rpc, ENDPOINT_SERVING);
    if (code)
        return code;
    if (order->rank < 0 || order->rank >= rpc->roster.size)
        return fail(MFUT_ERR_ARG, "%s: there is no rank %d; give one from 0 to %d", order->call,
                    order->rank, rpc->roster.size - 1);
    code = mfi_rpc_check_message(order->call, rpc, order->rank, &order->args);
    if (code)
        return code;
    if (!(order->options.timeout > 0))
        order->options.timeout = rpc->roster.timeout;
    *peer = peer_of(rpc, order->rank);
    if (!*peer)
        return fail_nomem(order->call);
    if ((*peer)->is_given_up)
        return fail(MFUT_ERR_STATE,
                    "%s: mfut_finalize has given up on rank %d, which stopped answering",
                    order->call, order->rank);
    return 0;
}

/* False if there is no memory. */
static bool queue_order(mfut_rpc *rpc, struct peer *peer, const struct order *order,
                        struct shipment **borrower)
{
    if (!frame_has_transfer(&order->frame))
        return mfi_rpc_queue(rpc, peer, &order->frame, order->args.rrefs);
    bool lent = order->options.flags & MFUT_RPC_BORROW;
    struct loan loan = {.give_back = lent ? mfi_call_end_loan : NULL, .index = order->frame.number};
    struct shipment *shipment = mfi_rpc_ship(rpc, peer, &order->frame, order->args.rrefs, loan);
    *borrower = lent ? shipment : NULL;
    return shipment != NULL;
}

/* A long run of calls goes in batches, so that the callee works on one while the next is made. */
static void send_order(mfut_rpc *rpc, const struct order *order)
{
    enum { BATCH = 16 };
    rpc->stats.calls_made++;
    if (rpc->draining.last_look && mfi_running_generation() > rpc->draining.generation)
        rpc->draining.generation = mfi_running_generation();
    if (!(order->options.flags & MFUT_RPC_MORE) || ++rpc->held_back == BATCH)
        mfi_rpc_flush(rpc);
}

/* The slot was free, and has its reply, borrower and long name. */
static void take_slot(mfut_rpc *rpc, struct call *call, const struct order *order)
{
    double timeout = order->options.timeout;
    rpc->first_free_call = call->next_free;
    rpc->stats.calls_pending++;
    rpc->calls_in_burst++;
    call->stage = CALL_SENT;
    call->rank = order->rank;
    call->decided = false;
    call->timeout = timeout;
    call->deadline = timeout < 3e9 ? coarse_now() + COARSE_TICK + (int64_t)(timeout * 1e9) : 0;
    expire_no_later_than(rpc, call->deadline);
    call->fetched = order->fetched;
    if (call->fetched)
        call->fetched->references++;
}

/* False if there is no memory. */
static bool name_call(struct call *call, struct reply_producer *work, const struct frame *frame)
{
    bool is_long = frame->name_size >= sizeof work->subject;
    size_t size = is_long ? sizeof work->subject - 1 : frame->name_size;
    if (size)
        memcpy(work->subject, frame->name, size);
    work->subject[size] = '\0';
    call->long_name = NULL;
    call->name = work->subject;
    return !is_long || mfi_call_copy_name(call, frame->name);
}

static int start_call(mfut_rpc *rpc, struct order *order, mfut_future **handle)
{
    struct peer *peer = NULL;
    int code = check_order(rpc, order, &peer);
    if (code)
        return code;
    size_t index = mfi_call_find_slot(rpc);
    const struct producer_type *type = order->fetched ? &mfi_fetch_type : &mfi_call_type;
    struct reply_producer *work =
        index == SIZE_MAX ? NULL : producer_create(type, FLAG_WATCHER_SPARE);
    if (!work)
        return fail_nomem(order->call);

    mfut_future *reply = work->producer.future;
    struct call *call = &rpc->calls[index];
    work->rpc = rpc;
    work->index = index;
    work->rank = order->rank;
    call->borrower = NULL;
    order->frame.number = index;
    if (!name_call(call, work, &order->frame) || !queue_order(rpc, peer, order, &call->borrower)) {
        free(call->long_name);
        producer_discard(&work->producer);
        return fail_nomem(order->call);
    }
    call->reply = reply;
    take_slot(rpc, call, order);
    future_publish(reply, handle);
    send_order(rpc, order);
    return 0;
}

static int lock_and_call(mfut_rpc *rpc, struct order *order, mfut_future **handle)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    int code = start_call(rpc, order, handle);
    rpc_unlock(rpc, &deferral);
    return code;
}

static int call_function(const char *call, mfut_rpc *rpc, int rank, const char *function,
                         const mfut_rpc_message *args, const mfut_rpc_call_options *options,
                         mfut_future **reply)
{
    struct order order = {.call = call, .rank = rank, .frame.kind = FRAME_CALL};
    if (reply)
        *reply = NULL;
    int code = read_order(&order, rpc, function, args, options);
    return code ? code : lock_and_call(rpc, &order, reply);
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

int mfut_rref_to_here(mfut_rref *rref, mfut_future **value)
{
    if (value)
        *value = NULL;
    if (!rref)
        return fail_null(__func__, "the reference");
    struct order order = {.call = __func__,
                          .rank = (int)rref->owner,
                          .frame = {.kind = FRAME_FETCH, .value = rref->value},
                          .options.timeout = rref->timeout,
                          .fetched = rref};
    int code = check_may_start_mpi(__func__);
    return code ? code : lock_and_call(rpc_of(rref), &order, value);
}

/* The value's number is known before its handle is made, so that nothing is left to undo. */
static int start_remote(mfut_rpc *rpc, struct order *order, mfut_rref **handle)
{
    struct peer *peer = NULL;
    struct shipment *borrower = NULL;
    int code = check_order(rpc, order, &peer);
    if (code)
        return code;
    order->frame.number = mfi_protocol_new_number(&rpc->protocol);
    if (!mfi_protocol_reserve(&rpc->protocol, order->args.rref_count + 1) ||
        !queue_order(rpc, peer, order, &borrower))
        return fail_nomem(order->call);
    mfut_rref *rref =
        mfi_protocol_request(&rpc->protocol, (uint32_t)order->rank, order->frame.number);
    rref->timeout = order->options.timeout;
    rpc->remotes_to_self += order->rank == rpc->roster.rank;
    if (handle)
        *handle = rref;
    else
        mfi_protocol_release(rref);
    send_order(rpc, order);
    return 0;
}

int mfut_rpc_remote(mfut_rpc *rpc, int rank, const char *function, const mfut_rpc_message *args,
                    const mfut_rpc_call_options *options, mfut_rref **rref)
{
    struct order order = {.call = __func__, .rank = rank, .frame.kind = FRAME_REMOTE};
    if (rref)
        *rref = NULL;
    int code = read_order(&order, rpc, function, args, options);
    if (code)
        return code;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = start_remote(rpc, &order, rref);
    rpc_unlock(rpc, &deferral);
    return code;
}
