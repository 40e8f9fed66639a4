/* Remote references: their values, how they travel, and when the owner lets go. */
#include "fixtures.h"

#include <stdlib.h>

const struct plan plan = {"references", "1 2 4", "single multiple", false};

/* Roles, which fall together if there are too few ranks. */
#define CREATOR 0
#define OWNER (1 % world_size)
#define USER (2 % world_size)

static bool tables_are_empty(void)
{
    mfut_rpc_stats now = stats();
    return now.owned_values + now.forks + now.handles + now.pending_handles == 0;
}

/* Messages between two ranks keep their order, so a reply shows that all before it were heard. */
static void hear_from_all(void)
{
    for (int round = 0; round < 3; round++) {
        for (int rank = 0; rank < world_size; rank++)
            assert_ok(finish(call(rank, "echo", NULL)));
        meet();
    }
}

START_TEST(value_stays_with_its_owner_until_the_last_release)
{
    mfut_rref *rref = remote(right(), "make", INT(world_rank));
    ck_assert_int_eq(mfut_rref_owner(rref), right());
    ck_assert_int_eq(int_from(fetch(rref)), world_rank);
    ck_assert_ptr_eq(mfut_rref_retain(rref), rref);
    mfut_rref_release(rref);
    hear_from_all();

    mfut_rpc_stats now = stats();
    ck_assert(mfut_rref_confirmed(rref));
    ck_assert_uint_eq(now.owned_values, 1);
    ck_assert_uint_eq(now.forks, world_size > 1);
    ck_assert_uint_eq(now.handles, world_size > 1);
    ck_assert_uint_eq(now.pending_handles, 0);
    ck_assert_int_eq(destroyed, 0);
    ck_assert_int_eq(int_from(fetch(rref)), world_rank);
    meet();
    mfut_rref_release(rref);
    serve_until(destroyed == 1 && tables_are_empty());
}
END_TEST

START_TEST(release_reaches_the_owner_without_the_holders_progress)
{
    mfut_rref *rref = world_rank == CREATOR ? remote(OWNER, "make", INT(5)) : NULL;
    hear_from_all();
    mfut_rref_release(rref);
    if (world_rank == OWNER)
        serve_until(destroyed == 1);
    meet_without_serving();
    ck_assert(tables_are_empty());
}
END_TEST

START_TEST(fetch_waits_for_the_value_and_outlives_its_handle)
{
    mfut_rref *rref = remote(right(), "make late", INT(5));
    mfut_future *value = fetch(rref);
    mfut_rref_release(rref);
    hear_from_all();
    assert_pending(value);
    meet();
    open_gate();
    ck_assert_int_eq(int_from(value), 5);
}
END_TEST

START_TEST(errors_of_the_function_become_the_values)
{
    mfut_rref *failed = remote(right(), "fail", NULL);
    mfut_rref *unknown = remote(right(), "unknown", NULL);
    assert_fails(finish(fetch(failed)), APP_ERROR, "no good");
    assert_code(finish(call(left(), "sum", REFERENCE(failed))), APP_ERROR);
    assert_fails(finish(fetch(unknown)), MFUT_ERR_NOT_FOUND, "unknown");
    mfut_rref_release(failed);
    mfut_rref_release(unknown);
}
END_TEST

START_TEST(local_object_can_be_reached_only_on_its_owner)
{
    mfut_future *value = stale_pointer();
    void *object = NULL;
    mfut_rref *rref = remote(right(), "object", NULL);
    assert_code(finish(fetch(rref)), MFUT_ERR_TYPE);
    if (world_size > 1) {
        assert_fails(mfut_rref_local(rref, &value), MFUT_ERR_STATE, "mfut_rref_to_here");
        ck_assert_ptr_null(value);
    }
    assert_ok(finish(call(right(), "keep", REFERENCE(rref))));
    mfut_rref_release(rref);
    meet();
    assert_ok(mfut_rref_local(kept, &value));
    mfut_rref_release(kept);
    serve_until(tables_are_empty());
    assert_ok(mfut_object(value, &object));
    ck_assert(object && destroyed == 0);
    mfut_release(value);
}
END_TEST

