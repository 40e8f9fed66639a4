/* What the program and its environment ask of mfut_init. */
#ifndef MFUT_RUNTIME_SETTINGS_H
#define MFUT_RUNTIME_SETTINGS_H

#include "base/error.h"

struct settings {
    const char *thread_asked_by; /* the name of the flag or the variable, or NULL */
};

int mfi_read_settings(const mfut_options *options, struct settings *settings);

#endif
