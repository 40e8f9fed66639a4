#include "device/finish.h"

#include "device/guard.h"
#include "diagnostics/trace.h"
#include "exec/throttle.h"

struct work_waiter {
    struct node node;
    mfut_future *future;
};

/* If the work is over, gives true, with the code of its event. One whose event could not be
 * recorded may have commands that still run, so it tries again. A stream that refuses twice is
 * taken for dead. */
static bool is_over(struct work *work, int *code)
{
    mfut_device *device = work->stream->device;
    if (atomic_load(&work->host.running) || !mfi_work_settle_sources(work))
        return false;
    if (work->has_event || mfi_work_record_event(work) == 0)
        ON_DEVICE_REGARDLESS(device,
                             *code = device->backend->event_query(device->native, work->event));
    return *code != MFUT_ERR_PENDING;
}

static void note_failure(struct stream_failure *last, const struct work *work)
{
    outcome_drop(&last->outcome);
    *last = (struct stream_failure){outcome_share(&work->failure), work->number};
}

static void answer_for_stream(struct work *work)
{
    if (work->answers_for && work->answers_for->number >= work->answers_from)
        inherit_failure(&work->failure, &work->answers_for->outcome);
}

const struct outcome *mfi_work_known_failure(struct work *work)
{
    if (!work->finished && !atomic_load(&work->host.running)) {
        (void)mfi_work_settle_sources(work);
        answer_for_stream(work);
    }
    return &work->failure;
}

/* What it read from comes first, since that is the cause. Only failures of the work's own commands
 * and sources become the stream's; a mark that answers for others merely repeats theirs. An event
 * also tells of the program's own kernels before it. */
static void settle_failure(struct work *work, int event_code)
{
    mfut_stream *stream = work->stream;
    bool is_own = event_code || (work->is_own_kernel && work->host.failure.code);
    if (work->failure.code)
        outcome_note_seen(&work->host.failure);
    inherit_failure(&work->failure, &work->host.failure);
    if (event_code && !work->failure.code)
        work->failure = mfi_backend_failure(stream->device, "a kernel or a copy", event_code);
    if (work->failure.code && (is_own || !work->is_private))
        note_failure(&stream->failure, work);
    if (is_own)
        note_failure(&stream->own_failure, work);
    answer_for_stream(work);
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
    struct block *block = work->blocks;
    struct outcome outcome = outcome_empty();
    inherit_failure(&outcome, &work->failure);
    if (work->result_size && !outcome.code)
        outcome = mfi_outcome_of_owned(
            &(struct owned_value){NULL, block->memory, work->result_size, block, put_block_back});
    if (work->result_size && !outcome.code)
        work->blocks = block->next;
    future_end_with(work->future, outcome);
}

static void let_go(struct work *work)
{
    mfut_device *device = work->stream->device;
    mfi_inputs_release(work->inputs);
    for (size_t i = 0; i < work->kept_count; i++) {
        work->kept[i]->of_works--;
        counted_release(work->kept[i]);
    }
    for (struct block *block; (block = work->blocks); mfi_block_put(block))
        work->blocks = block->next;
    if (work->host.has_event)
        ON_DEVICE_REGARDLESS(device,
                             device->backend->event_destroy(device->native, work->host.event));
    outcome_drop(&work->host.failure);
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
        settle_failure(work, code);
        work->finished = any = true;
        if (work->traced_from)
            mfi_trace_span("device", work->title, stream->device->name, work->failure.code,
                           work->traced_from);
        if (work->future)
            end_future(work);
        let_go(work);
        stream->unfinished--;
        stream->device->unfinished--;
        if (--mfi_unfinished_works == 0)
            mfi_source_stop(&mfi_device_source);
    }
    if (any && stream->unfinished == 0 && is_given_back(stream))
        mfi_stream_stop(stream);
    return any;
}

bool mfi_finish_works(mfut_device *device)
{
    bool any = false;
    for (mfut_stream *stream = device->streams; stream && device->unfinished; stream = stream->next)
        any |= finish_stream(stream);
    device->is_stuck &= !any;
    for (struct node *node; any && (node = list_pop(&device->waiters));)
        future_end_with(container_of(node, struct work_waiter, node)->future, outcome_empty());
    return any;
}

bool mfi_await_any_work(mfut_device *device, double seconds, struct dispatch_frame *deferral)
{
    static const struct producer_type type = {.kind = "end of any device work",
                                              .dispose = mfi_producer_free};
    struct work_waiter waiter = {.future = device->unfinished ? future_of_type(&type) : NULL};
    mfut_future *f = NULL;
    if (!waiter.future)
        return false;
    future_publish(waiter.future, &f);
    list_append(&device->waiters, &waiter.node);
    mfi_devices_unlock(deferral);
    int code = mfut_wait_for(f, seconds);
    mfi_devices_lock(deferral);
    if (node_is_listed(&waiter.node)) {
        list_remove(&device->waiters, &waiter.node);
        future_end_with(f, outcome_empty());
    }
    mfut_release(f);
    return code == 0;
}
