#include "rpc/call.h"

#include "mpi/envelope.h"

#include <stdio.h>

enum { FEW_CALLS = 256 };

BEGIN_HANDING_ON_MEMORY
bool mfi_calls_add_slot(struct calls *calls)
{
    if (calls->ever_used == calls->capacity) {
        size_t capacity = calls->capacity ? 2 * calls->capacity : 8;
        struct call *slots = realloc(calls->slots, capacity * sizeof *slots);
        if (!slots)
            return false;
        calls->slots = slots;
        calls->capacity = capacity;
    }
    calls->slots[calls->ever_used] = (struct call){.stage = CALL_FREE};
    calls->first_free = ++calls->ever_used;
    return true;
}
END_HANDING_ON_MEMORY

static void free_slots(struct calls *calls)
{
    free(calls->slots);
    calls->slots = NULL;
    calls->capacity = calls->ever_used = calls->first_free = 0;
}

/* Ends the reply if it can, and frees the slot if it can. The slots may move. */
HOT_INLINE void settle(mfut_rpc *rpc, size_t index)
{
    struct calls *calls = &rpc->calls;
    struct call *call = &calls->slots[index];
    if (unlikely(call->outgoing))
        return;
    if (call->reply && call->decided) {
        future_end(call->reply);
        call->reply = NULL;
    }
    if (call->stage != CALL_ANSWERED)
        return;
    if (call->fetched)
        mfi_protocol_release(call->fetched);
    target_release(&rpc->channel, call->target);
    if (unlikely(call->late_for > rpc->fences.ended))
        rpc->fences.late_pending--;
    call->stage = CALL_FREE;
    call->next_free = calls->first_free;
    calls->first_free = index + 1;
    if (--rpc->stats.calls_pending > 0)
        return;
    calls->next_expiry = 0;
    calls->grace.polls = 0;
    /* Floods tend to come again, so their slots go only after a much smaller one. */
    if (unlikely(calls->capacity > FEW_CALLS) && calls->in_burst < calls->capacity / 8)
        free_slots(calls);
    calls->in_burst = 0;
}

static NOINLINE void settle_rarely(mfut_rpc *rpc, size_t index)
{
    settle(rpc, index);
}

void mfi_call_note_answer(mfut_rpc *rpc, uint64_t number)
{
    rpc->calls.slots[number].stage = CALL_ANSWERING;
    rpc->calls.answers_arriving++;
}

/* Gives the future to put the outcome into, or NULL if it has one. */
HOT_INLINE mfut_future *answer(mfut_rpc *rpc, uint64_t number)
{
    struct call *call = &rpc->calls.slots[number];
    bool was_decided = call->decided;
    rpc->calls.answers_arriving -= call->stage == CALL_ANSWERING;
    call->stage = CALL_ANSWERED;
    call->decided = true;
    return was_decided ? NULL : call->reply;
}

void mfi_call_succeed(mfut_rpc *rpc, uint64_t number, const void *data, size_t size)
{
    mfut_future *reply = answer(rpc, number);
    if (likely(reply && size <= INLINE_CAPACITY))
        outcome_put_inline(&reply->outcome, data, size);
    else if (reply)
        reply->outcome = mfi_outcome_of_copy(data, size);
    settle(rpc, number);
}

void mfi_call_fail(mfut_rpc *rpc, uint64_t number, int code, const char *text, size_t size)
{
    mfut_future *reply = answer(rpc, number);
    if (reply)
        reply->outcome = mfi_outcome_format(code, "%.*s", (int)size, text);
    settle_rarely(rpc, number);
}

void mfi_call_deliver(mfut_rpc *rpc, uint64_t number, struct payload *payload)
{
    mfut_future *reply = answer(rpc, number);
    struct owned_value value = mfi_payload_value(payload);
    if (reply)
        reply->outcome = mfi_outcome_of_owned(&value);
    if (!reply || reply->outcome.code) {
        mfi_payload_release_references(payload);
        free(payload);
    }
    settle_rarely(rpc, number);
}

/* One that is dropped before it has left will get no answer. */
void mfi_call_let_go(struct channel *channel, const struct outgoing *message)
{
    mfut_rpc *rpc = rpc_of_channel(channel);
    struct call *call = &rpc->calls.slots[message->sender.index];
    call->outgoing = NULL;
    if (likely(!call->decided))
        return;
    if (message->lane) {
        call->stage = CALL_ANSWERED;
        rpc->stats.calls_dropped++;
    }
    settle_rarely(rpc, message->sender.index);
}

static bool is_undecided(const struct call *call)
{
    return call->stage != CALL_FREE && !call->decided;
}

static int rank_of(const struct call *call)
{
    return call->target->peer->route.rank;
}

/* For an undecided call. */
static void give_up(mfut_rpc *rpc, size_t index, struct outcome why)
{
    struct call *call = &rpc->calls.slots[index];
    call->decided = true;
    call->reply->outcome = why;
    if (call->outgoing)
        mfi_outbox_withdraw(&rpc->channel, call->outgoing);
    else
        settle_rarely(rpc, index);
}

