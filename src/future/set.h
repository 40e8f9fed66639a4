/* Handles, promises, and setting a future's outcome. */
#ifndef MFUT_FUTURE_SET_H
#define MFUT_FUTURE_SET_H

#include "future/dispatch.h"

HOT_INLINE bool is_unset_promise(const mfut_future *f)
{
    assert_locked(&f->lock);
    return load_relaxed(&f->state) == STATE_PROMISE;
}

/* Why f cannot be set, or 0. */
HOT_INLINE int refusal_to_set(const mfut_future *f)
{
    assert_locked(&f->lock);
    enum state state = load_relaxed(&f->state);
    if (likely(state == STATE_PROMISE || state == STATE_RESULT))
        return 0;
    bool ends_by_itself =
        state == STATE_AUTOMATIC || (state == STATE_LINKED && has_flag(f, FLAG_SHIELD));
    return ends_by_itself ? MFUT_ERR_STATE : MFUT_ERR_ALREADY_SET;
}

COLD void mfi_explain_refusal(const char *call, int code);

/* As mfut_create, but at any time. NULL if there is no memory. */
mfut_future *mfi_promise_create(void);

/* As mfut_set_result_owned. `call` is the name that an error message gives. */
int mfi_set_owned(const char *call, mfut_future *f, const struct owned_value *value);

/* Consumes the outcome. */
int mfi_set_outcome(const char *call, mfut_future *f, struct outcome outcome);

/* Destroys a value that no future was given. With no memory even to queue it in, the destructor
 * runs here, whichever thread this is. */
COLD void mfi_destroy_unshared(const struct owned_value *value);

#endif
