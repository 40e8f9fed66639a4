/* What mfut_finalize does to timers, pools and throttles. */
#include "fixtures.h"

#include <math.h>
#include <sched.h>

const struct plan plan = {
    .name = "work_finalizing", .ranks = "1", .levels = THREADED_LEVELS, .own_init = true};

static struct reports reports;

static void start_collecting(void)
{
    collect_reports(&reports);
    assert_ok(mfut_init(NULL));
}

static int finalize_and_count_reports(void)
{
    assert_ok(mfut_finalize());
    collect_reports(NULL);
    return reports.count;
}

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

START_TEST(nothing_starts_from_what_was_cancelled_or_after_finalize_but_all_can_be_destroyed)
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

/* Has the coming mfut_finalize open a gate, once it has asked what is under way to cancel. */
static void open_when_finalizing(struct gate *gate)
{
    mfut_future *timer = after(INFINITY);
    assert_ok(mfut_defer(timer, open_gate, gate));
    mfut_release(timer);
}

static int tell_whether_asked(mfut_future *result, void *unused)
{
    (void)unused;
    return set_int(result, mfut_cancel_requested(result));
}

START_TEST(finalize_runs_queued_tasks_and_asks_only_a_running_one_to_cancel)
{
    struct gate gate = {0};
    start_collecting();
    mfut_pool *pool = new_pool(1);
    mfut_future *running = submitted(pool, pass_gate, &gate);
    await_flag(&gate.entered);
    mfut_future *queued = submitted(pool, tell_whether_asked, NULL);
    mfut_future *child = then_on(pool, running, add_one, NULL), *all = all_of(&queued, 1);
    open_when_finalizing(&gate);
    ck_assert_int_eq(finalize_and_count_reports(), 0);
    ck_assert(mfut_cancel_requested(running));
    assert_int(running, 1);
    assert_int(queued, false);
    assert_int(child, 2);
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(running, queued, child, all);
}
END_TEST

static void cancel_future(void *f)
{
    mfut_cancel(f);
}

START_TEST(the_programs_own_cancel_still_skips_a_queued_task_while_finalizing)
{
    struct gate gate = {0};
    struct witness skipped = {0};
    start_collecting();
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *queued = submitted(pool, give_one, &skipped), *timer = after(INFINITY);
    assert_ok(mfut_defer(timer, cancel_future, queued));
    assert_ok(mfut_defer(queued, open_gate, &gate));
    ck_assert_int_eq(finalize_and_count_reports(), 0);
    assert_cancelled(queued);
    ck_assert_int_eq(skipped.calls, 0);
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(queued, timer);
}
END_TEST

static int set_promise(mfut_future *result, void *promise)
{
    (void)result;
    return set_int(promise, 1);
}

START_TEST(a_queued_task_can_still_set_its_promise)
{
    struct gate gate = {0};
    start_collecting();
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *promise = new_promise();
    assert_ok(mfut_submit(pool, set_promise, promise, NULL));
    open_when_finalizing(&gate);
    ck_assert_int_eq(finalize_and_count_reports(), 0);
    assert_int(promise, 1);
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(promise);
}
END_TEST

START_TEST(a_task_that_begins_late_and_never_ends_is_asked_to_cancel_and_reported)
{
    struct gate gate = {0};
    atomic_bool started = false;
    start_collecting();
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *service = submitted(pool, run_until_cancelled, &started);
    assert_ok(mfut_set_name(service, "monitor"));
    open_when_finalizing(&gate);
    ck_assert_int_eq(finalize_and_count_reports(), 1);
    assert_cancelled(service);
    ck_assert_str_eq(reports.name, "monitor");
    assert_contains(reports.message, "cut short a task");
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(service);
}
END_TEST

static int sleep_for_ever(mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    for (mfut_future *nap;; mfut_release(nap)) {
        int code = mfut_after(0, &nap);
        if (code)
            return code;
        mfut_wait(nap);
    }
}

static int submit_again(mfut_future *result, void *pool)
{
    (void)result;
    mfut_submit(pool, submit_again, pool, NULL);
    return 0;
}

