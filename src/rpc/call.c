/* Calls and fetches that this rank has made. A call keeps its slot until its answer has come, even
 * if its future ended long before, so a number never means two calls. */
#include "rpc/arrival.h"
#include "rpc/outbox.h"

#include <inttypes.h>

enum { FEW_CALLS = 256 };

enum call_stage { CALL_FREE, CALL_SENT, CALL_ANSWERING, CALL_ANSWERED };

struct call {
    enum call_stage stage;
    int rank;
    mfut_future *reply;        /* NULL once it has ended */
    bool decided;              /* its outcome is in place */
    struct shipment *borrower; /* of the caller's bytes; the reply may not end before it has gone */
    mfut_rref *fetched; /* with a reference, so that its deletion cannot overtake the fetch */
    int64_t deadline;   /* 0 for none */
    double timeout;
    size_t next_free; /* this and first_free_call: an index plus one, or 0 */
    char *long_name;  /* a copy of the function's, if the reply's subject is too short for it */
    const char *name; /* one or the other; valid until the reply ends */
};

/* GCC's analyzer loses track of what is stored in an endpoint that rpc_of has found. */
#pragma GCC diagnostic push
#if !defined(__clang__) && __GNUC__ >= 10
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

/* The index of a free slot, which stays free until it is taken; or SIZE_MAX with no memory. */
static size_t find_slot(mfut_rpc *rpc)
{
    if (rpc->first_free_call)
        return rpc->first_free_call - 1;
    if (rpc->calls_ever_used == rpc->call_capacity) {
        size_t capacity = rpc->call_capacity ? 2 * rpc->call_capacity : 8;
        struct call *calls = realloc(rpc->calls, capacity * sizeof *calls);
        if (!calls)
            return SIZE_MAX;
        rpc->calls = calls;
        rpc->call_capacity = capacity;
    }
    rpc->calls[rpc->calls_ever_used] = (struct call){.stage = CALL_FREE};
    rpc->first_free_call = ++rpc->calls_ever_used;
    return rpc->first_free_call - 1;
}

#pragma GCC diagnostic pop

static void free_slots(mfut_rpc *rpc)
{
    free(rpc->calls);
    rpc->calls = NULL;
    rpc->call_capacity = rpc->calls_ever_used = rpc->first_free_call = 0;
}

/* Ends the reply if it can, and frees the slot if it can. The slots may move. */
static void settle(mfut_rpc *rpc, size_t index)
{
    struct call *call = &rpc->calls[index];
    if (call->borrower)
        return;
    if (call->reply && call->decided) {
        mfut_ext_end(call->reply);
        call->reply = NULL;
    }
    if (call->stage != CALL_ANSWERED)
        return;
    if (call->fetched)
        mfi_protocol_release(call->fetched);
    if (call->long_name)
        free(call->long_name);
    call->stage = CALL_FREE;
    call->next_free = rpc->first_free_call;
    rpc->first_free_call = index + 1;
    if (--rpc->stats.calls_pending > 0)
        return;
    rpc->next_expiry = 0;
    /* Floods tend to come again, so their slots go only after a much smaller one. */
    if (rpc->call_capacity > FEW_CALLS && rpc->calls_in_burst < rpc->call_capacity / 8)
        free_slots(rpc);
    rpc->calls_in_burst = 0;
}

/* Gives the future to put the outcome into, or NULL if it has one. */
static mfut_future *decide(struct call *call)
{
    bool open = !call->decided;
    call->decided = true;
    return open ? call->reply : NULL;
}

bool mfi_call_expects(const mfut_rpc *rpc, uint64_t number, int rank)
{
    return number < rpc->calls_ever_used && rpc->calls[number].stage == CALL_SENT &&
           rpc->calls[number].rank == rank;
}

void mfi_call_note_answer(mfut_rpc *rpc, uint64_t number)
{
    rpc->calls[number].stage = CALL_ANSWERING;
}

static mfut_future *answer(mfut_rpc *rpc, uint64_t number)
{
    rpc->calls[number].stage = CALL_ANSWERED;
    return decide(&rpc->calls[number]);
}

void mfi_call_succeed(mfut_rpc *rpc, uint64_t number, const void *data, size_t size)
{
    mfut_future *reply = answer(rpc, number);
    if (reply)
        mfut_ext_put_bytes(reply, data, size);
    settle(rpc, number);
}

