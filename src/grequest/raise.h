/* Failures that go to MPI's error handler. */
#ifndef MFUT_GREQUEST_RAISE_H
#define MFUT_GREQUEST_RAISE_H

#include "base/compiler.h"

/* For a request that is about to fail. MPI's own message for an abort gives only a number, so if
 * the handler will end the job, this first prints the cause. */
COLD void mfi_explain_if_fatal(int code, const char *message);

/* For a call that could give no request: takes this thread's last error to the handler that a
 * failed request would meet. A thread that may not call MPI leaves that to the next progress. */
COLD void mfi_raise_last_error(void);

#endif
