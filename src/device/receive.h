/* Receiving tensors. */
#ifndef MFUT_DEVICE_RECEIVE_H
#define MFUT_DEVICE_RECEIVE_H

#include "device/device.h"

/* Enqueues the copies of the receives that f cannot end without, for a stream that is about to wait
 * for f. Where streams share a hardware queue, a copy behind that wait would never run. */
int mfi_start_receives_of(mfut_future *f);

#endif
