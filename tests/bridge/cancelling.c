/* Cancelling MPI operations: only a receive that has matched nothing stops. */
#include "peers.h"

#include <stdlib.h>

const struct plan plan = {"cancelling", "2 4", USUAL_LEVELS, false};

/* Gives a request to cancel every chance to act, and checks that the future goes on. */
static void cancel_in_vain(mfut_future *f)
{
    assert_ok(mfut_cancel(f));
    for (int pass = 0; pass < 10; pass++)
        assert_code(mfut_wait_for(f, 0), MFUT_ERR_PENDING);
    ck_assert(mfut_cancel_requested(f));
}

/* The next message is left for a plain receive, and the buffer alone. */
static void assert_receive_is_gone(const int *buffer)
{
    meet();
    send_int(5, right(), TAG);
    ck_assert_int_eq(receive_int(left(), TAG), 5);
    ck_assert_int_eq(*buffer, UNTOUCHED);
}

START_TEST(unmatched_receives_of_every_kind_are_cancelled)
{
    int buffer = UNTOUCHED;
    int other = UNTOUCHED;
    MPI_Request plain;
    MPI_Irecv(&other, 1, MPI_INT, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &plain);
    mfut_future *receives[] = {receiving(&buffer, 1, left(), TAG),
                               taken_over(&plain, MFUT_CANCELLABLE), probing(left(), TAG)};
    for (size_t i = 0; i < COUNT(receives); i++) {
        assert_ok(mfut_cancel(receives[i]));
        assert_ok(mfut_cancel(receives[i]));
        assert_code(mfut_wait(receives[i]), MFUT_ERR_CANCELLED);
        assert_cancelled_status(status_of(receives[i]));
        ck_assert_int_eq(status_of(receives[i]).MPI_ERROR, MPI_SUCCESS);
        assert_cancelled_status(wait_on(into_request(receives[i])));
    }
    assert_receive_is_gone(&buffer);
    ck_assert_int_eq(other, UNTOUCHED);
}
END_TEST

START_TEST(mpi_cancel_travels_up_a_chain_to_the_receive)
{
    int buffer = UNTOUCHED;
    struct witness skipped = {0};
    mfut_future *f = receiving(&buffer, 1, left(), TAG);
    assert_ok(mfut_chain(&f, add_one, &skipped));
    MPI_Request request = into_request(all_of(FUTURES(f)));
    mfut_release(f);
    MPI_Cancel(&request);
    assert_cancelled_status(wait_on(request));
    ck_assert_int_eq(skipped.calls, 0);
    assert_receive_is_gone(&buffer);
}
END_TEST

START_TEST(cancel_reaches_a_receive_that_is_linked_later)
{
    int buffer = UNTOUCHED;
    mfut_future *promise = new_promise();
    assert_ok(mfut_cancel(promise));
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    assert_ok(mfut_forward(promise, &receive));
    assert_code(finish(promise), MFUT_ERR_CANCELLED);
    assert_receive_is_gone(&buffer);
}
END_TEST

START_TEST(matched_receive_keeps_its_message)
{
    int buffer = UNTOUCHED;
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    send_int(5, right(), TAG);
    meet();
    send_int(0, right(), GO_TAG);
    receive_int(left(), GO_TAG);
    assert_ok(mfut_cancel(receive));
    assert_status(wait_on(into_request(receive)), left(), TAG, 1, MPI_INT);
    ck_assert_int_eq(buffer, 5);
}
END_TEST

/* Whichever side wins, the message is delivered exactly once. */
START_TEST(cancel_that_races_with_a_large_message_never_discards_it)
{
    int *out = new_sequence(world_rank, LARGE);
    int *expected = new_sequence(left(), LARGE);
    for (int passes = 0; passes < 6; passes++) {
        mfut_future *send = sending(out, LARGE, right(), TAG);
        mfut_future *probe = probing(left(), TAG);
        if (passes % 2)
            meet();
        for (int pass = 0; pass < passes / 2; pass++)
            mfut_progress();
        assert_ok(mfut_cancel(probe));
        if (mfut_wait(probe) == MFUT_ERR_CANCELLED) {
            mfut_release(probe);
            probe = probing(left(), TAG);
        }
        assert_ok(mfut_wait_all(FUTURES(probe, send)));
        ck_assert(holds(probe, expected, LARGE * sizeof(int)));
        RELEASE(probe, send);
    }
    free(expected);
    free(out);
}
END_TEST

