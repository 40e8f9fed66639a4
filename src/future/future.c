#include "future/future.h"

void mfi_producer_free(struct producer *producer)
{
    cell_free(producer);
}

bool mfi_future_try_ref(mfut_future *f)
{
    spin_lock(&f->lock);
    bool exists = load_acquire(&f->state) != STATE_FREE;
    if (exists)
        f->refs++;
    spin_unlock(&f->lock);
    return exists;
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
