/* OpenCL 1.2 devices, of all platforms in turn. A stream is an in-order command queue, and memory
 * is a cl_mem.
 *
 * OpenCL leaves it to the driver what a queue does once a command has ended with a negative status.
 * PoCL terminates the commands that are behind it at that moment, and then forgets the failure. So
 * every command of this backend has a cl_event, and the next recorded event answers for them all.
 * It answers for the program's commands too, which opencl_watch.h finds. */
#include "device/backends/opencl_watch.h"
#include "device/device.h"
#include "device/operators.h"

static const unsigned char source[] = {
#include "kernels_cl.inc"
    0};

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, GROUP = 64 };

static cl_device_id ids[MOST_DEVICES];

/* One device in one context. The library's lock guards all of this. */
struct opencl {
    struct opencl *next;
    cl_device_id id;
    cl_context context;
    bool is_adopted;    /* the context is the program's */
    cl_ulong room;      /* OpenCL may find out only at a buffer's first use that it has none */
    cl_program program; /* built when a kernel is first needed */
    cl_kernel kernels[BUILTIN_KERNELS];
    size_t queues;
    struct command *unrecorded; /* of all its queues, the newest first */

    /* PoCL 3 goes on using a terminated command's cl_event, without a reference, until all that the
     * command waited for has ended. So these are kept until the last queue goes. */
    struct command *terminated;
};

static struct opencl *devices;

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

/* The device takes a reference to the context. */
static int add_device(cl_device_id id, cl_context context, bool is_adopted, void **device)
{
    cl_ulong room = 0;
    int code = CHECK(clGetDeviceInfo, id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof room, &room, NULL);
    if (code)
        return code;
    struct opencl *opencl = malloc(sizeof *opencl);
    if (!opencl)
        return MFUT_ERR_NOMEM;
    *opencl = (struct opencl){
        .next = devices, .id = id, .context = context, .is_adopted = is_adopted, .room = room};
    clRetainContext(context);
    *device = devices = opencl;
    return 0;
}

static int open_device(int index, void **device)
{
    cl_int error = CL_SUCCESS;
    cl_context context = clCreateContext(NULL, 1, &ids[index], NULL, NULL, &error);
    if (error != CL_SUCCESS)
        return check("clCreateContext", error);
    int code = add_device(ids[index], context, false, device);
    clReleaseContext(context);
    return code;
}

static void close_device(void *device)
{
    struct opencl *opencl = device;
    struct opencl **link = &devices;
    while (*link != opencl)
        link = &(*link)->next;
    *link = opencl->next;
    for (int i = 0; i < BUILTIN_KERNELS; i++)
        if (opencl->kernels[i])
            clReleaseKernel(opencl->kernels[i]);
    if (opencl->program)
        clReleaseProgram(opencl->program);
    clReleaseContext(opencl->context);
    free(opencl);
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

static int check_memory(void *device, void *memory, size_t size)
{
    const struct opencl *opencl = device;
    cl_mem_object_type type = 0;
    cl_context context = NULL;
    size_t actual = 0;
    if (size == 0)
        return 0;
    if (!memory || clGetMemObjectInfo(memory, CL_MEM_TYPE, sizeof type, &type, NULL) ||
        clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL) ||
        clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof actual, &actual, NULL) ||
        type != CL_MEM_OBJECT_BUFFER)
        return mfut_backend_fail(MFUT_ERR_ARG, "the data is no OpenCL buffer; give a cl_mem");
    if (context != opencl->context)
        return mfut_backend_fail(MFUT_ERR_ARG,
                                 "the buffer is in another context than the stream; give a queue "
                                 "of its context, through mfut_stream_adopt");
    if (actual < size)
        return mfut_backend_fail(MFUT_ERR_ARG, "the buffer has %zu bytes, and the shape needs %zu",
                                 actual, size);
    return 0;
}

/* Commands and events */

static struct command *new_command(cl_command_queue queue, bool is_last)
{
    struct command *command = malloc(sizeof *command);
    if (command)
        *command = (struct command){.queue = queue, .is_last = is_last};
    return command;
}

/* Takes over a new command, given the code of enqueuing it, which it returns. */
static int add_command(struct opencl *opencl, struct command *command, int code)
{
    if (code) {
        free(command);
        return code;
    }
    command->next = opencl->unrecorded;
    opencl->unrecorded = command;
    return 0;
}

static struct command *take_unrecorded(struct opencl *opencl, cl_command_queue queue)
{
    struct command *taken = NULL;
    struct command **end = &taken;
    for (struct command **link = &opencl->unrecorded, *command; (command = *link);) {
        if (command->queue == queue) {
            *link = command->next;
            *end = command;
            end = &command->next;
        } else {
            link = &command->next;
        }
    }
    *end = NULL;
    return taken;
}

