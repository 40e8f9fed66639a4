/* Tasks that wait for other work of their own pool, which has one thread. */
#include "fixtures.h"

const struct plan plan = {.name = "waiting_tasks", .ranks = "1", .levels = THREADED_LEVELS};

static mfut_pool *pool;

/* Runs the function as the first task of a new pool, and gives its code. */
static int run_on_one_thread(mfut_task_fn *fn, void *arg)
{
    pool = new_pool(1);
    mfut_future *f = submitted(pool, fn, arg);
    int code = mfut_wait(f);
    mfut_release(f);
    assert_ok(mfut_pool_destroy(pool));
    return code;
}

enum route {
    DIRECTLY,
    WITH_NO_TIME,
    IN_WAIT_ALL,
    VIA_THEN_ON,
    VIA_COLLECTION,
    VIA_DEADLINE,
    ROUTES
};

static int wait_by(enum route route, mfut_future *task)
{
    mfut_future *f = NULL;
    int code;
    switch (route) {
    case DIRECTLY:
        return mfut_wait(task);
    case WITH_NO_TIME:
        return mfut_wait_for(task, 0);
    case IN_WAIT_ALL:
        return mfut_wait_all(FUTURES(task, task));
    case VIA_THEN_ON:
        code = mfut_then_on(pool, task, add_one, NULL, &f);
        break;
    case VIA_COLLECTION:
        code = mfut_collect_all(&task, 1, &f);
        break;
    default:
        code = mfut_with_timeout(task, AN_HOUR, &f);
    }
    code = code ? code : mfut_wait(f);
    mfut_release(f);
    return code;
}

static int await_own_task(mfut_future *result, void *route)
{
    struct witness ran = {0};
    mfut_future *task;
    (void)result;
    int code = mfut_submit(pool, give_one, &ran, &task);
    code = code ? code : wait_by(*(enum route *)route, task);
    mfut_release(task);
    return code || ran_once_here(&ran) ? code : APP_ERROR;
}

START_TEST(the_waiting_thread_itself_runs_a_queued_task)
{
    for (enum route route = DIRECTLY; route < ROUTES; route++) {
        int code = run_on_one_thread(await_own_task, &route);
        ck_assert_msg(code == 0, "route %d gave %d", route, code);
    }
}
END_TEST

static int set_promise(mfut_future *result, void *promise)
{
    (void)result;
    return set_int(promise, 1);
}

START_TEST(spare_threads_serve_the_queue_while_tasks_wait_for_a_promise)
{
    mfut_future *promise = new_promise(), *tasks[6];
    pool = new_pool(1);
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = submitted(pool, i + 1 < COUNT(tasks) ? wait_task : set_promise, promise);
    assert_ok(mfut_wait_all(tasks, COUNT(tasks)));
    assert_ok(mfut_pool_destroy(pool));
    release_all(tasks, COUNT(tasks));
    mfut_release(promise);
}
END_TEST

/* If this thread ran the gated task, nobody would open the gate. */
static int await_either(mfut_future *result, void *gate)
{
    mfut_future *tasks[2] = {0};
    size_t winner = 0;
    (void)result;
    int code = mfut_submit(pool, give_one, NULL, &tasks[1]);
    code = code ? code : mfut_submit(pool, pass_gate, gate, &tasks[0]);
    code = code ? code : mfut_wait_any(tasks, 2, &winner);
    ((struct gate *)gate)->open = true;
    release_all(tasks, 2);
    return code || winner == 1 ? code : APP_ERROR;
}

START_TEST(wait_any_leaves_the_candidates_to_a_spare_thread)
{
    assert_ok(run_on_one_thread(await_either, &(struct gate){0}));
}
END_TEST

START_TEST(a_task_may_wait_for_one_that_was_submitted_before_it_ran)
{
    struct gate gate = {0};
    pool = new_pool(1);
    occupy(pool, &gate);
    mfut_future *link = new_promise(), *waiter = submitted(pool, wait_task, link);
    mfut_future *failing = submitted(pool, give_app_error, "no fuel");
    assert_ok(mfut_set_from(link, failing));
    gate.open = true;
    assert_fails(mfut_wait(waiter), APP_ERROR, "no fuel");
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(link, waiter, failing);
}
END_TEST

