/* Requests to cancel, and their way up the graph. The first two functions need a frame, and a
 * reference to f; producers hear of the request when the frame is left. */
#ifndef MFUT_FUTURE_CANCEL_H
#define MFUT_FUTURE_CANCEL_H

#include "future/dispatch.h"

void mfi_cancel(mfut_future *f);

/* Passes on a request that f already has. */
void mfi_cancel_upstream(mfut_future *f);

/* Ends a linked future with `outcome`, unless its source's ending is already on the way. Needs a
 * frame, and a reference to f. */
void mfi_link_break(mfut_future *f, struct outcome outcome);

/* Finalizing's request, for a locked, pending future that has had none. It goes no further than f.
 * Needs a frame. */
void mfi_ask_to_end(mfut_future *f);

/* Whether f has a request to cancel that its producer acts on. Finalizing's does not take accepted
 * work out of its queue, nor pass through a collection. */
static inline bool producer_hears_cancel(const mfut_future *f)
{
    if (!has_flag(f, FLAG_CANCEL_REQUESTED) || !f->producer || !f->producer->type->cancel)
        return false;
    const struct producer_type *type = f->producer->type;
    return program_cancelled(f) || has_flag(f, FLAG_PROMISE) ||
           !(type->is_accepted || type->is_passive);
}

/* Publishing a future whose producer is then put where its cancel function looks for it:
 *
 *     start_future(&starting, f, handle);
 *     ...
 *     finish_starting(&starting);
 *
 * In between there is a frame and a reference to f. mfut_finalize may cancel f before the producer
 * is in place, so the cancel function is then called again, and must bear that. */
struct starting {
    struct dispatch_frame frame;
    mfut_future *future;
};

static inline void start_future(struct starting *starting, mfut_future *f, mfut_future **handle)
{
    starting->future = f;
    frame_enter(&starting->frame);
    f->refs++;
    future_publish(f, handle);
}

static inline void finish_starting(struct starting *starting)
{
    mfut_future *f = starting->future;
    if (unlikely(producer_hears_cancel(f)))
        f->producer->type->cancel(f->producer);
    mfi_future_unref(f);
    frame_leave(&starting->frame);
}

#endif
