/* Which failures are reported as unseen, and how. */
#include "reports.h"

#include <stdio.h>

static mfut_future *failure(const char *message)
{
    return failed_with(APP_ERROR, message);
}

START_TEST(a_failure_is_reported_when_its_last_handle_goes)
{
    mfut_future *f = named(failure("disk full"), "checkpoint");
    ck_assert(mfut_done(f));
    assert_ok(mfut_cancel(f));
    mfut_release(mfut_retain(f));
    ck_assert_uint_eq(unseen_so_far(), 0);
    mfut_release(f);
    ck_assert_uint_eq(unseen_so_far(), 1);
    ck_assert_str_eq(unseen(), "checkpoint:42:disk full\n");
    ck_assert_str_eq(printed(), "\n");
}
END_TEST

START_TEST(a_failure_without_a_message_or_outliving_the_library_is_reported)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_set_error(f, MFUT_ERR_LIMIT, NULL));
    assert_ok(mfut_finalize());
    mfut_release(f);
    assert_ok(mfut_init(NULL));
    ck_assert_str_eq(unseen(), ":-30011:a limit was reached\n");
}
END_TEST

START_TEST(each_call_that_gives_the_code_the_message_or_the_status_counts_as_looking)
{
    mfut_future *f[8];
    MPI_Status status;
    void *object;
    for (size_t i = 0; i < COUNT(f); i++)
        f[i] = failure("seen");
    assert_code(mfut_wait(f[0]), APP_ERROR);
    assert_code(mfut_wait_for(f[1], 0), APP_ERROR);
    assert_code(mfut_wait_all(&f[2], 1), APP_ERROR);
    assert_code(mfut_wait_any(&f[3], 1, NULL), APP_ERROR);
    assert_code(mfut_value(f[4], NULL, NULL), APP_ERROR);
    assert_code(mfut_object(f[5], &object), APP_ERROR);
    ck_assert_str_eq(mfut_error_message(f[6]), "seen");
    assert_ok(mfut_mpi_status(f[7], &status));
    release_all(f, COUNT(f));
    ck_assert_str_eq(unseen(), "");
}
END_TEST

START_TEST(wait_all_looks_only_at_the_failure_that_it_returns)
{
    mfut_future *f[] = {failure("first"), failure("second")};
    assert_fails(mfut_wait_all(f, COUNT(f)), APP_ERROR, "first");
    release_all(f, COUNT(f));
    ck_assert_str_eq(unseen(), ":42:second\n");
}
END_TEST

