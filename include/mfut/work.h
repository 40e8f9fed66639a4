/* The application's own work as futures. Include <mfut.h>. */
#ifndef MFUT_WORK_H
#define MFUT_WORK_H

#include <mfut/future.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Does some work, and ends result as a then function does. result is borrowed. */
typedef int mfut_task_fn(mfut_future *result, void *arg);

/** Make a future of an operation that has to be polled.
 *
 * Progress calls poll, as it does a callback and on one thread at a time, until it sets or links
 * result or returns anything but MFUT_ERR_PENDING. A poll runs to its own end, so one that might
 * never finish must look at mfut_cancel_requested(result), or mfut_finalize will wait for it. */
MFUT_API int mfut_from_poll(mfut_task_fn *poll, void *arg, mfut_future **f);

#ifdef __cplusplus
}
#endif

#endif
