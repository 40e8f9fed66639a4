/* Setting futures: promises, links, and the results of the application's functions. */
#ifndef MFUT_FUTURE_SET_H
#define MFUT_FUTURE_SET_H

#include "future/future.h"

/* Under the lock. */
HOT_INLINE bool is_unset_promise(const mfut_future *f)
{
    return load_relaxed(&f->state) == STATE_PROMISE;
}

/* Fails a locked, unset promise whose last handle has gone. */
void mfi_abandon_and_unlock(mfut_future *promise);

/* Under the lock: why f cannot be set, or 0. */
HOT_INLINE int refusal_to_set(const mfut_future *f)
{
    enum state state = load_relaxed(&f->state);
    if (likely(state == STATE_PROMISE || state == STATE_RESULT))
        return 0;
    bool ends_by_itself =
        state == STATE_AUTOMATIC || (state == STATE_LINKED && has_flag(f, FLAG_SHIELD));
    return ends_by_itself ? MFUT_ERR_STATE : MFUT_ERR_ALREADY_SET;
}

COLD void mfi_explain_refusal(const char *call, int code);

/* Has f, with STATE_LINKED and its upstream in place, follow that upstream. Needs a scope. */
void mfi_link_attach(mfut_future *f, mfut_future *source);

/* Ends a linked future with `outcome`, unless its source's ending is already on the way. Needs a
 * scope, and a hold on f. */
void mfi_link_break(mfut_future *f, struct outcome outcome);

/* Calling a function that produces `result`:
 *
 *     unsigned errors = result_open(result);
 *     int code = fn(result, arg);
 *     result_finish(result, code, parent, errors);
 *
 * All of it needs a scope. */
HOT_INLINE unsigned result_open(mfut_future *result)
{
    spin_lock(&result->lock);
    result->upstream = NULL;
    store_relaxed(&result->state, STATE_RESULT);
    spin_unlock(&result->lock);
    mfi_scope->producing = result;
    return mfi_last_error.serial;
}

/* Takes away the right to set the result, and tells whether it was used. */
bool mfi_result_close(mfut_future *result);

/* Makes the code that a function returned the outcome of its closed, unset result. */
void mfi_result_stage_code(mfut_future *result, int code, const mfut_future *parent,
                           unsigned errors_before);

void mfi_result_attach_link(mfut_future *result);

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
    struct scope *scope = mfi_scope;
    scope->producing = NULL;
    spin_lock(&result->lock);
    enum state state = load_relaxed(&result->state);
    if (likely(state == STATE_STAGED_VALUE || (state == STATE_RESULT && code == 0))) {
        if (state == STATE_RESULT)
            result->outcome = (struct outcome){.form = FORM_INLINE};
        if (end_and_unlock(result))
            agenda_add_future(&scope->agenda, result);
        return;
    }
    spin_unlock(&result->lock);
    if (!mfi_result_close(result))
        mfi_result_stage_code(result, code, parent, errors_before);
    result_apply(result);
}

#endif
