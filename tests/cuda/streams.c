/* The stand-in driver's streams and events. One thread runs the work of all streams. Of the work
 * that may start it takes the newest, so that an order which nothing enforces does not hold. */
#include "driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum { PATIENCE_SECONDS = 20 };

static struct work *unfinished; /* newest first */
static uint64_t last_number;
static bool queue_is_shared, is_paused, thread_started;

static bool has_finished(uint64_t number)
{
    const struct work *work = unfinished;
    while (work && work->number > number)
        work = work->next;
    return !work || work->number != number;
}

static bool is_legacy_against(const struct object *stream, const struct object *other)
{
    return stream == stream->context->legacy_stream && !(other->flags & CU_STREAM_NON_BLOCKING);
}

static bool run_in_order(const struct object *a, const struct object *b)
{
    return a->context == b->context &&
           (a == b || queue_is_shared || is_legacy_against(a, b) || is_legacy_against(b, a));
}

static bool may_start(const struct work *work)
{
    for (const struct work *earlier = work->next; earlier; earlier = earlier->next)
        if (run_in_order(earlier->stream, work->stream))
            return false;
    return has_finished(work->after) &&
           (!work->word || (int32_t)(atomic_load(work->word) - work->count) >= 0);
}

static bool run_next(void)
{
    for (struct work **place = &unfinished; *place; place = &(*place)->next) {
        struct work *work = *place;
        bool dropped = work->stream->context->fault != CUDA_SUCCESS;
        if (!dropped && (is_paused || !may_start(work)))
            continue;
        if (!dropped && work->run)
            work->run(work);
        *place = work->next;
        free(work);
        return true;
    }
    return false;
}

static void *run_device(void *unused)
{
    begin_call(__func__);
    for (;;) {
        while (run_next())
            announce_change();
        wait_for_change();
    }
    return unused;
}

struct object *stream_of(CUstream handle)
{
    if (!handle || handle == CU_STREAM_LEGACY)
        return current_context()->legacy_stream;
    if (handle == CU_STREAM_PER_THREAD)
        misuse("the per-thread stream depends on the caller");
    return current_object(handle, STREAM);
}

CUresult enqueue(CUstream handle, struct work work)
{
    work.stream = stream_of(handle);
    if (work.stream->context->fault)
        return work.stream->context->fault;
    if (work.stream->capturing)
        misuse("the stream is capturing, so the work would not run");
    pthread_t thread;
    if (!thread_started &&
        (pthread_create(&thread, NULL, run_device, NULL) != 0 || pthread_detach(thread) != 0))
        misuse("no thread could be started");
    thread_started = true;
    struct work *queued = malloc(sizeof *queued);
    if (!queued)
        misuse("out of memory");
    work.number = ++last_number;
    work.next = unfinished;
    *queued = work;
    unfinished = queued;
    announce_change();
    return CUDA_SUCCESS;
}

static bool has_work(const struct object *context, uint64_t last)
{
    const struct work *work = unfinished;
    while (work && (work->number > last || work->stream->context != context))
        work = work->next;
    return work;
}

void synchronize_context(const struct object *context)
{
    time_t began = time(NULL);
    for (uint64_t last = last_number; has_work(context, last); wait_for_change())
        if (time(NULL) - began > PATIENCE_SECONDS)
            misuse("deadlock: this call waits for a stream that stays held");
}

static void set_option(bool *option, bool value)
{
    begin_call(__func__);
    *option = value;
    end_call(CUDA_SUCCESS);
}

void stand_in_share_queue(bool shared)
{
    set_option(&queue_is_shared, shared);
}

void stand_in_pause(bool paused)
{
    set_option(&is_paused, paused);
}

void stand_in_fault(CUcontext context, CUresult result)
{
    begin_call(__func__);
    object_of(context, CONTEXT)->fault = result;
    end_call(CUDA_SUCCESS);
}

/* Streams */

DRIVER_FUNCTION(cuStreamCreate, (CUstream * phStream, unsigned Flags), (phStream, Flags))
{
    struct object *context = current_context();
    if (context->fault)
        return context->fault;
    struct object *stream = create_object(STREAM, context);
    stream->flags = Flags;
    *phStream = (CUstream)stream;
    return CUDA_SUCCESS;
}

/* Its work goes on. */
DRIVER_FUNCTION(cuStreamDestroy, (CUstream hStream), (hStream))
{
    current_object(hStream, STREAM)->destroyed = true;
    return current_context()->fault;
}

DRIVER_FUNCTION(cuStreamGetCtx, (CUstream hStream, CUcontext *pctx), (hStream, pctx))
{
    bool is_default = !hStream || hStream == CU_STREAM_LEGACY || hStream == CU_STREAM_PER_THREAD;
    *pctx =
        (CUcontext)(is_default ? current_context_or_null() : object_of(hStream, STREAM)->context);
    return *pctx ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

DRIVER_FUNCTION(cuStreamBeginCapture, (CUstream hStream, CUstreamCaptureMode mode), (hStream, mode))
{
    (void)mode;
    stream_of(hStream)->capturing = true;
    return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuStreamIsCapturing, (CUstream hStream, CUstreamCaptureStatus *captureStatus),
                (hStream, captureStatus))
{
    *captureStatus = stream_of(hStream)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                   : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

/* The event may be of any context, and a later record of it does not change this wait. */
DRIVER_FUNCTION(cuStreamWaitEvent, (CUstream hStream, CUevent hEvent, unsigned Flags),
                (hStream, hEvent, Flags))
{
    if (Flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    return enqueue(hStream, (struct work){.after = object_of(hEvent, EVENT)->captured});
}

DRIVER_FUNCTION(cuStreamWaitValue32,
                (CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags),
                (stream, addr, value, flags))
{
    if (flags != CU_STREAM_WAIT_VALUE_GEQ || addr % sizeof value != 0)
        return CUDA_ERROR_INVALID_VALUE;
    void *word = pinned_memory((void *)(uintptr_t)addr, sizeof value);
    return enqueue(stream, (struct work){.word = word, .count = value});
}

/* Events */

DRIVER_FUNCTION(cuEventCreate, (CUevent * phEvent, unsigned Flags), (phEvent, Flags))
{
    (void)Flags;
    struct object *context = current_context();
    if (!context->fault)
        *phEvent = (CUevent)create_object(EVENT, context);
    return context->fault;
}

DRIVER_FUNCTION(cuEventRecord, (CUevent hEvent, CUstream hStream), (hEvent, hStream))
{
    struct object *event = current_object(hEvent, EVENT);
    CUresult result = enqueue(hStream, (struct work){0});
    if (result == CUDA_SUCCESS)
        event->captured = last_number;
    return result;
}

DRIVER_FUNCTION(cuEventQuery, (CUevent hEvent), (hEvent))
{
    const struct object *event = object_of(hEvent, EVENT);
    if (event->context->fault)
        return event->context->fault;
    return has_finished(event->captured) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

DRIVER_FUNCTION(cuEventSynchronize, (CUevent hEvent), (hEvent))
{
    const struct object *event = object_of(hEvent, EVENT);
    uint64_t captured = event->captured;
    while (!has_finished(captured))
        wait_for_change();
    return event->context->fault;
}

DRIVER_FUNCTION(cuEventDestroy, (CUevent hEvent), (hEvent))
{
    current_object(hEvent, EVENT)->destroyed = true;
    return current_context()->fault;
}
