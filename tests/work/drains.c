/* Waiting for a throttle: for room, for a drain, and to destroy it. */
#include "fixtures.h"

#include <math.h>

const struct plan plan = {.name = "drains", .ranks = "1", .levels = THREADED_LEVELS};

START_TEST(an_idle_throttle_is_ready_and_drained)
{
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *ready = ready_of(t), *drain = drain_of(t);
    assert_empty(ready);
    assert_empty(drain);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(ready, drain);
}
END_TEST

START_TEST(ready_needs_an_empty_queue_and_a_free_slot_and_reserves_nothing)
{
    mfut_throttle *t = new_throttle(2, 10, 0);
    mfut_future *work[] = {new_promise(), new_promise(), new_promise()};
    assert_ok(mfut_throttle_submit(t, 10, link_task, work[0], NULL));
    assert_ok(mfut_throttle_submit(t, 1, link_task, work[1], NULL));
    assert_ok(mfut_throttle_submit(t, 1, link_task, work[2], NULL));
    mfut_future *ready = ready_of(t), *also = ready_of(t);
    assert_load(t, 1, 2);
    assert_pending(ready);
    assert_ok(set_int(work[0], 1));
    assert_load(t, 2, 0);
    assert_pending(ready);
    assert_ok(set_int(work[1], 1));
    assert_empty(ready);
    assert_empty(also);
    assert_load(t, 1, 0);
    assert_ok(set_int(work[2], 1));
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work[0], work[1], work[2], ready, also);
}
END_TEST

START_TEST(cancelling_ready_ends_it_alone)
{
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *work = new_promise(), *item = throttled(t, 0, link_task, work);
    mfut_future *ready = ready_of(t), *other = ready_of(t);
    assert_ok(mfut_cancel(ready));
    assert_cancelled(ready);
    ck_assert(!mfut_cancel_requested(item) && !mfut_done(other));
    assert_ok(set_int(work, 1));
    assert_empty(other);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work, item, ready, other);
}
END_TEST

static int launch_timer(mfut_future *result, void *unused)
{
    mfut_future *timer;
    (void)unused;
    int code = mfut_after(0, &timer);
    return code ? code : mfut_forward(result, &timer);
}

START_TEST(a_producer_that_waits_for_ready_never_queues)
{
    mfut_throttle *t = new_throttle(3, 0, 1);
    for (int i = 0; i < 50; i++) {
        mfut_future *ready = ready_of(t);
        assert_ok(mfut_wait(ready));
        mfut_release(ready);
        assert_ok(mfut_throttle_submit(t, 0, launch_timer, NULL, NULL));
    }
    ck_assert_uint_eq(stats_of(t).stalled, 0);
    assert_ok(mfut_throttle_destroy(t));
}
END_TEST

START_TEST(a_drain_waits_for_earlier_items_and_their_callbacks_but_no_later_ones)
{
    char order[4] = "";
    struct mark of_drain = {order, 'd'}, of_item = {order, 'i'};
    mfut_throttle *t = new_throttle(0, 0, 0);
    mfut_future *early = new_promise(), *late = new_promise();
    mfut_future *item = throttled(t, 0, link_task, early), *first = drain_of(t);
    mfut_future *second = drain_of(t);
    assert_ok(mfut_throttle_submit(t, 0, link_task, late, NULL));
    mfut_future *third = drain_of(t);
    assert_ok(mfut_add_done_callback(first, mark_callback, &of_drain));
    assert_pending(second);
    assert_ok(mfut_add_done_callback(item, mark_callback, &of_item));
    assert_ok(set_int(early, 1));
    ck_assert_str_eq(order, "id");
    assert_empty(second);
    assert_pending(third);
    assert_ok(set_int(late, 1));
    assert_empty(third);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(early, late, item, first, second, third);
}
END_TEST

START_TEST(a_drain_reports_the_first_real_failure_once)
{
    mfut_throttle *t = new_throttle(0, 0, 0);
    mfut_future *work[] = {after(INFINITY), new_promise(), new_promise()};
    for (size_t i = 0; i < COUNT(work); i++)
        assert_ok(mfut_throttle_submit(t, 0, link_task, work[i], NULL));
    assert_ok(mfut_cancel(work[0]));
    assert_ok(mfut_set_error(work[2], APP_ERROR, "no fuel"));
    mfut_future *first = drain_of(t), *second = drain_of(t);
    assert_pending(first);
    assert_ok(mfut_throttle_submit(t, 0, give_app_error, "no spark", NULL));
    assert_ok(mfut_set_error(work[1], OTHER_APP_ERROR, "no air"));
    mfut_future *third = drain_of(t);
    assert_failed(first, APP_ERROR, "no fuel");
    assert_empty(second);
    assert_failed(third, APP_ERROR, "no spark");
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work[0], work[1], work[2], first, second, third);
}
END_TEST

START_TEST(cancelling_a_drain_cancels_the_items_that_it_waits_for)
{
    struct witness skipped = {0};
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *timer = after(INFINITY), *flying = throttled(t, 0, link_task, timer);
    mfut_future *queued = throttled(t, 0, give_one, &skipped), *drain = drain_of(t);
    mfut_future *later = throttled(t, 0, give_one, NULL);
    assert_ok(mfut_cancel(drain));
    assert_cancelled(flying);
    assert_cancelled(queued);
    assert_empty(drain);
    assert_int(later, 1);
    ck_assert_int_eq(skipped.calls, 0);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(timer, flying, queued, drain, later);
}
END_TEST

START_TEST(destroying_drives_all_work_to_its_end_and_gives_the_first_failure)
{
    struct witness last = {0};
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *timer = after(A_MOMENT);
    assert_ok(mfut_throttle_submit(t, 0, link_task, timer, NULL));
    assert_ok(mfut_throttle_submit(t, 0, give_app_error, "disk full", NULL));
    assert_ok(mfut_throttle_submit(t, 0, give_one, &last, NULL));
    mfut_future *ready = ready_of(t);
    assert_fails(mfut_throttle_destroy(t), APP_ERROR, "disk full");
    ck_assert_int_eq(last.calls, 1);
    assert_ok(mfut_wait(ready));
    RELEASE(timer, ready);
}
END_TEST

static int destroy_throttle(void *t)
{
    return mfut_throttle_destroy(t);
}

START_TEST(another_thread_may_destroy_while_the_main_thread_drives)
{
    struct thread destroyer;
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *timer = after(A_MOMENT), *first = throttled(t, 0, link_task, timer);
    mfut_future *last = throttled(t, 0, give_app_error, "disk full");
    start_thread(&destroyer, destroy_throttle, t);
    assert_code(mfut_wait(last), APP_ERROR);
    assert_code(join_thread(&destroyer), APP_ERROR);
    RELEASE(timer, first, last);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_idle_throttle_is_ready_and_drained);
    tcase_add_test(tests, ready_needs_an_empty_queue_and_a_free_slot_and_reserves_nothing);
    tcase_add_test(tests, cancelling_ready_ends_it_alone);
    tcase_add_test(tests, a_producer_that_waits_for_ready_never_queues);
    tcase_add_test(tests, a_drain_waits_for_earlier_items_and_their_callbacks_but_no_later_ones);
    tcase_add_test(tests, a_drain_reports_the_first_real_failure_once);
    tcase_add_test(tests, cancelling_a_drain_cancels_the_items_that_it_waits_for);
    tcase_add_test(tests, destroying_drives_all_work_to_its_end_and_gives_the_first_failure);
    tcase_add_test(tests, another_thread_may_destroy_while_the_main_thread_drives);
}
