/* The life of a request that backs a future: completion, status, cancelling and freeing. */
#include "peers.h"

#include <sched.h>

const struct plan plan = {"requests", "1", USUAL_LEVELS, false};

START_TEST(request_is_pending_until_its_future_ends)
{
    mfut_future *promise = new_promise();
    MPI_Request request = request_for(promise);
    ck_assert(!completes_now(&request));
    assert_ok(set_int(promise, 1));
    ck_assert(completes_now(&request));
    mfut_release(promise);
}
END_TEST

START_TEST(request_for_an_ended_future_is_complete_at_once)
{
    MPI_Request request = into_request(ended_with(1));
    int done;
    unbound.get_status(request, &done, MPI_STATUS_IGNORE);
    ck_assert(done);
    assert_local_status(wait_on(request), sizeof(int));
}
END_TEST

START_TEST(requests_are_made_on_demand_and_each_is_new)
{
    mfut_future *promise = new_promise();
    ck_assert_uint_eq(live_requests(), 0);
    MPI_Request requests[] = {request_for(promise), request_for(promise), request_for(promise)};
    ck_assert(requests[0] != requests[1] && requests[1] != requests[2]);
    ck_assert_uint_eq(live_requests(), 3);

    MPI_Request_free(&requests[1]);
    assert_ok(set_int(promise, 1));
    assert_local_status(wait_on(requests[2]), sizeof(int));
    assert_local_status(wait_on(requests[0]), sizeof(int));
    mfut_release(promise);
    drive_until_nothing_lives();
}
END_TEST

START_TEST(request_does_not_keep_a_promise_from_being_abandoned)
{
    struct witness witness = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_add_done_callback(promise, witness_callback, &witness));
    MPI_Request request = quiet_request_for(promise);
    mfut_release(promise);
    ck_assert(completes_now(&request));
    ck_assert_int_eq(witness.code, MFUT_ERR_ABANDONED);
}
END_TEST

struct sighting {
    MPI_Request request;
    int code, done;
};

static void look_at_request(mfut_future *f, void *arg)
{
    (void)f;
    struct sighting *sighting = arg;
    sighting->code = MPI_Test(&sighting->request, &sighting->done, MPI_STATUS_IGNORE);
}

START_TEST(older_request_completes_at_once_inside_a_callback_of_its_future)
{
    struct sighting sighting = {.done = UNTOUCHED};
    mfut_future *promise = new_promise();
    assert_ok(mfut_add_done_callback(promise, look_at_request, &sighting));
    sighting.request = request_for(promise);
    assert_ok(set_int(promise, 1));
    assert_ok(sighting.code);
    ck_assert_int_eq(sighting.done, true);
    mfut_release(promise);
}
END_TEST

static void request_own_future(mfut_future *f, void *arg)
{
    struct sighting *sighting = arg;
    sighting->code = mfut_request(f, 0, &sighting->request);
    if (sighting->code == 0)
        look_at_request(f, sighting);
}

START_TEST(request_made_in_a_callback_of_its_future_is_complete_at_once)
{
    struct sighting sighting = {.done = UNTOUCHED};
    struct witness later = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_add_done_callback(promise, request_own_future, &sighting));
    assert_ok(mfut_add_done_callback(promise, witness_callback, &later));
    assert_ok(set_int(promise, 1));
    assert_ok(sighting.code);
    ck_assert_int_eq(sighting.done, true);
    ck_assert_int_eq(later.calls, 1);
    mfut_release(promise);
}
END_TEST

START_TEST(status_of_a_local_future_counts_the_bytes_of_its_value)
{
    static const char bytes[1000];
    static const size_t sizes[] = {0, 1, 13, sizeof bytes};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        mfut_future *promise = new_promise();
        MPI_Request request = request_for(promise);
        assert_ok(mfut_set_result(promise, bytes, sizes[i]));
        assert_local_status(wait_on(request), sizes[i]);
        assert_local_status(status_of(promise), sizes[i]);
        ck_assert_int_eq(status_of(promise).MPI_ERROR, MPI_SUCCESS);
        mfut_release(promise);
    }
}
END_TEST

