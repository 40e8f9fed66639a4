#include "device/backends/cuda_context.h"

#include <stdlib.h>

static struct cuda_context *adopted; /* the program's own; guarded by the library's lock */

static void pop_context(void)
{
    CUcontext popped = NULL;
    mfi_cuda.cuCtxPopCurrent(&popped);
}

int mfi_cuda_activate(void *device, void **previous)
{
    (void)previous; /* the driver keeps a stack */
    return CUDA_CALL(cuCtxPushCurrent, ((struct cuda_context *)device)->native);
}

void mfi_cuda_restore(void *device, void *previous)
{
    (void)device;
    (void)previous;
    pop_context();
}

/* What may wait for the context's streams is done here, while none of them can be held. */
static int create_context(CUcontext native, struct cuda_context **made)
{
    struct cuda_context *context = calloc(1, sizeof *context);
    if (!context)
        return MFUT_ERR_NOMEM;
    context->native = native;
    int code = CUDA_CALL(cuCtxPushCurrent, native);
    if (!code) {
        code = mfi_cuda_gates_grow(&context->gates);
        if (!code)
            mfi_cuda_kernels_load(&context->kernels);
        pop_context();
    }
    if (code)
        free(context);
    else
        *made = context;
    return code;
}

int mfi_cuda_open(int index, void **device)
{
    CUdevice gpu = 0;
    CUcontext primary = NULL;
    struct cuda_context *context = NULL;
    int code = CUDA_CALL(cuDeviceGet, &gpu, index);
    if (!code)
        code = CUDA_CALL(cuDevicePrimaryCtxRetain, &primary, gpu);
    if (!code && (code = create_context(primary, &context)))
        mfi_cuda.cuDevicePrimaryCtxRelease(gpu);
    *device = context;
    return code;
}

static int find_gpu(CUcontext native, CUdevice *gpu, int *index)
{
    int code = CUDA_CALL(cuCtxPushCurrent, native);
    if (code)
        return code;
    code = CUDA_CALL(cuCtxGetDevice, gpu);
    pop_context();
    /* A CUdevice is a handle, and need not be the index. */
    for (*index = 0; !code; ++*index) {
        CUdevice candidate = 0;
        code = CUDA_CALL(cuDeviceGet, &candidate, *index);
        if (!code && candidate == *gpu)
            break;
    }
    return code;
}

/* An inactive primary context has no streams. Retaining it would start it, which takes memory, and
 * fails on a GPU that allows only one context. */
static int is_primary(CUcontext native, CUdevice gpu, bool *answer)
{
    unsigned flags = 0;
    int active = 0;
    CUcontext primary = NULL;
    int code = CUDA_CALL(cuDevicePrimaryCtxGetState, gpu, &flags, &active);
    if (!code && active && !(code = CUDA_CALL(cuDevicePrimaryCtxRetain, &primary, gpu)))
        mfi_cuda.cuDevicePrimaryCtxRelease(gpu);
    *answer = native == primary;
    return code;
}

static int adopt_context(CUcontext native, void **device)
{
    struct cuda_context *context = adopted;
    while (context && context->native != native)
        context = context->next;
    if (!context) {
        int code = create_context(native, &context);
        if (code)
            return code;
        context->next = adopted;
        adopted = context;
    }
    *device = context;
    return 0;
}

int mfi_cuda_locate_stream(void *stream, int *index, void **device)
{
    if (stream == CU_STREAM_PER_THREAD)
        return mfut_backend_fail(
            MFUT_ERR_ARG, "CU_STREAM_PER_THREAD is another stream on each thread, and the "
                          "library uses a stream from several; give one from cuStreamCreate");
    CUcontext native = NULL;
    CUresult result = mfi_cuda.cuStreamGetCtx(stream, &native);
    if (result != CUDA_SUCCESS)
        return mfut_backend_fail(MFUT_ERR_ARG,
                                 "the stream has no context (CUDA error %d: %s); give one that "
                                 "exists, or the legacy stream with its context current",
                                 (int)result, mfi_cuda_error_text(result));
    CUdevice gpu = 0;
    bool primary = false;
    int code = find_gpu(native, &gpu, index);
    if (!code)
        code = is_primary(native, gpu, &primary);
    return code || primary ? code : adopt_context(native, device);
}

void mfi_cuda_close(void *device)
{
    struct cuda_context *context = device;
    struct cuda_context **place = &adopted;
    while (*place != context)
        place = &(*place)->next;
    *place = context->next;

    bool exists = mfi_cuda.cuCtxPushCurrent(context->native) == CUDA_SUCCESS;
    mfi_cuda_gates_free(&context->gates, exists);
    if (exists) {
        for (size_t i = 0; i < context->spare_event_count; i++)
            mfi_cuda.cuEventDestroy(context->spare_events[i]);
        mfi_cuda_kernels_unload(&context->kernels);
        pop_context();
    }
    free(context);
}
