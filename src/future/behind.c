#include "future/behind.h"

enum { LINKS_SEARCHED = 16, COLLECTIONS_SEARCHED = 4 /* in depth */ };

static struct producer *own_work(mfut_future *f)
{
    spin_lock(&f->lock);
    struct producer *producer = future_has_ended(f) || f->upstream ? NULL : f->producer;
    spin_unlock(&f->lock);
    return producer;
}

/* The producer at the top of the links from f, with a hold on its future, or NULL. */
static struct producer *hold_work_above(mfut_future *f, bool through_shields)
{
    future_hold(f);
    for (int links = 0; f; links++) {
        struct producer *producer = own_work(f);
        if (producer)
            return producer;
        bool last = links == LINKS_SEARCHED || (!through_shields && has_flag(f, FLAG_SHIELD));
        mfut_future *next = last ? NULL : mfi_future_hold_upstream(f);
        mfi_future_unhold(f);
        f = next;
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by collections_left */
static bool search_from(mfut_future *f, const struct search *search, int collections_left)
{
    struct producer *producer = hold_work_above(f, !search->essential);
    if (!producer)
        return false;
    const struct producer_type *type = producer->type;
    bool found = !type->inputs && search->visit(producer, search->arg);
    if (type->inputs && collections_left > 0 && (type->needs_all_inputs || !search->essential)) {
        size_t count = 0;
        mfut_future *const *inputs = type->inputs(producer, &count);
        for (size_t i = 0; count <= search->widest && i < count; i++)
            found |= search_from(inputs[i], search, collections_left - 1);
    }
    mfi_future_unhold(producer->future);
    return found;
}

bool mfi_search_behind(mfut_future *f, const struct search *search)
{
    return search_from(f, search, COLLECTIONS_SEARCHED);
}
