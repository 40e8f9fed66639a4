/* The program's calls on streams. */
#include "device/access.h"
#include "device/admission.h"
#include "device/current.h"
#include "device/finish.h"
#include "device/host_call.h"
#include "device/lifecycle.h"
#include "device/receive.h"
#include "device/sequence.h"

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
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_device_start(__func__, device);
    mfut_stream *made = code ? NULL : reuse_or_add(device);
    if (!code)
        code = made ? mfi_stream_start(__func__, made) : fail_nomem(__func__);
    if (!code) {
        made->role = STREAM_CREATED;
        made->first_unreported = made->next_number;
        *stream = made;
    }
    mfi_devices_unlock(&deferral);
    return code;
}

/* The mark keeps it from being used again, or given back, while it runs kernels that only the
 * program knows of. */
static int end_use(const char *call, mfut_stream *stream)
{
    mfi_stream_close_uses(call, stream);
    mfut_release(stream->last_work);
    stream->last_work = NULL;
    if (!stream->started)
        return 0;
    return mfi_mark_answering(call, stream, stream->first_undrained,
                              stream->role == STREAM_ADOPTED ? &stream->last_work : NULL);
}

void mfut_stream_release(mfut_stream *stream)
{
    if (!stream)
        return;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    if (stream->adoptions > 0) {
        /* With no mark, it is still in the library's use until that stops. */
        if (stream->role != STREAM_ADOPTED || stream->adoptions > 1 ||
            end_use(__func__, stream) == 0)
            stream->adoptions--;
    } else if (stream->role == STREAM_CREATED && end_use(__func__, stream) == 0) {
        stream->role = STREAM_RELEASED;
    }
    mfi_devices_unlock(&deferral);
}

/* Takes the lock. */
static int begin_call(const char *call, mfut_stream *stream, struct dispatch_frame *deferral)
{
    mfi_devices_lock(deferral);
    note_use_by_launch(stream);
    int code = mfi_device_start(call, stream->device);
    return code ? code : mfi_stream_start(call, stream);
}

void *mfut_stream_native(mfut_stream *stream)
{
    if (!stream)
        return NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    bool is_usable = takes_work(stream) || (mfi_device_start(__func__, stream->device) == 0 &&
                                            mfi_stream_start(__func__, stream) == 0);
    void *native = is_usable ? stream->native : NULL;
    note_use_by_launch(stream);
    mfi_devices_unlock(&deferral);
    return native;
}

int mfut_stream_future(mfut_stream *stream, mfut_future **f)
{
    clear_output(f);
    if (!stream)
        return fail_null(__func__, "the stream");
    struct dispatch_frame deferral;
    int code = begin_call(__func__, stream, &deferral);
    if (!code)
        code = mfi_mark_answering(__func__, stream, stream->first_unreported, f);
    if (!code)
        stream->first_unreported = stream->next_number;
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_stream_call(mfut_stream *stream, mfut_host_fn *fn, void *arg)
{
    if (!stream || !fn)
        return fail_null(__func__, stream ? "the function" : "the stream");
    struct work *work = NULL;
    struct dispatch_frame deferral;
    int code = begin_call(__func__, stream, &deferral);
    if (!code)
        code = mfi_work_begin(__func__, stream, 0, &work);
    if (!code) {
        work->is_own_kernel = true;
        code = mfi_work_commit(work, mfi_work_call(work, "a host function", fn, arg));
    }
    if (!code)
        work_end_declarations(work);
    mfi_devices_unlock(&deferral);
    return code;
}

/* The future is an input of the program's next kernel. Once the stream is held, the call must not
 * fail for want of memory, so the room for that comes first. */
int mfut_stream_wait(mfut_stream *stream, mfut_future *f)
{
    if (!stream || !f)
        return stream ? fail_missing_future(__func__) : fail_null(__func__, "the stream");
    const struct outcome success = outcome_empty();
    struct work *work = NULL;
    struct dispatch_frame deferral;
    int code = begin_call(__func__, stream, &deferral);
    if (!code)
        code = mfi_start_receives_of(f);
    if (!code)
        code = mfi_declare_input(__func__, stream, NULL, &success);
    if (!code)
        code = mfi_work_begin(__func__, stream, 0, &work);
    if (!code)
        code = mfi_work_commit(work, mfi_work_hold(work, f));
    if (!code)
        code = mfi_declare_input(__func__, stream, work, &success);
    mfi_devices_unlock(&deferral);
    return code;
}

struct enqueued {
    mfut_task_fn *start;
    void *arg;
};

static int run_enqueued(mfut_future *finished, mfut_future *result, void *arg)
{
    const struct enqueued *enqueued = arg;
    if (finished->outcome.code)
        return mfut_set_from(result, finished);
    return program_cancelled(result) ? MFUT_ERR_CANCELLED : enqueued->start(result, enqueued->arg);
}

int mfut_stream_enqueue(mfut_stream *stream, mfut_task_fn *start, void *arg, mfut_future **f)
{
    clear_output(f);
    if (!stream || !start)
        return fail_null(__func__, stream ? "the function" : "the stream");
    struct enqueued *enqueued = malloc(sizeof *enqueued);
    if (!enqueued)
        return fail_nomem(__func__);
    *enqueued = (struct enqueued){start, arg};
    mfut_future *finished = NULL;
    struct dispatch_frame deferral;
    int code = begin_call(__func__, stream, &deferral);
    if (!code)
        code = mfi_mark_answering(__func__, stream, stream->first_unreported, &finished);
    if (!code)
        code = mfi_sequence_add(__func__, &stream->enqueued, finished, run_enqueued, free, enqueued,
                                f);
    if (code)
        free(enqueued);
    mfut_release(finished);
    mfi_devices_unlock(&deferral);
    return code;
}
