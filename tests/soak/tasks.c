/* Work on a pool, directly and through a throttle. */
#include "soak.h"

#include <stdlib.h>

enum { MAX_ITEMS = 8, MAX_INFLIGHT = 3, MAX_BYTES = 1000, PLANNED_FAILURE = 8 };

static mfut_pool *pool;
static mfut_throttle *throttle;

static void open_pool(void)
{
    mfut_throttle_options options = {
        .struct_size = sizeof options, .max_inflight = MAX_INFLIGHT, .max_bytes = MAX_BYTES};
    must(mfut_pool_create(2, &pool));
    must(mfut_throttle_create(&options, &throttle));
}

static int square(mfut_future *result, void *arg)
{
    uint64_t word = *(uint64_t *)arg;
    return set_word(result, word * word);
}

static int wait_for_square(mfut_future *result, void *word)
{
    mfut_future *inner;
    must(mfut_submit(pool, square, word, &inner));
    must(mfut_wait(inner));
    return mfut_forward(result, &inner);
}

static int fail(mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_error(result, PLANNED_FAILURE, "the task failed as planned");
}

static void run_tasks(void)
{
    static uint64_t word;
    mfut_future *task, *f;
    word = draw();
    must(mfut_submit(pool, draw_below(2) ? square : wait_for_square, &word, &task));
    must(mfut_then_on(pool, task, add_one, NULL, &f));
    mfut_release(task);
    must(mfut_chain(&f, add_one, NULL));
    expect_word("a chain across a pool", f, word * word + 2);

    must(mfut_submit(pool, fail, NULL, &f));
    expect_failure("a task that fails", f, PLANNED_FAILURE, "as planned");
}

static int square_if_not_cancelled(mfut_future *task, mfut_future *result, void *word)
{
    bool was_skipped = mfut_value(task, NULL, NULL) == MFUT_ERR_CANCELLED;
    return was_skipped ? square(result, word) : set_word(result, word_of(task));
}

/* The cancel races with the pool's threads, and either may win. */
static void cancel_task(void)
{
    static uint64_t word;
    mfut_future *task, *f;
    word = draw();
    must(mfut_submit(pool, square, &word, &task));
    must(mfut_cancel(task));
    must(mfut_then(task, square_if_not_cancelled, &word, &f));
    mfut_release(task);
    expect_word("a task that was asked to cancel", f, word * word);
}

static int launch_square(mfut_future *result, void *word)
{
    mfut_future *task;
    must(mfut_submit(pool, square, word, &task));
    return mfut_forward(result, &task);
}

static void run_throttled(void)
{
    mfut_future *f;
    for (size_t left = draw_size(MAX_ITEMS); left > 0; left--) {
        uint64_t key = draw(), *word = new_words(key, 1);
        must(mfut_throttle_submit(throttle, draw_below(MAX_BYTES), launch_square, word, &f));
        must(mfut_defer(f, free, word));
        expect_word("a throttled task", f, key * key);
    }
    must(mfut_throttle_ready(throttle, &f));
    expect_empty("a throttle's readiness", f);
    must(mfut_throttle_drain(throttle, &f));
    expect_empty("a throttle's drain", f);
}

static void start(void)
{
    run_tasks();
    cancel_task();
    run_throttled();
}

static void count_items(void)
{
    mfut_throttle_stats stats = {.struct_size = sizeof stats};
    must(mfut_throttle_get_stats(throttle, &stats));
    require(stats.peak_inflight <= MAX_INFLIGHT && stats.peak_bytes <= MAX_BYTES);
    count_alive("throttled items", stats.inflight + stats.queued);
    count_alive("throttled bytes", stats.bytes);
}

static void close_pool(void)
{
    must(mfut_throttle_destroy(throttle));
    must(mfut_pool_destroy(pool));
}

const struct activity tasks = {
    .open = open_pool, .start = start, .count = count_items, .close = close_pool};
