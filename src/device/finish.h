/* Noticing that works are over. */
#ifndef MFUT_DEVICE_FINISH_H
#define MFUT_DEVICE_FINISH_H

#include "device/work.h"

/* Finishes the works of a device that are over. Tells whether there were any. */
bool mfi_finish_works(mfut_device *device);

/* What is known by now of a work's failure. */
const struct outcome *mfi_work_known_failure(struct work *work);

/* Lets go of the lock, and drives progress until some work of the device has finished. False if
 * none has in that time; and at once, if there is none or this thread cannot wait. */
bool mfi_await_any_work(mfut_device *device, double seconds, struct dispatch_frame *deferral);

#endif
