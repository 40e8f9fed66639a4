#include "device/backends/opencl_watch.h"

#include "intercept/bind.h"
#include "intercept/elf.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct watched {
    struct watched *next;
    cl_command_queue queue;
    struct command *commands;   /* the oldest first */
    struct command **unchecked; /* the link after those that are known to have failed */
    struct command **end;       /* the last link */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards all of `queues` */
static struct watched *queues;

static struct watched **link_of(cl_command_queue queue)
{
    struct watched **link = &queues;
    while (*link && (*link)->queue != queue)
        link = &(*link)->next;
    return link;
}

/* Bounds the list of a queue on which the library records no event for long. */
static void forget_successes(struct watched *watched)
{
    for (struct command *command; (command = *watched->unchecked);) {
        cl_int status = status_of(command->event);
        if (status > CL_COMPLETE)
            return;
        if (status < CL_COMPLETE) {
            watched->unchecked = &command->next;
        } else {
            *watched->unchecked = command->next;
            clReleaseEvent(command->event);
            free(command);
        }
    }
    watched->end = watched->unchecked;
}

static void clear(struct watched *watched)
{
    watched->commands = NULL;
    watched->unchecked = watched->end = &watched->commands;
}

BEGIN_HANDING_ON_MEMORY
/* Takes over `noted`, given the code of the call that wrote its event, which it returns. */
static cl_int note(cl_command_queue queue, struct command *noted, cl_event *for_caller,
                   cl_int error)
{
    if (error != CL_SUCCESS) {
        free(noted);
        return error;
    }
    if (for_caller)
        clRetainEvent(*for_caller = noted->event);
    pthread_mutex_lock(&mutex);
    struct watched *watched = *link_of(queue);
    if (watched) {
        forget_successes(watched);
        noted->queue = queue;
        *watched->end = noted;
        watched->end = &noted->next;
    }
    pthread_mutex_unlock(&mutex);
    if (!watched) {
        clReleaseEvent(noted->event);
        free(noted);
    }
    return CL_SUCCESS;
}

/* The calls that run kernels or move a buffer's data. X(name, parameters, arguments) has those that
 * come between the queue and the list of awaited events. */
/* clang-format off */
#define TRANSFER(X, name, host_type) \
    X(name, (cl_mem buffer, cl_bool blocks, size_t offset, size_t size, host_type host), \
      (buffer, blocks, offset, size, host)) \
    X(name##Rect, (cl_mem buffer, cl_bool blocks, const size_t *origin, const size_t *host_origin, \
       const size_t *region, size_t row, size_t slice, size_t host_row, size_t host_slice, \
       host_type host), \
      (buffer, blocks, origin, host_origin, region, row, slice, host_row, host_slice, host))

#define FOR_EACH_ENQUEUE(X) \
    X(NDRangeKernel, (cl_kernel kernel, cl_uint dimensions, const size_t *offsets, \
       const size_t *sizes, const size_t *group), \
      (kernel, dimensions, offsets, sizes, group)) \
    X(Task, (cl_kernel kernel), (kernel)) \
    X(NativeKernel, (void (CL_CALLBACK *kernel)(void *), void *arguments, size_t size, \
       cl_uint buffer_count, const cl_mem *buffers, const void **places), \
      (kernel, arguments, size, buffer_count, buffers, places)) \
    TRANSFER(X, ReadBuffer, void *) \
    TRANSFER(X, WriteBuffer, const void *) \
    X(CopyBuffer, (cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size), \
      (from, to, from_offset, to_offset, size)) \
    X(CopyBufferRect, (cl_mem from, cl_mem to, const size_t *from_origin, const size_t *to_origin, \
       const size_t *region, size_t from_row, size_t from_slice, size_t to_row, size_t to_slice), \
      (from, to, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice)) \
    X(CopyImageToBuffer, (cl_mem from, cl_mem to, const size_t *origin, const size_t *region, \
       size_t offset), \
      (from, to, origin, region, offset)) \
    X(FillBuffer, (cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset, \
       size_t size), \
      (buffer, pattern, pattern_size, offset, size)) \
    X(UnmapMemObject, (cl_mem memory, void *mapped), (memory, mapped))
/* clang-format on */

typedef void function(void);

