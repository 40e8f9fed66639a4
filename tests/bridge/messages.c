/* Sends and receives as futures. */
#include "peers.h"

#include <stdlib.h>
#include <string.h>

const struct plan plan = {"messages", "2 4", USUAL_LEVELS, false};

START_TEST(messages_of_any_size_go_round_the_ring)
{
    static const int counts[] = {0, 1, 1000, LARGE};
    int *out = new_sequence(world_rank, LARGE);
    int *in = new_sequence(-LARGE, LARGE);
    for (size_t i = 0; i < COUNT(counts); i++) {
        mfut_future *receive = receiving(in, LARGE, left(), TAG);
        mfut_future *send = sending(out, counts[i], right(), TAG);
        assert_ok(mfut_wait_all(FUTURES(receive, send)));
        ck_assert(is_sequence(in, left(), counts[i]));
        assert_status(status_of(receive), left(), TAG, counts[i], MPI_INT);
        ck_assert_int_eq(status_of(receive).MPI_ERROR, MPI_SUCCESS);
        assert_empty(receive);
        assert_empty(send);
        RELEASE(receive, send);
    }
    free(in);
    free(out);
}
END_TEST

static int ignore_parent(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)result, (void)unused;
    return 0;
}

START_TEST(status_of_a_receive_passes_through_links_but_not_functions)
{
    int in[5];
    const int out[3] = {0};
    mfut_future *receive = receiving(in, 5, MPI_ANY_SOURCE, MPI_ANY_TAG);
    mfut_future *same[] = {mfut_retain(receive), link_to(receive), shield_of(receive),
                           then(receive, link_result, receive)};
    mfut_future *child = then(receive, ignore_parent, NULL);
    mfut_future *all = all_of(FUTURES(receive));
    assert_ok(finish(sending(out, 3, right(), OTHER_TAG)));

    for (size_t i = 0; i < COUNT(same); i++) {
        assert_status(wait_on(request_for(same[i])), left(), OTHER_TAG, 3, MPI_INT);
        assert_status(status_of(same[i]), left(), OTHER_TAG, 3, MPI_INT);
    }
    release_all(same, COUNT(same));
    assert_status(wait_on(into_request(link_to(receive))), left(), OTHER_TAG, 3, MPI_INT);
    assert_local_status(wait_on(into_request(child)), 0);
    assert_local_status(wait_on(into_request(all)), 0);
    mfut_release(receive);
}
END_TEST

START_TEST(every_call_reports_the_status_of_a_receive)
{
    int in[2];
    MPI_Request request = into_request(receiving(in, 2, MPI_ANY_SOURCE, MPI_ANY_TAG));
    MPI_Status status;
    send_int(1, right(), _i);
    assert_ok(complete_with(_i, 1, &request, &status));
    assert_status(status, left(), _i, 1, MPI_INT);
}
END_TEST

START_TEST(messages_to_and_from_the_null_process_end_empty)
{
    int buffer = UNTOUCHED;
    assert_ok(finish(sending(&buffer, 1, MPI_PROC_NULL, TAG)));
    MPI_Request plain;
    MPI_Irecv(&buffer, 1, MPI_INT, MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &plain);
    MPI_Status expected = wait_on(plain);
    assert_status(wait_on(into_request(receiving(&buffer, 1, MPI_PROC_NULL, TAG))),
                  expected.MPI_SOURCE, expected.MPI_TAG, 0, MPI_INT);
    ck_assert_int_eq(buffer, UNTOUCHED);
}
END_TEST

START_TEST(datatype_and_communicator_may_be_freed_while_a_receive_is_pending)
{
    int in[] = {UNTOUCHED, UNTOUCHED, UNTOUCHED};
    const int out[] = {1, 2};
    MPI_Comm comm;
    MPI_Datatype strided;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    mfut_future *receive;
    mfut_future *send;
    assert_ok(mfut_irecv(in, 1, strided, left(), TAG, comm, &receive));
    MPI_Type_free(&strided);
    assert_ok(mfut_isend(out, 2, MPI_INT, right(), TAG, comm, &send));
    MPI_Comm_free(&comm);
    assert_ok(finish(receive));
    assert_ok(finish(send));
    ck_assert(in[0] == 1 && in[1] == UNTOUCHED && in[2] == 2);
}
END_TEST

