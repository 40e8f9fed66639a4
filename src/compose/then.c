/* Children that run a function on their parent's outcome. */
#include "compose/then.h"

#include "compose/pending_work.h"
#include "future/result.h"
#include "future/set.h"

HOT_INLINE void run_function(struct watcher *watcher, mfut_future *parent)
{
    mfut_future *child = container_of(watcher, mfut_future, own.watcher);
    struct pending_work_guard guard = pending_work_enter(parent);
    unsigned errors = result_open(child);
    int64_t start = trace_time();
    int code = NO_UNWIND_VALUE("a then function", child->own.then(parent, child, child->own.arg));
    trace_run("callback", child, parent, start);
    result_finish(child, code, parent, errors);
    pending_work_leave(guard);
}

static void run_then(struct watcher *watcher, mfut_future *parent)
{
    run_function(watcher, parent);
}

static void run_on_success(struct watcher *watcher, mfut_future *parent)
{
    if (likely(parent->outcome.code == 0))
        run_function(watcher, parent);
    else
        future_end_with(container_of(watcher, mfut_future, own.watcher),
                        mfi_outcome_pass_failure(&parent->outcome));
}

/* Puts a child out, which the caller must attach to its parent. */
HOT_INLINE int make_child(const char *call, const struct watcher_type *type, mfut_future *parent,
                          mfut_then_fn *fn, void *arg, mfut_future **child)
{
    if (unlikely(!parent || !fn))
        return parent ? fail_null(call, "the function") : fail_missing_future(call);
    int code = check_running(call);
    if (code)
        return code;
    *child = future_alloc(inherited_flags(parent));
    if (unlikely(!*child))
        return fail_nomem(call);
    (*child)->upstream = parent;
    (*child)->own.watcher.type = type;
    (*child)->own.then = fn;
    (*child)->own.arg = arg;
    return 0;
}

int mfut_then(mfut_future *parent, mfut_then_fn *fn, void *arg, mfut_future **child)
{
    static const struct watcher_type type = {run_then, WATCHER_CALLBACK};
    mfut_future *made = NULL;
    int code = make_child(__func__, &type, parent, fn, arg, &made);
    if (unlikely(code)) {
        clear_output(child);
        return code;
    }
    future_publish(made, child);
    spin_lock(&parent->lock);
    watch_and_unlock(parent, &made->own.watcher);
    return 0;
}

static THREAD_LOCAL struct lost_step {
    const mfut_future *parent;
    mfut_then_fn *fn;
    void *arg;
} lost;

void mfi_lose_step(mfut_future *parent, mfut_then_fn *fn, void *arg)
{
    spin_lock(&parent->lock);
    bool first = !has_flag(parent, FLAG_LOST_STEP);
    change_flags(parent, FLAG_LOST_STEP, 0);
    spin_unlock(&parent->lock);
    if (first) {
        lost = (struct lost_step){parent, fn, arg};
        mfi_note_why_step_was_lost();
    } else if (lost.parent == parent && (lost.fn != fn || lost.arg != arg)) {
        lost.parent = NULL;
    }
}

void mfi_skip_step(struct watcher *watcher, mfut_future *parent)
{
    future_end_with(container_of(watcher, mfut_future, own.watcher),
                    parent->outcome.code ? mfi_outcome_pass_failure(&parent->outcome)
                                         : mfi_outcome_of_lost_step());
}

bool mfi_mend_lost_step(mfut_future *parent, mfut_future *child)
{
    change_flags(child, 0, FLAG_LOST_STEP);
    if (lost.parent != parent || lost.fn != child->own.then || lost.arg != child->own.arg)
        return false;
    lost.parent = NULL;
    spin_lock(&parent->lock);
    change_flags(parent, 0, FLAG_LOST_STEP);
    spin_unlock(&parent->lock);
    return true;
}

int mfut_chain(mfut_future **f, mfut_then_fn *fn, void *arg)
{
    static const struct watcher_type type = {run_on_success, WATCHER_CALLBACK};
    static const struct watcher_type skipped = {mfi_skip_step, WATCHER_CALLBACK};
    mfut_future *parent = f ? *f : NULL;
    mfut_future *made = NULL;
    int code = make_child(__func__, &type, parent, fn, arg, &made);
    if (unlikely(code)) {
        if (parent)
            mfi_lose_step(parent, fn, arg);
        return code;
    }
    if (unlikely(has_flag(made, FLAG_LOST_STEP)) && !mfi_mend_lost_step(parent, made))
        made->own.watcher.type = &skipped;
    future_publish(made, f);

    /* With a watcher attached the parent cannot be freed, so unless the release abandons it, the
     * handle can go under the same lock. */
    spin_lock(&parent->lock);
    bool abandons = parent->handles == 1 && is_unset_promise(parent);
    if (likely(!abandons))
        parent->handles--;
    watch_and_unlock(parent, &made->own.watcher);
    if (unlikely(abandons))
        mfut_release(parent);
    return 0;
}
