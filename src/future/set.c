#include "future/set.h"

void mfi_explain_refusal(const char *call, int code)
{
    mfi_record_error(code, "%s: %s", call,
                     code == MFUT_ERR_ALREADY_SET
                         ? "the future was already set or linked, or has ended"
                         : "this future ends by itself; only a promise, or the result handed to a "
                           "running function, can be set");
}

/* Locks f if it may be set. */
HOT_INLINE int lock_to_set(const char *call, mfut_future *f)
{
    if (unlikely(!f))
        return fail_null(call, "the future");
    spin_lock(&f->lock);
    int code = refusal_to_set(f);
    if (unlikely(code)) {
        spin_unlock(&f->lock);
        mfi_explain_refusal(call, code);
    }
    return code;
}

HOT_INLINE void commit_and_unlock(mfut_future *f)
{
    if (load_relaxed(&f->state) == STATE_RESULT) {
        store_relaxed(&f->state, STATE_STAGED_VALUE);
        spin_unlock(&f->lock);
    } else {
        end_and_notify(f);
    }
}

/* A destructor may call mfut, which must not change the error that is being reported. */
static int consume_refused(const char *call, const mfut_future *f, int code,
                           const struct outcome *outcome)
{
    outcome_withdraw(outcome);
    if (!f)
        return fail_null(call, "the future");
    mfi_explain_refusal(call, code);
    return code;
}

/* Consumes the outcome. */
static int set_outcome(const char *call, mfut_future *f, struct outcome outcome)
{
    int code = lock_to_set(call, f);
    if (code)
        return consume_refused(call, f, code, &outcome);
    f->outcome = outcome;
    commit_and_unlock(f);
    return 0;
}

/* Only a message in a box can be reported as unseen, and no box can be made under the lock. With no
 * handle left, a function that was lent the promise could still set it meanwhile. */
void mfi_abandon_and_unlock(mfut_future *promise)
{
    static const char why[] = "abandoned: the promise's last handle was released unset";
    if (!promise->watchers.first) {
        promise->outcome = outcome_of_literal(MFUT_ERR_ABANDONED, why);
        commit_and_unlock(promise);
        return;
    }
    promise->holds++;
    spin_unlock(&promise->lock);
    struct outcome outcome = mfi_outcome_format(MFUT_ERR_ABANDONED, "%s", why);
    spin_lock(&promise->lock);
    if (promise->handles == 0 && is_unset_promise(promise)) {
        promise->outcome = outcome;
        promise->holds--;
        commit_and_unlock(promise);
        return;
    }
    spin_unlock(&promise->lock);
    outcome_withdraw(&outcome);
    mfi_future_unhold(promise);
}

static NOINLINE int set_large_result(const char *call, mfut_future *f, const void *data,
                                     size_t size)
{
    struct box *box = mfi_box_of_copy(data, size);
    if (!box)
        return fail(MFUT_ERR_NOMEM, "%s: out of memory for %zu bytes", call, size);
    return set_outcome(call, f, outcome_of_box(0, box));
}

int mfut_set_result(mfut_future *f, const void *data, size_t size)
{
    if (unlikely(!data && size))
        return fail(MFUT_ERR_ARG, "%s: data is NULL but size is %zu", __func__, size);
    if (unlikely(size > INLINE_CAPACITY))
        return set_large_result(__func__, f, data, size);
    int code = lock_to_set(__func__, f);
    if (code)
        return code;
    outcome_put_inline(&f->outcome, data, size);
    commit_and_unlock(f);
    return 0;
}

struct destruction {
    struct job job;
    mfut_destroy_fn *destroy;
    void *owned;
};

static void run_destruction(struct job *job)
{
    struct destruction destruction = *container_of(job, struct destruction, job);
    cell_free(job);
    destruction.destroy(destruction.owned);
}

/* With no memory even to queue it in, the destructor runs here, whichever thread this is. */
static COLD void destroy_without_box(const mfut_ext_value *value)
{
    if (!value->destroy)
        return;
    struct destruction *destruction = cell_alloc();
    if (destruction) {
        *destruction = (struct destruction){
            {.run = run_destruction, .is_callback = true}, value->destroy, value->owned};
        mfi_job_run(&destruction->job);
        return;
    }
    struct scope scope;
    scope_enter(&scope);
    value->destroy(value->owned);
    scope_leave(&scope);
}

static int set_owned(const char *call, mfut_future *f, const mfut_ext_value *value)
{
    struct box *box = mfi_box_of_value(value);
    if (!box) {
        destroy_without_box(value);
        return fail_nomem(call);
    }
    if (!value->data && value->size) {
        box_release(box);
        return fail(MFUT_ERR_ARG, "%s: data is NULL but size is %zu", call, value->size);
    }
    return set_outcome(call, f, outcome_of_box(0, box));
}

int mfut_set_result_owned(mfut_future *f, void *data, size_t size, mfut_destroy_fn *destroy)
{
    return set_owned(
        __func__, f,
        &(mfut_ext_value){.data = data, .size = size, .owned = data, .destroy = destroy});
}

int mfut_set_object(mfut_future *f, void *object, mfut_destroy_fn *destroy)
{
    return set_owned(
        __func__, f,
        &(mfut_ext_value){.kind = &mfi_object_kind, .owned = object, .destroy = destroy});
}

int mfut_ext_set_value(const char *call, mfut_future *f, const mfut_ext_value *value)
{
    return set_owned(call, f, value);
}

int mfut_set_error(mfut_future *f, int code, const char *format, ...)
{
    if (code == 0 || code == MFUT_ERR_PENDING)
        return fail(MFUT_ERR_ARG, "%s: the code is %s, which is no failure; give any other",
                    __func__, code ? "MFUT_ERR_PENDING" : "0");
    va_list arguments;
    va_start(arguments, format);
    struct outcome outcome = mfi_outcome_vformat(code, format, arguments);
    va_end(arguments);
    return set_outcome(__func__, f, outcome);
}

bool mfi_result_close(mfut_future *result)
{
    mfi_scope->producing = NULL;
    spin_lock(&result->lock);
    bool unused = load_relaxed(&result->state) == STATE_RESULT;
    if (unused)
        store_relaxed(&result->state, STATE_AUTOMATIC);
    spin_unlock(&result->lock);
    return !unused;
}

static struct outcome outcome_of_code(int code, const mfut_future *parent, unsigned errors_before)
{
    if (code == 0)
        return (struct outcome){.form = FORM_INLINE};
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
    result->outcome = outcome_of_code(code, parent, errors_before);
}
