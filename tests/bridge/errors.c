/* Failed futures as MPI sees them, and failed MPI operations as futures see them. */
#include "peers.h"

const struct plan plan = {"errors", "2", USUAL_LEVELS, false};

#define OWN_HANDLER_KEEPS_ERRORS (!user_handlers_hide_errors())
#define assert_errors_handled(count)                                                               \
    ck_assert(!OWN_HANDLER_KEEPS_ERRORS || errors_handled == (count))

static atomic_int errors_handled;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    errors_handled++;
}

/* MPI libraries differ in which of the two takes an error that belongs to no communicator. */
static void set_global_handler(MPI_Errhandler handler)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

static void count_errors(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    set_global_handler(OWN_HANDLER_KEEPS_ERRORS ? handler : MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
    errors_handled = 0;
}

static int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

START_TEST(failed_future_meets_the_error_handler_in_every_call)
{
    int polls = 10;
    mfut_future *delay = polled(count_down, &polls);
    mfut_future *failure = failed_with(APP_ERROR, "no disk");
    mfut_future *f = then(delay, link_result, failure);
    MPI_Request request = request_for(f);
    MPI_Status status;
    ck_assert_int_ne(complete_with(_i, 1, &request, &status), MPI_SUCCESS);
    assert_errors_handled(1);
    assert_failed(f, APP_ERROR, "no disk");
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    RELEASE(delay, failure, f);
}
END_TEST

START_TEST(quiet_request_succeeds_in_every_call)
{
    mfut_future *f = failed_with(APP_ERROR, "no disk");
    MPI_Request request = quiet_request_for(f);
    MPI_Status status;
    assert_ok(complete_with(_i, 1, &request, &status));
    assert_local_status(status, 0);
    assert_errors_handled(0);
    assert_failed(f, APP_ERROR, "no disk");
    mfut_release(f);
}
END_TEST

START_TEST(freed_request_reports_no_error)
{
    mfut_future *promise = new_promise();
    MPI_Request before = request_for(promise);
    MPI_Request after = request_for(promise);
    assert_ok(MPI_Request_free(&before));
    assert_ok(mfut_set_error(promise, APP_ERROR, "no disk"));
    assert_ok(MPI_Request_free(&after));
    mfut_release(promise);
    drive_until_nothing_lives();
    assert_errors_handled(0);
}
END_TEST

START_TEST(failure_in_an_array_leaves_the_other_requests_usable)
{
    int polls = 100;
    mfut_future *futures[] = {ended_with(1), failed_with(APP_ERROR, "no disk"),
                              polled(count_down, &polls)};
    MPI_Request requests[3];
    MPI_Status statuses[3];
    for (int i = 0; i < 3; i++)
        requests[i] = request_for(futures[i]);
    ck_assert_int_eq(class_of(MPI_Waitall(3, requests, statuses)), MPI_ERR_IN_STATUS);
    ck_assert_int_eq(statuses[0].MPI_ERROR, MPI_SUCCESS);
    ck_assert_int_eq(class_of(statuses[1].MPI_ERROR), MPI_ERR_OTHER);
    ck_assert_int_eq(statuses[2].MPI_ERROR,
                     requests[2] == MPI_REQUEST_NULL ? MPI_SUCCESS : MPI_ERR_PENDING);
    assert_ok(complete_with(WAITALL, 3, requests, NULL));
    assert_failed(futures[1], APP_ERROR, "no disk");
    assert_int(futures[2], 0);
    release_all(futures, 3);
}
END_TEST

/* Posts a receive that the neighbour's message overflows. */
static mfut_future *overflowing(int *buffer)
{
    static const int too_long[4];
    mfut_future *receive = receiving(buffer, 1, left(), TAG);
    assert_ok(finish(sending(too_long, 4, right(), TAG)));
    return receive;
}

START_TEST(truncated_receive_fails_its_own_future_alone)
{
    int in[3] = {0};
    mfut_future *before = receiving(&in[0], 1, left(), OTHER_TAG);
    mfut_future *truncated = overflowing(&in[1]);
    mfut_future *after = receiving(&in[2], 1, left(), OTHER_TAG);
    send_int(1, right(), OTHER_TAG);
    send_int(2, right(), OTHER_TAG);
    assert_ok(finish(after));
    assert_ok(finish(before));
    ck_assert(in[0] == 1 && in[2] == 2);

    assert_fails(mfut_wait(truncated), MFUT_ERR_MPI, "truncated");
    assert_contains(mfut_error_message(truncated), "truncated");
    ck_assert_int_eq(class_of(status_of(truncated).MPI_ERROR), MPI_ERR_TRUNCATE);
    assert_errors_handled(1);
    mfut_release(truncated);
}
END_TEST

START_TEST(failed_operation_passes_down_links_and_chains_to_a_request)
{
    int buffer;
    mfut_future *f = overflowing(&buffer);
    mfut_future *link = link_to(f);
    assert_ok(mfut_chain(&f, read_int, &buffer));
    MPI_Request request = request_for(f);
    ck_assert_int_ne(complete_with(WAIT, 1, &request, NULL), MPI_SUCCESS);
    assert_fails(finish(f), MFUT_ERR_MPI, "truncated");
    wait_on(quiet_request_for(link));
    ck_assert_int_eq(class_of(status_of(link).MPI_ERROR), MPI_ERR_TRUNCATE);
    mfut_release(link);
}
END_TEST

START_TEST(failed_own_request_as_a_future_is_a_failed_operation)
{
    MPI_Request request = into_request(failed_with(APP_ERROR, "no disk"));
    assert_code(finish(taken_over(&request, 0)), MFUT_ERR_MPI);
    assert_errors_handled(1);
}
END_TEST

START_TEST(operation_that_mpi_refuses_fails_the_call_with_mpis_text)
{
    int buffer = 0;
    mfut_future *f = stale_pointer();
    assert_fails(mfut_isend(&buffer, 1, MPI_INT, world_size, TAG, MPI_COMM_WORLD, &f), MFUT_ERR_MPI,
                 "nvalid rank");
    ck_assert_ptr_null(f);
    f = stale_pointer();
    assert_fails(mfut_irecv(&buffer, -1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &f), MFUT_ERR_MPI,
                 "nvalid count");
    ck_assert_ptr_null(f);
    assert_fails(mfut_irecv(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_NULL, NULL), MFUT_ERR_MPI,
                 "nvalid communicator");
    assert_errors_handled(3);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(probe_that_mpi_refuses_fails_the_call_and_no_other_probe)
{
    mfut_future *sound = probing(MPI_ANY_SOURCE, TAG);
    mfut_future *f = stale_pointer();
    assert_fails(mfut_probe_recv(world_size, TAG, MPI_COMM_WORLD, &f), MFUT_ERR_MPI, "nvalid rank");
    ck_assert_ptr_null(f);
    send_int(5, right(), TAG);
    assert_ok(finish(sound));
    assert_errors_handled(1);
}
END_TEST

START_TEST(starting_a_persistent_request_twice_fails_the_second_call_alone)
{
    int buffer = UNTOUCHED;
    MPI_Request request;
    MPI_Recv_init(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
    mfut_future *first;
    mfut_future *second = stale_pointer();
    assert_ok(mfut_start(&request, 0, &first));
    assert_fails(mfut_start(&request, 0, &second), MFUT_ERR_MPI, "equest");
    ck_assert_ptr_null(second);
    meet();
    send_int(5, right(), TAG);
    assert_ok(finish(first));
    ck_assert_int_eq(buffer, 5);
    assert_ok(MPI_Request_free(&request));
}
END_TEST

static bool has_handler(MPI_Comm comm, MPI_Errhandler expected)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    bool same = handler == expected;
    MPI_Errhandler_free(&handler);
    return same;
}

static int check_handlers(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)unused;
    return set_int(result, has_handler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL) &&
                               has_handler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
}

START_TEST(applications_error_handlers_are_never_swapped)
{
    set_global_handler(MPI_ERRORS_ARE_FATAL);
    assert_ok(mfut_finalize());
    assert_ok(mfut_init(NULL));
    int buffer;
    mfut_future *f = receiving(&buffer, 1, left(), TAG);
    assert_ok(mfut_chain(&f, check_handlers, NULL));
    send_int(5, right(), TAG);
    wait_on(request_for(f));
    assert_int(f, true);
    assert_ok(mfut_chain(&f, check_handlers, NULL));
    assert_int(f, true);
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, count_errors, NULL);
    tcase_add_loop_test(tests, failed_future_meets_the_error_handler_in_every_call, 0, CALL_COUNT);
    tcase_add_loop_test(tests, quiet_request_succeeds_in_every_call, 0, CALL_COUNT);
    tcase_add_test(tests, freed_request_reports_no_error);
    tcase_add_test(tests, failure_in_an_array_leaves_the_other_requests_usable);
    tcase_add_test(tests, truncated_receive_fails_its_own_future_alone);
    tcase_add_test(tests, failed_operation_passes_down_links_and_chains_to_a_request);
    tcase_add_test(tests, failed_own_request_as_a_future_is_a_failed_operation);
    tcase_add_test(tests, operation_that_mpi_refuses_fails_the_call_with_mpis_text);
    tcase_add_test(tests, probe_that_mpi_refuses_fails_the_call_and_no_other_probe);
    tcase_add_test(tests, starting_a_persistent_request_twice_fails_the_second_call_alone);
    tcase_add_test(tests, applications_error_handlers_are_never_swapped);
}
