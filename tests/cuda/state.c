/* The stand-in driver's mutex, handles, counts of calls and injected failures. */
#include "driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_FUNCTIONS = 64, MOMENT_NS = 200000, SECOND_NS = 1000000000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local const char *running;

static struct {
    const char *function;
    long calls;
} counts[MOST_FUNCTIONS];

static struct {
    const char *function;
    int skipped;
    CUresult result;
} injection;

struct object *objects;

void misuse(const char *problem)
{
    fprintf(stderr, "the stand-in CUDA driver: %s: %s\n", running, problem);
    abort();
}

static long *calls_of(const char *function)
{
    for (size_t i = 0; i < MOST_FUNCTIONS; i++) {
        if (!counts[i].function)
            counts[i].function = function;
        if (strcmp(counts[i].function, function) == 0)
            return &counts[i].calls;
    }
    misuse("there are too many functions to count");
}

CUresult begin_call(const char *function)
{
    pthread_mutex_lock(&mutex);
    running = function;
    ++*calls_of(function);
    if (!injection.function || strcmp(injection.function, function) != 0 || injection.skipped-- > 0)
        return CUDA_SUCCESS;
    injection.function = NULL;
    return injection.result;
}

CUresult end_call(CUresult result)
{
    pthread_mutex_unlock(&mutex);
    return result;
}

/* Nothing announces a store to a word that a stream waits for, hence the limit. */
void wait_for_change(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_nsec += MOMENT_NS;
    limit.tv_sec += limit.tv_nsec / SECOND_NS;
    limit.tv_nsec %= SECOND_NS;
    pthread_cond_timedwait(&changed, &mutex, &limit);
}

void announce_change(void)
{
    pthread_cond_broadcast(&changed);
}

struct object *create_object(enum kind kind, struct object *context)
{
    struct object *object = malloc(sizeof *object);
    if (!object)
        misuse("out of memory");
    *object = (struct object){.next = objects, .kind = kind, .context = context ? context : object};
    objects = object;
    return object;
}

struct object *object_of(void *handle, enum kind kind)
{
    struct object *object = handle;
    if (!object || object->kind != kind)
        misuse("the handle is not of the right kind");
    if (object->destroyed || object->context->destroyed)
        misuse("the handle, or its context, has been destroyed");
    return object;
}

void stand_in_fail(const char *function, int skipped, CUresult result)
{
    begin_call(__func__);
    injection.function = function;
    injection.skipped = skipped;
    injection.result = result;
    end_call(CUDA_SUCCESS);
}

long stand_in_calls(const char *function)
{
    begin_call(__func__);
    long calls = *calls_of(function);
    end_call(CUDA_SUCCESS);
    return calls;
}

int stand_in_objects(CUcontext context)
{
    begin_call(__func__);
    const struct object *owner = object_of(context, CONTEXT);
    int count = 0;
    for (const struct object *object = objects; object; object = object->next)
        count += object->context == owner && !object->destroyed && object != owner &&
                 object != owner->legacy_stream;
    end_call(CUDA_SUCCESS);
    return count;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    switch (error) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        *pStr = "no memory is left";
        return CUDA_SUCCESS;
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
        *pStr = "no code suits this GPU";
        return CUDA_SUCCESS;
    case CUDA_ERROR_ILLEGAL_ADDRESS:
        *pStr = "a kernel used a bad address";
        return CUDA_SUCCESS;
    default:
        *pStr = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}
