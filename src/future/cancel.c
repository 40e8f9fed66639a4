#include "future/cancel.h"

#include "future/walk.h"

static void tell_producer(struct deferred_call *deferred)
{
    struct producer *producer = container_of(deferred, struct producer, cancellation);
    mfut_future *f = producer->future;
    producer->type->cancel(producer);
    mfi_future_unref(f);
}

static void schedule_cancellation(mfut_future *f)
{
    assert_locked(&f->lock);
    struct producer *producer = f->producer;
    f->refs++;
    producer->cancellation = (struct deferred_call){
        .run = tell_producer, .is_callback = producer->type->cancel_is_callback};
    mfi_call_soon(&producer->cancellation);
}

/* Gives false if the request stops here, because it is too late or has passed before. */
static bool mark(mfut_future *f)
{
    spin_lock(&f->lock);
    bool news = !future_has_ended(f) && !program_cancelled(f);
    if (news) {
        bool told = producer_hears_cancel(f);
        change_flags(f, FLAG_CANCEL_REQUESTED, FLAG_CLOSING_ASKED);
        if (!told && producer_hears_cancel(f))
            schedule_cancellation(f);
    }
    spin_unlock(&f->lock);
    return news;
}

void mfi_ask_to_end(mfut_future *f)
{
    change_flags(f, FLAG_CANCEL_REQUESTED | FLAG_CLOSING_ASKED, 0);
    if (producer_hears_cancel(f))
        schedule_cancellation(f);
}

void mfi_link_break(mfut_future *f, struct outcome outcome)
{
    mfut_future *source = mfi_future_ref_upstream(f);
    if (!source)
        return;
    if (mfi_future_unwatch(source, &f->own.watcher))
        future_end_with(f, outcome);
    mfi_future_unref(source);
}

/* The next future that the request goes to, with a reference to it, or NULL. */
static mfut_future *pass_on(mfut_future *f)
{
    if (!has_flag(f, FLAG_SHIELD))
        return mfi_future_ref_upstream(f);
    mfi_link_break(f, outcome_cancelled());
    return NULL;
}

void mfi_cancel_upstream(mfut_future *f)
{
    mfut_future *step = pass_on(f);
    while (step) {
        mfut_future *next = mark(step) ? pass_on(step) : NULL;
        mfi_future_unref(step);
        step = next;
    }
}

void mfi_cancel(mfut_future *f)
{
    if (mark(f))
        mfi_cancel_upstream(f);
}

int mfut_cancel(mfut_future *f)
{
    if (!f)
        return fail_null(__func__, "the future");
    struct dispatch_frame frame;
    frame_enter(&frame);
    mfi_cancel(f);
    frame_leave(&frame);
    return 0;
}

bool mfut_cancel_requested(const mfut_future *f)
{
    return f && (load_acquire(&f->flags) & FLAG_CANCEL_REQUESTED);
}

struct handler {
    struct producer producer;
    mfut_callback_fn *fn;
    void *arg;
};
FITS_IN_CELL(struct handler);

static void run_handler(struct producer *producer)
{
    struct handler *handler = container_of(producer, struct handler, producer);
    mfut_future *promise = producer->future;
    spin_lock(&promise->lock);
    bool pending = !future_has_ended(promise);
    if (pending)
        change_flags(promise, FLAG_HANDLER_RUNNING, 0);
    spin_unlock(&promise->lock);
    if (!pending)
        return;

    mfi_frame->notifying = promise;
    NO_UNWIND("a cancel handler", handler->fn(promise, handler->arg));
    mfi_frame->notifying = NULL;

    spin_lock(&promise->lock);
    change_flags(promise, 0, FLAG_HANDLER_RUNNING);
    if (future_has_ended(promise))
        ready_add_future(&mfi_frame->ready, promise);
    spin_unlock(&promise->lock);
}

static const struct producer_type handler_type = {.cancel = run_handler,
                                                  .dispose = mfi_producer_free,
                                                  .cancel_is_callback = true,
                                                  .is_passive = true};

/* Under the lock: why a pending future can have no handler, or 0. */
static int refusal_of_handler(const mfut_future *f)
{
    if (!has_flag(f, FLAG_PROMISE))
        return MFUT_ERR_STATE;
    return f->producer ? MFUT_ERR_ALREADY_SET : 0;
}

int mfut_on_cancel(mfut_future *promise, mfut_callback_fn *fn, void *arg)
{
    if (!promise || !fn)
        return fail_null(__func__, promise ? "the handler" : "the promise");
    struct handler *handler = cell_alloc();
    if (!handler)
        return fail_nomem(__func__);
    handler->fn = fn;
    handler->arg = arg;

    struct dispatch_frame frame;
    frame_enter(&frame);
    spin_lock(&promise->lock);
    bool pending = !future_has_ended(promise);
    int code = pending ? refusal_of_handler(promise) : 0;
    if (pending && !code) {
        future_set_producer(promise, &handler->producer, &handler_type);
        if (has_flag(promise, FLAG_CANCEL_REQUESTED))
            schedule_cancellation(promise);
    }
    spin_unlock(&promise->lock);
    frame_leave(&frame);

    if (!pending || code)
        cell_free(handler);
    if (!code)
        return 0;
    return fail(code, "%s: %s", __func__,
                code == MFUT_ERR_STATE ? "the future is no promise; other work can look at "
                                         "mfut_cancel_requested"
                                       : "the promise already has a handler");
}
