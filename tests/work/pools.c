/* Tasks and then functions on pools. */
#include "fixtures.h"

#include <math.h>

const struct plan plan = {.name = "pools", .ranks = "1", .levels = THREADED_LEVELS};

static int return_code(mfut_future *result, void *code)
{
    (void)result;
    return *(int *)code;
}

START_TEST(a_task_runs_once_on_another_thread_and_ends_as_a_then_function_does)
{
    struct witness ran = {0};
    mfut_pool *pool = new_pool(2);
    mfut_future *source = new_promise();
    mfut_future *tasks[] = {submitted(pool, give_one, &ran),
                            submitted(pool, give_app_error, "no fuel"),
                            submitted(pool, return_code, &(int){0}),
                            submitted(pool, return_code, &(int){OTHER_APP_ERROR}),
                            submitted(pool, return_code, &(int){MFUT_ERR_PENDING}),
                            submitted(pool, link_task, source)};
    assert_ok(mfut_pool_destroy(pool));
    ck_assert(ran.calls == 1 && !ran_once_here(&ran));
    assert_int(tasks[0], 1);
    assert_failed(tasks[1], APP_ERROR, "no fuel");
    assert_empty(tasks[2]);
    assert_code(code_of(tasks[3]), OTHER_APP_ERROR);
    assert_code(code_of(tasks[4]), MFUT_ERR_STATE);
    assert_pending(tasks[5]);
    assert_ok(set_int(source, 5));
    assert_int(tasks[5], 5);
    release_all(tasks, COUNT(tasks));
    mfut_release(source);
}
END_TEST

START_TEST(tasks_start_in_order_and_a_cancelled_one_is_skipped)
{
    char order[8] = "";
    struct mark marks[] = {{order, 'a'}, {order, 'b'}, {order, 'c'}, {order, 'd'}};
    struct gate gate = {0};
    struct witness freed = {0};
    mfut_future *tasks[COUNT(marks)];
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    for (size_t i = 0; i < COUNT(marks); i++)
        tasks[i] = submitted(pool, mark_task, &marks[i]);
    assert_code(set_int(tasks[0], 1), MFUT_ERR_STATE);
    assert_ok(mfut_defer(tasks[1], witness_destroy, &freed));
    assert_ok(mfut_cancel(tasks[1]));
    assert_cancelled(tasks[1]);
    ck_assert(ran_once_here(&freed));
    gate.open = true;
    assert_ok(mfut_pool_destroy(pool));
    ck_assert_str_eq(order, "acd");
    release_all(tasks, COUNT(tasks));
}
END_TEST

START_TEST(a_running_task_runs_to_its_own_end)
{
    struct gate gate = {0};
    atomic_bool started = false;
    mfut_pool *pool = new_pool(2);
    mfut_future *deaf = submitted(pool, pass_gate, &gate);
    mfut_future *heedful = submitted(pool, run_until_cancelled, &started);
    await_flag(&gate.entered);
    await_flag(&started);
    assert_ok(mfut_cancel(deaf));
    mfut_future *limited = with_timeout(heedful, 0);
    assert_code(mfut_wait(limited), MFUT_ERR_TIMEOUT);
    assert_pending(deaf);
    gate.open = true;
    assert_ok(mfut_wait(deaf));
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(deaf, heedful, limited);
}
END_TEST

START_TEST(a_tasks_callback_runs_where_mpi_may_be_called)
{
    struct gate gate = {0};
    struct witness ran = {0}, seen = {0};
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *f = submitted(pool, give_one, &ran);
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    gate.open = true;
    await_done(f);
    if (thread_level != MPI_THREAD_MULTIPLE)
        ck_assert_int_eq(seen.calls, 0);
    assert_ok(mfut_wait(f));
    ck_assert_int_eq(seen.calls, 1);
    ck_assert(pthread_equal(seen.thread,
                            thread_level == MPI_THREAD_MULTIPLE ? ran.thread : pthread_self()));
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(f);
}
END_TEST

static int send_seven(mfut_future *result, void *unused)
{
    static const int seven = 7;
    mfut_future *send;
    (void)unused;
    int code = mfut_isend(&seven, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &send);
    return code ? code : mfut_forward(result, &send);
}

