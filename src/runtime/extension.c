/* The parts of the private extension interface that are thin covers over the core. */
#include "base/options.h"
#include "future/closing.h"
#include "future/set.h"
#include "future/trace.h"
#include "future/unseen.h"
#include "mpi/operation.h"
#include "progress/progress.h"

int mfut_ext_code(const mfut_future *f)
{
    return outcome_report(&f->outcome);
}

void mfut_ext_hold(mfut_future *f)
{
    future_hold(f);
}

void mfut_ext_unhold(mfut_future *f)
{
    mfi_future_unhold(f);
}

_Static_assert(sizeof(struct scope) <= sizeof(mfut_ext_pause), "a pause must hold a scope");

/* Scopes inside this one find themselves too deep, and hand their agendas out to it. */
void mfut_ext_pause_callbacks(mfut_ext_pause *pause)
{
    struct scope *scope = (void *)pause;
    scope_enter(scope);
    scope->depth += MFUT_MAX_CALLBACK_DEPTH;
}

void mfut_ext_resume_callbacks(mfut_ext_pause *pause)
{
    struct scope *scope = (void *)pause;
    scope->depth -= MFUT_MAX_CALLBACK_DEPTH;
    scope_leave(scope);
}

bool mfut_ext_paused_in_callback(const mfut_ext_pause *pause)
{
    return ((const struct scope *)(const void *)pause)->outer != NULL;
}

_Static_assert(sizeof(struct watcher) <= offsetof(mfut_ext_hook, run) &&
                   sizeof(struct job) <= offsetof(mfut_ext_hook, run),
               "a hook must hold a watcher or a job");

static void run_watching_hook(struct watcher *watcher, mfut_future *f)
{
    (void)f;
    mfut_ext_hook *hook = (void *)watcher;
    hook->run(hook);
}

void mfut_ext_watch(mfut_future *f, mfut_ext_hook *hook)
{
    static const struct watcher_type type = {run_watching_hook, WATCHER_CALLBACK};
    struct watcher *watcher = (void *)hook;
    watcher->type = &type;
    spin_lock(&f->lock);
    watch_and_unlock(f, watcher);
}

static void run_scheduled_hook(struct job *job)
{
    mfut_ext_hook *hook = (void *)job;
    hook->run(hook);
}

void mfut_ext_schedule(mfut_ext_hook *hook)
{
    struct job *job = (void *)hook;
    *job = (struct job){.run = run_scheduled_hook, .is_callback = true};
    mfi_job_schedule(job);
}

mfut_future *mfut_ext_promise(void)
{
    mfut_future *promise = future_alloc(FLAG_PROMISE);
    if (promise)
        future_publish_as(STATE_PROMISE, promise, &promise);
    return promise;
}

static int call_here(const char *call, mfut_task_fn *fn, void *arg, mfut_future **f)
{
    int code = check_running(call);
    if (code)
        return code;
    mfut_future *result = future_alloc(FLAG_HANDLES_CALL);
    if (unlikely(!result))
        return fail_nomem(call);
    struct scope scope;
    scope_enter(&scope);
    future_publish(result, f);
    unsigned errors = result_open(result);
    int64_t start = trace_time();
    code = fn(result, arg);
    trace_run("handler", result, NULL, start);
    result_finish(result, code, NULL, errors);
    scope_leave(&scope);
    return 0;
}

int mfut_ext_call(const char *call, mfut_pool *pool, unsigned generation, mfut_task_fn *fn,
                  void *arg, mfut_future **f)
{
    unsigned outer = mfi_swap_generation(generation);
    int code = pool ? mfut_submit(pool, fn, arg, f) : call_here(call, fn, arg, f);
    mfi_swap_generation(outer);
    return code;
}

unsigned mfut_ext_generation(void)
{
    return mfi_running_generation();
}

struct foreign_work {
    struct producer producer;
    mfut_ext_work work;
};
FITS_IN_CELL(struct foreign_work);

static void cancel_work(struct producer *producer)
{
    const mfut_ext_work *work = &container_of(producer, struct foreign_work, producer)->work;
    if (work->type->cancel)
        work->type->cancel(producer->future, work);
}

