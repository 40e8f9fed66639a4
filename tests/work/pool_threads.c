/* How many threads a pool has, where they run, and what they leave alone. */
#include "fixtures.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const struct plan plan = {.name = "pool_threads", .ranks = "1", .levels = THREADED_LEVELS};

/* Holds every thread that the pool has, and asserts that one more task stays queued. */
static void assert_threads(mfut_pool *pool, int threads)
{
    static struct gate gates[CPU_SETSIZE];
    for (int i = 0; i < threads; i++) {
        gates[i] = (struct gate){0};
        occupy(pool, &gates[i]);
    }
    mfut_future *extra = submitted(pool, give_one, NULL);
    int code = mfut_wait_for(extra, A_MOMENT);
    for (int i = 0; i < threads; i++)
        gates[i].open = true;
    assert_ok(mfut_wait(extra));
    assert_ok(mfut_pool_destroy(pool));
    mfut_release(extra);
    ck_assert_int_eq(code, MFUT_ERR_PENDING);
}

static cpu_set_t own_cpus(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
}

/* The caller is bound to one CPU only while it creates the pool. */
static mfut_pool *pool_on_one_cpu(cpu_set_t *one)
{
    cpu_set_t all = own_cpus();
    CPU_ZERO(one);
    CPU_SET((size_t)sched_getcpu(), one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof *one, one), 0);
    mfut_pool *pool = new_pool(0);
    ck_assert_int_eq(sched_setaffinity(0, sizeof all, &all), 0);
    return pool;
}

START_TEST(a_pool_has_the_threads_asked_for_or_one_for_each_cpu)
{
    cpu_set_t cpus = own_cpus(), one;
    assert_threads(new_pool(3), 3);
    assert_threads(new_pool(0), CPU_COUNT(&cpus));
    assert_threads(pool_on_one_cpu(&one), 1);
}
END_TEST

static int give_cpus(mfut_future *result, void *unused)
{
    (void)unused;
    cpu_set_t cpus = own_cpus();
    return mfut_set_result(result, &cpus, sizeof cpus);
}

static int give_cpus_later(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    return give_cpus(result, unused);
}

START_TEST(every_thread_keeps_to_the_creators_cpus_whoever_starts_it)
{
    cpu_set_t one;
    mfut_pool *pool = pool_on_one_cpu(&one);
    mfut_future *promise = new_promise(), *first = submitted(pool, give_cpus, NULL);
    mfut_future *waiter = submitted(pool, wait_task, promise);
    mfut_future *spare = submitted(pool, give_cpus, NULL);
    mfut_future *parent = new_promise(), *late = then_on(pool, parent, give_cpus_later, NULL);
    assert_ok(mfut_wait(spare));
    assert_ok(set_int(promise, 1));
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(set_int(parent, 1));
    assert_ok(mfut_wait(late));
    ck_assert(holds(first, &one, sizeof one));
    ck_assert(holds(spare, &one, sizeof one));
    ck_assert(holds(late, &one, sizeof one));
    RELEASE(promise, first, waiter, spare, parent, late);
}
END_TEST

START_TEST(a_pool_returns_to_its_size_after_tasks_have_waited)
{
    mfut_pool *pool = new_pool(1);
    mfut_future *promise = new_promise();
    mfut_future *waiters[] = {submitted(pool, wait_task, promise),
                              submitted(pool, wait_task, promise)};
    mfut_future *last = submitted(pool, give_one, NULL);
    assert_ok(mfut_wait(last));
    assert_ok(set_int(promise, 1));
    assert_ok(mfut_wait_all(waiters, 2));
    assert_threads(pool, 1);
    RELEASE(promise, waiters[0], waiters[1], last);
}
END_TEST

static int give_thread_id(mfut_future *result, void *unused)
{
    (void)unused;
    return set_int(result, gettid());
}

