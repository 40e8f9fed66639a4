/* The stand-in driver's GPUs and contexts, and each thread's stack of them. */
#include "driver.h"

/* A CUdevice is not the GPU's index here, so that taking one for the other shows. */
enum { FIRST_HANDLE = 40, MOST_NESTED = 16 };

static bool initialized;

static struct {
    struct object *context;
    int references;
} primaries[STAND_IN_GPUS];

static _Thread_local struct object *stack[MOST_NESTED];
static _Thread_local int depth;

struct object *current_context_or_null(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

struct object *current_context(void)
{
    if (depth == 0)
        misuse("no context is current");
    return object_of(stack[depth - 1], CONTEXT);
}

struct object *current_object(void *handle, enum kind kind)
{
    struct object *object = object_of(handle, kind);
    if (object->context != current_context())
        misuse("the handle is not of the current context");
    return object;
}

static int gpu_of(CUdevice handle)
{
    if (handle < FIRST_HANDLE || handle >= FIRST_HANDLE + STAND_IN_GPUS)
        misuse("the device is not from cuDeviceGet");
    return handle - FIRST_HANDLE;
}

static struct object *create_context(int gpu)
{
    struct object *context = create_object(CONTEXT, NULL);
    context->gpu = gpu;
    context->legacy_stream = create_object(STREAM, context);
    return context;
}

static void push(struct object *context)
{
    if (depth == MOST_NESTED)
        misuse("contexts are pushed and not popped");
    stack[depth++] = context;
}

DRIVER_FUNCTION(cuInit, (unsigned Flags), (Flags))
{
    initialized = Flags == 0;
    return initialized ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_FUNCTION(cuDeviceGetCount, (int *count), (count))
{
    *count = STAND_IN_GPUS;
    return initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

DRIVER_FUNCTION(cuDeviceGet, (CUdevice * device, int ordinal), (device, ordinal))
{
    if (!initialized)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (ordinal < 0 || ordinal >= STAND_IN_GPUS)
        return CUDA_ERROR_INVALID_DEVICE;
    *device = FIRST_HANDLE + ordinal;
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuDevicePrimaryCtxRetain, (CUcontext * pctx, CUdevice dev), (pctx, dev))
{
    int gpu = gpu_of(dev);
    if (primaries[gpu].references++ == 0)
        primaries[gpu].context = create_context(gpu);
    *pctx = (CUcontext)primaries[gpu].context;
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuDevicePrimaryCtxRelease, (CUdevice dev), (dev))
{
    int gpu = gpu_of(dev);
    if (primaries[gpu].references == 0)
        misuse("the context was not retained");
    primaries[gpu].context->destroyed = --primaries[gpu].references == 0;
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuDevicePrimaryCtxGetState, (CUdevice dev, unsigned *flags, int *active),
                (dev, flags, active))
{
    *flags = 0;
    *active = primaries[gpu_of(dev)].references > 0;
    return CUDA_SUCCESS;
}

/* The parameters of cuCtxCreate differ between toolkits, so the tests have this instead. */
CUcontext stand_in_create_context(int gpu)
{
    begin_call(__func__);
    struct object *context = create_context(gpu);
    end_call(CUDA_SUCCESS);
    return (CUcontext)context;
}

DRIVER_FUNCTION(cuCtxDestroy, (CUcontext ctx), (ctx))
{
    struct object *context = object_of(ctx, CONTEXT);
    synchronize_context(context);
    context->destroyed = true;
    depth -= current_context_or_null() == context;
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuCtxPushCurrent, (CUcontext ctx), (ctx))
{
    push(object_of(ctx, CONTEXT));
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuCtxPopCurrent, (CUcontext * pctx), (pctx))
{
    *pctx = (CUcontext)current_context();
    depth--;
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuCtxGetCurrent, (CUcontext * pctx), (pctx))
{
    *pctx = (CUcontext)current_context_or_null();
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuCtxGetDevice, (CUdevice * device), (device))
{
    *device = FIRST_HANDLE + current_context()->gpu;
    return CUDA_SUCCESS;
}
