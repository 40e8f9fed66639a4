/* Receiving messages of unknown size with mfut_probe_recv. */
#include "peers.h"

#include <stdalign.h>
#include <stdlib.h>

const struct plan plan = {"probing", "2 4", USUAL_LEVELS, false};

static int value_of(mfut_future *probe)
{
    int value;
    assert_ok(mfut_get(probe, &value, sizeof value));
    mfut_release(probe);
    return value;
}

START_TEST(value_is_the_message_whatever_its_size)
{
    static const int sizes[] = {0, 1, 13, 4096, LARGE * sizeof(int)};
    int *out = new_sequence(world_rank, LARGE);
    int *expected = new_sequence(left(), LARGE);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        mfut_future *probe = probing(MPI_ANY_SOURCE, MPI_ANY_TAG);
        mfut_future *send;
        assert_ok(mfut_isend(out, sizes[i], MPI_BYTE, right(), TAG, MPI_COMM_WORLD, &send));
        assert_status(wait_on(request_for(probe)), left(), TAG, sizes[i], MPI_BYTE);
        ck_assert(holds(probe, expected, (size_t)sizes[i]));
        const void *data;
        assert_ok(mfut_value(probe, &data, NULL));
        ck_assert_uint_eq((uintptr_t)data % alignof(max_align_t), 0);
        assert_ok(finish(send));
        mfut_release(probe);
    }
    free(expected);
    free(out);
}
END_TEST

START_TEST(link_keeps_the_bytes_and_the_status)
{
    mfut_future *probe = probing(left(), TAG);
    mfut_future *link = link_to(probe);
    mfut_release(probe);
    send_int(5, right(), TAG);
    assert_status(wait_on(request_for(link)), left(), TAG, 1, MPI_INT);
    ck_assert_int_eq(value_of(link), 5);
}
END_TEST

START_TEST(receive_posted_later_still_matches_first)
{
    int buffer = UNTOUCHED;
    mfut_future *probe = probing(left(), TAG);
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    meet();
    send_int(1, right(), TAG);
    send_int(2, right(), TAG);
    ck_assert_int_eq(value_of(probe), 2);
    assert_ok(finish(receive));
    ck_assert_int_eq(buffer, 1);
}
END_TEST

/* Every pattern fits every message, and they arrive while passes are under way: a later probe that
 * takes a message which came just after an earlier one looked would break the order. */
START_TEST(overlapping_wildcards_match_in_call_order)
{
    enum { MANY = 300 };
    mfut_future *probes[MANY];
    for (int i = 0; i < MANY; i++)
        probes[i] = probing(i & 1 ? MPI_ANY_SOURCE : left(), i & 2 ? MPI_ANY_TAG : TAG);
    meet();
    for (int i = 0; i < MANY; i++) {
        send_int(i, right(), TAG);
        mfut_progress();
    }
    for (int i = MANY - 1; i >= 0; i--)
        ck_assert_int_eq(value_of(probes[i]), i);
}
END_TEST

START_TEST(new_probe_does_not_overtake_an_older_one_for_a_message_that_is_there)
{
    mfut_future *older = probing(MPI_ANY_SOURCE, MPI_ANY_TAG);
    send_int(1, right(), TAG);
    send_int(2, right(), TAG);
    send_int(0, right(), GO_TAG);
    receive_int(left(), GO_TAG);
    ck_assert_int_eq(value_of(probing(left(), TAG)), 2);
    ck_assert_int_eq(value_of(older), 1);
}
END_TEST

START_TEST(unmatched_probes_do_not_hold_up_others)
{
    enum { IDLE = 200, FIRST_IDLE_TAG = 100 };
    mfut_future *idle[2 * IDLE];
    for (int i = 0; i < IDLE; i++)
        idle[i] = probing(MPI_ANY_SOURCE, FIRST_IDLE_TAG + i);
    mfut_future *probe = probing(left(), MPI_ANY_TAG);
    for (int i = IDLE; i < 2 * IDLE; i++)
        idle[i] = probing(left(), FIRST_IDLE_TAG + i);
    mfut_future *child = then(probe, add_one, NULL);
    mfut_release(probe);
    send_int(5, right(), TAG);
    ck_assert_int_eq(value_of(child), 6);

    mfut_future *all = all_of(idle, COUNT(idle));
    release_all(idle, COUNT(idle));
    assert_ok(mfut_cancel(all));
    assert_code(finish(all), MFUT_ERR_CANCELLED);
}
END_TEST