START_TEST(status_counts_a_value_larger_than_an_int_can)
{
    static char never_read;
    const MPI_Count size = (MPI_Count)3 << 30;
    mfut_future *promise = new_promise();
    assert_ok(mfut_set_result_owned(promise, &never_read, (size_t)size, NULL));
    MPI_Status status = wait_on(into_request(promise));
    MPI_Count count;
    MPI_Get_elements_x(&status, MPI_BYTE, &count);
    ck_assert_int_eq(count, size);
}
END_TEST

START_TEST(status_of_an_object_or_a_collection_counts_nothing)
{
    int object;
    mfut_future *promise = new_promise();
    assert_ok(mfut_set_object(promise, &object, NULL));
    assert_local_status(wait_on(into_request(all_of(FUTURES(promise)))), 0);
    assert_local_status(wait_on(into_request(promise)), 0);
}
END_TEST

START_TEST(status_tells_failure_from_cancellation)
{
    mfut_future *failed = failed_with(APP_ERROR, "no disk");
    mfut_future *cancelled = failed_with(MFUT_ERR_CANCELLED, "stopped");
    assert_local_status(status_of(failed), 0);
    ck_assert_int_eq(status_of(failed).MPI_ERROR, MPI_ERR_OTHER);
    assert_cancelled_status(status_of(cancelled));
    ck_assert_int_eq(status_of(cancelled).MPI_ERROR, MPI_SUCCESS);
    RELEASE(failed, cancelled);
}
END_TEST

START_TEST(asking_for_the_status_again_changes_nothing)
{
    struct witness value = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_set_result_owned(promise, &value, sizeof value, witness_destroy));
    MPI_Request request = into_request(promise);
    for (int i = 0; i < 3; i++) {
        int done;
        MPI_Status status;
        assert_ok(MPI_Request_get_status(request, &done, &status));
        ck_assert(done);
        assert_local_status(status, sizeof value);
        assert_ok(mfut_progress());
        ck_assert_uint_eq(live_requests(), 1);
    }
    assert_local_status(wait_on(request), sizeof value);
    drive_until_nothing_lives();
    ck_assert_int_eq(value.calls, 1);
}
END_TEST

START_TEST(cancelled_request_is_no_error_in_any_call)
{
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, accept_cancel, NULL));
    MPI_Request request = request_for(promise);
    MPI_Status status;
    MPI_Cancel(&request);
    assert_ok(complete_with(_i, 1, &request, &status));
    assert_cancelled_status(status);
    assert_cancelled(promise);
    mfut_release(promise);
}
END_TEST

START_TEST(declined_cancel_leaves_the_request_pending_and_then_not_cancelled)
{
    struct witness handler = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, witness_callback, &handler));
    MPI_Request request = request_for(promise);
    MPI_Cancel(&request);
    MPI_Cancel(&request);
    assert_ok(mfut_progress());
    ck_assert(!driven_inline() || mfut_cancel_requested(promise));
    while (handler.calls == 0)
        mfut_progress();
    ck_assert(!completes_now(&request));

    assert_ok(set_int(promise, 1));
    assert_local_status(wait_on(request), sizeof(int));
    ck_assert_int_eq(handler.calls, 1);
    mfut_release(promise);
}
END_TEST

START_TEST(cancelling_a_complete_request_changes_nothing)
{
    mfut_future *f = ended_with(1);
    MPI_Request request = request_for(f);
    MPI_Cancel(&request);
    assert_ok(mfut_progress());
    assert_local_status(wait_on(request), sizeof(int));
    ck_assert(!mfut_cancel_requested(f));
    mfut_release(f);
}
END_TEST

START_TEST(cancel_still_arrives_when_the_request_is_freed_at_once)
{
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, accept_cancel, NULL));
    MPI_Request request = request_for(promise);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    assert_code(finish(promise), MFUT_ERR_CANCELLED);
}
END_TEST

/* MPICH 4 calls a request's cancel and free functions under a lock that these calls take too. */
static void enter_mpi(void *witness)
{
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    witness_destroy(witness);
}

static void enter_mpi_and_accept(mfut_future *promise, void *witness)
{
    enter_mpi(witness);
    accept_cancel(promise, NULL);
}

START_TEST(cancel_handler_reached_through_mpi_may_call_mpi)
{
    struct witness handler = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, enter_mpi_and_accept, &handler));
    MPI_Request request = request_for(promise);
    MPI_Cancel(&request);
    assert_cancelled_status(wait_on(request));
    ck_assert_int_eq(handler.calls, 1);
    mfut_release(promise);
}
END_TEST

