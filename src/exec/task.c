/* Futures of the work that pools run. */
#include "compose/pending_work.h"
#include "compose/then.h"
#include "exec/pool.h"
#include "future/closing.h"
#include "future/result.h"
#include "future/set.h"
#include "future/walk.h"
#include "progress/progress.h"

FITS_IN_CELL(struct task);

/* Past this a spare thread takes over, before waits would start to fail. */
enum { MAX_HELPING_DEPTH = MFUT_MAX_WAIT_DEPTH / 2 };

static struct task *task_of(struct producer *producer)
{
    return container_of(producer, struct task, producer);
}

/* The parent goes first: once the child has ended, mfut_finalize need not wait for this thread. */
static void finish_child(mfut_future *child, int code, mfut_future *parent, unsigned errors)
{
    if (!mfi_result_close(child))
        mfi_result_stage_code(child, code, parent, errors);
    mfi_future_unref(parent);
    result_apply(child);
}

static void run_task(struct task *task)
{
    mfut_future *result = task->producer.future;
    mfut_future *parent = task->parent;
    struct dispatch_frame frame;
    frame_enter(&frame);
    /* Otherwise a task run by a waiting one would have its calls queued as too deep, and a wait
     * that drives no progress never gets to them. MAX_HELPING_DEPTH bounds the stack. */
    frame.depth = 1;
    struct pending_work_guard guard = pending_work_enter(parent);
    unsigned errors = result_open(result);
    int64_t start = trace_time();
    int code = parent ? NO_UNWIND_VALUE("a task", result->own.then(parent, result, result->own.arg))
                      : NO_UNWIND_VALUE("a task", result->own.task(result, result->own.arg));
    trace_run("task", result, parent, start);
    if (parent)
        finish_child(result, code, parent, errors);
    else
        result_finish(result, code, NULL, errors);
    pending_work_leave(guard);
    frame_leave(&frame);
}

static void skip(struct task *task, struct outcome outcome)
{
    if (task->parent)
        mfi_future_unref(task->parent);
    mfi_destroy_unshared(
        &(struct owned_value){.owned = task->producer.future->own.arg, .destroy = task->skipped});
    future_end_with(task->producer.future, outcome);
}

static void cancel_task(struct producer *producer)
{
    if (mfi_pool_dequeue(task_of(producer), true))
        skip(task_of(producer), outcome_cancelled());
}

static void free_task(struct producer *producer)
{
    mfi_pool_release(task_of(producer)->pool);
    cell_free(task_of(producer));
}

static const struct producer_type task_type = {.kind = "task",
                                               .while_queued = ": queued in its pool",
                                               .cancel = cancel_task,
                                               .dispose = free_task,
                                               .is_accepted = true};

static bool run_if_queued(struct producer *producer, void *pool)
{
    if (producer->type != &task_type || task_of(producer)->pool != pool || !has_time_for_more() ||
        !mfi_pool_dequeue(task_of(producer), false))
        return false;
    run_task(task_of(producer));
    return true;
}

static bool help(mfut_pool *pool, mfut_future *f, bool essential)
{
    if (!f || mfi_wait_depth >= MAX_HELPING_DEPTH)
        return false;
    mfi_wait_depth++;
    bool helped =
        mfi_walk_dependencies(f, &(struct walk){run_if_queued, pool, SIZE_MAX, essential});
    mfi_wait_depth--;
    return helped;
}

static void refuse(struct task *task)
{
    skip(task, mfi_outcome_format(MFUT_ERR_LIMIT, "no thread could be started for the task"));
}

int mfut_pool_create(int threads, mfut_pool **pool)
{
    static const struct task_functions tasks = {run_task, refuse, help};
    return mfi_pool_create(__func__, threads, &tasks, pool);
}

static int make_task(const char *call, mfut_pool *pool, void *arg, struct task **made)
{
    if (!pool)
        return fail_null(call, "the pool");
    int code = check_may_loop(call);
    if (code)
        return code;
    struct task *task = producer_create(&task_type, 0);
    if (!task)
        return fail_nomem(call);
    *task = (struct task){task->producer, .pool = pool};
    mfi_pool_retain(pool);
    task->producer.future->own.arg = arg;
    *made = task;
    return 0;
}