START_TEST(wildcard_leaves_a_message_to_the_older_probe_that_names_it)
{
    mfut_future *named = probing(left(), OTHER_TAG);
    mfut_future *wildcard = probing(MPI_ANY_SOURCE, MPI_ANY_TAG);
    send_int(1, right(), OTHER_TAG);
    send_int(2, right(), TAG);
    ck_assert_int_eq(value_of(wildcard), 2);
    ck_assert_int_eq(value_of(named), 1);
}
END_TEST

START_TEST(probes_on_different_communicators_keep_apart)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    mfut_future *on_world = probing(MPI_ANY_SOURCE, MPI_ANY_TAG);
    mfut_future *on_copy;
    assert_ok(mfut_probe_recv(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &on_copy));
    MPI_Send(&world_rank, 1, MPI_INT, right(), TAG, comm);
    ck_assert_int_eq(value_of(on_copy), left());
    assert_pending(on_world);
    meet();
    send_int(5, right(), TAG);
    ck_assert_int_eq(value_of(on_world), 5);
    MPI_Comm_free(&comm);
}
END_TEST

START_TEST(wildcard_source_takes_one_message_from_each_rank)
{
    for (int rank = 0; rank < world_size; rank++)
        send_int(world_rank, rank, TAG);
    unsigned seen = 0;
    for (int i = 0; i < world_size; i++) {
        mfut_future *probe = probing(MPI_ANY_SOURCE, TAG);
        int source = wait_on(request_for(probe)).MPI_SOURCE;
        ck_assert_int_eq(value_of(probe), source);
        seen |= 1U << source;
    }
    ck_assert_uint_eq(seen, (1U << world_size) - 1);
}
END_TEST

START_TEST(probe_of_the_null_process_ends_empty)
{
    mfut_future *probe = probing(MPI_PROC_NULL, TAG);
    assert_ok(mfut_wait(probe));
    assert_empty(probe);
    assert_status(status_of(probe), MPI_PROC_NULL, MPI_ANY_TAG, 0, MPI_BYTE);
    mfut_release(probe);
}
END_TEST

START_TEST(declined_probe_still_takes_its_message)
{
    assert_ok(mfut_probe_recv(left(), TAG, MPI_COMM_WORLD, NULL));
    mfut_future *second = probing(left(), TAG);
    send_int(1, right(), TAG);
    send_int(2, right(), TAG);
    ck_assert_int_eq(value_of(second), 2);
}
END_TEST

static atomic_bool refuses_receive;

/* A matched message has to be received, so the stand-in takes it before it reports a failure. */
int MPI_Imrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message,
               MPI_Request *request)
{
    if (!atomic_exchange(&refuses_receive, false))
        return PMPI_Imrecv(buffer, count, type, message, request);
    PMPI_Mrecv(buffer, count, type, message, MPI_STATUS_IGNORE);
    return MPI_ERR_BUFFER;
}

START_TEST(receive_that_mpi_refuses_fails_its_probe_and_not_the_next)
{
    refuses_receive = true;
    mfut_future *first = probing(left(), TAG);
    send_int(1, right(), TAG);
    assert_fails(mfut_wait(first), MFUT_ERR_MPI, "mfut_probe_recv");
    ck_assert_int_eq(status_of(first).MPI_ERROR, MPI_ERR_BUFFER);
    mfut_release(first);
    send_int(2, right(), TAG);
    ck_assert_int_eq(value_of(probing(left(), TAG)), 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, value_is_the_message_whatever_its_size);
    tcase_add_test(tests, link_keeps_the_bytes_and_the_status);
    tcase_add_test(tests, receive_posted_later_still_matches_first);
    tcase_add_test(tests, overlapping_wildcards_match_in_call_order);
    tcase_add_test(tests, new_probe_does_not_overtake_an_older_one_for_a_message_that_is_there);
    tcase_add_test(tests, unmatched_probes_do_not_hold_up_others);
    tcase_add_test(tests, wildcard_leaves_a_message_to_the_older_probe_that_names_it);
    tcase_add_test(tests, probes_on_different_communicators_keep_apart);
    tcase_add_test(tests, wildcard_source_takes_one_message_from_each_rank);
    tcase_add_test(tests, probe_of_the_null_process_ends_empty);
    tcase_add_test(tests, declined_probe_still_takes_its_message);
    tcase_add_test(tests, receive_that_mpi_refuses_fails_its_probe_and_not_the_next);
}
