#include "device/stream.h"

#include "device/admission.h"
#include "device/lane.h"
#include "device/work.h"

enum { POOL_SIZE = 16 };

mfut_stream *mfi_stream_add(mfut_device *device, enum stream_role role)
{
    mfut_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (mfut_stream){.next = device->streams, .device = device, .role = role};
    STAILQ_INIT(&stream->works);
    device->streams = stream;
    return stream;
}

int mfi_stream_start(const char *call, mfut_stream *stream)
{
    mfut_device *device = stream->device;
    int code = stream->started ? 0 : check_running(call);
    if (stream->started || code)
        return code;
    ON_DEVICE(device, code, code = device->backend->stream_create(device->native, &stream->native));
    stream->started = !code;
    return code ? mfi_backend_failed(call, device, "creating a stream", code) : 0;
}

static void forget_fault(mfut_stream *stream)
{
    free(stream->fault.message);
    stream->fault = (struct fault){0};
}

void mfi_stream_stop(mfut_stream *stream)
{
    mfut_device *device = stream->device;
    mfi_lane_destroy(stream->lane);
    stream->lane = NULL;
    if (stream->started)
        ON_DEVICE_REGARDLESS(device,
                             device->backend->stream_destroy(device->native, stream->native));
    stream->started = false;
    forget_fault(stream);
}

/* A thread's current streams are a stack, innermost first. A callback's frame is the part from the
 * top down to a binding with no stream. */
struct binding {
    struct binding *outer;
    mfut_stream *stream;
    mfut_stream *lent; /* the pooled one that it began with, or NULL */
};

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key; /* written under key_once */
static _Thread_local struct binding *bindings;

static void pop_binding(void)
{
    struct binding *binding = bindings;
    bindings = binding->outer;
    if (binding->lent)
        binding->lent->lent--;
    free(binding);
}

static void free_bindings(void *unused)
{
    (void)unused;
    while (bindings)
        pop_binding();
}

static void create_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, free_bindings) == 0;
}

static struct binding *push_binding(mfut_stream *stream)
{
    struct binding *binding = malloc(sizeof *binding);
    if (!binding)
        return NULL;
    *binding = (struct binding){.outer = bindings, .stream = stream};
    pthread_once(&key_once, create_exit_key);
    if (!bindings && have_exit_key)
        (void)pthread_setspecific(exit_key, binding);
    return bindings = binding;
}

static struct binding *find_binding(const mfut_device *device, bool in_frame)
{
    for (struct binding *binding = bindings; binding && (binding->stream || !in_frame);
         binding = binding->outer)
        if (binding->stream && binding->stream->device == device)
            return binding;
    return NULL;
}

mfut_stream *mfi_current_stream(mfut_device *device)
{
    const struct binding *binding = find_binding(device, false);
    return binding ? binding->stream : device->default_stream;
}

static size_t load_of(const mfut_stream *stream)
{
    return stream->unfinished + stream->lent;
}

mfut_stream *mfi_pooled_stream(mfut_device *device)
{
    mfut_stream *best = NULL;
    size_t pooled = 0;
    mfi_finish_works(device);
    for (mfut_stream *stream = device->streams; stream; stream = stream->next) {
        if (stream->role != STREAM_POOLED)
            continue;
        pooled++;
        if (!best || load_of(stream) < load_of(best))
            best = stream;
    }
    mfut_stream *added = (!best || load_of(best) > 0) && pooled < POOL_SIZE
                             ? mfi_stream_add(device, STREAM_POOLED)
                             : NULL;
    if (added)
        return added;
    return best ? best : device->default_stream;
}

mfut_stream *mfi_streams_enter(mfut_device *device, void **frame)
{
    if (!*frame)
        *frame = push_binding(NULL);
    struct binding *binding =
        *frame && !find_binding(device, true) ? push_binding(mfi_pooled_stream(device)) : NULL;
    if (binding) {
        binding->lent = binding->stream;
        binding->lent->lent++;
    }
    return mfi_current_stream(device);
}

void mfi_streams_leave(void *frame)
{
    for (bool more = frame != NULL; more; pop_binding())
        more = bindings != frame;
}

int mfut_stream_current(mfut_device *device, mfut_stream **stream)
{
    if (stream)
        *stream = NULL;
    if (!device || !stream)
        return fail_null(__func__, device ? "the place for the stream" : "the device");
    *stream = mfi_current_stream(device);
    return 0;
}

int mfut_stream_set_current(mfut_stream *stream, mfut_stream **previous)
{
    if (previous)
        *previous = NULL;
    if (!stream)
        return fail_null(__func__, "the stream");
    mfut_stream *before = mfi_current_stream(stream->device);
    struct binding *binding = find_binding(stream->device, true);
    if (binding)
        binding->stream = stream;
    else if (!push_binding(stream))
        return fail_nomem(__func__);
    if (previous)
        *previous = before;
    return 0;
}

static mfut_stream *reuse_or_add(mfut_device *device)
{
    mfi_finish_works(device);
    for (mfut_stream *stream = device->streams; stream; stream = stream->next)
        if (stream->role == STREAM_RELEASED && stream->unfinished == 0 &&
            stream != mfi_current_stream(device))
            return stream;
    return mfi_stream_add(device, STREAM_RELEASED);
}

int mfut_stream_create(mfut_device *device, mfut_stream **stream)
{
    if (stream)
        *stream = NULL;
    if (!device || !stream)
        return fail_null(__func__, device ? "the place for the stream" : "the device");
    int code = check_running(__func__);
    if (code)
        return code;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfut_stream *made = reuse_or_add(device);
    code = made ? mfi_stream_start(__func__, made) : fail_nomem(__func__);
    if (!code) {
        made->role = STREAM_CREATED;
        made->first_unreported = made->next_number;
        *stream = made;
    }
    mfi_devices_unlock(&deferral);
    return code;
}

/* The mark keeps it from being used again while it runs kernels that only the program knows of. */
void mfut_stream_release(mfut_stream *stream)
{
    if (!stream)
        return;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    if (stream->role == STREAM_CREATED &&
        (!stream->started || mfi_mark(__func__, stream, NULL, NULL) == 0))
        stream->role = STREAM_RELEASED;
    mfi_devices_unlock(&deferral);
}

void *mfut_stream_native(mfut_stream *stream)
{
    if (!stream)
        return NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    void *native = mfi_stream_start(__func__, stream) == 0 ? stream->native : NULL;
    mfi_note_use_by_launch(stream);
    mfi_devices_unlock(&deferral);
    return native;
}

int mfut_stream_future(mfut_stream *stream, mfut_future **f)
{
    if (f)
        *f = NULL;
    if (!stream)
        return fail_null(__func__, "the stream");
    int code = check_running(__func__);
    if (code)
        return code;
    mfut_future *made = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    code = mfi_mark(__func__, stream, &stream->first_unreported, &made);
    if (f)
        *f = made;
    else
        mfut_release(made);
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_stream_call(mfut_stream *stream, mfut_host_fn *fn, void *arg)
{
    if (!stream || !fn)
        return fail_null(__func__, stream ? "the function" : "the stream");
    int code = check_running(__func__);
    if (code)
        return code;
    struct work *work = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    code = mfi_work_begin(__func__, stream, 0, &work);
    if (!code)
        code = mfi_work_commit(work, mfi_work_call(work, "a host function", fn, arg));
    mfi_note_use_by_launch(stream);
    mfi_devices_unlock(&deferral);
    return code;
}
