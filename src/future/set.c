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

int mfi_set_outcome(const char *call, mfut_future *f, struct outcome outcome)
{
    int code = lock_to_set(call, f);
    if (code)
        return consume_refused(call, f, code, &outcome);
    f->outcome = outcome;
    commit_and_unlock(f);
    return 0;
}

/* Only a message in a shared value can be reported as unseen, and no shared value can be made under
 * the lock. With no handle left, a function that was lent the promise could still set it meanwhile.
 */
static NOINLINE void abandon_and_unlock(mfut_future *promise)
{
    static const char why[] = "abandoned: the promise's last handle was released unset";
    if (!promise->watchers.first) {
        promise->outcome = outcome_of_literal(MFUT_ERR_ABANDONED, why);
        commit_and_unlock(promise);
        return;
    }
    promise->refs++;
    spin_unlock(&promise->lock);
    struct outcome outcome = mfi_outcome_format(MFUT_ERR_ABANDONED, "%s", why);
    spin_lock(&promise->lock);
    if (promise->handles == 0 && is_unset_promise(promise)) {
        promise->outcome = outcome;
        promise->refs--;
        commit_and_unlock(promise);
        return;
    }
    spin_unlock(&promise->lock);
    outcome_withdraw(&outcome);
    mfi_future_unref(promise);
}

int mfut_create(mfut_future **f)
{
    if (unlikely(!f))
        return fail_null(__func__, "the place for the new future");
    *f = NULL;
    int code = check_running(__func__);
    if (code)
        return code;
    mfut_future *promise = future_alloc(FLAG_PROMISE | FLAG_WATCHER_SPARE);
    if (unlikely(!promise))
        return fail_nomem(__func__);
    future_publish_as(STATE_PROMISE, promise, f);
    return 0;
}

mfut_future *mfut_retain(mfut_future *f)
{
    if (f) {
        spin_lock(&f->lock);
        f->handles++;
        spin_unlock(&f->lock);
    }
    return f;
}

void mfut_release(mfut_future *f)
{
    if (!f)
        return;
    spin_lock(&f->lock);
    invariant(f->handles > 0);
    if (--f->handles == 0 && unlikely(is_unset_promise(f)))
        abandon_and_unlock(f);
    else
        unlock_and_free_if_unused(f);
}

mfut_future *mfi_promise_create(void)
{
    mfut_future *promise = future_alloc(FLAG_PROMISE);
    if (promise)
        future_publish_as(STATE_PROMISE, promise, &promise);
    return promise;
}

static NOINLINE int set_large_result(const char *call, mfut_future *f, const void *data,
                                     size_t size)
{
    struct shared_value *shared = mfi_shared_of_copy(data, size);
    if (!shared)
        return fail(MFUT_ERR_NOMEM, "%s: out of memory for %zu bytes", call, size);
    return mfi_set_outcome(call, f, outcome_of_shared(0, shared));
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
    struct deferred_call deferred;
    mfut_destroy_fn *destroy;
    void *owned;
};

static void run_destruction(struct deferred_call *deferred)
{
    struct destruction destruction = *container_of(deferred, struct destruction, deferred);
    cell_free(deferred);
    NO_UNWIND("a destructor", destruction.destroy(destruction.owned));
}

void mfi_destroy_unshared(const struct owned_value *value)
{
    if (!value->destroy)
        return;
    struct destruction *destruction = cell_alloc();
    if (destruction) {
        *destruction = (struct destruction){
            {.run = run_destruction, .is_callback = true}, value->destroy, value->owned};
        mfi_call_now(&destruction->deferred);
        return;
    }
    struct dispatch_frame frame;
    frame_enter(&frame);
    NO_UNWIND("a destructor", value->destroy(value->owned));
    frame_leave(&frame);
}

int mfi_set_owned(const char *call, mfut_future *f, const struct owned_value *value)
{
    struct shared_value *shared = mfi_shared_of_owned(value);
    if (!shared) {
        mfi_destroy_unshared(value);
        return fail_nomem(call);
    }
    if (!value->data && value->size) {
        shared_release(shared);
        return fail(MFUT_ERR_ARG, "%s: data is NULL but size is %zu", call, value->size);
    }
    return mfi_set_outcome(call, f, outcome_of_shared(0, shared));
}

int mfut_set_result_owned(mfut_future *f, void *data, size_t size, mfut_destroy_fn *destroy)
{
    return mfi_set_owned(
        __func__, f,
        &(struct owned_value){.data = data, .size = size, .owned = data, .destroy = destroy});
}

int mfut_set_object(mfut_future *f, void *object, mfut_destroy_fn *destroy)
{
    return mfi_set_owned(
        __func__, f,
        &(struct owned_value){.kind = &mfi_object_kind, .owned = object, .destroy = destroy});
}

int mfut_set_error(mfut_future *f, int code, const char *format, ...)
{
    if (code == 0 || code == MFUT_ERR_PENDING)
        return fail_no_failure(__func__, code);
    va_list arguments;
    va_start(arguments, format);
    struct outcome outcome = mfi_outcome_vformat(code, format, arguments);
    va_end(arguments);
    return mfi_set_outcome(__func__, f, outcome);
}
