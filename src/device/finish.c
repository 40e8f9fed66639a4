#include "device/finish.h"

#include "device/tensor.h"
#include "diagnostics/trace.h"
#include "exec/throttle_wait.h"
#include "progress/source.h"

#include <stdio.h>

struct work_waiter {
    STAILQ_ENTRY(work_waiter) link;
    mfut_future *future;
};

static struct progress_source devices;
static _Atomic size_t unfinished; /* on all devices; changed under the lock */

void mfi_count_work(mfut_stream *stream)
{
    stream->unfinished++;
    stream->device->unfinished++;
    if (atomic_fetch_add(&unfinished, 1) == 0)
        mfi_source_start(&devices);
}

static void uncount_work(mfut_stream *stream)
{
    stream->unfinished--;
    stream->device->unfinished--;
    if (atomic_fetch_sub(&unfinished, 1) == 1)
        mfi_source_stop(&devices);
}

void mfi_fault_set(struct fault *fault, int code, const char *what, const mfut_device *device)
{
    const char *why = mfi_take_reason(code);
    fault->code = code == MFUT_ERR_PENDING ? MFUT_ERR_DEVICE : code;
    if (asprintf(&fault->message, "%s failed on %s: %s", what, device->name, why) < 0)
        fault->message = NULL;
}

/* GCC's analyzer loses track of a work that it reached through a stream's list. */
#pragma GCC diagnostic push
#if !defined(__clang__) && __GNUC__ >= 10
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

/* The first fault stands. */
static void copy_fault(struct fault *to, const struct fault *from)
{
    if (!to->code && from->code)
        *to = (struct fault){from->code, from->message ? strdup(from->message) : NULL};
}

#pragma GCC diagnostic pop

/* If the work is over, gives true, with the code of its event. One whose event could not be
 * recorded may have commands that still run, so it tries again. A stream that refuses twice is
 * taken for dead. */
static bool is_over(struct work *work, int *code)
{
    mfut_device *device = work->stream->device;
    if (atomic_load(&work->host.running))
        return false;
    for (size_t i = 0; i < work->source_count; i++)
        if (!work->sources[i]->finished)
            return false;
    if (work->has_event || mfi_work_record_event(work) == 0)
        ON_DEVICE_REGARDLESS(device,
                             *code = device->backend->event_query(device->native, work->event));
    return *code != MFUT_ERR_PENDING;
}

/* What it read from comes first, since that is the cause. Only faults of the work's own commands
 * and sources become the stream's; a mark merely repeats them. */
static void settle_fault(struct work *work, int event_code)
{
    mfut_stream *stream = work->stream;
    for (size_t i = 0; i < work->source_count; i++)
        copy_fault(&work->fault, &work->sources[i]->fault);
    copy_fault(&work->fault, &work->host.fault);
    if (event_code && !work->fault.code)
        mfi_fault_set(&work->fault, event_code, "a kernel or a copy", stream->device);
    if (work->fault.code && !work->refused) {
        free(stream->fault.message);
        stream->fault = (struct fault){0};
        copy_fault(&stream->fault, &work->fault);
        stream->fault_number = work->number;
    } else if (stream->fault_number >= work->answers_from) {
        copy_fault(&work->fault, &stream->fault);
    }
}

static void put_block_back(void *block)
{
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfi_block_put(block);
    mfi_devices_unlock(&deferral);
}

static void end_future(struct work *work)
{
    const struct fault *fault = &work->fault;
    struct block *block = work->blocks;
    if (fault->code)
        work->future->outcome = mfi_outcome_format(
            fault->code, "%s", fault->message ? fault->message : mfut_strerror(fault->code));
    else if (work->result_size == 0)
        work->future->outcome = outcome_empty();
    else
        work->future->outcome = mfi_outcome_of_owned(
            &(struct owned_value){NULL, block->memory, work->result_size, block, put_block_back});
    if (work->result_size && work->future->outcome.code == 0)
        work->blocks = block->next;
    if (work->future_is_private)
        outcome_note_seen(&work->future->outcome);
    future_end(work->future);
}