START_TEST(reference_to_a_promise_follows_it_and_lets_it_be_abandoned)
{
    mfut_future *promises[] = {new_promise(), new_promise()};
    mfut_future *replies[2];
    for (int i = 0; i < 2; i++) {
        mfut_rref *rref;
        mfut_future *local;
        assert_ok(mfut_rref_create(rpc, promises[i], &rref));
        ck_assert(mfut_rref_confirmed(rref) && mfut_rref_owner(rref) == world_rank);
        assert_ok(mfut_rref_local(rref, &local));
        ck_assert_ptr_eq(local, promises[i]);
        mfut_release(local);
        replies[i] = call(right(), "sum", REFERENCE(rref));
        mfut_rref_release(rref);
    }
    hear_from_all();
    assert_ok(set_int(promises[0], 5));
    release_all(promises, 2);
    ck_assert_int_eq(int_from(replies[0]), 5);
    assert_code(finish(replies[1]), MFUT_ERR_ABANDONED);
}
END_TEST

START_TEST(references_come_back_in_results_of_any_size)
{
    static const size_t sizes[] = {0, 100, MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        unsigned char *bytes = new_pattern(sizes[i]);
        mfut_rref *sent[] = {own(1), remote(right(), "make", INT(2)),
                             remote(left(), "make", INT(3))};
        mfut_future *reply = call(right(), "echo", &(mfut_rpc_message){bytes, sizes[i], sent, 3});
        for (int j = 0; j < 3; j++)
            mfut_rref_release(sent[j]);
        mfut_rpc_message result;
        assert_ok(mfut_wait(reply));
        assert_ok(mfut_rpc_result(reply, &result));
        ck_assert_uint_eq(result.rref_count, 3);
        for (int j = 0; j < 3; j++) {
            ck_assert(mfut_rref_confirmed(result.rrefs[j]));
            ck_assert_int_eq(int_from(fetch(result.rrefs[j])), j + 1);
        }
        ck_assert(pattern_from(reply, sizes[i]));
        free(bytes);
    }
}
END_TEST

START_TEST(value_keeps_the_references_in_it_alive)
{
    mfut_rref *inner = own(5);
    mfut_rref *outer = remote(right(), "echo", REFERENCE(inner));
    mfut_rref_release(inner);
    hear_from_all();
    ck_assert_int_eq(destroyed, 0);
    mfut_rpc_message message;
    mfut_future *value = fetch(outer);
    mfut_rref_release(outer);
    assert_ok(mfut_wait(value));
    assert_ok(mfut_rpc_result(value, &message));
    ck_assert_int_eq(int_from(fetch(message.rrefs[0])), 5);
    mfut_release(value);
    serve_until(destroyed == 1);
}
END_TEST

START_TEST(references_in_refused_calls_and_unwanted_replies_are_let_go)
{
    mfut_rref *rref = remote(left(), "make", INT(5));
    assert_code(finish(call(right(), "unknown", REFERENCE(rref))), MFUT_ERR_NOT_FOUND);
    mfut_future *unwanted = call(right(), "gated", REFERENCE(rref));
    mfut_rref_release(rref);
    assert_ok(mfut_cancel(unwanted));
    meet();
    open_gate();
    serve_until(destroyed == 1 && tables_are_empty());
    assert_code(finish(unwanted), MFUT_ERR_CANCELLED);
}
END_TEST

START_TEST(thousands_of_references_fit_in_a_message)
{
    enum { MANY = 3000 };
    static mfut_rref *rrefs[MANY];
    for (int i = 0; i < MANY; i++)
        rrefs[i] = remote(i % world_size, "make", INT(i));
    unsigned char *bytes = new_pattern(MIB);
    mfut_future *echoes = call(right(), "echo", &(mfut_rpc_message){bytes, MIB, rrefs, MANY});
    for (int i = 0; i < MANY; i++)
        mfut_rref_release(rrefs[i]);
    mfut_rpc_message result;
    assert_ok(mfut_wait(echoes));
    assert_ok(mfut_rpc_result(echoes, &result));
    ck_assert_uint_eq(result.rref_count, MANY);
    ck_assert_int_eq(int_from(call(left(), "sum", &result)), MANY * (MANY - 1) / 2);
    ck_assert(pattern_from(echoes, MIB));
    free(bytes);
}
END_TEST

