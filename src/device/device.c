#include "device/device.h"

mfut_device *mfi_devices;
_Atomic size_t mfi_holds;
_Atomic size_t mfi_calls_blocking_frees;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void mfi_devices_lock(struct dispatch_frame *deferral)
{
    defer_begin(deferral);
    pthread_mutex_lock(&mutex);
}

bool mfi_devices_try_lock(struct dispatch_frame *deferral)
{
    if (pthread_mutex_trylock(&mutex) != 0)
        return false;
    defer_begin(deferral);
    return true;
}

void mfi_devices_unlock(struct dispatch_frame *deferral)
{
    pthread_mutex_unlock(&mutex);
    defer_end(deferral);
}

const char *mfut_device_name(const mfut_device *device)
{
    return device ? device->name : "";
}
