/* What the program and its environment ask of mfut_init. */
#ifndef MFUT_RUNTIME_SETTINGS_H
#define MFUT_RUNTIME_SETTINGS_H

#include "base/error.h"
#include "diagnostics/diagnostics.h"

struct settings {
    bool program_wants_thread, environment_wants_thread;
    bool waits_never_sleep;
    bool binds_calls, calls_are_bound; /* what MFUT_INTERCEPT asks for, and what came of it */
    struct diagnostics_settings diagnostics;
};

/* The first starts the settings, and the second adds to them. */
int mfi_read_init_options(const mfut_options *options, struct settings *settings);
int mfi_read_environment(struct settings *settings);

/* For binding, which comes before the environment is read. */
bool mfi_environment_wants_watchdog(void);

/* Gives `code`, and unless that is 0 prints the last error. Whoever set a variable may have no
 * other way to learn of it, as a program need not check mfut_init. */
int mfi_blame_environment(int code);

/* For a variable that is on unless it is turned off. */
int mfi_read_switch(const char *call, const char *variable, bool *is_on);

/* It leaves *count alone if the environment variable is unset or empty. */
int mfi_read_count(const char *call, const char *variable, size_t *count);

#endif
