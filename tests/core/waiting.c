/* mfut's own waits, from the program and from callbacks. */
#include "common.h"

#include <math.h>

const struct plan plan = {.name = "waiting", .ranks = "1", .levels = USUAL_LEVELS};

START_TEST(looking_makes_no_progress_and_a_wait_of_zero_makes_one_pass)
{
    if (!driven_inline()) /* the thread adds passes */
        return;
    int polls = 3;
    mfut_future *f = polled(count_down, &polls);
    ck_assert(!mfut_done(f));
    assert_pending(f);
    ck_assert_int_eq(polls, 3);
    assert_code(mfut_wait_for(f, 0), MFUT_ERR_PENDING);
    ck_assert_int_eq(polls, 2);
    assert_code(mfut_wait_for(f, 0), MFUT_ERR_PENDING);
    assert_ok(mfut_wait_for(f, 0));
    mfut_release(f);
}
END_TEST

START_TEST(a_wait_that_runs_out_takes_its_time_and_leaves_the_future_alone)
{
    mfut_future *f = new_promise();
    double start = MPI_Wtime();
    assert_fails(mfut_wait_for(f, 0.02), MFUT_ERR_PENDING, "mfut_wait_for");
    ck_assert_double_ge(MPI_Wtime() - start, 0.019);
    ck_assert(!mfut_cancel_requested(f));
    assert_ok(set_int(f, 1));
    assert_ok(mfut_wait_for(f, 0.02));
    mfut_release(f);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

static const double long_limits[] = {INFINITY, 1e300, 1e12};

START_TEST(a_very_long_limit_does_not_run_out)
{
    int polls = 50;
    mfut_future *f = polled(count_down, &polls);
    assert_ok(mfut_wait_for(f, long_limits[_i]));
    mfut_release(f);
}
END_TEST

START_TEST(a_wait_drives_unrelated_futures_and_outlasts_the_callbacks)
{
    struct witness seen = {0};
    int polls = 5, unrelated_polls = 1, value;
    mfut_future *unrelated = polled(count_down, &unrelated_polls), *f = polled(count_down, &polls);
    assert_ok(mfut_chain(&f, add_one, NULL));
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    assert_ok(mfut_get(f, &value, sizeof value));
    ck_assert_int_eq(value, 1);
    ck_assert_int_eq(seen.calls, 1);
    let_thread_catch_up(mfut_done(unrelated));
    assert_int(unrelated, 0);
    RELEASE(unrelated, f);
}
END_TEST

START_TEST(wait_all_returns_when_all_have_succeeded)
{
    int quick = 1, slow = 20;
    mfut_future *a = polled(count_down, &quick), *b = polled(count_down, &slow);
    assert_ok(mfut_wait_all(NULL, 0));
    assert_ok(mfut_wait_all(FUTURES(a, b, a)));
    assert_int(a, 0);
    assert_int(b, 0);
    assert_ok(mfut_wait_all(FUTURES(a, b)));
    RELEASE(a, b);
}
END_TEST

static int fail_late(mfut_future *parent, mfut_future *result, void *code)
{
    (void)parent;
    return mfut_set_error(result, *(int *)code, "failed with %d", *(int *)code);
}

/* pytorch/pytorch#46931 */
START_TEST(wait_all_reports_a_failure_without_waiting_for_the_rest)
{
    int polls = 10, code = APP_ERROR;
    mfut_future *never = new_promise(), *early = failed_with(OTHER_APP_ERROR, "at once");
    mfut_future *late = polled(count_down, &polls);
    assert_ok(mfut_chain(&late, fail_late, &code));
    assert_fails(mfut_wait_all(FUTURES(never, early)), OTHER_APP_ERROR, "at once");
    assert_fails(mfut_wait_all(FUTURES(never, late)), APP_ERROR, "failed with 42");
    assert_pending(never);
    ck_assert(!mfut_cancel_requested(never));
    RELEASE(never, early, late);
}
END_TEST

START_TEST(wait_all_reports_the_first_failure_in_time_or_else_in_the_list)
{
    if (!driven_inline()) /* both may fail before the first wait begins */
        return;
    int polls = 3;
    mfut_future *trigger = polled(count_down, &polls);
    mfut_future *first = then(trigger, fail_late, &(int){APP_ERROR});
    mfut_future *second = then(trigger, fail_late, &(int){OTHER_APP_ERROR});
    assert_code(mfut_wait_all(FUTURES(second, first)), APP_ERROR);
    assert_code(mfut_wait_all(FUTURES(second, first)), OTHER_APP_ERROR);
    RELEASE(trigger, first, second);
}
END_TEST

/* kokkos/kokkos-comm#173, as are the next two. */
START_TEST(wait_any_skips_null_entries_and_gives_the_code_of_the_winner)
{
    mfut_future *never = new_promise(), *bad = failed_with(APP_ERROR, "bad"), *good = ended_with(1);
    size_t index;
    assert_fails(mfut_wait_any(FUTURES(NULL, never, bad, NULL), &index), APP_ERROR, "bad");
    ck_assert_uint_eq(index, 2);
    assert_ok(mfut_wait_any(FUTURES(never, good), &index));
    ck_assert_uint_eq(index, 1);
    assert_ok(mfut_wait_any(FUTURES(never, good), NULL));
    RELEASE(never, bad, good);
}
END_TEST

START_TEST(wait_any_runs_the_callbacks_of_a_late_winner_and_leaves_the_losers_usable)
{
    struct witness seen = {0};
    int polls = 10;
    mfut_future *loser = new_promise(), *late = polled(count_down, &polls);
    size_t index;
    assert_ok(mfut_add_done_callback(late, witness_callback, &seen));
    assert_ok(mfut_wait_any(FUTURES(loser, NULL, late), &index));
    ck_assert_uint_eq(index, 2);
    ck_assert_int_eq(seen.calls, 1);
    assert_ok(set_int(loser, 1));
    assert_ok(mfut_wait_any(FUTURES(loser, NULL, NULL), &index));
    ck_assert_uint_eq(index, 0);
    RELEASE(loser, late);
}
END_TEST

START_TEST(a_list_that_cannot_be_waited_for_is_refused)
{
    mfut_future *ended = ended_with(1);
    size_t index = 0;
    assert_fails(mfut_wait_any(NULL, 0, &index), MFUT_ERR_ARG, "mfut_wait_any");
    ck_assert_uint_eq(index, SIZE_MAX);
    index = 0;
    assert_fails(mfut_wait_any(FUTURES(NULL, NULL), &index), MFUT_ERR_ARG, "mfut_wait_any");
    ck_assert_uint_eq(index, SIZE_MAX);
    assert_fails(mfut_wait_all(FUTURES(ended, NULL)), MFUT_ERR_ARG, "NULL");
    mfut_release(ended);
}
END_TEST

static void wait_for_own_future(mfut_future *f, void *arg)
{
    int *codes = arg;
    codes[0] = mfut_wait(f);
    codes[1] = mfut_wait_all(&f, 1);
    codes[2] = mfut_wait_any(&f, 1, NULL);
    codes[3] = mfut_wait_for(f, INFINITY);
}

START_TEST(a_wait_inside_a_callback_of_the_same_future_returns_at_once)
{
    int codes[4] = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, wait_for_own_future, codes));
    assert_ok(mfut_set_error(f, APP_ERROR, "bad"));
    for (size_t i = 0; i < COUNT(codes); i++)
        ck_assert_int_eq(codes[i], APP_ERROR);
    mfut_release(f);
}
END_TEST

