#include "device/work.h"

#include "device/guard.h"

#include <stdio.h>

struct progress_source mfi_device_source;
size_t mfi_unfinished_works;

int mfi_work_begin(const char *call, mfut_stream *stream, size_t room, struct work **work)
{
    int code = mfi_stream_start(call, stream);
    if (code)
        return code;
    size_t each = sizeof(struct work *) + sizeof(struct counted *);
    struct work *made = room < PTRDIFF_MAX / 2 / each ? malloc(sizeof *made + room * each) : NULL;
    if (!made)
        return fail_nomem(call);
    *made = (struct work){.references = 1,
                          .call = call,
                          .title = call,
                          .traced_from = trace_time(),
                          .stream = stream};
    made->kept = (void *)&made->sources[room];
    *work = made;
    return 0;
}

void mfi_work_release(struct work *work)
{
    if (!work || --work->references > 0)
        return;
    mfut_device *device = work->stream->device;
    if (work->has_event)
        ON_DEVICE_REGARDLESS(device, device->backend->event_destroy(device->native, work->event));
    outcome_drop(&work->failure);
    free(work);
}

int mfi_work_record_event(struct work *work)
{
    mfut_stream *stream = work->stream;
    mfut_device *device = stream->device;
    int code = 0;
    ON_DEVICE_REGARDLESS(
        device, code = device->backend->event_record(device->native, stream->native, &work->event));
    work->has_event = !code;
    return code;
}

/* A failure that the call itself reports is not the stream's. */
int mfi_work_commit(struct work *work, int code)
{
    mfut_stream *stream = work->stream;
    int recording = mfi_work_record_event(work);
    if (recording && !code)
        code = mfi_backend_failed(work->call, stream->device, "recording an event", recording);
    work->is_private |= code != 0;
    work->number = stream->next_number++;
    STAILQ_INSERT_TAIL(&stream->works, work, link);
    stream->unfinished++;
    stream->device->unfinished++;
    if (mfi_unfinished_works++ == 0)
        mfi_source_start(&mfi_device_source);
    return code;
}

struct work_producer {
    struct producer producer;
    const mfut_device *device; /* which is never freed */
    char call[44];
};
FITS_IN_CELL(struct work_producer);

static void describe_work(const struct producer *producer, struct description *description)
{
    const struct work_producer *work = (const struct work_producer *)producer;
    (void)snprintf(description->detail, sizeof description->detail, " of %s on %.43s", work->call,
                   work->device->name);
}

static mfut_future *prepare_future(const struct work *work)
{
    static const struct producer_type type = {
        .kind = "device work", .describe = describe_work, .dispose = mfi_producer_free};
    struct work_producer *made = producer_create(&type, FLAG_WATCHER_SPARE);
    if (!made)
        return NULL;
    made->device = work->stream->device;
    *stpncpy(made->call, work->call, sizeof made->call - 1) = '\0';
    return made->producer.future;
}

int mfi_work_commit_with_future(struct work *work, int code, mfut_future **handle)
{
    mfut_future *f = code ? NULL : prepare_future(work);
    code = mfi_work_commit(work, code || f ? code : fail_nomem(work->call));
    if (f && !code) {
        work->future = f;
        future_publish(f, handle);
    } else if (f) {
        producer_discard(f->producer);
    }
    return code;
}

int mfi_mark(const char *call, mfut_stream *stream, mfut_future **f)
{
    struct work *work = NULL;
    int code = mfi_work_begin(call, stream, 0, &work);
    if (code)
        return code;
    return f ? mfi_work_commit_with_future(work, 0, f) : mfi_work_commit(work, 0);
}

static int commit_answer(const char *call, mfut_stream *stream, uint64_t first, mfut_future **f,
                         struct work **work)
{
    int code = mfi_work_begin(call, stream, 0, work);
    if (code)
        return code;
    (*work)->answers_for = &stream->failure;
    (*work)->answers_from = first;
    return mfi_work_commit_with_future(*work, 0, f);
}

int mfi_mark_answering(const char *call, mfut_stream *stream, uint64_t first, mfut_future **f)
{
    struct work *work = NULL;
    int code = commit_answer(call, stream, first, f, &work);
    if (!code)
        work_end_declarations(work);
    return code;
}

