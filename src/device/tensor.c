#include "device/tensor.h"

#include "device/admission.h"

#include <inttypes.h>

static int measure(const char *call, DLDataType type, int ndim, const int64_t shape[], size_t *size)
{
    unsigned bits = (unsigned)type.bits * type.lanes;
    if (bits == 0 || bits % 8 != 0)
        return fail(MFUT_ERR_ARG,
                    "%s: an element of %d lanes of %d bits; give a whole number of bytes", call,
                    type.lanes, type.bits);
    if (ndim < 0 || ndim > MFUT_MAX_DIMS)
        return fail(MFUT_ERR_ARG, "%s: %d dimensions; give 0 to %d", call, ndim, MFUT_MAX_DIMS);
    if (ndim > 0 && !shape)
        return fail_null(call, "the shape");
    bool empty = false;
    *size = bits / 8;
    for (int i = 0; i < ndim; i++) {
        if (shape[i] < 0)
            return fail(MFUT_ERR_ARG,
                        "%s: dimension %d of the shape is %" PRId64 "; give 0 or more", call, i,
                        shape[i]);
        if ((uint64_t)shape[i] > PTRDIFF_MAX / 2 / *size)
            return fail(
                MFUT_ERR_ARG,
                "%s: the size in bytes overflows at dimension %d of the shape, which is %" PRId64,
                call, i, shape[i]);
        empty = empty || shape[i] == 0;
        *size *= shape[i] ? (size_t)shape[i] : 1;
    }
    if (empty)
        *size = 0;
    return 0;
}

int mfi_tensor_new(const char *call, mfut_device *device, DLDataType type, int ndim,
                   const int64_t shape[], mfut_tensor **t)
{
    size_t size = 0;
    int code = measure(call, type, ndim, shape, &size);
    if (!code)
        code = mfi_ensure_throttle(call, device);
    if (code)
        return code;
    mfut_tensor *made = malloc(sizeof *made);
    if (!made)
        return fail_nomem(call);
    *made = (mfut_tensor){.references = 1, .device = device, .size = size};
    made->view = (DLTensor){.device = {(DLDeviceType)device->backend->dlpack_type, device->index},
                            .ndim = ndim,
                            .dtype = type,
                            .shape = made->shape};
    for (int i = 0; i < ndim; i++)
        made->shape[i] = shape[i];
    *t = made;
    return 0;
}

int mfi_tensor_like(const char *call, mfut_device *device, const DLTensor *model,
                    struct dispatch_frame *deferral, mfut_tensor **t)
{
    mfut_tensor *made = NULL;
    int code = mfi_tensor_new(call, device, model->dtype, model->ndim, model->shape, &made);
    if (!code)
        code = mfi_block_get(call, device, made->size, false, deferral, &made->block);
    if (code) {
        free(made);
        return code;
    }
    made->view.data = made->block->memory;
    *t = made;
    return 0;
}

static void delete_foreign(struct embedded_callback *hook)
{
    mfut_tensor *t = container_of(hook, mfut_tensor, deletion);
    t->foreign->deleter(t->foreign);
    free(t);
}

/* A mark on each stream that the program has used it on keeps it for a last while. If one cannot be
 * made, its memory is never used again. */
static void keep_for_own_kernels(mfut_tensor *t)
{
    for (struct use *use = t->uses; use; use = use->next) {
        struct work *work = NULL;
        if (!use->declared || !use->stream->started)
            continue;
        use->declared = false;
        t->references++;
        if (mfi_work_begin("mfut_tensor_release", use->stream, 1, &work) != 0)
            continue;
        work->tensors[work->tensor_count++] = t;
        (void)mfi_work_commit(work, 0);
    }
}

void mfi_tensor_release(mfut_tensor *t)
{
    if (!t || --t->references > 0)
        return;
    keep_for_own_kernels(t);
    if (t->references > 0)
        return;
    for (struct use *use; (use = t->uses); free(use)) {
        t->uses = use->next;
        mfi_work_release(use->last);
    }
    mfi_work_release(t->writer);
    mfi_block_put(t->block);
    if (t->foreign && t->foreign->deleter) {
        t->deletion.run = delete_foreign;
        mfi_callback_schedule(&t->deletion);
    } else {
        free(t);
    }
}

static struct use *use_on(mfut_tensor *t, mfut_stream *stream)
{
    struct use *use = t->uses;
    while (use && use->stream != stream)
        use = use->next;
    if (!use && (use = malloc(sizeof *use))) {
        *use = (struct use){.next = t->uses, .stream = stream};
        t->uses = use;
    }
    return use;
}

