/* Attaching watchers to futures, and running them. */
#include "future/fence.h"
#include "future/trace.h"

static struct watcher *watcher_at(struct node *node)
{
    return container_of(node, struct watcher, node);
}

/* Under the lock. Taken relays are chained by `next` and count as unlisted, so that
 * mfi_future_unwatch leaves them alone. */
static struct node *take_relays(mfut_future *f)
{
    if (has_flag(f, FLAG_RELAYS_TAKEN)) /* so that many nested waits search the list once */
        return NULL;
    change_flags(f, FLAG_RELAYS_TAKEN, 0);
    struct node *relays = NULL;
    struct node **end = &relays;
    for (struct node *node = f->watchers.first, *next; node; node = next) {
        next = list_next(&f->watchers, node);
        if (watcher_at(node)->type->class == WATCHER_RELAY) {
            list_remove(&f->watchers, node);
            *end = node;
            end = &node->next;
        }
    }
    *end = NULL;
    return relays;
}

static void run_taken(mfut_future *f, struct node *relays)
{
    while (relays) {
        struct watcher *watcher = watcher_at(relays);
        relays = relays->next;
        watcher->type->run(watcher, f);
    }
}

void mfi_future_run_relays(mfut_future *f)
{
    spin_lock(&f->lock);
    struct node *relays = future_has_ended(f) ? take_relays(f) : NULL;
    spin_unlock(&f->lock);
    run_taken(f, relays);
}

/* The backlog gets f before the relays run, so that its callbacks come before those of whatever
 * the relays end. Only relays get a hold: the thread that is woken may take this one's CPU, and the
 * value would outlive its last handle for that long. */
static NOINLINE void hand_over_and_unlock(mfut_future *f)
{
    struct node *relays = take_relays(f);
    f->holds += relays != NULL;
    spin_unlock(&f->lock);
    if (!mfi_backlog_add_future(f))
        agenda_add_future(&mfi_scope->agenda, f);
    mfi_backlog_add_rest_if_late();
    if (!relays)
        return;
    run_taken(f, relays);
    mfi_future_unhold(f);
}

HOT_INLINE void run_watchers_and_unlock(struct scope *scope, mfut_future *f)
{
    while (f->watchers.first) {
        struct watcher *watcher = watcher_at(f->watchers.first);
        if (unlikely(!may_run_callbacks() || mfi_time_limit) &&
            watcher->type->class == WATCHER_CALLBACK &&
            !(may_run_callbacks() && has_time_for_more())) {
            hand_over_and_unlock(f);
            return;
        }
        list_remove(&f->watchers, &watcher->node);
        spin_unlock(&f->lock);
        scope->notifying = f;
        watcher->type->run(watcher, f);
        scope->notifying = NULL;
        spin_lock(&f->lock);
    }
    store_release(&f->state, STATE_SETTLED);
    unlock_settled(f);
    tally(TALLY_SETTLED);
}

void mfi_future_run_agenda(struct scope *scope)
{
    for (mfut_future *f; (f = scope->agenda.first_future);) {
        scope->agenda.first_future = f->next_on_agenda;
        spin_lock(&f->lock);
        run_watchers_and_unlock(scope, f);
        if (unlikely(scope->agenda.first_job) && scope->agenda.first_job->frees_memory)
            return;
    }
}

void mfi_future_notify_and_unlock(mfut_future *f)
{
    struct scope scope;
    scope_enter(&scope);
    if (likely(scope.depth <= MFUT_MAX_CALLBACK_DEPTH)) {
        run_watchers_and_unlock(&scope, f);
    } else {
        spin_unlock(&f->lock);
        agenda_add_future(&scope.agenda, f);
    }
    scope_leave(&scope);
}

void mfi_future_notify(mfut_future *f)
{
    spin_lock(&f->lock);
    mfi_future_notify_and_unlock(f);
}

void mfi_future_watch_last(mfut_future *f, struct watcher *relay)
{
    spin_lock(&f->lock);
    change_flags(f, 0, FLAG_RELAYS_TAKEN);
    list_append(&f->watchers, &relay->node);
    spin_unlock(&f->lock);
}

bool mfi_future_unwatch(mfut_future *f, struct watcher *watcher)
{
    spin_lock(&f->lock);
    bool listed = node_is_listed(&watcher->node);
    if (listed)
        list_remove(&f->watchers, &watcher->node);
    spin_unlock(&f->lock);
    return listed;
}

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
    struct fence_frame frame = fences_enter(f);
    int64_t start = trace_time();
    continuation.callback(f, continuation.arg);
    trace_run("callback", f, f, start);
    fences_leave(frame);
}

static void run_destroy(struct watcher *watcher, mfut_future *f)
{
    struct continuation continuation = consume(watcher, f);
    continuation.destroy(continuation.arg);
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
