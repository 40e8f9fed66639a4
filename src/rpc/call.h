/* What becomes of a call or a fetch that this rank has made: its answer, a cancel, or a timeout.
 * Once it has left, it keeps its slot until its answer has come, even if its future ended long
 * before, so a number never means two calls. Functions here are called under the endpoint's lock.
 */
#ifndef MFUT_RPC_CALL_H
#define MFUT_RPC_CALL_H

#include "rpc/channel/outbox.h"
#include "rpc/payload.h"

enum call_stage { CALL_FREE, CALL_SENT, CALL_ANSWERING, CALL_ANSWERED };

struct call {
    enum call_stage stage;
    bool decided;       /* its outcome is in place */
    mfut_future *reply; /* NULL once it has ended */
    struct target *target;
    /* Until it has left, or has given the caller's bytes back; the reply may not end before. */
    struct outgoing *outgoing;
    mfut_rref *fetched; /* with a reference, so that its deletion cannot overtake the fetch */
    int64_t deadline;   /* by the calls' own clock */
    double timeout;
    uint64_t late_for; /* the pending fence that need not wait for it, counted from 1; or 0 */
    size_t next_free;  /* this and first_free: an index plus one, or 0 */
};

/* Producer of a call's reply. It is fixed before the future is published. */
struct reply_producer {
    struct producer producer;
    mfut_rpc *rpc;
    size_t index; /* of the call's slot */
    int rank;
    char function[SHORT_NAME]; /* the start of its name; not terminated if that is longer */
};
FITS_IN_CELL(struct reply_producer);

extern const struct producer_type mfi_call_type, mfi_fetch_type, mfi_ready_type;

/* Makes sure that there is a first free slot. False if there is no memory. */
bool mfi_calls_add_slot(struct calls *calls);

/* A longer gap between two polls was spent elsewhere, and counts only as this much. */
#define LONGEST_GAP (20 * MILLISECOND)

/* Gives the call its deadline. */
HOT_INLINE void call_start_timeout(struct calls *calls, struct call *call, double timeout)
{
    call->timeout = timeout;
    call->deadline = NEVER;
    if (unlikely(timeout > 3e9))
        return;
    int64_t now = calls->clock + earlier_of(coarse_now() - calls->last_look, LONGEST_GAP);
    call->deadline = now + COARSE_TICK + (int64_t)(timeout * 1e9);
    if (!calls->next_expiry || call->deadline < calls->next_expiry)
        calls->next_expiry = call->deadline;
}

/* A sender's function, for the call at its `index`. */
void mfi_call_let_go(struct channel *channel, const struct outgoing *message);

/* Whether a call with this number is waiting for an answer from that peer. */
HOT_INLINE bool call_expects(const mfut_rpc *rpc, uint64_t number, const struct peer *peer)
{
    if (unlikely(number >= rpc->calls.ever_used))
        return false;
    const struct call *call = &rpc->calls.slots[number];
    return call->stage == CALL_SENT && call->target->peer == peer &&
           !(call->outgoing && call->outgoing->lane);
}

/* Its answer has come, but is still missing something. */
void mfi_call_note_answer(mfut_rpc *rpc, uint64_t number);

/* Each ends an expected call. The last consumes the payload. */
void mfi_call_succeed(mfut_rpc *rpc, uint64_t number, const void *data, size_t size);
void mfi_call_fail(mfut_rpc *rpc, uint64_t number, int code, const char *text, size_t size);
void mfi_call_deliver(mfut_rpc *rpc, uint64_t number, struct payload *payload);

/* Moves the calls' clock on, and ends the futures of those whose time has run out. Tells whether
 * there were any. `receiving` says that a transport has just brought something, and so may have
 * more. */
bool mfi_calls_expire(mfut_rpc *rpc, bool receiving);

/* For finalizing: cancels every call to another rank, and refuses further ones to those ranks. */
void mfi_calls_give_up(mfut_rpc *rpc);

/* For a closed endpoint, whose outbox is empty. */
void mfi_calls_abandon(mfut_rpc *rpc);

#endif
