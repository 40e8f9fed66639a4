/* Counters that are spread over threads. */
#ifndef MFUT_BASE_TALLY_H
#define MFUT_BASE_TALLY_H

#include "base/compiler.h"

/* Events that only ever count up. Each thread counts its own, so that threads share no line. */
enum tally { TALLY_CREATED, TALLY_REOPENED, TALLY_SETTLED, TALLY_FREED, TALLY_KINDS };

struct tallies {
    _Alignas(CACHE_LINE) _Atomic size_t count[TALLY_KINDS]; /* written by the thread that has it */
    atomic_bool taken;
};

extern THREAD_LOCAL struct tallies *mfi_tallies;

/* Only when all slots are used does a thread count anywhere else. */
INTERNAL struct tallies mfi_tally_slots[];
INTERNAL _Atomic size_t mfi_tally_slots_used;

void mfi_tally_slow(enum tally kind);
size_t mfi_tally_total(enum tally kind);

/* The release pairs with the acquire in mfi_tally_total: a reader that sums a later event first
 * and an earlier one afterwards never sees more of the later. */
HOT_INLINE void tally(enum tally kind)
{
    struct tallies *mine = mfi_tallies;
    if (likely(mine))
        store_release(&mine->count[kind], load_relaxed(&mine->count[kind]) + 1);
    else
        mfi_tally_slow(kind);
}

/* While this is true, the first slot's counts are the totals. */
HOT_INLINE bool one_thread_has_counted(void)
{
    return likely(load_acquire(&mfi_tally_slots_used) <= 1);
}

#endif
