#include "future/link.h"

#include "future/cancel.h"
#include "future/set.h"
#include "future/walk.h"

/* Looking further would make building a long chain of links quadratic. mfut_finalize breaks the
 * cycles that get past this. */
enum { CYCLE_SEARCH_STEPS = 64 };

static void follow(struct watcher *watcher, mfut_future *source)
{
    future_end_with(container_of(watcher, mfut_future, own.watcher), future_share_outcome(source));
}

static const struct watcher_type link_type = {follow, WATCHER_RELAY};

/* Under the lock: the future that is linked to f by its first watcher, or NULL. */
static mfut_future *first_follower(const mfut_future *f)
{
    struct node *first = f->watchers.first;
    struct watcher *watcher = first ? container_of(first, struct watcher, node) : NULL;
    return watcher && watcher->type == &link_type ? container_of(watcher, mfut_future, own.watcher)
                                                  : NULL;
}

/* Under the lock, with one reference to `middle`: its follower, if passing the ending of `source`
 * on to that is all that it is still good for. A shield's cancel looks for its watcher on its
 * upstream, so shields stay where they are. */
static mfut_future *sole_follower(const mfut_future *middle, const mfut_future *source)
{
    if (load_relaxed(&middle->state) != STATE_LINKED || middle->upstream != source ||
        middle->handles || middle->refs != 1 || has_flag(middle, FLAG_SHIELD | FLAG_LOST_STEP) ||
        (has_flag(middle, FLAG_PROMISE) && middle->producer /* a cancel handler */))
        return NULL;
    mfut_future *follower = first_follower(middle);
    return follower && !list_next(&middle->watchers, middle->watchers.first) &&
                   !has_flag(follower, FLAG_SHIELD)
               ? follower
               : NULL;
}

/* Takes out a future that stands idly between f and another, so that a loop which links each step
 * to the next keeps none of its past steps. The caller is about to attach f, so none of the three
 * can end meanwhile. Once the middle one counts as free, a cancel on its way up from the follower
 * waits in mfi_future_ref_upstream for the new upstream. */
static bool drop_idle_follower(mfut_future *f)
{
    spin_lock(&f->lock);
    mfut_future *middle = first_follower(f);
    spin_unlock(&f->lock);
    if (!middle || !mfi_future_try_ref(middle))
        return false;
    spin_lock(&middle->lock);
    mfut_future *follower = sole_follower(middle, f);
    if (!follower) {
        middle->refs--;
        unlock_and_free_if_unused(middle);
        return false;
    }
    middle->outcome = outcome_empty();
    store_relaxed(&middle->state, STATE_FREE);
    spin_unlock(&middle->lock);

    spin_lock(&f->lock);
    list_replace(&f->watchers, &middle->own.watcher.node, &follower->own.watcher.node);
    spin_unlock(&f->lock);
    spin_lock(&follower->lock);
    follower->upstream = f;
    spin_unlock(&follower->lock);
    tally(TALLY_SETTLED);
    tally(TALLY_FREED);
    mfi_future_free_slow(middle);
    return true;
}

/* The caller, or its caller, has a reference to the source. A cancel that came before the watcher
 * was attached could not break a shield, and may not have seen the upstream, so it is redone. */
void mfi_link_attach(mfut_future *f, mfut_future *source)
{
    future_ref(f);
    while (drop_idle_follower(f))
        continue;
    f->own.watcher.type = &link_type;
    if (!future_watch_before(source, STATE_ENDED, &f->own.watcher))
        follow(&f->own.watcher, source);
    spin_lock(&f->lock);
    bool cancelled = program_cancelled(f);
    if (unlikely(cancelled)) {
        spin_unlock(&f->lock);
        mfi_cancel_upstream(f);
        spin_lock(&f->lock);
    }
    f->refs--;
    unlock_and_free_if_unused(f);
}

/* Under the lock, before the state says so: the watcher is on no list yet. */
static void become_linked(mfut_future *f)
{
    f->own.watcher.node.previous = NULL;
    change_flags(f, 0, FLAG_WATCHER_SPARE | FLAG_WATCHER_LENT);
    store_relaxed(&f->state, STATE_LINKED);
}

void mfi_result_attach_link(mfut_future *result)
{
    spin_lock(&result->lock);
    mfut_future *source = result->upstream;
    become_linked(result);
    spin_unlock(&result->lock);
    mfi_link_attach(result, source);
    mfi_future_unref(source);
}

/* Even if the collection ends without f, f would share a value that keeps f alive. */
static bool is_input_of(mfut_future *collected, const mfut_future *f)
{
    spin_lock(&collected->lock);
    struct producer *producer = collected->producer;
    spin_unlock(&collected->lock);
    if (!producer || !producer->type->inputs)
        return false;
    size_t count = 0;
    mfut_future *const *inputs = producer->type->inputs(producer, &count);
    for (size_t i = 0; i < count && i < CYCLE_SEARCH_STEPS; i++)
        if (inputs[i] == f)
            return true;
    return false;
}

static bool depends_on(mfut_future *source, mfut_future *f)
{
    spin_lock(&f->lock);
    bool collected = f->refs > 0;
    bool watched = f->watchers.first != NULL;
    spin_unlock(&f->lock);
    if (collected && is_input_of(source, f))
        return true;

    mfut_future *step = collected || watched ? mfi_future_ref_upstream(source) : NULL;
    for (int steps = 1; step; steps++) {
        bool found = step == f || (collected && is_input_of(step, f));
        mfut_future *next =
            found || steps == CYCLE_SEARCH_STEPS ? NULL : mfi_future_ref_upstream(step);
        mfi_future_unref(step);
        if (found)
            return true;
        step = next;
    }
    return false;
}

/* Locks f if it may be linked. A link needs the future's own watcher, so a callback that has
 * borrowed it moves to a cell. */
static int lock_to_link(const char *call, mfut_future *f)
{
    struct continuation *cell = NULL;
    spin_lock(&f->lock);
    if (has_flag(f, FLAG_WATCHER_LENT) && !refusal_to_set(f)) {
        spin_unlock(&f->lock);
        cell = cell_alloc();
        if (!cell)
            return fail_nomem(call);
        spin_lock(&f->lock);
    }
    int code = refusal_to_set(f);
    if (code) {
        spin_unlock(&f->lock);
        if (cell)
            cell_free(cell);
        mfi_explain_refusal(call, code);
    } else if (cell) {
        *cell = f->own;
        list_replace(&f->watchers, &f->own.watcher.node, &cell->watcher.node);
    }
    return code;
}

int mfut_set_from(mfut_future *f, mfut_future *source)
{
    if (!f || !source)
        return fail_null(__func__, f ? "the source" : "the future");
    if (f == source || depends_on(source, f))
        return fail(MFUT_ERR_ARG,
                    "%s: the future would wait for itself, or keep itself alive; link it to one "
                    "that does not depend on it",
                    __func__);
    future_ref(source);
    int code = lock_to_link(__func__, f);
    if (code) {
        mfi_future_unref(source);
        return code;
    }
    f->upstream = source;
    if (load_relaxed(&f->state) == STATE_RESULT) {
        store_relaxed(&f->state, STATE_STAGED_LINK); /* which keeps the reference */
        spin_unlock(&f->lock);
        return 0;
    }
    become_linked(f);
    spin_unlock(&f->lock);

    struct dispatch_frame frame;
    frame_enter(&frame);
    mfi_link_attach(f, source);
    mfi_future_unref(source);
    frame_leave(&frame);
    return 0;
}
