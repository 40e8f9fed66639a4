/* The host as a device. Each stream is a thread. */
#include "device/device.h"
#include "device/operators.h"
#include "device/worker.h"

enum { ALIGNMENT = 256 }; /* what DLPack asks for */

struct event {
    struct worker_task task;
    _Atomic size_t references;
    atomic_bool finished; /* raised under the mutex */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

struct command {
    struct worker_task task;
    void (*fn)(void *arg);
    void *arg;
    const void *from; /* with no function, it copies to `arg` */
    size_t size;
};

static int count_devices(int *count)
{
    *count = 1;
    return 0;
}

static int open_device(int index, void **device)
{
    (void)index;
    *device = NULL;
    return 0;
}

static int allocate(void *device, size_t size, void **memory)
{
    (void)device;
    return posix_memalign(memory, ALIGNMENT, size) == 0 ? 0 : MFUT_ERR_NOMEM;
}

static void free_memory(void *device, void *memory)
{
    (void)device;
    free(memory);
}

static int create_stream(void *device, void **stream)
{
    (void)device;
    struct worker *worker = NULL;
    int code = mfi_worker_create(&worker);
    *stream = worker;
    return code;
}

static void destroy_stream(void *device, void *stream)
{
    (void)device;
    mfi_worker_destroy(stream);
}

static void run_command(struct worker_task *task)
{
    struct command *command = container_of(task, struct command, task);
    if (command->fn)
        command->fn(command->arg);
    else
        memcpy(command->arg, command->from, command->size);
    free(command);
}

static int enqueue(void *stream, struct command command)
{
    struct command *queued = malloc(sizeof *queued);
    if (!queued)
        return MFUT_ERR_NOMEM;
    *queued = command;
    queued->task.run = run_command;
    mfi_worker_add(stream, &queued->task);
    return 0;
}

static int copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size)
{
    (void)device;
    (void)direction;
    return enqueue(stream, (struct command){.arg = to, .from = from, .size = size});
}

static int call(void *device, void *stream, void (*fn)(void *), void *arg)
{
    (void)device;
    return enqueue(stream, (struct command){.fn = fn, .arg = arg});
}

static void release_event(void *device, void *handle)
{
    (void)device;
    struct event *event = handle;
    if (atomic_fetch_sub(&event->references, 1) > 1)
        return;
    pthread_cond_destroy(&event->changed);
    pthread_mutex_destroy(&event->mutex);
    free(event);
}

static void finish_event(struct worker_task *task)
{
    struct event *event = container_of(task, struct event, task);
    pthread_mutex_lock(&event->mutex);
    atomic_store(&event->finished, true);
    pthread_cond_broadcast(&event->changed);
    pthread_mutex_unlock(&event->mutex);
    release_event(NULL, event);
    mfut_backend_wake();
}

static int record_event(void *device, void *stream, void **handle)
{
    (void)device;
    struct event *event = malloc(sizeof *event);
    if (!event)
        return MFUT_ERR_NOMEM;
    *event = (struct event){.task.run = finish_event,
                            .references = 2,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    *handle = event;
    mfi_worker_add(stream, &event->task);
    return 0;
}

static int query_event(void *device, void *handle)
{
    (void)device;
    struct event *event = handle;
    return atomic_load(&event->finished) ? 0 : MFUT_ERR_PENDING;
}

static void wait_for_event(void *device, void *handle)
{
    (void)device;
    struct event *event = handle;
    pthread_mutex_lock(&event->mutex);
    while (!atomic_load(&event->finished))
        pthread_cond_wait(&event->changed, &event->mutex);
    pthread_mutex_unlock(&event->mutex);
}

static void wait_and_release(void *event)
{
    wait_for_event(NULL, event);
    release_event(NULL, event);
}

static int make_stream_wait(void *device, void *stream, void *handle)
{
    struct event *event = handle;
    atomic_fetch_add(&event->references, 1);
    int code = call(device, stream, wait_and_release, event);
    if (code)
        atomic_fetch_sub(&event->references, 1);
    return code;
}

const mfut_backend mfi_cpu_backend = {
    .struct_size = sizeof(mfut_backend),
    .abi = MFUT_BACKEND_ABI,
    .dlpack_type = kDLCPU,
    .flags = MFUT_BACKEND_POINTERS,
    .name = "cpu",
    .kernels = mfi_cpu_kernels,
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
    .event_destroy = release_event,
    .stream_wait = make_stream_wait,
    .stream_call = call,
};