static void describe_work(const struct producer *producer, mfut_ext_description *description)
{
    const mfut_ext_work *work = &((const struct foreign_work *)producer)->work;
    description->kind = work->type->kind;
    if (work->type->describe)
        work->type->describe(work, description);
}

static void free_work(struct producer *producer)
{
    cell_free(container_of(producer, struct foreign_work, producer));
}

mfut_future *mfut_ext_prepare(const mfut_ext_work_type *type, mfut_ext_work **work)
{
    static const struct producer_type foreign[] = {
        {.describe = describe_work, .cancel = cancel_work, .dispose = free_work},
        {.describe = describe_work,
         .cancel = cancel_work,
         .dispose = free_work,
         .is_accepted = true}};
    mfut_future *f = future_alloc(FLAG_WATCHER_SPARE);
    struct foreign_work *made = f ? cell_alloc() : NULL;
    if (unlikely(!made)) {
        future_discard(f);
        return NULL;
    }
    made->work.type = type;
    future_set_producer(f, &made->producer, &foreign[type->is_accepted]);
    if (work)
        *work = &made->work;
    return f;
}

void mfut_ext_discard(mfut_future *f)
{
    free_work(f->producer);
    future_discard(f);
}

void mfut_ext_start(mfut_future *f, mfut_future **handle)
{
    future_publish(f, handle);
}

void mfut_ext_put_error(mfut_future *f, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    f->outcome = mfi_outcome_vformat(code, format, arguments);
    va_end(arguments);
}

void mfut_ext_excuse_error(mfut_future *f)
{
    outcome_note_seen(&f->outcome);
}

static bool put_box(mfut_future *f, struct box *box)
{
    f->outcome = box ? outcome_of_box(0, box)
                     : outcome_of_literal(MFUT_ERR_NOMEM, "out of memory for the future's value");
    return box != NULL;
}

void mfut_ext_put_bytes(mfut_future *f, const void *data, size_t size)
{
    if (size <= INLINE_CAPACITY)
        outcome_put_inline(&f->outcome, data, size);
    else
        put_box(f, mfi_box_of_copy(data, size));
}

bool mfut_ext_put_value(mfut_future *f, const mfut_ext_value *value)
{
    return put_box(f, mfi_box_of_value(value));
}

void mfut_ext_end(mfut_future *f)
{
    future_end(f);
}

int mfut_ext_require(const char *call, unsigned conditions)
{
    int code = 0;
    if (conditions & MFUT_EXT_MAY_START_MPI)
        code = check_may_start_mpi(call);
    else if (conditions & MFUT_EXT_RUNNING)
        code = check_running(call);
    if (!code && conditions & MFUT_EXT_MAY_WAIT)
        code = check_wait_depth(call);
    if (!code && conditions & MFUT_EXT_NOT_IN_CALLBACK)
        code = check_not_in_callback(call);
    return code;
}

int mfut_ext_read_options(const char *call, const void *theirs, void *ours, size_t size)
{
    return mfi_read_options(call, theirs, ours, size);
}

int mfut_ext_write_stats(const char *call, void *theirs, const void *ours, size_t size)
{
    return mfi_write_stats(call, theirs, ours, size);
}

int mfut_ext_check_seconds(const char *call, double seconds)
{
    return check_seconds(call, seconds);
}

int mfut_ext_fail_mpi(const char *call, const char *what, int error)
{
    return mfi_fail_mpi(call, what, error);
}

void mfut_ext_record_error(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    mfi_vrecord_error(code, format, arguments);
    va_end(arguments);
}

void mfut_ext_renew_patience(void)
{
    mfi_renew_closing_patience();
}

void mfut_ext_report_loss(int code, const char *message)
{
    mfi_report_loss(code, "", "%s", message);
}

bool mfut_ext_may_call_mpi(void)
{
    return may_run_callbacks();
}

int mfut_ext_start_thread(pthread_t *thread, void *(*run)(void *), void *arg)
{
    return mfi_start_thread(thread, NULL, "mfut stream", run, arg);
}

void mfut_ext_wake(void)
{
    bell_ring(&mfi_progress_bell);
}
