/* Lending tensors to other libraries, and taking theirs. */
#include "base/options.h"
#include "device/access.h"
#include "device/current.h"
#include "device/guard.h"
#include "device/lifecycle.h"

#if defined(DLPACK_MAJOR_VERSION) && DLPACK_MAJOR_VERSION >= 1
#define HAS_VERSIONED_TENSORS
#endif

struct loan {
    union {
        DLManagedTensor plain;
#ifdef HAS_VERSIONED_TENSORS
        DLManagedTensorVersioned versioned;
#endif
    };
    mfut_tensor *tensor; /* with a reference */
    struct use *use;     /* NULL for a borrower that knows no streams */
    bool writes;
};

static void end_loan(struct loan *loan)
{
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    if (loan->use) {
        loan->use->loans--;
        loan->use->writing_loans -= loan->writes;
    }
    mfi_tensor_release(loan->tensor);
    mfi_devices_unlock(&deferral);
    free(loan);
}

/* Lets go of the lock, and waits for all that the access conflicts with. */
static int await_access(const char *call, mfut_tensor *t, enum access access,
                        struct dispatch_frame *deferral)
{
    mfut_stream *stream = NULL;
    struct work *work = NULL;
    mfut_future *ready = NULL;
    int code = mfi_tensor_close_accesses(call, t, access);
    if (!code)
        code = mfi_transfer_stream(call, t->device, &stream);
    if (!code)
        code = mfi_work_begin(call, stream, 1, &work);
    if (code)
        return code;
    work->is_private = true;
    code = mfi_work_commit_with_future(work, mfi_work_access(work, t, access), &ready);
    mfi_devices_unlock(deferral);
    if (!code)
        code = mfut_wait(ready);
    mfut_release(ready);
    mfi_devices_lock(deferral);
    return code;
}

static int lend(const char *call, mfut_tensor *t, mfut_stream *stream, bool writes,
                struct loan **made)
{
    enum access access = writes ? ACCESS_UPDATE : ACCESS_READ;
    struct loan *loan = malloc(sizeof *loan);
    if (!loan)
        return fail_nomem(call);
    *loan = (struct loan){.tensor = t, .writes = writes};
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_device_start(call, t->device);
    if (!code)
        code = mfi_tensor_check(call, t);
    if (!code)
        code = stream ? mfi_tensor_declare(call, t, stream, access, &loan->use)
                      : await_access(call, t, access, &deferral);
    if (loan->use) {
        loan->use->loans++;
        loan->use->writing_loans += writes;
    }
    t->counted.references += !code;
    mfi_devices_unlock(&deferral);
    if (code)
        free(loan);
    else
        *made = loan;
    return code;
}

static void end_plain_loan(DLManagedTensor *managed)
{
    end_loan(managed->manager_ctx);
}

