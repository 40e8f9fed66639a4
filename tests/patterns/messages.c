/* Receiving every message, futures as messages, synchronous sends, and chains on a pool. */
#include "patterns.h"

#include <string.h>

static const int lengths[] = {0, 1, 64, 65, 5000, LARGE, 2};
static atomic_int taken, wrong;
static int last_wanted;

/* Message n has lengths[n] ints, which count from n. */
static int take(const void *data, size_t size, int source, void *unused)
{
    (void)unused;
    int number = taken;
    int length = lengths[number % COUNT(lengths)];
    wrong += source != left() || size != length * sizeof(int) || (uintptr_t)data % 16 ||
             !is_sequence(data, number, length);
    taken++;
    return number == last_wanted ? APP_ERROR : 0;
}

static mfut_future *send_numbered(int number, MPI_Comm comm)
{
    mfut_future *sent;
    int length = lengths[number % COUNT(lengths)];
    int *values = new_sequence(number, length + 1);
    assert_ok(mfut_isend(values, length, MPI_INT, right(), TAG, comm, &sent));
    assert_ok(mfut_defer(sent, free, values));
    return sent;
}

enum { BY_CODE, BY_CANCEL, BY_DEADLINE, BY_FINALIZE, WAYS };

/* A second receive gets what the first has left, on a communicator that is then freed. */
START_TEST(every_message_is_given_in_order_or_left_in_mpi)
{
    enum { FIRST = 9, ALL = 20 };
    mfut_future *sent[ALL], *each, *limited;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    taken = wrong = 0;
    last_wanted = _i == BY_CODE ? FIRST - 1 : ALL - 1;
    assert_ok(mfut_recv_each(MPI_ANY_SOURCE, TAG, comm, take, NULL, &each));
    ck_assert(dump_has("receive of every message from any rank, tag 7"));
    meet();
    int count = 0;
    for (; count < (_i == BY_CODE ? ALL : FIRST); count++)
        sent[count] = send_numbered(count, comm);
    while (taken < FIRST)
        take_a_turn();
    if (_i != BY_CODE)
        assert_ok(mfut_wait_all(sent, FIRST));
    if (_i == BY_CANCEL)
        assert_ok(mfut_cancel(each));
    if (_i == BY_DEADLINE) {
        assert_ok(mfut_with_timeout(each, 0, &limited));
        assert_code(finish(limited), MFUT_ERR_TIMEOUT);
    }
    if (_i == BY_FINALIZE)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    assert_code(finish(each), _i == BY_CODE ? APP_ERROR : MFUT_ERR_CANCELLED);
    ck_assert_int_eq(taken, FIRST);

    meet();
    last_wanted = ALL - 1;
    for (; count < ALL; count++)
        sent[count] = send_numbered(count, comm);
    assert_ok(mfut_recv_each(left(), MPI_ANY_TAG, comm, take, NULL, &each));
    MPI_Comm_free(&comm);
    assert_code(finish(each), APP_ERROR);
    ck_assert(taken == ALL && !wrong);
    assert_ok(mfut_wait_all(sent, ALL));
    release_all(sent, ALL);
}
END_TEST

START_TEST(receive_from_nobody_succeeds_and_bad_arguments_are_refused)
{
    mfut_future *f, *value = ended_with(1);
    assert_ok(mfut_recv_each(MPI_PROC_NULL, TAG, MPI_COMM_WORLD, take, NULL, &f));
    assert_ok(finish(f));
    assert_ok(mfut_recv_future(MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &f));
    assert_ok(finish(f));
    assert_ok(mfut_send_future(value, MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &f));
    assert_ok(finish(f));
    assert_fails(mfut_recv_each(0, TAG, MPI_COMM_WORLD, NULL, NULL, &f), MFUT_ERR_ARG, "function");
    count_raised_errors();
    assert_code(mfut_recv_each(world_size, TAG, MPI_COMM_WORLD, take, NULL, &f), MFUT_ERR_MPI);
    assert_code(mfut_send_future(value, world_size, TAG, MPI_COMM_WORLD, &f), MFUT_ERR_MPI);
    ck_assert_int_eq(stop_counting_raised_errors(), 2);
    ck_assert_ptr_null(f);
    mfut_release(value);
}
END_TEST

static mfut_future *send_on(mfut_future *value, MPI_Comm comm)
{
    mfut_future *sent;
    assert_ok(mfut_send_future(value, right(), TAG, comm, &sent));
    return sent;
}

static mfut_future *receive_on(MPI_Comm comm)
{
    mfut_future *f;
    assert_ok(mfut_recv_future(left(), TAG, comm, &f));
    return f;
}

START_TEST(outcomes_cross_ranks_and_match_in_call_order_however_they_end)
{
    enum { PAIRS = 6 };
    mfut_future *values[PAIRS], *sent[PAIRS], *got[PAIRS];
    int *large = new_sequence(0, LARGE);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < PAIRS; i++) {
        sent[i] = send_on(values[i] = new_promise(), comm);
        got[i] = receive_on(comm);
    }
    MPI_Comm_free(&comm);
    ck_assert(dump_has("send of a future to rank") && dump_has("receive of a future from rank"));
    assert_ok(mfut_set_object(values[5], large, NULL));
    assert_ok(mfut_on_cancel(values[4], accept_cancel, NULL) || mfut_cancel(sent[4]));
    assert_ok(mfut_set_result(values[3], NULL, 0));
    assert_ok(mfut_set_error(values[2], APP_ERROR, "no good: %s", "100%s"));
    assert_ok(mfut_set_result(values[1], large, LARGE * sizeof(int)));
    assert_ok(set_int(values[0], 5));

    for (int i = 0; i < PAIRS; i++) {
        (void)mfut_wait(got[i]);
        assert_code(finish(sent[i]), i == 5 ? MFUT_ERR_TYPE : 0);
    }
    assert_int(got[0], 5);
    assert_status(status_of(got[0]), left(), TAG, 1, MPI_INT);
    ck_assert(holds(got[1], large, LARGE * sizeof(int)));
    assert_failed(got[2], APP_ERROR, "no good: 100%s");
    assert_empty(got[3]);
    assert_cancelled(got[4]);
    assert_code(code_of(got[5]), MFUT_ERR_TYPE);
    release_all(values, PAIRS);
    release_all(got, PAIRS);
    free(large);
}
END_TEST

