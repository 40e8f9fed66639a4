/* The pending futures, as text. */
#ifndef MFUT_DIAGNOSTICS_DUMP_H
#define MFUT_DIAGNOSTICS_DUMP_H

#include "base/compiler.h"

#include <stdio.h>

/* Lines to go before and after a dump. */
struct stall_report {
    const char *heading, *cures;
};

/* As mfut_dump, but it records no error. A stall, which may be NULL, also gets a hint. */
int mfi_dump(FILE *out, const struct stall_report *stall);

#endif
