#include "device/current.h"

#include "device/finish.h"

enum { POOL_SIZE = 16 }; /* not counting held streams */

/* A thread's current streams are a stack, innermost first. A callback's frame is the part from the
 * top down to a binding with no stream. */
struct binding {
    struct binding *outer;
    mfut_stream *stream;
    unsigned generation; /* of the stream, when it was chosen */
    mfut_stream *lent;   /* the pooled one that it began with, or NULL */
};

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key; /* written under key_once */
static _Thread_local struct binding *bindings;

static void pop_binding(void)
{
    struct binding *binding = bindings;
    bindings = binding->outer;
    if (binding->lent)
        binding->lent->lent--;
    free(binding);
}

static void free_bindings(void *unused)
{
    (void)unused;
    while (bindings)
        pop_binding();
}

static void create_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, free_bindings) == 0;
}

static struct binding *push_binding(mfut_stream *stream)
{
    struct binding *binding = malloc(sizeof *binding);
    if (!binding)
        return NULL;
    *binding = (struct binding){.outer = bindings, .stream = stream};
    pthread_once(&key_once, create_exit_key);
    if (!bindings && have_exit_key)
        (void)pthread_setspecific(exit_key, binding);
    return bindings = binding;
}

static struct binding *find_binding(const mfut_device *device, bool in_frame)
{
    for (struct binding *binding = bindings; binding && (binding->stream || !in_frame);
         binding = binding->outer)
        if (binding->stream && binding->stream->device == device)
            return binding;
    return NULL;
}

mfut_stream *mfi_current_stream(mfut_device *device)
{
    const struct binding *binding = find_binding(device, false);
    if (!binding || is_given_back(binding->stream) ||
        binding->generation != binding->stream->generation)
        return device->default_stream;
    return binding->stream;
}

static size_t load_of(const mfut_stream *stream)
{
    return stream->unfinished + stream->lent;
}

mfut_stream *mfi_pooled_stream(mfut_device *device)
{
    mfut_stream *best = NULL;
    size_t pooled = 0;
    mfi_finish_works(device);
    for (mfut_stream *stream = device->streams; stream; stream = stream->next) {
        if (stream->role != STREAM_POOLED || (may_be_held(stream) && atomic_load(&mfi_holds)))
            continue;
        pooled++;
        if (!best || load_of(stream) < load_of(best))
            best = stream;
    }
    mfut_stream *added = (!best || load_of(best) > 0) && pooled < POOL_SIZE
                             ? mfi_stream_add(device, STREAM_POOLED)
                             : NULL;
    if (added)
        return added;
    return best ? best : device->default_stream;
}

int mfi_transfer_stream(const char *call, mfut_device *device, mfut_stream **stream)
{
    mfi_finish_works(device);
    for (*stream = device->streams; *stream; *stream = (*stream)->next)
        if ((*stream)->role == STREAM_TRANSFER && !may_be_held(*stream))
            return 0;
    *stream = mfi_stream_add(device, STREAM_TRANSFER);
    return *stream ? 0 : fail_nomem(call);
}

mfut_stream *mfi_streams_enter(mfut_device *device, void **frame)
{
    if (!*frame)
        *frame = push_binding(NULL);
    struct binding *binding =
        *frame && !find_binding(device, true) ? push_binding(mfi_pooled_stream(device)) : NULL;
    if (binding) {
        binding->lent = binding->stream;
        binding->lent->lent++;
    }
    return mfi_current_stream(device);
}

void mfi_streams_leave(void *frame)
{
    for (bool more = frame != NULL; more; pop_binding())
        more = bindings != frame;
}

int mfut_stream_current(mfut_device *device, mfut_stream **stream)
{
    if (stream)
        *stream = NULL;
    if (!device || !stream)
        return fail_null(__func__, device ? "the place for the stream" : "the device");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    *stream = mfi_current_stream(device);
    mfi_devices_unlock(&deferral);
    return 0;
}

int mfut_stream_set_current(mfut_stream *stream, mfut_stream **previous)
{
    if (previous)
        *previous = NULL;
    if (!stream)
        return fail_null(__func__, "the stream");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfut_stream *before = mfi_current_stream(stream->device);
    struct binding *binding = find_binding(stream->device, true);
    if (binding || (binding = push_binding(stream))) {
        binding->stream = stream;
        binding->generation = stream->generation;
    }
    mfi_devices_unlock(&deferral);
    if (!binding)
        return fail_nomem(__func__);
    if (previous)
        *previous = before;
    return 0;
}
