/* Orders of messages that are known to have broken other implementations, and failing transfers. */
#include "harness.h"
#include "simulation.h"

const struct plan plan = {.name = "faults", .ranks = "1", .levels = "single"};

#define SOON 0.001

static bool is_control(const struct event *event, enum control_kind kind)
{
    return event->frame.kind == FRAME_CONTROL && event->frame.extra == kind;
}

static bool is_creation(const struct event *event)
{
    return event->frame.kind == FRAME_REMOTE;
}

static bool is_any_control(const struct event *event)
{
    return event->frame.kind == FRAME_CONTROL;
}

static bool is_fetch(const struct event *event)
{
    return event->frame.kind == FRAME_FETCH;
}

static bool is_fork_request(const struct event *event)
{
    return is_control(event, CONTROL_FORK_REQUEST);
}

static void expect_timeout(int rank, mfut_future *reply)
{
    for (int i = 0; i < 100 && !mfut_done(reply); i++, network.now += COARSE_TICK)
        poll_rank(rank);
    expect(mfut_value(reply, NULL, NULL) == MFUT_ERR_TIMEOUT, "it did not time out");
    mfut_release(reply);
}

static void end_later(void)
{
    set_scene_value(scene.later);
    mfut_release(scene.later);
}

START_TEST(a_handle_dropped_after_a_timeout_is_deleted_only_once_it_is_recorded)
{
    open_scene();
    make_remotely("make", SOON);
    expect_timeout(A, fetch(A));
    drop(A);
    settle_except(is_creation);
    expect(network.in_flight == 1 && stats_of(A).pending_handles == 1, "the fork is gone");
    expect(stats_of(B).malformed == 0, "the deletion came first");
    finish_scene();
    assert_no_problem();
    ck_assert_int_eq(scene.freed, 1);
}
END_TEST

START_TEST(a_fetch_that_timed_out_keeps_the_value_until_it_arrives)
{
    open_scene();
    make_remotely("make", SOON);
    settle();
    expect_timeout(A, fetch(A));
    drop(A);
    settle_except(is_fetch);
    expect(scene.freed == 0, FREED_EARLY);
    finish_scene();
    assert_no_problem();
}
END_TEST

/* The value's call is still on its way, and in the second run its function is still running. */
START_TEST(a_brief_fork_does_not_evict_a_value_that_is_yet_to_be_made)
{
    bool (*held)(const struct event *) = _i ? NULL : is_creation;
    mfut_future *reader = NULL;
    open_scene();
    make_remotely("make_later", 0);
    pass(A, B);
    pass(A, C);
    settle_except(held);
    expect_ok(mfut_rref_local(scene.held[B], &reader));
    drop(B);
    drop(C);
    settle_except(held);
    expect(stats_of(B).owned_values == 1 && stats_of(B).forks == (size_t)_i, "it was evicted");
    settle();
    end_later();
    expect_scene_value(reader);
    finish_scene();
    assert_no_problem();
}
END_TEST

START_TEST(a_handle_from_the_owner_is_confirmed_at_once)
{
    open_scene();
    make_remotely("make", 0);
    pass(A, B);
    settle();
    pass(B, C);
    deliver(0);
    expect(mfut_rref_confirmed(scene.held[C]), "it is unconfirmed");
    for (size_t i = 0; i < network.in_flight; i++)
        expect(!is_any_control(network.flight[i]), "it took a control message");
    finish_scene();
    assert_no_problem();
}
END_TEST

START_TEST(a_timeout_confirms_nothing)
{
    open_scene();
    make_remotely("make", SOON);
    expect_timeout(A, fetch(A));
    expect(!mfut_rref_confirmed(scene.held[A]), "the timeout confirmed it");
    settle();
    expect(mfut_rref_confirmed(scene.held[A]), "it was never confirmed");
    finish_scene();
    assert_no_problem();
}
END_TEST

