/* mfut_collect_all and mfut_collect_any. The empty, NULL, ended and late inputs are the cases of
 * kokkos/kokkos-comm#173. */
#include "common.h"

const struct plan plan = {.name = "collections", .ranks = "1", .levels = USUAL_LEVELS};

static void assert_inputs(const mfut_future *collected, mfut_future *const expected[], size_t count)
{
    mfut_future *const *inputs;
    size_t actual_count;
    assert_ok(mfut_inputs(collected, &inputs, &actual_count));
    ck_assert_uint_eq(actual_count, count);
    for (size_t i = 0; i < count; i++)
        ck_assert_ptr_eq(inputs[i], expected[i]);
}

START_TEST(all_ends_with_its_last_input_and_without_progress)
{
    mfut_future *a = new_promise(), *b = ended_with(2), *c = new_promise();
    mfut_future *all = all_of(FUTURES(a, b, c));
    assert_ok(set_int(c, 3));
    assert_pending(all);
    assert_code(mfut_inputs(all, NULL, NULL), MFUT_ERR_PENDING);
    assert_ok(set_int(a, 1));
    assert_empty(all);
    assert_inputs(all, FUTURES(a, b, c));
    assert_ok(mfut_inputs(all, NULL, NULL));
    RELEASE(a, b, c, all);
}
END_TEST

START_TEST(all_of_nothing_or_of_ended_inputs_is_done_at_once)
{
    mfut_future *a = ended_with(1), *none = all_of(NULL, 0), *ended = all_of(&a, 1);
    assert_empty(none);
    assert_inputs(none, NULL, 0);
    assert_empty(ended);
    RELEASE(a, none, ended);
}
END_TEST

START_TEST(all_waits_out_a_failure_and_fails_as_the_first_in_list_order)
{
    mfut_future *a = new_promise(), *b = new_promise(), *c = new_promise();
    mfut_future *all = all_of(FUTURES(a, b, c));
    assert_ok(mfut_set_error(c, OTHER_APP_ERROR, "first in time"));
    assert_ok(mfut_set_error(b, APP_ERROR, "first in the list"));
    assert_pending(all);
    assert_ok(set_int(a, 1));
    assert_failed(all, APP_ERROR, "first in the list");
    assert_inputs(all, FUTURES(a, b, c));
    RELEASE(a, b, c, all);
}
END_TEST

START_TEST(all_reports_real_failures_before_cancellations)
{
    mfut_future *first = failed_with(MFUT_ERR_CANCELLED, "first"), *good = ended_with(1);
    mfut_future *second = failed_with(MFUT_ERR_CANCELLED, "second");
    mfut_future *bad = failed_with(APP_ERROR, "real");
    mfut_future *mixed = all_of(FUTURES(first, good, bad, second));
    mfut_future *cancelled = all_of(FUTURES(good, first, second));
    assert_failed(mixed, APP_ERROR, "real");
    assert_failed(cancelled, MFUT_ERR_CANCELLED, "first");
    RELEASE(first, good, second, bad, mixed, cancelled);
}
END_TEST

START_TEST(the_list_is_copied_and_may_hold_duplicates)
{
    mfut_future *a = new_promise(), *list[] = {a, a, a};
    mfut_future *all = all_of(list, 3), *any = any_of(list, 3);
    list[0] = list[1] = list[2] = NULL;
    assert_ok(set_int(a, 1));
    assert_inputs(all, FUTURES(a, a, a));
    assert_winner(any, 0);
    RELEASE(a, all, any);
}
END_TEST

