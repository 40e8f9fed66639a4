/* When callbacks run, in what order, and what a then function makes of its result. */
#include "common.h"

const struct plan plan = {.name = "callbacks", .ranks = "1", .levels = USUAL_LEVELS};

static const int endings[] = {0, APP_ERROR, MFUT_ERR_CANCELLED, MFUT_ERR_ABANDONED};

START_TEST(callbacks_run_once_in_order_however_the_future_ends)
{
    char order[16] = "";
    struct witness seen = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, accept_cancel, NULL));
    struct mark marks[] = {{order, 'a'}, {order, 'b'}, {order, 'c'}, {order, 'd'}};
    assert_ok(mfut_add_done_callback(f, mark_callback, &marks[0]));
    assert_ok(mfut_then(f, mark_then, &marks[1], NULL));
    assert_ok(mfut_defer(f, mark_destroy, &marks[2]));
    assert_ok(mfut_add_done_callback(f, mark_callback, &marks[3]));
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    ck_assert_str_eq(order, "");

    if (endings[_i] == 0)
        assert_ok(set_int(f, 1));
    else if (endings[_i] == APP_ERROR)
        assert_ok(mfut_set_error(f, APP_ERROR, "failed"));
    else if (endings[_i] == MFUT_ERR_CANCELLED)
        assert_ok(mfut_cancel(f));
    ck_assert_int_eq(seen.calls, endings[_i] != MFUT_ERR_ABANDONED);
    mfut_release(f);
    assert_ok(mfut_progress());
    ck_assert_str_eq(order, "abcd");
    ck_assert(ran_once_here(&seen));
    ck_assert_int_eq(seen.code, endings[_i]);
}
END_TEST

START_TEST(a_callback_on_an_ended_future_runs_before_the_call_returns)
{
    struct witness callback = {0}, function = {0}, deferred = {0};
    mfut_future *f = ended_with(1);
    assert_ok(mfut_add_done_callback(f, witness_callback, &callback));
    ck_assert(ran_once_here(&callback));
    mfut_future *child = then(f, add_one, &function);
    ck_assert(ran_once_here(&function));
    assert_int(child, 2);
    assert_ok(mfut_defer(f, witness_destroy, &deferred));
    ck_assert(ran_once_here(&deferred));
    RELEASE(f, child);
}
END_TEST

/* Attaches the first mark to its own future, and then makes the second. */
static void attach_and_mark(mfut_future *f, void *arg)
{
    struct mark *marks = arg;
    mfut_add_done_callback(f, mark_callback, &marks[0]);
    mark_destroy(&marks[1]);
}

START_TEST(a_callback_attached_by_a_callback_waits_for_the_earlier_ones)
{
    char order[8] = "";
    struct mark marks[] = {{order, 'c'}, {order, 'a'}, {order, 'b'}};
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, attach_and_mark, marks));
    assert_ok(mfut_add_done_callback(f, mark_callback, &marks[2]));
    assert_ok(set_int(f, 1));
    ck_assert_str_eq(order, "abc");
    mfut_release(f);
}
END_TEST

static int return_code(mfut_future *parent, mfut_future *result, void *code)
{
    (void)parent;
    (void)result;
    return *(int *)code;
}

START_TEST(the_return_code_is_the_outcome_of_an_unset_result)
{
    mfut_future *good = ended_with(1), *bad = failed_with(APP_ERROR, "the cause");
    mfut_future *empty = then(good, return_code, &(int){0});
    mfut_future *recovered = then(bad, return_code, &(int){0});
    mfut_future *passed_on = then(bad, return_code, &(int){APP_ERROR});
    mfut_future *replaced = then(bad, return_code, &(int){OTHER_APP_ERROR});
    mfut_future *pending = then(good, return_code, &(int){MFUT_ERR_PENDING});
    assert_empty(empty);
    assert_empty(recovered);
    assert_failed(passed_on, APP_ERROR, "the cause");
    assert_code(code_of(replaced), OTHER_APP_ERROR);
    ck_assert_str_ne(mfut_error_message(replaced), "the cause");
    ck_assert_str_ne(mfut_error_message(replaced), "");
    assert_fails(mfut_wait(pending), MFUT_ERR_STATE, "PENDING");
    RELEASE(good, bad, empty, recovered, passed_on, replaced, pending);
}
END_TEST

