/* Ending futures, running their watchers, and freeing them, with no deep stack.
 *
 * A call that may end futures opens a dispatch frame. Futures that end inside it join its ready
 * queue, and leaving the frame works that queue off in a loop. A frame that is nested too deep
 * hands its queue to the one outside it. What needs MPI, on a thread that may not call it, goes to
 * the process's deferred queue, which the next pass of progress takes. */
#ifndef MFUT_FUTURE_DISPATCH_H
#define MFUT_FUTURE_DISPATCH_H

#include "base/eventcount.h"
#include "base/unwind.h"
#include "future/future.h"

struct ready_queue {
    mfut_future *first_future, *last_future;      /* each `last` is valid only while its */
    struct deferred_call *first_call, *last_call; /* `first` is not NULL */
};

struct dispatch_frame {
    struct dispatch_frame *outer;
    struct ready_queue ready;
    mfut_future *notifying; /* one of its callbacks is running */
    mfut_future *producing; /* its function is running */
    unsigned depth;
    bool is_polling; /* it is in an MPI call that must not start a pass of its own */
    bool has_worked; /* in a pass: an operation that is still pending has got further */
};

/* A timed wait's limit on the callbacks and calls that it starts; the rest are deferred. It does
 * not hold for what a callback sets off by calls of its own. */
struct time_limit {
    int64_t deadline;
    const struct dispatch_frame *base; /* in which the wait was called */
    bool has_started_one;              /* so that even the shortest waits get on */
};

extern THREAD_LOCAL struct dispatch_frame *mfi_frame;  /* the innermost, or NULL */
extern THREAD_LOCAL struct time_limit *mfi_time_limit; /* NULL for none */
extern atomic_bool mfi_has_deferred;

/* Notified when there is something new for the threads that drive progress. */
extern struct eventcount mfi_progress_events;

HOT_INLINE void frame_enter(struct dispatch_frame *frame)
{
    frame->outer = mfi_frame;
    frame->ready.first_future = NULL;
    frame->ready.first_call = NULL;
    frame->notifying = frame->producing = NULL;
    frame->depth = unlikely(frame->outer) ? frame->outer->depth + 1 : 1;
    frame->is_polling = frame->has_worked = false;
    mfi_frame = frame;
}

HOT_INLINE bool frame_has_work(const struct dispatch_frame *frame)
{
    return (uintptr_t)frame->ready.first_future |
           (uintptr_t)frame->ready.first_call; /* one branch */
}

/* The first works off the queue of the innermost frame. The second does unless that is too deep. */
void mfi_frame_run(struct dispatch_frame *frame);
void mfi_frame_finish(struct dispatch_frame *frame);

HOT_INLINE void frame_leave(struct dispatch_frame *frame)
{
    invariant(mfi_frame == frame);
    if (unlikely(frame_has_work(frame)))
        mfi_frame_finish(frame);
    mfi_frame = frame->outer;
}

/* Between these two, whatever callback or destructor a call would run is put off until the second.
 * So the caller can hold a mutex of its own across any mfut call that does not wait. Frames inside
 * this one find themselves too deep, and hand their queues out to it. */
HOT_INLINE void defer_begin(struct dispatch_frame *frame)
{
    frame_enter(frame);
    frame->depth += MFUT_MAX_CALLBACK_DEPTH;
}

HOT_INLINE void defer_end(struct dispatch_frame *frame)
{
    frame->depth -= MFUT_MAX_CALLBACK_DEPTH;
    frame_leave(frame);
}

/* For a frame that waits: takes over the deferred queue, and what the frames outside it cannot get
 * to meanwhile. */
void mfi_frame_take_waiting_work(struct dispatch_frame *frame);

/* Runs the callbacks that other threads have left. */
void mfi_run_deferred(void);

/* The same, if there are any, and this thread may run callbacks and is not inside one. */
HOT_INLINE void run_deferred_if_allowed(void)
{
    if (unlikely(load_relaxed(&mfi_has_deferred)) && !mfi_frame && may_run_callbacks())
        mfi_run_deferred();
}

COLD bool mfi_time_limit_allows_one_more(void);

/* Asked before each piece of the application's work. */
HOT_INLINE bool has_time_for_more(void)
{
    return likely(!mfi_time_limit) || mfi_time_limit_allows_one_more();
}

/* Whether this thread is inside a callback of f, or inside the function that produces f. */
bool mfi_inside_callback_of(const mfut_future *f);
bool mfi_inside_function_of(const mfut_future *f);

/* For calls that wait for all work of some kind, which may include the caller's. */
static inline int check_not_in_callback(const char *call)
{
    if (!mfi_frame)
        return 0;
    return fail(MFUT_ERR_STATE,
                "%s: called from a callback or a task, which it might have to wait for", call);
}

/* Runs a call as a callback runs: before returning, unless that is too deep or the wrong thread. */
void mfi_call_now(struct deferred_call *deferred);

/* Adds a call to the innermost frame, which must exist. */
void mfi_call_soon(struct deferred_call *deferred);

/* Leaves a call for the next pass. Gives false, and does nothing, if the library is stopped. */
bool mfi_defer_call(struct deferred_call *deferred);

