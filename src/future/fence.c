#include "future/fence.h"

static struct box *fenced_box(struct box *box, size_t index)
{
    return box->kind->fence ? box : box->fences[index];
}

static mfut_future *work_behind(const struct box *box)
{
    return box->kind->fence->finished(box->owned);
}

static bool is_over_and_sound(const struct box *box)
{
    const mfut_future *work = work_behind(box);
    return future_has_ended(work) && work->outcome.code == 0;
}

/* Of an input that is itself a collection, finished fences are left out, so that a long line of
 * nested collections stays linear. */
bool mfi_fences_inherit(struct box *box, mfut_future *const futures[], size_t count)
{
    size_t most = 0;
    for (size_t i = 0; i < count; i++)
        most += is_fenced(futures[i]) ? futures[i]->outcome.box->fence_count : 0;
    if (most == 0)
        return true;
    box->fences = heap_alloc_array(0, most, sizeof(struct box *));
    for (size_t i = 0; box->fences && i < count; i++) {
        struct box *input = is_fenced(futures[i]) ? futures[i]->outcome.box : NULL;
        for (size_t j = 0; input && j < input->fence_count; j++)
            if (input->kind->fence || !is_over_and_sound(input->fences[j]))
                box->fences[box->fence_count++] = fenced_box(input, j);
    }
    return box->fences != NULL;
}

void mfi_fences_order_waiter(const mfut_future *f)
{
    for (size_t i = 0; i < f->outcome.box->fence_count; i++) {
        const struct box *box = fenced_box(f->outcome.box, i);
        box->kind->fence->order(box->owned);
    }
}

struct fence_frame mfi_fences_enter(const mfut_future *f)
{
    struct fence_frame frame = {0};
    for (size_t i = 0; i < f->outcome.box->fence_count; i++) {
        const struct box *box = fenced_box(f->outcome.box, i);
        frame.fence = box->kind->fence;
        frame.fence->enter(box->owned, &frame.state);
    }
    return frame;
}

/* The last tends to finish last, so that one wait is enough. */
mfut_future *mfi_fences_unfinished(const mfut_future *f)
{
    for (size_t i = f->outcome.box->fence_count; i-- > 0;) {
        mfut_future *work = work_behind(fenced_box(f->outcome.box, i));
        if (!future_has_ended(work))
            return work;
    }
    return NULL;
}

mfut_future *mfi_fences_failed(const mfut_future *f)
{
    for (size_t i = 0; i < f->outcome.box->fence_count; i++) {
        mfut_future *work = work_behind(fenced_box(f->outcome.box, i));
        if (future_has_ended(work) && work->outcome.code != 0)
            return work;
    }
    return NULL;
}

int mfut_ext_fetch_bytes(const mfut_future *f, mfut_future **bytes)
{
    const struct box *box = is_fenced(f) ? f->outcome.box : NULL;
    *bytes = NULL;
    return box && box->kind->fence ? box->kind->fence->fetch_bytes(box->owned, bytes) : 0;
}