#define NUMBER(name, parameters, arguments) ENQUEUE_##name,
enum { FOR_EACH_ENQUEUE(NUMBER) ENQUEUE_CALLS };

static _Atomic(function *) real[ENQUEUE_CALLS]; /* each is set before a slot gets its wrapper */

#define UNPACK(...) __VA_ARGS__
#define WRAP(name, parameters, arguments)                                                          \
    static cl_int CL_API_CALL wrap_##name(cl_command_queue queue, UNPACK parameters,               \
                                          cl_uint count, const cl_event *awaited, cl_event *event) \
    {                                                                                              \
        __typeof__(clEnqueue##name) *call = (__typeof__(call))atomic_load(&real[ENQUEUE_##name]);  \
        struct command *noted = calloc(1, sizeof *noted);                                          \
        return noted ? note(queue, noted, event,                                                   \
                            call(queue, UNPACK arguments, count, awaited, &noted->event))          \
                     : CL_OUT_OF_HOST_MEMORY;                                                      \
    }
FOR_EACH_ENQUEUE(WRAP)

static const struct {
    const char *name;
    function *wrapper;
} calls[] = {
#define LIST(name, parameters, arguments) {"clEnqueue" #name, (function *)wrap_##name},
    FOR_EACH_ENQUEUE(LIST)};

struct binding {
    const struct elf_object *object;
    bool only_looks;
};

/* A slot that is still lazy points into its own object. */
static bool bind_slot(const struct elf_slot *slot, void *arg)
{
    const struct binding *binding = arg;
    for (int i = 0; slot->name[0] == 'c' && i < ENQUEUE_CALLS; i++) {
        if (!real[i] || strcmp(slot->name, calls[i].name) != 0)
            continue;
        uintptr_t value = load_relaxed((_Atomic uintptr_t *)slot->address);
        bool is_lazy = !slot->is_data && mfi_elf_contains(binding->object, value);
        if (value == (uintptr_t)calls[i].wrapper || (value != (uintptr_t)real[i] && !is_lazy))
            return false;
        if (binding->only_looks)
            return true;
        mfi_elf_replace(binding->object, slot->address, value, (uintptr_t)calls[i].wrapper);
    }
    return false;
}

static bool has_unbound_slot(const struct elf_object *object)
{
    return mfi_elf_find_slot(object, bind_slot, &(struct binding){object, .only_looks = true});
}

static void bind_object(const struct elf_object *object, void *unused)
{
    (void)unused;
    mfi_elf_find_slot(object, bind_slot, &(struct binding){.object = object});
}

static bool bind_calls(void)
{
    for (int i = 0; i < ENQUEUE_CALLS; i++)
        if (!real[i])
            real[i] = (function *)mfi_definition_of(calls[i].name); /* NOLINT(performance-*) */
    return mfi_elf_for_each_object(has_unbound_slot, bind_object, NULL);
}

static bool is_pocl(cl_device_id id)
{
    cl_platform_id platform = NULL;
    char name[64] = "";
    clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    return strcmp(name, "Portable Computing Language") == 0;
}

bool mfi_opencl_watch(cl_command_queue queue, cl_device_id id)
{
    if (!mfi_calls_are_bound() || !is_pocl(id))
        return true;
    struct watched *watched = bind_calls() ? malloc(sizeof *watched) : NULL;
    if (!watched)
        return false;
    pthread_mutex_lock(&mutex);
    *watched = (struct watched){.next = queues, .queue = queue};
    clear(watched);
    queues = watched;
    pthread_mutex_unlock(&mutex);
    return true;
}
END_HANDING_ON_MEMORY

struct command *mfi_opencl_take_commands(cl_command_queue queue, struct command *rest)
{
    struct command *taken = rest;
    pthread_mutex_lock(&mutex);
    struct watched *watched = *link_of(queue);
    if (watched) {
        *watched->end = rest;
        taken = watched->commands;
        clear(watched);
    }
    pthread_mutex_unlock(&mutex);
    return taken;
}

struct command *mfi_opencl_unwatch(cl_command_queue queue)
{
    pthread_mutex_lock(&mutex);
    struct watched **link = link_of(queue);
    struct watched *watched = *link;
    if (watched)
        *link = watched->next;
    pthread_mutex_unlock(&mutex);
    struct command *left = watched ? watched->commands : NULL;
    free(watched);
    return left;
}
