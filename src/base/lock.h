/* Spin locks and counters that cost no atomic read-modify-write while one thread has the library
 * to itself.
 *
 * The thread that first calls mfut_init is the soloist. It takes no lock, and only raises its
 * `inside` flag. Any other thread, before its first lock, announces company, forces a memory
 * barrier on all threads, and waits for that flag to drop. From then on everyone really locks.
 *
 * So locks never nest, and nothing under one may block, call out, or use a counter. */
#ifndef MFUT_BASE_LOCK_H
#define MFUT_BASE_LOCK_H

#include "base/compiler.h"

typedef atomic_bool spinlock; /* zero is unlocked */

enum lock_mode { LOCK_NEWCOMER, LOCK_SOLO, LOCK_SHARED };

struct solo {
    _Alignas(CACHE_LINE) atomic_bool inside; /* written by the soloist alone */
    atomic_bool company;
};

INTERNAL struct solo mfi_solo;
INTERNAL THREAD_LOCAL enum lock_mode mfi_lock_mode;

/* How many threads besides the soloist have ever taken a lock. */
INTERNAL _Atomic size_t mfi_newcomers;

/* Makes the caller the soloist, if no thread has locked yet and the system has the barrier. */
void mfi_try_solo(void);
void mfi_join_company(void);
void mfi_lock_slow(spinlock *lock);

HOT_INLINE bool solo_enter(void)
{
    if (unlikely(mfi_lock_mode != LOCK_SOLO))
        return false;
    store_relaxed(&mfi_solo.inside, true);
    atomic_signal_fence(memory_order_seq_cst); /* a full fence, given the newcomer's barrier */
    return likely(!load_acquire(&mfi_solo.company));
}

/* The release pairs with the newcomer's wait in mfi_join_company. */
HOT_INLINE void solo_leave(void)
{
    store_release(&mfi_solo.inside, false);
}

/* The acquire pairs with the release in spin_unlock. */
HOT_INLINE void spin_lock(spinlock *lock)
{
    if (solo_enter())
        return;
    if (unlikely(mfi_lock_mode != LOCK_SHARED) ||
        unlikely(atomic_exchange_explicit(lock, true, memory_order_acquire)))
        mfi_lock_slow(lock);
}

HOT_INLINE void spin_unlock(spinlock *lock)
{
    if (likely(mfi_lock_mode == LOCK_SOLO))
        solo_leave();
    else
        store_release(lock, false);
}

/* Adds to a counter and returns the new value. Sequentially consistent among threads. */
HOT_INLINE size_t counter_add(_Atomic size_t *counter, ptrdiff_t change)
{
    if (solo_enter()) {
        size_t value = load_relaxed(counter) + (size_t)change;
        store_relaxed(counter, value);
        solo_leave();
        return value;
    }
    if (unlikely(mfi_lock_mode != LOCK_SHARED))
        mfi_join_company();
    return atomic_fetch_add(counter, (size_t)change) + (size_t)change;
}

#endif