START_TEST(a_task_may_start_mpi_work_only_under_thread_multiple)
{
    mfut_pool *pool = new_pool(1);
    mfut_future *f = submitted(pool, send_seven, NULL);
    assert_ok(mfut_pool_destroy(pool));
    if (thread_level == MPI_THREAD_MULTIPLE) {
        int got = 0;
        MPI_Recv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        ck_assert_int_eq(got, 7);
        assert_ok(mfut_wait(f));
    } else {
        assert_fails(mfut_wait(f), MFUT_ERR_THREAD, "MPI_THREAD_MULTIPLE");
    }
    mfut_release(f);
}
END_TEST

static int send_seven_later(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    return send_seven(result, unused);
}

START_TEST(a_workers_result_reaches_mpi_waitall)
{
    int got = 0, size = 0;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    mfut_pool *pool = new_pool(1);
    mfut_future *timer = after(A_MOMENT), *task = submitted(pool, wait_task, timer);
    mfut_future *last = then_on(pool, task, link_result, timer),
                *value = submitted(pool, give_one, NULL);
    assert_ok(mfut_chain(&last, send_seven_later, NULL));
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    assert_ok(mfut_into_request(&last, &requests[1]));
    assert_ok(mfut_into_request(&value, &requests[2]));
    assert_ok(MPI_Waitall(3, requests, statuses));
    MPI_Get_count(&statuses[2], MPI_BYTE, &size);
    ck_assert(got == 7 && size == sizeof(int));
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(timer, task);
}
END_TEST

START_TEST(then_on_needs_no_progress_even_behind_a_callback)
{
    struct gate gate = {0};
    struct witness ran = {0}, seen = {0};
    mfut_pool *pool = new_pool(1), *other = new_pool(1);
    mfut_future *task = submitted(pool, pass_gate, &gate);
    assert_ok(mfut_add_done_callback(task, witness_callback, &seen));
    mfut_future *child = then_on(other, task, add_one, &ran), *link = link_to(child);
    mfut_future *grandchild = then_on(pool, link, add_one, NULL);
    gate.open = true;
    await_done(grandchild);
    assert_int(grandchild, 3);
    ck_assert(ran.calls == 1 && !ran_once_here(&ran));
    assert_ok(mfut_wait(task));
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(mfut_pool_destroy(other));
    RELEASE(task, child, link, grandchild);
}
END_TEST

START_TEST(then_on_runs_after_a_failure_and_after_an_early_cancel)
{
    struct witness after_failure = {0}, after_cancel = {0};
    struct gate gate = {0};
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *failed = failed_with(APP_ERROR, "no fuel"), *timer = after(INFINITY);
    mfut_future *first = then_on(pool, failed, add_one, &after_failure);
    mfut_future *second = then_on(pool, timer, add_one, &after_cancel);
    assert_ok(mfut_cancel(second));
    assert_cancelled(timer);
    assert_pending(second);
    gate.open = true;
    assert_ok(mfut_pool_destroy(pool));
    assert_failed(first, APP_ERROR, "no fuel");
    assert_cancelled(second);
    ck_assert(after_failure.calls == 1 && after_cancel.calls == 1);
    ck_assert_int_eq(after_cancel.code, MFUT_ERR_CANCELLED);
    RELEASE(failed, timer, first, second);
}
END_TEST

START_TEST(a_cancel_skips_a_queued_then_function)
{
    struct witness ran = {0};
    struct gate gate = {0};
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *parent = ended_with(1), *child = then_on(pool, parent, add_one, &ran);
    assert_ok(mfut_cancel(child));
    assert_cancelled(child);
    gate.open = true;
    assert_ok(mfut_pool_destroy(pool));
    ck_assert_int_eq(ran.calls, 0);
    RELEASE(parent, child);
}
END_TEST

START_TEST(destroying_finishes_queued_work_and_drives_progress_for_it)
{
    struct witness ran = {0};
    mfut_pool *pool = new_pool(2);
    mfut_future *timer = after(A_MOMENT), *waiter = submitted(pool, wait_task, timer);
    for (int i = 0; i < 200; i++)
        assert_ok(mfut_submit(pool, give_one, &ran, NULL));
    assert_ok(mfut_pool_destroy(pool));
    assert_empty(waiter);
    ck_assert_int_eq(ran.calls, 200);
    RELEASE(timer, waiter);
}
END_TEST

