/* Creating, referring to and freeing futures. */
#include "future/future.h"

#include "future/closing.h"
#include "future/dossier.h"
#include "future/set.h"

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
    if (--f->handles == 0 && unlikely(is_unset_promise(f)))
        mfi_abandon_and_unlock(f);
    else
        unlock_and_free_if_unused(f);
}

void mfi_future_free_slow(mfut_future *f)
{
    struct box *box = outcome_box(&f->outcome);
    struct producer *producer = f->producer;
    if (unlikely(has_flag(f, FLAG_CLOSING_MET)))
        mfi_report_if_cut_short(f);
    if (unlikely(load_relaxed(&f->dossier)))
        mfi_dossier_close(f);
    slot_free(SLAB_FUTURES, f);
    if (producer)
        producer->type->dispose(producer);
    if (box)
        box_release(box);
}

void mfi_future_unhold(mfut_future *f)
{
    future_unhold(f);
}

bool mfi_future_try_hold(mfut_future *f)
{
    spin_lock(&f->lock);
    bool exists = load_acquire(&f->state) != STATE_FREE;
    if (exists)
        f->holds++;
    spin_unlock(&f->lock);
    return exists;
}

static mfut_future *read_upstream(mfut_future *f)
{
    spin_lock(&f->lock);
    mfut_future *upstream = future_has_ended(f) ? NULL : f->upstream;
    spin_unlock(&f->lock);
    return upstream;
}

/* Locks do not nest, so the upstream may be freed, and its slot reused, between the read and the
 * hold. But f has let go of it by then, which a second read shows. */
mfut_future *mfi_future_hold_upstream(mfut_future *f)
{
    for (;;) {
        mfut_future *upstream = read_upstream(f);
        if (!upstream)
            return NULL;
        if (!mfi_future_try_hold(upstream))
            continue;
        if (read_upstream(f) == upstream)
            return upstream;
        mfi_future_unhold(upstream);
    }
}

struct visitor {
    void (*visit)(mfut_future *f, void *arg);
    void *arg;
};

static void visit_slot(void *slot, void *arg)
{
    const struct visitor *visitor = arg;
    mfut_future *f = slot;
    if (load_relaxed(&f->state) != STATE_FREE && mfi_future_try_hold(f)) {
        visitor->visit(f, visitor->arg);
        mfi_future_unhold(f);
    }
}

void mfi_future_visit_all(void (*visit)(mfut_future *f, void *arg), void *arg)
{
    mfi_slab_visit(SLAB_FUTURES, visit_slot, &(struct visitor){visit, arg});
}

size_t mfi_live_futures(void)
{
    size_t freed = mfi_tally_total(TALLY_FREED);
    return mfi_tally_total(TALLY_CREATED) - freed;
}

bool mfi_any_future_unsettled(void)
{
    size_t settled = mfi_tally_total(TALLY_SETTLED);
    return mfi_tally_total(TALLY_CREATED) + mfi_tally_total(TALLY_REOPENED) != settled;
}
