#include "base/lock.h"

#include "base/thread_exit.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

#ifdef HAVE_LINUX_MEMBARRIER_H
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool prepare_barrier(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

/* Once registered, it can only fail for a passing lack of kernel memory, or in a forked child,
 * which has to register again. */
static void barrier_on_all_threads(void)
{
    while (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0 &&
           prepare_barrier())
        sched_yield();
}
#else
static bool prepare_barrier(void)
{
    return false;
}

static void barrier_on_all_threads(void)
{
}
#endif

_Atomic size_t mfi_other_threads;
THREAD_LOCAL struct locker mfi_locker;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static struct locker *owner; /* in its thread's memory; NULL once the bias is gone for good */
static bool may_bias = true;
static size_t guests;

/* Waits a little for a thread that holds a lock. It may have lost its core, and with real-time
 * priorities yielding would not give it back. */
static void back_off(unsigned attempts)
{
    if (attempts < 64)
        cpu_relax();
    else if (attempts < 256)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

/* Under the mutex. The owner decides its mode anew at its next lock. */
static void revoke_bias(void)
{
    if (!owner || atomic_exchange(&owner->mode, LOCK_UNDECIDED) != LOCK_BIASED)
        return;
    barrier_on_all_threads();
    for (unsigned attempts = 0; atomic_load(&owner->inside); attempts++)
        back_off(attempts);
}

static void give_up_bias(void)
{
    pthread_mutex_lock(&mutex);
    revoke_bias();
    owner = NULL;
    pthread_mutex_unlock(&mutex);
}

void mfi_try_to_bias_locks(void)
{
    static THREAD_LOCAL struct exit_hook hook;
    pthread_mutex_lock(&mutex);
    if (may_bias && prepare_barrier() && mfi_at_thread_exit(&hook, give_up_bias)) {
        owner = &mfi_locker;
        mfi_locker.was_owner = true;
    }
    may_bias = false;
    pthread_mutex_unlock(&mutex);
}

/* The owner lowers its flag first, since a revoker waits for that with the mutex. */
void mfi_decide_lock_mode(void)
{
    bias_leave();
    pthread_mutex_lock(&mutex);
    if (!mfi_locker.was_owner) {
        atomic_fetch_add(&mfi_other_threads, 1);
        revoke_bias();
        owner = NULL;
        may_bias = false;
    }
    atomic_store(&mfi_locker.mode, owner && !guests ? LOCK_BIASED : LOCK_SHARED);
    pthread_mutex_unlock(&mutex);
}

void mfi_guest_enter(void)
{
    pthread_mutex_lock(&mutex);
    guests++;
    revoke_bias();
    atomic_store(&mfi_locker.mode, LOCK_SHARED);
    pthread_mutex_unlock(&mutex);
}

void mfi_guest_leave(void)
{
    pthread_mutex_lock(&mutex);
    guests--;
    revoke_bias();
    atomic_store(&mfi_locker.mode, LOCK_UNDECIDED);
    pthread_mutex_unlock(&mutex);
}

/* This really locks, even if the thread has just been given the bias. */
void mfi_lock_slow(spinlock *lock)
{
    if (load_relaxed(&mfi_locker.mode) != LOCK_SHARED)
        mfi_decide_lock_mode();
    for (unsigned attempts = 0; load_relaxed(lock) || atomic_exchange(lock, true); attempts++)
        back_off(attempts);
}
