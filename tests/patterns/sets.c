/* Sets of requests, and partitions. */
#include "config.h"

#include "patterns.h"

#include <malloc.h>
#include <string.h>

enum { MANY = 3000 };

static struct seen {
    atomic_int calls, wrong;
    int times[MANY];
    int fails_at; /* plus one */
} seen;
static int in[MANY];

/* For receives whose tag and value are their index. */
static int note(int index, const MPI_Status *status, void *unused)
{
    (void)unused;
    seen.wrong += status->MPI_TAG != index || status->MPI_SOURCE != left() || in[index] != index;
    seen.times[index]++;
    seen.calls++;
    return seen.fails_at && index + 1 >= seen.fails_at ? APP_ERROR + index : 0;
}

static void post(MPI_Request requests[], int count, bool persistent)
{
    memset(&seen, 0, sizeof seen);
    for (int i = 0; i < count; i++) {
        in[i] = UNTOUCHED;
        (persistent ? MPI_Recv_init : MPI_Irecv)(&in[i], 1, MPI_INT, left(), i, MPI_COMM_WORLD,
                                                 &requests[i]);
    }
}

START_TEST(each_runs_once_for_every_request_as_it_succeeds_and_null_ones_are_skipped)
{
    static MPI_Request requests[MANY];
    const int count = _i ? MANY : 4;
    mfut_future *all;
    int miscounted = 0;
    post(requests, count, false);
    MPI_Cancel(&requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    meet();
    size_t futures = live_futures();
    assert_ok(mfut_from_requests(count, requests, 0, note, NULL, &all));
    ck_assert_uint_eq(live_futures(), futures + 1);
    ck_assert(requests[0] == MPI_REQUEST_NULL && requests[count - 1] == MPI_REQUEST_NULL);
    send_int(count - 1, right(), count - 1);
    while (seen.calls == 0)
        take_a_turn();
    assert_pending(all);
    ck_assert(dump_has(_i ? "2998 of 3000 pending, the first at index 0"
                          : "set of MPI requests, 2 of 4"));
    meet();
    for (int i = 0; i < count - 1; i++)
        if (i != 1)
            MPI_Send(&i, 1, MPI_INT, right(), i, MPI_COMM_WORLD);
    wait_on(into_request(all));
    for (int i = 0; i < count; i++)
        miscounted += seen.times[i] != (i != 1);
    ck_assert_int_eq(miscounted + seen.wrong, 0);
}
END_TEST

START_TEST(empty_and_inactive_sets_succeed_and_bad_ones_are_refused)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    mfut_future *all;
    assert_ok(mfut_from_requests(0, NULL, 0, note, NULL, &all));
    assert_ok(finish(all));
    assert_ok(mfut_startall(1, requests, 0, note, NULL, &all));
    assert_ok(finish(all));
    MPI_Recv_init(in, 1, MPI_INT, 0, TAG, MPI_COMM_SELF, &requests[1]);
    assert_fails(mfut_from_requests(2, requests, 8, NULL, NULL, &all), MFUT_ERR_ARG, "flags");
    assert_fails(mfut_startall(-1, requests, 0, NULL, NULL, &all), MFUT_ERR_ARG, "a count of -1");
    assert_fails(mfut_startall(1, NULL, 0, NULL, NULL, &all), MFUT_ERR_ARG, "NULL");
    ck_assert(!all && requests[1] != MPI_REQUEST_NULL);
    assert_ok(mfut_from_requests(2, requests, 0, NULL, NULL, &all));
    assert_ok(finish(all));
}
END_TEST