static int launch_again(mfut_future *result, void *throttle)
{
    (void)result;
    mfut_throttle_submit(throttle, 0, launch_again, throttle, NULL);
    return 0;
}

static int launch_again_later(mfut_future *parent, mfut_future *result, void *throttle)
{
    (void)parent;
    return launch_again(result, throttle);
}

START_TEST(loops_that_never_stop_by_themselves_end_and_are_reported)
{
    start_collecting();
    mfut_pool *pool = new_pool(2);
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *sleeper = submitted(pool, sleep_for_ever, NULL);
    assert_ok(mfut_submit(pool, submit_again, pool, NULL));
    assert_ok(mfut_then_on(pool, sleeper, launch_again_later, t, NULL));
    ck_assert_int_eq(finalize_and_count_reports(), 2);
    assert_fails(mfut_wait(sleeper), MFUT_ERR_STATE, "mfut_after");
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(mfut_throttle_destroy(t));
    mfut_release(sleeper);
}
END_TEST

static int feed_for_ever(mfut_future *result, void *pool)
{
    (void)result;
    for (mfut_future *task;; mfut_release(task)) {
        int code = mfut_submit(pool, give_one, NULL, &task);
        if (code)
            return code;
        mfut_wait(task);
    }
}

START_TEST(a_task_that_ignores_its_cancel_and_keeps_submitting_ends_too)
{
    start_collecting();
    mfut_pool *pool = new_pool(2);
    mfut_future *feeder = submitted(pool, feed_for_ever, pool);
    ck_assert_int_ge(finalize_and_count_reports(), 1);
    assert_fails(mfut_wait(feeder), MFUT_ERR_STATE, "mfut_submit");
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(feeder);
}
END_TEST

static int submit_and_link(mfut_future *result, void *pool)
{
    mfut_future *next;
    int code = mfut_submit(pool, submit_and_link, pool, &next);
    return code ? code : mfut_forward(result, &next);
}

enum { BALLAST = 20000 };
static mfut_future *ballast[2][BALLAST];
static atomic_int ballast_made;

static int make_ballast(mfut_future *result, void *futures)
{
    (void)result;
    for (mfut_future **f = futures; f < (mfut_future **)futures + BALLAST; f++)
        if (!mfut_create(f))
            set_int(*f, 0);
    for (ballast_made++; ballast_made < 2;)
        sched_yield();
    return 0;
}

/* The ballast puts the two threads' futures far apart, so that the loop often moves from one to the
 * other while finalizing is looking at what lies between. */
START_TEST(a_loop_that_moves_between_threads_is_not_taken_for_a_cycle)
{
    start_collecting();
    mfut_pool *pool = new_pool(2);
    mfut_future *first = submitted(pool, make_ballast, ballast[0]);
    mfut_future *second = submitted(pool, make_ballast, ballast[1]);
    assert_ok(mfut_wait_all(FUTURES(first, second)));
    mfut_future *loop = submitted(pool, submit_and_link, pool);
    ck_assert_int_eq(finalize_and_count_reports(), 2);
    assert_fails(mfut_wait(loop), MFUT_ERR_STATE, "mfut_submit");
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(first, second, loop);
    release_all(ballast[0], BALLAST);
    release_all(ballast[1], BALLAST);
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

static int count_step(mfut_future *parent, mfut_future *result, void *count)
{
    (void)parent, (void)result;
    ++*(atomic_int *)count;
    return 0;
}

/* Sends a message to this rank, waits for that, and counts it. */
static int exchange_with_self(mfut_future *result, void *count)
{
    mfut_future *f;
    int code = mfut_irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &f);
    code = code ? code : mfut_isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, NULL);
    code = code ? code : mfut_chain(&f, count_step, count);
    return code ? code : mfut_forward(result, &f);
}

