/* Callees that cannot keep up, and callers that are away. Rank 0 is the callee. */
#include "fixtures.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

const struct plan plan = {"load", "2 4", THREADED_LEVELS, false};

enum { BOUND = 256 * KIB };

static const size_t sizes[] = {8, 4000, 40 * (size_t)KIB, MIB};

static mfut_pool *pool;
static atomic_bool may_go_on;
static atomic_int begun;

/* It blocks its pool without mfut's knowing. */
static int stick(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call, (void)result, (void)unused;
    for (begun++; !may_go_on;)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    return 0;
}

static int unstick(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call, (void)result, (void)unused;
    may_go_on = true;
    return 0;
}

static void serve_on_a_pool(size_t bound)
{
    may_go_on = false;
    begun = 0;
    restart_with(OPTIONS(.max_queued_bytes = world_rank == 0 ? bound : 0));
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_rpc_register(rpc, "stick", stick, NULL, pool));
    assert_ok(mfut_rpc_register(rpc, "unstick", unstick, NULL, NULL));
    meet();
}

static void stop_pool(void)
{
    shut_down();
    assert_ok(mfut_pool_destroy(pool));
}

/* Enough of them to fill the bound several times. */
static size_t flood(mfut_future *replies[], size_t most, const void *bytes, size_t size,
                    const mfut_rpc_call_options *options)
{
    size_t count = 4 * (size_t)BOUND / size + 8 < most ? 4 * (size_t)BOUND / size + 8 : most;
    for (size_t i = 0; world_rank > 0 && i < count; i++)
        if (mfut_rpc_async(rpc, 0, "stick", BYTES(bytes, size), options, &replies[i]) != 0)
            abort();
    return world_rank > 0 ? count : 0;
}

/* Each round trip lets whatever the callee would still take get there. */
static void let_the_callee_fill_up(void)
{
    for (int i = 0; world_rank > 0 && i < 200; i++)
        if (finish(call(0, "echo", NULL)) != 0)
            abort();
    meet();
}

START_TEST(callee_holds_no_more_than_its_bound_and_a_call_gets_past_those_that_are_stuck)
{
    static mfut_future *replies[2000];
    unsigned char *bytes = new_pattern(sizes[_i]);
    serve_on_a_pool(BOUND);
    size_t count = flood(replies, COUNT(replies), bytes, sizes[_i], NULL);
    let_the_callee_fill_up();
    if (world_rank == 0) {
        ck_assert_uint_ge(stats().bytes_received, sizes[_i]);
        ck_assert_uint_le(stats().bytes_received, BOUND + (1 + (size_t)begun) * sizes[_i]);
    }
    meet();
    if (world_rank == 1)
        assert_ok(finish(call(0, "unstick", BYTES(bytes, sizes[_i]))));
    assert_ok(mfut_wait_all(replies, count));
    release_all(replies, count);
    stop_pool();
    free(bytes);
}
END_TEST

