/* What a throttle admits, and when. */
#include "fixtures.h"

#include <math.h>
#include <sched.h>

const struct plan plan = {.name = "throttles", .ranks = "1", .levels = THREADED_LEVELS};

START_TEST(a_launch_runs_at_once_if_there_is_room)
{
    struct witness ran = {0};
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *f = throttled(t, 0, give_one, &ran);
    ck_assert(ran_once_here(&ran));
    assert_int(f, 1);
    assert_load(t, 0, 0);
    assert_ok(mfut_throttle_destroy(t));
    mfut_release(f);
}
END_TEST

START_TEST(by_default_32_are_in_flight_and_the_rest_is_unlimited)
{
    mfut_throttle *throttles[] = {NULL, new_throttle(0, 0, 0), new_throttle(MFUT_UNLIMITED, 0, 0)};
    assert_ok(mfut_throttle_create(NULL, &throttles[0]));
    for (size_t i = 0; i < COUNT(throttles); i++) {
        mfut_future *work = new_promise();
        for (int item = 0; item < 100; item++)
            assert_ok(mfut_throttle_submit(throttles[i], SIZE_MAX / 128, link_task, work, NULL));
        assert_load(throttles[i], i < 2 ? 32 : 100, i < 2 ? 68 : 0);
        assert_ok(set_int(work, 1));
        assert_ok(mfut_throttle_destroy(throttles[i]));
        mfut_release(work);
    }
}
END_TEST

START_TEST(each_ending_admits_one_more_however_it_ends)
{
    mfut_throttle *t = new_throttle(2, 0, 0);
    mfut_future *work[] = {new_promise(), new_promise(), after(INFINITY), new_promise(),
                           new_promise()};
    mfut_future *items[COUNT(work)];
    for (size_t i = 0; i < COUNT(work); i++)
        items[i] = throttled(t, 0, link_task, work[i]);
    assert_load(t, 2, 3);
    assert_ok(set_int(work[1], 1));
    assert_load(t, 2, 2);
    assert_ok(mfut_cancel(items[2]));
    assert_cancelled(work[2]);
    assert_load(t, 2, 1);
    assert_ok(mfut_set_error(work[0], APP_ERROR, "no fuel"));
    assert_failed(items[0], APP_ERROR, "no fuel");
    assert_load(t, 2, 0);
    release_all(work, COUNT(work));
    assert_code(code_of(items[4]), MFUT_ERR_ABANDONED);
    assert_load(t, 0, 0);
    assert_fails(mfut_throttle_destroy(t), APP_ERROR, "no fuel");
    release_all(items, COUNT(items));
}
END_TEST

START_TEST(a_cancelled_item_keeps_its_slot_until_its_work_ends)
{
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *work = new_promise(), *item = throttled(t, 5, link_task, work);
    mfut_future *next = throttled(t, 0, give_one, NULL);
    assert_ok(mfut_cancel(item));
    ck_assert(mfut_cancel_requested(work));
    assert_load(t, 1, 1);
    assert_ok(set_int(work, 2));
    assert_int(item, 2);
    assert_int(next, 1);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work, item, next);
}
END_TEST

START_TEST(launches_keep_their_order_and_a_cancelled_one_is_skipped)
{
    for (size_t cancelled = 0; cancelled < 3; cancelled++) {
        char order[8] = "";
        struct mark marks[] = {{order, 'a'}, {order, 'b'}, {order, 'c'}};
        struct witness freed = {0};
        mfut_throttle *t = new_throttle(1, 0, 0);
        mfut_future *work = new_promise(), *items[COUNT(marks)];
        assert_ok(mfut_throttle_submit(t, 0, link_task, work, NULL));
        for (size_t i = 0; i < COUNT(marks); i++)
            items[i] = throttled(t, 0, mark_task, &marks[i]);
        assert_ok(mfut_defer(items[cancelled], witness_destroy, &freed));
        assert_ok(mfut_cancel(items[cancelled]));
        assert_cancelled(items[cancelled]);
        ck_assert(ran_once_here(&freed));
        assert_load(t, 1, 2);
        assert_ok(set_int(work, 1));
        ck_assert_str_eq(order, ((const char *[]){"bc", "ac", "ab"})[cancelled]);
        assert_ok(mfut_throttle_destroy(t));
        RELEASE(work, items[0], items[1], items[2]);
    }
}
END_TEST

START_TEST(bytes_bound_the_flight_and_small_work_does_not_overtake)
{
    mfut_throttle *t = new_throttle(0, 100, 0);
    mfut_future *work = new_promise();
    assert_ok(mfut_throttle_submit(t, 60, link_task, work, NULL));
    mfut_future *large = throttled(t, 41, give_one, NULL),
                *small = throttled(t, 40, give_one, NULL);
    assert_load(t, 1, 2);
    assert_ok(mfut_cancel(large));
    assert_int(small, 1);
    ck_assert(stats_of(t).bytes == 60 && stats_of(t).peak_bytes == 100);
    assert_ok(set_int(work, 1));
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work, large, small);
}
END_TEST