/* In the first run the value is gone by then, and in the second A still holds it. */
START_TEST(a_repeated_fork_request_does_not_revive_a_deleted_fork)
{
    open_scene();
    make_remotely("make", 0);
    pass(A, C);
    settle_except(is_fork_request);
    repeat_event(0);
    deliver(0);
    settle_except(is_fork_request);
    drop(C);
    if (!_i)
        drop(A);
    settle_except(is_fork_request);
    expect(network.in_flight == 1 && stats_of(B).forks == (size_t)_i, "the scene went otherwise");
    deliver(0);
    expect(network.in_flight == 0 && stats_of(B).forks == (size_t)_i, "the fork came back");
    finish_scene();
    assert_no_problem();
}
END_TEST

START_TEST(only_control_messages_that_overtook_a_missing_one_are_remembered)
{
    enum { VALUES = 1000 };
    open_scene();
    for (int i = 0; i < VALUES; i++)
        expect_ok(mfut_rpc_remote(network.rpc[A], B, "echo", NULL, NULL, NULL));
    settle_except(is_any_control);
    const struct table *early = &network.rpc[A]->protocol.early;
    for (int i = 1; i < VALUES; i++)
        deliver(1);
    expect(early->count == VALUES - 1, "control messages were not remembered");
    deliver(0);
    expect(early->count == 0 && !early->large, "control messages are still remembered");
    finish_scene();
    assert_no_problem();
}
END_TEST

START_TEST(a_message_with_very_many_references_leaves_no_hoard_behind)
{
    enum { FEW = 2000 };
    static mfut_rref *rrefs[10 * FEW];
    mfut_rpc_message args = {.rrefs = rrefs, .rref_count = sizeof rrefs / sizeof(mfut_rref *)};
    open_scene();
    network.weather.whole = 100;
    make_remotely("make", 0);
    for (size_t i = 0; i < args.rref_count; i++)
        rrefs[i] = scene.held[A];
    expect_ok(mfut_rpc_remote(network.rpc[A], C, "echo", &args, NULL, NULL));
    settle();
    for (int rank = 0; rank < SCENE_RANKS; rank++) {
        const struct protocol *protocol = &network.rpc[rank]->protocol;
        expect(protocol->spare_entry_count + protocol->spare_record_count < FEW, "memory is kept");
    }
    finish_scene();
    assert_no_problem();
}
END_TEST

static void shut_all_down(mfut_rpc_stats last[])
{
    expect_ok(await_shutdown());
    expect(scene.freed == 0, FREED_EARLY);
    scene.users = 0;
    for (int rank = 0; rank < SCENE_RANKS; rank++)
        close_rank(rank, &last[rank]);
    close_network();
}

/* pytorch/pytorch#31325. Two ranks drop it while every control message is delayed, and the third
 * never does.
 */
START_TEST(shutdown_counts_the_one_handle_of_a_chain_that_is_still_held)
{
    static const int orders[][SCENE_RANKS] = {{A, B, C}, {A, C, B}, {B, A, C},
                                              {B, C, A}, {C, A, B}, {C, B, A}};
    const int *order = orders[_i];
    mfut_rpc_stats last[SCENE_RANKS];
    open_scene();
    make_remotely("make", 0);
    pass(A, B);
    settle_except(is_any_control);
    pass(B, C);
    settle_except(is_any_control);
    drop(order[0]);
    drop(order[1]);
    shut_all_down(last);
    for (int rank = 0; rank < SCENE_RANKS; rank++) {
        expect(last[rank].values_let_go == (rank == B), "values were miscounted");
        expect(last[rank].handles_let_go == (rank == order[2] && rank != B),
               "handles were miscounted");
    }
    expect(scene.freed == 1, "the value was not freed exactly once");
    expect(mfut_rref_to_here(scene.held[order[2]], NULL) == MFUT_ERR_STATE, "it still works");
    drop(order[2]);
    assert_no_problem();
}
END_TEST

static mfut_future *echo_large(uint64_t flags)
{
    static const char bytes[2 * WIRE_INLINE];
    mfut_rpc_message args = {bytes, sizeof bytes, &scene.held[A], scene.held[A] != NULL};
    mfut_rpc_call_options options = {.struct_size = sizeof options, .flags = flags};
    mfut_future *reply = NULL;
    expect_ok(mfut_rpc_async(network.rpc[A], C, "echo", &args, &options, &reply));
    return reply;
}