START_TEST(an_idle_worker_sleeps_wakes_for_a_task_and_exits_with_its_pool)
{
    int thread_id = 0;
    mfut_pool *pool = new_pool(1);
    for (int round = 0; round < 3; round++) {
        mfut_future *f = submitted(pool, give_thread_id, NULL);
        assert_ok(mfut_get(f, &thread_id, sizeof thread_id));
        mfut_release(f);
        ck_assert(reaches_state(thread_id, 'S'));
    }
    assert_ok(mfut_pool_destroy(pool));
    ck_assert(reaches_state(thread_id, 0));
}
END_TEST

/* Signal n is bit n - 1. Gives all ones if the file cannot be read. */
static uint64_t blocked_signals(int thread_or_process)
{
    char line[256];
    uint64_t mask = UINT64_MAX;
    snprintf(line, sizeof line, "/proc/%d/status", thread_or_process);
    FILE *file = fopen(line, "r");
    if (!file)
        return mask;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "SigBlk:", 7) == 0)
            mask = strtoull(line + 7, NULL, 16);
    fclose(file);
    return mask;
}

static bool blocks(int thread_id, int signal)
{
    return blocked_signals(thread_id) >> (signal - 1) & 1;
}

static int give_mask_of_child(mfut_future *result, void *unused)
{
    pid_t child;
    (void)unused;
    if (posix_spawnp(&child, "sleep", NULL, NULL, (char *[]){"sleep", "60", NULL}, environ) != 0)
        return APP_ERROR;
    uint64_t mask = blocked_signals(child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return mfut_set_result(result, &mask, sizeof mask);
}

START_TEST(a_process_that_a_task_starts_has_the_signal_mask_of_the_pools_creator)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &one, &before);
    uint64_t creators = blocked_signals(gettid());
    mfut_pool *pool = new_pool(1);
    uint64_t afterwards = blocked_signals(gettid());
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    mfut_future *promise = new_promise(), *first = submitted(pool, give_mask_of_child, NULL);
    mfut_future *waiter = submitted(pool, wait_task, promise);
    mfut_future *on_spare = submitted(pool, give_mask_of_child, NULL);
    assert_ok(mfut_wait(on_spare));
    assert_ok(set_int(promise, 1));
    assert_ok(mfut_pool_destroy(pool));
    assert_holds(first, uint64_t, creators);
    assert_holds(on_spare, uint64_t, creators);
    ck_assert_uint_eq(afterwards, creators);
    RELEASE(promise, first, waiter, on_spare);
}
END_TEST

START_TEST(an_idle_worker_blocks_all_signals_but_faults_until_its_next_task)
{
    int thread_id = 0;
    mfut_pool *pool = new_pool(1);
    mfut_future *id = submitted(pool, give_thread_id, NULL);
    assert_ok(mfut_get(id, &thread_id, sizeof thread_id));
    while (!blocks(thread_id, SIGTERM)) /* a worker that never does times the suite out */
        sched_yield();
    ck_assert(blocks(thread_id, SIGINT) && blocks(thread_id, SIGCHLD));
    ck_assert(!blocks(thread_id, SIGSEGV) && !blocks(thread_id, SIGFPE));
    mfut_future *mask = submitted(pool, give_mask_of_child, NULL);
    assert_ok(mfut_pool_destroy(pool));
    assert_holds(mask, uint64_t, blocked_signals(gettid()));
    RELEASE(id, mask);
}
END_TEST

enum submission { BY_SUBMIT, BY_THEN_ON, BY_THROTTLE, SUBMISSIONS };

START_TEST(submitting_runs_the_callbacks_that_tasks_left_behind)
{
    struct gate gate = {0};
    struct witness destructor = {0};
    mfut_pool *pool = new_pool(1);
    mfut_throttle *t = new_throttle(1, 0, 0);
    mfut_future *parent = ended_with(1), *task = submitted(pool, pass_gate, &gate);
    assert_ok(mfut_defer(task, witness_destroy, &destructor));
    mfut_future *later = submitted(pool, give_one, NULL);
    gate.open = true;
    await_done(later);
    int calls_before = destructor.calls;
    assert_ok(_i == BY_SUBMIT    ? mfut_submit(pool, give_one, NULL, NULL)
              : _i == BY_THEN_ON ? mfut_then_on(pool, parent, add_one, NULL, NULL)
                                 : mfut_throttle_submit(t, 0, give_one, NULL, NULL));
    bool ran = ran_once_here(&destructor);
    assert_ok(mfut_throttle_destroy(t));
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(parent, task, later);
    ck_assert_int_eq(calls_before, 0);
    ck_assert(ran);
}
END_TEST

