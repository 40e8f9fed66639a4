#include "base/thread.h"

#include "base/alloc.h"
#include "base/error.h"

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