static int fibonacci(mfut_future *result, void *arg)
{
    int n = *(int *)arg, smaller[] = {n - 1, n - 2}, values[2] = {0}, code = 0;
    mfut_future *parts[2] = {0};
    if (n < 2)
        return set_int(result, n);
    for (int i = 0; i < 2; i++)
        code |= mfut_submit(pool, fibonacci, &smaller[i], &parts[i]);
    for (int i = 0; i < 2; i++)
        code |= mfut_get(parts[i], &values[i], sizeof(int));
    release_all(parts, 2);
    return code ? code : set_int(result, values[0] + values[1]);
}

START_TEST(tasks_fork_and_join_on_any_number_of_threads)
{
    for (int threads = 1; threads <= 3; threads++) {
        pool = new_pool(threads);
        mfut_future *f = submitted(pool, fibonacci, &(int){16});
        assert_ok(mfut_wait(f));
        assert_int(f, 987);
        assert_ok(mfut_pool_destroy(pool));
        mfut_release(f);
    }
}
END_TEST

struct descent {
    int levels;
    mfut_task_fn *at_bottom;
};

static int descend(mfut_future *result, void *arg)
{
    struct descent *descent = arg;
    mfut_future *deeper;
    if (descent->levels-- == 0)
        return descent->at_bottom(result, NULL);
    int code = mfut_submit(pool, descend, descent, &deeper);
    code = code ? code : mfut_wait(deeper);
    mfut_release(deeper);
    return code;
}

START_TEST(tasks_may_nest_deeper_than_waits_may)
{
    assert_ok(run_on_one_thread(descend, &(struct descent){4 * MFUT_MAX_WAIT_DEPTH, give_one}));
}
END_TEST

static int wait_for_self(mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_wait(result);
}

START_TEST(a_task_that_waits_for_itself_is_told_so)
{
    assert_code(run_on_one_thread(wait_for_self, NULL), MFUT_ERR_STATE);
}
END_TEST

static int launch_on_pool(mfut_future *result, void *unused)
{
    mfut_future *task;
    int code = mfut_submit(pool, give_one, unused, &task);
    return code ? code : mfut_forward(result, &task);
}

static int await_throttled(mfut_future *result, void *throttle)
{
    mfut_future *item;
    (void)result;
    int code = mfut_throttle_submit(throttle, 0, launch_on_pool, NULL, &item);
    code = code ? code : mfut_wait(item);
    mfut_release(item);
    return code;
}

START_TEST(a_task_may_wait_for_a_throttled_task_of_its_pool)
{
    mfut_throttle *t = new_throttle(1, 0, 0);
    assert_ok(run_on_one_thread(await_throttled, t));
    assert_ok(mfut_throttle_destroy(t));
}
END_TEST

static int set_and_await_link(mfut_future *result, void *unused)
{
    mfut_future *promise = NULL, *link = NULL;
    (void)result;
    (void)unused;
    int code = mfut_create(&promise);
    code = code ? code : mfut_shield(promise, &link);
    code = code ? code : set_int(promise, 1);
    code = code ? code : mfut_wait_for(link, 0);
    RELEASE(promise, link);
    return code;
}

START_TEST(links_need_no_progress_however_deep_a_task_is_nested)
{
    for (int levels = 0; levels <= MFUT_MAX_WAIT_DEPTH; levels += 4) {
        int code = run_on_one_thread(descend, &(struct descent){levels, set_and_await_link});
        ck_assert_msg(code == 0, "%d levels gave %d", levels, code);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_waiting_thread_itself_runs_a_queued_task);
    tcase_add_test(tests, spare_threads_serve_the_queue_while_tasks_wait_for_a_promise);
    tcase_add_test(tests, wait_any_leaves_the_candidates_to_a_spare_thread);
    tcase_add_test(tests, a_task_may_wait_for_one_that_was_submitted_before_it_ran);
    tcase_add_test(tests, tasks_fork_and_join_on_any_number_of_threads);
    tcase_add_test(tests, tasks_may_nest_deeper_than_waits_may);
    tcase_add_test(tests, a_task_that_waits_for_itself_is_told_so);
    tcase_add_test(tests, a_task_may_wait_for_a_throttled_task_of_its_pool);
    tcase_add_test(tests, links_need_no_progress_however_deep_a_task_is_nested);
}
