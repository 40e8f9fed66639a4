#include "future/dispatch.h"

THREAD_LOCAL struct dispatch_frame *mfi_frame;
THREAD_LOCAL struct time_limit *mfi_time_limit;
struct eventcount mfi_progress_events = EVENTCOUNT_INITIALIZER;

static spinlock deferred_lock; /* guards the deferred queue, changes to its flag, and stopping */
static struct ready_queue deferred_queue;
atomic_bool mfi_has_deferred;

static void ready_add_call(struct ready_queue *ready, struct deferred_call *deferred)
{
    deferred->next = NULL;
    if (ready->first_call)
        ready->last_call->next = deferred;
    else
        ready->first_call = deferred;
    ready->last_call = deferred;
}

static void ready_move(struct ready_queue *to, struct ready_queue *from)
{
    if (from->first_future) {
        *(to->first_future ? &to->last_future->next_ready : &to->first_future) = from->first_future;
        to->last_future = from->last_future;
        from->first_future = NULL;
    }
    if (from->first_call) {
        *(to->first_call ? &to->last_call->next : &to->first_call) = from->first_call;
        to->last_call = from->last_call;
        from->first_call = NULL;
    }
}

static bool defer(struct ready_queue *work)
{
    spin_lock(&deferred_lock);
    bool open = current_phase() != PHASE_STOPPED;
    bool first = open && !load_relaxed(&mfi_has_deferred);
    if (open)
        ready_move(&deferred_queue, work);
    if (first)
        atomic_store(&mfi_has_deferred, true);
    spin_unlock(&deferred_lock);
    if (first)
        eventcount_notify(&mfi_progress_events);
    return open;
}

bool mfi_defer_call(struct deferred_call *deferred)
{
    struct ready_queue work = {0};
    ready_add_call(&work, deferred);
    return defer(&work);
}

bool mfi_stop_unless_deferred(void)
{
    spin_lock(&deferred_lock);
    bool empty = !load_relaxed(&mfi_has_deferred);
    if (empty) {
        store_relaxed(&mfi_runtime.callbacks_confined, false);
        atomic_store(&mfi_runtime.phase, PHASE_STOPPED);
    }
    spin_unlock(&deferred_lock);
    return empty;
}

bool mfi_time_limit_allows_one_more(void)
{
    struct time_limit *limit = mfi_time_limit;
    for (const struct dispatch_frame *frame = mfi_frame; frame != limit->base; frame = frame->outer)
        if (frame->notifying || frame->producing)
            return true;
    bool is_first = !limit->has_started_one;
    limit->has_started_one = true;
    return is_first || clock_now() < limit->deadline || current_phase() == PHASE_STOPPED;
}

/* For a callback that may not run now, and is all that `work` holds. On a thread that may run
 * callbacks the cause is a time limit, so the rest of the frame's queue follows in one piece. */
static bool put_off(struct dispatch_frame *frame, struct ready_queue *work)
{
    if (!defer(work))
        return false;
    if (may_run_callbacks() && frame_has_work(frame))
        defer(&frame->ready);
    return true;
}

static struct watcher *watcher_at(struct node *node)
{
    return container_of(node, struct watcher, node);
}

/* Taken relays are chained by `next` and count as unlisted, so that
 * mfi_future_unwatch leaves them alone. */
static struct node *take_relays(mfut_future *f)
{
    assert_locked(&f->lock);
    if (has_flag(f, FLAG_RELAYS_TAKEN)) /* so that many nested waits search the list once */
        return NULL;
    change_flags(f, FLAG_RELAYS_TAKEN, 0);
    struct node *relays = NULL;
    struct node **end = &relays;
    for (struct node *node = f->watchers.first, *next; node; node = next) {
        next = list_next(&f->watchers, node);
        if (watcher_at(node)->type->class == WATCHER_RELAY) {
            list_remove(&f->watchers, node);
            *end = node;
            end = &node->next;
        }
    }
    *end = NULL;
    return relays;
}

