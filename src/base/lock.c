#include "base/lock.h"

#include "base/thread.h"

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

_Atomic size_t mfi_newcomers;
THREAD_LOCAL struct locker mfi_locker;

static pthread_mutex_t company_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static struct locker *soloist; /* in its thread's memory; NULL once it has company, or has left */
static bool may_go_solo = true;

static void retire(void)
{
    pthread_mutex_lock(&company_mutex);
    if (soloist)
        atomic_store(&soloist->mode, LOCK_SOLO_ENDED);
    soloist = NULL;
    pthread_mutex_unlock(&company_mutex);
}

void mfi_try_solo(void)
{
    static THREAD_LOCAL struct exit_hook hook;
    pthread_mutex_lock(&company_mutex);
    if (may_go_solo && prepare_barrier() && mfi_at_thread_exit(&hook, retire)) {
        soloist = &mfi_locker;
        atomic_store(&soloist->mode, LOCK_SOLO);
    }
    may_go_solo = false;
    pthread_mutex_unlock(&company_mutex);
}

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

/* The former soloist comes here too, and lowers its flag before it waits for the mutex. */
void mfi_join_company(void)
{
    solo_leave();
    if (atomic_load(&mfi_locker.mode) == LOCK_NEWCOMER)
        atomic_fetch_add(&mfi_newcomers, 1);
    pthread_mutex_lock(&company_mutex);
    if (soloist) {
        atomic_store(&soloist->mode, LOCK_SOLO_ENDED);
        barrier_on_all_threads();
        for (unsigned attempts = 0; atomic_load(&soloist->inside); attempts++)
            back_off(attempts);
    }
    soloist = NULL;
    may_go_solo = false;
    pthread_mutex_unlock(&company_mutex);
    atomic_store(&mfi_locker.mode, LOCK_SHARED);
}

void mfi_lock_slow(spinlock *lock)
{
    if (load_relaxed(&mfi_locker.mode) != LOCK_SHARED)
        mfi_join_company();
    for (unsigned attempts = 0; load_relaxed(lock) || atomic_exchange(lock, true); attempts++)
        back_off(attempts);
}
