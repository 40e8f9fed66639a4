/* The bound on queued calls, in scenes that random floods would seldom reach or cannot judge. */
#include "harness.h"
#include "rpc/incoming.h"
#include "simulation.h"

#include <stdio.h>

const struct plan plan = {.name = "credits", .ranks = "1", .levels = "single"};

enum { CALLEE = 0, POOLS = 3, FUNCTIONS = 20, SMALL = 8, LARGE = 4 * WIRE_INLINE };

static const char bytes[LARGE];
static struct simulated_pool pools[POOLS];
static int handlers_run, transfers_begun;

static int count(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)result;
    (void)unused;
    handlers_run++;
    return 0;
}

static void count_transfer(const struct transfer *sent)
{
    (void)sent;
    transfers_begun++;
}

/* The callee has "now", which runs as a callback, and functions with the name "POOL.NUMBER". */
static void open_callee(int ranks, size_t max_queued_bytes)
{
    open_network_with(ranks, &(struct limits){SIZE_MAX, max_queued_bytes}, false);
    network.weather.in_order = true;
    network.on_bulk = count_transfer;
    handlers_run = transfers_begun = 0;
    expect_ok(mfut_rpc_register(network.rpc[CALLEE], "now", count, NULL, NULL));
    for (int i = 0; i < POOLS * FUNCTIONS; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%d.%d", i % POOLS, i / POOLS);
        expect_ok(
            mfut_rpc_register(network.rpc[CALLEE], name, count, NULL, as_pool(&pools[i % POOLS])));
    }
}

static void call(int from, const char *function, size_t size)
{
    expect_ok(mfut_rpc_async(network.rpc[from], CALLEE, function,
                             &(mfut_rpc_message){.data = bytes, .size = size}, NULL, NULL));
}

static void close_callee(int calls)
{
    for (bool any = true; any;) {
        settle();
        any = false;
        for (struct simulated_pool *pool = pools; pool < pools + POOLS; pool++) {
            pool->is_stuck = false;
            any |= run_next_task(pool);
        }
    }
    expect(handlers_run == calls, "a call was lost");
    expect_empty_tables();
    close_network();
}

static bool is_for_rank_1(const struct event *event)
{
    return event->to == 1;
}

START_TEST(stuck_pools_hold_one_message_beyond_the_bound_between_them)
{
    enum { BOUND = 5 * LARGE, EACH = 10 };
    open_callee(2, _i ? 1 : BOUND);
    for (int i = 0; i < POOLS * EACH; i++) {
        pools[i % POOLS].is_stuck = true;
        call(1, (const char *[]){"0.0", "1.0", "2.0"}[i % POOLS], LARGE);
    }
    settle();
    int held = transfers_begun;
    expect(held > 0 && (held - 1) * LARGE <= (_i ? 1 : BOUND), "the callee holds too much");
    call(1, "now", LARGE);
    settle();
    expect(handlers_run == 1, "the callbacks are stuck too");
    close_callee(POOLS * EACH + 1);
    assert_no_problem();
}
END_TEST

START_TEST(a_caller_that_stops_with_a_grant_keeps_others_out_only_for_a_while)
{
    open_callee(3, 1);
    call(1, "now", _i ? LARGE : SMALL);
    call(2, "now", LARGE);
    settle_except(is_for_rank_1);
    expect(handlers_run == 0, "the grant took no room");
    network.now += SECOND;
    settle_except(is_for_rank_1);
    expect(handlers_run == 1, "the grant did not lapse");
    close_callee(2);
    assert_no_problem();
}
END_TEST

/* Rank 1 asks for each function of a stuck pool, and stays away until all its grants have lapsed.
 * Rank 2 then fills the bound. */
static void send_late_calls(void)
{
    open_callee(3, 1);
    network.weather.in_order = false;
    pools[0].is_stuck = true;
    for (int i = 0; i < FUNCTIONS; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "0.%d", i);
        call(1, name, LARGE);
    }
    for (int i = 0; i <= FUNCTIONS; i++, network.now += SECOND)
        settle_except(is_for_rank_1);
    call(2, "0.0", LARGE);
    settle_except(is_for_rank_1);
    settle();
}

START_TEST(a_bulk_call_whose_grant_has_lapsed_waits_with_no_memory_for_its_bytes)
{
    send_late_calls();
    const struct list *waiting = &network.rpc[CALLEE]->admission.waiting;
    expect(transfers_begun == 1 && waiting->first, "they did not wait");
    expect(stats_of(CALLEE).bytes_received == LARGE, "bytes that wait were counted as received");
    for (struct node *node = waiting->first; node; node = list_next(waiting, node)) {
        const struct incoming *incoming = container_of(node, struct ticket, node)->call;
        expect(incoming && incoming->call.args->size == 0, "it has its memory");
    }
    close_callee(FUNCTIONS + 1);
    assert_no_problem();
}
END_TEST

START_TEST(a_lent_call_that_waits_at_its_callee_ends_with_a_cancel_and_never_runs)
{
    mfut_future *reply = NULL;
    open_callee(3, 1);
    pools[0].is_stuck = true;
    expect_ok(mfut_rpc_async(
        network.rpc[1], CALLEE, "0.0", &(mfut_rpc_message){.data = bytes, .size = LARGE},
        &(mfut_rpc_call_options){sizeof(mfut_rpc_call_options), .flags = MFUT_RPC_BORROW}, &reply));
    call(2, "0.0", LARGE);
    for (int i = 0; i < 2; i++, network.now += SECOND)
        settle_except(is_for_rank_1);
    settle();
    expect_ok(mfut_cancel(reply));
    expect(!mfut_done(reply), "it had not left");
    settle();
    expect(mfut_value(reply, NULL, NULL) == MFUT_ERR_CANCELLED, "the loan goes on");
    mfut_release(reply);
    close_callee(1);
    assert_no_problem();
}
END_TEST

