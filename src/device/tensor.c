#include "device/tensor.h"

#include "device/admission.h"
#include "device/lifecycle.h"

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

static void delete_foreign(struct embedded_callback *callback)
{
    mfut_tensor *t = container_of(callback, mfut_tensor, deletion);
    NO_UNWIND("a tensor's deleter", t->delete_foreign(t->foreign));
    free(t);
}

/* If no mark can be made, the memory is never used again. */
void mfi_use_keep_memory(struct use *use)
{
    struct work *work = NULL;
    list_remove(&use->stream->declared_uses, &use->declared);
    if (!takes_work(use->stream))
        return;
    if (mfi_work_begin("mfut_tensor_release", use->stream, 1, &work) != 0) {
        use->tensor->counted.references++;
        return;
    }
    work_keep(work, &use->tensor->counted);
    (void)mfi_work_commit(work, 0);
}

static void destroy(struct counted *counted)
{
    mfut_tensor *t = container_of(counted, mfut_tensor, counted);
    for (struct use *use = t->uses; use; use = use->next)
        if (node_is_listed(&use->declared))
            mfi_use_keep_memory(use);
    if (counted->references > 0)
        return;
    for (struct use *use; (use = t->uses); free(use)) {
        t->uses = use->next;
        if (node_is_listed(&t->spent)) /* then this is its only use */
            list_remove(&use->stream->spent, &t->spent);
        mfi_work_release(use->last);
        mfi_inputs_release(use->inputs);
    }
    mfi_work_release(t->writer);
    outcome_drop(&t->failure);
    mfi_block_put(t->block);
    t->device->tensors--;
    t->deletion.run = delete_foreign;
    if (t->delete_foreign)
        mfi_callback_schedule(&t->deletion);
    else
        free(t);
}

int mfi_tensor_new(const char *call, mfut_device *device, DLDataType type, int ndim,
                   const int64_t shape[], mfut_tensor **t)
{
    size_t size = 0;
    int code = measure(call, type, ndim, shape, &size);
    if (!code)
        code = mfi_device_start(call, device);
    if (code)
        return code;
    mfut_tensor *made = malloc(sizeof *made);
    if (!made)
        return fail_nomem(call);
    *made = (mfut_tensor){
        .counted = {.references = 1, .on_zero = destroy}, .device = device, .size = size};
    device->tensors++;
    made->view = (DLTensor){.device = {(DLDeviceType)device->backend->dlpack_type, device->index},
                            .ndim = ndim,
                            .dtype = type,
                            .shape = made->shape};
    for (int i = 0; i < ndim; i++)
        made->shape[i] = shape[i];
    *t = made;
    return 0;
}

void mfi_tensor_release(mfut_tensor *t)
{
    if (!t)
        return;
    const struct use *use = t->uses;
    bool only_works_remain =
        t->counted.of_works > 0 && t->counted.references == t->counted.of_works + 1;
    if (only_works_remain && t->block && use && !use->next && !node_is_listed(&use->declared))
        list_prepend(&use->stream->spent, &t->spent);
    counted_release(&t->counted);
}

/* A chain of operators then takes turns between two blocks, which stay in the device's caches,
 * however far ahead it is enqueued. */
static struct block *take_spent_block(mfut_stream *stream, size_t size)
{
    enum { SEARCHED = 8 };
    struct node *node = stream->spent.first;
    for (int i = 0; node && i < SEARCHED; i++, node = list_next(&stream->spent, node)) {
        mfut_tensor *t = container_of(node, mfut_tensor, spent);
        struct block *block = t->block;
        if (mfi_block_suits(block, size)) {
            list_remove(&stream->spent, node);
            t->block = NULL;
            stream->device->stats.cache_hits++;
            return block;
        }
    }
    return NULL;
}

/* The stream may be NULL. */
static int create_like(const char *call, mfut_device *device, mfut_stream *stream,
                       const DLTensor *model, struct dispatch_frame *deferral, mfut_tensor **t)
{
    mfut_tensor *made = NULL;
    int code = mfi_tensor_new(call, device, model->dtype, model->ndim, model->shape, &made);
    if (!code && stream)
        made->block = take_spent_block(stream, made->size);
    if (!code && !made->block)
        code = mfi_block_get(call, device, made->size, false, deferral, &made->block);
    if (code) {
        mfi_tensor_release(made);
        return code;
    }
    made->view.data = made->block->memory;
    *t = made;
    return 0;
}

int mfi_tensor_like(const char *call, mfut_device *device, const DLTensor *model,
                    struct dispatch_frame *deferral, mfut_tensor **t)
{
    return create_like(call, device, NULL, model, deferral, t);
}

int mfi_tensor_for_output(const char *call, mfut_stream *stream, const DLTensor *model,
                          struct dispatch_frame *deferral, mfut_tensor **t)
{
    return create_like(call, stream->device, stream, model, deferral, t);
}

mfut_tensor *mfut_tensor_retain(mfut_tensor *t)
{
    if (t) {
        struct dispatch_frame deferral;
        mfi_devices_lock(&deferral);
        t->counted.references++;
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
