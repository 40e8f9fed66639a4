/* MPI's own wait and test calls drive every future, on a rank with no peers. */
#include "peers.h"

#include <stdlib.h>

const struct plan plan = {"driving", "1", USUAL_LEVELS, false};

START_TEST(something_drives_requests)
{
    unsigned known =
        MFUT_DRIVEN_BY_OWN_REQUESTS | MFUT_DRIVEN_BY_POINT_TO_POINT | MFUT_DRIVEN_BY_THREAD;
    ck_assert_uint_ne(mfut_driven_by(), 0);
    ck_assert_uint_eq(mfut_driven_by() & ~known, 0);
#ifdef MPICH
    ck_assert(mfut_driven_by() & MFUT_DRIVEN_BY_OWN_REQUESTS);
#endif
    ck_assert(driven_inline() || getenv("MFUT_PROGRESS"));
}
END_TEST

START_TEST(every_call_drives_a_poll_and_its_chain)
{
    int polls = 1000;
    struct witness witness = {0};
    mfut_future *f = polled(count_down, &polls);
    assert_ok(mfut_chain(&f, add_one, NULL));
    assert_ok(mfut_chain(&f, add_one, &witness));
    MPI_Request request = request_for(f);
    MPI_Status status;
    assert_ok(complete_with(_i, 1, &request, &status));
    assert_int(f, 2);
    assert_local_status(status, sizeof(int));
    ck_assert(!driven_inline() || ran_once_here(&witness));
    mfut_release(f);
}
END_TEST

static void set_promise(mfut_future *f, void *promise)
{
    (void)f;
    set_int(promise, 1);
}

/* Ends the promise after some passes of progress, through futures that have no request. */
static void set_later(mfut_future *promise, int *polls)
{
    mfut_future *delay = polled(count_down, polls);
    assert_ok(mfut_add_done_callback(delay, set_promise, promise));
    mfut_release(delay);
}

START_TEST(every_call_drives_futures_that_it_was_not_given)
{
    int polls = 100;
    mfut_future *promise = new_promise();
    set_later(promise, &polls);
    MPI_Request request = request_for(promise);
    assert_ok(complete_with(_i, 1, &request, NULL));
    assert_int(promise, 1);
    mfut_release(promise);
}
END_TEST

/* MPICH derives the status that it gives to a poll function from MPI_STATUSES_IGNORE. */
START_TEST(every_call_takes_ignored_statuses_and_null_requests)
{
    enum { MANY = 200 };
    int polls = 3 * MANY;
    mfut_future *f = polled(count_down, &polls);
    MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++)
        requests[i] = i % 3 ? request_for(f) : MPI_REQUEST_NULL;
    assert_ok(complete_with(_i, MANY, requests, NULL));
    assert_int(f, 0);
    mfut_release(f);
}
END_TEST

struct handover {
    mfut_future *promise;
    atomic_bool waiting;
    int polls;
};

static int notice_waiting(mfut_future *result, void *arg)
{
    struct handover *handover = arg;
    int code = count_down(result, &handover->polls);
    if (code != MFUT_ERR_PENDING)
        handover->waiting = true;
    return code;
}

static int set_once_waiting(void *arg)
{
    struct handover *handover = arg;
    await_flag(&handover->waiting);
    return set_int(handover->promise, 1);
}

static void complete_mixed_array(enum call call, int receive, int future)
{
    struct handover handover = {.promise = new_promise(), .polls = 20};
    int buffer = UNTOUCHED;
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    MPI_Irecv(&buffer, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &requests[receive]);
    requests[future] = request_for(handover.promise);
    for (enum call test = TEST; test <= TESTSOME; test++) {
        assert_ok(call_once(test, 3, requests, statuses));
        ck_assert(requests[receive] != MPI_REQUEST_NULL && requests[future] != MPI_REQUEST_NULL);
    }

    send_int(5, 0, TAG);
    struct thread setter;
    start_thread(&setter, set_once_waiting, &handover);
    mfut_future *notice = polled(notice_waiting, &handover);
    assert_ok(complete_with(call, 3, requests, statuses));
    assert_ok(join_thread(&setter));
    assert_ok(finish(notice));
    ck_assert_int_eq(buffer, 5);
    assert_status(statuses[receive], 0, TAG, 1, MPI_INT);
    assert_local_status(statuses[future], sizeof(int));
    mfut_release(handover.promise);
}