struct last_task {
    struct gate gate;
    int thread_id;
};

static void finish_and_outlive_worker(void *arg)
{
    struct last_task *last = arg;
    last->gate.open = true;
    reaches_state(last->thread_id, 0);
}

static int submit_follow_up(mfut_future *parent, mfut_future *result, void *pool)
{
    mfut_future *task;
    (void)parent;
    int code = mfut_submit(pool, give_one, NULL, &task);
    return code ? code : mfut_forward(result, &task);
}

/* The timer's callback keeps the destroying thread busy while the worker ends its task, leaves the
 * task's callback behind, and exits. */
START_TEST(destroying_runs_the_last_tasks_callback_and_finishes_what_that_submits)
{
    struct last_task last = {0};
    mfut_pool *pool = new_pool(1);
    mfut_future *id = submitted(pool, give_thread_id, NULL);
    assert_ok(mfut_get(id, &last.thread_id, sizeof last.thread_id));
    mfut_future *task = submitted(pool, pass_gate, &last.gate);
    mfut_future *follow_up = then(task, submit_follow_up, pool), *timer = after(0);
    if (thread_level == MPI_THREAD_MULTIPLE) /* where the worker leaves nothing behind */
        last.gate.open = true;
    else
        assert_ok(mfut_defer(timer, finish_and_outlive_worker, &last));
    assert_ok(mfut_pool_destroy(pool));
    assert_int(follow_up, 1);
    RELEASE(id, task, follow_up, timer);
}
END_TEST

/* Ends when the main thread sleeps, which the ending then wakes. */
static int give_object_to_sleeper(mfut_future *parent, mfut_future *result, void *witness)
{
    (void)parent;
    reaches_state(getpid(), 'S');
    return mfut_set_object(result, witness, witness_destroy);
}

/* On one CPU, the thread that is woken tends to run before the worker can go on. */
START_TEST(a_worker_keeps_no_value_alive_once_it_has_handed_its_callbacks_over)
{
    enum { ROUNDS = 50 };
    static struct witness destructor;
    cpu_set_t all = own_cpus(), one;
    mfut_pool *pool = pool_on_one_cpu(&one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    int late = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        struct witness callback = {0};
        mfut_future *start = new_promise();
        mfut_future *task = then_on(pool, start, give_object_to_sleeper, &destructor);
        assert_ok(mfut_add_done_callback(task, witness_callback, &callback));
        assert_ok(set_int(start, 1));
        assert_ok(mfut_wait(task));
        while (!callback.calls)
            mfut_progress();
        RELEASE(start, task);
        late += destructor.calls != round;
    }
    ck_assert_int_eq(sched_setaffinity(0, sizeof all, &all), 0);
    assert_ok(mfut_pool_destroy(pool));
    ck_assert_int_eq(late, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_pool_has_the_threads_asked_for_or_one_for_each_cpu);
    tcase_add_test(tests, every_thread_keeps_to_the_creators_cpus_whoever_starts_it);
    tcase_add_test(tests, a_pool_returns_to_its_size_after_tasks_have_waited);
    tcase_add_test(tests, a_process_that_a_task_starts_has_the_signal_mask_of_the_pools_creator);
    tcase_add_test(tests, an_idle_worker_blocks_all_signals_but_faults_until_its_next_task);
    tcase_add_test(tests, an_idle_worker_sleeps_wakes_for_a_task_and_exits_with_its_pool);
    tcase_add_test(tests, destroying_runs_the_last_tasks_callback_and_finishes_what_that_submits);
    if (thread_level == MPI_THREAD_MULTIPLE)
        return;
    tcase_add_loop_test(tests, submitting_runs_the_callbacks_that_tasks_left_behind, 0,
                        SUBMISSIONS);
    tcase_add_test(tests, a_worker_keeps_no_value_alive_once_it_has_handed_its_callbacks_over);
}
