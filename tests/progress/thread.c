/* The progress thread works while the program does anything else. */
#include "../bridge/peers.h"

#include <sched.h>
#include <stdlib.h>

const struct plan plan = {.name = "thread", .ranks = "2", .levels = "multiple", .own_init = true};

static void start(void)
{
    assert_ok(mfut_init(&(mfut_options){sizeof(mfut_options), MFUT_PROGRESS_THREAD}));
}

/* Calls nothing that makes progress. */
static void compute_until_done(const mfut_future *f)
{
    while (!mfut_done(f))
        sched_yield();
}

enum occupation { IN_BARRIER, IN_ALLREDUCE, COMPUTING, OCCUPATION_COUNT };

/* Rank 1 joins rank 0 only once it has had its answer. */
START_TEST(an_occupied_rank_still_answers)
{
    int value = UNTOUCHED, answer = 5;
    mfut_future *served = NULL;
    start();
    if (world_rank == 0) {
        served = receiving(&value, 1, 1, TAG);
        assert_ok(mfut_chain(&served, send_right, &value));
        assert_ok(mfut_progress()); /* which the thread stands back for */
    }
    meet();
    if (world_rank == 1) {
        send_int(6, 0, TAG);
        answer += receive_int(0, TAG);
    }
    if (_i == IN_BARRIER)
        MPI_Barrier(MPI_COMM_WORLD);
    if (_i == IN_ALLREDUCE)
        MPI_Allreduce(MPI_IN_PLACE, &answer, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (served)
        compute_until_done(served);
    mfut_release(served);
    assert_ok(mfut_finalize());
    ck_assert_int_eq(answer, world_rank == 1 || _i == IN_ALLREDUCE ? 11 : 5);
}
END_TEST

/* The pause before each piece of work varies, so that it meets the thread in every state: spinning,
 * about to sleep, and asleep. */
START_TEST(each_kind_of_work_wakes_the_thread)
{
    start();
    for (int turn = 0; turn < 60; turn++) {
        int polls = 3, value = UNTOUCHED;
        mfut_future *f = NULL;
        for (double end = MPI_Wtime() + turn * 10e-6; MPI_Wtime() < end;)
            sched_yield();
        if (turn % 3 == 0)
            f = polled(count_down, &polls);
        if (turn % 3 == 1)
            assert_ok(mfut_after(1e-4, &f));
        if (turn % 3 == 2) {
            f = receiving(&value, 1, world_rank, TAG);
            unbound.send(&turn, 1, MPI_INT, world_rank, TAG, MPI_COMM_WORLD);
        }
        compute_until_done(f);
        assert_ok(finish(f));
    }
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(the_thread_carries_out_mpi_cancel)
{
    start();
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, accept_cancel, NULL));
    MPI_Request request = request_for(promise);
    MPI_Cancel(&request);
    compute_until_done(promise);
    assert_cancelled_status(wait_on(request));
    mfut_release(promise);
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(the_thread_moves_a_large_message)
{
    int *out = new_sequence(world_rank, LARGE), *in = new_sequence(-1, LARGE);
    start();
    mfut_future *receive = receiving(in, LARGE, left(), TAG);
    mfut_future *send = sending(out, LARGE, right(), TAG);
    compute_until_done(receive);
    compute_until_done(send);
    RELEASE(receive, send);
    assert_ok(mfut_finalize());
    ck_assert(is_sequence(in, left(), LARGE));
    free(out);
    free(in);
}
END_TEST

static atomic_bool thread_waits;

static int wait_on_thread(mfut_future *result, void *promise)
{
    (void)result;
    thread_waits = true;
    return mfut_wait(promise);
}

START_TEST(finalizing_frees_a_callback_that_waits_on_the_thread)
{
    start();
    mfut_future *promise = new_promise(), *waiter = polled(wait_on_thread, promise);
    await_flag(&thread_waits);
    assert_ok(mfut_finalize());
    assert_code(code_of(waiter), MFUT_ERR_ABANDONED);
    RELEASE(promise, waiter);
}
END_TEST

START_TEST(the_thread_can_be_stopped_at_once_and_started_again)
{
    for (int turn = 0; turn < 50; turn++) {
        int polls = turn + 1;
        start();
        mfut_future *f = polled(count_down, &polls);
        assert_ok(mfut_finalize());
        assert_int(f, 0);
        mfut_release(f);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_occupied_rank_still_answers, 0, OCCUPATION_COUNT);
    tcase_add_test(tests, each_kind_of_work_wakes_the_thread);
    tcase_add_test(tests, the_thread_carries_out_mpi_cancel);
    tcase_add_test(tests, the_thread_moves_a_large_message);
    tcase_add_test(tests, finalizing_frees_a_callback_that_waits_on_the_thread);
    tcase_add_test(tests, the_thread_can_be_stopped_at_once_and_started_again);
}
