/* A pool counts on a thread from the moment it asks for one. These tests have the system refuse
 * that thread, after other things have happened to the pool. */
#include "fixtures.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

const struct plan plan = {.name = "refused_threads", .ranks = "1", .levels = THREADED_LEVELS};

/* The time after which a future that has not ended is taken to be stranded. */
#define PATIENCE 20.0

struct refusal {
    void (*meanwhile)(void *arg); /* may be NULL; runs on the thread that asked */
    void *arg;
};

static struct refusal *_Atomic next_refusal;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved */
int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
                   void *(*run)(void *), void *restrict arg)
{
    const struct refusal *refusal = atomic_exchange(&next_refusal, NULL);
    if (refusal) {
        if (refusal->meanwhile)
            refusal->meanwhile(refusal->arg);
        return EAGAIN;
    }
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) = NULL;
    /* A sanitizer that is linked statically is not next in line, and has to see every thread. */
    void *symbol = dlsym(RTLD_DEFAULT, "__interceptor_pthread_create");
    if (!symbol)
        symbol = dlsym(RTLD_NEXT, "pthread_create");
    memcpy((void *)&real, (const void *)&symbol, sizeof real);
    return real(thread, attributes, run, arg);
}

START_TEST(a_pool_that_is_refused_a_thread_is_not_created)
{
    static struct refusal refusal;
    mfut_pool *pool = stale_pointer();
    next_refusal = &refusal;
    assert_fails(mfut_pool_create(2, &pool), MFUT_ERR_LIMIT, "the system refused thread 1");
    ck_assert_ptr_null(pool);
}
END_TEST

START_TEST(a_task_that_is_refused_a_spare_fails_its_wait_and_the_queue_goes_on)
{
    static struct refusal refusal;
    mfut_pool *pool = new_pool(1);
    mfut_future *promise = new_promise(), *parent = new_promise();
    mfut_future *queued = then_on(pool, parent, add_one, NULL);
    static struct gate gate;
    occupy(pool, &gate);
    mfut_future *waiter = submitted(pool, wait_task, promise);
    assert_ok(set_int(parent, 1));
    next_refusal = &refusal;
    gate.open = true;
    assert_ok(mfut_wait_for(queued, PATIENCE));
    assert_fails(mfut_wait_for(waiter, PATIENCE), MFUT_ERR_LIMIT, "thread");
    assert_ok(set_int(promise, 1));
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(promise, parent, queued, waiter);
}
END_TEST

static void set_promise(void *promise)
{
    set_int(promise, 1);
}

START_TEST(every_task_that_counted_on_the_only_thread_fails_and_a_later_one_runs)
{
    static struct refusal refusal = {.meanwhile = set_promise};
    mfut_pool *pool = new_pool(1);
    mfut_future *parents[3], *children[3];
    for (size_t i = 0; i < COUNT(parents); i++) {
        parents[i] = new_promise();
        children[i] = then_on(pool, parents[i], add_one, NULL);
    }
    assert_ok(mfut_pool_destroy(pool));
    refusal.arg = parents[1];
    next_refusal = &refusal;
    assert_ok(set_int(parents[0], 1));
    assert_fails(mfut_wait_for(children[0], PATIENCE), MFUT_ERR_LIMIT,
                 "no thread could be started");
    assert_fails(mfut_wait_for(children[1], PATIENCE), MFUT_ERR_LIMIT,
                 "no thread could be started");
    assert_ok(set_int(parents[2], 1));
    assert_ok(mfut_wait_for(children[2], PATIENCE));
    release_all(parents, COUNT(parents));
    release_all(children, COUNT(children));
}
END_TEST

struct later_task {
    mfut_future *future;
    int code;
};

static void wait_for_later_task(void *arg)
{
    struct later_task *later = arg;
    later->code = mfut_wait_for(later->future, PATIENCE);
}