static int wait_for_own_result(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    wait_for_own_future(result, arg);
    return 0;
}

START_TEST(a_function_cannot_wait_for_its_own_result)
{
    int codes[4] = {0};
    mfut_future *parent = ended_with(1), *child = then(parent, wait_for_own_result, codes);
    for (size_t i = 0; i < COUNT(codes); i++)
        ck_assert_int_eq(codes[i], MFUT_ERR_STATE);
    assert_empty(child);
    RELEASE(parent, child);
}
END_TEST

START_TEST(a_callback_can_wait_for_links_and_collections_of_its_own_future)
{
    mfut_future *f = new_promise(), *later = new_promise();
    mfut_future *waiter = then(f, wait_for_other, later), *all = all_of(&f, 1);
    assert_ok(mfut_set_from(later, all));
    assert_ok(set_int(f, 1));
    assert_empty(waiter);
    RELEASE(f, later, waiter, all);
}
END_TEST

/* Counts the levels still to go in its argument. Each level attaches the next to an ended future
 * and waits for it, so past the callback depth the wait itself has to run what was queued. */
static int wait_for_nested_child(mfut_future *parent, mfut_future *result, void *levels_left)
{
    (void)result;
    if (--*(int *)levels_left == 0)
        return 0;
    mfut_future *own, *child = NULL;
    int code = mfut_shield(parent, &own);
    if (code == 0)
        code = mfut_then(own, wait_for_nested_child, levels_left, &child);
    if (code == 0)
        code = mfut_wait(child);
    RELEASE(own, child);
    return code;
}

