/* Steps of a chain that were lost. Callers seldom check mfut_chain, so a future on which it failed
 * is marked: what is made from it fails, unless the next step that this thread chains to it is the
 * same one again. */
#ifndef MFUT_COMPOSE_THEN_H
#define MFUT_COMPOSE_THEN_H

#include "future/future.h"

COLD void mfi_lose_step(mfut_future *parent, mfut_then_fn *fn, void *arg);

/* For an unpublished child that has inherited the mark, and has its function. Tells whether it is
 * that same step. If not, it must end as the second function does it. */
COLD bool mfi_mend_lost_step(mfut_future *parent, mfut_future *child);
void mfi_skip_step(struct watcher *watcher, mfut_future *parent);

#endif