START_TEST(small_calls_whose_grants_have_lapsed_stay_within_the_bound)
{
    open_callee(3, 1);
    pools[0].is_stuck = true;
    for (int i = 0; i < FUNCTIONS; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "0.%d", i);
        call(1, name, SMALL);
    }
    for (int i = 0; i <= FUNCTIONS; i++, network.now += SECOND)
        settle_except(is_for_rank_1);
    settle();
    expect(stats_of(CALLEE).bytes_received == SMALL, "the callee holds too much");
    close_callee(FUNCTIONS);
    assert_no_problem();
}
END_TEST

START_TEST(bulk_calls_that_wait_for_a_stuck_pool_do_not_use_up_their_callers_transfers)
{
    send_late_calls();
    call(1, "now", LARGE);
    settle();
    expect(handlers_run == 1, "the call is stuck behind them");
    close_callee(FUNCTIONS + 2);
    assert_no_problem();
}
END_TEST

START_TEST(closing_fails_the_bulk_calls_that_wait_for_room)
{
    send_late_calls();
    close_network();
    for (pools[0].is_stuck = false; run_next_task(&pools[0]);)
        continue;
    assert_no_problem();
    ck_assert_int_eq(handlers_run, 1);
    ck_assert_int_eq(pools[0].references, 0);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

/* Pool 0 is stuck with all of the reserve. Pool 2 is busy, as it may be with calls on credit. */
START_TEST(busy_pools_take_turns_at_the_one_message_beyond_the_bound)
{
    enum { STREAM = 10 };
    size_t cost = cost_of_call(&(struct frame){.size = LARGE});
    open_callee(4, 2 * cost);
    pools[0].is_stuck = pools[1].is_stuck = pools[2].is_stuck = true;
    call(1, "0.0", LARGE);
    settle();
    for (int i = 0; i < STREAM; i++)
        call(1 + i % 3, "1.0", LARGE);
    settle();
    call(1, "2.0", LARGE);
    for (int i = 0; i < 2; i++) {
        settle();
        pools[1].is_stuck = false;
        run_next_task(&pools[1]);
        pools[1].is_stuck = true;
    }
    settle();
    expect(pools[2].tasks.first, "the other pool got no turn");
    close_callee(STREAM + 2);
    assert_no_problem();
}
END_TEST

/* Pool 0 is stuck with the one message beyond the bound, and pool 1 is never idle. */
START_TEST(a_stream_on_credit_does_not_starve_a_large_call_to_the_same_pool)
{
    int calls = 3;
    open_callee(2, LARGE);
    pools[0].is_stuck = true;
    call(1, "0.0", LARGE);
    call(1, "1.0", SMALL);
    settle();
    call(1, "1.1", LARGE);
    for (; calls < 1000 && transfers_begun < 2; calls++) {
        call(1, "1.0", SMALL);
        settle();
        run_next_task(&pools[1]);
    }
    expect(transfers_begun == 2, "the large call starved");
    close_callee(calls);
    assert_no_problem();
}
END_TEST

/* Pool 0 has the reserve, and gives it back while a call that escaped is still on its way. */
START_TEST(an_executor_has_only_one_message_beyond_the_bound)
{
    open_callee(3, 1);
    call(2, "0.0", LARGE);
    settle();
    call(1, "now", LARGE);
    call(2, "now", LARGE);
    settle_except(is_for_rank_1);
    run_next_task(&pools[0]);
    settle_except(is_for_rank_1);
    expect(transfers_begun == 1, "a second call got room");
    close_callee(3);
    assert_no_problem();
}
END_TEST

START_TEST(thousands_of_callers_share_a_bound_that_gives_none_of_them_credit)
{
    enum { RANKS = SANITIZED ? 512 : 4096 };
    open_callee(RANKS, 64 << 10);
    for (int rank = 0; rank < RANKS; rank++)
        call(rank, "now", SMALL);
    settle();
    expect_ok(await_shutdown());
    close_callee(RANKS);
    assert_no_problem();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, stuck_pools_hold_one_message_beyond_the_bound_between_them, 0, 2);
    tcase_add_loop_test(tests, a_caller_that_stops_with_a_grant_keeps_others_out_only_for_a_while,
                        0, 2);
    tcase_add_test(tests, a_bulk_call_whose_grant_has_lapsed_waits_with_no_memory_for_its_bytes);
    tcase_add_test(tests,
                   bulk_calls_that_wait_for_a_stuck_pool_do_not_use_up_their_callers_transfers);
    tcase_add_test(tests, a_lent_call_that_waits_at_its_callee_ends_with_a_cancel_and_never_runs);
    tcase_add_test(tests, small_calls_whose_grants_have_lapsed_stay_within_the_bound);
    tcase_add_test(tests, closing_fails_the_bulk_calls_that_wait_for_room);
    tcase_add_test(tests, busy_pools_take_turns_at_the_one_message_beyond_the_bound);
    tcase_add_test(tests, a_stream_on_credit_does_not_starve_a_large_call_to_the_same_pool);
    tcase_add_test(tests, an_executor_has_only_one_message_beyond_the_bound);
    tcase_add_test(tests, thousands_of_callers_share_a_bound_that_gives_none_of_them_credit);
}
