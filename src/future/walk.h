/* Walking over futures: all of them, or those that one waits for. */
#ifndef MFUT_FUTURE_WALK_H
#define MFUT_FUTURE_WALK_H

#include "future/dispatch.h"

/* Calls `visit` for each future that exists, with a reference to it. */
void mfi_future_visit_all(void (*visit)(mfut_future *f, void *arg), void *arg);

/* The future that f waits for, with a reference to it, or NULL. */
mfut_future *mfi_future_ref_upstream(mfut_future *f);

struct walk {
    bool (*visit)(struct producer *producer, void *arg); /* its future has a reference meanwhile */
    void *arg;
    size_t widest;  /* collections with more inputs are passed over */
    bool essential; /* only work that f cannot end without: none behind a shield or an `any` */
};

/* Visits the work that f depends on, to which the caller has a reference, through a few links and
 * collections. Tells whether any visit gave true. */
bool mfi_walk_dependencies(mfut_future *f, const struct walk *walk);

#endif