static void replace_work(struct work **place, struct work *work)
{
    work_retain(work);
    mfi_work_release(*place);
    *place = work;
}

/* Puts an event behind the kernels that the program has declared. */
static int close_use(const char *call, mfut_tensor *t, struct use *use)
{
    struct work *work = NULL;
    if (!use->stream->started) { /* the library has stopped since, and waited for them */
        use->open = use->open_writes = false;
        return 0;
    }
    int code = mfi_work_begin(call, use->stream, 1, &work);
    if (code)
        return code;
    if (use->open_writes) {
        work->answers_from = use->opened_at;
        mfi_work_inherit(work, t->writer);
    }
    code = mfi_work_commit(work, 0);
    if (code)
        return code;
    replace_work(&use->last, work);
    if (use->open_writes)
        replace_work(&t->writer, work);
    use->open = use->open_writes = false;
    return 0;
}

/* Declarations on one stream add up, so a new one need not close its own. */
static int order_access(const char *call, mfut_tensor *t, mfut_stream *stream, bool writes,
                        bool declares)
{
    int code = use_on(t, stream) ? 0 : fail_nomem(call);
    for (struct use *use = t->uses; use && !code; use = use->next) {
        bool conflicts =
            use->stream == stream ? use->open_writes && !declares : use->open_writes || writes;
        if (use->open && conflicts)
            code = close_use(call, t, use);
        if (!code && writes)
            code = mfi_stream_follow(call, stream, use->last);
    }
    return code ? code : mfi_stream_follow(call, stream, t->writer);
}

int mfi_work_access(struct work *work, mfut_tensor *t, enum access access)
{
    int code = order_access(work->call, t, work->stream, access != ACCESS_READ, false);
    if (code)
        return code;
    if (access == ACCESS_READ)
        mfi_work_inherit(work, t->writer);
    work->tensors[work->tensor_count++] = t;
    t->references++;
    return 0;
}

void mfi_work_record_access(struct work *work, mfut_tensor *t, enum access access)
{
    struct use *use = t->uses;
    while (use->stream != work->stream)
        use = use->next;
    replace_work(&use->last, work);
    if (access != ACCESS_READ)
        replace_work(&t->writer, work);
}

int mfi_tensor_declare(const char *call, mfut_tensor *t, mfut_stream *stream, bool writes)
{
    if (stream->device != t->device)
        return fail(MFUT_ERR_ARG, "%s: the tensor is on %s but the stream is on %s", call,
                    t->device->name, stream->device->name);
    int code = mfi_ensure_throttle(call, t->device);
    if (!code)
        code = mfi_stream_start(call, stream);
    if (!code)
        code = order_access(call, t, stream, writes, true);
    struct use *use = code ? NULL : use_on(t, stream);
    if (!use)
        return code;
    if (writes && !use->open_writes)
        use->opened_at = stream->next_number;
    use->open = use->declared = true;
    use->open_writes |= writes;
    mfi_note_use_by_launch(stream);
    return 0;
}

static int declare(const char *call, mfut_tensor *t, mfut_stream *stream, bool writes,
                   DLTensor *view)
{
    if (!t || !stream)
        return fail_null(call, t ? "the stream" : "the tensor");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_tensor_declare(call, t, stream, writes);
    if (!code && view)
        *view = t->view;
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_tensor_use(mfut_tensor *t, mfut_stream *stream, DLTensor *view)
{
    return declare(__func__, t, stream, true, view);
}

int mfut_tensor_use_readonly(mfut_tensor *t, mfut_stream *stream, DLTensor *view)
{
    return declare(__func__, t, stream, false, view);
}

mfut_tensor *mfut_tensor_retain(mfut_tensor *t)
{
    if (t) {
        struct dispatch_frame deferral;
        mfi_devices_lock(&deferral);
        t->references++;
        mfi_devices_unlock(&deferral);
    }
    return t;
}

void mfut_tensor_release(mfut_tensor *t)
{
    if (t) {
        struct dispatch_frame deferral;
        mfi_devices_lock(&deferral);
        mfi_tensor_release(t);
        mfi_devices_unlock(&deferral);
    }
}

mfut_device *mfut_tensor_device(const mfut_tensor *t)
{
    return t ? t->device : NULL;
}

int mfut_tensor_describe(const mfut_tensor *t, DLTensor *description)
{
    if (!t || !description)
        return fail_null(__func__, t ? "the place for the description" : "the tensor");
    *description = t->view;
    description->data = NULL;
    return 0;
}
