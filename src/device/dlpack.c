/* Lending tensors to other libraries, and taking theirs. */
#include "device/tensor.h"

static void end_loan(DLManagedTensor *managed)
{
    mfut_tensor_release(managed->manager_ctx);
    free(managed);
}

int mfut_tensor_to_dlpack(mfut_tensor *t, mfut_stream *stream, DLManagedTensor **managed)
{
    if (!managed)
        return fail_null(__func__, "the place for the DLPack tensor");
    *managed = NULL;
    if (!t || !stream)
        return fail_null(__func__, t ? "the stream" : "the tensor");
    DLManagedTensor *loan = malloc(sizeof *loan);
    if (!loan)
        return fail_nomem(__func__);
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_tensor_declare(__func__, t, stream, true);
    if (code) {
        free(loan);
    } else {
        *loan = (DLManagedTensor){t->view, t, end_loan};
        t->references++;
        *managed = loan;
    }
    mfi_devices_unlock(&deferral);
    return code;
}

/* The stride of a dimension of one element means nothing. */
static bool is_contiguous(const DLTensor *view)
{
    int64_t stride = 1;
    for (int i = view->ndim - 1; view->strides && i >= 0; i--) {
        if (view->shape[i] != 1 && view->strides[i] != stride)
            return false;
        stride *= view->shape[i];
    }
    return true;
}

static int adopt_memory(const char *call, mfut_tensor *t, const DLTensor *given)
{
    DLDevice own = t->view.device;
    if (given->device.device_type != own.device_type || given->device.device_id != own.device_id)
        return fail(MFUT_ERR_ARG,
                    "%s: the tensor is on DLPack device %d:%d, but the stream's %s is %d:%d", call,
                    (int)given->device.device_type, given->device.device_id, t->device->name,
                    (int)own.device_type, own.device_id);
    if (t->size > 0 && !given->data)
        return fail_null(call, "the tensor's data");
    if (t->size > 0 && !is_contiguous(given))
        return fail(MFUT_ERR_ARG, "%s: the tensor is not contiguous; give one in row-major order",
                    call);
    if (given->byte_offset && !(t->device->backend->flags & MFUT_BACKEND_POINTERS))
        return fail(MFUT_ERR_ARG, "%s: memory on %s is no pointer, so byte_offset must be 0", call,
                    t->device->name);
    t->view.data =
        given->data && given->byte_offset ? (char *)given->data + given->byte_offset : given->data;
    return 0;
}

int mfut_tensor_from_dlpack(DLManagedTensor *managed, mfut_stream *stream, mfut_tensor **t)
{
    if (!t)
        return fail_null(__func__, "the place for the new tensor");
    *t = NULL;
    if (!managed || !stream)
        return fail_null(__func__, managed ? "the stream" : "the DLPack tensor");
    const DLTensor *given = &managed->dl_tensor;
    mfut_tensor *made = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code =
        mfi_tensor_new(__func__, stream->device, given->dtype, given->ndim, given->shape, &made);
    if (!code)
        code = adopt_memory(__func__, made, given);
    if (!code)
        code = mfi_tensor_declare(__func__, made, stream, true);
    if (code) {
        mfi_tensor_release(made);
    } else {
        made->foreign = managed;
        *t = made;
    }
    mfi_devices_unlock(&deferral);
    return code;
}