/* That of the arguments, and then that of the result. */
START_TEST(a_failed_transfer_fails_its_call_and_lets_go_of_its_references)
{
    open_scene();
    make_remotely("make", 0);
    settle();
    mfut_future *reply = echo_large(0);
    while (_i && scene.handlers_run < 2)
        deliver(0);
    network.weather.cut_transfers = true;
    settle();
    expect(mfut_value(reply, NULL, NULL) == MFUT_ERR_MPI, "the call ended otherwise");
    expect(scene.handlers_run == 1 + _i, "a handler ran without its arguments");
    mfut_release(reply);
    finish_scene();
    assert_no_problem();
}
END_TEST

START_TEST(a_cancelled_loan_ends_at_once_only_if_its_bytes_have_not_begun_to_leave)
{
    open_scene();
    mfut_future *leaving = echo_large(MFUT_RPC_BORROW);
    mfut_future *waiting = echo_large(MFUT_RPC_BORROW | MFUT_RPC_MORE);
    expect_ok(mfut_cancel(leaving));
    expect_ok(mfut_cancel(waiting));
    expect(!mfut_done(leaving), "it ended while its bytes were in use");
    expect(mfut_value(waiting, NULL, NULL) == MFUT_ERR_CANCELLED, "it did not end");
    settle();
    expect(mfut_value(leaving, NULL, NULL) == MFUT_ERR_CANCELLED, "it did not end");
    mfut_release(leaving);
    mfut_release(waiting);
    finish_scene();
    assert_no_problem();
    ck_assert_int_eq(scene.handlers_run, 1);
}
END_TEST

/* As mfut_finalize does without a shutdown: after each number of events in turn. */
START_TEST(closing_in_the_midst_of_everything_ends_every_call_and_frees_the_value)
{
    for (size_t events = 0, more = 1; more; events++) {
        open_scene();
        make_remotely("make", 0);
        pass(A, C);
        mfut_future *replies[] = {echo_large(MFUT_RPC_BORROW), echo_large(MFUT_RPC_MORE), fetch(A)};
        for (size_t i = 0; i < events && network.in_flight; i++)
            deliver(network.in_flight - 1);
        more = network.in_flight;
        scene.users = 0;
        close_network();
        for (int i = 0; i < 3; i++) {
            expect(mfut_done(replies[i]), "a call was left pending");
            mfut_release(replies[i]);
        }
        drop(A);
        drop(C);
        expect(scene.freed == scene.made && live_futures() == 0, "something is left");
    }
    assert_no_problem();
}
END_TEST

enum ending { WITH_BYTES, WITH_OBJECT, WITH_ERROR, ENDINGS };

/* The owner asks in the second half of the runs. */
START_TEST(ready_ends_as_the_value_does_with_no_bytes_and_no_timeout)
{
    enum { APP_ERROR = 77 };
    int asker = _i < ENDINGS ? A : B;
    mfut_future *ready = NULL;
    size_t size = 1;
    open_scene();
    make_remotely("make_later", SOON);
    pass(A, B);
    settle();
    expect_ok(mfut_rref_ready(scene.held[asker], &ready));
    drop(A);
    drop(B);
    for (int i = 0; i < 100; i++, network.now += SECOND) {
        poll_rank(asker);
        settle();
    }
    expect(!mfut_done(ready), "it ended before the value");
    if (_i % ENDINGS == WITH_BYTES)
        set_scene_value(scene.later);
    else if (_i % ENDINGS == WITH_OBJECT)
        expect_ok(mfut_set_object(scene.later, &scene, NULL));
    else
        expect_ok(mfut_set_error(scene.later, APP_ERROR, "as planned"));
    mfut_release(scene.later);
    settle();
    int code = mfut_value(ready, NULL, &size);
    if (_i % ENDINGS == WITH_ERROR)
        expect(code == APP_ERROR && strstr(mfut_last_error(), "as planned"), "it ended otherwise");
    else
        expect(code == 0 && size == 0, "it ended otherwise");
    expect(stats_of(asker).bytes_received == 0, "the value was fetched");
    mfut_release(ready);
    finish_scene();
    assert_no_problem();
}
END_TEST

static const mfut_rpc_call *deferred_call;

/* All but the first byte. */
static int lend_arguments(const mfut_rpc_call *call, mfut_future *result)
{
    return mfut_set_result_owned(result, (char *)(uintptr_t)call->args->data + 1,
                                 call->args->size - 1, NULL);
}

