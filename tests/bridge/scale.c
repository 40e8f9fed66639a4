/* Very many operations and requests: the work stays linear, and limits are errors. Cost is counted
 * in the library's calls to MPI, through the stand-ins below, and never in time. */
#include "starters.h"

#include <dlfcn.h>

#include <stdlib.h>

const struct plan plan = {"scale", "2", "single multiple", false};

WATCHES_PMPI_CALLS()

enum { MANY = SANITIZED ? 10000 : 100000 };

static int buffers[MFUT_MAX_MPI_REQUESTS];
static mfut_future *futures[MFUT_MAX_MPI_REQUESTS];
static MPI_Request requests[MFUT_MAX_REQUESTS];

static atomic_long tests_made;
static atomic_bool probes_inside_array;

int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    tests_made++;
    return next_pmpi_test(request, flag, status);
}

/* An array of mfut's counts for each of its requests. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int PMPI_Testsome(int count, MPI_Request array[], int *ended, int indices[], MPI_Status statuses[])
{
    typedef int testsome_fn(int, MPI_Request[], int *, int[], MPI_Status[]);
    static _Atomic(testsome_fn *) next;
    if (!next)
        next = (testsome_fn *)dlsym(RTLD_NEXT, "PMPI_Testsome");
    tests_made += array < requests || array >= requests + COUNT(requests) ? count : 0;
    if (atomic_exchange(&probes_inside_array, false))
        MPI_Iprobe(0, OTHER_TAG, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
    return next(count, array, ended, indices, statuses);
}

/* Counts the cancels that follow the order of `requests`. */
static atomic_int cancels_in_order;

int MPI_Cancel(MPI_Request *request)
{
    if (cancels_in_order < MANY && *request == requests[cancels_in_order])
        cancels_in_order++;
    return PMPI_Cancel(request);
}

static void post_receives(int count)
{
    int code = 0;
    for (int i = 0; i < count && !code; i++) {
        buffers[i] = UNTOUCHED;
        code = mfut_irecv(&buffers[i], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &futures[i]);
    }
    assert_ok(code);
}

static void turn_into_requests(int count)
{
    int code = 0;
    for (int i = 0; i < count && !code; i++)
        code = mfut_into_request(&futures[i], &requests[i]);
    assert_ok(code);
}

static void cancel_receives(int count, bool newest_first)
{
    for (int i = 0; i < count; i++)
        mfut_cancel(futures[newest_first ? count - 1 - i : i]);
    int cancelled = 0;
    for (int i = 0; i < count; i++)
        cancelled += finish(futures[i]) == MFUT_ERR_CANCELLED;
    ck_assert_int_eq(cancelled, count);
}

/* The rank is its own sender, so no test is spent on waiting for a slow peer. */
static int send_batch(mfut_future *result, void *arg)
{
    (void)result;
    int *sent = arg;
    for (int i = 0; i < 100; i++, ++*sent)
        unbound.send(sent, 1, MPI_INT, world_rank, TAG, MPI_COMM_WORLD);
    return *sent < MANY ? MFUT_ERR_PENDING : 0;
}

START_TEST(receives_arriving_in_order_cost_a_bounded_number_of_tests_each)
{
    if (world_rank != 0)
        return;
    int code = 0;
    for (int i = 0; i < MANY && !code; i++)
        code = mfut_irecv(&buffers[i], 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &futures[i]);
    assert_ok(code);
    turn_into_requests(MANY);
    int sent = 0;
    tests_made = 0;
    mfut_future *sender = polled(send_batch, &sent);
    assert_ok(complete_with(WAITALL, MANY, requests, NULL));
    assert_ok(finish(sender));
    ck_assert(is_sequence(buffers, 0, MANY));
    ck_assert_int_gt(tests_made, 0);
    ck_assert_int_lt(tests_made, 10L * MANY);
}
END_TEST

