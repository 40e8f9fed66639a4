/* Remote calls in dumps, and in reports of unseen failures. */
#include "reports.h"

#include <mfut/rpc.h>

static mfut_future *gate;

static int pass_gate(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    return mfut_set_from(result, gate);
}

static int refuse(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    return mfut_set_error(result, APP_ERROR, "refused");
}

static int dump_for_caller(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    char text[1024] = "";
    FILE *file = fmemopen(text, sizeof text - 1, "w");
    int code = mfut_dump(file);
    if (file)
        fclose(file);
    return code ? code : mfut_set_result(result, text, sizeof text);
}

static mfut_rpc *start_rpc(void)
{
    mfut_rpc *rpc;
    gate = named(new_promise(), "gate");
    assert_ok(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    assert_ok(mfut_rpc_register(rpc, "slow", pass_gate, NULL, NULL));
    assert_ok(mfut_rpc_register(rpc, "refuse", refuse, NULL, NULL));
    assert_ok(mfut_rpc_register(rpc, "dump", dump_for_caller, NULL, NULL));
    assert_ok(mfut_rpc_start(rpc));
    return rpc;
}

static void stop_rpc(mfut_rpc *rpc)
{
    assert_ok(set_int(gate, 1));
    assert_ok(mfut_rpc_shutdown(rpc));
    mfut_release(gate);
}

static void serve_until_both_ranks_are_here(void)
{
    MPI_Request request;
    mfut_future *barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    assert_ok(mfut_from_request(&request, 0, &barrier));
    assert_ok(mfut_wait(barrier));
    mfut_release(barrier);
}

START_TEST(both_ends_of_a_call_are_in_their_dumps)
{
    mfut_rpc *rpc = start_rpc();
    mfut_rref *rref;
    if (world_rank == 0) {
        assert_ok(mfut_rpc_async(rpc, 1, "slow", NULL, NULL, NULL));
        assert_ok(mfut_rpc_remote(rpc, 1, "slow", NULL, NULL, &rref));
        assert_ok(mfut_rref_to_here(rref, NULL));
        assert_contains(dumped(), "\n  remote call of \"slow\" on rank 1\n");
        assert_contains(dumped(), "\n  fetch of a remote value from rank 1\n");
        mfut_rref_release(rref);
    } else {
        while (!strstr(dumped(), "\n  \"slow for rank 0\", handler: linked\n"
                                 "    \"gate\", promise: unset\n"))
            mfut_progress();
    }
    serve_until_both_ranks_are_here();
    stop_rpc(rpc);
}
END_TEST

START_TEST(a_shutdown_says_that_it_waits_for_the_other_ranks)
{
    mfut_rpc *rpc = start_rpc();
    char text[1024] = "";
    while (world_rank == 0 && !strstr(text, "  shutdown of an rpc, which needs every rank\n")) {
        mfut_future *reply;
        assert_ok(mfut_rpc_async(rpc, 1, "dump", NULL, NULL, &reply));
        assert_ok(mfut_get(reply, text, sizeof text));
        assert_contains(text, "  handler: running\n");
        mfut_release(reply);
    }
    stop_rpc(rpc);
}
END_TEST

/* Rank 1 joins each collective call only once rank 0 has complained of it. */
static void lag_until_reported(const char *text)
{
    char path[sizeof stderr_path];
    memcpy(path, stderr_path, sizeof path);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    while (world_rank == 1 && !strstr(printed_by(0, path), text))
        nap(0.002);
}

START_TEST(the_watchdog_names_a_collective_call_that_a_rank_stays_away_from)
{
    mfut_rpc *rpc;
    restart_with("MFUT_WATCHDOG", "0.04");
    lag_until_reported("  \"mfut_rpc_create, which needs every rank\", MPI request");
    assert_ok(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    lag_until_reported("  \"mfut_rpc_start, which needs every rank\", MPI request");
    assert_ok(mfut_rpc_start(rpc));
    assert_ok(mfut_rpc_shutdown(rpc));
}
END_TEST

START_TEST(the_watchdog_but_no_dump_says_why_a_callee_may_not_answer)
{
    static const char hint[] = "\na callee answers only while it drives progress.";
    restart_with("MFUT_WATCHDOG", "0.04");
    mfut_rpc *rpc = start_rpc();
    assert_ok(mfut_rpc_async(rpc, world_rank, "slow", NULL, NULL, NULL));
    mfut_release(ended_with(1)); /* a report from before the call is followed by another */
    ck_assert_ptr_null(strstr(dumped(), hint));
    while (!strstr(printed(), hint))
        nap(0.002);
    stop_rpc(rpc);
}
END_TEST

START_TEST(failures_that_the_caller_looks_at_are_reported_on_neither_rank)
{
    const mfut_rpc_call_options hasty = {.struct_size = sizeof hasty, .timeout = 1e-3};
    mfut_rpc *rpc = start_rpc();
    int peer = 1 - world_rank;
    mfut_future *reply;
    mfut_rref *rref;
    assert_code(mfut_rpc_sync(rpc, peer, "refuse", NULL, NULL, &reply), APP_ERROR);
    assert_code(mfut_rpc_sync(rpc, world_rank, "refuse", NULL, NULL, &reply), APP_ERROR);
    assert_code(mfut_rpc_sync(rpc, peer, "unknown", NULL, NULL, &reply), MFUT_ERR_NOT_FOUND);
    assert_code(mfut_rpc_sync(rpc, peer, "slow", NULL, &hasty, &reply), MFUT_ERR_TIMEOUT);
    assert_ok(mfut_rpc_remote(rpc, peer, "refuse", NULL, NULL, &rref));
    assert_ok(mfut_rref_to_here(rref, &reply));
    assert_code(mfut_wait(reply), APP_ERROR);
    mfut_release(reply);
    mfut_rref_release(rref);
    assert_ok(mfut_rpc_async(rpc, peer, "slow", NULL, NULL, &reply));
    assert_ok(mfut_cancel(reply));
    mfut_release(reply);
    serve_until_both_ranks_are_here();
    stop_rpc(rpc);
    ck_assert_str_eq(unseen(), "");
}
END_TEST

START_TEST(a_dropped_reply_is_reported_by_the_caller_and_a_dropped_value_by_its_owner)
{
    mfut_rpc *rpc = start_rpc();
    if (world_rank == 0) {
        assert_ok(mfut_rpc_async(rpc, 1, "refuse", NULL, NULL, NULL));
        assert_ok(mfut_rpc_remote(rpc, 1, "refuse", NULL, NULL, NULL));
    }
    stop_rpc(rpc);
    const char *text = unseen();
    ck_assert_msg(occurrences(text, "\n") == 1, "not one report: %s", text);
    assert_contains(text, ":42:refused");
}
END_TEST

void add_rpc_tests(TCase *tests)
{
    tcase_add_test(tests, both_ends_of_a_call_are_in_their_dumps);
    tcase_add_test(tests, a_shutdown_says_that_it_waits_for_the_other_ranks);
    tcase_add_test(tests, the_watchdog_names_a_collective_call_that_a_rank_stays_away_from);
    tcase_add_test(tests, the_watchdog_but_no_dump_says_why_a_callee_may_not_answer);
    tcase_add_test(tests, failures_that_the_caller_looks_at_are_reported_on_neither_rank);
    tcase_add_test(tests,
                   a_dropped_reply_is_reported_by_the_caller_and_a_dropped_value_by_its_owner);
}