int mfut_tensor_to_dlpack(mfut_tensor *t, mfut_stream *stream, DLManagedTensor **managed)
{
    struct loan *loan = NULL;
    if (!managed)
        return fail_null(__func__, "the place for the DLPack tensor");
    *managed = NULL;
    int code = t ? lend(__func__, t, stream, true, &loan) : fail_null(__func__, "the tensor");
    if (code)
        return code;
    loan->plain = (DLManagedTensor){t->view, loan, end_plain_loan};
    *managed = &loan->plain;
    return 0;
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

static int check_memory(const char *call, const mfut_tensor *t)
{
    mfut_device *device = t->device;
    int code = 0;
    if (device->backend->memory_check && t->size > 0)
        ON_DEVICE(device, code,
                  code = device->backend->memory_check(device->native, t->view.data, t->size));
    return code ? mfi_backend_failed(call, device, "taking over the memory", code) : 0;
}

/* What another library has lent. */
struct borrowed {
    const DLTensor *view;
    void *managed;
    void (*deleter)(void *managed); /* may be NULL */
    bool is_readonly;
};

/* Its producer may still be writing even a read-only one. */
static int borrow(const char *call, struct borrowed given, mfut_stream *stream, mfut_tensor **t)
{
    mfut_tensor *made = NULL;
    struct use *use = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_tensor_new(call, stream->device, given.view->dtype, given.view->ndim,
                              given.view->shape, &made);
    if (!code)
        code = adopt_memory(call, made, given.view);
    if (!code)
        code = check_memory(call, made);
    if (!code)
        code = mfi_tensor_declare(call, made, stream, ACCESS_UPDATE, &use);
    if (code) {
        mfi_tensor_release(made);
    } else {
        made->foreign = given.managed;
        made->delete_foreign = given.deleter;
        made->is_readonly = given.is_readonly;
        *t = made;
    }
    mfi_devices_unlock(&deferral);
    return code;
}

static int check_borrowing(const char *call, const void *managed, const mfut_stream *stream,
                           mfut_tensor **t)
{
    if (!t)
        return fail_null(call, "the place for the new tensor");
    *t = NULL;
    return managed && stream ? 0 : fail_null(call, managed ? "the stream" : "the DLPack tensor");
}

static void delete_plain(void *managed)
{
    ((DLManagedTensor *)managed)->deleter(managed);
}

int mfut_tensor_from_dlpack(DLManagedTensor *managed, mfut_stream *stream, mfut_tensor **t)
{
    int code = check_borrowing(__func__, managed, stream, t);
    if (code)
        return code;
    return borrow(__func__,
                  (struct borrowed){&managed->dl_tensor, managed,
                                    managed->deleter ? delete_plain : NULL, false},
                  stream, t);
}

#ifdef HAS_VERSIONED_TENSORS

static void end_versioned_loan(DLManagedTensorVersioned *managed)
{
    end_loan(managed->manager_ctx);
}

/* Later minor versions want strides, so the loan says 1.0. */
int mfut_tensor_to_dlpack_versioned(mfut_tensor *t, mfut_stream *stream, uint64_t flags,
                                    DLManagedTensorVersioned **managed)
{
    struct loan *loan = NULL;
    if (!managed)
        return fail_null(__func__, "the place for the DLPack tensor");
    *managed = NULL;
    int code = t ? check_flags(__func__, flags, DLPACK_FLAG_BITMASK_READ_ONLY,
                               "DLPACK_FLAG_BITMASK_READ_ONLY")
                 : fail_null(__func__, "the tensor");
    if (!code)
        code = lend(__func__, t, stream, !flags && !t->is_readonly, &loan);
    if (code)
        return code;
    loan->versioned = (DLManagedTensorVersioned){{1, 0},
                                                 loan,
                                                 end_versioned_loan,
                                                 loan->writes ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY,
                                                 t->view};
    *managed = &loan->versioned;
    return 0;
}

static void delete_versioned(void *managed)
{
    ((DLManagedTensorVersioned *)managed)->deleter(managed);
}

int mfut_tensor_from_dlpack_versioned(DLManagedTensorVersioned *managed, mfut_stream *stream,
                                      mfut_tensor **t)
{
    int code = check_borrowing(__func__, managed, stream, t);
    if (code)
        return code;
    if (managed->version.major != 1)
        return fail(MFUT_ERR_ARG, "%s: the tensor is of DLPack %u; give one of DLPack 1", __func__,
                    (unsigned)managed->version.major);
    return borrow(__func__,
                  (struct borrowed){&managed->dl_tensor, managed,
                                    managed->deleter ? delete_versioned : NULL,
                                    managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY},
                  stream, t);
}

#else

static int refuse_versioned(const char *call)
{
    return fail(MFUT_ERR_STATE,
                "%s: mfut was built with a DLPack header that has no versioned tensors; build it "
                "with DLPack 1.0 or later",
                call);
}

int mfut_tensor_to_dlpack_versioned(mfut_tensor *t, mfut_stream *stream, uint64_t flags,
                                    struct DLManagedTensorVersioned **managed)
{
    (void)t, (void)stream, (void)flags;
    if (managed)
        *managed = NULL;
    return refuse_versioned(__func__);
}

int mfut_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned *managed, mfut_stream *stream,
                                      mfut_tensor **t)
{
    int code = check_borrowing(__func__, managed, stream, t);
    return code ? code : refuse_versioned(__func__);
}

#endif
