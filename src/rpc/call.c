/* What becomes of a call once it has been made: its answer, a cancel, or a timeout. */
#include "rpc/call.h"

#include "rpc/arrival.h"

#include <stdio.h>

enum { FEW_CALLS = 256 };

/* GCC's analyzer loses track of what is stored in an endpoint that rpc_of has found. */
#pragma GCC diagnostic push
#if !defined(__clang__) && __GNUC__ >= 10
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

size_t mfi_call_find_slot(mfut_rpc *rpc)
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

bool mfi_call_copy_name(struct call *call, const char *name)
{
    call->name = call->long_name = strdup(name);
    return call->name != NULL;
}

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
        future_end(call->reply);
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
    rpc->grace.polls = 0;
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
    rpc->answers_arriving++;
}

static mfut_future *answer(mfut_rpc *rpc, uint64_t number)
{
    rpc->answers_arriving -= rpc->calls[number].stage == CALL_ANSWERING;
    rpc->calls[number].stage = CALL_ANSWERED;
    return decide(&rpc->calls[number]);
}

void mfi_call_succeed(mfut_rpc *rpc, uint64_t number, const void *data, size_t size)
{
    mfut_future *reply = answer(rpc, number);
    if (reply)
        reply->outcome = mfi_outcome_of_copy(data, size);
    settle(rpc, number);
}

void mfi_call_fail(mfut_rpc *rpc, uint64_t number, int code, const char *text, size_t size)
{
    mfut_future *reply = answer(rpc, number);
    if (reply)
        reply->outcome = mfi_outcome_format(code, "%.*s", (int)size, text);
    settle(rpc, number);
}

void mfi_call_deliver(mfut_rpc *rpc, uint64_t number, struct parcel *parcel)
{
    mfut_future *reply = answer(rpc, number);
    struct owned_value value = mfi_parcel_value(parcel);
    if (reply)
        reply->outcome = mfi_outcome_of_owned(&value);
    if (!reply || reply->outcome.code)
        mfi_parcel_free_locked(parcel);
    settle(rpc, number);
}

/* A shipment is recalled only before its call has been sent, so no answer will come. */
void mfi_call_end_loan(mfut_rpc *rpc, const struct loan *loan, bool abandoned)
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
static void cancel_call(struct producer *producer)
{
    const struct reply_producer *work = container_of(producer, struct reply_producer, producer);
    mfut_future *reply = producer->future;
    mfut_rpc *rpc = work->rpc;
    size_t index = work->index;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    if (!mfut_done(reply) && decide(&rpc->calls[index])) {
        reply->outcome = mfi_outcome_format(MFUT_ERR_CANCELLED, "the call to rank %d was cancelled",
                                            rpc->calls[index].rank);
        give_up(rpc, index);
    }
    rpc_unlock(rpc, &deferral);
}

static void describe_call(const struct producer *producer, struct description *description)
{
    const struct reply_producer *work = (const struct reply_producer *)producer;
    description->category = "call";
    description->hint = "a callee answers only while it drives progress. One that has printed no "
                        "report may be computing, or blocked in a collective without the "
                        "progress thread";
    if (work->subject[0])
        (void)snprintf(description->detail, sizeof description->detail, " of \"%s\" on rank %d",
                       work->subject, work->rank);
    else
        (void)snprintf(description->detail, sizeof description->detail, " from rank %d",
                       work->rank);
}

const struct producer_type mfi_call_type = {cancel_call, mfi_producer_free, .kind = "remote call",
                                            .describe = describe_call, .is_accepted = true};
const struct producer_type mfi_fetch_type = {cancel_call, mfi_producer_free,
                                             .kind = "fetch of a remote value",
                                             .describe = describe_call, .is_accepted = true};

static void time_out(mfut_rpc *rpc, size_t index)
{
    struct call *call = &rpc->calls[index];
    const char *quote = call->fetched ? "" : "\"";
    decide(call)->outcome = mfi_outcome_format(
        MFUT_ERR_TIMEOUT,
        "no reply from rank %d to %s%s%s within %g seconds; the callee may not be making progress",
        call->rank, quote, call->fetched ? "a fetch" : call->name, quote, call->timeout);
    rpc->stats.timeouts++;
    give_up(rpc, index);
}

/* After a long computation, answers that came in time may still be waiting to be taken in. So
 * timeouts wait for that, but not for long, or a flood could hold them off for ever. */
static bool grants_grace(mfut_rpc *rpc, int64_t now)
{
    enum { GRACE_POLLS = 8, GRACE_TIME = 50000000 };
    if (rpc->grace.polls++ == 0)
        rpc->grace.until = now + GRACE_TIME;
    return rpc->grace.polls <= GRACE_POLLS || now < rpc->grace.until;
}

/* Nearly every call is answered in time, so calls are kept in no order, and are searched when the
 * earliest deadline passes. Searches are spaced so that they take a small share of the time. */
bool mfi_calls_expire(mfut_rpc *rpc, bool receiving)
{
    enum { PAUSE_PER_SLOT = 100 };
    int64_t now = coarse_now();
    if (now < rpc->next_expiry || ((receiving || rpc->answers_arriving) && grants_grace(rpc, now)))
        return false;
    rpc->grace = (struct grace){0};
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

void mfi_calls_give_up(mfut_rpc *rpc)
{
    for (size_t i = 0; i < rpc->calls_ever_used; i++) {
        struct call *call = &rpc->calls[i];
        if (call->stage == CALL_FREE || call->decided || call->rank == rpc->roster.rank)
            continue;
        struct peer *peer = peer_of(rpc, call->rank);
        if (peer)
            peer->is_given_up = true;
        decide(call)->outcome =
            mfi_outcome_format(MFUT_ERR_CANCELLED,
                               "rank %d has stopped answering; call mfut_rpc_shutdown on all ranks "
                               "before mfut_finalize",
                               call->rank);
        give_up(rpc, i);
    }
}

void mfi_calls_abandon(mfut_rpc *rpc)
{
    static const char why[] = "the rpc was shut down before the call was answered";
    for (size_t i = 0; i < rpc->calls_ever_used; i++)
        if (rpc->calls[i].stage != CALL_FREE)
            mfi_call_fail(rpc, i, MFUT_ERR_STATE, why, sizeof why - 1);
    free_slots(rpc);
}
