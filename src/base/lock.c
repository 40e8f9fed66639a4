#include "base/lock.h"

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

struct solo mfi_solo;
_Atomic size_t mfi_newcomers;
THREAD_LOCAL enum lock_mode mfi_lock_mode;

static pthread_mutex_t company_mutex = PTHREAD_MUTEX_INITIALIZER;
static bool have_soloist; /* guarded by company_mutex */

void mfi_try_solo(void)
{
    pthread_mutex_lock(&company_mutex);
    if (!have_soloist && !atomic_load(&mfi_solo.company) && prepare_barrier()) {
        have_soloist = true;
        mfi_lock_mode = LOCK_SOLO;
    }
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

void mfi_join_company(void)
{
    if (mfi_lock_mode == LOCK_SOLO) {
        solo_leave();
    } else {
        atomic_fetch_add(&mfi_newcomers, 1);
        pthread_mutex_lock(&company_mutex);
        if (!atomic_exchange(&mfi_solo.company, true) && have_soloist) {
            barrier_on_all_threads();
            for (unsigned attempts = 0; atomic_load(&mfi_solo.inside); attempts++)
                back_off(attempts);
        }
        pthread_mutex_unlock(&company_mutex);
    }
    mfi_lock_mode = LOCK_SHARED;
}

void mfi_lock_slow(spinlock *lock)
{
    if (mfi_lock_mode != LOCK_SHARED)
        mfi_join_company();
    for (unsigned attempts = 0; load_relaxed(lock) || atomic_exchange(lock, true); attempts++)
        back_off(attempts);
}
