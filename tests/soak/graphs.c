/* Promises, chains, links and collections, and how failures and cancels pass through them. */
#include "soak.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_LINKS = 48, MAX_INPUTS = 48, MAX_WORDS = 64, PLANNED_FAILURE = 7 };

static atomic_size_t live_objects;

static mfut_future *new_promise(void)
{
    mfut_future *promise;
    must(mfut_create(&promise));
    return promise;
}

static mfut_future *chain_of(mfut_future *head, size_t links)
{
    mfut_future *f = mfut_retain(head);
    for (size_t i = 0; i < links; i++)
        must(mfut_chain(&f, add_one, NULL));
    return f;
}

static void run_chains(void)
{
    uint64_t key = draw();
    size_t links = draw_size(MAX_LINKS);
    mfut_future *kept = new_promise(), *broken = new_promise(), *abandoned = new_promise();
    expect_word("a chain", chain_of(kept, links), key + links);
    expect_failure("a chain that fails", chain_of(broken, links), PLANNED_FAILURE, "as planned");
    expect_failure("an abandoned chain", chain_of(abandoned, links), MFUT_ERR_ABANDONED, "promise");
    must(set_word(kept, key));
    must(mfut_set_error(broken, PLANNED_FAILURE, "failed as planned, with %zu links", links));
    mfut_release(kept);
    mfut_release(broken);
    mfut_release(abandoned);
}

static void share_value(void)
{
    uint64_t key = draw();
    size_t count = draw_size(MAX_WORDS);
    mfut_future *source = new_promise(), *linked = new_promise(), *shield;
    must(mfut_set_from(linked, source));
    must(mfut_shield(source, &shield));
    must(mfut_cancel(shield));
    require(!mfut_cancel_requested(source));
    must(mfut_set_result_owned(source, new_words(key, count), count * sizeof key, free));
    mfut_release(source);
    expect_words("a link", linked, key, count);
    expect_failure("a cancelled shield", shield, MFUT_ERR_CANCELLED, "cancel");
}

static int sum_inputs(mfut_future *all, mfut_future *result, void *unused)
{
    (void)unused;
    mfut_future *const *inputs;
    size_t count;
    uint64_t sum = 0;
    must(mfut_inputs(all, &inputs, &count));
    for (size_t i = 0; i < count; i++)
        sum += word_of(inputs[i]);
    return set_word(result, sum);
}

static int take_index(mfut_future *any, mfut_future *result, void *unused)
{
    (void)unused;
    size_t index;
    must(mfut_get(any, &index, sizeof index));
    return set_word(result, index);
}

static void collect(void)
{
    mfut_future *inputs[MAX_INPUTS], *all, *any;
    size_t count = draw_size(MAX_INPUTS), winner = draw_below(count);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        inputs[i] = new_promise();
    must(mfut_collect_all(inputs, count, &all));
    must(mfut_collect_any(inputs, count, &any));
    must(mfut_chain(&all, sum_inputs, NULL));
    must(mfut_chain(&any, take_index, NULL));

    for (size_t i = 0; i < count; i++) {
        mfut_future *input = inputs[(winner + i) % count];
        uint64_t word = draw();
        sum += word;
        must(set_word(input, word));
        mfut_release(input);
    }
    expect_word("a collection of all", all, sum);
    expect_word("a collection of any", any, winner);
}

static void fail_when_asked(mfut_future *promise, void *unused)
{
    (void)unused;
    must(mfut_set_error(promise, PLANNED_FAILURE, "stopped by its handler"));
}

static void cancel_collection(void)
{
    mfut_future *inputs[2], *all;
    must(mfut_after(3600, &inputs[0]));
    inputs[1] = new_promise();
    must(mfut_on_cancel(inputs[1], fail_when_asked, NULL));
    must(mfut_collect_all(inputs, 2, &all));
    must(mfut_cancel(all));
    expect_failure("a cancelled collection", all, PLANNED_FAILURE, "by its handler");
    expect_failure("its timer", inputs[0], MFUT_ERR_CANCELLED, "cancel");
    expect_failure("its promise", inputs[1], PLANNED_FAILURE, "by its handler");
}

static void destroy_object(void *object)
{
    free(object);
    live_objects--;
}

static mfut_future *new_object(uint64_t word)
{
    mfut_future *f = new_promise();
    live_objects++;
    must(mfut_set_object(f, new_words(word, 1), destroy_object));
    return f;
}

static int open_object(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)unused;
    void *object;
    must(mfut_object(parent, &object));
    return set_word(result, *(uint64_t *)object);
}

static void pass_object(void)
{
    uint64_t key = draw();
    mfut_future *f = new_object(key);
    must(mfut_chain(&f, open_object, NULL));
    expect_word("an object", f, key);
}

static void start(void)
{
    run_chains();
    share_value();
    collect();
    cancel_collection();
    pass_object();
}

static void count_objects(void)
{
    count_alive("objects", live_objects);
}

static void forget_object(void)
{
    new_object(0);
}

const struct activity graphs = {.start = start, .count = count_objects, .forget = forget_object};
