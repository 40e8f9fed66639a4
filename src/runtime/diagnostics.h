/* Starting and stopping the trace and the watchdog, around the library's running. */
#ifndef MFUT_RUNTIME_DIAGNOSTICS_H
#define MFUT_RUNTIME_DIAGNOSTICS_H

#include "runtime/settings.h"

/* On failure nothing has been started. */
int mfi_diagnostics_start(const struct settings *settings);
void mfi_diagnostics_stop(void);

#endif
