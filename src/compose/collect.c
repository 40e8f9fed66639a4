#include "compose/collect.h"

#include "compose/pending_work.h"
#include "future/cancel.h"
#include "future/read.h"

#include <stdio.h>

#define NO_WINNER SIZE_MAX

struct entry {
    struct watcher watcher;
    struct collection *collection;
};

/* The payload of a shared value, which becomes the collected future's value. The future refers to
 * the shared value twice, as its producer and as its outcome; for `any`, so does each attached
 * entry. */
struct collection {
    struct producer producer;
    struct shared_value *shared;
    _Atomic size_t awaited; /* inputs, or a winner, and one for the call that attaches entries */
    _Atomic size_t winner;
    size_t winner_value;
    atomic_bool any_failed, any_pending_work; /* published by `awaited` */
    bool needs_all;
    size_t count;
    mfut_future **inputs; /* each with a reference; they lie behind the entries */
    struct entry entries[];
};

static const struct value_kind collection_kind = {
    .name = "a collection", .has_bytes = true, .is_internal = true};

/* A long list of futures does not fit in the cache. */
HOT_INLINE void fetch_ahead(const struct collection *collection, size_t index)
{
    enum { DISTANCE = 8 };
    if (index + DISTANCE >= collection->count)
        return;
    const mfut_future *input = collection->inputs[index + DISTANCE];
    __builtin_prefetch(input, 1);
    __builtin_prefetch(&input->producer, 1);
}

/* Whoever has looked at the failure of an `all` has dealt with those of all its inputs. */
static void release_inputs(void *pointer)
{
    struct collection *collection = pointer;
    bool seen = load_relaxed(&collection->shared->seen) && collection->needs_all;
    free(collection->shared->pending);
    for (size_t i = 0; seen && i < collection->count; i++)
        outcome_note_seen(&collection->inputs[i]->outcome);
    for (size_t i = 0; i < collection->count; i++) {
        fetch_ahead(collection, i);
        future_unref(collection->inputs[i]);
    }
}

static struct collection *failed_all_of(const mfut_future *f)
{
    struct collection *collection = mfi_owned_of(f, &collection_kind);
    return collection && collection->needs_all && f->outcome.code ? collection : NULL;
}

/* A shared value's `disposal` is unused while the shared value is held, and links the stack of
 * those to visit. */
void mfi_note_inputs_seen(mfut_future *f)
{
    struct collection *collection = failed_all_of(f);
    if (!collection || !load_relaxed(&collection->shared->seen))
        return;
    collection->shared->disposal.next = NULL;
    for (struct deferred_call *stack = &collection->shared->disposal; stack;) {
        collection = container_of(stack, struct shared_value, disposal)->owned;
        stack = stack->next;
        for (size_t i = 0; i < collection->count; i++) {
            struct collection *inner = failed_all_of(collection->inputs[i]);
            if (inner && !load_relaxed(&inner->shared->seen)) {
                inner->shared->disposal.next = stack;
                stack = &inner->shared->disposal;
            }
            outcome_note_seen(&collection->inputs[i]->outcome);
        }
    }
}

static void cancel_inputs(struct producer *producer)
{
    struct collection *collection = container_of(producer, struct collection, producer);
    for (size_t i = 0; i < collection->count; i++)
        mfi_cancel(collection->inputs[i]);
}

static void release_shared(struct producer *producer)
{
    shared_release(container_of(producer, struct collection, producer)->shared);
}

static mfut_future *const *list_inputs(struct producer *producer, size_t *count)
{
    struct collection *collection = container_of(producer, struct collection, producer);
    *count = collection->count;
    return collection->inputs;
}

static void describe_collection(const struct producer *producer, struct description *description)
{
    size_t count = ((const struct collection *)producer)->count;
    (void)snprintf(description->detail, sizeof description->detail, " of %zu", count);
}

static const struct producer_type all_type = {.kind = "collect_all",
                                              .describe = describe_collection,
                                              .cancel = cancel_inputs,
                                              .dispose = release_shared,
                                              .inputs = list_inputs,
                                              .needs_all_inputs = true,
                                              .is_passive = true};
