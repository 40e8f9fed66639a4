/* Requests to cancel, and their way up the graph. Both functions need a scope, and a reference to
 * f; producers hear of the request when the scope is left. */
#ifndef MFUT_FUTURE_CANCEL_H
#define MFUT_FUTURE_CANCEL_H

#include "future/future.h"

void mfi_cancel(mfut_future *f);

/* Passes on a request that f already has. */
void mfi_cancel_upstream(mfut_future *f);

#endif
