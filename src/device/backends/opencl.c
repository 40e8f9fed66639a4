/* OpenCL 1.2 devices, of all platforms in turn. A stream is an in-order command queue, and memory
 * is a cl_mem. */
#include "device/device.h"
#include "device/operators.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

static const unsigned char source[] = {
#include "kernels_cl.inc"
    0};

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, GROUP = 64 };

static cl_device_id ids[MOST_DEVICES];

struct opencl {
    cl_device_id id;
    cl_context context;
    cl_ulong room;      /* OpenCL may find out only at a buffer's first use that it has none */
    cl_program program; /* built when a kernel is first needed */
    cl_kernel kernels[BUILTIN_KERNELS];
};

static int check(const char *function, cl_int error)
{
    if (error == CL_SUCCESS)
        return 0;
    bool memory = error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY ||
                  error == CL_INVALID_BUFFER_SIZE;
    return mfut_backend_fail(memory ? MFUT_ERR_NOMEM : MFUT_ERR_DEVICE, "%s gave OpenCL error %d",
                             function, (int)error);
}

#define CHECK(function, ...) check(#function, function(__VA_ARGS__))

static int count_devices(int *count)
{
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    cl_uint total = 0;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS ||
        platform_count == 0)
        return mfut_backend_fail(MFUT_ERR_NOT_FOUND, "no OpenCL driver is installed");
    for (cl_uint i = 0; i < platform_count && i < MOST_PLATFORMS && total < MOST_DEVICES; i++) {
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES - total, ids + total,
                           &found) == CL_SUCCESS)
            total += found < MOST_DEVICES - total ? found : MOST_DEVICES - total;
    }
    *count = (int)total;
    return 0;
}

static int open_device(int index, void **device)
{
    struct opencl *opencl = calloc(1, sizeof *opencl);
    if (!opencl)
        return MFUT_ERR_NOMEM;
    opencl->id = ids[index];
    int code = CHECK(clGetDeviceInfo, opencl->id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof opencl->room,
                     &opencl->room, NULL);
    if (!code) {
        cl_int error = CL_SUCCESS;
        opencl->context = clCreateContext(NULL, 1, &opencl->id, NULL, NULL, &error);
        code = check("clCreateContext", error);
    }
    if (code)
        free(opencl);
    else
        *device = opencl;
    return code;
}

static int allocate(void *device, size_t size, void **memory)
{
    struct opencl *opencl = device;
    cl_int error = CL_SUCCESS;
    if (size > opencl->room)
        return mfut_backend_fail(MFUT_ERR_NOMEM, "the device has %llu bytes left",
                                 (unsigned long long)opencl->room);
    *memory = clCreateBuffer(opencl->context, CL_MEM_READ_WRITE, size, NULL, &error);
    if (error == CL_SUCCESS)
        opencl->room -= size;
    return check("clCreateBuffer", error);
}

static void free_memory(void *device, void *memory)
{
    struct opencl *opencl = device;
    size_t size = 0;
    clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
    opencl->room += size;
    clReleaseMemObject(memory);
}

static int create_stream(void *device, void **stream)
{
    const struct opencl *opencl = device;
    cl_int error = CL_SUCCESS;
    *stream = clCreateCommandQueue(opencl->context, opencl->id, 0, &error);
    return check("clCreateCommandQueue", error);
}

static void destroy_stream(void *device, void *stream)
{
    (void)device;
    clReleaseCommandQueue(stream);
}

static int copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size)
{
    (void)device;
    cl_mem buffer = (cl_mem)(uintptr_t)from; /* a handle, which is not what is constant */
    if (direction == MFUT_HOST_TO_DEVICE)
        return CHECK(clEnqueueWriteBuffer, stream, to, CL_FALSE, 0, size, from, 0, NULL, NULL);
    if (direction == MFUT_DEVICE_TO_HOST)
        return CHECK(clEnqueueReadBuffer, stream, buffer, CL_FALSE, 0, size, to, 0, NULL, NULL);
    return CHECK(clEnqueueCopyBuffer, stream, buffer, to, 0, 0, size, 0, NULL, NULL);
}

static void CL_CALLBACK wake(cl_event event, cl_int status, void *unused)
{
    (void)event;
    (void)status;
    (void)unused;
    mfut_backend_wake();
}

/* Without the flush, a queue need not start its commands. */
static int record_event(void *device, void *stream, void **event)
{
    (void)device;
    cl_event marker = NULL;
    int code = CHECK(clEnqueueMarkerWithWaitList, stream, 0, NULL, &marker);
    if (code)
        return code;
    clSetEventCallback(marker, CL_COMPLETE, wake, NULL);
    code = CHECK(clFlush, stream);
    if (code)
        clReleaseEvent(marker);
    else
        *event = marker;
    return code;
}