/* Rank 0 passes its reference to rank 1, and that to rank 2. The owner is each rank in turn, and
 * hears nothing until all that could be dropped at once has been. */
START_TEST(reference_passed_twice_can_be_dropped_in_every_order)
{
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    const int *order = orders[_i];
    for (int owner = 0; owner < world_size; owner++) {
        mfut_rref *held = world_rank == 0 ? remote(owner, "make", INT(5)) : NULL;
        for (int from = 0; from < 2; from++) {
            if (world_rank == from)
                mfut_release(call(from + 1, "keep", REFERENCE(held)));
            if (world_rank == from + 1) {
                serve_until(kept);
                held = atomic_exchange(&kept, NULL);
            }
        }
        meet();
        for (int i = 0; i < 2; i++) {
            if (world_rank == order[i])
                mfut_rref_release(held);
            meet_without_serving();
        }
        if (world_rank == order[2])
            ck_assert_int_eq(int_from(fetch(held)), 5);
        meet();
        if (world_rank == owner)
            ck_assert_int_eq(destroyed, 0);
        meet();
        if (world_rank == order[2])
            mfut_rref_release(held);
        if (world_rank == owner)
            serve_until(destroyed == 1);
        meet();
    }
}
END_TEST

START_TEST(handle_passed_on_is_held_until_the_owner_knows_of_the_child)
{
    mfut_rref *rref = world_rank == CREATOR ? remote(OWNER, "make", INT(5)) : NULL;
    mfut_future *reply = NULL;
    hear_from_all();
    meet_without_serving();
    if (world_rank == CREATOR) {
        reply = call(USER, "sum", REFERENCE(rref));
        mfut_rref_release(rref);
        assert_ok(finish(call(USER, "echo", NULL)));
        ck_assert_uint_eq(stats().pending_handles, 1);
        ck_assert_uint_eq(stats().handles, 1);
    }
    if (world_rank == USER) {
        serve_until(echoed == 3 * world_size + 1);
        ck_assert_uint_eq(stats().pending_handles, 1);
        ck_assert_int_eq(summed, 0);
    }
    meet_without_serving();
    if (reply)
        ck_assert_int_eq(int_from(reply), 5);
}
END_TEST

START_TEST(timeout_neither_confirms_a_handle_nor_leaks_its_value)
{
    meet_without_serving();
    if (world_rank == CREATOR) {
        mfut_rref *rref;
        assert_ok(
            mfut_rpc_remote(rpc, OWNER, "make", INT(5), CALL_OPTIONS(.timeout = 1e-3), &rref));
        for (int i = 0; i < 2; i++)
            assert_fails(finish(fetch(rref)), MFUT_ERR_TIMEOUT, "rank 1");
        ck_assert(!mfut_rref_confirmed(rref));
        mfut_rref_release(rref);
        ck_assert_uint_eq(stats().pending_handles, 1);
    }
    meet_without_serving();
    if (world_rank == OWNER)
        serve_until(destroyed == 1);
    meet();
    ck_assert(tables_are_empty());
}
END_TEST

START_TEST(handle_from_the_owner_is_confirmed_from_the_start)
{
    if (world_rank == OWNER) {
        mfut_rref *rref = own(5);
        mfut_release(call(CREATOR, "keep", REFERENCE(rref)));
        mfut_rref_release(rref);
    }
    if (world_rank == CREATOR) {
        serve_until(kept);
        ck_assert(mfut_rref_confirmed(kept));
    }
    meet_without_serving();
    if (world_rank == CREATOR)
        ck_assert_int_eq(int_from(fetch(kept)), 5);
    mfut_rref_release(kept);
}
END_TEST

/* The creating call queues behind as many large calls of its function as go at once, and its rank
 * then stops. */