/* Keeps a handle of its result. */
static int lend(const mfut_rpc_call *call, mfut_future *result, void *kept)
{
    *(mfut_future **)kept = mfut_retain(result);
    if (!scene.later)
        return lend_arguments(call, result);
    deferred_call = call;
    return mfut_set_from(result, scene.later);
}

static void expect_bytes(mfut_future *f, const char *bytes, size_t size)
{
    mfut_rpc_message got = {0};
    if (expect_ok(mfut_rpc_result(f, &got)))
        expect(got.size == size && memcmp(got.data, bytes, size) == 0, "lent bytes changed");
    mfut_release(f);
}

/* Later calls of the same size take whatever memory the first has let go of. */
static void lend_and_look(size_t size, int callee, bool is_remote, bool on_pool, bool defers)
{
    static char bytes[2 * WIRE_INLINE], others[sizeof bytes];
    struct simulated_pool pool = {0};
    mfut_future *kept = NULL, *reply = NULL;
    mfut_rpc_message args = {.data = memset(bytes, 'x', size), .size = size};
    open_scene();
    mfut_rpc *rpc = network.rpc[A];
    expect_ok(mfut_rpc_register(network.rpc[callee], "lend", lend, &kept,
                                on_pool ? as_pool(&pool) : NULL));
    if (defers)
        expect_ok(mfut_create(&scene.later));
    expect_ok(is_remote ? mfut_rpc_remote(rpc, callee, "lend", &args, NULL, &scene.held[A])
                        : mfut_rpc_async(rpc, callee, "lend", &args, NULL, &reply));
    settle();
    run_next_task(&pool);
    if (defers)
        expect_ok(lend_arguments(deferred_call, scene.later));
    mfut_release(scene.later);
    settle();
    args.data = others;
    for (int i = 0; i < 4; i++)
        expect_ok(mfut_rpc_async(rpc, callee, "echo", &args, NULL, NULL));
    settle();
    reply = is_remote ? fetch(A) : reply;
    finish_scene();
    expect_bytes(reply, bytes + 1, size - 1);
    expect_bytes(kept, bytes + 1, size - 1);
}

START_TEST(arguments_that_are_lent_to_a_result_outlive_their_call_and_their_rpc)
{
    static const size_t sizes[] = {8, 64, 65, WIRE_INLINE, WIRE_INLINE + 1, WIRE_INLINE + 2};
    for (unsigned how = 0; how < 16; how++)
        lend_and_look(sizes[_i], how & 1 ? A : B, how & 2, how & 4, how & 8);
    assert_no_problem();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ready_ends_as_the_value_does_with_no_bytes_and_no_timeout, 0,
                        2 * ENDINGS);
    tcase_add_loop_test(tests, arguments_that_are_lent_to_a_result_outlive_their_call_and_their_rpc,
                        0, 6);
    tcase_add_test(tests, a_handle_dropped_after_a_timeout_is_deleted_only_once_it_is_recorded);
    tcase_add_test(tests, a_fetch_that_timed_out_keeps_the_value_until_it_arrives);
    tcase_add_loop_test(tests, a_brief_fork_does_not_evict_a_value_that_is_yet_to_be_made, 0, 2);
    tcase_add_test(tests, a_handle_from_the_owner_is_confirmed_at_once);
    tcase_add_test(tests, a_timeout_confirms_nothing);
    tcase_add_loop_test(tests, a_repeated_fork_request_does_not_revive_a_deleted_fork, 0, 2);
    tcase_add_test(tests, only_control_messages_that_overtook_a_missing_one_are_remembered);
    tcase_add_test(tests, a_message_with_very_many_references_leaves_no_hoard_behind);
    tcase_add_loop_test(tests, shutdown_counts_the_one_handle_of_a_chain_that_is_still_held, 0, 6);
    tcase_add_loop_test(tests, a_failed_transfer_fails_its_call_and_lets_go_of_its_references, 0,
                        2);
    tcase_add_test(tests, a_cancelled_loan_ends_at_once_only_if_its_bytes_have_not_begun_to_leave);
    tcase_add_test(tests, closing_in_the_midst_of_everything_ends_every_call_and_frees_the_value);
}
