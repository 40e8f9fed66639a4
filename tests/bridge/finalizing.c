/* What the last mfut_finalize does with MPI operations and requests. */
#include "starters.h"

#include <stdlib.h>

const struct plan plan = {"finalizing", "2 4", USUAL_LEVELS, true};

static void start_library(void)
{
    assert_ok(mfut_init(NULL));
}

START_TEST(receives_of_every_kind_are_cancelled)
{
    int in[] = {UNTOUCHED, UNTOUCHED, UNTOUCHED};
    struct witness witness = {0};
    MPI_Request plain;
    MPI_Request persistent;
    MPI_Irecv(&in[0], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &plain);
    MPI_Recv_init(&in[1], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &persistent);
    mfut_future *receives[4] = {taken_over(&plain, MFUT_CANCELLABLE),
                                receiving(&in[2], 1, left(), TAG), probing(left(), TAG)};
    assert_ok(mfut_start(&persistent, MFUT_CANCELLABLE, &receives[3]));
    for (size_t i = 0; i < COUNT(receives); i++)
        assert_ok(mfut_add_done_callback(receives[i], witness_callback, &witness));

    assert_ok(mfut_finalize());
    ck_assert_int_eq(witness.calls, COUNT(receives));
    for (size_t i = 0; i < COUNT(receives); i++) {
        assert_cancelled_status(status_of(receives[i]));
        assert_code(finish(receives[i]), MFUT_ERR_CANCELLED);
    }
    meet();
    send_int(5, right(), TAG);
    ck_assert_int_eq(receive_int(left(), TAG), 5);
    ck_assert(in[0] == UNTOUCHED && in[1] == UNTOUCHED && in[2] == UNTOUCHED);
    assert_ok(MPI_Request_free(&persistent));
}
END_TEST

START_TEST(matched_receive_is_delivered)
{
    int buffer = UNTOUCHED;
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    send_int(5, right(), TAG);
    send_int(0, right(), GO_TAG);
    receive_int(left(), GO_TAG);
    assert_ok(mfut_finalize());
    assert_status(status_of(receive), left(), TAG, 1, MPI_INT);
    ck_assert_int_eq(buffer, 5);
    mfut_release(receive);
}
END_TEST

/* Runs a callback from inside the coming mfut_finalize, which cancels this receive. */
static void once_finalizing(mfut_callback_fn *fn, void *arg)
{
    mfut_future *never;
    assert_ok(mfut_irecv(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, &never));
    assert_ok(mfut_add_done_callback(never, fn, arg));
    mfut_release(never);
}

static void let_peers_go(mfut_future *f, void *unused)
{
    (void)f, (void)unused;
    for (int rank = 1; rank < world_size; rank++)
        MPI_Send(&rank, 1, MPI_INT, rank, GO_TAG, MPI_COMM_WORLD);
}

START_TEST(send_is_waited_for)
{
    int *data = new_sequence(world_rank, LARGE);
    if (world_rank == 0) {
        struct witness sent = {0};
        mfut_future *send = sending(data, LARGE, 1, TAG);
        assert_ok(mfut_add_done_callback(send, witness_callback, &sent));
        mfut_release(send);
        once_finalizing(let_peers_go, NULL);
        assert_ok(mfut_finalize());
        ck_assert_int_eq(sent.calls, 1);
        assert_ok(sent.code);
    } else {
        receive_int(0, GO_TAG);
        if (world_rank == 1) {
            assert_ok(finish(receiving(data, LARGE, 0, TAG)));
            ck_assert(is_sequence(data, 0, LARGE));
        }
        assert_ok(mfut_finalize());
    }
    free(data);
}
END_TEST

START_TEST(collective_is_waited_for)
{
    if (world_rank == 0)
        once_finalizing(let_peers_go, NULL);
    else
        receive_int(0, GO_TAG);
    int highest = UNTOUCHED;
    MPI_Request plain;
    MPI_Iallreduce(&world_rank, &highest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &plain);
    mfut_future *f = taken_over(&plain, 0);
    assert_ok(mfut_chain(&f, read_int, &highest));
    assert_ok(mfut_finalize());
    assert_int(f, world_size - 1);
    mfut_release(f);
}
END_TEST

static void try_in_callback(mfut_future *f, void *attempt)
{
    (void)f;
    try_start(attempt);
}

START_TEST(callback_can_start_nothing_once_it_has_begun)
{
    struct attempt attempt;
    mfut_future *f = ended_with(1);
    prepare_attempt(&attempt, _i, f);
    once_finalizing(try_in_callback, &attempt);
    assert_ok(mfut_finalize());
    assert_refused(&attempt, MFUT_ERR_STATE, "mfut_finalize");
    mfut_release(f);
}
END_TEST

START_TEST(requests_still_held_can_be_waited_on_cancelled_and_freed)
{
    int buffer;
    mfut_future *promise = new_promise();
    MPI_Request cancelled = into_request(receiving(&buffer, 1, left(), TAG));
    MPI_Request abandoned = quiet_request_for(promise);
    MPI_Request freed = request_for(promise);
    MPI_Request ended = into_request(ended_with(1));
    assert_ok(mfut_finalize());

    assert_cancelled_status(wait_on(cancelled));
    assert_local_status(wait_on(abandoned), 0);
    assert_ok(MPI_Request_free(&freed));
    assert_ok(MPI_Cancel(&ended));
    assert_local_status(wait_on(ended), sizeof(int));
    assert_code(finish(promise), MFUT_ERR_ABANDONED);
}
END_TEST

START_TEST(request_of_an_earlier_run_mixes_with_those_of_the_next)
{
    int in[2] = {UNTOUCHED, UNTOUCHED};
    MPI_Request requests[2] = {into_request(receiving(&in[0], 1, left(), TAG))};
    MPI_Status statuses[2];
    assert_ok(mfut_finalize());
    meet();
    start_library();
    requests[1] = into_request(receiving(&in[1], 1, left(), TAG));
    send_int(5, right(), TAG);
    assert_ok(complete_with(WAITALL, 2, requests, statuses));
    assert_cancelled_status(statuses[0]);
    ck_assert(in[0] == UNTOUCHED && in[1] == 5);
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(inner_finalize_leaves_receives_alone)
{
    int buffer = UNTOUCHED;
    start_library();
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    assert_ok(mfut_finalize());
    meet();
    send_int(5, right(), TAG);
    assert_status(wait_on(into_request(receive)), left(), TAG, 1, MPI_INT);
    assert_ok(mfut_finalize());
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_library, NULL);
    tcase_add_test(tests, receives_of_every_kind_are_cancelled);
    tcase_add_test(tests, matched_receive_is_delivered);
    tcase_add_test(tests, send_is_waited_for);
    tcase_add_test(tests, collective_is_waited_for);
    tcase_add_loop_test(tests, callback_can_start_nothing_once_it_has_begun, 0, STARTER_COUNT);
    tcase_add_test(tests, requests_still_held_can_be_waited_on_cancelled_and_freed);
    tcase_add_test(tests, request_of_an_earlier_run_mixes_with_those_of_the_next);
    tcase_add_test(tests, inner_finalize_leaves_receives_alone);
}