START_TEST(futures_and_plain_receives_match_in_posting_order)
{
    int in[3];
    MPI_Request requests[3];
    requests[0] = into_request(receiving(&in[0], 1, left(), TAG));
    MPI_Irecv(&in[1], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &requests[1]);
    requests[2] = into_request(receiving(&in[2], 1, left(), TAG));
    for (int i = 0; i < 3; i++)
        send_int(i, right(), TAG);
    assert_ok(complete_with(WAITALL, 3, requests, NULL));
    ck_assert(is_sequence(in, 0, 3));
}
END_TEST

START_TEST(operations_run_when_their_futures_are_declined_or_released)
{
    static const int out[] = {0, 1, 2};
    static int in[3];
    MPI_Request request;
    assert_ok(mfut_irecv(&in[0], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, NULL));
    mfut_release(receiving(&in[1], 1, left(), TAG));
    MPI_Irecv(&in[2], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
    assert_ok(mfut_from_request(&request, MFUT_CANCELLABLE, NULL));
    assert_ok(mfut_progress());
    meet();
    for (int i = 0; i < 3; i++)
        assert_ok(mfut_isend(&out[i], 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, NULL));
    drive_until_nothing_lives();
    ck_assert(is_sequence(in, 0, 3));
}
END_TEST

static void overwrite_and_free(void *buffer)
{
    explicit_bzero(buffer, LARGE * sizeof(int));
    free(buffer);
}

START_TEST(send_buffer_is_the_applications_once_the_future_has_ended)
{
    int *out = new_sequence(world_rank, LARGE);
    int *in = new_sequence(-LARGE, LARGE);
    mfut_future *send = sending(out, LARGE, right(), TAG);
    assert_ok(mfut_defer(send, overwrite_and_free, out));
    assert_ok(mfut_progress());
    meet();
    assert_ok(finish(receiving(in, LARGE, left(), TAG)));
    assert_ok(finish(send));
    ck_assert(is_sequence(in, left(), LARGE));
    free(in);
}
END_TEST

START_TEST(failed_collection_stays_pending_while_a_receive_holds_its_buffer)
{
    int buffer = UNTOUCHED;
    mfut_future *failed = failed_with(APP_ERROR, "no disk");
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    mfut_future *all = all_of(FUTURES(failed, receive));
    RELEASE(failed, receive);
    assert_code(mfut_wait_for(all, 0), MFUT_ERR_PENDING);
    meet();
    send_int(5, right(), TAG);
    assert_code(finish(all), APP_ERROR);
    ck_assert_int_eq(buffer, 5);
}
END_TEST

START_TEST(receive_among_thousands_of_idle_ones_is_found)
{
    enum { MANY = 2000, CHOSEN = MANY / 3 };
    static int in[MANY];
    static mfut_future *receives[MANY];
    int code = 0;
    for (int i = 0; i < MANY && !code; i++)
        code = mfut_irecv(&in[i], 1, MPI_INT, left(), i, MPI_COMM_WORLD, &receives[i]);
    assert_ok(code);
    mfut_future *any = any_of(receives, MANY);
    send_int(5, right(), CHOSEN);
    wait_on(request_for(any));
    assert_winner(any, CHOSEN);
    ck_assert_int_eq(in[CHOSEN], 5);

    mfut_future *all = all_of(receives, MANY);
    assert_ok(mfut_cancel(all));
    assert_code(finish(all), MFUT_ERR_CANCELLED);
    release_all(receives, MANY);
    mfut_release(any);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, messages_of_any_size_go_round_the_ring);
    tcase_add_test(tests, status_of_a_receive_passes_through_links_but_not_functions);
    tcase_add_loop_test(tests, every_call_reports_the_status_of_a_receive, 0, CALL_COUNT);
    tcase_add_test(tests, messages_to_and_from_the_null_process_end_empty);
    tcase_add_test(tests, datatype_and_communicator_may_be_freed_while_a_receive_is_pending);
    tcase_add_test(tests, futures_and_plain_receives_match_in_posting_order);
    tcase_add_test(tests, operations_run_when_their_futures_are_declined_or_released);
    tcase_add_test(tests, send_buffer_is_the_applications_once_the_future_has_ended);
    tcase_add_test(tests, failed_collection_stays_pending_while_a_receive_holds_its_buffer);
    tcase_add_test(tests, receive_among_thousands_of_idle_ones_is_found);
}