START_TEST(a_collection_and_its_links_keep_the_inputs)
{
    mfut_future *a = ended_with(1), *b = _i ? failed_with(APP_ERROR, "bad") : ended_with(2);
    mfut_future *all = all_of(FUTURES(a, b)), *linked = link_to(all);
    RELEASE(a, b, all);
    ck_assert_uint_eq(live_futures(), 3);
    assert_code(code_of(linked), _i ? APP_ERROR : 0);
    assert_inputs(linked, FUTURES(a, b));
    assert_int(a, 1);
    mfut_release(linked);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(only_a_collection_has_inputs)
{
    mfut_future *bad = failed_with(APP_ERROR, "bad"), *good = ended_with(1), *all = all_of(&bad, 1);
    mfut_future *child = then(all, add_one, NULL), *chained = mfut_retain(all);
    assert_ok(mfut_chain(&chained, add_one, NULL));
    mfut_future *others[] = {good, bad, child, chained};
    for (size_t i = 0; i < COUNT(others); i++) {
        mfut_future *const *inputs = stale_pointer();
        size_t count = 1;
        assert_fails(mfut_inputs(others[i], &inputs, &count), MFUT_ERR_TYPE, "collection");
        ck_assert(!inputs && count == 0);
    }
    RELEASE(bad, good, all);
    ck_assert_uint_eq(live_futures(), 2);
    RELEASE(child, chained);
}
END_TEST

START_TEST(any_succeeds_with_the_index_of_the_first_to_end_well_or_not)
{
    mfut_future *a = new_promise(), *b = new_promise(), *any = any_of(FUTURES(a, b));
    assert_pending(any);
    assert_ok(_i ? mfut_set_error(b, APP_ERROR, "bad") : set_int(b, 5));
    assert_winner(any, 1);
    assert_inputs(any, FUTURES(a, b));
    assert_ok(set_int(a, 6));
    assert_winner(any, 1);
    RELEASE(a, b, any);
}
END_TEST

START_TEST(any_of_ended_inputs_is_the_first_of_them_at_once)
{
    mfut_future *late = new_promise(), *a = ended_with(1), *b = ended_with(2);
    mfut_future *any = any_of(FUTURES(late, a, b));
    assert_winner(any, 1);
    RELEASE(late, a, b, any);
}
END_TEST

START_TEST(the_losers_stay_usable_and_do_not_keep_the_collection)
{
    mfut_future *winner = new_promise(), *loser = new_promise();
    mfut_future *any = any_of(FUTURES(loser, winner)), *child = then(loser, add_one, NULL);
    assert_ok(set_int(winner, 1));
    assert_ok(mfut_cancel(any));
    RELEASE(any, winner);
    ck_assert_uint_eq(live_futures(), 2);
    ck_assert(!mfut_cancel_requested(loser));
    assert_ok(set_int(loser, 2));
    assert_int(child, 3);
    RELEASE(loser, child);
}
END_TEST

START_TEST(a_loser_that_only_the_collection_holds_is_abandoned)
{
    mfut_future *winner = ended_with(1), *loser = new_promise();
    mfut_future *any = any_of(FUTURES(winner, loser));
    mfut_release(loser);
    assert_code(code_of(loser), MFUT_ERR_ABANDONED);
    RELEASE(winner, any);
}
END_TEST

START_TEST(the_callbacks_of_the_winner_have_run_when_the_wait_for_any_returns)
{
    struct witness seen = {0};
    int polls = 3;
    mfut_future *never = new_promise(), *late = polled(count_down, &polls);
    assert_ok(mfut_add_done_callback(late, witness_callback, &seen));
    mfut_future *any = any_of(FUTURES(never, late));
    size_t index;
    assert_ok(mfut_get(any, &index, sizeof index));
    ck_assert_uint_eq(index, 1);
    let_thread_catch_up(seen.calls > 0);
    ck_assert_int_eq(seen.calls, 1);
    RELEASE(never, late, any);
}
END_TEST

START_TEST(a_refused_list_leaves_no_trace_on_its_good_entries)
{
    mfut_future *a = new_promise(), *out = stale_pointer();
    assert_fails(mfut_collect_all(FUTURES(a, NULL), &out), MFUT_ERR_ARG, "NULL");
    ck_assert_ptr_null(out);
    assert_fails(mfut_collect_any(FUTURES(a, NULL), &out), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_collect_all(FUTURES(NULL, NULL), &out), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_collect_any(FUTURES(NULL, NULL), &out), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_collect_any(&a, 0, &out), MFUT_ERR_ARG, "empty");
    mfut_release(a);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(a_declined_collection_is_freed_when_it_ends)
{
    mfut_future *a = new_promise();
    assert_ok(mfut_collect_all(&a, 1, NULL));
    assert_ok(mfut_collect_any(&a, 1, NULL));
    assert_ok(mfut_shield(a, NULL));
    assert_ok(set_int(a, 1));
    ck_assert_uint_eq(live_futures(), 1);
    mfut_release(a);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, all_ends_with_its_last_input_and_without_progress);
    tcase_add_test(tests, all_of_nothing_or_of_ended_inputs_is_done_at_once);
    tcase_add_test(tests, all_waits_out_a_failure_and_fails_as_the_first_in_list_order);
    tcase_add_test(tests, all_reports_real_failures_before_cancellations);
    tcase_add_test(tests, the_list_is_copied_and_may_hold_duplicates);
    tcase_add_loop_test(tests, a_collection_and_its_links_keep_the_inputs, 0, 2);
    tcase_add_test(tests, only_a_collection_has_inputs);
    tcase_add_loop_test(tests, any_succeeds_with_the_index_of_the_first_to_end_well_or_not, 0, 2);
    tcase_add_test(tests, any_of_ended_inputs_is_the_first_of_them_at_once);
    tcase_add_test(tests, the_losers_stay_usable_and_do_not_keep_the_collection);
    tcase_add_test(tests, a_loser_that_only_the_collection_holds_is_abandoned);
    tcase_add_test(tests, the_callbacks_of_the_winner_have_run_when_the_wait_for_any_returns);
    tcase_add_test(tests, a_refused_list_leaves_no_trace_on_its_good_entries);
    tcase_add_test(tests, a_declined_collection_is_freed_when_it_ends);
}
