/* The CUDA backend's table, and its streams and events. */
#include "device/backends/cuda_context.h"
#include "device/backends/cuda_memory.h"
#include "device/device.h"

/* Streams */

/* A blocking stream would wait for the legacy default stream, and hold that back in turn. */
static int create_stream(void *device, void **native)
{
    (void)device;
    CUstream stream = NULL;
    int code = CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    *native = stream;
    return code;
}

static void destroy_stream(void *device, void *stream)
{
    (void)device;
    mfi_cuda.cuStreamDestroy(stream);
}

/* Work on a capturing stream goes into a graph and does not run, so no event of it would finish. */
static int attach_stream(void *device, void *stream)
{
    (void)device;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    int code = CUDA_CALL(cuStreamIsCapturing, stream, &status);
    if (!code && status != CU_STREAM_CAPTURE_STATUS_NONE)
        return mfut_backend_fail(MFUT_ERR_ARG, "the stream is capturing a graph; end that first");
    return code;
}

/* Nothing is kept for a stream, so it does not matter if the program has destroyed it. */
static void detach_stream(void *device, void *stream)
{
    (void)device;
    (void)stream;
}

static int copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size)
{
    (void)device;
    if (direction == MFUT_HOST_TO_DEVICE)
        return CUDA_CALL(cuMemcpyHtoDAsync, device_address(to), from, size, stream);
    if (direction == MFUT_DEVICE_TO_HOST)
        return CUDA_CALL(cuMemcpyDtoHAsync, to, device_address(from), size, stream);
    return CUDA_CALL(cuMemcpyDtoDAsync, device_address(to), device_address(from), size, stream);
}

static int close_gate(void *device, void *stream, void **gate)
{
    return mfi_cuda_gate_close(&((struct cuda_context *)device)->gates, stream, gate);
}

static void open_gate(void *device, void *gate)
{
    (void)device;
    mfi_cuda_gate_open(gate);
}

static int launch(const mfut_kernel_call *call, void *arg)
{
    const struct cuda_context *context = call->device;
    return mfi_cuda_kernels_launch(&context->kernels, *(const enum builtin_kernel *)arg, call);
}

/* Events */

/* A spare event may be one that a stream is still to wait for. Recording it again is safe, since
 * cuStreamWaitEvent keeps to what the event held when that was called. */
static int record_event(void *device, void *stream, void **handle)
{
    struct cuda_context *context = device;
    CUevent event = NULL;
    int code = 0;
    if (context->spare_event_count > 0)
        event = context->spare_events[--context->spare_event_count];
    else
        code = CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
    if (!code && (code = CUDA_CALL(cuEventRecord, event, stream)))
        mfi_cuda.cuEventDestroy(event);
    if (!code)
        *handle = event;
    return code;
}

/* The driver needs no current context for this, which an adopted event relies on. */
static int query_event(void *device, void *event)
{
    (void)device;
    CUresult result = mfi_cuda.cuEventQuery(event);
    return result == CUDA_ERROR_NOT_READY ? MFUT_ERR_PENDING
                                          : mfi_cuda_check("cuEventQuery", result);
}

static void wait_for_event(void *device, void *event)
{
    (void)device;
    mfi_cuda.cuEventSynchronize(event);
}

static void destroy_event(void *device, void *event)
{
    struct cuda_context *context = device;
    if (!context) /* an adopted event stays the program's */
        return;
    if (context->spare_event_count < MOST_SPARE_EVENTS)
        context->spare_events[context->spare_event_count++] = event;
    else
        mfi_cuda.cuEventDestroy(event);
}

static int make_stream_wait(void *device, void *stream, void *event)
{
    (void)device;
    return CUDA_CALL(cuStreamWaitEvent, stream, event, 0);
}

/* A failure of the event's work is not the call's. The next query gives it to the future. */
static int adopt_event(void *native, void **event)
{
    CUresult result = mfi_cuda.cuEventQuery(native);
    if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_CAPTURED_EVENT)
        return mfut_backend_fail(MFUT_ERR_ARG,
                                 "the event cannot be queried (CUDA error %d: %s); give one that "
                                 "exists, and was not recorded into a graph",
                                 (int)result, mfi_cuda_error_text(result));
    *event = native;
    return 0;
}

static const mfut_kernel_entry kernels[] = ACCELERATOR_KERNELS(launch);

const mfut_backend mfi_cuda_backend = {
    .struct_size = sizeof(mfut_backend),
    .abi = MFUT_BACKEND_ABI,
    .dlpack_type = kDLCUDA,
    .flags = MFUT_BACKEND_POINTERS | MFUT_BACKEND_FREE_WAITS,
    .name = "cuda",
    .kernels = kernels,
    .device_count = mfi_cuda_count_devices,
    .open = mfi_cuda_open,
    .activate = mfi_cuda_activate,
    .restore = mfi_cuda_restore,
    .allocate = mfi_cuda_allocate,
    .free = mfi_cuda_free,
    .allocate_host = mfi_cuda_allocate_host,
    .free_host = mfi_cuda_free_host,
    .stream_create = create_stream,
    .stream_destroy = destroy_stream,
    .copy = copy,
    .event_record = record_event,
    .event_query = query_event,
    .event_wait = wait_for_event,
    .event_destroy = destroy_event,
    .stream_wait = make_stream_wait,
    .stream_gate = close_gate,
    .gate_open = open_gate,
    .memory_check = mfi_cuda_check_memory,
    .stream_locate = mfi_cuda_locate_stream,
    .stream_attach = attach_stream,
    .stream_detach = detach_stream,
    .close = mfi_cuda_close,
    .event_adopt = adopt_event,
};
