/* Spin locks and counters that cost no atomic read-modify-write while one thread has the library
 * to itself.
 *
 * The thread that first calls mfut_init is the soloist. It takes no lock, and only raises its
 * `inside` flag. Any other thread, before its first lock, ends the soloist's mode, forces a memory
 * barrier on all threads, and waits for that flag to drop. From then on everyone really locks.
 *
 * So locks never nest, and nothing under one may block, call out, or use a counter. */
#ifndef MFUT_BASE_LOCK_H
#define MFUT_BASE_LOCK_H

#include "base/compiler.h"

typedef atomic_bool spinlock; /* zero is unlocked */

enum lock_mode { LOCK_NEWCOMER, LOCK_SOLO, LOCK_SOLO_ENDED, LOCK_SHARED };

struct locker {
    atomic_bool inside;   /* written by its thread alone */
    _Atomic uint8_t mode; /* also written, in the soloist's, by the first newcomer */
};

INTERNAL THREAD_LOCAL struct locker mfi_locker;

/* Not zero once a thread besides the soloist has taken a lock, or is about to. */
INTERNAL _Atomic size_t mfi_newcomers;

/* Makes the caller the soloist, if no thread has locked yet and the system has the barrier. */
void mfi_try_solo(void);
void mfi_join_company(void);
void mfi_lock_slow(spinlock *lock);

HOT_INLINE enum lock_mode solo_enter(void)
{
    store_relaxed(&mfi_locker.inside, true);
    atomic_signal_fence(memory_order_seq_cst); /* a full fence, given the newcomer's barrier */
    return load_acquire(&mfi_locker.mode);
}

/* The release pairs with the newcomer's wait in mfi_join_company. */
HOT_INLINE void solo_leave(void)
{
    store_release(&mfi_locker.inside, false);
}

/* The acquire pairs with the release in spin_unlock. */
HOT_INLINE void spin_lock(spinlock *lock)
{
    enum lock_mode mode = solo_enter();
    if (likely(mode == LOCK_SOLO))
        return;
    if (unlikely(mode != LOCK_SHARED) ||
        unlikely(atomic_exchange_explicit(lock, true, memory_order_acquire)))
        mfi_lock_slow(lock);
}

/* Two stores cost less than asking which is needed. The soloist's first is harmless, since no other
 * thread locks anything before its second. */
HOT_INLINE void spin_unlock(spinlock *lock)
{
    store_release(lock, false);
    solo_leave();
}

/* Adds to a counter and returns the new value. Sequentially consistent among threads. */
HOT_INLINE size_t counter_add(_Atomic size_t *counter, ptrdiff_t change)
{
    enum lock_mode mode = solo_enter();
    if (likely(mode == LOCK_SOLO)) {
        size_t value = load_relaxed(counter) + (size_t)change;
        store_relaxed(counter, value);
        solo_leave();
        return value;
    }
    if (unlikely(mode != LOCK_SHARED))
        mfi_join_company();
    return atomic_fetch_add(counter, (size_t)change) + (size_t)change;
}

#endif