START_TEST(a_wait_in_a_deep_callback_runs_the_callbacks_that_were_queued)
{
    int levels_left = 2 * MFUT_MAX_CALLBACK_DEPTH;
    mfut_future *parent = ended_with(1), *child = then(parent, wait_for_nested_child, &levels_left);
    assert_empty(child);
    ck_assert_int_eq(levels_left, 0);
    RELEASE(parent, child);
}
END_TEST

struct descent {
    int depth, progress_code;
};

/* Each poll waits for a new one, until a wait is refused. */
static int wait_for_new_poll(mfut_future *result, void *arg)
{
    struct descent *descent = arg;
    mfut_future *next;
    (void)result;
    descent->depth++;
    if (descent->depth == MFUT_MAX_WAIT_DEPTH)
        descent->progress_code = mfut_progress();
    int code = descent->depth < MFUT_MAX_WAIT_DEPTH ? mfut_from_poll(wait_for_new_poll, arg, &next)
                                                    : mfut_create(&next);
    if (code == 0)
        code = mfut_wait(next);
    mfut_release(next);
    return code;
}

START_TEST(waits_nested_past_the_stated_depth_are_refused)
{
    struct descent descent = {0};
    mfut_future *f = polled(wait_for_new_poll, &descent);
    assert_fails(mfut_wait(f), MFUT_ERR_LIMIT, "64");
    ck_assert_int_eq(descent.depth, MFUT_MAX_WAIT_DEPTH);
    ck_assert_int_eq(descent.progress_code, MFUT_ERR_LIMIT);
    assert_ok(mfut_progress());
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, looking_makes_no_progress_and_a_wait_of_zero_makes_one_pass);
    tcase_add_test(tests, a_wait_that_runs_out_takes_its_time_and_leaves_the_future_alone);
    tcase_add_loop_test(tests, a_very_long_limit_does_not_run_out, 0, COUNT(long_limits));
    tcase_add_test(tests, a_wait_drives_unrelated_futures_and_outlasts_the_callbacks);
    tcase_add_test(tests, wait_all_returns_when_all_have_succeeded);
    tcase_add_test(tests, wait_all_reports_a_failure_without_waiting_for_the_rest);
    tcase_add_test(tests, wait_all_reports_the_first_failure_in_time_or_else_in_the_list);
    tcase_add_test(tests, wait_any_skips_null_entries_and_gives_the_code_of_the_winner);
    tcase_add_test(tests,
                   wait_any_runs_the_callbacks_of_a_late_winner_and_leaves_the_losers_usable);
    tcase_add_test(tests, a_list_that_cannot_be_waited_for_is_refused);
    tcase_add_test(tests, a_wait_inside_a_callback_of_the_same_future_returns_at_once);
    tcase_add_test(tests, a_function_cannot_wait_for_its_own_result);
    tcase_add_test(tests, a_callback_can_wait_for_links_and_collections_of_its_own_future);
    tcase_add_test(tests, a_wait_in_a_deep_callback_runs_the_callbacks_that_were_queued);
    tcase_add_test(tests, waits_nested_past_the_stated_depth_are_refused);
}
