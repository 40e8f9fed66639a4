#include "device/stream.h"

#include "device/guard.h"
#include "device/worker.h"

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
    if (is_given_back(stream))
        return fail(MFUT_ERR_STATE,
                    "%s: the stream's adoption has ended, by its release or by mfut_finalize",
                    call);
    int code = stream->started ? 0 : check_running(call);
    if (stream->started || code)
        return code;
    ON_DEVICE(device, code, code = device->backend->stream_create(device->native, &stream->native));
    stream->started = !code;
    return code ? mfi_backend_failed(call, device, "creating a stream", code) : 0;
}

static void forget(struct stream_failure *failure)
{
    outcome_drop(&failure->outcome);
    *failure = (struct stream_failure){0};
}

void mfi_stream_stop(mfut_stream *stream)
{
    mfut_device *device = stream->device;
    const mfut_backend *backend = device->backend;
    mfi_worker_destroy(stream->worker);
    stream->worker = NULL;
    if (stream->started)
        ON_DEVICE_REGARDLESS(device, (stream->role == STREAM_ADOPTED ? backend->stream_detach
                                                                     : backend->stream_destroy)(
                                         device->native, stream->native));
    stream->started = false;
    stream->held_until = 0;
}

void mfi_stream_forget_failures(mfut_stream *stream)
{
    mfut_release(stream->last_work);
    stream->last_work = NULL;
    forget(&stream->failure);
    forget(&stream->own_failure);
}

mfut_device *mfut_stream_device(const mfut_stream *stream)
{
    return stream ? stream->device : NULL;
}
