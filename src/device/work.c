/* Building works. */
#include "device/work.h"

#include "device/finish.h"

int mfi_work_begin(const char *call, mfut_stream *stream, size_t room, struct work **work)
{
    int code = mfi_stream_start(call, stream);
    if (code)
        return code;
    size_t each = sizeof(struct work *) + sizeof(mfut_tensor *);
    struct work *made = room < PTRDIFF_MAX / 2 / each ? malloc(sizeof *made + room * each) : NULL;
    if (!made)
        return fail_nomem(call);
    *made = (struct work){.references = 1,
                          .call = call,
                          .title = call,
                          .traced_from = trace_time(),
                          .stream = stream,
                          .answers_from = NO_WORK};
    made->tensors = (void *)&made->sources[room];
    *work = made;
    return 0;
}

void mfi_work_release(struct work *work)
{
    if (!work || --work->references > 0)
        return;
    mfut_device *device = work->stream->device;
    if (work->has_event)
        ON_DEVICE_REGARDLESS(device, device->backend->event_destroy(device->native, work->event));
    free(work->fault.message);
    free(work);
}

int mfi_work_record_event(struct work *work)
{
    mfut_stream *stream = work->stream;
    mfut_device *device = stream->device;
    int code = 0;
    ON_DEVICE_REGARDLESS(
        device, code = device->backend->event_record(device->native, stream->native, &work->event));
    work->has_event = !code;
    return code;
}

/* A failure that the call itself reports is not the stream's. */
int mfi_work_commit(struct work *work, int code)
{
    mfut_stream *stream = work->stream;
    int recording = mfi_work_record_event(work);
    if (recording && !code)
        code = mfi_backend_failed(work->call, stream->device, "recording an event", recording);
    work->refused = code != 0;
    work->number = stream->next_number++;
    STAILQ_INSERT_TAIL(&stream->works, work, link);
    mfi_count_work(stream);
    return code;
}

struct work_producer {
    struct producer producer;
    const mfut_device *device; /* which is never freed */
    char call[44];
};
FITS_IN_CELL(struct work_producer);

static void describe_work(const struct producer *producer, struct description *description)
{
    const struct work_producer *work = (const struct work_producer *)producer;
    (void)snprintf(description->detail, sizeof description->detail, " of %s on %s", work->call,
                   work->device->name);
}

static mfut_future *prepare_future(const struct work *work)
{
    static const struct producer_type type = {
        .kind = "device work", .describe = describe_work, .dispose = mfi_producer_free};
    struct work_producer *made = producer_create(&type, FLAG_WATCHER_SPARE);
    if (!made)
        return NULL;
    made->device = work->stream->device;
    *stpncpy(made->call, work->call, sizeof made->call - 1) = '\0';
    return made->producer.future;
}

int mfi_work_commit_with_future(struct work *work, int code, mfut_future **handle)
{
    mfut_future *f = code ? NULL : prepare_future(work);
    code = mfi_work_commit(work, code || f ? code : fail_nomem(work->call));
    if (f && !code) {
        work->future = f;
        future_publish(f, handle);
    } else if (f) {
        producer_discard(f->producer);
    }
    return code;
}

int mfi_mark(const char *call, mfut_stream *stream, uint64_t *first, mfut_future **f)
{
    struct work *work = NULL;
    int code = mfi_work_begin(call, stream, 0, &work);
    if (code)
        return code;
    work->answers_from = first ? *first : NO_WORK;
    work->future_is_private = !first;
    code = f ? mfi_work_commit_with_future(work, 0, f) : mfi_work_commit(work, 0);
    if (first && !code)
        *first = stream->next_number;
    return code;
}

void mfi_work_inherit(struct work *work, struct work *source)
{
    if (source && (!source->finished || source->fault.code))
        work->sources[work->source_count++] = work_retain(source);
}

int mfi_stream_follow(const char *call, mfut_stream *stream, const struct work *work)
{
    mfut_device *device = stream->device;
    if (!work || work->finished || work->stream == stream)
        return 0;
    int code = mfi_stream_start(call, stream);
    if (code)
        return code;
    ON_DEVICE(device, code,
              code = device->backend->stream_wait(device->native, stream->native, work->event));
    return code ? mfi_backend_failed(call, device, "waiting for an event", code) : 0;
}

int mfi_work_copy(struct work *work, mfut_copy_direction direction, void *to, const void *from,
                  size_t size)
{
    mfut_device *device = work->stream->device;
    int code = 0;
    if (size > 0)
        ON_DEVICE(device, code,
                  code = device->backend->copy(device->native, work->stream->native, direction, to,
                                               from, size));
    return code ? mfi_backend_failed(work->call, device, "a copy", code) : 0;
}

static void call_host_function(struct work *work)
{
    struct host_call *host = &work->host;
    int code = host->fn(host->arg);
    if (code)
        mfi_fault_set(&host->fault, code, host->what, work->stream->device);
}

static void run_on_stream(void *work)
{
    call_host_function(work);
    atomic_store(&((struct work *)work)->host.running, false);
}

static void wait_for_event(mfut_device *device, void *event)
{
    ON_DEVICE_REGARDLESS(device, device->backend->event_wait(device->native, event));
}

static void run_behind_gate(struct errand *errand)
{
    struct work *work = container_of(errand, struct work, host.errand);
    mfut_device *device = work->stream->device;
    wait_for_event(device, work->host.event);
    call_host_function(work);
    ON_DEVICE_REGARDLESS(device, device->backend->gate_open(device->native, work->host.gate));
    atomic_store(&work->host.running, false);
    eventcount_notify(&mfi_progress_events);
}

/* With the device current. */
static int enqueue_host_call(struct work *work)
{
    mfut_stream *stream = work->stream;
    const mfut_backend *backend = stream->device->backend;
    void *device = stream->device->native;
    struct host_call *host = &work->host;
    if (backend->stream_call)
        return backend->stream_call(device, stream->native, run_on_stream, work);

    int code = stream->lane ? 0 : mfi_lane_create(&stream->lane);
    if (!code)
        code = backend->event_record(device, stream->native, &host->event);
    host->has_event = !code;
    if (!code)
        code = backend->stream_gate(device, stream->native, &host->gate);
    if (!code) {
        host->errand.run = run_behind_gate;
        mfi_lane_add(stream->lane, &host->errand);
    }
    return code;
}

int mfi_work_call(struct work *work, const char *what, mfut_host_fn *fn, void *arg)
{
    int code = 0;
    work->host.fn = fn;
    work->host.arg = arg;
    work->host.what = what;
    atomic_store(&work->host.running, true);
    ON_DEVICE(work->stream->device, code, code = enqueue_host_call(work));
    if (!code)
        return 0;
    atomic_store(&work->host.running, false);
    return mfi_backend_failed(work->call, work->stream->device, "enqueuing a host function", code);
}

static int wait_for_work(void *arg)
{
    const struct work *source = arg;
    wait_for_event(source->stream->device, source->event);
    return 0;
}

int mfi_work_follow_foreign(struct work *work, struct work *source)
{
    return mfi_work_call(work, "waiting for another device", wait_for_work, source);
}
