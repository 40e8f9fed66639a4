/* What a future is, in words, for dumps and traces. */
#ifndef MFUT_DIAGNOSTICS_DESCRIBE_H
#define MFUT_DIAGNOSTICS_DESCRIBE_H

#include "future/future.h"

/* For a future that has a reference, or not yet published. */
void mfi_describe(mfut_future *f, struct description *description);

#endif