START_TEST(destructor_of_a_value_that_only_requests_hold_may_call_mpi)
{
    struct witness value = {0};
    mfut_future *promise = new_promise();
    MPI_Request freed = request_for(promise);
    MPI_Request waited = request_for(promise);
    assert_ok(mfut_set_object(promise, &value, enter_mpi));
    mfut_release(promise);
    MPI_Request_free(&freed);
    assert_ok(complete_with(_i, 1, &waited, NULL));
    drive_until_nothing_lives();
    ck_assert_int_eq(value.calls, 1);
}
END_TEST

START_TEST(freeing_before_or_after_the_end_only_drops_the_request)
{
    const bool free_first = _i;
    struct witness callback = {0};
    struct witness value = {0};
    mfut_future *promise = new_promise();
    MPI_Request request = request_for(promise);
    assert_ok(mfut_add_done_callback(promise, witness_callback, &callback));
    if (free_first) {
        MPI_Request_free(&request);
        assert_ok(mfut_progress());
        assert_pending(promise);
        ck_assert(!mfut_cancel_requested(promise));
    }
    assert_ok(mfut_set_result_owned(promise, &value, sizeof value, enter_mpi));
    mfut_release(promise);
    if (!free_first)
        MPI_Request_free(&request);
    drive_until_nothing_lives();
    ck_assert_int_eq(callback.calls, 1);
    assert_ok(callback.code);
    ck_assert_int_eq(value.calls, 1);
}
END_TEST

START_TEST(freed_request_hides_no_failure)
{
    static struct reports reports;
    const bool free_first = _i;
    collect_reports(&reports);
    mfut_future *promise = new_promise();
    MPI_Request request = request_for(promise);
    if (free_first)
        MPI_Request_free(&request);
    assert_ok(mfut_set_error(promise, APP_ERROR, "disk full"));
    mfut_release(promise);
    if (!free_first) {
        ck_assert_int_eq(reports.count, 0);
        MPI_Request_free(&request);
    }
    drive_until_nothing_lives();
    assert_ok(mfut_progress());
    let_thread_catch_up(reports.count > 0);
    collect_reports(NULL);
    ck_assert_int_eq(reports.count, 1);
    ck_assert_str_eq(reports.message, "disk full");
}
END_TEST

START_TEST(failure_is_seen_only_once_mpi_has_reported_it)
{
    static struct reports reports;
    const bool waits = _i;
    collect_reports(&reports);
    MPI_Request request = into_request(failed_with(APP_ERROR, "disk full"));
    count_raised_errors();
    if (waits)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_ok(mfut_finalize());
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_ok(mfut_init(NULL));
    collect_reports(NULL);
    ck_assert_int_eq(stop_counting_raised_errors(), 1);
    ck_assert_int_eq(reports.count, !waits);
}
END_TEST

enum { RACES = 2000 };

struct race {
    mfut_future *promises[RACES];
    struct witness callback, value;
    atomic_int started[2];
};

/* Keeps the two sides within one round of each other. */
static void line_up(struct race *race, int side, int round)
{
    race->started[side] = round + 1;
    while (race->started[!side] <= round)
        sched_yield();
}

static int end_promises(void *arg)
{
    struct race *race = arg;
    int failures = 0;
    for (int i = 0; i < RACES; i++) {
        line_up(race, 1, i);
        failures += mfut_set_object(race->promises[i], &race->value, witness_destroy) != 0;
        mfut_release(race->promises[i]);
    }
    return failures;
}

START_TEST(freeing_that_races_with_the_end_cleans_up_once)
{
    struct race race = {0};
    MPI_Request requests[RACES];
    int code = 0;
    for (int i = 0; i < RACES && !code; i++)
        code = mfut_create(&race.promises[i]) ||
               mfut_add_done_callback(race.promises[i], witness_callback, &race.callback) ||
               mfut_request(race.promises[i], 0, &requests[i]);
    assert_ok(code);

    struct thread ender;
    start_thread(&ender, end_promises, &race);
    for (int i = 0; i < RACES; i++) {
        line_up(&race, 0, i);
        if (i % 2)
            MPI_Cancel(&requests[i]);
        MPI_Request_free(&requests[i]);
        mfut_progress();
    }
    ck_assert_int_eq(join_thread(&ender), 0);
    drive_until_nothing_lives();
    ck_assert_int_eq(race.callback.calls, RACES);
    ck_assert_int_eq(race.value.calls, RACES);
}
END_TEST

