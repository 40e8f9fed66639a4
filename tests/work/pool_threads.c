/* How many threads a pool has, where they run, and what they leave alone. */
#include "fixtures.h"

#include <sched.h>
#include <signal.h>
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

static int read_signal_mask(mfut_future *result, void *mask)
{
    (void)result;
    return pthread_sigmask(SIG_BLOCK, NULL, mask);
}

START_TEST(workers_block_all_signals_but_faults_and_the_creator_keeps_its_mask)
{
    sigset_t before, theirs, ours;
    assert_ok(read_signal_mask(NULL, &before));
    mfut_pool *pool = new_pool(1);
    assert_ok(mfut_submit(pool, read_signal_mask, &theirs, NULL));
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(read_signal_mask(NULL, &ours));
    const int blocked[] = {SIGINT, SIGTERM, SIGALRM, SIGUSR1, SIGCHLD};
    for (size_t i = 0; i < COUNT(blocked); i++) {
        ck_assert(sigismember(&theirs, blocked[i]));
        ck_assert_int_eq(sigismember(&ours, blocked[i]), sigismember(&before, blocked[i]));
    }
    ck_assert(!sigismember(&theirs, SIGSEGV) && !sigismember(&theirs, SIGFPE));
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
    tcase_add_test(tests, workers_block_all_signals_but_faults_and_the_creator_keeps_its_mask);
    tcase_add_test(tests, an_idle_worker_sleeps_wakes_for_a_task_and_exits_with_its_pool);
    tcase_add_test(tests, destroying_runs_the_last_tasks_callback_and_finishes_what_that_submits);
    if (thread_level < MPI_THREAD_MULTIPLE)
        tcase_add_test(tests, a_worker_keeps_no_value_alive_once_it_has_handed_its_callbacks_over);
}