START_TEST(every_call_takes_a_receive_a_threads_promise_and_null_in_any_order)
{
    for (int receive = 0; receive < 3; receive++)
        for (int future = 0; future < 3; future++)
            if (receive != future)
                complete_mixed_array(_i, receive, future);
}
END_TEST

START_TEST(waiting_for_any_or_some_returns_while_others_are_pending)
{
    int polls = 100;
    mfut_future *never = new_promise();
    MPI_Request requests[] = {quiet_request_for(never), into_request(polled(count_down, &polls))};
    assert_ok(call_once(_i, 2, requests, NULL));
    ck_assert(requests[0] != MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    mfut_release(never);
    wait_on(requests[0]);
}
END_TEST

START_TEST(waiting_for_any_or_some_returns_an_ordinary_request_beside_a_pending_future)
{
    int buffer = UNTOUCHED;
    mfut_future *never = new_promise();
    MPI_Request requests[2] = {quiet_request_for(never)};
    MPI_Irecv(&buffer, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &requests[1]);
    send_int(5, 0, TAG);
    assert_ok(call_once(_i, 2, requests, NULL));
    ck_assert(requests[0] != MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    ck_assert_int_eq(buffer, 5);
    mfut_release(never);
    wait_on(requests[0]);
}
END_TEST

static int wait_in_mpi(mfut_future *parent, mfut_future *result, void *call)
{
    (void)parent;
    int polls = 50;
    mfut_future *inner;
    MPI_Request request;
    int code = mfut_from_poll(count_down, &polls, &inner);
    if (!code)
        code = mfut_into_request(&inner, &request);
    if (!code)
        code = complete_with(*(enum call *)call, 1, &request, NULL);
    return code ? code : set_int(result, polls);
}

START_TEST(callback_under_one_mpi_call_may_wait_in_another)
{
    for (enum call inner = TEST; inner < CALL_COUNT; inner++) {
        int polls = 10;
        mfut_future *f = polled(count_down, &polls);
        assert_ok(mfut_chain(&f, wait_in_mpi, &inner));
        MPI_Request request = request_for(f);
        assert_ok(complete_with(_i, 1, &request, NULL));
        assert_int(f, 0);
        mfut_release(f);
    }
}
END_TEST

START_TEST(get_status_needs_progress_beside_it_only_without_wrappers_or_a_thread)
{
    int polls = 10;
    bool drives = mfut_driven_by() != MFUT_DRIVEN_BY_OWN_REQUESTS;
    MPI_Request request = into_request(polled(count_down, &polls));
    int done = false;
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
    for (int i = 0; !drives && i < 100; i++)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    ck_assert(!done);
#endif
    while (!done) {
        if (!drives)
            mfut_progress();
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    }
    ck_assert_int_eq(polls, 0);
    wait_on(request);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, something_drives_requests);
    tcase_add_loop_test(tests, every_call_drives_a_poll_and_its_chain, 0, CALL_COUNT);
    tcase_add_loop_test(tests, every_call_drives_futures_that_it_was_not_given, 0, CALL_COUNT);
    tcase_add_loop_test(tests, every_call_takes_ignored_statuses_and_null_requests, 0, CALL_COUNT);
    tcase_add_loop_test(tests, every_call_takes_a_receive_a_threads_promise_and_null_in_any_order,
                        0, CALL_COUNT);
    tcase_add_loop_test(tests, waiting_for_any_or_some_returns_while_others_are_pending, WAITANY,
                        WAITSOME + 1);
    tcase_add_loop_test(tests,
                        waiting_for_any_or_some_returns_an_ordinary_request_beside_a_pending_future,
                        WAITANY, WAITSOME + 1);
    tcase_add_loop_test(tests, callback_under_one_mpi_call_may_wait_in_another, 0, CALL_COUNT);
    tcase_add_test(tests, get_status_needs_progress_beside_it_only_without_wrappers_or_a_thread);
}
