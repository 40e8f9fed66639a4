/* A device's throttle. Functions here are called under the lock. */
#ifndef MFUT_DEVICE_ADMISSION_H
#define MFUT_DEVICE_ADMISSION_H

#include "device/work.h"

int mfi_ensure_throttle(const char *call, mfut_device *device);

/* If this thread is inside a launch, its slot will be held for the stream's work too. */
void mfi_note_use_by_launch(mfut_stream *stream);

/* Begins the work of an operator or a copy, once the throttle has a slot for it. It may let go of
 * the lock meanwhile, so the work has no commands yet. */
int mfi_work_admit(const char *call, mfut_stream *stream, size_t room,
                   struct dispatch_frame *deferral, struct work **work);

#endif