static int query_event(void *device, void *event)
{
    (void)device;
    cl_int status = CL_COMPLETE;
    int code = CHECK(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                     &status, NULL);
    if (code || status == CL_COMPLETE)
        return code;
    return status > 0 ? MFUT_ERR_PENDING
                      : mfut_backend_fail(MFUT_ERR_DEVICE, "a command ended with OpenCL status %d",
                                          (int)status);
}

static void wait_for_event(void *device, void *event)
{
    (void)device;
    clWaitForEvents(1, &(cl_event){event});
}

static void destroy_event(void *device, void *event)
{
    (void)device;
    clReleaseEvent(event);
}

static int make_stream_wait(void *device, void *stream, void *event)
{
    (void)device;
    return CHECK(clEnqueueBarrierWithWaitList, stream, 1, &(cl_event){event}, NULL);
}

static int close_gate(void *device, void *stream, void **gate)
{
    const struct opencl *opencl = device;
    cl_int error = CL_SUCCESS;
    *gate = clCreateUserEvent(opencl->context, &error);
    if (error != CL_SUCCESS)
        return check("clCreateUserEvent", error);
    int code = make_stream_wait(device, stream, *gate);
    if (code)
        clReleaseEvent(*gate);
    return code;
}

static void open_gate(void *device, void *gate)
{
    (void)device;
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
}

static int build_program(struct opencl *opencl)
{
    cl_int error = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(
        opencl->context, 1, &(const char *){(const char *)source}, NULL, &error);
    if (error != CL_SUCCESS)
        return check("clCreateProgramWithSource", error);
    error = clBuildProgram(program, 1, &opencl->id, "", NULL, NULL);
    if (error == CL_SUCCESS) {
        opencl->program = program;
        return 0;
    }
    char log[8 * REASON_SIZE] = "";
    clGetProgramBuildInfo(program, opencl->id, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    clReleaseProgram(program);
    return mfut_backend_fail(MFUT_ERR_DEVICE, "clBuildProgram gave OpenCL error %d: %s", (int)error,
                             log);
}

static int find_kernel(struct opencl *opencl, enum builtin_kernel number)
{
    cl_int error = CL_SUCCESS;
    int code = opencl->program ? 0 : build_program(opencl);
    if (!code && !opencl->kernels[number])
        opencl->kernels[number] = clCreateKernel(opencl->program, mfi_kernel_names[number], &error);
    return code ? code : check("clCreateKernel", error);
}

/* A fixed size of group keeps drivers such as PoCL from compiling again for each shape. */
static int launch(const mfut_kernel_call *call, void *arg)
{
    struct opencl *opencl = call->device;
    enum builtin_kernel number = *(const enum builtin_kernel *)arg;
    int code = find_kernel(opencl, number);
    cl_kernel kernel = opencl->kernels[number];
    struct grid grid = mfi_grid_of(number, call);
    const cl_ulong extents[] = {grid.items, grid.width, grid.depth};
    cl_uint place = 0;
    for (size_t i = 0; !code && i <= call->count; i++)
        code = CHECK(clSetKernelArg, kernel, place++, sizeof(cl_mem),
                     i < call->count ? &call->inputs[i].data : &call->output->data);
    for (size_t i = 0; !code && i < sizeof extents / sizeof *extents; i++)
        code = CHECK(clSetKernelArg, kernel, place++, sizeof *extents, &extents[i]);
    size_t group = GROUP;
    if (!code)
        code = CHECK(clGetKernelWorkGroupInfo, kernel, opencl->id, CL_KERNEL_WORK_GROUP_SIZE,
                     sizeof group, &group, NULL);
    group = group < GROUP ? group : GROUP;
    size_t threads = (grid.items + group - 1) / group * group;
    return code ? code
                : CHECK(clEnqueueNDRangeKernel, call->stream, kernel, 1, NULL, &threads, &group, 0,
                        NULL, NULL);
}

static const mfut_kernel_entry kernels[] = ACCELERATOR_KERNELS(launch);

const mfut_backend mfi_opencl_backend = {
    .struct_size = sizeof(mfut_backend),
    .abi = MFUT_BACKEND_ABI,
    .dlpack_type = kDLOpenCL,
    .name = "opencl",
    .kernels = kernels,
    .device_count = count_devices,
    .open = open_device,
    .allocate = allocate,
    .free = free_memory,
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
};