static void run_taken(mfut_future *f, struct node *relays)
{
    while (relays) {
        struct watcher *watcher = watcher_at(relays);
        relays = relays->next;
        watcher->type->run(watcher, f);
    }
}

/* f is deferred before its relays run, so that its callbacks come before those of whatever the
 * relays end. Only relays get a reference: the thread that is woken may take this one's CPU, and
 * the value would outlive its last handle for that long. */
static NOINLINE void put_off_and_unlock(struct dispatch_frame *frame, mfut_future *f)
{
    struct node *relays = take_relays(f);
    struct ready_queue work = {0};
    f->refs += relays != NULL;
    spin_unlock(&f->lock);
    ready_add_future(&work, f);
    if (!put_off(frame, &work))
        ready_add_future(&frame->ready, f);
    if (!relays)
        return;
    run_taken(f, relays);
    mfi_future_unref(f);
}

HOT_INLINE void run_watchers_and_unlock(struct dispatch_frame *frame, mfut_future *f)
{
    assert_locked(&f->lock);
    invariant(load_relaxed(&f->state) == STATE_ENDED);
    while (f->watchers.first) {
        struct watcher *watcher = watcher_at(f->watchers.first);
        if (unlikely(!may_run_callbacks() || mfi_time_limit) &&
            watcher->type->class == WATCHER_CALLBACK &&
            !(may_run_callbacks() && has_time_for_more())) {
            put_off_and_unlock(frame, f);
            return;
        }
        list_remove(&f->watchers, &watcher->node);
        spin_unlock(&f->lock);
        frame->notifying = f;
        watcher->type->run(watcher, f);
        frame->notifying = NULL;
        spin_lock(&f->lock);
    }
    store_release(&f->state, STATE_SETTLED);
    unlock_settled(f);
    tally(TALLY_SETTLED);
}

static void run_call(struct dispatch_frame *frame, struct deferred_call *deferred)
{
    if (deferred->is_callback && !(may_run_callbacks() && has_time_for_more())) {
        struct ready_queue work = {0};
        ready_add_call(&work, deferred);
        if (put_off(frame, &work))
            return;
    }
    deferred->run(deferred);
}

void mfi_frame_run(struct dispatch_frame *frame)
{
    invariant(mfi_frame == frame);
    for (struct ready_queue *ready = &frame->ready; frame_has_work(frame);) {
        mfut_future *f = ready->first_future;
        struct deferred_call *deferred = ready->first_call;
        if (unlikely(deferred) && (!f || deferred->frees_memory)) {
            ready->first_call = deferred->next;
            run_call(frame, deferred);
        } else {
            ready->first_future = f->next_ready;
            spin_lock(&f->lock);
            run_watchers_and_unlock(frame, f);
        }
    }
}

void mfi_frame_finish(struct dispatch_frame *frame)
{
    if (likely(frame->depth <= MFUT_MAX_CALLBACK_DEPTH))
        mfi_frame_run(frame);
    else
        ready_move(&frame->outer->ready, &frame->ready);
}

void mfi_future_notify_and_unlock(mfut_future *f)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    if (likely(frame.depth <= MFUT_MAX_CALLBACK_DEPTH)) {
        run_watchers_and_unlock(&frame, f);
    } else {
        spin_unlock(&f->lock);
        ready_add_future(&frame.ready, f);
    }
    frame_leave(&frame);
}

void mfi_future_notify(mfut_future *f)
{
    spin_lock(&f->lock);
    mfi_future_notify_and_unlock(f);
}

/* Whoever ends a future that still has an upstream keeps that alive meanwhile. */
bool mfi_end_observed_and_unlock(mfut_future *f)
{
    const mfut_future *upstream = f->upstream;
    struct producer *producer = f->producer;
    f->refs++;
    bool notifies = end_unobserved_and_unlock(f);
    mfi_observer->ended(f, upstream, producer);
    mfi_future_unref(f);
    return notifies;
}