START_TEST(work_larger_than_max_bytes_runs_alone)
{
    const size_t sizes[] = {101, SIZE_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        mfut_throttle *t = new_throttle(0, 100, 0);
        mfut_future *small = new_promise(), *huge = new_promise();
        assert_ok(mfut_throttle_submit(t, 1, link_task, small, NULL));
        assert_ok(mfut_throttle_submit(t, sizes[i], link_task, huge, NULL));
        assert_ok(mfut_throttle_submit(t, 0, give_one, NULL, NULL));
        assert_load(t, 1, 2);
        assert_ok(set_int(small, 1));
        assert_load(t, 1, 1);
        ck_assert_uint_eq(stats_of(t).bytes, sizes[i]);
        assert_ok(set_int(huge, 1));
        ck_assert(stats_of(t).bytes == 0 && stats_of(t).peak_inflight == 1);
        assert_ok(mfut_throttle_destroy(t));
        RELEASE(small, huge);
    }
}
END_TEST

START_TEST(a_full_queue_refuses_and_changes_nothing)
{
    struct witness refused = {0};
    mfut_throttle *t = new_throttle(1, 0, 2);
    mfut_future *work = new_promise(), *f = stale_pointer();
    mfut_future *items[] = {throttled(t, 0, link_task, work), throttled(t, 0, give_one, NULL),
                            throttled(t, 0, give_one, NULL)};
    size_t alive = live_futures();
    assert_fails(mfut_throttle_submit(t, 0, give_one, &refused, &f), MFUT_ERR_LIMIT, "max_queued");
    ck_assert(!f && live_futures() == alive && stats_of(t).submitted == 3);
    assert_ok(mfut_cancel(items[1]));
    f = throttled(t, 0, give_one, NULL);
    assert_ok(set_int(work, 1));
    assert_int(f, 1);
    assert_ok(mfut_throttle_destroy(t));
    ck_assert_int_eq(refused.calls, 0);
    RELEASE(work, f, items[0], items[1], items[2]);
}
END_TEST

START_TEST(statistics_count_the_flight_the_queue_and_the_waiting)
{
    mfut_throttle *t = new_throttle(2, 0, 0);
    mfut_future *work = new_promise();
    for (size_t bytes = 1; bytes <= 5; bytes++) {
        assert_ok(mfut_throttle_submit(t, bytes, link_task, work, NULL));
        ck_assert(bytes > 2 || stats_of(t).wait_seconds == 0);
    }
    assert_code(mfut_wait_for(work, A_MOMENT), MFUT_ERR_PENDING);
    mfut_throttle_stats busy = stats_of(t);
    ck_assert(busy.inflight == 2 && busy.bytes == 3 && busy.queued == 3);
    ck_assert_double_ge(busy.wait_seconds, 3 * A_MOMENT);
    assert_ok(set_int(work, 1));
    mfut_throttle_stats idle = stats_of(t);
    ck_assert(idle.inflight == 0 && idle.bytes == 0 && idle.queued == 0);
    ck_assert(idle.peak_inflight == 2 && idle.peak_bytes == 9 && idle.peak_queued == 3);
    ck_assert(idle.submitted == 5 && idle.stalled == 3);
    ck_assert_double_ge(idle.wait_seconds, busy.wait_seconds);
    ck_assert_double_eq(stats_of(t).wait_seconds, idle.wait_seconds);
    assert_ok(mfut_throttle_destroy(t));
    mfut_release(work);
}
END_TEST

struct submission {
    mfut_throttle *throttle;
    struct witness ran;
    mfut_future *f;
};

static int submit_one(void *arg)
{
    struct submission *submission = arg;
    return mfut_throttle_submit(submission->throttle, 0, give_one, &submission->ran,
                                &submission->f);
}

START_TEST(a_launch_runs_only_where_mpi_may_be_called)
{
    struct submission submission = {.throttle = new_throttle(1, 0, 0)};
    assert_ok(on_other_thread(submit_one, &submission));
    ck_assert_int_eq(submission.ran.calls, thread_level == MPI_THREAD_MULTIPLE);
    assert_ok(mfut_wait(submission.f));
    ck_assert(ran_once_here(&submission.ran) == (thread_level != MPI_THREAD_MULTIPLE));
    assert_ok(mfut_throttle_destroy(submission.throttle));
    mfut_release(submission.f);
}
END_TEST

static void cancel_other(mfut_future *f, void *other)
{
    (void)f;
    mfut_cancel(other);
}

START_TEST(an_item_cancelled_between_its_grant_and_its_launch_gives_the_slot_back)
{
    struct witness ran = {0};
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *work = new_promise(), *first = throttled(t, 0, link_task, work);
    mfut_future *second = throttled(t, 0, give_one, &ran), *third = throttled(t, 0, give_one, NULL);
    assert_ok(mfut_add_done_callback(first, cancel_other, second));
    assert_ok(set_int(work, 1));
    assert_cancelled(second);
    assert_int(third, 1);
    ck_assert_int_eq(ran.calls, 0);
    assert_load(t, 0, 0);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work, first, second, third);
}
END_TEST

