/* Children that run a function on their parent's outcome. */
#include "future/fence.h"
#include "future/set.h"
#include "future/trace.h"

HOT_INLINE void run_function(struct watcher *watcher, mfut_future *parent)
{
    mfut_future *child = container_of(watcher, mfut_future, own.watcher);
    struct fence_frame frame = fences_enter(parent);
    unsigned errors = result_open(child);
    int64_t start = trace_time();
    int code = child->own.then(parent, child, child->own.arg);
    trace_run("callback", child, parent, start);
    result_finish(child, code, parent, errors);
    fences_leave(frame);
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
        return fail_null(call, parent ? "the function" : "the future");
    int code = check_running(call);
    if (code)
        return code;
    *child = future_alloc(0);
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

int mfut_chain(mfut_future **f, mfut_then_fn *fn, void *arg)
{
    static const struct watcher_type type = {run_on_success, WATCHER_CALLBACK};
    mfut_future *parent = f ? *f : NULL;
    mfut_future *made = NULL;
    int code = make_child(__func__, &type, parent, fn, arg, &made);
    if (unlikely(code))
        return code;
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
