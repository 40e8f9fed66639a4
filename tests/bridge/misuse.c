/* Wrong calls to the bridge give a code and a message that names the cause, and change nothing. */
#include "starters.h"

#include <string.h>

const struct plan plan = {"misuse", "1", USUAL_LEVELS, false};

enum { UNKNOWN_FLAG = 0x40 };

START_TEST(request_refuses_null_and_unknown_flags)
{
    mfut_future *f = ended_with(1);
    MPI_Request live = request_for(f);
    MPI_Request request = live;
    count_raised_errors();
    assert_fails(mfut_request(NULL, 0, &request), MFUT_ERR_ARG, "NULL");
    ck_assert(request == MPI_REQUEST_NULL);
    request = live;
    assert_fails(mfut_request(f, UNKNOWN_FLAG, &request), MFUT_ERR_ARG, "flag");
    ck_assert(request == MPI_REQUEST_NULL);
    assert_fails(mfut_request(f, 0, NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_request(NULL, MFUT_REQUEST_QUIET, &request), MFUT_ERR_ARG, "NULL");
    ck_assert_int_eq(stop_counting_raised_errors(), 3);
    ck_assert_uint_eq(live_requests(), 1);
    wait_on(live);
    mfut_release(f);
}
END_TEST

START_TEST(into_request_refuses_null_and_keeps_the_handle)
{
    mfut_future *f = ended_with(1);
    mfut_future *none = NULL;
    MPI_Request live = request_for(f);
    MPI_Request request = live;
    count_raised_errors();
    assert_fails(mfut_into_request(NULL, &request), MFUT_ERR_ARG, "NULL");
    ck_assert(request == MPI_REQUEST_NULL);
    assert_fails(mfut_into_request(&none, &request), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_into_request(&f, NULL), MFUT_ERR_ARG, "NULL");
    ck_assert_int_eq(stop_counting_raised_errors(), 3);
    assert_int(f, 1);
    wait_on(live);
    mfut_release(f);
}
END_TEST

START_TEST(unchecked_calls_pass_their_first_cause_on_to_the_request)
{
    mfut_future *f;
    MPI_Request request;
    count_raised_errors();
    mfut_after(-1, &f);
    for (int step = 0; step < 100; step++)
        mfut_chain(&f, add_one, NULL);
    assert_fails(mfut_into_request(&f, &request), MFUT_ERR_ARG, "mfut_after");
    ck_assert_ptr_null(strstr(mfut_last_error(), "mfut_chain"));
    ck_assert_int_eq(stop_counting_raised_errors(), 1);
}
END_TEST

enum sequel { NOTHING, CHAINED, THEN, COLLECTED, LINKED, SHIELDED, TIMED, SEQUELS };

static mfut_future *made_from(mfut_future *f, enum sequel sequel, struct witness *later)
{
    mfut_future *made = NULL;
    switch (sequel) {
    case CHAINED:
        made = mfut_retain(f);
        assert_ok(mfut_chain(&made, add_one, later));
        return made;
    case THEN:
        return then(f, add_one, NULL);
    case COLLECTED:
        return all_of(&f, 1);
    case LINKED:
        return link_to(f);
    case SHIELDED:
        return shield_of(f);
    case TIMED:
        assert_ok(mfut_with_timeout(f, 3600, &made));
        return made;
    default:
        return mfut_retain(f);
    }
}

START_TEST(chain_that_lost_a_step_gives_no_request_that_succeeds)
{
    struct witness later = {0};
    MPI_Request quiet;
    mfut_future *f = new_promise();
    assert_code(mfut_chain(&f, NULL, NULL), MFUT_ERR_ARG);
    assert_fails(mfut_request(f, MFUT_REQUEST_QUIET, &quiet), MFUT_ERR_STATE, "mfut_chain");
    MPI_Request request = into_request(made_from(f, _i, &later));
    assert_ok(set_int(f, 1));
    count_raised_errors();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    ck_assert_int_eq(stop_counting_raised_errors(), 1);
    ck_assert_int_eq(later.calls, 0);
    assert_int(f, 1);
    mfut_release(f);
}
END_TEST

START_TEST(status_refuses_null_and_a_pending_future)
{
    MPI_Status status;
    mfut_future *promise = new_promise();
    assert_fails(mfut_mpi_status(promise, &status), MFUT_ERR_PENDING, "mfut_mpi_status");
    assert_ok(set_int(promise, 1));
    assert_fails(mfut_mpi_status(NULL, &status), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_mpi_status(promise, NULL), MFUT_ERR_ARG, "NULL");
    mfut_release(promise);
}
END_TEST

START_TEST(from_request_refuses_null_and_unknown_flags_and_leaves_the_request)
{
    int buffer = UNTOUCHED;
    MPI_Request request;
    MPI_Irecv(&buffer, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &request);
    mfut_future *f = stale_pointer();
    assert_fails(mfut_from_request(NULL, 0, &f), MFUT_ERR_ARG, "NULL");
    ck_assert_ptr_null(f);
    f = stale_pointer();
    assert_fails(mfut_from_request(&request, UNKNOWN_FLAG, &f), MFUT_ERR_ARG, "flag");
    ck_assert_ptr_null(f);
    send_int(5, 0, TAG);
    assert_status(wait_on(request), 0, TAG, 1, MPI_INT);
}
END_TEST

START_TEST(start_refuses_a_null_request_and_unknown_flags)
{
    int buffer;
    MPI_Request request;
    MPI_Recv_init(&buffer, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &request);
    mfut_future *f = stale_pointer();
    assert_fails(mfut_start(&(MPI_Request){MPI_REQUEST_NULL}, 0, &f), MFUT_ERR_ARG,
                 "MPI_REQUEST_NULL");
    assert_fails(mfut_start(NULL, 0, &f), MFUT_ERR_ARG, "is NULL");
    ck_assert_ptr_null(f);
    f = stale_pointer();
    assert_fails(mfut_start(&request, UNKNOWN_FLAG, &f), MFUT_ERR_ARG, "flag");
    ck_assert_ptr_null(f);
    ck_assert_msg(completes_now(&request), "the request was started");
    MPI_Request_free(&request);
}
END_TEST

START_TEST(future_of_an_operation_is_no_promise)
{
    int buffer = UNTOUCHED;
    mfut_future *receive = receiving(&buffer, 1, 0, TAG);
    assert_fails(set_int(receive, 1), MFUT_ERR_STATE, "promise");
    assert_fails(mfut_on_cancel(receive, accept_cancel, NULL), MFUT_ERR_STATE, "promise");
    send_int(5, 0, TAG);
    assert_ok(finish(receive));
    ck_assert_int_eq(buffer, 5);
}
END_TEST

START_TEST(nothing_starts_while_the_library_is_not_running)
{
    struct attempt attempt;
    mfut_future *f = ended_with(1);
    prepare_attempt(&attempt, _i, f);
    assert_ok(mfut_finalize());
    try_start(&attempt);
    unsigned driven_by = mfut_driven_by();
    assert_ok(mfut_init(NULL));
    ck_assert_uint_eq(driven_by, 0);
    assert_refused(&attempt, MFUT_ERR_STATE, "mfut_init");
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, request_refuses_null_and_unknown_flags);
    tcase_add_test(tests, into_request_refuses_null_and_keeps_the_handle);
    tcase_add_test(tests, unchecked_calls_pass_their_first_cause_on_to_the_request);
    tcase_add_loop_test(tests, chain_that_lost_a_step_gives_no_request_that_succeeds, 0, SEQUELS);
    tcase_add_test(tests, status_refuses_null_and_a_pending_future);
    tcase_add_test(tests, from_request_refuses_null_and_unknown_flags_and_leaves_the_request);
    tcase_add_test(tests, start_refuses_a_null_request_and_unknown_flags);
    tcase_add_test(tests, future_of_an_operation_is_no_promise);
    tcase_add_loop_test(tests, nothing_starts_while_the_library_is_not_running, 0, STARTER_COUNT);
}