START_TEST(calls_that_end_before_they_have_left_never_run)
{
    static mfut_future *replies[300];
    const bool times_out = _i % 2;
    const size_t size = sizes[1 + _i / 2];
    unsigned char *bytes = new_pattern(size);
    serve_on_a_pool(BOUND);
    size_t count = flood(replies, COUNT(replies), bytes, size,
                         CALL_OPTIONS(.timeout = times_out ? 0.05 : 0, .flags = MFUT_RPC_BORROW));
    for (size_t i = 0; !times_out && i < count; i++)
        mfut_cancel(replies[i]);
    size_t ended_so = 0;
    for (size_t i = 0; i < count; i++)
        ended_so += finish(replies[i]) == (times_out ? MFUT_ERR_TIMEOUT : MFUT_ERR_CANCELLED);
    ck_assert_uint_eq(ended_so, count);
    ck_assert_uint_ge(stats().calls_dropped, count / 2);
    meet();
    int left_in_all = (int)count - (int)stats().calls_dropped;
    may_go_on = true;
    stop_pool();
    MPI_Allreduce(MPI_IN_PLACE, &left_in_all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    ck_assert_int_eq(begun, world_rank == 0 ? left_in_all : 0);
    free(bytes);
}
END_TEST

START_TEST(call_that_was_held_back_is_dropped_with_its_references_by_a_cancel)
{
    mfut_rref *rref = own(5);
    mfut_future *reply =
        call_with(right(), "keep", REFERENCE(rref), CALL_OPTIONS(.flags = MFUT_RPC_MORE));
    assert_ok(mfut_cancel(reply));
    assert_code(finish(reply), MFUT_ERR_CANCELLED);
    mfut_rref_release(rref);
    ck_assert_int_eq(destroyed, 1);
    ck_assert_uint_eq(shut_down().calls_served, 0);
}
END_TEST

enum { MUTUAL_CALLS = 200 };
static atomic_int gathered;

/* No reply goes out before the last call has come, and each then needs a nested call. */
static int gather(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    mfut_future *reply;
    if (++gathered == MUTUAL_CALLS)
        mfut_set_result(gate, NULL, 0);
    int code = mfut_rpc_async(call->rpc, call->source, "gated", call->args, NULL, &reply);
    return code ? code : mfut_forward(result, &reply);
}

START_TEST(bound_of_one_byte_deadlocks_no_mutual_nested_and_deferred_calls)
{
    mfut_future *replies[MUTUAL_CALLS];
    unsigned char *bytes = new_pattern(sizes[_i]);
    int right_answers = 0;
    gathered = 0;
    restart_with(OPTIONS(.max_queued_bytes = 1));
    assert_ok(mfut_rpc_register(rpc, "gather", gather, NULL, NULL));
    meet();
    for (int i = 0; i < MUTUAL_CALLS; i++)
        replies[i] = call(right(), "gather", BYTES(bytes, sizes[_i]));
    for (int i = 0; i < MUTUAL_CALLS; i++)
        right_answers += pattern_from(replies[i], sizes[_i]);
    ck_assert_int_eq(right_answers, MUTUAL_CALLS);
    free(bytes);
}
END_TEST

static atomic_bool stream_ends;

static void call_again(mfut_future *done, void *bytes)
{
    mfut_future *reply;
    (void)done;
    if (stream_ends || mfut_rpc_async(rpc, 0, "echo", BYTES(bytes, 4000), NULL, &reply) != 0)
        return;
    mfut_add_done_callback(reply, call_again, bytes);
    mfut_release(reply);
}

START_TEST(large_calls_and_replies_get_through_a_steady_stream_of_small_ones)
{
    unsigned char *bytes = new_pattern(MIB);
    stream_ends = false;
    restart_with(OPTIONS(.max_queued_bytes = _i ? BOUND : 0));
    for (int i = 0; world_rank > 0 && i < 1000; i++)
        call_again(NULL, bytes);
    if (world_rank == 1)
        ck_assert(pattern_from(call(0, "echo", BYTES(bytes, MIB)), MIB));
    meet();
    stream_ends = true;
    shut_down();
    free(bytes);
}
END_TEST

/* It makes no progress of mfut's, until the caller has had the earlier reply. */
static int await_word(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, call->source, 0, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; sched_yield())
        unbound.test(&request, &done, MPI_STATUS_IGNORE);
    return 0;
}

START_TEST(reply_does_not_wait_for_a_slow_handler_that_came_with_its_call)
{
    assert_ok(mfut_rpc_register(rpc, "await word", await_word, NULL, NULL));
    meet();
    if (world_rank != 1)
        return;
    mfut_future *quick = call_with(0, "echo", INT(5), CALL_OPTIONS(.flags = MFUT_RPC_MORE));
    mfut_future *slow = call(0, "await word", NULL);
    ck_assert_int_eq(int_from(quick), 5);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    assert_ok(finish(slow));
}
END_TEST

/* The calls are more than can leave at once, and the time away is longer than their timeout. */
START_TEST(time_in_which_the_caller_is_away_does_not_count)
{
    static mfut_future *replies[300];
    unsigned char *bytes = new_pattern(sizes[2]);
    int right_answers = 0;
    for (size_t i = 0; world_rank == 1 && i < COUNT(replies); i++)
        replies[i] = call_with(0, "echo", BYTES(bytes, sizes[2]), CALL_OPTIONS(.timeout = 2));
    if (world_rank == 1)
        nanosleep(&(struct timespec){2, 100000000}, NULL);
    for (size_t i = 0; world_rank == 1 && i < COUNT(replies); i++)
        right_answers += pattern_from(replies[i], sizes[2]);
    ck_assert_int_eq(right_answers, world_rank == 1 ? COUNT(replies) : 0);
    meet();
    free(bytes);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_loop_test(
        tests, callee_holds_no_more_than_its_bound_and_a_call_gets_past_those_that_are_stuck, 0, 4);
    tcase_add_loop_test(tests, calls_that_end_before_they_have_left_never_run, 0, 4);
    if (serves_only_when_driven())
        tcase_add_test(tests, call_that_was_held_back_is_dropped_with_its_references_by_a_cancel);
    tcase_add_loop_test(tests, bound_of_one_byte_deadlocks_no_mutual_nested_and_deferred_calls, 0,
                        3);
    tcase_add_loop_test(tests, large_calls_and_replies_get_through_a_steady_stream_of_small_ones, 0,
                        2);
    tcase_add_test(tests, reply_does_not_wait_for_a_slow_handler_that_came_with_its_call);
    if (serves_only_when_driven() && world_size == 2 && thread_level != MPI_THREAD_MULTIPLE)
        tcase_add_test(tests, time_in_which_the_caller_is_away_does_not_count);
}
