/* CUDA devices, through the driver's interface and each device's primary context, which CUDA's
 * runtime shares. The driver is loaded on first use, so a machine without one loses nothing. */
#include "device/device.h"
#include "device/operators.h"

#include <cuda.h>
#include <dlfcn.h>

static const unsigned char ptx[] = {
#include "kernels_ptx.inc"
    0};

/* cuda.h renames many of these to their current versions, in the fields and the symbols alike. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain)   \
    X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuMemAlloc)              \
    X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemHostGetDevicePointer)                   \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuStreamCreate)               \
    X(cuStreamDestroy) X(cuStreamWaitEvent) X(cuStreamWaitValue32) X(cuEventCreate)                \
    X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) X(cuEventDestroy) X(cuModuleLoadData)   \
    X(cuModuleGetFunction) X(cuLaunchKernel)
/* clang-format on */

#define FIELD(function) __typeof__(function) *function; /* NOLINT(bugprone-macro-parentheses) */
static struct {
    DRIVER_FUNCTIONS(FIELD)
} driver;

enum { BLOCK = 128 };

struct cuda {
    CUcontext context;
    CUfunction kernels[BUILTIN_KERNELS];
};

/* A gate is a wait for a word on the host to reach a number. A stream's gates open in the order
 * made, so one word serves them all. */
struct stream {
    CUstream native;
    struct stream *next;
    _Atomic uint32_t *opened;
    CUdeviceptr opened_on_device;
    uint32_t closed;
};

static struct stream *streams; /* guarded by the library's lock */

static int check(const char *function, CUresult result)
{
    const char *text = NULL;
    if (result == CUDA_SUCCESS)
        return 0;
    driver.cuGetErrorString(result, &text);
    return mfut_backend_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? MFUT_ERR_NOMEM : MFUT_ERR_DEVICE,
                             "%s gave CUDA error %d: %s", function, (int)result,
                             text ? text : "unknown");
}

#define CHECK(function, ...) check(#function, driver.function(__VA_ARGS__))

static int load_driver(void)
{
#define QUOTE(symbol) #symbol
#define ENTRY(function) {QUOTE(function), &driver.function},
    static const struct {
        const char *symbol;
        void *field;
    } entries[] = {DRIVER_FUNCTIONS(ENTRY)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return mfut_backend_fail(MFUT_ERR_NOT_FOUND, "no CUDA driver is installed (%s)", dlerror());
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        void *address = dlsym(library, entries[i].symbol);
        if (!address)
            return mfut_backend_fail(MFUT_ERR_NOT_FOUND, "the CUDA driver lacks %s, and is too old",
                                     entries[i].symbol);
        memcpy(entries[i].field, &address, sizeof address);
    }
    return 0;
}

static int count_devices(int *count)
{
    int code = load_driver();
    if (!code)
        code = CHECK(cuInit, 0);
    return code ? code : CHECK(cuDeviceGetCount, count);
}

static int activate(void *device, void **previous)
{
    (void)previous; /* the driver keeps a stack */
    return CHECK(cuCtxPushCurrent, ((struct cuda *)device)->context);
}

static void restore(void *device, void *previous)
{
    (void)device;
    (void)previous;
    CUcontext popped = NULL;
    driver.cuCtxPopCurrent(&popped);
}

/* All are loaded now, since loading one later may wait for a stream that a gate is holding. */
static int load_kernels(struct cuda *cuda)
{
    CUmodule module = NULL;
    int code = activate(cuda, NULL);
    if (code)
        return code;
    code = CHECK(cuModuleLoadData, &module, ptx);
    for (size_t i = 0; !code && i < BUILTIN_KERNELS; i++)
        code = CHECK(cuModuleGetFunction, &cuda->kernels[i], module, mfi_kernel_names[i]);
    restore(cuda, NULL);
    return code;
}

static int open_device(int index, void **device)
{
    CUdevice id = 0;
    struct cuda *cuda = calloc(1, sizeof *cuda);
    int code = cuda ? CHECK(cuDeviceGet, &id, index) : MFUT_ERR_NOMEM;
    if (!code)
        code = CHECK(cuDevicePrimaryCtxRetain, &cuda->context, id);
    if (!code && (code = load_kernels(cuda)))
        driver.cuDevicePrimaryCtxRelease(id);
    if (code)
        free(cuda);
    else
        *device = cuda;
    return code;
}

static CUdeviceptr address_of(const void *memory)
{
    return (CUdeviceptr)(uintptr_t)memory;
}

static int allocate(void *device, size_t size, void **memory)
{
    (void)device;
    CUdeviceptr address = 0;
    int code = CHECK(cuMemAlloc, &address, size);
    *memory = (void *)(uintptr_t)address;
    return code;
}

static void free_memory(void *device, void *memory)
{
    (void)device;
    driver.cuMemFree(address_of(memory));
}

/* A copy with pageable memory would block the host. */
static int allocate_host(void *device, size_t size, void **memory)
{
    (void)device;
    return CHECK(cuMemHostAlloc, memory, size, CU_MEMHOSTALLOC_PORTABLE);
}