static void let_go(struct work *work)
{
    mfut_device *device = work->stream->device;
    for (size_t i = 0; i < work->source_count; i++)
        mfi_work_release(work->sources[i]);
    for (size_t i = 0; i < work->tensor_count; i++)
        mfi_tensor_release(work->tensors[i]);
    for (struct block *block; (block = work->blocks); mfi_block_put(block))
        work->blocks = block->next;
    if (work->host.has_event)
        ON_DEVICE_REGARDLESS(device,
                             device->backend->event_destroy(device->native, work->host.event));
    free(work->host.fault.message);
    free(work->scratch);
    if (work->holds_slot)
        mfi_throttle_give_back(device->throttle);
    mfi_work_release(work);
}

static bool finish_stream(mfut_stream *stream)
{
    bool any = false;
    int code = 0;
    for (struct work *work; (work = STAILQ_FIRST(&stream->works)) && is_over(work, &code);
         code = 0) {
        STAILQ_REMOVE_HEAD(&stream->works, link);
        settle_fault(work, code);
        work->finished = any = true;
        if (work->traced_from)
            mfi_trace_span("device", work->title, stream->device->name, work->fault.code,
                           work->traced_from);
        if (work->future)
            end_future(work);
        let_go(work);
        uncount_work(stream);
    }
    return any;
}

bool mfi_finish_works(mfut_device *device)
{
    bool any = false;
    for (mfut_stream *stream = device->streams; stream && device->unfinished; stream = stream->next)
        any |= finish_stream(stream);
    for (struct work_waiter *waiter; any && (waiter = STAILQ_FIRST(&device->waiters));) {
        STAILQ_REMOVE_HEAD(&device->waiters, link);
        mfut_future *f = waiter->future;
        waiter->future = NULL;
        f->outcome = outcome_empty();
        future_end(f);
    }
    return any;
}

bool mfi_await_any_work(mfut_device *device, struct dispatch_frame *deferral)
{
    static const struct producer_type type = {.kind = "end of any device work",
                                              .dispose = mfi_producer_free};
    struct work_waiter waiter = {.future = device->unfinished ? future_of_type(&type) : NULL};
    mfut_future *f = NULL;
    if (!waiter.future)
        return false;
    future_publish(waiter.future, &f);
    STAILQ_INSERT_TAIL(&device->waiters, &waiter, link);
    mfi_devices_unlock(deferral);
    int code = mfut_wait(f);
    mfi_devices_lock(deferral);
    if (waiter.future) {
        STAILQ_REMOVE(&device->waiters, &waiter, work_waiter, link);
        f->outcome = outcome_empty();
        future_end(f);
    }
    mfut_release(f);
    return code == 0;
}

static bool poll_devices(struct progress_source *source, const struct pass *pass, size_t budget)
{
    (void)source, (void)pass, (void)budget;
    struct dispatch_frame deferral;
    if (!mfi_devices_try_lock(&deferral))
        return false;
    bool any = false;
    for (mfut_device *device = mfi_open_devices(); device; device = device->next)
        any |= mfi_finish_works(device);
    mfi_devices_unlock(&deferral);
    return any;
}

/* The marks are for kernels that only the program knows of. Devices stay open, and tensors valid.
 */
static void stop_devices(struct progress_source *source)
{
    (void)source;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    for (mfut_device *device = mfi_open_devices(); device; device = device->next)
        for (mfut_stream *stream = device->streams; stream; stream = stream->next)
            if (stream->started)
                (void)mfi_mark("mfut_finalize", stream, NULL, NULL);
    while (atomic_load(&unfinished))
        for (mfut_device *device = mfi_open_devices(); device; device = device->next)
            if (!mfi_await_any_work(device, &deferral))
                mfi_finish_works(device);
    for (mfut_device *device = mfi_open_devices(); device; device = device->next) {
        for (mfut_stream *stream = device->streams; stream; stream = stream->next)
            mfi_stream_stop(stream);
        mfi_empty_caches(device);
        mfut_throttle *throttle = device->throttle;
        device->throttle = NULL;
        mfi_devices_unlock(&deferral);
        if (throttle)
            mfi_throttle_drop(throttle);
        mfi_devices_lock(&deferral);
    }
    mfi_devices_unlock(&deferral);
}

static struct progress_source devices = {poll_devices, .close = stop_devices,
                                         .urgency = POLL_AT_LEISURE};

void mfi_join_progress(void)
{
    mfi_source_add(&devices);
}
