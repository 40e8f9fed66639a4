/* Values whose future has ended while work behind them, such as a device's, is still running. The
 * core only calls their hooks. A collection's box lists the fenced boxes of its inputs. */
#ifndef MFUT_FUTURE_FENCE_H
#define MFUT_FUTURE_FENCE_H

#include "future/future.h"

HOT_INLINE bool is_fenced(const mfut_future *f)
{
    return unlikely(outcome_box(&f->outcome)) && f->outcome.box->fence_count > 0;
}

/* Gives a collection's box the fences of some ended futures. False if there is no memory. */
bool mfi_fences_inherit(struct box *box, mfut_future *const futures[], size_t count);

/* The rest are for an ended future that is fenced. */

/* For a thread that has waited for f. */
void mfi_fences_order_waiter(const mfut_future *f);

/* Around a callback of f. The second takes what the first gave. */
struct fence_frame {
    const mfut_ext_fence *fence;
    void *state;
};
struct fence_frame mfi_fences_enter(const mfut_future *f);

/* Borrowed futures of the work behind f: one that has not ended, or one that failed; or NULL. */
mfut_future *mfi_fences_unfinished(const mfut_future *f);
mfut_future *mfi_fences_failed(const mfut_future *f);

HOT_INLINE struct fence_frame fences_enter(const mfut_future *f)
{
    return f && is_fenced(f) ? mfi_fences_enter(f) : (struct fence_frame){0};
}

HOT_INLINE void fences_leave(struct fence_frame frame)
{
    if (unlikely(frame.fence))
        frame.fence->leave(frame.state);
}

#endif
