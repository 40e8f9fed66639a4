#include "device/transfer.h"

#include "device/access.h"
#include "device/admission.h"
#include "device/current.h"
#include "device/host_call.h"
#include "device/lifecycle.h"

/* Commits a work, which has failed if `code` says so, as one that overwrites t. If there is a block
 * on the host, the work keeps it and copies from it. */
static int fill(struct work *work, int code, mfut_tensor *t, struct block *block)
{
    if (block)
        work_keep_block(work, block);
    if (!code)
        code = mfi_work_access(work, t, ACCESS_WRITE);
    if (!code && block)
        code = mfi_work_copy(work, MFUT_HOST_TO_DEVICE, t->view.data, block->memory, t->size);
    bool has_begun = !code;
    code = mfi_work_commit(work, code);
    if (!code)
        mfi_work_record_access(work, t, ACCESS_WRITE);
    else if (has_begun)
        mfi_tensor_fail(
            t, outcome_of_literal(code, "a call that was to write the tensor failed halfway"));
    return code;
}

static int upload(const char *call, mfut_tensor *t, const void *host_data,
                  struct dispatch_frame *deferral)
{
    struct block *block = NULL;
    struct work *work = NULL;
    int code = mfi_block_get(call, t->device, t->size, true, deferral, &block);
    if (code)
        return code;
    mfi_devices_unlock(deferral);
    if (t->size > 0)
        memcpy(block->memory, host_data, t->size);
    mfi_devices_lock(deferral);
    code = mfi_work_admit(call, mfi_current_stream(t->device), 1, deferral, &work);
    if (!code)
        return fill(work, 0, t, block);
    mfi_block_put(block);
    return code;
}

/* Hands out a tensor, or lets go of it, and unlocks. */
static int conclude(int code, mfut_tensor *made, struct dispatch_frame *deferral, mfut_tensor **t)
{
    if (code)
        mfi_tensor_release(made);
    else
        *t = made;
    mfi_devices_unlock(deferral);
    return code;
}

int mfut_tensor_create(mfut_device *device, DLDataType type, int ndim, const int64_t shape[],
                       const void *host_data, mfut_tensor **t)
{
    if (t)
        *t = NULL;
    if (!device || !t)
        return fail_null(__func__, device ? "the place for the new tensor" : "the device");
    const DLTensor model = {.ndim = ndim, .dtype = type, .shape = (int64_t *)(uintptr_t)shape};
    mfut_tensor *made = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_tensor_like(__func__, device, &model, &deferral, &made);
    bool fills = !code && host_data && made->size > 0;
    if (fills && is_cpu(device)) { /* no stream uses a new tensor's memory */
        mfi_devices_unlock(&deferral);
        memcpy(made->view.data, host_data, made->size);
        mfi_devices_lock(&deferral);
    } else if (fills) {
        code = upload(__func__, made, host_data, &deferral);
    }
    return conclude(code, made, &deferral, t);
}

int mfut_tensor_write(mfut_tensor *t, const void *host_data)
{
    if (!t || (!host_data && t->size > 0))
        return fail_null(__func__, t ? "the data" : "the tensor");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_device_start(__func__, t->device);
    if (!code)
        code = upload(__func__, t, host_data, &deferral);
    mfi_devices_unlock(&deferral);
    return code;
}

/* Adds to a work the reading of t into a block on the host. */
static int download(struct work *work, mfut_tensor *t, const struct block *block)
{
    int code = mfi_work_access(work, t, ACCESS_READ);
    return code ? code
                : mfi_work_copy(work, MFUT_DEVICE_TO_HOST, block->memory, t->view.data, t->size);
}

int mfi_tensor_read(const char *call, mfut_tensor *t, mfut_stream *stream,
                    struct dispatch_frame *deferral, mfut_future **bytes)
{
    struct block *block = NULL;
    struct work *work = NULL;
    int code = mfi_work_admit(call, stream, 1, deferral, &work);
    if (code)
        return code;
    code = mfi_block_get(call, t->device, t->size, true, deferral, &block);
    if (!code) {
        work_keep_block(work, block);
        work->result_size = t->size;
        code = download(work, t, block);
    }
    code = mfi_work_commit_with_future(work, code, bytes);
    if (!code)
        mfi_work_record_access(work, t, ACCESS_READ);
    return code;
}

int mfut_tensor_read(mfut_tensor *t, mfut_future **bytes)
{
    if (bytes)
        *bytes = NULL;
    if (!t)
        return fail_null(__func__, "the tensor");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_tensor_read(__func__, t, mfi_current_stream(t->device), &deferral, bytes);
    mfi_devices_unlock(&deferral);
    return code;
}

static int copy_within(struct work *work, mfut_tensor *from, mfut_tensor *to)
{
    int code = mfi_work_access(work, from, ACCESS_READ);
    if (!code)
        code = mfi_work_copy(work, MFUT_DEVICE_TO_DEVICE, to->view.data, from->view.data, to->size);
    code = fill(work, code, to, NULL);
    if (!code)
        mfi_work_record_access(work, from, ACCESS_READ);
    return code;
}

/* The target's work keeps the block, and does not finish before the source's. The block is from the
 * device that is not the cpu, whose copies care. */
static int copy_across(struct work *work, mfut_tensor *from, mfut_tensor *to,
                       struct dispatch_frame *deferral)
{
    const char *call = work->call;
    struct block *block = NULL;
    struct work *reading = NULL;
    int code = mfi_block_get(call, is_cpu(from->device) ? to->device : from->device, to->size, true,
                             deferral, &block);
    if (!code)
        code = mfi_work_begin(call, mfi_current_stream(from->device), 1, &reading);
    if (!code) {
        code = mfi_work_commit(reading, download(reading, from, block));
        work->sources[work->source_count++] = work_retain(reading);
    }
    if (!code) {
        mfi_work_record_access(reading, from, ACCESS_READ);
        code = mfi_work_follow_foreign(work, reading);
    }
    return fill(work, code, to, block);
}

int mfut_tensor_to(mfut_tensor *t, mfut_device *device, mfut_tensor **out)
{
    if (!t || !device || !out) {
        if (out)
            *out = NULL;
        return fail_null(__func__, !t        ? "the tensor"
                                   : !device ? "the device"
                                             : "the place for the copy");
    }
    *out = NULL;
    mfut_tensor *made = NULL;
    struct work *work = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_device_start(__func__, t->device);
    if (!code)
        code = mfi_work_admit(__func__, mfi_current_stream(device), 2, &deferral, &work);
    if (code)
        return conclude(code, NULL, &deferral, out);
    code = mfi_tensor_like(__func__, device, &t->view, &deferral, &made);
    if (code)
        code = mfi_work_commit(work, code);
    else
        code = t->device == device ? copy_within(work, t, made)
                                   : copy_across(work, t, made, &deferral);
    return conclude(code, made, &deferral, out);
}
