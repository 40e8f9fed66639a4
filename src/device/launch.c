/* The calls on a device's throttle and memory. */
#include "base/options.h"
#include "device/admission.h"
#include "device/current.h"
#include "device/finish.h"
#include "device/lifecycle.h"
#include "exec/throttle.h"

/* The futures of marks on a device's streams, and room for one more. */
struct marks {
    size_t count;
    mfut_future *futures[];
};

static void free_marks(struct marks *marks)
{
    for (size_t i = 0; marks && i < marks->count; i++)
        mfut_release(marks->futures[i]);
    free(marks);
}

static int mark_stream(const char *call, mfut_stream *stream, bool is_drain, mfut_future **f)
{
    if (!is_given_back(stream))
        return is_drain ? mfi_mark_draining(call, stream, f) : mfi_mark(call, stream, f);
    *f = mfut_retain(stream->last_work);
    if (is_drain)
        stream->first_undrained = stream->next_number;
    return 0;
}

/* One that was given back may still owe a drain its failure. */
static bool needs_mark(const mfut_stream *stream, bool is_drain)
{
    return stream->started ||
           (is_drain && stream->last_work && stream->first_undrained < stream->next_number);
}

/* For a drain, marks every stream. Otherwise marks those that this thread's launch may have used.
 */
static int mark_streams(const char *call, mfut_device *device, const struct launch *launch,
                        struct marks **made)
{
    size_t streams = 1;
    for (const mfut_stream *stream = device->streams; stream; stream = stream->next)
        streams++;
    struct marks *marks = *made = calloc(1, sizeof *marks + streams * sizeof(mfut_future *));
    int code = marks ? 0 : fail_nomem(call);
    for (mfut_stream *stream = device->streams; !code && stream; stream = stream->next) {
        bool used = !launch || stream->used_by == launch || stream == mfi_current_stream(device);
        if (stream->used_by == launch)
            stream->used_by = NULL;
        if (used && needs_mark(stream, !launch) &&
            !(code = mark_stream(call, stream, !launch, &marks->futures[marks->count])))
            marks->count++;
    }
    return code;
}

/* With no memory for the marks, the slot is held only for the launch's future. */
static int run_launch(mfut_future *result, void *arg)
{
    struct launch *launch = arg;
    launch->outer = mfi_launches;
    mfi_launches = launch;
    int code = launch->fn(result, launch->arg);
    mfi_launches = launch->outer;

    struct marks *marks = NULL;
    mfut_future *tail = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    if (mark_streams("mfut_device_submit", launch->device, launch, &marks) == 0 &&
        marks->count > 0 && mfut_collect_all(marks->futures, marks->count, &tail) == 0)
        mfi_throttle_hold_until(result, tail);
    mfut_release(tail);
    free_marks(marks);
    mfi_devices_unlock(&deferral);
    return code;
}

static void free_launch(struct embedded_callback *hook)
{
    free(container_of(hook, struct launch, cleanup));
}

int mfut_device_submit(mfut_device *device, size_t bytes, mfut_task_fn *launch, void *arg,
                       mfut_future **f)
{
    if (f)
        *f = NULL;
    if (!device || !launch)
        return fail_null(__func__, device ? "the launch function" : "the device");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_device_start(__func__, device);
    mfut_throttle *throttle = device->throttle;
    mfi_devices_unlock(&deferral);
    if (code)
        return code;
    struct launch *made = malloc(sizeof *made);
    if (!made)
        return fail_nomem(__func__);
    *made = (struct launch){.device = device, .fn = launch, .arg = arg, .cleanup.run = free_launch};

    mfut_future *own = NULL;
    defer_begin(&deferral); /* the launch's callbacks may release the handle */
    code = mfut_throttle_submit(throttle, bytes, run_launch, made, &own);
    if (code)
        free(made);
    else
        mfi_callback_attach(own, &made->cleanup);
    if (f)
        *f = own;
    else
        mfut_release(own);
    defer_end(&deferral);
    return code;
}

/* The launches' own work may not be on a stream yet, so the marks are made when they are over. */
static int mark_after_launches(mfut_future *launched, mfut_future *result, void *device)
{
    struct marks *marks = NULL;
    mfut_future *all = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mark_streams("mfut_device_drain", device, NULL, &marks);
    if (!code) {
        marks->futures[marks->count++] = mfut_retain(launched);
        code = mfut_collect_all(marks->futures, marks->count, &all);
    }
    if (!code)
        code = mfut_set_from(result, all);
    mfut_release(all);
    free_marks(marks);
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_device_drain(mfut_device *device, mfut_future **f)
{
    if (f)
        *f = NULL;
    if (!device)
        return fail_null(__func__, "the device");
    mfut_future *launched = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_device_start(__func__, device);
    for (mfut_stream *stream = device->streams; stream && !code; stream = stream->next)
        if (stream->declared && takes_work(stream))
            code = mfi_mark_answering(__func__, stream, NO_WORK, NULL);
    if (!code)
        code = mfut_throttle_drain(device->throttle, &launched);
    if (!code)
        code = mfut_then(launched, mark_after_launches, device, f);
    mfut_release(launched);
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_device_get_stats(mfut_device *device, mfut_device_stats *stats)
{
    if (!device)
        return fail_null(__func__, "the device");
    mfut_throttle_stats throttle = {.struct_size = sizeof throttle};
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    if (device->throttle)
        (void)mfut_throttle_get_stats(device->throttle, &throttle);
    mfut_device_stats ours = device->stats;
    ours.inflight = throttle.inflight;
    ours.peak_inflight = throttle.peak_inflight;
    ours.queued = throttle.queued;
    ours.stalls += throttle.stalled;
    ours.stall_seconds += throttle.wait_seconds;
    ours.bytes_in_use = device->memory.in_use;
    ours.bytes_cached = device->memory.cached;
    mfi_devices_unlock(&deferral);
    return mfi_write_stats(__func__, stats, &ours, sizeof ours);
}

int mfut_device_empty_cache(mfut_device *device)
{
    if (!device)
        return fail_null(__func__, "the device");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfi_finish_works(device);
    bool is_empty = mfi_empty_caches(device);
    mfi_devices_unlock(&deferral);
    return is_empty ? 0
                    : fail(MFUT_ERR_STATE,
                           "%s: freeing on %s would wait for a stream that is held by a future or "
                           "a host function; try when that has ended",
                           __func__, device->name);
}

int mfut_device_limit_memory(mfut_device *device, size_t bytes)
{
    if (!device)
        return fail_null(__func__, "the device");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    device->memory_limit = bytes ? bytes : MFUT_UNLIMITED;
    if (device->throttle)
        mfi_throttle_limit_bytes(device->throttle, device->memory_limit);
    if (device->memory.in_use + device->memory.cached > device->memory_limit)
        (void)mfi_empty_caches(device);
    mfi_devices_unlock(&deferral);
    return 0;
}
