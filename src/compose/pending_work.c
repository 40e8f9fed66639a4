#include "compose/pending_work.h"

static struct shared_value *part_of(struct shared_value *shared, size_t index)
{
    return shared->kind->pending_work ? shared : shared->pending[index];
}

static mfut_future *work_behind(const struct shared_value *shared)
{
    return shared->kind->pending_work->finished(shared->owned);
}

static bool is_over_and_sound(const struct shared_value *shared)
{
    const mfut_future *work = work_behind(shared);
    return future_has_ended(work) && work->outcome.code == 0;
}

/* Of an input that is itself a collection, finished work is left out, so that a long line of
 * nested collections stays linear. */
bool mfi_pending_work_inherit(struct shared_value *shared, mfut_future *const futures[],
                              size_t count)
{
    size_t most = 0;
    for (size_t i = 0; i < count; i++)
        most += has_pending_work(futures[i]) ? futures[i]->outcome.shared->pending_count : 0;
    if (most == 0)
        return true;
    shared->pending = heap_alloc_array(0, most, sizeof(struct shared_value *));
    for (size_t i = 0; shared->pending && i < count; i++) {
        struct shared_value *input =
            has_pending_work(futures[i]) ? futures[i]->outcome.shared : NULL;
        for (size_t j = 0; input && j < input->pending_count; j++)
            if (input->kind->pending_work || !is_over_and_sound(input->pending[j]))
                shared->pending[shared->pending_count++] = part_of(input, j);
    }
    return shared->pending != NULL;
}

void mfi_pending_work_order_waiter(const mfut_future *f)
{
    for (size_t i = 0; i < f->outcome.shared->pending_count; i++) {
        const struct shared_value *shared = part_of(f->outcome.shared, i);
        shared->kind->pending_work->order(shared->owned);
    }
}

struct pending_work_guard mfi_pending_work_enter(const mfut_future *f)
{
    struct pending_work_guard guard = {0};
    for (size_t i = 0; i < f->outcome.shared->pending_count; i++) {
        const struct shared_value *shared = part_of(f->outcome.shared, i);
        guard.pending_work = shared->kind->pending_work;
        guard.pending_work->enter(shared->owned, &guard.state);
    }
    return guard;
}

/* The last tends to finish last, so that one wait is enough. */
mfut_future *mfi_pending_work_unfinished(const mfut_future *f)
{
    for (size_t i = f->outcome.shared->pending_count; i-- > 0;) {
        mfut_future *work = work_behind(part_of(f->outcome.shared, i));
        if (!future_has_ended(work))
            return work;
    }
    return NULL;
}

mfut_future *mfi_pending_work_failed(const mfut_future *f)
{
    for (size_t i = 0; i < f->outcome.shared->pending_count; i++) {
        mfut_future *work = work_behind(part_of(f->outcome.shared, i));
        if (future_has_ended(work) && work->outcome.code != 0)
            return work;
    }
    return NULL;
}

int mfi_pending_work_fetch_bytes(const mfut_future *f, mfut_future **bytes)
{
    const struct shared_value *shared = has_pending_work(f) ? f->outcome.shared : NULL;
    *bytes = NULL;
    return shared && shared->kind->pending_work
               ? shared->kind->pending_work->fetch_bytes(shared->owned, bytes)
               : 0;
}