static void let_errors_return(bool returns)
{
    MPI_Errhandler handler = returns ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

START_TEST(failing_a_request_counts_as_looking_unless_the_request_is_quiet)
{
    mfut_future *loud = failure("loud"), *quiet = failure("quiet");
    MPI_Request request;
    let_errors_return(true);
    assert_ok(mfut_request(loud, 0, &request));
    ck_assert_int_ne(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    assert_ok(mfut_request(quiet, MFUT_REQUEST_QUIET, &request));
    ck_assert_int_eq(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    let_errors_return(false);
    RELEASE(loud, quiet);
    ck_assert_str_eq(unseen(), ":42:quiet\n");
}
END_TEST

START_TEST(a_failed_mpi_operation_is_reported)
{
    int two[2] = {0}, one;
    mfut_future *f;
    let_errors_return(true);
    assert_ok(mfut_irecv(&one, 1, MPI_INT, 1 - world_rank, 0, MPI_COMM_WORLD, &f));
    MPI_Send(two, 2, MPI_INT, 1 - world_rank, 0, MPI_COMM_WORLD);
    while (!mfut_done(f))
        mfut_progress();
    let_errors_return(false);
    mfut_release(named(f, "truncated"));
    assert_contains(unseen(), "truncated:-30010:MPI_Irecv failed: ");
}
END_TEST

START_TEST(looking_at_a_collection_counts_for_all_its_inputs)
{
    mfut_future *a = failure("a"), *b = failure("b"), *c = failure("c");
    mfut_future *inner = all_of(FUTURES(b, c)), *outer = all_of(FUTURES(a, inner));
    RELEASE(a, b, c, inner);
    if (_i)
        assert_code(mfut_wait(outer), APP_ERROR);
    mfut_release(outer);
    ck_assert_str_eq(unseen(), _i ? "" : ":42:a\n:42:b\n:42:c\n");
}
END_TEST

START_TEST(the_success_of_collect_any_hides_no_failure)
{
    mfut_future *f = failure("winner"), *any = any_of(FUTURES(f));
    assert_ok(mfut_wait(any));
    RELEASE(f, any);
    ck_assert_str_eq(unseen(), ":42:winner\n");
}
END_TEST

START_TEST(a_failure_counts_once_along_chains_and_links)
{
    mfut_future *source = named(new_promise(), "source"), *end = mfut_retain(source), *limited;
    assert_ok(mfut_chain(&end, add_one, NULL));
    assert_ok(mfut_chain(&end, add_one, NULL));
    mfut_future *link = link_to(end), *shield = shield_of(link);
    assert_ok(mfut_with_timeout(shield, 3600, &limited));
    assert_ok(mfut_set_error(source, APP_ERROR, "once"));
    RELEASE(source, end, link, shield);
    ck_assert_uint_eq(unseen_so_far(), 0);
    if (_i)
        assert_code(mfut_wait(limited), APP_ERROR);
    mfut_release(limited);
    ck_assert_str_eq(unseen(), _i ? "" : "source:42:once\n");
}
END_TEST

START_TEST(a_chain_behind_a_collection_reports_one_failure)
{
    mfut_future *a = failure("a"), *b = failure("b"), *all = all_of(FUTURES(a, b));
    assert_ok(mfut_chain(&all, add_one, NULL));
    RELEASE(a, b, all);
    ck_assert_str_eq(unseen(), ":42:a\n");
}
END_TEST

START_TEST(a_then_function_that_passes_a_failure_on_fails_anew)
{
    mfut_future *parent = failure("passed on");
    mfut_release(named(then(parent, add_one, NULL), "child"));
    mfut_release(parent);
    ck_assert_str_eq(unseen(), "child:42:passed on\n");
}
END_TEST

static void ignore(mfut_future *f, void *unused)
{
    (void)f;
    (void)unused;
}

START_TEST(a_callback_has_to_look)
{
    struct witness witness = {0};
    mfut_future *ignored = failure("ignored"), *handled = failure("handled");
    assert_ok(mfut_add_done_callback(ignored, ignore, NULL));
    assert_ok(mfut_add_done_callback(handled, witness_callback, &witness));
    RELEASE(ignored, handled);
    ck_assert_str_eq(unseen(), ":42:ignored\n");
}
END_TEST

START_TEST(cancellations_and_refused_errors_are_not_reported)
{
    mfut_future *receive = receive_from(0, 0, MPI_COMM_SELF), *promise = new_promise();
    mfut_future *all = all_of(FUTURES(receive, promise)), *child = then(all, add_one, NULL);
    assert_ok(mfut_set_error(promise, MFUT_ERR_CANCELLED, "with a message"));
    assert_code(mfut_set_error(promise, APP_ERROR, "too late"), MFUT_ERR_ALREADY_SET);
    assert_ok(mfut_cancel(child));
    while (!mfut_done(child))
        mfut_progress();
    RELEASE(receive, promise, all, child);
    ck_assert_str_eq(unseen(), "");
}
END_TEST

START_TEST(a_timeout_is_no_cancellation)
{
    mfut_future *receive = receive_from(0, 0, MPI_COMM_SELF), *limited;
    assert_ok(mfut_with_timeout(receive, 0, &limited));
    while (!mfut_done(limited))
        mfut_progress();
    RELEASE(receive, limited);
    ck_assert_str_eq(unseen(), ":-30008:timed out after 0 seconds\n");
}
END_TEST

START_TEST(an_abandoned_promise_is_reported_only_if_awaited_before_finalize)
{
    mfut_future *awaited = named(new_promise(), "awaited"), *kept = new_promise();
    assert_ok(mfut_add_done_callback(awaited, ignore, NULL));
    assert_ok(mfut_then(kept, add_one, NULL, NULL));
    mfut_future *all = all_of(FUTURES(kept));
    assert_ok(mfut_chain(&all, add_one, NULL));
    mfut_release(all);
    RELEASE(named(new_promise(), "unused"), awaited);
    restart();
    mfut_release(kept);
    ck_assert_str_eq(unseen(),
                     "awaited:-30009:abandoned: the promise's last handle was released unset\n");
}
END_TEST

static int fail_with(mfut_future *result, void *message)
{
    return mfut_set_error(result, APP_ERROR, "%s", (const char *)message);
}

START_TEST(a_throttle_looks_only_at_the_failure_that_it_returns)
{
    char first[] = "first", second[] = "second";
    mfut_throttle *t;
    assert_ok(mfut_throttle_create(NULL, &t));
    assert_ok(mfut_throttle_submit(t, 0, fail_with, first, NULL));
    assert_ok(mfut_throttle_submit(t, 0, fail_with, second, NULL));
    assert_fails(mfut_throttle_destroy(t), APP_ERROR, "first");
    ck_assert_str_eq(unseen(), ":42:second\n");
}
END_TEST

static void note_thread(const mfut_unseen_failure *failure, void *witness)
{
    (void)failure;
    witness_destroy(witness);
}

START_TEST(the_handler_runs_where_a_callback_would)
{
    static struct witness witness;
    char message[] = "in a task";
    mfut_pool *pool;
    mfut_set_unseen_handler(note_thread, &witness);
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_submit(pool, fail_with, message, NULL));
    assert_ok(mfut_pool_destroy(pool));
    restart();
    ck_assert_int_eq(witness.calls, 1);
    ck_assert(thread_level == MPI_THREAD_MULTIPLE || ran_once_here(&witness));
}
END_TEST

/* The count is the process's, so no other test may leave a failure to the default handler. */
START_TEST(by_default_the_first_hundred_are_printed_and_then_one_in_a_thousand)
{
    mfut_set_unseen_handler(NULL, NULL);
    mfut_release(named(failure("two\nlines"), "a\033name"));
    ck_assert_str_eq(printed(), "\nthe future \"a?name\" failed with code 42, and nobody looked: "
                                "two?lines\n");
    for (int number = 2; number <= 2500; number++) {
        mfut_future *f = NULL;
        mfut_create(&f);
        mfut_set_error(f, OTHER_APP_ERROR, "number %d", number);
        mfut_release(f);
    }
    const char *text = printed();
    ck_assert_uint_eq(occurrences(text, "nobody looked"), 102);
    assert_contains(text, "\na future failed with code -7, and nobody looked: number 99\n");
    assert_contains(text, "number 100 (100 so far; one in 1000 is printed from here on)\n");
    assert_contains(text, "number 1000 (1000 so far;");
    assert_contains(text, "number 2000 (2000 so far;");
}
END_TEST

void add_unseen_tests(TCase *tests)
{
    tcase_add_test(tests, a_failure_is_reported_when_its_last_handle_goes);
    tcase_add_test(tests, a_failure_without_a_message_or_outliving_the_library_is_reported);
    tcase_add_test(tests,
                   each_call_that_gives_the_code_the_message_or_the_status_counts_as_looking);
    tcase_add_test(tests, wait_all_looks_only_at_the_failure_that_it_returns);
    tcase_add_test(tests, failing_a_request_counts_as_looking_unless_the_request_is_quiet);
    tcase_add_test(tests, a_failed_mpi_operation_is_reported);
    tcase_add_loop_test(tests, looking_at_a_collection_counts_for_all_its_inputs, 0, 2);
    tcase_add_test(tests, the_success_of_collect_any_hides_no_failure);
    tcase_add_loop_test(tests, a_failure_counts_once_along_chains_and_links, 0, 2);
    tcase_add_test(tests, a_chain_behind_a_collection_reports_one_failure);
    tcase_add_test(tests, a_then_function_that_passes_a_failure_on_fails_anew);
    tcase_add_test(tests, a_callback_has_to_look);
    tcase_add_test(tests, cancellations_and_refused_errors_are_not_reported);
    tcase_add_test(tests, a_timeout_is_no_cancellation);
    tcase_add_test(tests, an_abandoned_promise_is_reported_only_if_awaited_before_finalize);
    tcase_add_test(tests, a_throttle_looks_only_at_the_failure_that_it_returns);
    tcase_add_test(tests, the_handler_runs_where_a_callback_would);
    tcase_add_test(tests, by_default_the_first_hundred_are_printed_and_then_one_in_a_thousand);
}
