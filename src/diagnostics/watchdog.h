/* The thread that reports stalls. The caller keeps starting and stopping from overlapping. */
#ifndef MFUT_DIAGNOSTICS_WATCHDOG_H
#define MFUT_DIAGNOSTICS_WATCHDOG_H

#include "base/compiler.h"

/* It calls MPI. Gives 0 or an errno. */
int mfi_watchdog_start(double seconds, int thread_level);

/* It does nothing if the thread is not running. */
void mfi_watchdog_stop(void);

#endif