START_TEST(receives_from_a_peer_all_run_their_callbacks_under_one_waitall)
{
    if (world_rank != 0) {
        meet();
        for (int i = 0; i < MANY; i++)
            send_int(i, 0, TAG);
        return;
    }
    struct witness witness = {0};
    post_receives(MANY);
    for (int i = 0; i < MANY; i++)
        mfut_add_done_callback(futures[i], witness_callback, &witness);
    turn_into_requests(MANY);
    meet();
    assert_ok(complete_with(WAITALL, MANY, requests, NULL));
    ck_assert(is_sequence(buffers, 0, MANY));
    ck_assert_int_eq(witness.calls, MANY);
}
END_TEST

/* MPICH polls each request of ours on each sweep over an array. */
START_TEST(sweep_over_idle_requests_costs_a_bounded_number_of_tests_each)
{
    enum { IDLE = 5000 };
    post_receives(IDLE);
    turn_into_requests(IDLE);
    for (enum call call = TESTALL; call <= TESTSOME && driven_inline(); call++) {
        tests_made = 0;
        assert_ok(call_once(call, IDLE, requests, NULL));
        ck_assert_int_gt(tests_made, 0);
        ck_assert_int_lt(tests_made, 200L * IDLE);
    }
    for (int i = 0; i < IDLE; i++)
        PMPI_Cancel(&requests[i]);
    assert_ok(complete_with(WAITALL, IDLE, requests, NULL));
}
END_TEST

/* MPICH searches its queue from the oldest receive, so any other order is quadratic. */
START_TEST(receives_cancelled_from_either_end_reach_mpi_oldest_first)
{
    if (world_rank != 0)
        return;
    int code = 0;
    for (int i = 0; i < MANY && !code; i++) {
        MPI_Request request;
        MPI_Irecv(&buffers[i], 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
        requests[i] = request;
        code = mfut_from_request(&request, MFUT_CANCELLABLE, &futures[i]);
    }
    assert_ok(code);
    cancels_in_order = 0;
    cancel_receives(MANY, _i);
    if (driven_inline())
        ck_assert_int_eq(cancels_in_order, MANY);
}
END_TEST

static void make_requests(mfut_future *f)
{
    int code = 0;
    for (int i = 0; i < MFUT_MAX_REQUESTS && !code; i++)
        code = mfut_request(f, 0, &requests[i]);
    assert_ok(code);
}

static void assert_over_the_limit(enum starter starter, mfut_future *subject)
{
    struct attempt attempt;
    prepare_attempt(&attempt, starter, subject);
    try_start(&attempt);
    assert_refused(&attempt, MFUT_ERR_LIMIT, "requests");
}

START_TEST(request_past_the_limit_is_refused_until_one_is_completed)
{
    if (world_rank != 0)
        return;
    mfut_future *f = ended_with(1);
    make_requests(f);
    ck_assert_uint_eq(live_requests(), MFUT_MAX_REQUESTS);
    assert_over_the_limit(REQUEST, f);
    assert_over_the_limit(INTO_REQUEST, f);
    wait_on(requests[0]);
    requests[0] = into_request(f);
    assert_ok(complete_with(WAITALL, MFUT_MAX_REQUESTS, requests, NULL));
}
END_TEST

/* Only MPICH 4.0 is known to call the free function of a request that is still pending. */
static bool freeing_is_noticed(void)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
    return true;
#else
    return mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT;
#endif
}

START_TEST(freed_requests_of_a_pending_future_do_not_count_against_any_limit)
{
    if (world_rank != 0 || !freeing_is_noticed())
        return;
    mfut_future *promise = new_promise();
    int code = 0;
    for (int i = 0; i < 3 * MFUT_MAX_REQUESTS && !code; i++) {
        MPI_Request request;
        code = mfut_request(promise, 0, &request);
        MPI_Request_free(&request);
    }
    assert_ok(code);
    assert_ok(mfut_progress());
    let_thread_catch_up(live_requests() == 0);
    ck_assert_uint_eq(live_requests(), 0);
    assert_ok(set_int(promise, 1));
    mfut_release(promise);
}
END_TEST

