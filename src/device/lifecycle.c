#include "device/lifecycle.h"

#include "base/options.h"
#include "device/finish.h"
#include "exec/throttle_wait.h"
#include "runtime/settings.h"

#include <math.h>

static bool poll_devices(struct progress_source *source, const struct pass *pass, size_t budget)
{
    (void)source, (void)pass, (void)budget;
    struct dispatch_frame deferral;
    if (!mfi_devices_try_lock(&deferral))
        return false;
    bool any = false;
    for (mfut_device *device = mfi_devices; device; device = device->next)
        any |= mfi_finish_works(device);
    mfi_devices_unlock(&deferral);
    return any;
}

/* For an idle device. Tensors stay valid, and so a device that has some stays open. */
static void stop_device(mfut_device *device, struct dispatch_frame *deferral)
{
    for (mfut_stream *stream = device->streams; stream; stream = stream->next) {
        mfi_inputs_release(stream->declared);
        stream->declared = NULL;
        mfi_stream_stop(stream);
        mfi_stream_forget_failures(stream);
    }
    (void)mfi_empty_caches(device);
    if (device->is_adopted && !device->is_closed && !device->tensors &&
        !device->host_memory.in_use) {
        device->backend->close(device->native);
        device->is_closed = true;
    }
    mfut_throttle *throttle = device->throttle;
    device->throttle = NULL;
    mfi_devices_unlock(deferral);
    if (throttle)
        mfi_throttle_drop(throttle);
    mfi_devices_lock(deferral);
}

/* The marks are for kernels that only the program knows of. */
static void stop_devices(struct progress_source *source)
{
    (void)source;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    for (mfut_device *device = mfi_devices; device; device = device->next)
        for (mfut_stream *stream = device->streams; stream; stream = stream->next)
            if (takes_work(stream))
                (void)mfi_mark("mfut_finalize", stream, NULL);
    while (mfi_unfinished_works)
        for (mfut_device *device = mfi_devices; device; device = device->next)
            if (!mfi_await_any_work(device, INFINITY, &deferral))
                mfi_finish_works(device);
    for (mfut_device *device = mfi_devices; device; device = device->next)
        stop_device(device, &deferral);
    mfi_devices_unlock(&deferral);
}

int mfi_device_start(const char *call, mfut_device *device)
{
    mfut_throttle_options options = {.struct_size = sizeof options,
                                     .max_bytes = device->memory_limit};
    int code = check_running(call);
    if (code || device->throttle)
        return code;
    if (!mfi_device_source.poll) {
        mfi_device_source.poll = poll_devices;
        mfi_device_source.close = stop_devices;
        mfi_device_source.urgency = POLL_AT_LEISURE;
        mfi_source_add(&mfi_device_source);
    }
    device->stats.stalls = 0;
    device->stats.stall_seconds = 0;
    code = mfi_read_count(call, "MFUT_MAX_INFLIGHT", &options.max_inflight);
    return code ? code : mfut_throttle_create(&options, &device->throttle);
}
