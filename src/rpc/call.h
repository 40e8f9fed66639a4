/* Calls and fetches that this rank has made. A call keeps its slot until its answer has come, even
 * if its future ended long before, so a number never means two calls. Functions here are called
 * under the endpoint's lock. */
#ifndef MFUT_RPC_CALL_H
#define MFUT_RPC_CALL_H

#include "rpc/outbox.h"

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

/* The producer of a call's reply. It is fixed before the future is published. */
struct reply_producer {
    struct producer producer;
    mfut_rpc *rpc;
    size_t index; /* of the call's slot */
    int rank;
    char subject[44]; /* the start of the function's name */
};
FITS_IN_CELL(struct reply_producer);

extern const struct producer_type mfi_call_type, mfi_fetch_type;

/* The index of a free slot, which stays free until it is taken; or SIZE_MAX with no memory. */
size_t mfi_call_find_slot(mfut_rpc *rpc);

/* Gives the call a long name. False if there is no memory. */
bool mfi_call_copy_name(struct call *call, const char *name);

/* For finalizing: cancels every call to another rank, and refuses further ones to those ranks. */
void mfi_calls_give_up(mfut_rpc *rpc);

/* For the loan of a call's arguments. */
void mfi_call_end_loan(mfut_rpc *rpc, const struct loan *loan, bool abandoned);

static inline void expire_no_later_than(mfut_rpc *rpc, int64_t deadline)
{
    if (deadline && (!rpc->next_expiry || deadline < rpc->next_expiry))
        rpc->next_expiry = deadline;
}

#endif