START_TEST(finalize_launches_what_a_throttle_holds_and_lets_it_start_operations)
{
    atomic_int count = 0;
    start_collecting();
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *timer = after(A_MOMENT), *flying = throttled(t, 1, link_task, timer);
    for (int i = 0; i < 100; i++)
        assert_ok(mfut_throttle_submit(t, 1, exchange_with_self, &count, NULL));
    mfut_future *ready = ready_of(t), *drain = drain_of(t);
    ck_assert_int_eq(finalize_and_count_reports(), 0);
    ck_assert_int_eq(count, 100);
    assert_ok(mfut_wait_all(FUTURES(flying, ready, drain)));
    assert_load(t, 0, 0);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(timer, flying, ready, drain);
}
END_TEST

static int receive_in_vain(mfut_future *result, void *waits)
{
    mfut_future *f;
    int code = mfut_irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &f);
    if (code || !waits)
        return code ? code : mfut_forward(result, &f);
    code = mfut_wait(f);
    mfut_release(f);
    return code;
}

START_TEST(launches_that_wait_in_vain_are_each_cut_short_and_reported)
{
    enum { LAUNCHES = 20000 };
    start_collecting();
    mfut_throttle *t = new_throttle(1, 0, 0);
    for (int i = 0; i < LAUNCHES; i++)
        mfut_throttle_submit(t, 1, receive_in_vain, i % 2 ? t : NULL, NULL);
    ck_assert_int_eq(finalize_and_count_reports(), LAUNCHES);
    assert_code(reports.code, MFUT_ERR_CANCELLED);
    assert_ok(mfut_throttle_destroy(t));
}
END_TEST

START_TEST(failures_that_are_still_held_are_reported_once_unless_they_were_seen)
{
    start_collecting();
    mfut_future *seen = failed_with(APP_ERROR, "seen"), *input = failed_with(APP_ERROR, "input");
    mfut_future *inner = all_of(&input, 1), *all = all_of(FUTURES(seen, inner));
    mfut_throttle *t = new_throttle(1, 0, 0);
    assert_ok(mfut_throttle_submit(t, 0, give_app_error, "kept by the throttle", NULL));
    mfut_future *unseen = failed_with(OTHER_APP_ERROR, "disk full"), *link = link_to(unseen);
    assert_ok(mfut_set_name(unseen, "checkpoint"));
    assert_code(mfut_wait(all), APP_ERROR);
    assert_ok(mfut_finalize());
    ck_assert_int_eq(reports.count, 2);
    ck_assert_str_eq(reports.name, "checkpoint");
    assert_code(mfut_throttle_destroy(t), APP_ERROR);
    RELEASE(seen, input, inner, all, unseen, link);
    collect_reports(NULL);
    ck_assert_int_eq(reports.count, 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, nothing_is_created_before_init);
    tcase_add_test(
        tests, nothing_starts_from_what_was_cancelled_or_after_finalize_but_all_can_be_destroyed);
    tcase_add_test(tests, finalize_cancels_timers_and_deadlines);
    tcase_add_test(tests, finalize_runs_queued_tasks_and_asks_only_a_running_one_to_cancel);
    tcase_add_test(tests, the_programs_own_cancel_still_skips_a_queued_task_while_finalizing);
    tcase_add_test(tests, a_queued_task_can_still_set_its_promise);
    tcase_add_test(tests, a_task_that_begins_late_and_never_ends_is_asked_to_cancel_and_reported);
    tcase_add_test(tests, loops_that_never_stop_by_themselves_end_and_are_reported);
    tcase_add_test(tests, a_task_that_ignores_its_cancel_and_keeps_submitting_ends_too);
    tcase_add_test(tests, a_loop_that_moves_between_threads_is_not_taken_for_a_cycle);
    tcase_add_test(tests, finalize_frees_a_task_that_waits_for_a_promise);
    tcase_add_test(tests, finalize_launches_what_a_throttle_holds_and_lets_it_start_operations);
    tcase_add_test(tests, launches_that_wait_in_vain_are_each_cut_short_and_reported);
    tcase_add_test(tests, failures_that_are_still_held_are_reported_once_unless_they_were_seen);
}
