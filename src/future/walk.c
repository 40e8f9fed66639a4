#include "future/walk.h"

enum { LINKS_SEARCHED = 16, COLLECTIONS_SEARCHED = 4 /* in depth */ };

static mfut_future *read_upstream(mfut_future *f)
{
    spin_lock(&f->lock);
    mfut_future *upstream = future_has_ended(f) ? NULL : f->upstream;
    spin_unlock(&f->lock);
    return upstream;
}

/* Locks do not nest, so the upstream may be freed, and its slot reused, between the read and the
 * reference. But f has let go of it by then, which a second read shows. */
mfut_future *mfi_future_ref_upstream(mfut_future *f)
{
    for (;;) {
        mfut_future *upstream = read_upstream(f);
        if (!upstream)
            return NULL;
        if (!mfi_future_try_ref(upstream))
            continue;
        if (read_upstream(f) == upstream)
            return upstream;
        mfi_future_unref(upstream);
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
    if (load_relaxed(&f->state) != STATE_FREE && mfi_future_try_ref(f)) {
        visitor->visit(f, visitor->arg);
        mfi_future_unref(f);
    }
}

void mfi_future_visit_all(void (*visit)(mfut_future *f, void *arg), void *arg)
{
    mfi_slab_visit(SLAB_FUTURES, visit_slot, &(struct visitor){visit, arg});
}

static struct producer *own_work(mfut_future *f)
{
    spin_lock(&f->lock);
    struct producer *producer = future_has_ended(f) || f->upstream ? NULL : f->producer;
    spin_unlock(&f->lock);
    return producer;
}

/* The producer at the top of the links from f, with a reference to its future, or NULL. */
static struct producer *ref_work_above(mfut_future *f, bool through_shields)
{
    future_ref(f);
    for (int links = 0; f; links++) {
        struct producer *producer = own_work(f);
        if (producer)
            return producer;
        bool last = links == LINKS_SEARCHED || (!through_shields && has_flag(f, FLAG_SHIELD));
        mfut_future *next = last ? NULL : mfi_future_ref_upstream(f);
        mfi_future_unref(f);
        f = next;
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by collections_left */
static bool walk_from(mfut_future *f, const struct walk *walk, int collections_left)
{
    struct producer *producer = ref_work_above(f, !walk->essential);
    if (!producer)
        return false;
    const struct producer_type *type = producer->type;
    bool found = !type->inputs && walk->visit(producer, walk->arg);
    if (type->inputs && collections_left > 0 && (type->needs_all_inputs || !walk->essential)) {
        size_t count = 0;
        mfut_future *const *inputs = type->inputs(producer, &count);
        for (size_t i = 0; count <= walk->widest && i < count; i++)
            found |= walk_from(inputs[i], walk, collections_left - 1);
    }
    mfi_future_unref(producer->future);
    return found;
}

bool mfi_walk_dependencies(mfut_future *f, const struct walk *walk)
{
    return walk_from(f, walk, COLLECTIONS_SEARCHED);
}