START_TEST(receive_not_marked_cancellable_runs_to_its_end)
{
    int buffer = UNTOUCHED;
    MPI_Request plain;
    MPI_Irecv(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &plain);
    mfut_future *receive = taken_over(&plain, 0);
    cancel_in_vain(receive);
    meet();
    send_int(5, right(), TAG);
    assert_ok(finish(receive));
    ck_assert_int_eq(buffer, 5);
}
END_TEST

START_TEST(sends_run_to_their_end)
{
    int *out = new_sequence(world_rank, LARGE);
    int *in = new_sequence(-LARGE, LARGE);
    MPI_Request plain;
    MPI_Issend(&world_rank, 1, MPI_INT, right(), OTHER_TAG, MPI_COMM_WORLD, &plain);
    mfut_future *synchronous = taken_over(&plain, 0);
    mfut_future *large = sending(out, LARGE, right(), TAG);
    cancel_in_vain(synchronous);
    assert_ok(mfut_cancel(large));
    assert_ok(mfut_progress());
    meet();

    ck_assert_int_eq(receive_int(left(), OTHER_TAG), left());
    assert_ok(finish(receiving(in, LARGE, left(), TAG)));
    ck_assert(is_sequence(in, left(), LARGE));
    assert_ok(finish(large));
    assert_ok(mfut_wait(synchronous));
    MPI_Status status = wait_on(into_request(synchronous));
    ck_assert(!was_cancelled(&status));
    free(in);
    free(out);
}
END_TEST

START_TEST(barrier_runs_to_its_end)
{
    if (world_rank != 0)
        receive_int(0, GO_TAG);
    MPI_Request plain;
    MPI_Ibarrier(MPI_COMM_WORLD, &plain);
    mfut_future *barrier = taken_over(&plain, 0);
    MPI_Request request = request_for(barrier);
    MPI_Cancel(&request);
    if (world_rank == 0) {
        cancel_in_vain(barrier);
        for (int rank = 1; rank < world_size; rank++)
            send_int(0, rank, GO_TAG);
    }
    MPI_Status status = wait_on(request);
    ck_assert(!was_cancelled(&status));
    assert_ok(finish(barrier));
}
END_TEST

START_TEST(ended_receive_keeps_its_outcome)
{
    int buffer = UNTOUCHED;
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    send_int(5, right(), TAG);
    assert_ok(mfut_wait(receive));
    assert_ok(mfut_cancel(receive));
    assert_ok(mfut_progress());
    assert_status(wait_on(into_request(receive)), left(), TAG, 1, MPI_INT);
    ck_assert_int_eq(buffer, 5);
}
END_TEST

START_TEST(shielded_receive_goes_on_behind_its_cancelled_shield)
{
    int buffer = UNTOUCHED;
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    MPI_Request request = into_request(shield_of(receive));
    MPI_Cancel(&request);
    assert_cancelled_status(wait_on(request));
    meet();
    send_int(5, right(), TAG);
    assert_ok(finish(receive));
    ck_assert_int_eq(buffer, 5);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, unmatched_receives_of_every_kind_are_cancelled);
    tcase_add_test(tests, mpi_cancel_travels_up_a_chain_to_the_receive);
    tcase_add_test(tests, cancel_reaches_a_receive_that_is_linked_later);
    tcase_add_test(tests, matched_receive_keeps_its_message);
    tcase_add_test(tests, cancel_that_races_with_a_large_message_never_discards_it);
    tcase_add_test(tests, receive_not_marked_cancellable_runs_to_its_end);
    tcase_add_test(tests, sends_run_to_their_end);
    tcase_add_test(tests, barrier_runs_to_its_end);
    tcase_add_test(tests, ended_receive_keeps_its_outcome);
    tcase_add_test(tests, shielded_receive_goes_on_behind_its_cancelled_shield);
}
