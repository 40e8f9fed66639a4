/* Biased spin locks and counters, which cost no atomic read-modify-write while one thread has the
 * library to itself.
 *
 * All locks are biased to the thread that first calls mfut_init. That owner takes no lock, and only
 * raises its `inside` flag. Any other thread, before its first lock, revokes the bias: it changes
 * the owner's mode, forces a memory barrier on all threads, and waits for that flag to drop. From
 * then on everyone really locks.
 *
 * So locks never nest, and nothing under one may block, call out, or use a counter. */
#ifndef MFUT_BASE_LOCK_H
#define MFUT_BASE_LOCK_H

#include "base/compiler.h"

typedef atomic_bool spinlock; /* zero is unlocked */

enum lock_mode { LOCK_UNDECIDED, LOCK_BIASED, LOCK_SHARED };

struct locker {
    atomic_bool inside;   /* written by its thread alone */
    _Atomic uint8_t mode; /* written under the mutex of lock.c, in the owner's by others too */
    bool was_owner;
    const spinlock *held; /* kept only for the invariants */
};

extern THREAD_LOCAL struct locker mfi_locker;

/* Not zero once a thread besides the owner has taken a lock, or is about to. Guests do not count.
 */
INTERNAL _Atomic size_t mfi_other_threads;

/* Makes the caller the owner, if no thread has locked yet and the system has the barrier. */
void mfi_try_to_bias_locks(void);

/* Gives this thread a mode, which revokes the bias unless it is the owner. */
void mfi_decide_lock_mode(void);

/* Around the locks of a thread that seldom takes any. The bias returns afterwards. */
void mfi_guest_enter(void);
void mfi_guest_leave(void);

void mfi_lock_slow(spinlock *lock);

#define assert_locked(lock) invariant(mfi_locker.held == (lock))
#define assert_no_lock() assert_locked(NULL)

HOT_INLINE void note_lock_held(const spinlock *lock)
{
#ifdef MFUT_DEBUG
    mfi_locker.held = lock;
#endif
    (void)lock;
}

HOT_INLINE enum lock_mode bias_enter(void)
{
    assert_no_lock();
    store_relaxed(&mfi_locker.inside, true);
    atomic_signal_fence(memory_order_seq_cst); /* a full fence, given the revoker's barrier */
    return load_acquire(&mfi_locker.mode);
}

/* The release pairs with the revoker's wait for the flag. */
HOT_INLINE void bias_leave(void)
{
    store_release(&mfi_locker.inside, false);
}

/* The acquire pairs with the release in spin_unlock. */
HOT_INLINE void spin_lock(spinlock *lock)
{
    enum lock_mode mode = bias_enter();
    note_lock_held(lock);
    if (likely(mode == LOCK_BIASED))
        return;
    if (unlikely(mode != LOCK_SHARED) ||
        unlikely(atomic_exchange_explicit(lock, true, memory_order_acquire)))
        mfi_lock_slow(lock);
}

/* Two stores cost less than asking which is needed. The owner's first is harmless, since no other
 * thread locks anything before its second. */
HOT_INLINE void spin_unlock(spinlock *lock)
{
    assert_locked(lock);
    note_lock_held(NULL);
    store_release(lock, false);
    bias_leave();
}

/* Sets a flag unless it is set, as an acquiring test-and-set does. Unlike a spin lock, a lock that
 * is made of such a flag may be held across other locks, and for long. */
HOT_INLINE bool flag_try_set(atomic_bool *flag)
{
    enum lock_mode mode = bias_enter();
    if (likely(mode == LOCK_BIASED)) {
        bool was_clear = !load_acquire(flag);
        if (likely(was_clear))
            store_relaxed(flag, true);
        bias_leave();
        return was_clear;
    }
    if (unlikely(mode != LOCK_SHARED))
        mfi_decide_lock_mode();
    return !atomic_exchange_explicit(flag, true, memory_order_acquire);
}

/* Adds to a counter and returns the new value. Sequentially consistent among threads. */
HOT_INLINE size_t counter_add(_Atomic size_t *counter, ptrdiff_t change)
{
    enum lock_mode mode = bias_enter();
    if (likely(mode == LOCK_BIASED)) {
        size_t value = load_relaxed(counter) + (size_t)change;
        store_relaxed(counter, value);
        bias_leave();
        return value;
    }
    if (unlikely(mode != LOCK_SHARED))
        mfi_decide_lock_mode();
    return atomic_fetch_add(counter, (size_t)change) + (size_t)change;
}

#endif
