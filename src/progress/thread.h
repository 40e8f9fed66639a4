/* The progress thread. The caller keeps starting and stopping from overlapping. */
#ifndef MFUT_PROGRESS_THREAD_H
#define MFUT_PROGRESS_THREAD_H

#include "base/compiler.h"

#include <signal.h>

/* Gives 0 or an errno. */
int mfi_progress_thread_start(void);
void mfi_progress_thread_stop(void);
bool mfi_progress_thread_runs(void);

/* Has the thread make no more passes, ahead of stopping it. False if it is still inside a callback
 * after a while: that may be waiting for what only finalizing ends. */
bool mfi_progress_thread_dismiss(void);

/* The caller's signal mask. For the progress thread, which blocks signals, that of its starter. */
void mfi_get_program_signal_mask(sigset_t *mask);

#endif
