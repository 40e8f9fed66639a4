/* mfut_after and mfut_with_timeout. */
#include "fixtures.h"

#include <float.h>
#include <math.h>
#include <sched.h>

const struct plan plan = {.name = "timers", .ranks = "1", .levels = THREADED_LEVELS};

START_TEST(a_timer_ends_empty_and_not_before_its_time)
{
    double start = seconds_now();
    mfut_future *f = after(A_MOMENT);
    assert_ok(mfut_wait(f));
    ck_assert_double_ge(seconds_now() - start, A_MOMENT);
    assert_empty(f);
    mfut_release(f);
}
END_TEST

START_TEST(a_timer_ends_in_the_first_progress_after_its_time)
{
    if (mfut_driven_by() & MFUT_DRIVEN_BY_THREAD)
        return;
    struct witness seen = {0};
    mfut_future *f = after(0);
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    assert_pending(f);
    assert_ok(mfut_progress());
    ck_assert(ran_once_here(&seen));
    mfut_release(f);
}
END_TEST

START_TEST(mpi_wait_drives_a_timer)
{
    double start = seconds_now();
    mfut_future *f = after(A_MOMENT);
    MPI_Request request;
    assert_ok(mfut_into_request(&f, &request));
    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    ck_assert_double_ge(seconds_now() - start, A_MOMENT);
}
END_TEST

START_TEST(a_distant_timer_holds_up_no_other_and_is_cancelled_at_once)
{
    const double times[] = {AN_HOUR, 2.9e9, 1e18, DBL_MAX, INFINITY};
    for (size_t i = 0; i < COUNT(times); i++) {
        struct witness seen = {0};
        mfut_future *distant = after(times[i]), *near = after(0);
        assert_ok(mfut_add_done_callback(distant, witness_callback, &seen));
        assert_ok(mfut_wait(near));
        assert_pending(distant);
        assert_ok(mfut_cancel(distant));
        ck_assert(ran_once_here(&seen) && seen.code == MFUT_ERR_CANCELLED);
        RELEASE(distant, near);
    }
}
END_TEST

struct alarm {
    double earliest, latest; /* bounds on its deadline */
    double rang;
    mfut_future *f;
};

static void note_time(mfut_future *f, void *alarm)
{
    (void)f;
    ((struct alarm *)alarm)->rang = seconds_now();
}

START_TEST(many_timers_ring_in_order_although_some_are_cancelled)
{
    static struct alarm alarms[600];
    uint64_t random = test_seed();
    int code = 0;
    for (struct alarm *alarm = alarms; alarm < alarms + COUNT(alarms); alarm++) {
        double delay = (double)(next_random(&random) % 3000) * 1e-5;
        alarm->earliest = seconds_now() + delay;
        code |= mfut_after(delay, &alarm->f);
        alarm->latest = seconds_now() + delay;
        code |= mfut_add_done_callback(alarm->f, note_time, alarm);
    }
    for (size_t i = 0; i < COUNT(alarms); i += 3)
        code |= mfut_cancel(alarms[i].f);
    for (size_t i = 0; i < COUNT(alarms); i++) {
        int outcome = mfut_wait(alarms[i].f);
        code |= i % 3 ? outcome : 0;
        mfut_release(alarms[i].f);
    }
    ck_assert_int_eq(code, 0);

    size_t early = 0, overtaken = 0;
    for (size_t i = 0; i < COUNT(alarms); i++) {
        early += i % 3 && alarms[i].rang < alarms[i].earliest;
        for (size_t j = 0; j < COUNT(alarms); j++)
            overtaken += i % 3 && j % 3 && alarms[i].latest < alarms[j].earliest &&
                         alarms[i].rang > alarms[j].rang;
    }
    ck_assert_uint_eq(early, 0);
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_THREAD))
        ck_assert_uint_eq(overtaken, 0);
}
END_TEST

static int tick(mfut_future *parent, mfut_future *result, void *ticks)
{
    (void)parent;
    ++*(atomic_int *)ticks;
    mfut_future *next;
    if (mfut_cancel_requested(result))
        return MFUT_ERR_CANCELLED;
    int code = mfut_after(0, &next);
    if (!code)
        code = mfut_chain(&next, tick, ticks);
    return code ? code : mfut_forward(result, &next);
}

START_TEST(a_timer_that_sets_the_next_does_not_keep_progress_from_returning)
{
    atomic_int ticks = 0;
    mfut_future *f = after(0);
    assert_ok(mfut_chain(&f, tick, &ticks));
    while (ticks < 10)
        assert_ok(mfut_progress());
    assert_ok(mfut_cancel(f));
    assert_code(mfut_wait(f), MFUT_ERR_CANCELLED);
    mfut_release(f);
}
END_TEST

START_TEST(a_met_deadline_passes_the_outcome_on_and_leaves_nothing)
{
    mfut_future *good = new_promise(), *bad = new_promise(), *ended = ended_with(3);
    mfut_future *limited[] = {with_timeout(good, AN_HOUR), with_timeout(bad, INFINITY),
                              with_timeout(ended, 0)};
    assert_ok(set_int(good, 2));
    assert_ok(mfut_set_error(bad, APP_ERROR, "no fuel"));
    assert_int(limited[0], 2);
    assert_failed(limited[1], APP_ERROR, "no fuel");
    assert_int(limited[2], 3);
    RELEASE(good, bad, ended, limited[0], limited[1], limited[2]);
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_THREAD))
        ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(a_missed_deadline_cancels_the_receive_and_reports_a_timeout)
{
    int buffer;
    mfut_future *receive;
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    double start = seconds_now();
    mfut_future *child = then(receive, add_one, NULL), *f = with_timeout(child, A_MOMENT);
    assert_fails(mfut_wait(f), MFUT_ERR_TIMEOUT, "0.01 seconds");
    ck_assert_double_ge(seconds_now() - start, A_MOMENT);
    assert_cancelled(receive);
    assert_cancelled(child);
    RELEASE(receive, child, f);
}
END_TEST

