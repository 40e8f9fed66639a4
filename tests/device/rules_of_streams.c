/* Streams that wait for futures, and functions that wait for streams. */
#include "rules.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static mfut_future *new_promise(void)
{
    mfut_future *f = NULL;
    assert_ok(mfut_create(&f));
    return f;
}

static int count_call(void *count)
{
    ++*(atomic_int *)count;
    return 0;
}

static void *set_promise(void *promise)
{
    (void)mfut_set_result(promise, NULL, 0);
    return NULL;
}

START_TEST(stream_goes_on_when_its_futures_have_ended_in_any_order_with_no_progress)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = new_stream(device);
    mfut_future *promises[] = {new_promise(), new_promise()};
    atomic_int calls = 0;
    pthread_t thread;
    for (int i = 0; i < 2; i++)
        assert_ok(mfut_stream_wait(stream, promises[i]) ||
                  mfut_stream_call(stream, count_call, &calls));
    set_promise(promises[1]);
    let_others_run(device);
    ck_assert_int_eq(calls, 0);
    assert_ok(pthread_create(&thread, NULL, set_promise, promises[0]) ||
              pthread_join(thread, NULL));
    while (calls < 2)
        sched_yield();
    assert_ok(synchronize(stream) || finish(promises[0]) || finish(promises[1]));
    mfut_stream_release(stream);
}
END_TEST

START_TEST(failed_future_fails_the_next_future_and_the_next_kernel_and_the_stream_goes_on)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    atomic_int calls = 0;
    for (int has_ended = 0; has_ended < 2; has_ended++) {
        mfut_future *promise = new_promise();
        mfut_tensor *t = ramp(device, 0);
        if (has_ended)
            assert_ok(mfut_set_error(promise, BROKEN, "no halo"));
        assert_ok(mfut_stream_wait(stream, promise) || mfut_tensor_use(t, stream, NULL));
        assert_ok(mfut_stream_call(stream, count_call, &calls));
        if (!has_ended)
            assert_ok(mfut_set_error(promise, BROKEN, "no halo"));
        mfut_release(promise);
        assert_fails(synchronize(stream), BROKEN, "no halo");
        assert_ok(synchronize(stream));
        ck_assert_int_eq(calls, has_ended + 1);
        assert_fails(code_of_read(t), BROKEN, "no halo");
        assert_code(synchronize(stream), BROKEN);
        mfut_tensor_release(t);
    }
    ck_assert_int_eq(unseen_failures, 0);
}
END_TEST

START_TEST(stream_waits_for_the_work_behind_a_value_too)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = new_stream(device);
    mfut_tensor *t = ramp(device, 0);
    atomic_int calls = 0;
    hold(current_stream(device));
    mfut_future *f = future_of(t);
    assert_ok(mfut_stream_wait(stream, f) || mfut_stream_call(stream, count_call, &calls));
    mfut_release(f);
    let_others_run(device);
    ck_assert_int_eq(calls, 0);
    let_go();
    assert_ok(synchronize(stream));
    ck_assert_int_eq(calls, 1);
    mfut_tensor_release(t);
    mfut_stream_release(stream);
}
END_TEST

START_TEST(dropped_promise_and_finalizing_let_a_held_stream_go)
{
    mfut_stream *stream = current_stream(device_of_run(_i));
    mfut_future *promise = new_promise();
    atomic_int calls = 0;
    assert_ok(mfut_stream_wait(stream, promise));
    mfut_release(promise);
    assert_code(synchronize(stream), MFUT_ERR_ABANDONED);
    assert_ok(mfut_irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &promise));
    assert_ok(mfut_stream_wait(stream, promise) || mfut_stream_call(stream, count_call, &calls));
    mfut_release(promise);
    assert_ok(mfut_finalize() || mfut_init(NULL));
    ck_assert_int_eq(calls, 1);
}
END_TEST

START_TEST(more_operators_than_slots_may_wait_behind_a_hold)
{
    mfut_device *device = device_of_run(_i);
    mfut_future *promise = new_promise();
    mfut_tensor *t = ramp(device, 0);
    assert_ok(mfut_stream_wait(current_stream(device), promise));
    for (int i = 0; i < 100; i++) {
        mfut_tensor *next = apply("relu", t, NULL);
        mfut_tensor_release(t);
        t = next;
    }
    assert_ok(mfut_set_result(promise, NULL, 0) || finish(promise));
    ck_assert(holds_ramp(t, 0, 1));
    mfut_tensor_release(t);
}
END_TEST

enum { FUNCTIONS = 5 };
static int numbers[FUNCTIONS] = {0, 1, 2, 3, 4};

