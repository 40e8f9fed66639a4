/* Starting and stopping the diagnostics. */
#ifndef MFUT_DIAGNOSTICS_DIAGNOSTICS_H
#define MFUT_DIAGNOSTICS_DIAGNOSTICS_H

#include "base/compiler.h"

struct diagnostics_settings {
    double watchdog;   /* in seconds; 0 for none */
    const char *trace; /* the prefix, which need not end in a null */
    int trace_length;  /* 0 for none */
    size_t trace_bytes;
    const char *state; /* likewise, of the watchdog's file */
    int state_length;
    int thread_level;
};

/* Makes the diagnostics the observer of futures, and starts what is asked for. */
int mfi_diagnostics_start(const struct diagnostics_settings *settings);
void mfi_diagnostics_stop(void);

#endif
