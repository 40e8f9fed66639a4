/* Noticing that works are over, and stopping with the library. Called under the lock. */
#ifndef MFUT_DEVICE_FINISH_H
#define MFUT_DEVICE_FINISH_H

#include "device/stream.h"

/* A work has been added to the stream. */
void mfi_count_work(mfut_stream *stream);

/* Has progress poll the devices, and mfut_finalize stop them. */
void mfi_join_progress(void);

/* Makes a fault of what a backend or a host function on this thread has just failed with. It needs
 * no lock. */
void mfi_fault_set(struct fault *fault, int code, const char *what, const mfut_device *device);

#endif