/* The first drives progress before it sends, which lets the others become ready. */
static int send_number(mfut_future *result, void *number)
{
    mfut_future *sent = NULL;
    if (number == numbers && mfut_after(0.005, &sent) == 0)
        (void)finish(sent);
    int code = mfut_isend(number, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &sent);
    return code ? code : mfut_forward(result, &sent);
}

START_TEST(enqueued_functions_run_after_the_work_and_in_order_also_when_finalizing)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    for (int finalizes = 0; finalizes < 2; finalizes++) {
        int got[FUNCTIONS];
        MPI_Request requests[FUNCTIONS];
        MPI_Status statuses[FUNCTIONS];
        int flag = 1;
        hold(stream);
        for (int i = 0; i < FUNCTIONS; i++) {
            MPI_Irecv(&got[i], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
            assert_ok(mfut_stream_enqueue(stream, send_number, &numbers[i], NULL));
        }
        let_others_run(device);
        MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
        ck_assert(!flag);
        let_go();
        if (finalizes)
            assert_ok(mfut_finalize() || mfut_init(NULL));
        MPI_Waitall(FUNCTIONS, requests, statuses);
        ck_assert_mem_eq(got, numbers, sizeof got);
    }
    ck_assert_int_eq(unseen_failures, 0);
}
END_TEST

static int count_start(mfut_future *result, void *count)
{
    (void)result;
    return count_call(count);
}

START_TEST(failure_skips_enqueued_functions_until_a_stream_future_has_taken_it)
{
    mfut_stream *stream = current_stream(device_of_run(_i));
    mfut_future *f = NULL;
    atomic_int calls = 0;
    assert_ok(mfut_stream_call(stream, broken_function, NULL));
    for (int i = 0; i < 2; i++) {
        assert_ok(mfut_stream_enqueue(stream, count_start, &calls, &f));
        assert_fails(finish(f), BROKEN, "diverged");
    }
    assert_code(synchronize(stream), BROKEN);
    hold(stream);
    assert_ok(mfut_stream_enqueue(stream, count_start, &calls, &f) || mfut_cancel(f));
    let_go();
    assert_code(finish(f), MFUT_ERR_CANCELLED);
    ck_assert_int_eq(calls, 0);
    assert_ok(mfut_stream_enqueue(stream, count_start, &calls, &f) || finish(f));
    ck_assert_int_eq(calls, 1);
}
END_TEST

START_TEST(failure_that_nobody_looks_at_is_reported_once)
{
    mfut_device *device = device_of_run(_i);
    mfut_tensor *x = ramp(device, 0);
    mfut_tensor *y = apply("broken", x, NULL);
    mfut_tensor_release(apply("relu", y, NULL));
    mfut_tensor_release(y);
    mfut_tensor_release(x);
    assert_ok(mfut_finalize() || mfut_init(NULL));
    ck_assert_int_eq(unseen_failures, 1);
}
END_TEST

START_TEST(backend_that_cannot_adopt_says_so)
{
    mfut_stream *stream = NULL;
    mfut_future *f = NULL;
    assert_fails(mfut_stream_adopt("cpu", &f, &stream), MFUT_ERR_STATE, "cannot adopt streams");
    assert_fails(mfut_from_event("cpu", &f, &f), MFUT_ERR_STATE, "cannot adopt events");
    assert_fails(mfut_stream_adopt("abacus", &f, &stream), MFUT_ERR_NOT_FOUND, "abacus");
    assert_fails(mfut_stream_adopt(NULL, &f, &stream), MFUT_ERR_ARG, "name");
}
END_TEST

void add_tests_of_streams(TCase *tests)
{
    add_on_each_device(tests,
                       stream_goes_on_when_its_futures_have_ended_in_any_order_with_no_progress);
    add_on_each_device(
        tests, failed_future_fails_the_next_future_and_the_next_kernel_and_the_stream_goes_on);
    add_on_each_device(tests, stream_waits_for_the_work_behind_a_value_too);
    add_on_each_device(tests, dropped_promise_and_finalizing_let_a_held_stream_go);
    add_on_each_device(tests, more_operators_than_slots_may_wait_behind_a_hold);
    add_on_each_device(tests,
                       enqueued_functions_run_after_the_work_and_in_order_also_when_finalizing);
    add_on_each_device(tests, failure_skips_enqueued_functions_until_a_stream_future_has_taken_it);
    add_on_each_device(tests, failure_that_nobody_looks_at_is_reported_once);
    tcase_add_test(tests, backend_that_cannot_adopt_says_so);
}
