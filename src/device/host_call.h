/* Where a stream waits for the host. Each of these uses the work's one host call. */
#ifndef MFUT_DEVICE_HOST_CALL_H
#define MFUT_DEVICE_HOST_CALL_H

#include "device/work.h"

/* The stream runs a function, which may block. */
int mfi_work_call(struct work *work, const char *what, mfut_host_fn *fn, void *arg);

/* The stream waits for a work of any device, which is one of its sources. */
int mfi_work_follow_foreign(struct work *work, struct work *source);

/* The stream waits until a future has ended, with any device work behind its value. The work fails
 * if that does. */
int mfi_work_hold(struct work *work, mfut_future *f);

#endif
