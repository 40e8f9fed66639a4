/* Starting devices with their first use, polling them, and stopping them with the library. */
#ifndef MFUT_DEVICE_LIFECYCLE_H
#define MFUT_DEVICE_LIFECYCLE_H

#include "device/device.h"

/* Comes before a device's first work in each run of the library. It gives the device its throttle.
 */
int mfi_device_start(const char *call, mfut_device *device);

#endif