START_TEST(value_whose_forks_come_and_go_before_its_creation_is_still_made)
{
    enum { SIZE = 64 * KIB, AT_ONCE = 16 };
    int *args = calloc(1, SIZE);
    ck_assert_ptr_nonnull(args);
    args[0] = 5;
    mfut_future *reader = NULL;
    if (world_rank == CREATOR) {
        for (int i = 0; i < AT_ONCE; i++)
            mfut_release(call(OWNER, "make", BYTES(args, SIZE)));
        mfut_rref *rref = remote(OWNER, "make", BYTES(args, SIZE));
        mfut_release(call(OWNER, "keep", REFERENCE(rref)));
        mfut_release(call(USER, "keep", REFERENCE(rref)));
        mfut_rref_release(rref);
    } else if (world_rank == USER) {
        serve_until(kept);
        mfut_rref_release(kept);
        mfut_release(call(OWNER, "echo", NULL));
    } else if (world_rank == OWNER) {
        serve_until(kept);
        assert_ok(mfut_rref_local(kept, &reader));
        mfut_rref_release(kept);
        serve_until(echoed == 1 && made >= AT_ONCE);
        ck_assert(made == AT_ONCE && stats().forks == 0 && stats().owned_values == 1);
    }
    meet_without_serving();
    if (reader)
        ck_assert_int_eq(int_from(reader), 5);
    free(args);
}
END_TEST

START_TEST(ready_ends_as_the_value_does_and_fetches_nothing)
{
    static const char *const functions[] = {"make late", "object", "fail"};
    mfut_future *ready[COUNT(functions)];
    for (size_t i = 0; i < COUNT(functions); i++) {
        mfut_rref *rref = remote(right(), functions[i], INT(5));
        assert_ok(mfut_rref_ready(rref, &ready[i]));
        mfut_rref_release(rref);
    }
    assert_ok(finish(ready[1]));
    assert_fails(finish(ready[2]), APP_ERROR, "no good");
    assert_pending(ready[0]);
    meet();
    open_gate();
    assert_ok(mfut_wait(ready[0]));
    assert_empty(ready[0]);
    mfut_release(ready[0]);
    assert_fails(mfut_rref_ready(NULL, &ready[0]), MFUT_ERR_ARG, "the reference");
    ck_assert_uint_eq(shut_down().bytes_received, COUNT(functions) * sizeof(int));
}
END_TEST

static int lend_back(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_result_owned(result, (void *)call->args->data, call->args->size, NULL);
}

START_TEST(arguments_that_are_lent_to_a_value_live_as_long_as_it_does)
{
    static const size_t sizes[] = {40, 200, 100000};
    const size_t size = sizes[_i];
    unsigned char *bytes = new_pattern(size);
    mfut_future *local;
    assert_ok(mfut_rpc_register(rpc, "lend back", lend_back, NULL, NULL));
    meet();
    mfut_rref *there = remote(right(), "lend back", BYTES(bytes, size));
    mfut_rref *here = remote(world_rank, "lend back", BYTES(bytes, size));
    assert_ok(mfut_rref_local(here, &local));
    mfut_rref_release(here);
    memset(bytes, 1, size);
    for (int i = 0; i < 4; i++)
        assert_ok(finish(call(i % 2 ? right() : world_rank, "lend back", BYTES(bytes, size))));
    ck_assert(pattern_from(fetch(there), size));
    mfut_rref_release(there);
    shut_down();
    ck_assert(pattern_from(local, size));
    free(bytes);
}
END_TEST

START_TEST(reference_belongs_to_one_rpc)
{
    mfut_rpc *other = started_rpc(MPI_COMM_WORLD, NULL);
    mfut_rref *rref = own(5);
    assert_fails(mfut_rpc_async(other, 0, "sum", REFERENCE(rref), NULL, NULL), MFUT_ERR_ARG,
                 "another");

    mfut_rref *holder;
    mfut_future *value = new_promise();
    assert_ok(mfut_rpc_set_result(value, REFERENCE(rref)));
    assert_ok(mfut_rref_create(other, value, &holder));
    assert_fails(finish(fetch(holder)), MFUT_ERR_ARG, "another");
    mfut_rref_release(holder);
    mfut_release(value);
    mfut_rref_release(rref);
    assert_ok(mfut_rpc_shutdown(other));
}
END_TEST