START_TEST(set_ends_only_with_its_last_request_and_has_the_first_failure)
{
    const bool fails_in_mpi = _i;
    MPI_Request requests[3];
    mfut_future *all;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    post(requests, 3, false);
    seen.fails_at = 2;
    assert_ok(mfut_from_requests(3, requests, 0, note, NULL, &all));
    MPI_Send((int[]){0, 0}, 1 + fails_in_mpi, MPI_INT, right(), 0, MPI_COMM_WORLD);
    while (!fails_in_mpi && seen.calls == 0)
        take_a_turn();
    send_int(1, right(), 1);
    while (seen.calls < 2 - fails_in_mpi)
        take_a_turn();
    assert_pending(all);
    meet();
    send_int(2, right(), 2);
    assert_fails(finish(all), fails_in_mpi ? MFUT_ERR_MPI : APP_ERROR + 1,
                 fails_in_mpi ? "request 0 of a set" : "returned");
    ck_assert(seen.times[0] == !fails_in_mpi && seen.times[2] == 1);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}
END_TEST

START_TEST(steady_rounds_keep_their_requests_and_allocate_nothing)
{
    enum { FACES = 6, ROUNDS = 300 };
    static const int out[FACES] = {0, 1, 2, 3, 4, 5};
    MPI_Request requests[2 * FACES];
    int code = 0;
    size_t heap = 0, rounds_that_allocated = 0;
    post(requests, FACES, true);
    for (int i = 0; i < FACES; i++)
        MPI_Send_init(&out[i], 1, MPI_INT, right(), i, MPI_COMM_WORLD, &requests[FACES + i]);
    for (int round = 0; round < ROUNDS; round++) {
        mfut_future *received, *sent;
        code |= mfut_startall(FACES, requests, MFUT_CANCELLABLE, note, NULL, &received);
        code |= mfut_startall(FACES, requests + FACES, 0, NULL, NULL, &sent);
        code |= finish(received) | finish(sent);
        MPI_Request none = MPI_REQUEST_NULL;
        heap = mallinfo2().uordblks;
        code |= mfut_startall(1, &none, 0, NULL, NULL, &sent);
        rounds_that_allocated += round > 0 && mallinfo2().uordblks != heap;
        code |= finish(sent);
    }
    ck_assert_int_eq(code + seen.wrong, 0);
    ck_assert_int_eq(seen.calls, (long)ROUNDS * FACES);
    ck_assert(rounds_that_allocated == 0 || !driven_inline());
    for (int i = 0; i < 2 * FACES; i++)
        assert_ok(MPI_Request_free(&requests[i]));
}
END_TEST

enum { BY_CANCEL, BY_DEADLINE, BY_FINALIZE, WAYS };

START_TEST(cancellable_round_lets_go_of_its_buffers_and_can_start_again)
{
    MPI_Request requests[2];
    mfut_future *all, *limited;
    post(requests, 2, true);
    assert_ok(mfut_startall(2, requests, MFUT_CANCELLABLE, note, NULL, &all));
    send_int(0, right(), 0);
    while (seen.calls == 0)
        take_a_turn();
    if (_i == BY_CANCEL)
        assert_ok(mfut_cancel(all));
    if (_i == BY_DEADLINE) {
        assert_ok(mfut_with_timeout(all, 0, &limited));
        assert_code(finish(limited), MFUT_ERR_TIMEOUT);
    }
    if (_i == BY_FINALIZE)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    assert_code(finish(all), MFUT_ERR_CANCELLED);
    meet();
    static const int values[] = {0, 1};
    mfut_future *sent[] = {sending(&values[0], 1, right(), 0), sending(&values[1], 1, right(), 1)};
    meet();
    ck_assert(in[1] == UNTOUCHED && seen.calls == 1);
    assert_ok(mfut_startall(2, requests, 0, note, NULL, &all));
    assert_ok(finish(all));
    assert_ok(finish(sent[0]) || finish(sent[1]));
    ck_assert(seen.calls == 3 && !seen.wrong);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}
END_TEST

START_TEST(set_that_is_not_cancellable_outlasts_a_cancel_and_its_communicator)
{
    MPI_Comm comm;
    MPI_Request requests[4];
    mfut_future *all;
    int sum = 0, one = 1, neighbour = UNTOUCHED;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    post(requests, 1, false);
    /* Open MPI crashes, with or without mfut, if a pending collective's communicator is freed. */
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    MPI_Irecv(&neighbour, 1, MPI_INT, left(), TAG, comm, &requests[2]);
    MPI_Issend(&world_rank, 1, MPI_INT, right(), TAG, comm, &requests[3]);
    assert_ok(mfut_from_requests(4, requests, 0, NULL, NULL, &all));
    assert_ok(mfut_cancel(all));
    MPI_Comm_free(&comm);
    assert_code(mfut_wait_for(all, 0), MFUT_ERR_PENDING);
    meet();
    send_int(0, right(), 0);
    assert_ok(finish(all));
    ck_assert(in[0] == 0 && sum == world_size && neighbour == left());
}
END_TEST

