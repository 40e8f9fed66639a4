/* The results of the application's functions. */
#ifndef MFUT_FUTURE_RESULT_H
#define MFUT_FUTURE_RESULT_H

#include "future/link.h"

/* Calling a function that produces `result`:
 *
 *     unsigned errors = result_open(result);
 *     int code = fn(result, arg);
 *     result_finish(result, code, parent, errors);
 *
 * All of it needs a frame. */
HOT_INLINE unsigned result_open(mfut_future *result)
{
    spin_lock(&result->lock);
    result->upstream = NULL;
    store_relaxed(&result->state, STATE_RESULT);
    spin_unlock(&result->lock);
    mfi_frame->producing = result;
    return mfi_last_error.serial;
}

/* Takes away the right to set the result, and tells whether it was used. */
bool mfi_result_close(mfut_future *result);

/* The outcome that a function's code stands for. `parent` may be NULL. */
struct outcome mfi_outcome_of_code(int code, const mfut_future *parent, unsigned errors_before);

/* Makes the code that a function returned the outcome of its closed, unset result. */
void mfi_result_stage_code(mfut_future *result, int code, const mfut_future *parent,
                           unsigned errors_before);

/* Ends a future whose outcome is in place, or attaches the link that its function staged. */
HOT_INLINE void result_apply(mfut_future *result)
{
    if (load_relaxed(&result->state) == STATE_STAGED_LINK)
        mfi_result_attach_link(result);
    else
        future_end(result);
}

HOT_INLINE void result_finish(mfut_future *result, int code, const mfut_future *parent,
                              unsigned errors_before)
{
    struct dispatch_frame *frame = mfi_frame;
    frame->producing = NULL;
    spin_lock(&result->lock);
    enum state state = load_relaxed(&result->state);
    if (likely(state == STATE_STAGED_VALUE || (state == STATE_RESULT && code == 0))) {
        if (state == STATE_RESULT)
            result->outcome = outcome_empty();
        if (end_and_unlock(result))
            ready_add_future(&frame->ready, result);
        return;
    }
    spin_unlock(&result->lock);
    if (!mfi_result_close(result))
        mfi_result_stage_code(result, code, parent, errors_before);
    result_apply(result);
}

#endif