/* Stops the library, unless the deferred queue still holds something. */
bool mfi_stop_unless_deferred(void);

void mfi_shared_dispose(struct shared_value *shared);

static inline void shared_release(struct shared_value *shared)
{
    if (counter_add(&shared->references, -1) == 0)
        mfi_shared_dispose(shared);
}

HOT_INLINE void outcome_drop(const struct outcome *outcome)
{
    if (outcome_shared(outcome))
        shared_release(outcome->shared);
}

/* Drops an outcome that no future was given. */
static inline void outcome_withdraw(const struct outcome *outcome)
{
    outcome_note_seen(outcome);
    outcome_drop(outcome);
}

/* Gives up a reference to a failure with no destructor, where no callback may run. */
COLD void mfi_failure_release_later(struct shared_value *shared);

void mfi_future_free_slow(mfut_future *f);

/* Unlocks a settled future, and frees it if nothing refers to it. */
HOT_INLINE void unlock_settled(mfut_future *f)
{
    assert_locked(&f->lock);
    invariant(load_relaxed(&f->state) == STATE_SETTLED && !f->watchers.first);
    if (f->handles || f->refs) {
        spin_unlock(&f->lock);
        return;
    }
    store_relaxed(&f->state, STATE_FREE);
    spin_unlock(&f->lock);
    tally(TALLY_FREED);
    if (unlikely(f->producer || outcome_shared(&f->outcome) || load_relaxed(&f->observer_index)))
        mfi_future_free_slow(f);
    else
        slot_free(SLAB_FUTURES, f);
}

HOT_INLINE void unlock_and_free_if_unused(mfut_future *f)
{
    if (load_relaxed(&f->state) == STATE_SETTLED)
        unlock_settled(f);
    else
        spin_unlock(&f->lock);
}

HOT_INLINE void future_unref(mfut_future *f)
{
    spin_lock(&f->lock);
    invariant(f->refs > 0);
    f->refs--;
    unlock_and_free_if_unused(f);
}

/* The same, for paths that are not hot. */
void mfi_future_unref(mfut_future *f);

HOT_INLINE void ready_add_future(struct ready_queue *ready, mfut_future *f)
{
    invariant(load_relaxed(&f->state) == STATE_ENDED);
    f->next_ready = NULL;
    if (ready->first_future)
        ready->last_future->next_ready = f;
    else
        ready->first_future = f;
    ready->last_future = f;
}

/* The releases pair with future_has_ended. */
HOT_INLINE bool end_unobserved_and_unlock(mfut_future *f)
{
    assert_locked(&f->lock);
    invariant(load_relaxed(&f->state) != STATE_FREE && !future_has_ended(f));
    bool handler_running = has_flag(f, FLAG_HANDLER_RUNNING);
    if (f->watchers.first || unlikely(handler_running)) {
        store_release(&f->state, STATE_ENDED);
        spin_unlock(&f->lock);
        return !handler_running;
    }
    store_release(&f->state, STATE_SETTLED);
    unlock_settled(f);
    tally(TALLY_SETTLED);
    return false;
}

COLD bool mfi_end_observed_and_unlock(mfut_future *f);

/* Ends a locked future whose outcome is in place, and unlocks it. Gives true if the caller now has
 * the duty to run its watchers. */
HOT_INLINE bool end_and_unlock(mfut_future *f)
{
    return is_tracing() ? mfi_end_observed_and_unlock(f) : end_unobserved_and_unlock(f);
}

/* Ends an automatic future whose outcome is in place. Its watchers run when the innermost frame,
 * which must exist, is left. */
HOT_INLINE void future_end(mfut_future *f)
{
    invariant(mfi_frame);
    spin_lock(&f->lock);
    if (end_and_unlock(f))
        ready_add_future(&mfi_frame->ready, f);
}

static inline void future_end_with(mfut_future *f, struct outcome outcome)
{
    f->outcome = outcome;
    future_end(f);
}

/* These do the duty of running the watchers of f, in a frame of its own. */
void mfi_future_notify(mfut_future *f);
void mfi_future_notify_and_unlock(mfut_future *f);

/* As end_and_unlock, and does that duty. */
HOT_INLINE void end_and_notify(mfut_future *f)
{
    if (f->watchers.first && likely(!has_flag(f, FLAG_HANDLER_RUNNING)) && !is_tracing()) {
        store_release(&f->state, STATE_ENDED);
        mfi_future_notify_and_unlock(f);
    } else if (end_and_unlock(f)) {
        mfi_future_notify(f);
    }
}

/* Attaches a watcher to a locked future, and unlocks it. If it had settled, the watcher runs. */
HOT_INLINE void watch_and_unlock(mfut_future *f, struct watcher *watcher)
{
    assert_locked(&f->lock);
    list_append(&f->watchers, &watcher->node);
    if (likely(load_relaxed(&f->state) != STATE_SETTLED)) {
        spin_unlock(&f->lock);
        return;
    }
    store_release(&f->state, STATE_ENDED);
    spin_unlock(&f->lock);
    tally(TALLY_REOPENED);
    mfi_future_notify(f);
}

#endif