START_TEST(result_copies_bytes_and_retains_references)
{
    mfut_rpc_message got;
    mfut_rref *rref = own(5);
    mfut_future *full = new_promise();
    mfut_future *empty = new_promise();
    int number = 7;
    assert_code(mfut_rpc_set_result(full, REFERENCE(NULL)), MFUT_ERR_ARG);
    assert_code(mfut_rpc_set_result(full, REFERENCES(NULL, 1)), MFUT_ERR_ARG);
    assert_code(mfut_rpc_set_result(full, &(mfut_rpc_message){NULL, 1, &rref, 1}), MFUT_ERR_ARG);
    assert_ok(mfut_rpc_set_result(full, &(mfut_rpc_message){&number, sizeof number, &rref, 1}));
    assert_code(mfut_rpc_set_result(full, REFERENCE(rref)), MFUT_ERR_ALREADY_SET);
    number = 0;
    mfut_rref_release(rref);
    assert_int(full, 7);
    assert_ok(mfut_rpc_result(full, &got));
    ck_assert(got.rref_count == 1 && got.rrefs[0] == rref && destroyed == 0);
    mfut_release(full);
    ck_assert_int_eq(destroyed, 1);

    assert_ok(mfut_rpc_set_result(empty, NULL));
    assert_ok(mfut_rpc_result(empty, &got));
    ck_assert(got.size == 0 && got.rref_count == 0);
    mfut_release(empty);
}
END_TEST

START_TEST(null_is_refused_or_ignored)
{
    mfut_rref *rref = stale_pointer();
    mfut_future *value = stale_pointer();
    assert_fails(mfut_rref_create(NULL, gate, &rref), MFUT_ERR_ARG, "NULL");
    ck_assert_ptr_null(rref);
    assert_fails(mfut_rref_create(rpc, NULL, &rref), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rref_create(rpc, gate, NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rref_to_here(NULL, &value), MFUT_ERR_ARG, "NULL");
    ck_assert_ptr_null(value);
    assert_fails(mfut_rref_local(NULL, &value), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rref_owner(NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rpc_set_result(NULL, NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rpc_result(NULL, &(mfut_rpc_message){0}), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_rpc_result(gate, NULL), MFUT_ERR_ARG, "NULL");
    ck_assert(!mfut_rref_confirmed(NULL) && !mfut_rref_retain(NULL));
    mfut_rref_release(NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, value_stays_with_its_owner_until_the_last_release);
    tcase_add_test(tests, release_reaches_the_owner_without_the_holders_progress);
    tcase_add_test(tests, fetch_waits_for_the_value_and_outlives_its_handle);
    tcase_add_test(tests, errors_of_the_function_become_the_values);
    tcase_add_test(tests, local_object_can_be_reached_only_on_its_owner);
    tcase_add_test(tests, reference_to_a_promise_follows_it_and_lets_it_be_abandoned);
    tcase_add_test(tests, references_come_back_in_results_of_any_size);
    tcase_add_test(tests, value_keeps_the_references_in_it_alive);
    tcase_add_test(tests, references_in_refused_calls_and_unwanted_replies_are_let_go);
    tcase_add_test(tests, thousands_of_references_fit_in_a_message);
    tcase_add_test(tests, handle_from_the_owner_is_confirmed_from_the_start);
    tcase_add_test(tests, ready_ends_as_the_value_does_and_fetches_nothing);
    tcase_add_loop_test(tests, arguments_that_are_lent_to_a_value_live_as_long_as_it_does, 0, 3);
    tcase_add_test(tests, reference_belongs_to_one_rpc);
    tcase_add_test(tests, result_copies_bytes_and_retains_references);
    tcase_add_test(tests, null_is_refused_or_ignored);
    if (world_size > 2)
        tcase_add_loop_test(tests, reference_passed_twice_can_be_dropped_in_every_order, 0, 6);
    if (world_size > 1 && serves_only_when_driven())
        tcase_add_test(tests, timeout_neither_confirms_a_handle_nor_leaks_its_value);
    if (world_size > 2 && serves_only_when_driven()) {
        tcase_add_test(tests, handle_passed_on_is_held_until_the_owner_knows_of_the_child);
        tcase_add_test(tests, value_whose_forks_come_and_go_before_its_creation_is_still_made);
    }
}
