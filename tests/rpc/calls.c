/* Calls, handlers and replies. */
#include "fixtures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct plan plan = {"calls", "1 2 4", "single multiple", false};

static const double instant = 1e-3;

/* Collective, so that nobody calls it too early. */
static void offer(const char *name, mfut_rpc_handler_fn *fn, void *arg)
{
    assert_ok(mfut_rpc_register(rpc, name, fn, arg, NULL));
    meet();
}

static void assert_mentions_rank(const char *text, int rank)
{
    char words[32];
    snprintf(words, sizeof words, "rank %d", rank);
    assert_contains(text, words);
}

static int describe_call(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    int facts[] = {call->source, world_rank, call->rpc == arg,
                   call->args && call->args->size == 0 && call->args->rref_count == 0};
    return mfut_set_result(result, facts, sizeof facts);
}

START_TEST(every_rank_can_be_called_without_arguments)
{
    offer("describe", describe_call, rpc);
    for (int rank = 0; rank < world_size; rank++) {
        mfut_future *reply;
        assert_ok(mfut_rpc_sync(rpc, rank, "describe", NULL, NULL, &reply));
        ck_assert(holds(reply, (int[]){world_rank, rank, true, true}, 4 * sizeof(int)));
        mfut_release(reply);
    }
}
END_TEST

START_TEST(handler_runs_once_even_if_its_reply_is_declined)
{
    assert_ok(mfut_rpc_async(rpc, right(), "echo", NULL, NULL, NULL));
    assert_ok(mfut_rpc_sync(rpc, right(), "echo", NULL, NULL, NULL));
    assert_ok(mfut_rpc_remote(rpc, right(), "echo", NULL, NULL, NULL));
    mfut_release(call(right(), "echo", NULL));
    ck_assert_uint_eq(shut_down().values_let_go, 0);
    ck_assert_int_eq(echoed, 4);
}
END_TEST

static int return_code(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)result, (void)arg;
    return *(const int *)call->args->data;
}

START_TEST(return_code_is_the_outcome_of_an_unset_result)
{
    offer("code", return_code, NULL);
    ck_assert(pattern_from(call(right(), "code", INT(0)), 0));
    assert_code(finish(call(right(), "code", INT(APP_ERROR))), APP_ERROR);
    assert_code(finish(call(right(), "code", INT(OTHER_APP_ERROR))), OTHER_APP_ERROR);
}
END_TEST

START_TEST(error_keeps_its_code_and_gains_the_rank_and_function)
{
    mfut_future *reply = stale_pointer();
    assert_fails(mfut_rpc_sync(rpc, right(), "fail", NULL, NULL, &reply), APP_ERROR, "no good");
    assert_contains(mfut_last_error(), "\"fail\"");
    assert_mentions_rank(mfut_last_error(), right());
    ck_assert_ptr_null(reply);

    reply = call(right(), "fail", NULL);
    assert_code(mfut_wait(reply), APP_ERROR);
    assert_contains(mfut_error_message(reply), "no good");
    assert_fails(mfut_rpc_result(reply, &(mfut_rpc_message){0}), APP_ERROR, "no good");
    mfut_release(reply);
}
END_TEST

static int fail_with_text(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return mfut_set_error(result, APP_ERROR, "%s", (const char *)call->args->data);
}