/* With no device, the terminated ones are released too. */
static void release_commands(struct opencl *opencl, struct command *commands)
{
    for (struct command *command; (command = commands);) {
        commands = command->next;
        if (opencl && status_of(command->event) < 0) {
            command->next = opencl->terminated;
            opencl->terminated = command;
        } else {
            clReleaseEvent(command->event);
            free(command);
        }
    }
}

static void CL_CALLBACK wake(cl_event event, cl_int status, void *unused)
{
    (void)event;
    (void)status;
    (void)unused;
    mfut_backend_wake();
}

/* A copy or a kernel that has just been enqueued saves the marker. */
static int mark_end(struct opencl *opencl, cl_command_queue queue)
{
    struct command *newest = opencl->unrecorded;
    if (newest && newest->queue == queue && newest->is_last) {
        newest->is_last = false;
        return 0;
    }
    struct command *marker = new_command(queue, false);
    if (!marker)
        return MFUT_ERR_NOMEM;
    return add_command(opencl, marker,
                       CHECK(clEnqueueMarkerWithWaitList, queue, 0, NULL, &marker->event));
}

/* Without the flush, a queue need not start its commands. */
static int record_event(void *device, void *stream, void **event)
{
    struct opencl *opencl = device;
    int code = mark_end(opencl, stream);
    if (!code)
        code = CHECK(clFlush, stream);
    if (code)
        return code;
    struct command *newest = opencl->unrecorded;
    clSetEventCallback(newest->event, CL_COMPLETE, wake, NULL);
    *event = take_unrecorded(opencl, stream);
    newest->next = mfi_opencl_take_commands(stream, newest->next);
    return 0;
}

static int adopt_event(void *native_event, void **event)
{
    cl_command_queue queue = NULL; /* which it stays for a user event */
    if (!native_event || clGetEventInfo(native_event, CL_EVENT_COMMAND_QUEUE,
                                        sizeof(cl_command_queue), &queue, NULL))
        return mfut_backend_fail(MFUT_ERR_ARG, "the event is no cl_event");
    /* The queue of a command that is further on may be gone. */
    int code = queue && status_of(native_event) == CL_QUEUED ? CHECK(clFlush, queue) : 0;
    if (code)
        return code;
    struct command *command = new_command(queue, false);
    if (!command)
        return MFUT_ERR_NOMEM;
    command->event = native_event;
    clRetainEvent(command->event);
    clSetEventCallback(command->event, CL_COMPLETE, wake, NULL);
    *event = command;
    return 0;
}

static int query_event(void *device, void *event)
{
    (void)device;
    cl_int failure = CL_COMPLETE;
    for (const struct command *command = event; command; command = command->next) {
        cl_int status = status_of(command->event);
        if (status > CL_COMPLETE)
            return MFUT_ERR_PENDING;
        if (status < CL_COMPLETE)
            failure = status;
    }
    return failure ? mfut_backend_fail(MFUT_ERR_DEVICE, "a command ended with OpenCL status %d",
                                       (int)failure)
                   : 0;
}

static void wait_for_event(void *device, void *event)
{
    (void)device;
    for (const struct command *command = event; command; command = command->next)
        clWaitForEvents(1, &command->event);
}

static void destroy_event(void *device, void *event)
{
    release_commands(device, event);
}

/* Streams */

/* Takes over a reference to the queue. */
static int add_queue(struct opencl *opencl, cl_command_queue queue)
{
    if (!mfi_opencl_watch(queue, opencl->id)) {
        clReleaseCommandQueue(queue);
        return MFUT_ERR_NOMEM;
    }
    opencl->queues++;
    return 0;
}

static int create_stream(void *device, void **stream)
{
    struct opencl *opencl = device;
    cl_int error = CL_SUCCESS;
    *stream = clCreateCommandQueue(opencl->context, opencl->id, 0, &error);
    return error == CL_SUCCESS ? add_queue(opencl, *stream) : check("clCreateCommandQueue", error);
}

/* A sub-device has the index of the device that it is part of. Gives -1 for an unknown one. */
static int index_of(cl_device_id id)
{
    while (id) {
        for (int index = 0; index < MOST_DEVICES; index++)
            if (ids[index] == id)
                return index;
        cl_device_id parent = NULL;
        clGetDeviceInfo(id, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), &parent, NULL);
        id = parent;
    }
    return -1;
}

