/* Tensors as the value of a future, and the hooks through which the core heeds their events. */
#include "compose/pending_work.h"
#include "device/access.h"
#include "device/current.h"
#include "device/lifecycle.h"
#include "device/transfer.h"
#include "future/read.h"
#include "future/set.h"

struct bundle {
    mfut_future *finished;
    size_t count, mark_count;
    struct work **marks;    /* one for each device, with a reference; they lie behind the futures */
    mfut_future **futures;  /* the marks' own; they lie behind the tensors */
    mfut_tensor *tensors[]; /* each with a reference */
};

static mfut_future *finished(void *owned)
{
    const struct bundle *bundle = owned;
    return bundle->finished;
}

/* A stream that cannot be made to wait here still does for each tensor that it is given. With a
 * frame, the streams are a callback's. The mark makes such a stream count as busy. */
static void follow_marks(const struct bundle *bundle, void **frame)
{
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    for (size_t i = 0; i < bundle->mark_count; i++) {
        const struct work *mark = bundle->marks[i];
        mfut_device *device = mark->stream->device;
        mfut_stream *stream = frame ? mfi_streams_enter(device, frame) : mfi_current_stream(device);
        if (mfi_stream_follow("a wait", stream, mark) == 0 && frame && !mark->finished)
            (void)mfi_mark("a callback", stream, NULL);
    }
    mfi_devices_unlock(&deferral);
}

static void order(void *owned)
{
    follow_marks(owned, NULL);
}

static void enter(void *owned, void **frame)
{
    follow_marks(owned, frame);
}

static void leave(void *frame)
{
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfi_streams_leave(frame);
    mfi_devices_unlock(&deferral);
}

static int fetch_bytes(void *owned, mfut_future **bytes)
{
    const char *call = "a remote fetch";
    const struct bundle *bundle = owned;
    if (bundle->count != 1)
        return fail(MFUT_ERR_TYPE, "%s: the value has %zu tensors, not one", call, bundle->count);
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfut_stream *stream = mfi_pooled_stream(bundle->tensors[0]->device);
    int code = mfi_stream_follow(call, stream, bundle->marks[0]);
    if (!code)
        code = mfi_tensor_read(call, bundle->tensors[0], stream, &deferral, bytes);
    mfi_devices_unlock(&deferral);
    return code;
}

static const struct pending_work_type pending_work = {finished, order, enter, leave, fetch_bytes};
static const struct value_kind bundle_kind = {.name = "tensors", .pending_work = &pending_work};

static void free_bundle(void *pointer)
{
    struct bundle *bundle = pointer;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    for (size_t i = 0; i < bundle->count; i++)
        mfi_tensor_release(bundle->tensors[i]);
    for (size_t i = 0; i < bundle->mark_count; i++) {
        mfi_work_release(bundle->marks[i]);
        mfut_release(bundle->futures[i]);
    }
    mfut_release(bundle->finished);
    mfi_devices_unlock(&deferral);
    free(bundle);
}

static bool is_marked(const struct bundle *bundle, const mfut_device *device)
{
    for (size_t i = 0; i < bundle->mark_count; i++)
        if (bundle->marks[i]->stream->device == device)
            return true;
    return false;
}

/* The mark reads the device's tensors, so it comes after whatever wrote them, on any stream. */
static int mark_device(const char *call, struct bundle *bundle, mfut_device *device)
{
    struct work *work = NULL;
    int code = mfi_device_start(call, device);
    if (!code)
        code = mfi_work_begin(call, mfi_current_stream(device), bundle->count, &work);
    if (code)
        return code;
    for (size_t i = 0; !code && i < bundle->count; i++)
        if (bundle->tensors[i]->device == device)
            code = mfi_work_access(work, bundle->tensors[i], ACCESS_READ);
    code = mfi_work_commit_with_future(work, code, &bundle->futures[bundle->mark_count]);
    if (!code)
        bundle->marks[bundle->mark_count++] = work_retain(work);
    return code;
}

static int fill_bundle(const char *call, struct bundle *bundle, mfut_tensor *const tensors[],
                       size_t count)
{
    int code = 0;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    for (; bundle->count < count; bundle->count++) {
        bundle->tensors[bundle->count] = tensors[bundle->count];
        tensors[bundle->count]->counted.references++;
    }
    for (size_t i = 0; !code && i < count; i++)
        if (!is_marked(bundle, tensors[i]->device))
            code = mark_device(call, bundle, tensors[i]->device);
    if (!code && bundle->mark_count == 1)
        bundle->finished = mfut_retain(bundle->futures[0]);
    else if (!code)
        code = mfut_collect_all(bundle->futures, bundle->mark_count, &bundle->finished);
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_set_tensors(mfut_future *f, mfut_tensor *const tensors[], size_t count)
{
    if (!f || (count && !tensors))
        return fail_null(__func__, f ? "the list of tensors" : "the future");
    for (size_t i = 0; i < count; i++)
        if (!tensors[i])
            return fail(MFUT_ERR_ARG, "%s: tensor %zu of %zu is NULL", __func__, i, count);
    struct bundle *bundle = calloc(1, sizeof *bundle + 3 * count * sizeof(void *));
    if (!bundle)
        return fail_nomem(__func__);
    bundle->futures = (void *)&bundle->tensors[count];
    bundle->marks = (void *)&bundle->futures[count];
    int code = fill_bundle(__func__, bundle, tensors, count);
    if (!code)
        return mfi_set_owned(
            __func__, f,
            &(struct owned_value){.kind = &bundle_kind, .owned = bundle, .destroy = free_bundle});
    free_bundle(bundle);
    return code;
}

int mfut_tensors(const mfut_future *f, mfut_tensor *const **tensors, size_t *count)
{
    bool done = mfut_done(f);
    const struct bundle *bundle = done ? mfi_owned_of(f, &bundle_kind) : NULL;
    if (tensors)
        *tensors = bundle ? bundle->tensors : NULL;
    if (count)
        *count = bundle ? bundle->count : 0;
    if (bundle)
        return 0;
    if (!f)
        return fail_null(__func__, "the future");
    if (!done)
        return fail(MFUT_ERR_PENDING, "%s: the future is still pending; wait first", __func__);
    int code = outcome_report(&f->outcome);
    return code ? code : fail(MFUT_ERR_TYPE, "%s: the future holds no tensors", __func__);
}