/* The future ends under the lock, so while it is pending the slot is still its own. */
static void cancel_call(struct producer *producer)
{
    const struct reply_producer *work = container_of(producer, struct reply_producer, producer);
    mfut_rpc *rpc = work->rpc;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    if (!future_has_ended(producer->future) && is_undecided(&rpc->calls.slots[work->index]))
        give_up(rpc, work->index,
                mfi_outcome_format(MFUT_ERR_CANCELLED, "the call to rank %d was cancelled",
                                   work->rank));
    rpc_unlock(rpc, &deferral);
}

static void describe_call(const struct producer *producer, struct description *description)
{
    const struct reply_producer *work = (const struct reply_producer *)producer;
    description->category = "call";
    description->wait = (struct peer_wait){NULL, load_relaxed(&work->rpc->watched_comm), work->rank,
                                           .kind = WAIT_CALLEE};
    description->hint = "a callee answers only while it drives progress. It may be computing, or "
                        "blocked in a collective without the progress thread";
    char callee[RANK_WORDS];
    mfi_word_rank(callee, work->rank, description->wait.comm);
    if (work->function[0])
        (void)snprintf(description->detail, sizeof description->detail, " of \"%.*s\" on %s",
                       SHORT_NAME - 1, work->function, callee);
    else
        (void)snprintf(description->detail, sizeof description->detail, " from %s", callee);
}

const struct producer_type mfi_call_type = {cancel_call, mfi_producer_free, .kind = "remote call",
                                            .describe = describe_call, .is_accepted = true};
const struct producer_type mfi_fetch_type = {cancel_call, mfi_producer_free,
                                             .kind = "fetch of a remote value",
                                             .describe = describe_call, .is_accepted = true};
const struct producer_type mfi_ready_type = {cancel_call, mfi_producer_free,
                                             .kind = "word that a value is ready",
                                             .describe = describe_call, .is_accepted = true};

static void time_out(mfut_rpc *rpc, size_t index)
{
    const struct call *call = &rpc->calls.slots[index];
    const char *quote = call->fetched ? "" : "\"";
    rpc->stats.timeouts++;
    give_up(rpc, index,
            mfi_outcome_format(
                MFUT_ERR_TIMEOUT, "no reply from rank %d to %s%s%s within %g seconds; %s",
                rank_of(call), quote, call->fetched ? "a fetch" : call->target->name, quote,
                call->timeout,
                call->outgoing && call->outgoing->lane
                    ? "the call was dropped unsent, as the callee had no room for it, "
                      "or may not be making progress"
                    : "the callee may not be making progress"));
}

/* Answers that came in time may still be waiting to be taken in. So timeouts wait for that, but not
 * for long, or a flood could hold them off for ever. */
static bool grants_grace(struct calls *calls)
{
    enum { GRACE_POLLS = 8 };
    if (calls->grace.polls++ == 0)
        calls->grace.until = calls->clock + 50 * MILLISECOND;
    return calls->grace.polls <= GRACE_POLLS || calls->clock < calls->grace.until;
}

/* Nearly every call is answered in time, so calls are kept in no order, and are searched when the
 * earliest deadline passes. Searches are spaced so that they take a small share of the time. */
static NOINLINE bool search_for_late_calls(mfut_rpc *rpc)
{
    enum { PAUSE_PER_SLOT = 100 };
    struct calls *calls = &rpc->calls;
    size_t before = rpc->stats.timeouts;
    int64_t next = NEVER;
    calls->grace = (struct grace){0};
    for (size_t i = 0; i < calls->ever_used; i++) {
        if (!is_undecided(&calls->slots[i]))
            continue;
        if (calls->slots[i].deadline <= calls->clock)
            time_out(rpc, i);
        else
            next = earlier_of(next, calls->slots[i].deadline);
    }
    int64_t soonest = calls->clock + (int64_t)calls->ever_used * PAUSE_PER_SLOT;
    calls->next_expiry = next == NEVER ? 0 : next < soonest ? soonest : next;
    return rpc->stats.timeouts != before;
}

bool mfi_calls_expire(mfut_rpc *rpc, bool receiving)
{
    struct calls *calls = &rpc->calls;
    int64_t now = coarse_now();
    calls->clock += earlier_of(now - calls->last_look, LONGEST_GAP);
    calls->last_look = now;
    if (likely(calls->clock < calls->next_expiry) ||
        ((receiving || calls->answers_arriving) && grants_grace(calls)))
        return false;
    return search_for_late_calls(rpc);
}

void mfi_calls_give_up(mfut_rpc *rpc)
{
    for (size_t i = 0; i < rpc->calls.ever_used; i++) {
        struct call *call = &rpc->calls.slots[i];
        if (!is_undecided(call) || rank_of(call) == rpc->roster.rank)
            continue;
        call->target->peer->is_given_up = true;
        give_up(rpc, i,
                mfi_outcome_format(MFUT_ERR_CANCELLED,
                                   "rank %d has stopped answering; call mfut_rpc_shutdown on all "
                                   "ranks before mfut_finalize",
                                   rank_of(call)));
    }
}

void mfi_calls_abandon(mfut_rpc *rpc)
{
    static const char why[] = "the rpc was shut down before the call was answered";
    for (size_t i = 0; i < rpc->calls.ever_used; i++)
        if (rpc->calls.slots[i].stage != CALL_FREE)
            mfi_call_fail(rpc, i, MFUT_ERR_STATE, why, sizeof why - 1);
    free_slots(&rpc->calls);
}
