/* A backend from outside the library, named "toy". Its memory is the host's, and each stream is a
 * thread that works through a queue. It has no kernels, so operators fall back to the cpu.
 *
 * usage: cc -shared -fPIC backend_plugin.c -o toy.so $(pkg-config --cflags --libs mfut-device)
 *        MFUT_BACKENDS=./toy.so mpiexec -n 3 mlp toy */
#include <mfut/backend.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct job {
    struct job *next;
    void (*run)(void *arg);
    void *arg;
};

struct stream {
    pthread_t thread;
    struct job *first, *last;
    bool closing;
};

/* The library may destroy an event that jobs still need, so each of them holds a reference. */
struct event {
    int references;
    bool finished;
};

struct copy {
    void *to;
    const void *from;
    size_t size;
};

/* One lock guards every stream and event, and one condition announces any change to them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void announce_and_unlock(void)
{
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static int out_of_memory(void)
{
    mfut_backend_fail(MFUT_ERR_NOMEM, "the host is out of memory");
    return MFUT_ERR_NOMEM;
}

static int count_devices(int *count)
{
    *count = 1;
    return 0;
}

/* A real backend would load its driver here, and give its state for that device. */
static int open_device(int index, void **device)
{
    (void)index;
    *device = NULL;
    return 0;
}

static int allocate(void *device, size_t size, void **memory)
{
    (void)device;
    *memory = malloc(size);
    return *memory ? 0 : out_of_memory();
}

static void free_memory(void *device, void *memory)
{
    (void)device;
    free(memory);
}

/* Gives NULL when the stream is closing. */
static struct job *take_job(struct stream *stream)
{
    pthread_mutex_lock(&lock);
    while (!stream->first && !stream->closing)
        pthread_cond_wait(&changed, &lock);
    struct job *job = stream->first;
    if (job)
        stream->first = job->next;
    pthread_mutex_unlock(&lock);
    return job;
}

static void *run_jobs(void *stream)
{
    for (struct job *job; (job = take_job(stream)); free(job))
        job->run(job->arg);
    return NULL;
}

static int create_stream(void *device, void **handle)
{
    (void)device;
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return out_of_memory();
    int error = pthread_create(&stream->thread, NULL, run_jobs, stream);
    if (error) {
        free(stream);
        return mfut_backend_fail(MFUT_ERR_DEVICE, "pthread_create gave error %d", error);
    }
    *handle = stream;
    return 0;
}

static void destroy_stream(void *device, void *handle)
{
    (void)device;
    struct stream *stream = handle;
    pthread_mutex_lock(&lock);
    stream->closing = true;
    announce_and_unlock();
    pthread_join(stream->thread, NULL);
    free(stream);
}

static int enqueue(void *device, void *handle, void (*run)(void *arg), void *arg)
{
    (void)device;
    struct stream *stream = handle;
    struct job *job = malloc(sizeof *job);
    if (!job)
        return out_of_memory();
    *job = (struct job){.run = run, .arg = arg};
    pthread_mutex_lock(&lock);
    *(stream->first ? &stream->last->next : &stream->first) = job;
    stream->last = job;
    announce_and_unlock();
    return 0;
}

static void run_copy(void *arg)
{
    struct copy *copy = arg;
    memcpy(copy->to, copy->from, copy->size);
    free(copy);
}

static int enqueue_copy(void *device, void *stream, mfut_copy_direction direction, void *to,
                        const void *from, size_t size)
{
    (void)direction;
    struct copy *copy = malloc(sizeof *copy);
    if (!copy)
        return out_of_memory();
    *copy = (struct copy){to, from, size};
    int code = enqueue(device, stream, run_copy, copy);
    if (code)
        free(copy);
    return code;
}

static void release_event(void *device, void *handle)
{
    (void)device;
    struct event *event = handle;
    pthread_mutex_lock(&lock);
    bool last = --event->references == 0;
    pthread_mutex_unlock(&lock);
    if (last)
        free(event);
}

static void finish_event(void *handle)
{
    struct event *event = handle;
    pthread_mutex_lock(&lock);
    event->finished = true;
    announce_and_unlock();
    release_event(NULL, event);
    mfut_backend_wake();
}

static int record_event(void *device, void *stream, void **handle)
{
    struct event *event = malloc(sizeof *event);
    if (!event)
        return out_of_memory();
    *event = (struct event){.references = 2}; /* the library's and the job's */
    int code = enqueue(device, stream, finish_event, event);
    if (code)
        free(event);
    else
        *handle = event;
    return code;
}

static int query_event(void *device, void *handle)
{
    (void)device;
    const struct event *event = handle;
    pthread_mutex_lock(&lock);
    bool finished = event->finished;
    pthread_mutex_unlock(&lock);
    return finished ? 0 : MFUT_ERR_PENDING;
}

static void wait_for_event(void *device, void *handle)
{
    (void)device;
    const struct event *event = handle;
    pthread_mutex_lock(&lock);
    while (!event->finished)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

static void wait_and_release(void *event)
{
    wait_for_event(NULL, event);
    release_event(NULL, event);
}

static int make_stream_wait(void *device, void *stream, void *handle)
{
    struct event *event = handle;
    pthread_mutex_lock(&lock);
    event->references++;
    pthread_mutex_unlock(&lock);
    int code = enqueue(device, stream, wait_and_release, event);
    if (code)
        release_event(device, event);
    return code;
}

const mfut_backend *mfut_backend_plugin(void)
{
    static const mfut_backend table = {
        .struct_size = sizeof table,
        .abi = MFUT_BACKEND_ABI,
        .dlpack_type = kDLExtDev,
        .flags = MFUT_BACKEND_POINTERS,
        .name = "toy",
        .device_count = count_devices,
        .open = open_device,
        .allocate = allocate,
        .free = free_memory,
        .stream_create = create_stream,
        .stream_destroy = destroy_stream,
        .copy = enqueue_copy,
        .event_record = record_event,
        .event_query = query_event,
        .event_wait = wait_for_event,
        .event_destroy = release_event,
        .stream_wait = make_stream_wait,
        .stream_call = enqueue,
    };
    return &table;
}
