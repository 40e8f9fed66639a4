/* What the program and its environment ask of mfut_init. */
#ifndef MFUT_RUNTIME_SETTINGS_H
#define MFUT_RUNTIME_SETTINGS_H

#include "base/error.h"

/* Part of a variable's value. */
struct text {
    const char *start;
    int length;
};

struct settings {
    const char *thread_asked_by; /* the name of the flag or the variable, or NULL */
    double watchdog;             /* in seconds; 0 for none */
    struct text trace;           /* the prefix; empty for none */
    size_t trace_bytes;
};

int mfi_read_settings(const mfut_options *options, struct settings *settings);

#endif
