/* Opening devices, by name or for a context of the program's. */
#ifndef MFUT_DEVICE_OPEN_H
#define MFUT_DEVICE_OPEN_H

#include "device/device.h"

/* Finds the device, or opens it. `native` is from the backend's stream_locate, or NULL. */
int mfi_device_open(const char *call, const mfut_backend *backend, int index, void *native,
                    mfut_device **opened);

#endif
