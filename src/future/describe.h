/* What a future is, in words, for dumps and traces. */
#ifndef MFUT_FUTURE_DESCRIBE_H
#define MFUT_FUTURE_DESCRIBE_H

#include "future/future.h"

/* For a future that is held, or not yet published. */
void mfi_describe(mfut_future *f, mfut_ext_description *description);

/* The detail of a send, a receive or a probe. `direction` is "to" or "from". */
void mfi_describe_envelope(mfut_ext_description *description, const char *direction, int rank,
                           int tag, MPI_Comm comm);

#endif
