#include "device/admission.h"

#include "base/clock.h"
#include "device/finish.h"
#include "device/lifecycle.h"
#include "diagnostics/trace.h"
#include "exec/throttle.h"

#include <math.h>

_Thread_local struct launch *mfi_launches;

static bool inside_launch(const mfut_device *device)
{
    const struct launch *launch = mfi_launches;
    while (launch && launch->device != device)
        launch = launch->outer;
    return launch != NULL;
}

/* False if there is nothing more that can be waited for. Work on a held stream may be waiting for
 * what the program has yet to do, so then the wait gives up when nothing finishes. */
static bool await_slot(mfut_device *device, struct dispatch_frame *deferral)
{
    const double patience = 0.1;
    if (atomic_load(&mfi_holds)) {
        device->is_stuck = device->is_stuck || !mfi_await_any_work(device, patience, deferral);
        return !device->is_stuck;
    }
    if (deferral->outer)
        return mfi_await_any_work(device, INFINITY, deferral);
    mfut_future *ready = NULL;
    if (mfut_throttle_ready(device->throttle, &ready) != 0)
        return false;
    mfi_devices_unlock(deferral);
    int code = mfut_wait(ready);
    mfut_release(ready);
    mfi_devices_lock(deferral);
    return code == 0;
}

static int take_slot(const char *call, mfut_device *device, struct dispatch_frame *deferral)
{
    if (mfi_throttle_take(device->throttle, false) ||
        (mfi_finish_works(device) && mfi_throttle_take(device->throttle, false)))
        return 0;
    int64_t start = clock_now();
    int64_t traced_from = trace_time();
    int code = 0;
    device->stats.stalls++;
    for (bool taken = false; !code && !taken;) {
        bool force = !await_slot(device, deferral);
        code = mfi_device_start(call, device); /* the library may be finalizing by now */
        taken = !code && mfi_throttle_take(device->throttle, force);
    }
    device->stats.stall_seconds += (double)(clock_now() - start) / 1e9;
    if (traced_from)
        mfi_trace_span("throttle", "waiting for a slot", device->name, code, traced_from);
    return code;
}

int mfi_work_admit(const char *call, mfut_stream *stream, size_t room,
                   struct dispatch_frame *deferral, struct work **work)
{
    mfut_device *device = stream->device;
    bool needs_slot = !inside_launch(device);
    int code = mfi_device_start(call, device);
    if (!code && needs_slot)
        code = take_slot(call, device, deferral);
    if (code)
        return code;
    code = mfi_work_begin(call, stream, room, work);
    note_use_by_launch(stream);
    if (!code)
        (*work)->holds_slot = needs_slot;
    else if (needs_slot)
        mfi_throttle_give_back(device->throttle);
    return code;
}

int mfi_block_get(const char *call, mfut_device *device, size_t size, bool on_host,
                  struct dispatch_frame *deferral, struct block **block)
{
    bool can_fit = on_host || size <= device->memory_limit;
    for (bool waited = true;; waited = mfi_await_any_work(device, INFINITY, deferral)) {
        if (!mfi_block_is_cached(device, size, on_host))
            mfi_finish_works(device);
        int code = mfi_block_take(call, device, size, on_host, block);
        if (code != MFUT_ERR_NOMEM || !can_fit || !waited)
            return code;
    }
}
