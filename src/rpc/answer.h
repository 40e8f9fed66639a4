/* What follows once a handler's result, or a value that is fetched, has ended. */
#ifndef MFUT_RPC_ANSWER_H
#define MFUT_RPC_ANSWER_H

#include "rpc/incoming.h"

/* Without the lock: does what must come before the answer. False if that takes time, and then it
 * answers by itself. */
bool mfi_answer_prepare(struct incoming *incoming);

HOT_INLINE bool answer_prepare(struct incoming *incoming)
{
    return likely(!incoming->code && !incoming->value &&
                  !outcome_shared(&incoming->result->outcome)) ||
           mfi_answer_prepare(incoming);
}

/* Under the lock: sends the answer or queues it, and frees the incoming call. */
void mfi_answer(struct incoming *incoming);

/* Without the lock: does both of those once the result has ended. */
void mfi_answer_later(struct incoming *incoming);

/* Under the lock: tries again to answer those for which there was no memory. */
void mfi_answer_retry(mfut_rpc *rpc);

#endif