START_TEST(each_of_many_envelopes_keeps_its_order_and_waits_for_no_other)
{
    enum { TAGS = 600, EACH = 3, ALL = TAGS * EACH };
    static mfut_future *values[ALL];
    for (int i = 0; i < ALL; i++)
        assert_ok(mfut_send_future(values[i] = new_promise(), world_rank, i % TAGS, MPI_COMM_WORLD,
                                   NULL));
    for (int tag = TAGS - 1; tag >= 0; tag--) {
        for (int i = 0; i < EACH; i++) {
            int index = (tag + i) % EACH * TAGS + tag;
            assert_ok(set_int(values[index], index));
        }
        for (int i = 0; i < EACH; i++) {
            mfut_future *got;
            assert_ok(mfut_recv_future(world_rank, tag, MPI_COMM_WORLD, &got) || mfut_wait(got));
            assert_int(got, i * TAGS + tag);
            mfut_release(got);
        }
    }
    release_all(values, ALL);
    assert_ok(mfut_finalize() || mfut_init(NULL));
}
END_TEST

START_TEST(finalizing_sends_what_it_makes_of_a_value_and_a_plain_message_is_no_outcome)
{
    /* Finalizing would cancel a future's receive, so a plain one keeps the message meanwhile. */
    char kept[256];
    int size = 0;
    MPI_Request keeping;
    MPI_Status status;
    MPI_Irecv(kept, sizeof kept, MPI_BYTE, left(), TAG, MPI_COMM_WORLD, &keeping);
    mfut_future *never = new_promise();
    mfut_future *sent = send_on(never, MPI_COMM_WORLD);
    assert_ok(mfut_finalize() || mfut_init(NULL));
    assert_ok(finish(sent));
    MPI_Wait(&keeping, &status);
    MPI_Get_count(&status, MPI_BYTE, &size);
    assert_ok(mfut_isend(kept, size, MPI_BYTE, right(), TAG, MPI_COMM_WORLD, &sent));
    assert_code(finish(receive_on(MPI_COMM_WORLD)), MFUT_ERR_ABANDONED);
    assert_ok(finish(sent));
    mfut_release(never);
    sent = sending((int[]){1, 2, 3}, 3, right(), TAG);
    assert_fails(finish(receive_on(MPI_COMM_WORLD)), MFUT_ERR_TYPE, "not from mfut_send_future");
    assert_ok(finish(sent));
}
END_TEST

START_TEST(synchronous_send_ends_only_once_it_is_received)
{
    mfut_future *sent;
    assert_ok(mfut_issend(&world_rank, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, &sent));
    assert_ok(mfut_cancel(sent));
    assert_code(mfut_wait_for(sent, 0.002), MFUT_ERR_PENDING);
    ck_assert(dump_has("synchronous send to rank"));
    meet();
    ck_assert_int_eq(receive_int(left(), TAG), left());
    assert_ok(finish(sent));
}
END_TEST

START_TEST(chain_on_a_pool_runs_there_on_success_and_never_hides_a_lost_step)
{
    struct witness witness = {0};
    mfut_pool *pool;
    mfut_future *f = ended_with(1), *failed = failed_with(APP_ERROR, "no good"),
                *lost = ended_with(1);
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_chain_on(pool, &f, add_one, &witness) ||
              mfut_chain_on(pool, &failed, add_one, &witness));
    assert_ok(mfut_wait(f));
    assert_int(f, 2);
    assert_fails(finish(failed), APP_ERROR, "no good");

    assert_fails(mfut_chain_on(NULL, &lost, add_one, NULL), MFUT_ERR_ARG, "the pool");
    assert_ok(mfut_chain_on(pool, &lost, add_one, &witness));
    assert_fails(finish(lost), MFUT_ERR_ARG, "lost a step");
    ck_assert(witness.calls == 1 && !pthread_equal(witness.thread, pthread_self()));
    assert_code(mfut_chain_on(NULL, &f, add_one, NULL), MFUT_ERR_ARG);
    assert_ok(mfut_chain_on(pool, &f, add_one, NULL) || mfut_wait(f));
    assert_int(f, 3);
    mfut_release(f);
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

void add_tests_of_messages(TCase *tests)
{
    tcase_add_loop_test(tests, every_message_is_given_in_order_or_left_in_mpi, 0, WAYS);
    tcase_add_test(tests, receive_from_nobody_succeeds_and_bad_arguments_are_refused);
    tcase_add_test(tests, outcomes_cross_ranks_and_match_in_call_order_however_they_end);
    tcase_add_test(tests, each_of_many_envelopes_keeps_its_order_and_waits_for_no_other);
    tcase_add_test(tests,
                   finalizing_sends_what_it_makes_of_a_value_and_a_plain_message_is_no_outcome);
    tcase_add_test(tests, synchronous_send_ends_only_once_it_is_received);
    tcase_add_test(tests, chain_on_a_pool_runs_there_on_success_and_never_hides_a_lost_step);
}