static int submit_and_wait(mfut_future *result, void *submission)
{
    (void)result;
    int code = submit_one(submission);
    return code ? code : mfut_wait(((struct submission *)submission)->f);
}

static int submit_and_wait_later(mfut_future *parent, mfut_future *result, void *submission)
{
    (void)parent;
    return submit_and_wait(result, submission);
}

START_TEST(an_items_callback_may_submit_at_the_limit_and_wait)
{
    struct submission submission = {.throttle = new_throttle(1, 0, 0)};
    mfut_future *work = new_promise(), *first = throttled(submission.throttle, 0, link_task, work);
    mfut_future *second = throttled(submission.throttle, 0, give_one, NULL);
    mfut_future *child = then(first, submit_and_wait_later, &submission);
    assert_ok(set_int(work, 1));
    assert_empty(child);
    assert_int(submission.f, 1);
    assert_ok(mfut_throttle_destroy(submission.throttle));
    RELEASE(work, first, second, child, submission.f);
}
END_TEST

START_TEST(a_launch_may_submit_into_a_free_slot_and_wait)
{
    struct submission submission = {.throttle = new_throttle(2, 0, 0)};
    mfut_future *outer = throttled(submission.throttle, 0, submit_and_wait, &submission);
    assert_empty(outer);
    assert_int(submission.f, 1);
    assert_ok(mfut_throttle_destroy(submission.throttle));
    RELEASE(outer, submission.f);
}
END_TEST

enum { SUBMITTERS = 3, ITEMS_EACH = 2000 };

static struct {
    mfut_throttle *throttle;
    atomic_int inside, overlaps;
    int turns[SUBMITTERS][ITEMS_EACH]; /* this and the next: only launches touch them */
    int launches;
} race;

static int take_turn(mfut_future *result, void *turn)
{
    (void)result;
    race.overlaps += race.inside++;
    *(int *)turn = ++race.launches;
    if (race.launches % 256 == 0)
        sched_yield();
    race.inside--;
    return 0;
}

static int submit_turns(void *turns)
{
    int code = 0;
    for (int i = 0; i < ITEMS_EACH; i++)
        code |= mfut_throttle_submit(race.throttle, 1, take_turn, (int *)turns + i, NULL);
    return code;
}

START_TEST(launches_from_many_threads_run_one_at_a_time_and_in_order)
{
    struct thread threads[SUBMITTERS];
    race.throttle = new_throttle(4, 0, 0);
    for (int i = 1; i < SUBMITTERS; i++)
        start_thread(&threads[i], submit_turns, race.turns[i]);
    assert_ok(submit_turns(race.turns[0]));
    for (int i = 1; i < SUBMITTERS; i++)
        assert_ok(join_thread(&threads[i]));
    assert_ok(mfut_throttle_destroy(race.throttle));
    int overtaken = 0;
    for (int i = 0; i < SUBMITTERS; i++)
        for (int item = 1; item < ITEMS_EACH; item++)
            overtaken += race.turns[i][item] < race.turns[i][item - 1];
    ck_assert(overtaken == 0 && race.overlaps == 0 && race.launches == SUBMITTERS * ITEMS_EACH);
}
END_TEST

static int count_refusals(void *throttle)
{
    int refusals = 0;
    for (int i = 0; i < (SANITIZED ? 5000 : 100000); i++)
        refusals += mfut_throttle_submit(throttle, 0, give_one, NULL, NULL) != 0;
    return refusals;
}

START_TEST(racing_submissions_that_need_not_wait_are_never_refused)
{
    struct thread other;
    mfut_throttle *t = new_throttle(MFUT_UNLIMITED, 0, 1);
    start_thread(&other, count_refusals, t);
    int refusals = count_refusals(t);
    refusals += join_thread(&other);
    assert_ok(mfut_throttle_destroy(t));
    ck_assert_int_eq(refusals, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_launch_runs_at_once_if_there_is_room);
    tcase_add_test(tests, by_default_32_are_in_flight_and_the_rest_is_unlimited);
    tcase_add_test(tests, each_ending_admits_one_more_however_it_ends);
    tcase_add_test(tests, a_cancelled_item_keeps_its_slot_until_its_work_ends);
    tcase_add_test(tests, launches_keep_their_order_and_a_cancelled_one_is_skipped);
    tcase_add_test(tests, bytes_bound_the_flight_and_small_work_does_not_overtake);
    tcase_add_test(tests, work_larger_than_max_bytes_runs_alone);
    tcase_add_test(tests, a_full_queue_refuses_and_changes_nothing);
    tcase_add_test(tests, statistics_count_the_flight_the_queue_and_the_waiting);
    tcase_add_test(tests, a_launch_runs_only_where_mpi_may_be_called);
    tcase_add_test(tests, an_item_cancelled_between_its_grant_and_its_launch_gives_the_slot_back);
    tcase_add_test(tests, an_items_callback_may_submit_at_the_limit_and_wait);
    tcase_add_test(tests, a_launch_may_submit_into_a_free_slot_and_wait);
    tcase_add_test(tests, launches_from_many_threads_run_one_at_a_time_and_in_order);
    tcase_add_test(tests, racing_submissions_that_need_not_wait_are_never_refused);
}
