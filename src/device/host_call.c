#include "device/host_call.h"

#include "compose/pending_work.h"
#include "device/guard.h"

static pthread_mutex_t gates_mutex = PTHREAD_MUTEX_INITIALIZER;

static void begin_running(struct work *work)
{
    if (frees_wait(work->stream->device))
        atomic_fetch_add(&mfi_calls_blocking_frees, 1);
    atomic_store(&work->host.running, true);
}

/* On any thread. The work may be freed at once. */
static void end_running(struct work *work)
{
    if (frees_wait(work->stream->device))
        atomic_fetch_sub(&mfi_calls_blocking_frees, 1);
    atomic_store(&work->host.running, false);
}

/* With the device current. */
static int close_gate(struct work *work)
{
    mfut_stream *stream = work->stream;
    mfut_device *device = stream->device;
    int code = device->backend->stream_gate(device->native, stream->native, &work->host.gate);
    if (code)
        return code;
    pthread_mutex_lock(&gates_mutex);
    list_append(&stream->gates, &work->host.node);
    pthread_mutex_unlock(&gates_mutex);
    return 0;
}

/* On any thread. Futures end in any order, but backends need gates opened in the order made. */
static void open_gate_in_turn(struct work *work)
{
    struct list *gates = &work->stream->gates;
    mfut_device *device = work->stream->device;
    pthread_mutex_lock(&gates_mutex);
    work->host.may_open = true;
    while (gates->first && container_of(gates->first, struct host_call, node)->may_open) {
        struct work *oldest = container_of(list_pop(gates), struct work, host.node);
        ON_DEVICE_REGARDLESS(device, device->backend->gate_open(device->native, oldest->host.gate));
        end_running(oldest);
    }
    pthread_mutex_unlock(&gates_mutex);
    eventcount_notify(&mfi_progress_events);
}

static void call_host_function(struct work *work)
{
    struct host_call *host = &work->host;
    int code = NO_UNWIND_VALUE("a function on a stream", host->fn(host->arg));
    if (code)
        host->failure = mfi_backend_failure(work->stream->device, host->what, code);
}

static void run_on_stream(void *work)
{
    call_host_function(work);
    end_running(work);
}

static void wait_for_event(mfut_device *device, void *event)
{
    ON_DEVICE_REGARDLESS(device, device->backend->event_wait(device->native, event));
}

static void run_behind_gate(struct worker_task *task)
{
    struct work *work = container_of(task, struct work, host.task);
    wait_for_event(work->stream->device, work->host.event);
    call_host_function(work);
    open_gate_in_turn(work);
}

/* With the device current. With no function, the gate is the caller's to open. */
static int enqueue(struct work *work)
{
    mfut_stream *stream = work->stream;
    const mfut_backend *backend = stream->device->backend;
    void *device = stream->device->native;
    struct host_call *host = &work->host;
    if (backend->stream_call)
        return backend->stream_call(device, stream->native, run_on_stream, work);
    if (!host->fn)
        return close_gate(work);

    int code = stream->worker ? 0 : mfi_worker_create(&stream->worker);
    if (!code)
        code = backend->event_record(device, stream->native, &host->event);
    host->has_event = !code;
    if (!code)
        code = close_gate(work);
    if (!code) {
        host->task.run = run_behind_gate;
        mfi_worker_add(stream->worker, &host->task);
    }
    return code;
}

int mfi_work_call(struct work *work, const char *what, mfut_host_fn *fn, void *arg)
{
    int code = 0;
    work->host.fn = fn;
    work->host.arg = arg;
    work->host.what = what;
    begin_running(work);
    ON_DEVICE(work->stream->device, code, code = enqueue(work));
    if (!code)
        return 0;
    end_running(work);
    return mfi_backend_failed(work->call, work->stream->device,
                              what ? "enqueuing a host function" : "holding a stream", code);
}

static int wait_for_work(void *arg)
{
    const struct work *source = arg;
    wait_for_event(source->stream->device, source->event);
    return 0;
}

/* Sources are let go of only once the host function has returned. */
int mfi_work_follow_foreign(struct work *work, struct work *source)
{
    if (may_be_held(source->stream))
        note_held(work->stream);
    return mfi_work_call(work, "waiting for another device", wait_for_work, source);
}

static struct outcome failure_of(const mfut_future *ended)
{
    const mfut_future *behind = has_pending_work(ended) ? mfi_pending_work_failed(ended) : NULL;
    if (behind || ended->outcome.code)
        return mfi_outcome_pass_failure(behind ? &behind->outcome : &ended->outcome);
    return has_flag(ended, FLAG_LOST_STEP) ? mfi_outcome_of_lost_step() : outcome_empty();
}

/* The future of device work behind an ended future's value that is still running, or NULL. */
static mfut_future *unfinished_behind(mfut_future *ended)
{
    return has_pending_work(ended) ? mfi_pending_work_unfinished(ended) : NULL;
}

/* On any thread, without the lock. */
static void let_stream_go_on(struct watcher *watcher, mfut_future *ended)
{
    (void)ended;
    struct work *work = container_of(watcher, struct work, host.watcher);
    mfut_future *f = work->host.awaited;
    for (mfut_future *next; (next = future_has_ended(f) ? unfinished_behind(f) : f);)
        if (future_watch_before(next, STATE_ENDED, watcher))
            return;
    work->host.failure = failure_of(f);
    atomic_fetch_sub(&mfi_holds, 1);
    if (work->host.fn)
        sem_post(&work->host.ended);
    else
        open_gate_in_turn(work);
    mfi_future_unref(f);
}

static int wait_until_ended(void *ended)
{
    while (sem_wait(ended) != 0)
        continue;
    return 0;
}

int mfi_work_hold(struct work *work, mfut_future *f)
{
    static const struct watcher_type type = {let_stream_go_on, WATCHER_RELAY};
    struct host_call *host = &work->host;
    if (future_has_ended(f) && !unfinished_behind(f)) {
        host->failure = failure_of(f);
        return 0;
    }
    sem_init(&host->ended, 0, 0);
    int code = mfi_work_call(work, NULL,
                             work->stream->device->backend->stream_call ? wait_until_ended : NULL,
                             &host->ended);
    if (code)
        return code;
    note_held(work->stream);
    atomic_fetch_add(&mfi_holds, 1);
    future_ref(f);
    host->awaited = f;
    host->watcher.type = &type;
    let_stream_go_on(&host->watcher, NULL);
    return 0;
}