static const struct producer_type any_type = {.kind = "collect_any",
                                              .describe = describe_collection,
                                              .cancel = cancel_inputs,
                                              .dispose = release_shared,
                                              .inputs = list_inputs,
                                              .is_passive = true};

static int check_inputs(const char *call, mfut_future *const futures[], size_t count)
{
    if (count && !futures)
        return fail_null(call, "the list of futures");
    for (size_t i = 0; i < count; i++)
        if (unlikely(!futures[i]))
            return fail(MFUT_ERR_ARG, "%s: future %zu of %zu is NULL", call, i, count);
    return check_running(call);
}

/* Makes a collection and its unpublished future. The caller takes references to the inputs. */
static struct collection *make_collection(const struct producer_type *type,
                                          mfut_future *const futures[], size_t count)
{
    size_t each = sizeof(struct entry) + sizeof(mfut_future *);
    mfut_future *f = count < SIZE_MAX / 2 / each ? future_alloc(0) : NULL;
    struct shared_value *shared =
        f ? mfi_shared_create(sizeof(struct collection) + count * each) : NULL;
    if (!shared) {
        future_discard(f);
        return NULL;
    }
    struct collection *collection = (void *)shared->payload;
    *collection = (struct collection){
        .shared = shared, .winner = NO_WINNER, .needs_all = type->needs_all_inputs, .count = count};
    collection->inputs = (void *)&collection->entries[count];
    if (count)
        memcpy(collection->inputs, futures, count * sizeof(mfut_future *));
    future_set_producer(f, &collection->producer, type);

    store_relaxed(&shared->references, 2);
    shared->kind = &collection_kind;
    shared->size = 0;
    shared->owned = collection;
    shared->destroy = release_inputs;
    return collection;
}

/* Takes a reference to an input, and watches it unless it has ended. */
HOT_INLINE bool attach_entry(struct collection *collection, size_t index,
                             const struct watcher_type *type)
{
    mfut_future *input = collection->inputs[index];
    struct entry *entry = &collection->entries[index];
    fetch_ahead(collection, index);
    *entry = (struct entry){.watcher.type = type, .collection = collection};
    spin_lock(&input->lock);
    input->refs++;
    if (unlikely(inherited_flags(input))) /* no other thread can see the collection's future yet */
        change_flags(collection->producer.future, inherited_flags(input), 0);
    bool pending = !future_has_ended(input);
    if (pending)
        list_append(&input->watchers, &entry->watcher.node);
    spin_unlock(&input->lock);
    return pending;
}

static const struct outcome *first_failure(const struct collection *collection)
{
    const struct outcome *cancelled = NULL;
    for (size_t i = 0; i < collection->count; i++) {
        const struct outcome *outcome = &collection->inputs[i]->outcome;
        if (outcome->code != 0 && outcome->code != MFUT_ERR_CANCELLED)
            return outcome;
        if (outcome->code != 0 && !cancelled)
            cancelled = outcome;
    }
    return cancelled;
}

/* Ends the future with the shared value, which inherits the pending work of `count` inputs from
 * `first`. */
static void end_with_shared(struct collection *collection, int code, size_t first, size_t count)
{
    struct shared_value *shared = collection->shared;
    if (!mfi_pending_work_inherit(shared, collection->inputs + first, count) && code == 0) {
        code = MFUT_ERR_NOMEM;
        shared->data = "out of memory for the events of a collection's inputs";
    }
    future_end_with(collection->producer.future, outcome_of_shared(code, shared));
}

static void end_all(struct collection *collection)
{
    const struct outcome *failure =
        load_relaxed(&collection->any_failed) ? first_failure(collection) : NULL;
    if (failure) {
        collection->shared->data = mfi_outcome_message(failure);
        mfi_inherit_error_object(collection->shared, failure);
    }
    end_with_shared(collection, failure ? failure->code : 0, 0,
                    load_relaxed(&collection->any_pending_work) ? collection->count : 0);
}

HOT_INLINE void note_outcome(struct collection *collection, const mfut_future *input)
{
    if (unlikely(input->outcome.code))
        store_relaxed(&collection->any_failed, true);
    if (has_pending_work(input))
        store_relaxed(&collection->any_pending_work, true);
}