START_TEST(a_deadline_waits_for_work_that_cannot_be_stopped)
{
    mfut_future *good = new_promise(), *bad = new_promise();
    mfut_future *late = with_timeout(good, 0), *failing = with_timeout(bad, 0);
    while (!mfut_cancel_requested(good) || !mfut_cancel_requested(bad))
        mfut_progress();
    assert_pending(late);
    assert_ok(set_int(good, 4));
    assert_ok(mfut_set_error(bad, APP_ERROR, "no fuel"));
    assert_int(late, 4);
    assert_failed(failing, APP_ERROR, "no fuel");
    RELEASE(good, bad, late, failing);
}
END_TEST

START_TEST(a_shield_lets_a_deadline_walk_away)
{
    mfut_future *work = new_promise(), *shield = shield_of(work), *f = with_timeout(shield, 0);
    assert_code(mfut_wait(f), MFUT_ERR_TIMEOUT);
    ck_assert(!mfut_done(work) && !mfut_cancel_requested(work));
    RELEASE(work, shield, f);
}
END_TEST

START_TEST(another_cancellation_is_no_timeout)
{
    mfut_future *first = after(INFINITY), *second = after(INFINITY);
    mfut_future *through = with_timeout(first, AN_HOUR), *beside = with_timeout(second, AN_HOUR);
    assert_ok(mfut_cancel(through));
    assert_ok(mfut_cancel(second));
    assert_cancelled(first);
    assert_cancelled(through);
    assert_cancelled(beside);
    RELEASE(first, second, through, beside);
}
END_TEST

START_TEST(the_earlier_of_nested_deadlines_decides)
{
    for (int inner_first = 0; inner_first < 2; inner_first++) {
        mfut_future *work = after(INFINITY), *inner = with_timeout(work, inner_first ? 0 : AN_HOUR);
        mfut_future *outer = with_timeout(inner, inner_first ? AN_HOUR : 0);
        assert_code(mfut_wait(outer), MFUT_ERR_TIMEOUT);
        ck_assert_int_eq(code_of(inner), inner_first ? MFUT_ERR_TIMEOUT : MFUT_ERR_CANCELLED);
        RELEASE(work, inner, outer);
    }
}
END_TEST

START_TEST(a_deadline_does_not_keep_a_promise_from_being_abandoned)
{
    mfut_future *promise = new_promise(), *f = with_timeout(promise, AN_HOUR);
    mfut_release(promise);
    assert_code(code_of(f), MFUT_ERR_ABANDONED);
    mfut_release(f);
}
END_TEST

/* Gives how many rounds ended in a way that no order of events explains. */
static int race_deadlines(void *unused)
{
    (void)unused;
    int wrong = 0;
    for (int round = 0; round < 500; round++) {
        mfut_future *timer = NULL, *f = NULL;
        wrong += mfut_after(1e-6 * (round % 3), &timer) != 0;
        wrong += mfut_with_timeout(timer, 1e-6 * (round % 2), &f) != 0;
        if (round % 5 == 0)
            mfut_cancel(f);
        int code = mfut_wait(f);
        wrong += code_of(timer) == 0
                     ? code != 0
                     : code != MFUT_ERR_TIMEOUT && (round % 5 || code != MFUT_ERR_CANCELLED);
        RELEASE(timer, f);
    }
    return wrong;
}

START_TEST(other_threads_set_and_cancel_timers_while_the_main_thread_drives)
{
    struct thread threads[3];
    for (size_t i = 0; i < COUNT(threads); i++)
        start_thread(&threads[i], race_deadlines, NULL);
    for (size_t i = 0; i < COUNT(threads); i++) {
        while (!threads[i].finished) {
            mfut_progress();
            sched_yield();
        }
        ck_assert_int_eq(join_thread(&threads[i]), 0);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_timer_ends_empty_and_not_before_its_time);
    tcase_add_test(tests, a_timer_ends_in_the_first_progress_after_its_time);
    tcase_add_test(tests, mpi_wait_drives_a_timer);
    tcase_add_test(tests, a_distant_timer_holds_up_no_other_and_is_cancelled_at_once);
    tcase_add_test(tests, many_timers_ring_in_order_although_some_are_cancelled);
    tcase_add_test(tests, a_timer_that_sets_the_next_does_not_keep_progress_from_returning);
    tcase_add_test(tests, a_met_deadline_passes_the_outcome_on_and_leaves_nothing);
    tcase_add_test(tests, a_missed_deadline_cancels_the_receive_and_reports_a_timeout);
    tcase_add_test(tests, a_deadline_waits_for_work_that_cannot_be_stopped);
    tcase_add_test(tests, a_shield_lets_a_deadline_walk_away);
    tcase_add_test(tests, another_cancellation_is_no_timeout);
    tcase_add_test(tests, the_earlier_of_nested_deadlines_decides);
    tcase_add_test(tests, a_deadline_does_not_keep_a_promise_from_being_abandoned);
    tcase_add_test(tests, other_threads_set_and_cancel_timers_while_the_main_thread_drives);
}