struct relay {
    mfut_pool *pool;
    atomic_int legs_left;
};

static int run_leg(mfut_future *result, void *arg)
{
    struct relay *relay = arg;
    (void)result;
    return --relay->legs_left ? mfut_submit(relay->pool, run_leg, relay, NULL) : 0;
}

START_TEST(destroying_finishes_what_tasks_submit)
{
    struct relay relay = {new_pool(2), 200};
    assert_ok(mfut_submit(relay.pool, run_leg, &relay, NULL));
    assert_ok(mfut_pool_destroy(relay.pool));
    ck_assert_int_eq(relay.legs_left, 0);
}
END_TEST

START_TEST(a_then_function_still_runs_after_its_pool_is_destroyed)
{
    struct witness ran = {0};
    mfut_pool *pool = new_pool(1);
    mfut_future *parent = new_promise(), *child = then_on(pool, parent, add_one, &ran);
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(set_int(parent, 1));
    assert_ok(mfut_wait(child));
    assert_int(child, 2);
    ck_assert(ran.calls == 1 && !ran_once_here(&ran));
    RELEASE(parent, child);
}
END_TEST

/* Gives how many tasks ran although they ended as cancelled, or the reverse. */
static int submit_and_cancel(void *pool)
{
    int wrong = 0;
    for (int round = 0; round < 1000; round++) {
        struct witness ran = {0};
        mfut_future *f;
        wrong += mfut_submit(pool, give_one, &ran, &f) != 0;
        if (round % 2)
            mfut_cancel(f);
        int code = mfut_wait(f);
        wrong += code == 0 ? ran.calls != 1 : code != MFUT_ERR_CANCELLED || ran.calls != 0;
        mfut_release(f);
    }
    return wrong;
}

START_TEST(a_task_that_races_with_its_cancel_either_runs_or_is_skipped)
{
    struct thread other;
    mfut_pool *pool = new_pool(2);
    start_thread(&other, submit_and_cancel, pool);
    ck_assert_int_eq(submit_and_cancel(pool) + join_thread(&other), 0);
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

struct heir {
    mfut_future *child;
    atomic_bool outlived; /* the parent's value was still there when the child had ended */
};

static void note_if_child_has_ended(void *arg)
{
    struct heir *heir = arg;
    heir->outlived = mfut_done(heir->child);
}

START_TEST(an_ended_then_on_keeps_its_parent_alive_no_longer)
{
    if (thread_level != MPI_THREAD_MULTIPLE) /* the destructor would wait for progress */
        return;
    struct gate gate = {0};
    struct heir heir = {.outlived = true};
    mfut_pool *pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *parent = new_promise();
    assert_ok(mfut_set_result_owned(parent, &heir, sizeof heir, note_if_child_has_ended));
    heir.child = then_on(pool, parent, add_one, NULL);
    mfut_release(parent);
    gate.open = true;
    assert_ok(mfut_pool_destroy(pool));
    ck_assert(!heir.outlived);
    mfut_release(heir.child);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_task_runs_once_on_another_thread_and_ends_as_a_then_function_does);
    tcase_add_test(tests, tasks_start_in_order_and_a_cancelled_one_is_skipped);
    tcase_add_test(tests, a_running_task_runs_to_its_own_end);
    tcase_add_test(tests, a_tasks_callback_runs_where_mpi_may_be_called);
    tcase_add_test(tests, a_task_may_start_mpi_work_only_under_thread_multiple);
    tcase_add_test(tests, a_workers_result_reaches_mpi_waitall);
    tcase_add_test(tests, then_on_needs_no_progress_even_behind_a_callback);
    tcase_add_test(tests, then_on_runs_after_a_failure_and_after_an_early_cancel);
    tcase_add_test(tests, a_cancel_skips_a_queued_then_function);
    tcase_add_test(tests, destroying_finishes_queued_work_and_drives_progress_for_it);
    tcase_add_test(tests, destroying_finishes_what_tasks_submit);
    tcase_add_test(tests, a_then_function_still_runs_after_its_pool_is_destroyed);
    tcase_add_test(tests, a_task_that_races_with_its_cancel_either_runs_or_is_skipped);
    tcase_add_test(tests, an_ended_then_on_keeps_its_parent_alive_no_longer);
}