#ifdef HAVE_MPI_PARRIVED
START_TEST(partitions_end_as_they_arrive_or_with_their_round)
{
    enum { PARTS = 4, EACH = 1000 };
    int *out = new_sequence(0, PARTS * EACH), *got = new_sequence(-PARTS * EACH, PARTS * EACH);
    MPI_Request send, receive;
    mfut_future *sent, *round, *parts[PARTS], *unwanted, *promise = new_promise();
    MPI_Psend_init(out, PARTS, EACH, MPI_INT, right(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(got, PARTS, EACH, MPI_INT, left(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    for (int turn = 0; turn < 3; turn++) {
        assert_ok(mfut_start(&receive, 0, &round) || mfut_start(&send, 0, &sent));
        for (int i = 0; i < PARTS - 1; i++)
            assert_ok(mfut_parrived(round, i, &parts[i]));
        assert_ok(mfut_parrived(round, 2, &unwanted));
        assert_code(mfut_wait_for(parts[0], 0), MFUT_ERR_PENDING);
        ck_assert(dump_has("partition 1 of a persistent request"));
        assert_ok(mfut_cancel(unwanted));
        assert_code(finish(unwanted), MFUT_ERR_CANCELLED);
        /* No barrier: it could match the MPI_Comm_idup that Open MPI's first MPI_Psend_init starts.
         */
        MPI_Sendrecv(NULL, 0, MPI_INT, left(), TAG + 1, NULL, 0, MPI_INT, right(), TAG + 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < PARTS; i++)
            MPI_Pready(i, send);
        for (int i = 0; i < PARTS; i++) {
            if (i == PARTS - 1)
                assert_ok(mfut_wait(round) || mfut_parrived(round, i, &parts[i]));
            assert_ok(finish(parts[i]));
            ck_assert(is_sequence(got + (ptrdiff_t)i * EACH, i * EACH, EACH));
        }
        assert_ok(finish(round) || finish(sent));
        memset(got, 0, sizeof(int) * PARTS * EACH);
    }
    assert_fails(mfut_parrived(promise, 0, &round), MFUT_ERR_ARG, "mfut_start");
    mfut_release(promise);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    free(out);
    free(got);
}
END_TEST
#else
START_TEST(partitions_are_refused_where_mpi_has_none)
{
    assert_fails(mfut_parrived(NULL, 0, NULL), MFUT_ERR_STATE, "partitioned communication");
}
END_TEST
#endif

void add_tests_of_sets(TCase *tests)
{
    tcase_add_loop_test(
        tests, each_runs_once_for_every_request_as_it_succeeds_and_null_ones_are_skipped, 0, 2);
    tcase_add_test(tests, empty_and_inactive_sets_succeed_and_bad_ones_are_refused);
    /* To itself, MPICH reports a truncated message on the sender. */
    tcase_add_loop_test(tests, set_ends_only_with_its_last_request_and_has_the_first_failure, 0,
                        world_size > 1 ? 2 : 1);
    tcase_add_test(tests, steady_rounds_keep_their_requests_and_allocate_nothing);
    tcase_add_loop_test(tests, cancellable_round_lets_go_of_its_buffers_and_can_start_again, 0,
                        WAYS);
    tcase_add_test(tests, set_that_is_not_cancellable_outlasts_a_cancel_and_its_communicator);
#ifdef HAVE_MPI_PARRIVED
    tcase_add_test(tests, partitions_end_as_they_arrive_or_with_their_round);
#else
    tcase_add_test(tests, partitions_are_refused_where_mpi_has_none);
#endif
}