static void free_host(void *device, void *memory)
{
    (void)device;
    driver.cuMemFreeHost(memory);
}

static int create_stream(void *device, void **native)
{
    (void)device;
    void *word = NULL;
    struct stream *stream = calloc(1, sizeof *stream);
    int code = stream ? CHECK(cuMemHostAlloc, &word, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP)
                      : MFUT_ERR_NOMEM;
    if (!code)
        code = CHECK(cuMemHostGetDevicePointer, &stream->opened_on_device, word, 0);
    if (!code)
        code = CHECK(cuStreamCreate, &stream->native, CU_STREAM_NON_BLOCKING);
    if (code) {
        if (word)
            driver.cuMemFreeHost(word);
        free(stream);
        return code;
    }
    stream->opened = word;
    atomic_store(stream->opened, 0);
    stream->next = streams;
    streams = stream;
    *native = stream->native;
    return 0;
}

static struct stream **place_of(const void *native)
{
    struct stream **place = &streams;
    while ((*place)->native != native)
        place = &(*place)->next;
    return place;
}

static void destroy_stream(void *device, void *native)
{
    (void)device;
    struct stream **place = place_of(native);
    struct stream *stream = *place;
    *place = stream->next;
    driver.cuStreamDestroy(native);
    driver.cuMemFreeHost((void *)(uintptr_t)stream->opened);
    free(stream);
}

static int copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size)
{
    (void)device;
    if (direction == MFUT_HOST_TO_DEVICE)
        return CHECK(cuMemcpyHtoDAsync, address_of(to), from, size, stream);
    if (direction == MFUT_DEVICE_TO_HOST)
        return CHECK(cuMemcpyDtoHAsync, to, address_of(from), size, stream);
    return CHECK(cuMemcpyDtoDAsync, address_of(to), address_of(from), size, stream);
}

static int record_event(void *device, void *stream, void **handle)
{
    (void)device;
    CUevent event = NULL;
    int code = CHECK(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
    if (!code && (code = CHECK(cuEventRecord, event, stream)))
        driver.cuEventDestroy(event);
    *handle = event;
    return code;
}

static int query_event(void *device, void *event)
{
    (void)device;
    CUresult result = driver.cuEventQuery(event);
    return result == CUDA_ERROR_NOT_READY ? MFUT_ERR_PENDING : check("cuEventQuery", result);
}

static void wait_for_event(void *device, void *event)
{
    (void)device;
    driver.cuEventSynchronize(event);
}

static void destroy_event(void *device, void *event)
{
    (void)device;
    driver.cuEventDestroy(event);
}

static int make_stream_wait(void *device, void *stream, void *event)
{
    (void)device;
    return CHECK(cuStreamWaitEvent, stream, event, 0);
}

/* The comparison is cyclic, so the count may wrap. */
static int close_gate(void *device, void *native, void **gate)
{
    (void)device;
    struct stream *stream = *place_of(native);
    int code = CHECK(cuStreamWaitValue32, native, stream->opened_on_device, stream->closed + 1,
                     CU_STREAM_WAIT_VALUE_GEQ);
    stream->closed += !code;
    *gate = stream;
    return code;
}

static void open_gate(void *device, void *gate)
{
    (void)device;
    atomic_fetch_add(((struct stream *)gate)->opened, 1);
}

static int launch(const mfut_kernel_call *call, void *arg)
{
    enum { MOST_TENSORS = 4 };
    const struct cuda *cuda = call->device;
    enum builtin_kernel number = *(const enum builtin_kernel *)arg;
    struct grid grid = mfi_grid_of(number, call);
    uint64_t blocks = (grid.items + BLOCK - 1) / BLOCK;
    if (blocks > INT32_MAX || call->count >= MOST_TENSORS)
        return mfut_backend_fail(MFUT_ERR_LIMIT, "the output is too large for one grid");
    CUdeviceptr tensors[MOST_TENSORS];
    void *arguments[MOST_TENSORS + 3];
    size_t place = 0;
    for (; place <= call->count; place++) {
        tensors[place] =
            address_of(place < call->count ? call->inputs[place].data : call->output->data);
        arguments[place] = &tensors[place];
    }
    arguments[place] = &grid.items;
    arguments[place + 1] = &grid.width;
    arguments[place + 2] = &grid.depth;
    return CHECK(cuLaunchKernel, cuda->kernels[number], (unsigned)blocks, 1, 1, BLOCK, 1, 1, 0,
                 call->stream, arguments, NULL);
}

static const mfut_kernel_entry kernels[] = ACCELERATOR_KERNELS(launch);

const mfut_backend mfi_cuda_backend = {
    .struct_size = sizeof(mfut_backend),
    .abi = MFUT_BACKEND_ABI,
    .dlpack_type = kDLCUDA,
    .flags = MFUT_BACKEND_POINTERS,
    .name = "cuda",
    .kernels = kernels,
    .device_count = count_devices,
    .open = open_device,
    .activate = activate,
    .restore = restore,
    .allocate = allocate,
    .free = free_memory,
    .allocate_host = allocate_host,
    .free_host = free_host,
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
