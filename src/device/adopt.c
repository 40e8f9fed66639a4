/* Streams and events of the program's own. */
#include "device/guard.h"
#include "device/open.h"
#include "device/registry.h"
#include "device/stream.h"

static int find_adopter(const char *call, const char *name, bool of_events,
                        const mfut_backend **backend)
{
    struct registration *known = NULL;
    int code = name ? check_running(call) : fail_null(call, "the backend's name");
    if (!code)
        code = mfi_find_backend(call, name, strlen(name), &known);
    if (code)
        return code;
    *backend = &known->table;
    if (known->count == 0)
        return fail(MFUT_ERR_NOT_FOUND, "%s: backend %s has no device%s", call, name,
                    known->absence);
    if (of_events ? !known->table.event_adopt : !known->table.stream_locate)
        return fail(MFUT_ERR_STATE, "%s: backend %s cannot adopt %s", call, name,
                    of_events ? "events" : "streams");
    return 0;
}

static int refuse(const char *call, int code)
{
    const char *why = mfi_take_reason(code);
    return fail(code, "%s: %s", call, why);
}

/* Neither the failures of an earlier adoption nor a thread's choice of it carry over. */
static mfut_stream *add_adoption(mfut_stream *stream)
{
    if (stream->adoptions++ == 0 && stream->role == STREAM_ADOPTED) {
        stream->first_unreported = stream->next_number;
        stream->generation++;
    }
    return stream;
}

/* A stream that has been released but is still busy is simply taken up again. */
static int attach(const char *call, mfut_device *device, void *native, mfut_stream **adopted)
{
    mfut_stream *unused = NULL;
    for (mfut_stream *stream = device->streams; stream; stream = stream->next) {
        if (stream->started && stream->native == native) {
            *adopted = add_adoption(stream);
            return 0;
        }
        if (stream->role == STREAM_ADOPTED && !stream->started && stream->adoptions == 0)
            unused = stream;
    }
    if (!unused && !(unused = mfi_stream_add(device, STREAM_ADOPTED)))
        return fail_nomem(call);
    int code = 0;
    ON_DEVICE(device, code, code = device->backend->stream_attach(device->native, native));
    if (code)
        return refuse(call, code);
    unused->native = native;
    unused->started = true;
    *adopted = add_adoption(unused);
    return 0;
}

int mfut_stream_adopt(const char *backend, void *native_stream, mfut_stream **stream)
{
    if (!stream)
        return fail_null(__func__, "the place for the stream");
    *stream = NULL;
    const mfut_backend *table = NULL;
    mfut_device *device = NULL;
    void *context = NULL;
    int index = 0;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = find_adopter(__func__, backend, false, &table);
    if (!code && (code = table->stream_locate(native_stream, &index, &context)))
        code = refuse(__func__, code);
    if (!code)
        code = mfi_device_open(__func__, table, index, context, &device);
    if (!code)
        code = attach(__func__, device, native_stream, stream);
    mfi_devices_unlock(&deferral);
    return code;
}

struct adopted_event {
    const mfut_backend *backend;
    void *event;
};

/* Under the lock. */
static void free_event(struct adopted_event *adopted)
{
    adopted->backend->event_destroy(NULL, adopted->event);
    free(adopted);
}

static int poll_event(mfut_future *result, void *arg)
{
    struct adopted_event *adopted = arg;
    struct dispatch_frame deferral;
    if (!mfi_devices_try_lock(&deferral))
        return MFUT_ERR_PENDING;
    int code = adopted->backend->event_query(NULL, adopted->event);
    if (code == MFUT_ERR_PENDING && program_cancelled(result))
        code = MFUT_ERR_CANCELLED;
    else if (code && code != MFUT_ERR_PENDING)
        code = refuse("the event of mfut_from_event", code);
    if (code != MFUT_ERR_PENDING)
        free_event(adopted);
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_from_event(const char *backend, void *native_event, mfut_future **f)
{
    clear_output(f);
    if (!native_event)
        return fail_null(__func__, "the event");
    struct adopted_event *adopted = malloc(sizeof *adopted);
    if (!adopted)
        return fail_nomem(__func__);
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = find_adopter(__func__, backend, true, &adopted->backend);
    if (!code && (code = adopted->backend->event_adopt(native_event, &adopted->event)))
        code = refuse(__func__, code);
    if (code)
        free(adopted);
    else if ((code = mfut_from_poll(poll_event, adopted, f)))
        free_event(adopted);
    mfi_devices_unlock(&deferral);
    return code;
}