START_TEST(own_request_can_become_a_future_again)
{
    int polls = 50;
    mfut_future *f = polled(count_down, &polls);
    for (int layer = 0; layer < 3; layer++) {
        MPI_Request request = into_request(f);
        f = taken_over(&request, 0);
    }
    assert_local_status(wait_on(into_request(f)), sizeof(int));
    ck_assert_int_eq(polls, 0);
}
END_TEST

START_TEST(many_own_requests_as_futures_do_not_nest_progress)
{
    enum { MANY = 3 * MFUT_MAX_WAIT_DEPTH };
    int polls = 20;
    mfut_future *source = polled(count_down, &polls);
    mfut_future *futures[MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Request request = request_for(source);
        futures[i] = taken_over(&request, 0);
    }
    assert_ok(mfut_wait_all(futures, MANY));
    assert_int(source, 0);
    release_all(futures, MANY);
    mfut_release(source);
}
END_TEST

START_TEST(cancel_travels_through_an_own_request_made_a_future)
{
    mfut_future *promise = new_promise();
    assert_ok(mfut_on_cancel(promise, accept_cancel, NULL));
    MPI_Request request = request_for(promise);
    mfut_future *f = taken_over(&request, MFUT_CANCELLABLE);
    assert_ok(mfut_cancel(f));
    assert_code(finish(f), MFUT_ERR_CANCELLED);
    assert_code(finish(promise), MFUT_ERR_CANCELLED);
}
END_TEST

START_TEST(null_request_becomes_a_future_with_an_empty_status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    mfut_future *f = taken_over(&request, 0);
    assert_ok(mfut_wait(f));
    assert_empty(f);
    assert_status(status_of(f), MPI_ANY_SOURCE, MPI_ANY_TAG, 0, MPI_BYTE);
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, freed_request_hides_no_failure, 0, 2);
    tcase_add_loop_test(tests, failure_is_seen_only_once_mpi_has_reported_it, 0, 2);
    tcase_add_test(tests, request_is_pending_until_its_future_ends);
    tcase_add_test(tests, request_for_an_ended_future_is_complete_at_once);
    tcase_add_test(tests, requests_are_made_on_demand_and_each_is_new);
    tcase_add_test(tests, request_does_not_keep_a_promise_from_being_abandoned);
    tcase_add_test(tests, older_request_completes_at_once_inside_a_callback_of_its_future);
    tcase_add_test(tests, request_made_in_a_callback_of_its_future_is_complete_at_once);
    tcase_add_test(tests, status_of_a_local_future_counts_the_bytes_of_its_value);
    tcase_add_test(tests, status_counts_a_value_larger_than_an_int_can);
    tcase_add_test(tests, status_of_an_object_or_a_collection_counts_nothing);
    tcase_add_test(tests, status_tells_failure_from_cancellation);
    tcase_add_test(tests, asking_for_the_status_again_changes_nothing);
    tcase_add_loop_test(tests, cancelled_request_is_no_error_in_any_call, 0, CALL_COUNT);
    tcase_add_test(tests, declined_cancel_leaves_the_request_pending_and_then_not_cancelled);
    tcase_add_test(tests, cancelling_a_complete_request_changes_nothing);
    tcase_add_test(tests, cancel_still_arrives_when_the_request_is_freed_at_once);
    tcase_add_test(tests, cancel_handler_reached_through_mpi_may_call_mpi);
    tcase_add_loop_test(tests, destructor_of_a_value_that_only_requests_hold_may_call_mpi, 0,
                        CALL_COUNT);
    tcase_add_loop_test(tests, freeing_before_or_after_the_end_only_drops_the_request, 0, 2);
    tcase_add_test(tests, freeing_that_races_with_the_end_cleans_up_once);
    tcase_add_test(tests, own_request_can_become_a_future_again);
    tcase_add_test(tests, many_own_requests_as_futures_do_not_nest_progress);
    tcase_add_test(tests, cancel_travels_through_an_own_request_made_a_future);
    tcase_add_test(tests, null_request_becomes_a_future_with_an_empty_status);
}
