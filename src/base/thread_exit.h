/* Cleaning up after a thread. */
#ifndef MFUT_BASE_THREAD_EXIT_H
#define MFUT_BASE_THREAD_EXIT_H

#include "base/compiler.h"

/* Runs `cleanup` when the calling thread exits. A module calls this when it first keeps something
 * for a thread; `hook` is thread-local, and may be armed again by its own cleanup's callers.
 * False if the system has no room for that, and the cleanup will not run. */
struct exit_hook {
    void (*cleanup)(void); /* NULL while not armed */
    struct exit_hook *next;
};
bool mfi_at_thread_exit(struct exit_hook *hook, void (*cleanup)(void));

#endif