static int locate_stream(void *stream, int *index, void **device)
{
    cl_command_queue_properties properties = 0;
    cl_context context = NULL;
    cl_device_id id = NULL;
    if (!stream ||
        clGetCommandQueueInfo(stream, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) ||
        clGetCommandQueueInfo(stream, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL) ||
        clGetCommandQueueInfo(stream, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL))
        return mfut_backend_fail(MFUT_ERR_ARG, "the stream is no cl_command_queue");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return mfut_backend_fail(MFUT_ERR_ARG,
                                 "the queue runs out of order; give one that runs in order");
    *index = index_of(id);
    if (*index < 0)
        return mfut_backend_fail(MFUT_ERR_ARG, "no OpenCL platform lists the queue's device");
    for (struct opencl *opencl = devices; opencl; opencl = opencl->next)
        if (opencl->context == context && opencl->id == id) {
            *device = opencl->is_adopted ? opencl : NULL;
            return 0;
        }
    return add_device(id, context, true, device);
}

static int attach_stream(void *device, void *stream)
{
    int code = CHECK(clRetainCommandQueue, stream);
    return code ? code : add_queue(device, stream);
}

/* For created and attached queues alike. */
static void release_stream(void *device, void *stream)
{
    struct opencl *opencl = device;
    release_commands(opencl, mfi_opencl_unwatch(stream));
    release_commands(opencl, take_unrecorded(opencl, stream));
    if (--opencl->queues == 0) {
        release_commands(NULL, opencl->terminated);
        opencl->terminated = NULL;
    }
    clReleaseCommandQueue(stream);
}

static int copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size)
{
    cl_mem buffer = (cl_mem)(uintptr_t)from; /* a handle, which is not what is constant */
    struct command *command = new_command(stream, true);
    if (!command)
        return MFUT_ERR_NOMEM;
    cl_event *event = &command->event;
    int code = 0;
    if (direction == MFUT_HOST_TO_DEVICE)
        code = CHECK(clEnqueueWriteBuffer, stream, to, CL_FALSE, 0, size, from, 0, NULL, event);
    else if (direction == MFUT_DEVICE_TO_HOST)
        code = CHECK(clEnqueueReadBuffer, stream, buffer, CL_FALSE, 0, size, to, 0, NULL, event);
    else
        code = CHECK(clEnqueueCopyBuffer, stream, buffer, to, 0, 0, size, 0, NULL, event);
    return add_command(device, command, code);
}

/* Enqueues a barrier that waits for a new user event, and for `awaited` unless that is NULL. */
static int hold_queue(struct opencl *opencl, cl_command_queue queue, cl_event awaited,
                      cl_event *gate)
{
    cl_int error = CL_SUCCESS;
    *gate = clCreateUserEvent(opencl->context, &error);
    if (error != CL_SUCCESS)
        return check("clCreateUserEvent", error);
    const cl_event events[] = {*gate, awaited};
    struct command *barrier = new_command(queue, false);
    int code = barrier ? add_command(opencl, barrier,
                                     CHECK(clEnqueueBarrierWithWaitList, queue, awaited ? 2 : 1,
                                           events, &barrier->event))
                       : MFUT_ERR_NOMEM;
    if (code)
        clReleaseEvent(*gate);
    return code;
}

/* On PoCL, a barrier for an event that has failed already waits for ever. The library passes such a
 * failure on by itself, so no barrier is needed. If the event fails just as the barrier is
 * enqueued, the user event terminates it. */
static int make_stream_wait(void *device, void *stream, void *event)
{
    cl_event awaited = ((const struct command *)event)->event;
    cl_event gate = NULL;
    if (status_of(awaited) <= CL_COMPLETE)
        return 0;
    int code = hold_queue(device, stream, awaited, &gate);
    if (code)
        return code;
    cl_int status = status_of(awaited);
    clSetUserEventStatus(gate, status < CL_COMPLETE ? status : CL_COMPLETE);
    clReleaseEvent(gate);
    return 0;
}

static int close_gate(void *device, void *stream, void **gate)
{
    cl_event made = NULL;
    int code = hold_queue(device, stream, NULL, &made);
    if (!code)
        *gate = made;
    return code;
}

static void open_gate(void *device, void *gate)
{
    (void)device;
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
}

/* Kernels */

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
    if (code)
        return code;
    struct command *command = new_command(call->stream, true);
    if (!command)
        return MFUT_ERR_NOMEM;
    return add_command(opencl, command,
                       CHECK(clEnqueueNDRangeKernel, call->stream, kernel, 1, NULL, &threads,
                             &group, 0, NULL, &command->event));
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
    .stream_destroy = release_stream,
    .copy = copy,
    .event_record = record_event,
    .event_query = query_event,
    .event_wait = wait_for_event,
    .event_destroy = destroy_event,
    .stream_wait = make_stream_wait,
    .stream_gate = close_gate,
    .gate_open = open_gate,
    .memory_check = check_memory,
    .stream_locate = locate_stream,
    .stream_attach = attach_stream,
    .stream_detach = release_stream,
    .close = close_device,
    .event_adopt = adopt_event,
};
