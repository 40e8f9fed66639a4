/* The pending futures, as text. */
#ifndef MFUT_DIAGNOSTICS_DUMP_H
#define MFUT_DIAGNOSTICS_DUMP_H

#include "diagnostics/arrivals.h"
#include "diagnostics/calls.h"

#include <stdio.h>

/* Lines to go before and after a dump. */
struct stall_report {
    const char *heading, *cures;
    const struct calls_seen *calls;
    const struct arrivals *arrivals;
};

/* As mfut_dump, but it records no error. A stall, which may be NULL, also gets a hint. */
int mfi_dump(FILE *out, const struct stall_report *stall);

#endif
