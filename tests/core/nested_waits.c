/* Waits inside callbacks and handlers, and on other threads while MPI ends. MPI can end only once,
 * so that test comes last. */
#include "common.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

const struct plan plan = {"nested_waits", "1", "multiple", .own_init = true};

enum { CALLBACKS = 5000, WAITERS = 4 };

static _Thread_local int depth;
static atomic_int deepest, failures;

/* Waits, in the way that *way says, for a receive whose message has already been sent. */
static int exchange_inside(mfut_future *parent, mfut_future *result, void *way)
{
    (void)parent;
    (void)result;
    mfut_future *f = NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    if (++depth > deepest)
        deepest = depth;
    int code = mfut_irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF, &f);
    if (!code)
        code = mfut_isend(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF, NULL);
    if (!code)
        code = *(int *)way == 0 ? mfut_wait(f) : mfut_into_request(&f, &request);
    if (*(int *)way == 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else if (*(int *)way == 2)
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    mfut_release(f);
    depth--;
    return code;
}

/* Intel MPI queues even messages to self, and takes in only a few with each test. */
static void await_earlier_messages(void)
{
    MPI_Request last;
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_SELF, &last);
    unbound.send(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_SELF);
    for (int done = 0; !done;)
        unbound.test(&last, &done, MPI_STATUS_IGNORE);
}

START_TEST(callbacks_that_each_wait_for_finished_work_do_not_pile_up)
{
    static mfut_future *children[CALLBACKS];
    int way = _i;
    assert_ok(mfut_init(NULL));
    deepest = 0;
    for (int i = 0; i < CALLBACKS; i++) {
        assert_ok(mfut_irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &children[i]));
        assert_ok(mfut_chain(&children[i], exchange_inside, &way));
    }
    for (int i = 0; i < CALLBACKS; i++)
        unbound.send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    await_earlier_messages();
    assert_ok(mfut_wait_all(children, CALLBACKS));
    ck_assert_int_lt(deepest, MFUT_MAX_WAIT_DEPTH);
    for (int i = 0; i < CALLBACKS; i++)
        mfut_release(children[i]);
    assert_ok(mfut_finalize());
}
END_TEST

static int give_in(mfut_future *result, void *promise)
{
    (void)result;
    return mfut_set_error(promise, MFUT_ERR_CANCELLED, "stopped");
}

/* The poll can run only once the wait has begun, or beside it on a progress thread. */
static void stop_work_and_wait(mfut_future *promise, void *code)
{
    *(int *)code = mfut_from_poll(give_in, promise, NULL);
    if (*(int *)code == 0)
        *(int *)code = mfut_wait(promise);
}

START_TEST(cancel_handler_can_wait_for_its_own_promise)
{
    int code = 0;
    assert_ok(mfut_init(NULL));
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, stop_work_and_wait, &code));
    assert_ok(mfut_cancel(promise));
    ck_assert_int_eq(code, MFUT_ERR_CANCELLED);
    assert_ok(mfut_finalize());
    mfut_release(promise);
}
END_TEST

static atomic_int waiting;

static int count_once(mfut_future *result, void *unused)
{
    (void)unused;
    static _Thread_local bool counted;
    waiting += !counted;
    counted = true;
    return mfut_cancel_requested(result) ? 0 : MFUT_ERR_PENDING;
}

static void *wait_until_abandoned(void *promise)
{
    failures += mfut_wait(promise) != MFUT_ERR_ABANDONED;
    return NULL;
}

START_TEST(threads_that_wait_through_mpi_finalize_stay_out_of_mpi_afterwards)
{
    pthread_t threads[WAITERS];
    assert_ok(mfut_init(NULL));
    int drivers = WAITERS + !!(mfut_driven_by() & MFUT_DRIVEN_BY_THREAD);
    mfut_future *promise = new_promise();
    assert_ok(mfut_from_poll(count_once, NULL, NULL));
    for (int i = 0; i < 8; i++)
        assert_ok(mfut_irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, NULL));
    for (int i = 0; i < WAITERS; i++)
        assert_ok(pthread_create(&threads[i], NULL, wait_until_abandoned, promise));
    while (waiting < drivers - 1) /* a progress thread may stand back for good */
        sched_yield();
    assert_ok(MPI_Finalize());
    for (int i = 0; i < WAITERS; i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(failures, 0);
    mfut_release(promise);
}
END_TEST

void add_tests(TCase *tests)
{
    /* A progress thread may be testing the awaited receive, which then is not finished work. */
    if (!getenv("MFUT_PROGRESS"))
        tcase_add_loop_test(tests, callbacks_that_each_wait_for_finished_work_do_not_pile_up, 0, 3);
    tcase_add_test(tests, cancel_handler_can_wait_for_its_own_promise);
    tcase_add_test(tests, threads_that_wait_through_mpi_finalize_stay_out_of_mpi_afterwards);
}
