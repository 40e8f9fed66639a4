/* Starting the library's threads. */
#ifndef MFUT_BASE_THREAD_H
#define MFUT_BASE_THREAD_H

#include "base/compiler.h"

#include <pthread.h>
#include <signal.h>

/* Blocks every signal but faults in the calling thread. `before`, unless NULL, gets the old mask.
 */
void mfi_block_signals(sigset_t *before);

/* Starts a thread that blocks every signal but faults, so that the application's signals go to its
 * own threads. `attributes` may be NULL. Debuggers and traces show the name, which has at most 15
 * characters. Gives 0 or an errno. */
int mfi_start_thread(pthread_t *thread, const pthread_attr_t *attributes, const char *name,
                     void *(*run)(void *), void *arg);

/* Records that `what` could not be started, and gives the code for that errno. */
COLD int mfi_fail_thread(const char *call, const char *what, int error);

#endif
