#include "base/thread_exit.h"

#include <pthread.h>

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
