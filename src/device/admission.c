#include "device/admission.h"

#include "base/options.h"
#include "device/finish.h"
#include "diagnostics/trace.h"
#include "exec/throttle.h"
#include "runtime/settings.h"

#include <time.h>

int mfi_ensure_throttle(const char *call, mfut_device *device)
{
    mfut_throttle_options options = {.struct_size = sizeof options,
                                     .max_bytes = device->memory_limit};
    int code = check_running(call);
    if (code || device->throttle)
        return code;
    mfi_join_progress();
    device->stats.stalls = 0;
    device->stats.stall_seconds = 0;
    code = mfi_read_count(call, "MFUT_MAX_INFLIGHT", &options.max_inflight);
    return code ? code : mfut_throttle_create(&options, &device->throttle);
}

struct launch {
    mfut_device *device;
    mfut_task_fn *fn;
    void *arg;
    struct embedded_callback cleanup;
    struct launch *outer; /* while it runs: on this thread's stack */
};

static _Thread_local struct launch *launches;

static bool inside_launch(const mfut_device *device)
{
    const struct launch *launch = launches;
    while (launch && launch->device != device)
        launch = launch->outer;
    return launch != NULL;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* False if there is nothing more that can be waited for. */
static bool await_slot(mfut_device *device, struct dispatch_frame *deferral)
{
    if (deferral->outer)
        return mfi_await_any_work(device, deferral);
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
    double start = seconds_now();
    int64_t traced_from = trace_time();
    int code = 0;
    device->stats.stalls++;
    for (bool taken = false; !code && !taken;) {
        bool force = !await_slot(device, deferral);
        code = mfi_ensure_throttle(call, device); /* the library may be finalizing by now */
        taken = !code && mfi_throttle_take(device->throttle, force);
    }
    device->stats.stall_seconds += seconds_now() - start;
    if (traced_from)
        mfi_trace_span("throttle", "waiting for a slot", device->name, code, traced_from);
    return code;
}

int mfi_work_admit(const char *call, mfut_stream *stream, size_t room,
                   struct dispatch_frame *deferral, struct work **work)
{
    mfut_device *device = stream->device;
    bool needs_slot = !inside_launch(device);
    int code = mfi_ensure_throttle(call, device);
    if (!code && needs_slot)
        code = take_slot(call, device, deferral);
    if (code)
        return code;
    code = mfi_work_begin(call, stream, room, work);
    mfi_note_use_by_launch(stream);
    if (!code)
        (*work)->holds_slot = needs_slot;
    else if (needs_slot)
        mfi_throttle_give_back(device->throttle);
    return code;
}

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
        if (!used || !stream->started)
            continue;
        code = mfi_mark(call, stream, launch ? NULL : &stream->first_undrained,
                        &marks->futures[marks->count]);
        marks->count += !code;
    }
    return code;
}

void mfi_note_use_by_launch(mfut_stream *stream)
{
    if (launches && launches->device == stream->device)
        stream->used_by = launches;
}

/* With no memory for the marks, the slot is held only for the launch's future. */
static int run_launch(mfut_future *result, void *arg)
{
    struct launch *launch = arg;
    launch->outer = launches;
    launches = launch;
    int code = launch->fn(result, launch->arg);
    launches = launch->outer;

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
    int code = mfi_ensure_throttle(__func__, device);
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
    int code = mfi_ensure_throttle(__func__, device);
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
