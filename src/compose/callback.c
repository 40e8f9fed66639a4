#include "compose/callback.h"

#include "compose/pending_work.h"

/* Copies a continuation out of its place, and frees that unless it is the future's own. */
static struct continuation consume(struct watcher *watcher, mfut_future *f)
{
    struct continuation *place = container_of(watcher, struct continuation, watcher);
    struct continuation continuation = *place;
    if (place != &f->own)
        cell_free(place);
    return continuation;
}

static void run_callback(struct watcher *watcher, mfut_future *f)
{
    struct continuation continuation = consume(watcher, f);
    struct pending_work_guard guard = pending_work_enter(f);
    int64_t start = trace_time();
    NO_UNWIND("a callback", continuation.callback(f, continuation.arg));
    trace_run("callback", f, f, start);
    pending_work_leave(guard);
}

static void run_destroy(struct watcher *watcher, mfut_future *f)
{
    struct continuation continuation = consume(watcher, f);
    NO_UNWIND("a destructor", continuation.destroy(continuation.arg));
}

static int attach(const char *call, mfut_future *f, struct continuation continuation)
{
    struct continuation *place = &f->own;
    spin_lock(&f->lock);
    if (has_flag(f, FLAG_WATCHER_SPARE)) {
        change_flags(f, FLAG_WATCHER_LENT, FLAG_WATCHER_SPARE);
    } else {
        spin_unlock(&f->lock);
        place = cell_alloc();
        if (!place)
            return fail_nomem(call);
        spin_lock(&f->lock);
    }
    *place = continuation;
    watch_and_unlock(f, &place->watcher);
    return 0;
}

int mfut_add_done_callback(mfut_future *f, mfut_callback_fn *fn, void *arg)
{
    static const struct watcher_type type = {run_callback, WATCHER_CALLBACK};
    if (!f || !fn)
        return fail_null(__func__, f ? "the callback" : "the future");
    int code = check_not_stopped(__func__);
    if (code)
        return code;
    return attach(__func__, f,
                  (struct continuation){.watcher.type = &type, .callback = fn, .arg = arg});
}

int mfut_defer(mfut_future *f, mfut_destroy_fn *destroy, void *pointer)
{
    static const struct watcher_type type = {run_destroy, WATCHER_CALLBACK};
    if (!f)
        return fail_null(__func__, "the future");
    int code = check_not_stopped(__func__);
    if (code || !destroy)
        return code;
    return attach(__func__, f,
                  (struct continuation){.watcher.type = &type, .destroy = destroy, .arg = pointer});
}

static void run_attached(struct watcher *watcher, mfut_future *f)
{
    struct embedded_callback *callback = container_of(watcher, struct embedded_callback, watcher);
    (void)f;
    callback->run(callback);
}

void mfi_callback_attach(mfut_future *f, struct embedded_callback *callback)
{
    static const struct watcher_type type = {run_attached, WATCHER_CALLBACK};
    callback->watcher.type = &type;
    spin_lock(&f->lock);
    watch_and_unlock(f, &callback->watcher);
}

static void run_scheduled(struct deferred_call *deferred)
{
    struct embedded_callback *callback = container_of(deferred, struct embedded_callback, deferred);
    callback->run(callback);
}

void mfi_callback_schedule(struct embedded_callback *callback)
{
    callback->deferred = (struct deferred_call){.run = run_scheduled, .is_callback = true};
    mfi_call_soon(&callback->deferred);
}