START_TEST(error_text_arrives_whole_on_both_sides_of_a_packet_size)
{
    static char text[8100];
    int wrong = 0;
    offer("complain", fail_with_text, NULL);
    mfut_future *replies[100];
    memset(text, 'x', 7919);
    for (size_t i = 0; i < COUNT(replies); i++) {
        text[7919 + i] = '%';
        replies[i] = call(right(), "complain", BYTES(text, strlen(text) + 1));
    }
    for (size_t i = 0; i < COUNT(replies); i++) {
        wrong += mfut_wait(replies[i]) != APP_ERROR ||
                 strncmp(mfut_error_message(replies[i]), text, 7920 + i) != 0;
        mfut_release(replies[i]);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(function_is_not_found_until_it_is_registered)
{
    unsigned char *large = new_pattern(MIB);
    char name[] = "late";
    assert_fails(mfut_rpc_sync(rpc, right(), name, NULL, NULL, NULL), MFUT_ERR_NOT_FOUND, "late");
    assert_code(finish(call(right(), name, BYTES(large, MIB))), MFUT_ERR_NOT_FOUND);
    meet();
    offer(name, echo, NULL);
    name[0] = 'g';
    ck_assert_int_eq(int_from(call(right(), "late", INT(5))), 5);
    free(large);
}
END_TEST

START_TEST(local_object_cannot_be_a_reply)
{
    assert_code(finish(call(right(), "object", NULL)), MFUT_ERR_TYPE);
}
END_TEST

START_TEST(linked_result_holds_no_thread_and_keeps_its_call)
{
    static const size_t sizes[] = {8, 1000, MIB};
    mfut_future *replies[COUNT(sizes)];
    for (size_t i = 0; i < COUNT(sizes); i++) {
        unsigned char *bytes = new_pattern(sizes[i]);
        replies[i] = call(right(), "gated", BYTES(bytes, sizes[i]));
        memset(bytes, 0, sizes[i]);
        free(bytes);
    }
    serve_until(at_gate == COUNT(sizes));
    ck_assert_int_eq(int_from(call(right(), "echo", INT(5))), 5);
    assert_code(mfut_rpc_result(replies[0], &(mfut_rpc_message){0}), MFUT_ERR_PENDING);
    ck_assert_uint_eq(stats().calls_pending, COUNT(sizes));
    meet();
    open_gate();
    for (size_t i = 0; i < COUNT(sizes); i++)
        ck_assert(pattern_from(replies[i], sizes[i]));
}
END_TEST

START_TEST(timeout_ends_only_the_callers_future)
{
    const mfut_rpc_call_options *hasty = CALL_OPTIONS(.timeout = instant);
    assert_fails(mfut_rpc_sync(rpc, right(), "gated", INT(1), hasty, NULL), MFUT_ERR_TIMEOUT,
                 "may not be making progress");
    assert_contains(mfut_last_error(), "\"gated\"");
    assert_mentions_rank(mfut_last_error(), right());
    mfut_future *next = call(right(), "gated", INT(2));
    meet();
    open_gate();
    ck_assert_int_eq(int_from(next), 2);
    ck_assert_uint_eq(shut_down().timeouts, 1);
    ck_assert_int_eq(echoed, 2);
}
END_TEST

START_TEST(call_has_the_timeout_of_its_rpc_unless_it_gives_one)
{
    restart_with(OPTIONS(.timeout = instant));
    mfut_future *patient = call_with(right(), "gated", INT(5), CALL_OPTIONS(.timeout = INFINITY));
    assert_code(finish(call(right(), "gated", NULL)), MFUT_ERR_TIMEOUT);
    meet();
    open_gate();
    ck_assert_int_eq(int_from(patient), 5);
}
END_TEST

START_TEST(cancel_ends_only_the_callers_future)
{
    mfut_future *reply = call(right(), "gated", NULL);
    assert_ok(mfut_cancel(reply));
    assert_code(finish(reply), MFUT_ERR_CANCELLED);
    serve_until(at_gate == 1);
    ck_assert(!mfut_cancel_requested(gate));
    meet();
    open_gate();
    shut_down();
    ck_assert_int_eq(echoed, 1);
}
END_TEST

/* The bytes are wiped as soon as the reply has ended. Had MPI still needed them, a handler would
 * have seen that. */
static int count_wiped(const mfut_rpc_call *call, mfut_future *result, void *wiped)
{
    *(atomic_int *)wiped += !is_pattern(call->args->data, call->args->size);
    return mfut_set_from(result, gate);
}

START_TEST(lent_bytes_are_not_read_after_a_timeout_or_a_cancel)
{
    enum { CALLS = 24, SIZE = 256 * KIB }; /* more than go at once */
    static atomic_int wiped;
    unsigned char *lent[CALLS];
    mfut_future *replies[CALLS];
    offer("look", count_wiped, &wiped);
    for (int i = 0; i < CALLS; i++) {
        lent[i] = new_pattern(SIZE);
        replies[i] =
            call_with(right(), "look", BYTES(lent[i], SIZE),
                      CALL_OPTIONS(.timeout = i % 2 ? instant : 0, .flags = MFUT_RPC_BORROW));
    }
    for (int i = CALLS - 2; i >= 0; i -= 2)
        assert_ok(mfut_cancel(replies[i]));
    for (int i = CALLS - 1; i >= 0; i--) {
        assert_code(finish(replies[i]), i % 2 ? MFUT_ERR_TIMEOUT : MFUT_ERR_CANCELLED);
        memset(lent[i], 0, SIZE);
    }
    meet();
    open_gate();
    shut_down();
    ck_assert_int_eq(wiped, 0);
    for (int i = 0; i < CALLS; i++)
        free(lent[i]);
}
END_TEST

START_TEST(call_is_on_its_way_without_the_callers_progress)
{
    mfut_future *waiting = NULL;
    mfut_future *last = NULL;
    if (world_rank == 0) {
        waiting = call_with(1, "echo", INT(1), CALL_OPTIONS(.flags = MFUT_RPC_MORE));
        last = call(1, "echo", INT(2));
    }
    if (world_rank == 1)
        serve_until(echoed == 2);
    meet_without_serving();
    if (world_rank == 0) {
        ck_assert_int_eq(int_from(waiting), 1);
        ck_assert_int_eq(int_from(last), 2);
    }
}
END_TEST

START_TEST(replies_that_came_in_time_beat_the_timeout_of_a_busy_caller)
{
    enum { CALLS = 6 };
    const double timeout = 0.01;
    mfut_future *replies[CALLS];
    for (int i = 0; i < CALLS; i++) { /* one by one, so that each reply is a packet */
        if (world_rank == 0)
            replies[i] = call_with(1, "echo", INT(i), CALL_OPTIONS(.timeout = timeout));
        if (world_rank == 1)
            serve_until(echoed == i + 1);
        meet_without_serving();
    }
    double called = MPI_Wtime();
    while (world_rank == 0 && MPI_Wtime() < called + 4 * timeout)
        continue;
    for (int i = 0; world_rank == 0 && i < CALLS; i++)
        ck_assert_int_eq(int_from(replies[i]), i);
}
END_TEST

START_TEST(call_that_may_wait_leaves_at_the_next_progress)
{
    const mfut_rpc_call_options *more = CALL_OPTIONS(.flags = MFUT_RPC_MORE);
    ck_assert_int_eq(int_from(call_with(right(), "echo", INT(5), more)), 5);
}
END_TEST

START_TEST(replies_are_requests_that_serve_while_they_are_awaited)
{
    int in = -1;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    mfut_future *reply = call(right(), "relay", INT(world_size));
    assert_ok(mfut_request(reply, 0, &requests[0]));
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&world_rank, 1, MPI_INT, right(), 0, MPI_COMM_WORLD, &requests[2]);
    assert_ok(MPI_Waitall(3, requests, statuses));
    int size = 0;
    MPI_Get_count(&statuses[0], MPI_BYTE, &size);
    ck_assert_int_eq(size, sizeof(int));
    assert_int(reply, 0);
    ck_assert_int_eq(in, left());
    mfut_release(reply);
}
END_TEST

START_TEST(sizes_around_every_threshold_make_the_round_trip)
{
    static const size_t middles[] = {1, 24, 64, 7000, 8000, 65536, MIB};
    for (size_t i = 0; i < COUNT(middles); i++)
        for (size_t size = middles[i] - 1; size <= middles[i] + 1; size++) {
            unsigned char *bytes = new_pattern(size);
            mfut_future *copied = call(right(), "echo", BYTES(bytes, size));
            mfut_future *lent = call_with(right(), "echo", BYTES(bytes, size),
                                          CALL_OPTIONS(.flags = MFUT_RPC_BORROW));
            mfut_rref *rref = remote(right(), "echo", BYTES(bytes, size));
            ck_assert_msg(pattern_from(fetch(rref), size), "%zu bytes, fetched", size);
            ck_assert_msg(pattern_from(copied, size), "%zu bytes, copied", size);
            ck_assert_msg(pattern_from(lent, size), "%zu bytes, lent", size);
            mfut_rref_release(rref);
            free(bytes);
        }
}
END_TEST

static int give_pattern(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    size_t size = (size_t) * (const int *)call->args->data;
    return mfut_set_result_owned(result, new_pattern(size), size, free);
}

START_TEST(max_message_of_either_rank_bounds_arguments_and_results)
{
    enum { MOST = 10000 };
    restart_with(OPTIONS(.max_message = world_rank == 0 ? MOST : 0));
    offer("pattern", give_pattern, NULL);
    unsigned char *over = new_pattern(MOST + 1);
    for (int rank = 0; rank < world_size; rank++) {
        int expected = rank == 0 || world_rank == 0 ? MFUT_ERR_LIMIT : 0;
        mfut_future *reply;
        assert_code(mfut_rpc_async(rpc, rank, "check", BYTES(over, MOST + 1), NULL, &reply),
                    expected);
        if (reply)
            assert_ok(finish(reply));
        assert_code(finish(call(rank, "pattern", INT(MOST + 1))), expected);
        assert_ok(finish(call(rank, "echo", BYTES(over, MOST))));
    }
    free(over);
}
END_TEST

START_TEST(ranks_that_flood_each_other_finish)
{
    enum { CALLS = SANITIZED ? 2000 : 20000, LARGE = 20 * KIB };
    static mfut_future *replies[CALLS];
    unsigned char *large = new_pattern(LARGE);
    int wrong = 0;
    for (int i = 0; i < CALLS; i++)
        wrong += 0 != mfut_rpc_async(rpc, i % 3 ? right() : left(), "echo",
                                     i % 50 ? INT(i) : BYTES(large, LARGE), NULL, &replies[i]);
    ck_assert_int_eq(wrong, 0);
    meet_without_serving();
    for (int i = 0; i < CALLS; i++)
        wrong += i % 50 ? int_from(replies[i]) != i : !pattern_from(replies[i], LARGE);
    ck_assert_int_eq(wrong, 0);
    shut_down();
    ck_assert_int_eq(echoed, CALLS);
    free(large);
}
END_TEST

static int call_back(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *reply;
    int code = mfut_rpc_async(call->rpc, call->source, "echo", call->args, NULL, &reply);
    return code ? code : mfut_forward(result, &reply);
}

START_TEST(thousand_calls_there_and_back_need_no_thread)
{
    mfut_future *replies[1000];
    int wrong = 0;
    offer("call back", call_back, NULL);
    for (int i = 0; i < (int)COUNT(replies); i++)
        replies[i] = call(right(), "call back", INT(i));
    for (int i = 0; i < (int)COUNT(replies); i++)
        wrong += int_from(replies[i]) != i;
    ck_assert_int_eq(wrong, 0);
}
END_TEST

static int wait_for_call_back(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *reply;
    int code = mfut_rpc_sync(call->rpc, call->source, "echo", call->args, NULL, &reply);
    return code ? code : mfut_forward(result, &reply);
}

START_TEST(handler_may_wait_for_a_call_of_its_own)
{
    offer("call back", wait_for_call_back, NULL);
    ck_assert_int_eq(int_from(call(right(), "call back", INT(5))), 5);
}
END_TEST

START_TEST(statistics_count_calls_bytes_and_only_the_peers_that_talked)
{
    unsigned char *large = new_pattern(MIB);
    ck_assert_uint_eq(stats().peers, 0);
    meet();
    assert_ok(finish(call(right(), "echo", INT(5))));
    assert_ok(finish(call(right(), "check", BYTES(large, MIB))));
    mfut_rpc_stats last = shut_down();
    ck_assert_uint_eq(last.calls_made, 2);
    ck_assert_uint_eq(last.calls_served, 2);
    ck_assert_uint_eq(last.bytes_sent, 2 * sizeof(int) + MIB + sizeof(size_t));
    ck_assert_uint_eq(last.bytes_received, last.bytes_sent);
    ck_assert_uint_eq(last.peers, world_size > 2 ? 2 : 1);
    ck_assert_uint_eq(last.retries + last.timeouts + last.malformed, 0);
    free(large);
}
END_TEST

START_TEST(names_have_one_to_255_characters_and_are_taken_once)
{
    char name[MFUT_RPC_MAX_NAME + 2] = {0};
    memset(name, 'n', MFUT_RPC_MAX_NAME + 1);
    assert_fails(mfut_rpc_register(rpc, name, echo, NULL, NULL), MFUT_ERR_ARG, "too long");
    assert_fails(mfut_rpc_async(rpc, 0, name, NULL, NULL, NULL), MFUT_ERR_ARG, "too long");
    assert_fails(mfut_rpc_register(rpc, "", echo, NULL, NULL), MFUT_ERR_ARG, "empty");
    assert_fails(mfut_rpc_register(rpc, NULL, echo, NULL, NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rpc_register(rpc, "f", NULL, NULL, NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rpc_register(NULL, "f", echo, NULL, NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rpc_register(rpc, "fail", echo, NULL, NULL), MFUT_ERR_ALREADY_SET, "fail");
    name[MFUT_RPC_MAX_NAME] = '\0';
    offer(name, echo, NULL);
    ck_assert_int_eq(int_from(call(right(), name, INT(5))), 5);
    assert_code(finish(call(right(), "fail", NULL)), APP_ERROR);
}
END_TEST

static void assert_refused(mfut_rpc *through, int rank, const char *function,
                           const mfut_rpc_message *args, const mfut_rpc_call_options *options,
                           int code)
{
    mfut_future *async = stale_pointer();
    mfut_future *sync = stale_pointer();
    mfut_rref *rref = stale_pointer();
    assert_fails(mfut_rpc_async(through, rank, function, args, options, &async), code, "_async");
    assert_fails(mfut_rpc_sync(through, rank, function, args, options, &sync), code, "_sync");
    assert_fails(mfut_rpc_remote(through, rank, function, args, options, &rref), code, "_remote");
    ck_assert(!async && !sync && !rref);
}

START_TEST(bad_calls_are_refused_and_send_nothing)
{
    mfut_rref *mine = own(1);
    assert_refused(NULL, 0, "echo", NULL, NULL, MFUT_ERR_ARG);
    assert_refused(rpc, -1, "echo", NULL, NULL, MFUT_ERR_ARG);
    assert_refused(rpc, world_size, "echo", NULL, NULL, MFUT_ERR_ARG);
    assert_refused(rpc, 0, NULL, NULL, NULL, MFUT_ERR_ARG);
    assert_refused(rpc, 0, "", NULL, NULL, MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", BYTES(NULL, 1), NULL, MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", REFERENCES(NULL, 1), NULL, MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", REFERENCE(NULL), NULL, MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", NULL, CALL_OPTIONS(.flags = 4), MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", NULL, CALL_OPTIONS(.timeout = -1), MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", NULL, CALL_OPTIONS(.timeout = NAN), MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", NULL, &(mfut_rpc_call_options){.timeout = 1}, MFUT_ERR_ARG);
    assert_refused(rpc, 0, "echo", REFERENCES(&mine, MFUT_RPC_MAX_RREFS + 1), NULL, MFUT_ERR_LIMIT);
    if (SIZE_MAX > UINT32_MAX)
        assert_refused(rpc, 0, "echo", BYTES("", (size_t)(UINT64_C(16) << 30) + 1), NULL,
                       MFUT_ERR_LIMIT);
    assert_fails(
        mfut_rpc_remote(rpc, 0, "echo", NULL, CALL_OPTIONS(.flags = MFUT_RPC_BORROW), NULL),
        MFUT_ERR_ARG, "MFUT_RPC_BORROW");
    mfut_rref_release(mine);
    mfut_rpc_stats last = shut_down();
    ck_assert_uint_eq(last.calls_made + last.calls_served + last.peers + last.values_let_go, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, every_rank_can_be_called_without_arguments);
    tcase_add_test(tests, handler_runs_once_even_if_its_reply_is_declined);
    tcase_add_test(tests, return_code_is_the_outcome_of_an_unset_result);
    tcase_add_test(tests, error_keeps_its_code_and_gains_the_rank_and_function);
    tcase_add_test(tests, error_text_arrives_whole_on_both_sides_of_a_packet_size);
    tcase_add_test(tests, function_is_not_found_until_it_is_registered);
    tcase_add_test(tests, local_object_cannot_be_a_reply);
    tcase_add_test(tests, linked_result_holds_no_thread_and_keeps_its_call);
    tcase_add_test(tests, timeout_ends_only_the_callers_future);
    tcase_add_test(tests, call_has_the_timeout_of_its_rpc_unless_it_gives_one);
    tcase_add_test(tests, cancel_ends_only_the_callers_future);
    tcase_add_test(tests, lent_bytes_are_not_read_after_a_timeout_or_a_cancel);
    if (world_size > 1)
        tcase_add_test(tests, call_is_on_its_way_without_the_callers_progress);
    if (world_size == 2 && serves_only_when_driven())
        tcase_add_test(tests, replies_that_came_in_time_beat_the_timeout_of_a_busy_caller);
    tcase_add_test(tests, call_that_may_wait_leaves_at_the_next_progress);
    tcase_add_test(tests, replies_are_requests_that_serve_while_they_are_awaited);
    tcase_add_test(tests, sizes_around_every_threshold_make_the_round_trip);
    tcase_add_test(tests, max_message_of_either_rank_bounds_arguments_and_results);
    tcase_add_test(tests, ranks_that_flood_each_other_finish);
    tcase_add_test(tests, thousand_calls_there_and_back_need_no_thread);
    tcase_add_test(tests, handler_may_wait_for_a_call_of_its_own);
    tcase_add_test(tests, statistics_count_calls_bytes_and_only_the_peers_that_talked);
    tcase_add_test(tests, names_have_one_to_255_characters_and_are_taken_once);
    tcase_add_test(tests, bad_calls_are_refused_and_send_nothing);
}
