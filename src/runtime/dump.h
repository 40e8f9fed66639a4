/* The pending futures, as text. */
#ifndef MFUT_RUNTIME_DUMP_H
#define MFUT_RUNTIME_DUMP_H

#include "base/compiler.h"

#include <stdio.h>

/* As mfut_dump, between the lines of `before` and `after`. It records no error. */
int mfi_dump(FILE *out, const char *before, const char *after);

#endif
