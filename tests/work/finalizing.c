/* What mfut_finalize does to timers, pools and throttles. */
#include "fixtures.h"

#include <math.h>

const struct plan plan = {
    .name = "work_finalizing", .ranks = "1", .levels = THREADED_LEVELS, .own_init = true};

struct executors {
    mfut_pool *pool;
    mfut_throttle *throttle;
    mfut_future *ended;
    int accepted; /* by try_everything */
};

static void try_everything(void *arg)
{
    struct executors *with = arg;
    mfut_pool *pool;
    mfut_throttle *throttle;
    const int codes[] = {mfut_after(0, NULL),
                         mfut_with_timeout(with->ended, 0, NULL),
                         mfut_pool_create(1, &pool),
                         mfut_submit(with->pool, give_one, NULL, NULL),
                         mfut_then_on(with->pool, with->ended, add_one, NULL, NULL),
                         mfut_throttle_create(NULL, &throttle),
                         mfut_throttle_submit(with->throttle, 0, give_one, NULL, NULL),
                         mfut_throttle_ready(with->throttle, NULL),
                         mfut_throttle_drain(with->throttle, NULL)};
    with->accepted = 0;
    for (size_t i = 0; i < COUNT(codes); i++)
        with->accepted += codes[i] != MFUT_ERR_STATE;
}

START_TEST(nothing_is_created_before_init)
{
    mfut_pool *pool;
    mfut_throttle *throttle;
    assert_fails(mfut_after(0, NULL), MFUT_ERR_STATE, "mfut_init");
    assert_fails(mfut_pool_create(1, &pool), MFUT_ERR_STATE, "mfut_init");
    assert_fails(mfut_throttle_create(NULL, &throttle), MFUT_ERR_STATE, "mfut_init");
}
END_TEST

START_TEST(nothing_starts_during_or_after_finalize_but_all_can_be_destroyed)
{
    assert_ok(mfut_init(NULL));
    struct executors with = {new_pool(1), new_throttle(1, 0, 0), ended_with(1), -1};
    mfut_future *timer = after(INFINITY);
    assert_ok(mfut_defer(timer, try_everything, &with));
    assert_ok(mfut_throttle_submit(with.throttle, 0, give_app_error, "disk full", NULL));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(with.accepted, 0);
    try_everything(&with);
    ck_assert_int_eq(with.accepted, 0);
    assert_ok(mfut_pool_destroy(with.pool));
    assert_fails(mfut_throttle_destroy(with.throttle), APP_ERROR, "disk full");
    RELEASE(timer, with.ended);
}
END_TEST

START_TEST(finalize_cancels_timers_and_deadlines)
{
    struct witness seen = {0};
    assert_ok(mfut_init(NULL));
    mfut_future *timer = after(AN_HOUR), *limited = with_timeout(timer, AN_HOUR);
    assert_ok(mfut_add_done_callback(limited, witness_callback, &seen));
    assert_ok(mfut_after(INFINITY, NULL));
    assert_ok(mfut_finalize());
    assert_cancelled(timer);
    ck_assert(seen.calls == 1 && seen.code == MFUT_ERR_CANCELLED);
    RELEASE(timer, limited);
}
END_TEST

static void open_gate(void *gate)
{
    ((struct gate *)gate)->open = true;
}

START_TEST(finalize_skips_queued_tasks_and_waits_for_a_running_one)
{
    struct gate gate = {0};
    struct witness skipped = {0}, continued = {0};
    assert_ok(mfut_init(NULL));
    mfut_pool *pool = new_pool(1);
    mfut_future *running = submitted(pool, pass_gate, &gate);
    await_flag(&gate.entered);
    mfut_future *queued = submitted(pool, give_one, &skipped);
    mfut_future *child = then_on(pool, running, add_one, &continued);
    assert_ok(mfut_defer(queued, open_gate, &gate));
    assert_ok(mfut_finalize());
    assert_int(running, 1);
    assert_cancelled(queued);
    assert_int(child, 2);
    ck_assert(skipped.calls == 0 && continued.calls == 1);
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(running, queued, child);
}
END_TEST

START_TEST(finalize_frees_a_task_that_waits_for_a_promise)
{
    assert_ok(mfut_init(NULL));
    mfut_pool *pool = new_pool(1);
    mfut_future *promise = new_promise(), *waiter = submitted(pool, wait_task, promise);
    mfut_future *next = submitted(pool, give_one, NULL);
    assert_ok(mfut_wait(next));
    assert_ok(mfut_finalize());
    assert_code(code_of(waiter), MFUT_ERR_ABANDONED);
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(promise, waiter, next);
}
END_TEST

START_TEST(finalize_empties_a_throttle_without_launching)
{
    struct witness skipped = {0};
    assert_ok(mfut_init(NULL));
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *timer = after(INFINITY), *flying = throttled(t, 1, link_task, timer);
    mfut_future *queued = throttled(t, 1, give_one, &skipped);
    mfut_future *ready = ready_of(t), *drain = drain_of(t);
    assert_ok(mfut_finalize());
    assert_cancelled(flying);
    assert_cancelled(queued);
    ck_assert(mfut_done(ready) && mfut_done(drain) && skipped.calls == 0);
    assert_load(t, 0, 0);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(timer, flying, queued, ready, drain);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, nothing_is_created_before_init);
    tcase_add_test(tests, nothing_starts_during_or_after_finalize_but_all_can_be_destroyed);
    tcase_add_test(tests, finalize_cancels_timers_and_deadlines);
    tcase_add_test(tests, finalize_skips_queued_tasks_and_waits_for_a_running_one);
    tcase_add_test(tests, finalize_frees_a_task_that_waits_for_a_promise);
    tcase_add_test(tests, finalize_empties_a_throttle_without_launching);
}