START_TEST(the_code_of_a_call_that_just_failed_brings_its_message)
{
    mfut_future *parent = ended_with(1), *other = failed_with(APP_ERROR, "the disk is full");
    mfut_future *reported = then(parent, wait_for_other, other);
    mfut_future *refused = then(parent, wait_for_other, NULL);
    assert_failed(reported, APP_ERROR, "the disk is full");
    assert_fails(mfut_wait(refused), MFUT_ERR_ARG, "mfut_wait");
    RELEASE(parent, other, reported, refused);
}
END_TEST

START_TEST(a_failure_from_before_the_function_does_not_lend_its_message)
{
    mfut_future *parent = ended_with(1), *earlier = failed_with(APP_ERROR, "unrelated");
    assert_code(mfut_wait(earlier), APP_ERROR);
    mfut_future *child = then(parent, return_code, &(int){APP_ERROR});
    assert_code(code_of(child), APP_ERROR);
    ck_assert_str_ne(mfut_error_message(child), "unrelated");
    RELEASE(parent, earlier, child);
}
END_TEST

struct early_set {
    struct witness child_callback;
    int first_set, second_set, calls_inside;
    bool done_inside;
};

static int set_twice_and_fail(mfut_future *parent, mfut_future *result, void *arg)
{
    struct early_set *seen = arg;
    (void)parent;
    seen->first_set = set_int(result, 5);
    seen->second_set = set_int(result, 6);
    mfut_progress();
    seen->done_inside = mfut_done(result);
    seen->calls_inside = seen->child_callback.calls;
    return APP_ERROR;
}

START_TEST(a_set_result_takes_effect_on_return_whatever_is_returned)
{
    struct early_set seen = {0};
    mfut_future *parent = new_promise(), *child = then(parent, set_twice_and_fail, &seen);
    assert_ok(mfut_add_done_callback(child, witness_callback, &seen.child_callback));
    assert_ok(set_int(parent, 1));
    ck_assert_int_eq(seen.first_set, 0);
    ck_assert_int_eq(seen.second_set, MFUT_ERR_ALREADY_SET);
    ck_assert(!seen.done_inside);
    ck_assert_int_eq(seen.calls_inside, 0);
    assert_int(child, 5);
    ck_assert(ran_once_here(&seen.child_callback));
    RELEASE(parent, child);
}
END_TEST

START_TEST(a_chain_replaces_its_handle_by_the_child)
{
    mfut_future *head = new_promise(), *tail = mfut_retain(head);
    for (int i = 0; i < 3; i++)
        assert_ok(mfut_chain(&tail, add_one, NULL));
    assert_pending(tail);
    assert_ok(set_int(head, 10));
    assert_int(tail, 13);
    assert_ok(mfut_chain(&tail, add_one, NULL));
    assert_int(tail, 14);
    RELEASE(head, tail);
}
END_TEST

START_TEST(a_chain_skips_its_function_after_a_failure_and_defer_frees_the_argument)
{
    struct witness function = {0}, freed = {0};
    mfut_future *head = new_promise(), *tail = mfut_retain(head);
    assert_ok(mfut_chain(&tail, add_one, &function));
    assert_ok(mfut_defer(tail, witness_destroy, &freed));
    assert_ok(mfut_set_error(head, endings[_i], "the cause"));
    assert_ok(mfut_chain(&tail, add_one, &function));
    assert_failed(tail, endings[_i], "the cause");
    ck_assert_int_eq(function.calls, 0);
    ck_assert_int_eq(freed.calls, 1);
    RELEASE(head, tail);
}
END_TEST