START_TEST(what_a_refused_task_sets_off_may_wait_for_a_later_task)
{
    static struct refusal refusal = {.meanwhile = set_promise};
    mfut_pool *pool = new_pool(1);
    mfut_future *parents[] = {new_promise(), new_promise()};
    mfut_future *first = then_on(pool, parents[0], add_one, NULL);
    struct later_task later = {then_on(pool, parents[1], add_one, NULL), 0};
    assert_ok(mfut_defer(first, wait_for_later_task, &later));
    assert_ok(mfut_pool_destroy(pool));
    refusal.arg = parents[1];
    next_refusal = &refusal;
    assert_ok(set_int(parents[0], 1));
    assert_code(mfut_wait(first), MFUT_ERR_LIMIT);
    ck_assert_int_eq(later.code, MFUT_ERR_LIMIT);
    RELEASE(parents[0], parents[1], first, later.future);
}
END_TEST

/* A pool of two, of which one thread waits and the other is held in a gate. */
struct short_pool {
    struct gate gate;
    atomic_int worker; /* the id of the thread that came out of the gate */
    atomic_bool worker_slept;
    mfut_future *last_parent;
};

static int note_worker(mfut_future *result, void *arg)
{
    (void)result;
    ((struct short_pool *)arg)->worker = gettid();
    return 0;
}

/* The worker takes the task for which the thread was wanted, and goes to sleep. The next task then
 * finds a thread on its way, and wakes nobody. */
static void let_worker_sleep_then_queue(void *arg)
{
    struct short_pool *own = arg;
    own->gate.open = true;
    while (!own->worker)
        sched_yield();
    own->worker_slept = reaches_state(own->worker, 'S');
    set_int(own->last_parent, 1);
}

START_TEST(a_sleeping_worker_takes_the_task_that_counted_on_the_refused_thread)
{
    static struct short_pool state;
    static struct refusal refusal = {let_worker_sleep_then_queue, &state};
    mfut_pool *pool = new_pool(2);
    state.last_parent = new_promise();
    mfut_future *last = then_on(pool, state.last_parent, add_one, NULL);
    occupy(pool, &state.gate);
    mfut_future *promise = new_promise(), *waiter = submitted(pool, wait_task, promise);
    next_refusal = &refusal;
    assert_ok(mfut_submit(pool, note_worker, &state, NULL));
    int code = mfut_wait_for(last, PATIENCE);
    assert_ok(set_int(promise, 1));
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(code);
    ck_assert(state.worker_slept);
    assert_empty(waiter);
    RELEASE(state.last_parent, last, promise, waiter);
}
END_TEST

/* A pool of one, whose thread waits for a promise. */
struct waiting_pool {
    mfut_future *promise;
    atomic_int worker;
    struct witness task;
};

static int note_worker_and_wait(mfut_future *result, void *arg)
{
    struct waiting_pool *own = arg;
    own->worker = gettid();
    return wait_task(result, own->promise);
}

/* The worker comes back, and either takes the queued task or exits. If the spare was asked for by
 * the worker itself, it can do neither yet. */
static void bring_worker_back(void *arg)
{
    struct waiting_pool *own = arg;
    set_int(own->promise, 1);
    while (own->worker != gettid() && !own->task.calls && thread_state(own->worker) != 0)
        sched_yield();
}

START_TEST(a_worker_does_not_make_way_for_a_thread_that_may_never_come)
{
    static struct waiting_pool state;
    static struct refusal refusal = {bring_worker_back, &state};
    mfut_pool *pool = new_pool(1);
    state.promise = new_promise();
    assert_ok(mfut_submit(pool, note_worker_and_wait, &state, NULL));
    while (!state.worker)
        sched_yield();
    ck_assert(reaches_state(state.worker, 'S'));
    next_refusal = &refusal;
    mfut_future *task = submitted(pool, give_one, &state.task);
    int code = mfut_wait_for(task, PATIENCE);
    assert_ok(mfut_pool_destroy(pool));
    assert_ok(code);
    RELEASE(state.promise, task);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_pool_that_is_refused_a_thread_is_not_created);
    tcase_add_test(tests, a_task_that_is_refused_a_spare_fails_its_wait_and_the_queue_goes_on);
    tcase_add_test(tests, every_task_that_counted_on_the_only_thread_fails_and_a_later_one_runs);
    tcase_add_test(tests, what_a_refused_task_sets_off_may_wait_for_a_later_task);
    tcase_add_test(tests, a_sleeping_worker_takes_the_task_that_counted_on_the_refused_thread);
    tcase_add_test(tests, a_worker_does_not_make_way_for_a_thread_that_may_never_come);
}
