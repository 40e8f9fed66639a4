#include "base/thread.h"

#include "base/error.h"
#include "base/memory.h"

#include <errno.h>
#include <string.h>

void mfi_block_signals(sigset_t *before)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, before);
}

/* A new thread inherits its creator's mask and name, so it has both from its first instruction. */
int mfi_start_thread(pthread_t *thread, const pthread_attr_t *attributes, const char *name,
                     void *(*run)(void *), void *arg)
{
    sigset_t before;
    mfi_block_signals(&before);
    char own_name[16];
    bool renamed = pthread_getname_np(pthread_self(), own_name, sizeof own_name) == 0 &&
                   pthread_setname_np(pthread_self(), name) == 0;
    int error = mfi_allocation_fails() ? ENOMEM : pthread_create(thread, attributes, run, arg);
    if (renamed)
        (void)pthread_setname_np(pthread_self(), own_name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int mfi_fail_thread(const char *call, const char *what, int error)
{
    return fail(error == ENOMEM ? MFUT_ERR_NOMEM : MFUT_ERR_LIMIT, "%s: the system refused %s: %s",
                call, what, strerror(error));
}

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key; /* written under key_once */
static THREAD_LOCAL struct exit_hook *exit_hooks;

static void run_exit_hooks(void *unused)
{
    (void)unused;
    while (exit_hooks) {
        struct exit_hook *hook = exit_hooks;
        void (*cleanup)(void) = hook->cleanup;
        exit_hooks = hook->next;
        hook->cleanup = NULL;
        cleanup();
    }
}

static void create_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, run_exit_hooks) == 0;
}

bool mfi_at_thread_exit(struct exit_hook *hook, void (*cleanup)(void))
{
    if (hook->cleanup)
        return true;
    *hook = (struct exit_hook){cleanup, exit_hooks};
    exit_hooks = hook;
    pthread_once(&key_once, create_exit_key);
    return have_exit_key && pthread_setspecific(exit_key, hook) == 0;
}

enum { TALLY_SLOTS = 512 };

/* A slot keeps its counts when its thread exits, and the next thread adds to them. */
struct tallies mfi_tally_slots[TALLY_SLOTS];
static struct tallies overflow; /* shared by the threads that found no slot */
_Atomic size_t mfi_tally_slots_used;
static THREAD_LOCAL struct exit_hook tally_hook;
THREAD_LOCAL struct tallies *mfi_tallies;

static void give_slot_back(void)
{
    if (mfi_tallies)
        atomic_store(&mfi_tallies->taken, false);
    mfi_tallies = NULL;
}

static void take_slot(void)
{
    mfi_at_thread_exit(&tally_hook, give_slot_back);
    for (size_t i = 0; i < TALLY_SLOTS; i++) {
        if (atomic_exchange(&mfi_tally_slots[i].taken, true))
            continue;
        size_t used = atomic_load(&mfi_tally_slots_used);
        while (used <= i && !atomic_compare_exchange_weak(&mfi_tally_slots_used, &used, i + 1))
            continue;
        mfi_tallies = &mfi_tally_slots[i];
        return;
    }
}

void mfi_tally_slow(enum tally kind)
{
    if (!tally_hook.cleanup)
        take_slot();
    atomic_fetch_add(&(mfi_tallies ? mfi_tallies : &overflow)->count[kind], 1);
}

size_t mfi_tally_total(enum tally kind)
{
    size_t total = load_acquire(&overflow.count[kind]);
    size_t used = load_acquire(&mfi_tally_slots_used);
    for (size_t i = 0; i < used; i++)
        total += load_acquire(&mfi_tally_slots[i].count[kind]);
    return total;
}