static void receive_from_self(void)
{
    mfut_future *f = NULL;
    mfut_irecv(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, &f);
    unbound.send(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_SELF);
    mfut_wait(f);
    mfut_release(f);
}

/* Each wait is for a message that is there, and so has no need to look at anything else. */
START_TEST(an_operation_among_many_idle_ones_ends_while_other_waits_keep_succeeding)
{
    enum { IDLE = 1000, MOST_WAITS = 2 * IDLE };
    static mfut_future *idle[IDLE];
    for (int i = 0; i < IDLE; i++)
        idle[i] = receiving(NULL, 0, world_rank, GO_TAG + 1 + i);
    unbound.send(NULL, 0, MPI_INT, world_rank, GO_TAG + 1 + IDLE / 2, MPI_COMM_WORLD);
    for (int i = 0; i < MOST_WAITS && !mfut_done(idle[IDLE / 2]); i++)
        receive_from_self();
    assert_ok(code_of(idle[IDLE / 2]));
    for (int i = 0; i < IDLE; i++) {
        mfut_cancel(idle[i]);
        mfut_release(idle[i]);
    }
}
END_TEST

/* Receives are posted `depth` ahead, and each has its message before it is waited for. So the
 * newest operation has never been tested, and the queue keeps growing at its end. */
START_TEST(an_operation_among_idle_ones_ends_beside_a_pipeline_of_receives)
{
    enum { IDLE = 100, WARM_UP = 2000, MOST_TURNS = 100000 };
    static const int depths[] = {1, 2, 32};
    const int depth = depths[_i % 3];
    const bool waits = _i >= 3;
    const enum call call = _i < 6 ? WAIT : _i < 9 ? WAITALL : WAITANY;
    mfut_future **ahead = futures + IDLE;
    int code = 0;
    for (int i = 0; i < IDLE + depth; i++)
        futures[i] = receiving(NULL, 0, world_rank, i < IDLE ? GO_TAG + 1 + i : TAG);
    for (int turn = 0; turn < MOST_TURNS && !mfut_done(futures[IDLE / 2]); turn++) {
        mfut_future *f = ahead[turn % depth];
        MPI_Request request;
        if (turn == WARM_UP)
            unbound.send(NULL, 0, MPI_INT, world_rank, GO_TAG + 1 + IDLE / 2, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_INT, world_rank, TAG, MPI_COMM_WORLD);
        code |= mfut_irecv(NULL, 0, MPI_INT, world_rank, TAG, MPI_COMM_WORLD, &ahead[turn % depth]);
        if (waits)
            code |= mfut_into_request(&f, &request) || complete_with(call, 1, &request, NULL);
        mfut_release(f);
    }
    assert_ok(code);
    assert_ok(code_of(futures[IDLE / 2]));
    for (int i = 0; i < IDLE + depth; i++)
        mfut_cancel(futures[i]);
    release_all(futures, IDLE + depth);
    drive_until_nothing_lives();
}
END_TEST

static int count_polls(mfut_future *result, void *calls)
{
    ++*(int *)calls;
    return mfut_cancel_requested(result) ? 0 : MFUT_ERR_PENDING;
}

/* MPI may call its own tests while it makes progress, as Open MPI does for a file. */
START_TEST(a_call_from_inside_the_test_of_an_array_makes_no_pass)
{
    enum { IDLE = 8 };
    if (!driven_inline())
        return;
    post_receives(IDLE);
    int calls = 0;
    mfut_future *counter = polled(count_polls, &calls);
    probes_inside_array = true;
    assert_ok(mfut_progress());
    ck_assert(!probes_inside_array);
    ck_assert_int_eq(calls, 1);
    mfut_cancel(counter);
    finish(counter);
    cancel_receives(IDLE, false);
}
END_TEST