/* A cancel that comes before the task is queued finds nothing to skip, and the task runs. */
static int submit(const char *call, mfut_pool *pool, mfut_task_fn *fn, mfut_destroy_fn *skipped,
                  void *arg, mfut_future **f)
{
    struct task *task = NULL;
    clear_output(f);
    int code = fn ? make_task(call, pool, arg, &task) : fail_null(call, "the function");
    if (code)
        return code;
    struct dispatch_frame frame;
    frame_enter(&frame);
    task->skipped = skipped;
    task->producer.future->own.task = fn;
    future_publish(task->producer.future, f);
    mfi_pool_enqueue(task);
    frame_leave(&frame);
    run_deferred_if_allowed();
    return 0;
}

int mfut_submit(mfut_pool *pool, mfut_task_fn *fn, void *arg, mfut_future **f)
{
    return submit(__func__, pool, fn, NULL, arg, f);
}

int mfut_submit_or_else(mfut_pool *pool, mfut_task_fn *fn, mfut_destroy_fn *skipped, void *arg,
                        mfut_future **f)
{
    return submit(__func__, pool, fn, skipped, arg, f);
}

static void enqueue_child(struct watcher *watcher, mfut_future *parent)
{
    mfut_future *child = container_of(watcher, mfut_future, own.watcher);
    struct task *task = task_of(child->producer);
    future_ref(parent);
    task->parent = parent;
    spin_lock(&child->lock);
    child->upstream = NULL;
    task->must_run = program_cancelled(child);
    spin_unlock(&child->lock);
    mfi_pool_enqueue(task);
}

static void enqueue_on_success(struct watcher *watcher, mfut_future *parent)
{
    if (parent->outcome.code)
        mfi_skip_step(watcher, parent);
    else
        enqueue_child(watcher, parent);
}

/* Makes an unpublished child, which has yet to get its watcher's type. */
static int make_child(const char *call, mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn,
                      void *arg, mfut_future **child)
{
    struct task *task = NULL;
    int code = fn ? make_task(call, pool, arg, &task) : fail_null(call, "the function");
    if (code)
        return code;
    *child = task->producer.future;
    change_flags(*child, inherited_flags(parent), 0);
    (*child)->upstream = parent;
    (*child)->own.then = fn;
    return 0;
}

static void attach_child(mfut_future *child, mfut_future *parent, mfut_future **handle)
{
    struct dispatch_frame frame;
    struct watcher *watcher = &child->own.watcher;
    frame_enter(&frame);
    future_publish(child, handle);
    if (!future_watch_before(parent, STATE_ENDED, watcher))
        watcher->type->run(watcher, parent);
    frame_leave(&frame);
}

static int then_on(const char *call, mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn,
                   mfut_destroy_fn *skipped, void *arg, mfut_future **child)
{
    static const struct watcher_type relay = {enqueue_child, WATCHER_RELAY};
    mfut_future *made = NULL;
    clear_output(child);
    int code =
        parent ? make_child(call, pool, parent, fn, arg, &made) : fail_null(call, "the parent");
    if (code)
        return code;
    task_of(made->producer)->skipped = skipped;
    made->own.watcher.type = &relay;
    attach_child(made, parent, child);
    run_deferred_if_allowed(); /* not sooner: a callback may release the parent */
    return 0;
}

int mfut_then_on(mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn, void *arg,
                 mfut_future **child)
{
    return then_on(__func__, pool, parent, fn, NULL, arg, child);
}

int mfut_then_on_or_else(mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn,
                         mfut_destroy_fn *skipped, void *arg, mfut_future **child)
{
    return then_on(__func__, pool, parent, fn, skipped, arg, child);
}

int mfut_chain_on(mfut_pool *pool, mfut_future **f, mfut_then_fn *fn, void *arg)
{
    static const struct watcher_type relay = {enqueue_on_success, WATCHER_RELAY};
    static const struct watcher_type skipped = {mfi_skip_step, WATCHER_RELAY};
    mfut_future *parent = f ? *f : NULL;
    mfut_future *made = NULL;
    if (!parent)
        return fail_missing_future(__func__);
    int code = make_child(__func__, pool, parent, fn, arg, &made);
    if (code) {
        mfi_lose_step(parent, fn, arg);
        return code;
    }
    bool is_whole = !has_flag(made, FLAG_LOST_STEP) || mfi_mend_lost_step(parent, made);
    made->own.watcher.type = is_whole ? &relay : &skipped;
    attach_child(made, parent, f);
    mfut_release(parent);
    run_deferred_if_allowed();
    return 0;
}
