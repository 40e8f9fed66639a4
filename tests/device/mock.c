#include "mock.h"

#include "device/device.h"
#include "device/operators.h"

static const mfut_backend *const cpu = &mfi_cpu_backend;

/* The cpu's table refers to this. */
const mfut_kernel_entry mfi_cpu_kernels[] = {{0}};

struct mock mock;

static int indices[] = {0, 1};
static _Thread_local int *current;

/* A stream that has skipped a wait runs its work before the library's call returns, so the race
 * that the wait would have prevented is lost every time. Guarded by the library's lock. */
static void *hasty;

int mock_current(void)
{
    return current ? *current : -1;
}

int mock_enqueue(void *stream, void (*fn)(void *unused))
{
    return cpu->stream_call(NULL, stream, fn, NULL);
}

static int begin(const char *function, const void *device)
{
    const char *failing = mock.failing;
    mock.unguarded += device != current;
    if (failing && strcmp(failing, function) == 0)
        mock.failing = NULL;
    else if (mock.fail_in == 0 || --mock.fail_in > 0)
        return 0;
    return mfut_backend_fail(MFUT_ERR_DEVICE, "injected into %s", function);
}

static int count_devices(int *count)
{
    mock.counts++;
    *count = 2;
    return 0;
}

static int open_device(int index, void **device)
{
    mock.opens++;
    *device = &indices[index];
    return begin("open", current);
}

static int activate(void *device, void **previous)
{
    if (mock.refuses_activation)
        return mfut_backend_fail(MFUT_ERR_DEVICE, "injected into activate");
    *previous = current;
    current = device;
    return 0;
}

static void restore(void *device, void *previous)
{
    mock.unguarded += device != current;
    current = previous;
}

static int allocate(void *device, size_t size, void **memory)
{
    int code = begin("allocate", device);
    if (!code)
        code = cpu->allocate(device, size, memory);
    mock.blocks += !code;
    return code;
}

static void free_memory(void *device, void *memory)
{
    mock.unguarded += device != current;
    mock.blocks--;
    cpu->free(device, memory);
}

static int create_stream(void *device, void **stream)
{
    int code = begin("stream_create", device);
    if (!code)
        code = cpu->stream_create(device, stream);
    mock.streams += !code;
    return code;
}

static void destroy_stream(void *device, void *stream)
{
    mock.unguarded += device != current;
    mock.streams--;
    if (stream == hasty)
        hasty = NULL;
    cpu->stream_destroy(device, stream);
}

static int copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size)
{
    int code = begin("copy", device);
    return code ? code : cpu->copy(device, stream, direction, to, from, size);
}

static int record_event(void *device, void *stream, void **event)
{
    int code = begin("event_record", device);
    if (!code)
        code = cpu->event_record(device, stream, event);
    if (!code && stream == hasty)
        cpu->event_wait(device, *event);
    mock.events += !code;
    return code;
}

static int query_event(void *device, void *event)
{
    int code = cpu->event_query(device, event);
    return code ? code : begin("event_query", device);
}

static void destroy_event(void *device, void *event)
{
    mock.unguarded += device != current;
    mock.events--;
    cpu->event_destroy(device, event);
}

static int make_stream_wait(void *device, void *stream, void *event)
{
    if (mock.skips_waits) {
        hasty = stream;
        return 0;
    }
    int code = begin("stream_wait", device);
    return code ? code : cpu->stream_wait(device, stream, event);
}

static int call(void *device, void *stream, void (*fn)(void *), void *arg)
{
    int code = begin("stream_call", device);
    return code ? code : cpu->stream_call(device, stream, fn, arg);
}

mfut_backend mock_table(const char *name)
{
    return (mfut_backend){.struct_size = sizeof(mfut_backend),
                          .abi = MFUT_BACKEND_ABI,
                          .dlpack_type = kDLExtDev,
                          .name = name,
                          .device_count = count_devices,
                          .open = open_device,
                          .activate = activate,
                          .restore = restore,
                          .allocate = allocate,
                          .free = free_memory,
                          .allocate_host = allocate,
                          .free_host = free_memory,
                          .stream_create = create_stream,
                          .stream_destroy = destroy_stream,
                          .copy = copy,
                          .event_record = record_event,
                          .event_query = query_event,
                          .event_wait = cpu->event_wait,
                          .event_destroy = destroy_event,
                          .stream_wait = make_stream_wait,
                          .stream_call = call};
}

const mfut_backend *mfut_backend_plugin(void)
{
    static mfut_backend table;
    table = mock_table("plugin");
    table.struct_size = offsetof(mfut_backend, memory_check); /* as in the header of 0.1.0 */
    return &table;
}