static void assert_application_has_room(void)
{
    enum { OWN = 10000 };
    static MPI_Request own[OWN];
    for (int i = 0; i < OWN; i++)
        MPI_Recv_init(NULL, 0, MPI_INT, 0, OTHER_TAG, MPI_COMM_WORLD, &own[i]);
    int freed = 0;
    for (int i = 0; i < OWN; i++)
        freed += MPI_Request_free(&own[i]) == MPI_SUCCESS;
    ck_assert_int_eq(freed, OWN);
}

START_TEST(operations_and_requests_share_a_limit_that_leaves_the_application_room)
{
    if (world_rank != 0)
        return;
    const bool with_requests = _i;
    const int receives = MFUT_MAX_MPI_REQUESTS - (with_requests ? MFUT_MAX_REQUESTS : 0);
    mfut_future *promise = new_promise();
    if (with_requests)
        make_requests(promise);
    post_receives(receives);
    static const enum starter limited[] = {ISEND, IRECV, START_PERSISTENT, REQUEST, INTO_REQUEST};
    for (size_t i = 0; i < COUNT(limited); i++)
        assert_over_the_limit(limited[i], promise);
    assert_application_has_room();

    cancel_receives(receives, true);
    assert_ok(finish(sending(NULL, 0, MPI_PROC_NULL, TAG)));
    assert_ok(set_int(promise, 1));
    if (with_requests)
        assert_ok(complete_with(WAITALL, MFUT_MAX_REQUESTS, requests, NULL));
    mfut_release(promise);
}
END_TEST

/* The message repeats one block, so only the receiver needs that much memory. */
START_TEST(probe_takes_a_message_of_more_bytes_than_an_int_counts)
{
    enum { BLOCK = LARGE + 1, BLOCKS = 2048 };
    if (world_rank == 0) {
        int *block = new_sequence(5, BLOCK);
        MPI_Datatype repeated;
        mfut_future *send;
        MPI_Type_vector(BLOCKS, BLOCK, 0, MPI_INT, &repeated);
        MPI_Type_commit(&repeated);
        assert_ok(mfut_isend(block, 1, repeated, 1, TAG, MPI_COMM_WORLD, &send));
        assert_ok(finish(send));
        MPI_Type_free(&repeated);
        free(block);
    } else {
        const void *data;
        size_t size;
        mfut_future *probe = probing(0, TAG);
        assert_ok(mfut_wait(probe));
        assert_ok(mfut_value(probe, &data, &size));
        ck_assert_uint_eq(size, sizeof(int) * BLOCK * BLOCKS);
        ck_assert(is_sequence(data, 5, BLOCK));
        ck_assert(is_sequence((const int *)data + (size_t)BLOCK * (BLOCKS - 1), 5, BLOCK));
        mfut_release(probe);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, receives_arriving_in_order_cost_a_bounded_number_of_tests_each);
    tcase_add_test(tests, receives_from_a_peer_all_run_their_callbacks_under_one_waitall);
    tcase_add_test(tests, sweep_over_idle_requests_costs_a_bounded_number_of_tests_each);
    tcase_add_loop_test(tests, receives_cancelled_from_either_end_reach_mpi_oldest_first, 0, 2);
    tcase_add_test(tests, freed_requests_of_a_pending_future_do_not_count_against_any_limit);
    tcase_add_test(tests, an_operation_among_many_idle_ones_ends_while_other_waits_keep_succeeding);
    tcase_add_loop_test(tests, an_operation_among_idle_ones_ends_beside_a_pipeline_of_receives, 0,
                        12);
    tcase_add_test(tests, a_call_from_inside_the_test_of_an_array_makes_no_pass);
    tcase_add_test(tests, request_past_the_limit_is_refused_until_one_is_completed);
    tcase_add_loop_test(tests,
                        operations_and_requests_share_a_limit_that_leaves_the_application_room,
                        SANITIZED ? 1 : 0, 2);
    if (getenv("TEST_HUGE")) /* it takes 2 GiB, and seconds */
        tcase_add_test(tests, probe_takes_a_message_of_more_bytes_than_an_int_counts);
}