static void take_deferred(struct dispatch_frame *frame)
{
    spin_lock(&deferred_lock);
    ready_move(&frame->ready, &deferred_queue);
    store_relaxed(&mfi_has_deferred, false);
    spin_unlock(&deferred_lock);
}

/* The relays of a future whose callback is waiting run now, ahead of its other watchers. */
void mfi_frame_take_waiting_work(struct dispatch_frame *frame)
{
    for (struct dispatch_frame *outer = frame->outer; outer; outer = outer->outer) {
        mfut_future *f = outer->notifying;
        ready_move(&frame->ready, &outer->ready);
        if (!f)
            continue;
        spin_lock(&f->lock);
        struct node *relays = future_has_ended(f) ? take_relays(f) : NULL;
        spin_unlock(&f->lock);
        run_taken(f, relays);
    }
    if (load_relaxed(&mfi_has_deferred))
        take_deferred(frame);
}

void mfi_run_deferred(void)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    take_deferred(&frame);
    frame_leave(&frame);
}

bool mfi_inside_callback_of(const mfut_future *f)
{
    for (const struct dispatch_frame *frame = mfi_frame; frame; frame = frame->outer)
        if (frame->notifying == f)
            return future_has_ended(f); /* a cancel handler runs before that */
    return false;
}

bool mfi_inside_function_of(const mfut_future *f)
{
    for (const struct dispatch_frame *frame = mfi_frame; frame; frame = frame->outer)
        if (frame->producing == f)
            return true;
    return false;
}

void mfi_call_soon(struct deferred_call *deferred)
{
    ready_add_call(&mfi_frame->ready, deferred);
}

void mfi_call_now(struct deferred_call *deferred)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    ready_add_call(&frame.ready, deferred);
    frame_leave(&frame);
}

static void free_shared(struct shared_value *shared)
{
    struct shared_value *error_object = shared->error_object;
    free(shared->name);
    free(shared->lent_from);
    free(shared);
    if (unlikely(error_object))
        shared_release(error_object);
}

static bool is_unseen_failure(const struct shared_value *shared)
{
    return shared->failure && !load_relaxed(&shared->seen);
}

static void destroy_shared(struct deferred_call *deferred)
{
    struct shared_value *shared = container_of(deferred, struct shared_value, disposal);
    if (shared->destroy)
        NO_UNWIND("a destructor", shared->destroy(shared->owned));
    else if (is_unseen_failure(shared))
        mfi_observer->failure_unseen(shared);
    free_shared(shared);
}

/* For a value whose last reference has gone: tells whether it needs its disposal to run. */
static bool prepare_disposal(struct shared_value *shared)
{
    if (unlikely(shared->failure))
        mfi_observer->failure_dropped(shared);
    shared->disposal =
        (struct deferred_call){.run = destroy_shared,
                               .is_callback = !shared->kind || !shared->kind->is_internal,
                               .frees_memory = true};
    return shared->destroy || shared->error_object || is_unseen_failure(shared);
}

void mfi_shared_dispose(struct shared_value *shared)
{
    if (prepare_disposal(shared))
        mfi_call_now(&shared->disposal);
    else
        free_shared(shared);
}

/* Once the library has stopped, all failures have been reported. */
void mfi_failure_release_later(struct shared_value *shared)
{
    if (counter_add(&shared->references, -1) == 0 &&
        !(prepare_disposal(shared) && mfi_defer_call(&shared->disposal)))
        free_shared(shared);
}

void mfi_future_free_slow(mfut_future *f)
{
    struct shared_value *shared = outcome_shared(&f->outcome);
    struct producer *producer = f->producer;
    if (unlikely(load_relaxed(&f->observer_index) || has_flag(f, FLAG_CLOSING_MET)))
        mfi_observer->freed(f);
    slot_free(SLAB_FUTURES, f);
    if (producer)
        producer->type->dispose(producer);
    if (shared)
        shared_release(shared);
}

void mfi_future_unref(mfut_future *f)
{
    future_unref(f);
}