START_TEST(chaining_the_only_handle_of_a_promise_abandons_it)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_chain(&f, add_one, NULL));
    assert_code(code_of(f), MFUT_ERR_ABANDONED);
    mfut_release(f);
}
END_TEST

static int fail_stage(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    (void)unused;
    return mfut_set_error(result, APP_ERROR, "stage %d broke", 2);
}

/* pytorch/pytorch#52132 */
START_TEST(a_failed_stage_reaches_the_tail_and_its_sibling_still_runs)
{
    struct witness beside = {0}, after = {0}, later_stages = {0};
    mfut_future *head = new_promise(), *first = then(head, add_one, NULL);
    mfut_future *second = then(first, fail_stage, NULL), *third = then(second, add_one, NULL);
    mfut_future *tail = then(third, add_one, &later_stages);
    assert_ok(mfut_chain(&tail, add_one, &later_stages));
    assert_ok(mfut_add_done_callback(first, witness_callback, &beside));
    assert_ok(mfut_add_done_callback(second, witness_callback, &after));
    RELEASE(first, second, third);
    assert_ok(set_int(head, 0));
    assert_failed(tail, APP_ERROR, "stage 2 broke");
    ck_assert(ran_once_here(&beside) && beside.code == 0);
    ck_assert(ran_once_here(&after) && after.code == APP_ERROR);
    ck_assert_int_eq(later_stages.calls, 1);
    RELEASE(head, tail);
}
END_TEST

START_TEST(released_and_declined_children_still_run)
{
    struct witness seen = {0};
    mfut_future *parent = new_promise();
    mfut_release(then(parent, add_one, &seen));
    assert_ok(mfut_then(parent, add_one, &seen, NULL));
    ck_assert(!mfut_cancel_requested(parent));
    assert_ok(set_int(parent, 1));
    ck_assert_int_eq(seen.calls, 2);
    ck_assert_uint_eq(live_futures(), 1);
    mfut_release(parent);
}
END_TEST

START_TEST(an_ended_child_keeps_no_ancestor_alive)
{
    mfut_future *head = new_promise(), *tail = mfut_retain(head);
    for (int i = 0; i < 100; i++)
        assert_ok(mfut_chain(&tail, add_one, NULL));
    assert_ok(_i ? mfut_set_error(head, APP_ERROR, "outlives its future") : set_int(head, 0));
    mfut_release(head);
    ck_assert_uint_eq(live_futures(), 1);
    ck_assert_str_eq(mfut_error_message(tail), _i ? "outlives its future" : "");
    mfut_release(tail);
}
END_TEST

static void release_own_future(mfut_future *f, void *unused)
{
    (void)unused;
    mfut_release(f);
}

START_TEST(a_callback_may_release_the_last_handle_of_its_future)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, release_own_future, NULL));
    mfut_future *child = then(f, add_one, NULL);
    assert_ok(set_int(f, 1));
    assert_int(child, 2);
    mfut_release(child);
}
END_TEST

/* Passes 7 through a message and a future into the int that is its argument. */
static void use_mpi_and_mfut(void *received)
{
    int sent = 7;
    mfut_future *f;
    if (mfut_irecv(received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &f) != 0)
        return;
    MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    mfut_wait(f);
    mfut_release(f);
}

static void use_mpi_and_mfut_in_callback(mfut_future *f, void *received)
{
    (void)f;
    use_mpi_and_mfut(received);
}

