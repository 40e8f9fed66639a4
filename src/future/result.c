#include "future/result.h"

bool mfi_result_close(mfut_future *result)
{
    mfi_frame->producing = NULL;
    spin_lock(&result->lock);
    bool unused = load_relaxed(&result->state) == STATE_RESULT;
    if (unused)
        store_relaxed(&result->state, STATE_AUTOMATIC);
    spin_unlock(&result->lock);
    return !unused;
}

struct outcome mfi_outcome_of_code(int code, const mfut_future *parent, unsigned errors_before)
{
    if (code == 0)
        return outcome_empty();
    if (code == MFUT_ERR_PENDING)
        return mfi_outcome_format(MFUT_ERR_STATE,
                                  "a function returned MFUT_ERR_PENDING, which is never an "
                                  "outcome; to end later, link the result with mfut_set_from");
    if (parent && code == parent->outcome.code)
        return mfi_outcome_renew_failure(&parent->outcome);
    if (code == mfi_last_error.code && mfi_last_error.serial != errors_before)
        return mfi_outcome_format(code, "%s", mfut_last_error());
    return mfi_outcome_format(code, "a function returned %d (%s)", code, mfut_strerror(code));
}

void mfi_result_stage_code(mfut_future *result, int code, const mfut_future *parent,
                           unsigned errors_before)
{
    result->outcome = mfi_outcome_of_code(code, parent, errors_before);
}