int mfi_mark_draining(const char *call, mfut_stream *stream, mfut_future **f)
{
    struct work *work = NULL;
    int code = commit_answer(call, stream, stream->first_undrained, f, &work);
    if (!code)
        stream->first_undrained = stream->next_number;
    return code;
}

void mfi_work_inherit(struct work *work, struct work *source)
{
    if (!source)
        return;
    inherit_failure(&work->failure, &source->failure);
    if (!source->finished)
        work->sources[work->source_count++] = work_retain(source);
}

/* Gives how many of the works are unfinished, and leaves just those. */
static size_t drop_finished(struct work *works[], size_t count, struct outcome *failure)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        inherit_failure(failure, &works[i]->failure);
        if (works[i]->finished)
            mfi_work_release(works[i]);
        else
            works[left++] = works[i];
    }
    return left;
}

bool mfi_work_settle_sources(struct work *work)
{
    struct kernel_inputs *inputs = work->inputs;
    work->source_count = drop_finished(work->sources, work->source_count, &work->failure);
    if (inputs) {
        inputs->count = drop_finished(inputs->writers, inputs->count, &inputs->failure);
        inherit_failure(&work->failure, &inputs->failure);
    }
    return work->source_count == 0 && (!inputs || inputs->count == 0);
}

/* A loop that drives no progress declares the same unfinished writers again and again. */
static size_t drop_repeats(struct work *works[], size_t count)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (works[i]->is_seen) {
            works[i]->references--; /* not the last: the list has it once more */
        } else {
            works[i]->is_seen = true;
            works[left++] = works[i];
        }
    }
    for (size_t i = 0; i < left; i++)
        works[i]->is_seen = false;
    return left;
}

BEGIN_HANDING_ON_MEMORY
static bool make_room(struct kernel_inputs *inputs)
{
    if (inputs->count < inputs->capacity)
        return true;
    inputs->count = drop_finished(inputs->writers, inputs->count, &inputs->failure);
    inputs->count = drop_repeats(inputs->writers, inputs->count);
    size_t capacity = 2 * inputs->count + 4;
    struct work **writers = reallocarray(inputs->writers, capacity, sizeof(struct work *));
    if (!writers)
        return false;
    inputs->writers = writers;
    inputs->capacity = capacity;
    return true;
}
END_HANDING_ON_MEMORY

int mfi_declare_input(const char *call, mfut_stream *stream, struct work *writer,
                      const struct outcome *failure)
{
    if (!stream->declared && (stream->declared = calloc(1, sizeof *stream->declared)))
        stream->declared->references = 1;
    struct kernel_inputs *inputs = stream->declared;
    if (!inputs || !make_room(inputs))
        return fail_nomem(call);
    inherit_failure(&inputs->failure, failure);
    if (writer)
        inputs->writers[inputs->count++] = work_retain(writer);
    return 0;
}

void mfi_inputs_release(struct kernel_inputs *inputs)
{
    if (!inputs || --inputs->references > 0)
        return;
    for (size_t i = 0; i < inputs->count; i++)
        mfi_work_release(inputs->writers[i]);
    outcome_drop(&inputs->failure);
    free(inputs->writers);
    free(inputs);
}

int mfi_stream_follow(const char *call, mfut_stream *stream, const struct work *work)
{
    mfut_device *device = stream->device;
    if (!work || work->finished || work->stream == stream)
        return 0;
    int code = mfi_stream_start(call, stream);
    if (code)
        return code;
    if (may_be_held(work->stream) || stream->role == STREAM_TRANSFER)
        note_held(stream);
    ON_DEVICE(device, code,
              code = device->backend->stream_wait(device->native, stream->native, work->event));
    return code ? mfi_backend_failed(call, device, "waiting for an event", code) : 0;
}

int mfi_work_copy(struct work *work, mfut_copy_direction direction, void *to, const void *from,
                  size_t size)
{
    mfut_device *device = work->stream->device;
    int code = 0;
    if (size > 0)
        ON_DEVICE(device, code,
                  code = device->backend->copy(device->native, work->stream->native, direction, to,
                                               from, size));
    return code ? mfi_backend_failed(work->call, device, "a copy", code) : 0;
}
