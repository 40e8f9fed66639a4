/* The limit on a pool's spare threads, and tasks that wait in MPI's calls. */
#include "../bridge/calls.h"
#include "fixtures.h"

#include <sched.h>

const struct plan plan = {.name = "spare_threads", .ranks = "1", .levels = THREADED_LEVELS};

/* The time after which a future that has not ended is taken to be stranded. */
#define PATIENCE 60.0

enum { MOST_THREADS = 1 + MFUT_MAX_SPARE_THREADS, TASKS = MOST_THREADS + 8 };

static mfut_pool *pool;
static mfut_future *promise, *tasks[TASKS];
static atomic_int begun;

/* Returns when as many tasks have begun as a pool of one may have threads. */
static void fill_pool(mfut_task_fn *fn)
{
    pool = new_pool(1);
    promise = new_promise();
    begun = 0;
    for (int i = 0; i < TASKS; i++)
        tasks[i] = submitted(pool, fn, NULL);
    while (begun < MOST_THREADS)
        sched_yield();
}

static void set_promise_and_finish_tasks(void)
{
    assert_ok(set_int(promise, 1));
    for (int i = 0; i < TASKS; i++)
        assert_ok(mfut_wait_for(tasks[i], PATIENCE));
    assert_ok(mfut_pool_destroy(pool));
    release_all(tasks, TASKS);
    mfut_release(promise);
}

static int wait_for_promise(mfut_future *result, void *unused)
{
    (void)unused;
    begun++;
    return wait_task(result, promise);
}

START_TEST(past_the_limit_tasks_stay_queued_and_run_later)
{
    fill_pool(wait_for_promise);
    int code = mfut_wait_for(tasks[TASKS - 1], 10 * A_MOMENT);
    int at_once = begun;
    set_promise_and_finish_tasks();
    ck_assert_int_eq(code, MFUT_ERR_PENDING);
    ck_assert_int_eq(at_once, MOST_THREADS);
    ck_assert_int_eq(begun, TASKS);
}
END_TEST

static int wait_for_child_of_promise(mfut_future *result, void *unused)
{
    mfut_future *child;
    int code = mfut_then_on(pool, promise, add_one, unused, &child);
    begun++;
    code = code ? code : wait_task(result, child);
    mfut_release(child);
    return code;
}

START_TEST(at_the_limit_a_waiting_task_runs_one_that_is_queued_during_its_wait)
{
    fill_pool(wait_for_child_of_promise);
    set_promise_and_finish_tasks();
}
END_TEST

static int wait_for_any_child(mfut_future *result, void *unused)
{
    mfut_future *children[2] = {0};
    (void)result;
    int code = mfut_then_on(pool, promise, add_one, unused, &children[0]);
    code = code ? code : mfut_then_on(pool, promise, add_one, unused, &children[1]);
    begun++;
    code = code ? code : mfut_wait_any(children, 2, NULL);
    release_all(children, 2);
    return code;
}

START_TEST(at_the_limit_wait_any_runs_a_candidate_itself)
{
    fill_pool(wait_for_any_child);
    set_promise_and_finish_tasks();
}
END_TEST

static int wait_in_mpi(mfut_future *result, void *call)
{
    MPI_Request request;
    (void)result;
    int code = mfut_request(promise, 0, &request);
    return code ? code : complete_with(*(enum call *)call, 1, &request, NULL);
}

static int set_promise(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    return set_int(promise, 1);
}

START_TEST(spare_threads_serve_the_queue_while_tasks_wait_in_mpi)
{
    enum call call = (enum call)_i;
    mfut_future *own[4];
    pool = new_pool(1);
    promise = new_promise();
    for (size_t i = 0; i < COUNT(own); i++)
        own[i] = submitted(pool, i + 1 < COUNT(own) ? wait_in_mpi : set_promise, &call);
    for (size_t i = 0; i < COUNT(own); i++)
        ck_assert_msg(mfut_wait_for(own[i], PATIENCE) == 0, "stuck in %s", call_names[call]);
    assert_ok(mfut_pool_destroy(pool));
    release_all(own, COUNT(own));
    mfut_release(promise);
}
END_TEST

static int receive_from_self(mfut_future *result, void *unused)
{
    int value = 0;
    (void)unused;
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return set_int(result, value);
}

static int send_to_self(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    return MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
}

START_TEST(a_wrapped_receive_leaves_the_send_to_a_spare_thread)
{
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT))
        return;
    pool = new_pool(1);
    mfut_future *receiver = submitted(pool, receive_from_self, NULL);
    assert_ok(mfut_submit(pool, send_to_self, NULL, NULL));
    assert_ok(mfut_wait_for(receiver, PATIENCE));
    assert_int(receiver, 7);
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(receiver);
}
END_TEST

static int wait_in_mpi_then_pass_gate(mfut_future *result, void *gate)
{
    int code = wait_in_mpi(result, &(enum call){WAIT});
    return code ? code : pass_gate(result, gate);
}

START_TEST(a_pool_returns_to_its_size_after_a_task_has_waited_in_mpi)
{
    static struct gate gate;
    pool = new_pool(1);
    promise = new_promise();
    mfut_future *waiter = submitted(pool, wait_in_mpi_then_pass_gate, &gate);
    mfut_future *setter = submitted(pool, set_promise, NULL);
    await_flag(&gate.entered);
    gate.open = true;
    assert_ok(mfut_wait_all(FUTURES(waiter, setter)));

    static struct gate second;
    occupy(pool, &second);
    mfut_future *extra = submitted(pool, give_one, NULL);
    int code = mfut_wait_for(extra, A_MOMENT);
    second.open = true;
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(promise, waiter, setter, extra);
    ck_assert_int_eq(code, MFUT_ERR_PENDING);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, past_the_limit_tasks_stay_queued_and_run_later);
    tcase_add_test(tests, at_the_limit_a_waiting_task_runs_one_that_is_queued_during_its_wait);
    tcase_add_test(tests, at_the_limit_wait_any_runs_a_candidate_itself);
    if (thread_level < MPI_THREAD_MULTIPLE)
        return;
    tcase_add_loop_test(tests, spare_threads_serve_the_queue_while_tasks_wait_in_mpi, 0,
                        CALL_COUNT);
    tcase_add_test(tests, a_wrapped_receive_leaves_the_send_to_a_spare_thread);
    tcase_add_test(tests, a_pool_returns_to_its_size_after_a_task_has_waited_in_mpi);
}
