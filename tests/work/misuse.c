/* Wrong calls give a code and a message, and change nothing. */
#include "fixtures.h"

#include <math.h>

const struct plan plan = {.name = "work_misuse", .ranks = "1", .levels = THREADED_LEVELS};

#define assert_refused(out, call, cause)                                                           \
    do {                                                                                           \
        (out) = stale_pointer();                                                                   \
        assert_fails(call, MFUT_ERR_ARG, cause);                                                   \
        ck_assert_ptr_null(out);                                                                   \
    } while (0)

START_TEST(times_must_not_be_negative_or_nan)
{
    const double times[] = {-1e-9, -INFINITY, NAN};
    mfut_future *source = new_promise(), *f;
    for (size_t i = 0; i < COUNT(times); i++) {
        assert_refused(f, mfut_after(times[i], &f), "mfut_after");
        assert_refused(f, mfut_with_timeout(source, times[i], &f), "mfut_with_timeout");
    }
    assert_refused(f, mfut_with_timeout(NULL, 1, &f), "source");
    ck_assert(live_futures() == 1 && !mfut_cancel_requested(source));
    mfut_release(source);
}
END_TEST

START_TEST(pools_refuse_bad_arguments)
{
    mfut_pool *pool;
    mfut_future *parent = ended_with(1), *f;
    assert_refused(pool, mfut_pool_create(-3, &pool), "-3 threads");
    assert_fails(mfut_pool_create(1, NULL), MFUT_ERR_ARG, "mfut_pool_create");
    assert_fails(mfut_pool_destroy(NULL), MFUT_ERR_ARG, "mfut_pool_destroy");
    pool = new_pool(1);
    assert_refused(f, mfut_submit(NULL, give_one, NULL, &f), "the pool");
    assert_refused(f, mfut_submit(pool, NULL, NULL, &f), "the function");
    assert_refused(f, mfut_then_on(NULL, parent, add_one, NULL, &f), "the pool");
    assert_refused(f, mfut_then_on(pool, NULL, add_one, NULL, &f), "the parent");
    assert_refused(f, mfut_then_on(pool, parent, NULL, NULL, &f), "the function");
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(parent);
}
END_TEST

START_TEST(throttles_refuse_bad_arguments)
{
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *f;
    mfut_throttle_stats stats = {0};
    assert_fails(mfut_throttle_create(NULL, NULL), MFUT_ERR_ARG, "mfut_throttle_create");
    assert_fails(mfut_throttle_destroy(NULL), MFUT_ERR_ARG, "the throttle");
    assert_refused(f, mfut_throttle_submit(NULL, 0, give_one, NULL, &f), "the throttle");
    assert_refused(f, mfut_throttle_submit(t, 0, NULL, NULL, &f), "launch");
    assert_refused(f, mfut_throttle_ready(NULL, &f), "the throttle");
    assert_refused(f, mfut_throttle_drain(NULL, &f), "the throttle");
    assert_fails(mfut_throttle_get_stats(NULL, &stats), MFUT_ERR_ARG, "the throttle");
    assert_fails(mfut_throttle_get_stats(t, NULL), MFUT_ERR_ARG, "stats");
    assert_fails(mfut_throttle_get_stats(t, &stats), MFUT_ERR_ARG, "struct_size");
    ck_assert_uint_eq(stats_of(t).submitted, 0);
    assert_ok(mfut_throttle_destroy(t));
}
END_TEST

START_TEST(options_need_a_size_and_no_unknown_field)
{
    struct {
        mfut_throttle_options known;
        size_t unknown;
    } options = {.unknown = 1};
    const size_t sizes[] = {0, sizeof options.known - 1, SIZE_MAX, sizeof options};
    mfut_throttle *t;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        options.known.struct_size = sizes[i];
        assert_refused(t, mfut_throttle_create(&options.known, &t), "struct_size");
    }
    options.unknown = 0;
    assert_ok(mfut_throttle_create(&options.known, &t));
    assert_ok(mfut_throttle_destroy(t));
}
END_TEST

START_TEST(shorter_structs_are_read_and_written_only_as_far_as_they_go)
{
    mfut_throttle_options options = {offsetof(mfut_throttle_options, max_queued), 1, 0, 1};
    mfut_throttle_stats stats = {offsetof(mfut_throttle_stats, queued), .queued = 99};
    mfut_throttle *t;
    mfut_future *work = new_promise();
    assert_ok(mfut_throttle_create(&options, &t));
    for (int i = 0; i < 3; i++)
        assert_ok(mfut_throttle_submit(t, 0, link_task, work, NULL));
    assert_ok(mfut_throttle_get_stats(t, &stats));
    ck_assert(stats.inflight == 1 && stats.queued == 99);
    assert_ok(set_int(work, 1));
    assert_ok(mfut_throttle_destroy(t));
    mfut_release(work);
}
END_TEST

struct targets {
    mfut_pool *pool;
    mfut_throttle *throttle;
};

/* Gives how many of the three calls were refused. */
static int try_to_destroy(mfut_future *result, void *arg)
{
    struct targets *targets = arg;
    return set_int(result, (mfut_pool_destroy(targets->pool) == MFUT_ERR_STATE) +
                               (mfut_throttle_destroy(targets->throttle) == MFUT_ERR_STATE) +
                               (mfut_finalize() == MFUT_ERR_STATE));
}

static int try_to_destroy_later(mfut_future *parent, mfut_future *result, void *targets)
{
    (void)parent;
    return try_to_destroy(result, targets);
}

START_TEST(nothing_is_destroyed_from_a_task_a_launch_or_a_callback)
{
    struct targets targets = {new_pool(1), new_throttle(1, 0, 0)};
    mfut_future *timer = after(0);
    mfut_future *tries[] = {submitted(targets.pool, try_to_destroy, &targets),
                            throttled(targets.throttle, 0, try_to_destroy, &targets),
                            then(timer, try_to_destroy_later, &targets)};
    assert_ok(mfut_wait_all(tries, COUNT(tries)));
    for (size_t i = 0; i < COUNT(tries); i++)
        assert_int(tries[i], 3);
    assert_ok(mfut_throttle_destroy(targets.throttle));
    assert_ok(mfut_pool_destroy(targets.pool));
    RELEASE(timer, tries[0], tries[1], tries[2]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, times_must_not_be_negative_or_nan);
    tcase_add_test(tests, pools_refuse_bad_arguments);
    tcase_add_test(tests, throttles_refuse_bad_arguments);
    tcase_add_test(tests, options_need_a_size_and_no_unknown_field);
    tcase_add_test(tests, shorter_structs_are_read_and_written_only_as_far_as_they_go);
    tcase_add_test(tests, nothing_is_destroyed_from_a_task_a_launch_or_a_callback);
}