void mfi_call_fail(mfut_rpc *rpc, uint64_t number, int code, const char *text, size_t size)
{
    mfut_future *reply = answer(rpc, number);
    if (reply)
        mfut_ext_put_error(reply, code, "%.*s", (int)size, text);
    settle(rpc, number);
}

void mfi_call_deliver(mfut_rpc *rpc, uint64_t number, struct parcel *parcel)
{
    mfut_future *reply = answer(rpc, number);
    mfut_ext_value value = mfi_parcel_value(parcel);
    if (!reply || !mfut_ext_put_value(reply, &value))
        mfi_parcel_free_locked(parcel);
    settle(rpc, number);
}

/* A shipment is recalled only before its call has been sent, so no answer will come. */
static void end_loan(mfut_rpc *rpc, const struct loan *loan, bool abandoned)
{
    (void)abandoned; /* mfut_finalize waits for the reply, and shutdown for the transfer */
    struct call *call = &rpc->calls[loan->index];
    if (call->borrower->frame && call->decided)
        call->stage = CALL_ANSWERED;
    call->borrower = NULL;
    settle(rpc, loan->index);
}

static void give_up(mfut_rpc *rpc, size_t index)
{
    struct shipment *borrower = rpc->calls[index].borrower;
    if (borrower)
        mfi_rpc_recall(borrower);
    else
        settle(rpc, index);
}

/* The future ends under the lock, so while it is pending the slot is still its own. */
static void cancel_call(mfut_future *reply, const mfut_ext_work *work)
{
    mfut_rpc *rpc = work->owner;
    size_t index = work->index;
    mfut_ext_pause pause;
    rpc_lock(rpc, &pause);
    if (!mfut_done(reply) && decide(&rpc->calls[index])) {
        mfut_ext_put_error(reply, MFUT_ERR_CANCELLED, "the call to rank %d was cancelled",
                           rpc->calls[index].rank);
        give_up(rpc, index);
    }
    rpc_unlock(rpc, &pause);
}

static void describe_call(const mfut_ext_work *work, mfut_ext_description *description)
{
    description->category = "call";
    if (work->subject[0])
        (void)snprintf(description->detail, sizeof description->detail, " of \"%s\" on rank %d",
                       work->subject, work->rank);
    else
        (void)snprintf(description->detail, sizeof description->detail, " from rank %d",
                       work->rank);
}

static const mfut_ext_work_type call_type = {"remote call", describe_call, cancel_call};
static const mfut_ext_work_type fetch_type = {"fetch of a remote value", describe_call,
                                              cancel_call};

static void time_out(mfut_rpc *rpc, size_t index)
{
    struct call *call = &rpc->calls[index];
    const char *quote = call->fetched ? "" : "\"";
    mfut_ext_put_error(
        decide(call), MFUT_ERR_TIMEOUT,
        "no reply from rank %d to %s%s%s within %g seconds; the callee may not be making progress",
        call->rank, quote, call->fetched ? "a fetch" : call->name, quote, call->timeout);
    rpc->stats.timeouts++;
    give_up(rpc, index);
}

static void expire_no_later_than(mfut_rpc *rpc, int64_t deadline)
{
    if (deadline && (!rpc->next_expiry || deadline < rpc->next_expiry))
        rpc->next_expiry = deadline;
}

/* Nearly every call is answered in time, so calls are kept in no order, and are searched when the
 * earliest deadline passes. Searches are spaced so that they take a small share of the time. */
bool mfi_calls_expire(mfut_rpc *rpc)
{
    enum { PAUSE_PER_SLOT = 100 };
    int64_t now = coarse_now();
    if (now < rpc->next_expiry)
        return false;
    size_t before = rpc->stats.timeouts;
    rpc->next_expiry = 0;
    for (size_t i = 0; i < rpc->calls_ever_used; i++) {
        const struct call *call = &rpc->calls[i];
        if (call->stage == CALL_FREE || call->decided || !call->deadline)
            continue;
        if (call->deadline <= now)
            time_out(rpc, i);
        else
            expire_no_later_than(rpc, call->deadline);
    }
    int64_t soonest = now + (int64_t)rpc->calls_ever_used * PAUSE_PER_SLOT;
    if (rpc->next_expiry && rpc->next_expiry < soonest)
        rpc->next_expiry = soonest;
    return rpc->stats.timeouts != before;
}