static void count_input(struct watcher *watcher, mfut_future *input)
{
    struct collection *collection = container_of(watcher, struct entry, watcher)->collection;
    note_outcome(collection, input);
    if (counter_add(&collection->awaited, -1) == 0)
        end_all(collection);
}

/* Publishes the future, and gives up the caller's share of `awaited`. */
static void finish_attaching(struct collection *collection, size_t share,
                             void (*end)(struct collection *), mfut_future **handle)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    future_publish(collection->producer.future, handle);
    if (counter_add(&collection->awaited, -(ptrdiff_t)share) == 0)
        end(collection);
    frame_leave(&frame);
}

/* The output may be one of the inputs' own places, so it is cleared last. */
static int refuse(int code, mfut_future **handle)
{
    clear_output(handle);
    return code;
}

int mfut_collect_all(mfut_future *const futures[], size_t count, mfut_future **all)
{
    static const struct watcher_type type = {count_input, WATCHER_RELAY};
    int code = check_inputs(__func__, futures, count);
    if (code)
        return refuse(code, all);
    struct collection *collection = make_collection(&all_type, futures, count);
    if (!collection)
        return refuse(fail_nomem(__func__), all);

    store_relaxed(&collection->awaited, count + 1);
    size_t share = 1;
    for (size_t i = 0; i < count; i++)
        if (!attach_entry(collection, i, &type)) {
            note_outcome(collection, collection->inputs[i]);
            share++;
        }
    finish_attaching(collection, share, end_all, all);
    return 0;
}

static void end_any(struct collection *collection)
{
    struct shared_value *shared = collection->shared;
    ptrdiff_t detached = 0;
    for (size_t i = 0; i < collection->count; i++)
        detached += mfi_future_unwatch(collection->inputs[i], &collection->entries[i].watcher);
    counter_add(&shared->references, -detached);

    collection->winner_value = atomic_load(&collection->winner);
    shared->data = &collection->winner_value;
    shared->size = sizeof collection->winner_value;
    end_with_shared(collection, 0, collection->winner_value, 1);
}

static void offer_winner(struct watcher *watcher, mfut_future *input)
{
    (void)input;
    struct entry *entry = container_of(watcher, struct entry, watcher);
    struct collection *collection = entry->collection;
    size_t none = NO_WINNER;
    if (atomic_compare_exchange_strong(&collection->winner, &none,
                                       (size_t)(entry - collection->entries)) &&
        counter_add(&collection->awaited, -1) == 0)
        end_any(collection);
    shared_release(collection->shared);
}

int mfut_collect_any(mfut_future *const futures[], size_t count, mfut_future **any)
{
    static const struct watcher_type type = {offer_winner, WATCHER_RELAY};
    int code =
        count ? check_inputs(__func__, futures, count)
              : fail(MFUT_ERR_ARG, "%s: the list is empty, so nothing could ever end it", __func__);
    if (code)
        return refuse(code, any);
    struct collection *collection = make_collection(&any_type, futures, count);
    if (!collection)
        return refuse(fail_nomem(__func__), any);

    store_relaxed(&collection->awaited, 2);
    counter_add(&collection->shared->references, (ptrdiff_t)count);
    for (size_t i = 0; i < count; i++)
        if (!attach_entry(collection, i, &type))
            offer_winner(&collection->entries[i].watcher, collection->inputs[i]);
    finish_attaching(collection, 1, end_any, any);
    return 0;
}

int mfut_inputs(const mfut_future *collected, mfut_future *const **futures, size_t *count)
{
    int code = check_ended("mfut_inputs", collected);
    const struct collection *collection = code ? NULL : mfi_owned_of(collected, &collection_kind);
    if (futures)
        *futures = collection ? collection->inputs : NULL;
    if (count)
        *count = collection ? collection->count : 0;
    if (code || collection)
        return code;
    return fail(MFUT_ERR_TYPE,
                "%s: the future is no collection; give one from mfut_collect_all or "
                "mfut_collect_any",
                __func__);
}
