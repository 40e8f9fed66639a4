/* Finding the work that a future waits for. */
#ifndef MFUT_FUTURE_BEHIND_H
#define MFUT_FUTURE_BEHIND_H

#include "future/future.h"

struct search {
    bool (*visit)(struct producer *producer, void *arg); /* its future is held meanwhile */
    void *arg;
    size_t widest;  /* collections with more inputs are passed over */
    bool essential; /* only work that f cannot end without: none behind a shield or an `any` */
};

/* Visits the work behind f, to which the caller has a reference, through a few links and
 * collections. Tells whether any visit gave true. */
bool mfi_search_behind(mfut_future *f, const struct search *search);

#endif