void mfi_calls_abandon(mfut_rpc *rpc)
{
    static const char why[] = "the rpc was shut down before the call was answered";
    for (size_t i = 0; i < rpc->calls_ever_used; i++)
        if (rpc->calls[i].stage != CALL_FREE)
            mfi_call_fail(rpc, i, MFUT_ERR_STATE, why, sizeof why - 1);
    free_slots(rpc);
}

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
    int code = mfut_ext_read_options(order->call, given, options, sizeof *options);
    if (!code && options->flags & ~flags)
        code = fail(MFUT_ERR_ARG, "%s: flags 0x%" PRIx64 " are unknown or not allowed; give %s",
                    order->call, options->flags & ~flags,
                    flags & MFUT_RPC_BORROW
                        ? "0, MFUT_RPC_BORROW or MFUT_RPC_MORE"
                        : "0 or MFUT_RPC_MORE, as no reply would end the loan of MFUT_RPC_BORROW");
    return code ? code : mfut_ext_check_seconds(order->call, options->timeout);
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
    return code ? code : mfut_ext_require(order->call, MFUT_EXT_MAY_START_MPI);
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
    return *peer ? 0 : fail_nomem(order->call);
}

/* False if there is no memory. */
static bool queue_order(mfut_rpc *rpc, struct peer *peer, const struct order *order,
                        struct shipment **borrower)
{
    if (!frame_has_transfer(&order->frame))
        return mfi_rpc_queue(rpc, peer, &order->frame, order->args.rrefs);
    bool lent = order->options.flags & MFUT_RPC_BORROW;
    struct loan loan = {.give_back = lent ? end_loan : NULL, .index = order->frame.number};
    struct shipment *shipment = mfi_rpc_ship(rpc, peer, &order->frame, order->args.rrefs, loan);
    *borrower = lent ? shipment : NULL;
    return shipment != NULL;
}

/* A long run of calls goes in batches, so that the callee works on one while the next is made. */
static void send_order(mfut_rpc *rpc, const struct order *order)
{
    enum { BATCH = 16 };
    rpc->stats.calls_made++;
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
static bool name_call(struct call *call, mfut_ext_work *work, const struct frame *frame)
{
    bool is_long = frame->name_size >= sizeof work->subject;
    size_t size = is_long ? sizeof work->subject - 1 : frame->name_size;
    if (size)
        memcpy(work->subject, frame->name, size);
    work->subject[size] = '\0';
    call->long_name = is_long ? strdup(frame->name) : NULL;
    call->name = is_long ? call->long_name : work->subject;
    return call->name != NULL;
}

static int start_call(mfut_rpc *rpc, struct order *order, mfut_future **handle)
{
    struct peer *peer = NULL;
    int code = check_order(rpc, order, &peer);
    if (code)
        return code;
    size_t index = find_slot(rpc);
    mfut_ext_work *work = NULL;
    mfut_future *reply = index == SIZE_MAX
                             ? NULL
                             : mfut_ext_prepare(order->fetched ? &fetch_type : &call_type, &work);
    if (!reply)
        return fail_nomem(order->call);

    struct call *call = &rpc->calls[index];
    work->owner = rpc;
    work->index = index;
    work->rank = order->rank;
    call->borrower = NULL;
    order->frame.number = index;
    if (!name_call(call, work, &order->frame) || !queue_order(rpc, peer, order, &call->borrower)) {
        free(call->long_name);
        mfut_ext_discard(reply);
        return fail_nomem(order->call);
    }
    call->reply = reply;
    take_slot(rpc, call, order);
    mfut_ext_start(reply, handle);
    send_order(rpc, order);
    return 0;
}

static int lock_and_call(mfut_rpc *rpc, struct order *order, mfut_future **handle)
{
    mfut_ext_pause pause;
    rpc_lock(rpc, &pause);
    int code = start_call(rpc, order, handle);
    rpc_unlock(rpc, &pause);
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
    int code = mfut_ext_require(__func__, MFUT_EXT_MAY_WAIT);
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
    int code = mfut_ext_require(__func__, MFUT_EXT_MAY_START_MPI);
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
    mfut_ext_pause pause;
    rpc_lock(rpc, &pause);
    code = start_remote(rpc, &order, rref);
    rpc_unlock(rpc, &pause);
    return code;
}