START_TEST(callbacks_handlers_and_destructors_may_call_mpi_and_mfut)
{
    int received[5] = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, use_mpi_and_mfut_in_callback, &received[0]));
    assert_ok(mfut_add_done_callback(f, use_mpi_and_mfut_in_callback, &received[1]));
    assert_ok(mfut_defer(f, use_mpi_and_mfut, &received[2]));
    assert_ok(mfut_cancel(f));
    assert_ok(mfut_set_object(f, &received[3], use_mpi_and_mfut));
    assert_fails(mfut_set_object(f, &received[4], use_mpi_and_mfut), MFUT_ERR_ALREADY_SET,
                 "already");
    mfut_release(f);
    for (size_t i = 0; i < COUNT(received); i++)
        ck_assert_int_eq(received[i], 7);
}
END_TEST

enum { NESTED = 10 * MFUT_MAX_CALLBACK_DEPTH };

struct nesting {
    mfut_future *futures[NESTED];
    int calls, depth, deepest;
    void (*step)(struct nesting *nesting);
};

static void nest(void *arg)
{
    struct nesting *nesting = arg;
    if (++nesting->depth > nesting->deepest)
        nesting->deepest = nesting->depth;
    if (++nesting->calls < NESTED)
        nesting->step(nesting);
    nesting->depth--;
}

static void set_next(struct nesting *nesting)
{
    set_int(nesting->futures[nesting->calls], 0);
}

static void attach_to_next(struct nesting *nesting)
{
    mfut_defer(nesting->futures[nesting->calls], nest, nesting);
}

static void release_next(struct nesting *nesting)
{
    mfut_future *next = nesting->futures[nesting->calls];
    nesting->futures[nesting->calls] = NULL;
    mfut_release(next);
}

static void (*const nesting_steps[])(struct nesting *) = {set_next, attach_to_next, release_next};

START_TEST(deep_nesting_is_queued_and_has_run_when_the_outermost_call_returns)
{
    struct nesting nesting = {.step = nesting_steps[_i]};
    for (int i = 0; i < NESTED; i++) {
        mfut_future *f = nesting.futures[i] = new_promise();
        if (nesting.step == set_next)
            assert_ok(mfut_defer(f, nest, &nesting));
        else
            assert_ok(mfut_set_object(f, &nesting, nesting.step == release_next ? nest : NULL));
    }
    nesting.step(&nesting);
    ck_assert_int_eq(nesting.calls, NESTED);
    ck_assert_int_eq(nesting.deepest, MFUT_MAX_CALLBACK_DEPTH);
    release_all(nesting.futures, NESTED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, callbacks_run_once_in_order_however_the_future_ends, 0,
                        COUNT(endings));
    tcase_add_test(tests, a_callback_on_an_ended_future_runs_before_the_call_returns);
    tcase_add_test(tests, a_callback_attached_by_a_callback_waits_for_the_earlier_ones);
    tcase_add_test(tests, the_return_code_is_the_outcome_of_an_unset_result);
    tcase_add_test(tests, the_code_of_a_call_that_just_failed_brings_its_message);
    tcase_add_test(tests, a_failure_from_before_the_function_does_not_lend_its_message);
    tcase_add_test(tests, a_set_result_takes_effect_on_return_whatever_is_returned);
    tcase_add_test(tests, a_chain_replaces_its_handle_by_the_child);
    tcase_add_loop_test(tests,
                        a_chain_skips_its_function_after_a_failure_and_defer_frees_the_argument, 1,
                        COUNT(endings));
    tcase_add_test(tests, chaining_the_only_handle_of_a_promise_abandons_it);
    tcase_add_test(tests, a_failed_stage_reaches_the_tail_and_its_sibling_still_runs);
    tcase_add_test(tests, released_and_declined_children_still_run);
    tcase_add_loop_test(tests, an_ended_child_keeps_no_ancestor_alive, 0, 2);
    tcase_add_test(tests, a_callback_may_release_the_last_handle_of_its_future);
    tcase_add_test(tests, callbacks_handlers_and_destructors_may_call_mpi_and_mfut);
    tcase_add_loop_test(tests, deep_nesting_is_queued_and_has_run_when_the_outermost_call_returns,
                        0, COUNT(nesting_steps));
}
