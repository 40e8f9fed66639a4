/* Which threads may enter MPI through the bridge, at each thread level. */
#include "starters.h"

/* Two ranks, because alone in its job MPICH 4 never wakes for another thread's send to self. */
const struct plan plan = {"threads", "2", "single funneled serialized multiple", false};

WATCHES_PMPI_CALLS()

/* Stand-ins for the MPI calls that waiting, cancelling and setting would lead to. */
static pthread_t main_thread;
static atomic_int calls_on_main, calls_elsewhere;

static void note_call(void)
{
    (*(pthread_equal(pthread_self(), main_thread) ? &calls_on_main : &calls_elsewhere))++;
}

int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    note_call();
    return next_pmpi_test(request, flag, status);
}

int MPI_Cancel(MPI_Request *request)
{
    note_call();
    return PMPI_Cancel(request);
}

/* The library calls this one by its profiling name. */
int PMPI_Grequest_complete(MPI_Request request)
{
    note_call();
    return MPI_Grequest_complete(request);
}

static void forget_calls(void)
{
    main_thread = pthread_self();
    calls_on_main = calls_elsewhere = 0;
}

static void assert_only_main_entered_mpi(void)
{
    ck_assert_int_gt(calls_on_main, 0);
    ck_assert_int_eq(calls_elsewhere, 0);
}

START_TEST(other_thread_can_start_nothing)
{
    struct attempt attempt;
    mfut_future *f = ended_with(1);
    prepare_attempt(&attempt, _i, f);
    on_other_thread(try_start, &attempt);
    assert_refused(&attempt, MFUT_ERR_THREAD, "thread");
    mfut_release(f);
}
END_TEST

static int set_one(void *promise)
{
    return set_int(promise, 1);
}

START_TEST(other_threads_set_leaves_callbacks_and_request_to_the_main_thread)
{
    struct witness witness = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_add_done_callback(promise, witness_callback, &witness));
    MPI_Request before = request_for(promise);
    assert_ok(on_other_thread(set_one, promise));
    MPI_Request after = request_for(promise);
    wait_on(after);
    ck_assert(ran_once_here(&witness));
    wait_on(before);
    assert_only_main_entered_mpi();
    mfut_release(promise);
}
END_TEST

static int cancel_and_look(void *receive)
{
    int code = mfut_cancel(receive);
    return code ? code : mfut_wait_for(receive, 0);
}

START_TEST(other_threads_cancel_is_carried_out_by_the_main_thread)
{
    int buffer;
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    assert_code(on_other_thread(cancel_and_look, receive), MFUT_ERR_PENDING);
    assert_cancelled_status(wait_on(into_request(receive)));
    assert_only_main_entered_mpi();
}
END_TEST

START_TEST(other_thread_waits_for_a_receive_that_the_main_thread_drives)
{
    int buffer = UNTOUCHED;
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    struct thread waiter;
    start_thread(&waiter, wait_for_future, receive);
    meet();
    send_int(5, right(), TAG);
    wait_on(request_for(receive));
    assert_ok(join_thread(&waiter));
    ck_assert_int_eq(buffer, 5);
    assert_only_main_entered_mpi();
    mfut_release(receive);
}
END_TEST

struct completion {
    enum call call;
    MPI_Request request;
};

static int complete(void *arg)
{
    struct completion *completion = arg;
    return complete_with(completion->call, 1, &completion->request, NULL);
}

START_TEST(other_threads_mpi_wait_runs_callbacks_that_start_operations)
{
    int polls = 10;
    int buffer = UNTOUCHED;
    struct witness witness = {0};
    mfut_future *receive = receiving(&buffer, 1, left(), TAG);
    mfut_future *send = polled(count_down, &polls);
    assert_ok(mfut_chain(&send, add_one, &witness));
    assert_ok(mfut_chain(&send, send_right, &world_rank));
    struct completion completion = {_i, into_request(all_of(FUTURES(receive, send)))};
    struct thread waiter;
    start_thread(&waiter, complete, &completion);
    assert_ok(join_thread(&waiter));
    ck_assert_int_eq(buffer, left());
    ck_assert_int_eq(witness.calls, 1);
    ck_assert(!driven_inline() || pthread_equal(witness.thread, waiter.id));
    RELEASE(receive, send);
}
END_TEST

static int exchange(void *buffer)
{
    mfut_future *receive;
    MPI_Request request;
    int code = mfut_irecv(buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &receive);
    if (!code)
        code = mfut_isend(&world_rank, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, NULL);
    if (!code)
        code = mfut_into_request(&receive, &request);
    return code ? code : complete_with(WAIT, 1, &request, NULL);
}

START_TEST(other_thread_starts_operations_in_its_turn)
{
    int buffer = UNTOUCHED;
    assert_ok(on_other_thread(exchange, &buffer));
    ck_assert_int_eq(buffer, left());
}
END_TEST

static int reply_through_a_new_request(mfut_future *parent, mfut_future *result, void *request)
{
    (void)parent, (void)result;
    mfut_future *send;
    int code = mfut_isend(&world_rank, 1, MPI_INT, left(), OTHER_TAG, MPI_COMM_WORLD, &send);
    return code ? code : mfut_into_request(&send, request);
}

START_TEST(callback_sends_and_makes_a_request_inside_waitall)
{
    int question = UNTOUCHED;
    int answer = UNTOUCHED;
    MPI_Request reply = MPI_REQUEST_NULL;
    MPI_Request requests[3];
    mfut_future *f = receiving(&question, 1, left(), TAG);
    assert_ok(mfut_chain(&f, reply_through_a_new_request, &reply));
    MPI_Irecv(&answer, 1, MPI_INT, right(), OTHER_TAG, MPI_COMM_WORLD, &requests[0]);
    requests[1] = into_request(f);
    MPI_Isend(&world_rank, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, &requests[2]);
    assert_ok(complete_with(WAITALL, 3, requests, NULL));
    ck_assert(reply != MPI_REQUEST_NULL);
    wait_on(reply);
    ck_assert(question == left() && answer == right());
}
END_TEST

static int send_to_self(void *waiting)
{
    await_flag(waiting);
    return mfut_isend(&world_rank, 1, MPI_INT, world_rank, TAG, MPI_COMM_WORLD, NULL);
}

static int raise_flag(mfut_future *result, void *flag)
{
    (void)result;
    *(atomic_bool *)flag = true;
    return 0;
}

START_TEST(mpi_wait_wakes_for_another_threads_send_to_self)
{
    int buffer = UNTOUCHED;
    atomic_bool waiting = false;
    MPI_Request request = into_request(receiving(&buffer, 1, world_rank, TAG));
    struct thread sender;
    start_thread(&sender, send_to_self, &waiting);
    mfut_release(polled(raise_flag, &waiting));
    wait_on(request);
    assert_ok(join_thread(&sender));
    ck_assert_int_eq(buffer, world_rank);
}
END_TEST

struct gate {
    atomic_bool reached, open;
};

static void stop_at_gate(mfut_future *f, void *arg)
{
    (void)f;
    struct gate *gate = arg;
    gate->reached = true;
    await_flag(&gate->open);
}

START_TEST(request_is_pending_while_an_earlier_callback_runs_on_another_thread)
{
    struct gate gate = {0};
    mfut_future *promise = new_promise();
    assert_ok(mfut_add_done_callback(promise, stop_at_gate, &gate));
    MPI_Request before = request_for(promise);
    struct thread setter;
    start_thread(&setter, set_one, promise);
    await_flag(&gate.reached);
    MPI_Request after = request_for(promise);
    bool early = completes_now(&before) || completes_now(&after);
    gate.open = true;
    assert_ok(join_thread(&setter));
    ck_assert(!early);
    ck_assert(completes_now(&before) && completes_now(&after));
    mfut_release(promise);
}
END_TEST

enum { ROUNDS = 100 };

/* Exchanges messages under a tag of its own, and completes them with the call of that number. */
static int exchange_rounds(void *arg)
{
    const int call = *(int *)arg;
    for (int round = 0; round < ROUNDS; round++) {
        int in = UNTOUCHED;
        mfut_future *receive;
        mfut_future *send;
        MPI_Request requests[2];
        if (round % 2 ? mfut_probe_recv(left(), call, MPI_COMM_WORLD, &receive)
                      : mfut_irecv(&in, 1, MPI_INT, left(), call, MPI_COMM_WORLD, &receive) ||
                            mfut_chain(&receive, read_int, &in))
            return APP_ERROR;
        if (mfut_isend(&round, 1, MPI_INT, right(), call, MPI_COMM_WORLD, &send) ||
            mfut_request(receive, 0, &requests[0]) || mfut_into_request(&send, &requests[1]) ||
            complete_with(call, 2, requests, NULL) || !holds(receive, &round, sizeof round))
            return APP_ERROR;
        mfut_release(receive);
    }
    return 0;
}

START_TEST(threads_in_different_mpi_calls_all_finish)
{
    int calls[] = {WAIT, WAITALL, TESTANY, TESTSOME};
    struct thread threads[COUNT(calls)];
    for (size_t i = 0; i < COUNT(calls); i++)
        start_thread(&threads[i], exchange_rounds, &calls[i]);
    int failures = 0;
    for (size_t i = 0; i < COUNT(calls); i++)
        failures += join_thread(&threads[i]) != 0;
    ck_assert_int_eq(failures, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, forget_calls, NULL);
    tcase_add_test(tests, callback_sends_and_makes_a_request_inside_waitall);
    if (thread_level <= MPI_THREAD_FUNNELED)
        tcase_add_loop_test(tests, other_thread_can_start_nothing, 0, STARTER_COUNT);
    if (thread_level <= MPI_THREAD_SERIALIZED) {
        tcase_add_test(tests, other_threads_set_leaves_callbacks_and_request_to_the_main_thread);
        tcase_add_test(tests, other_threads_cancel_is_carried_out_by_the_main_thread);
        tcase_add_test(tests, other_thread_waits_for_a_receive_that_the_main_thread_drives);
    }
    if (thread_level >= MPI_THREAD_SERIALIZED) {
        tcase_add_loop_test(tests, other_threads_mpi_wait_runs_callbacks_that_start_operations, 0,
                            CALL_COUNT);
        tcase_add_test(tests, other_thread_starts_operations_in_its_turn);
    }
    if (thread_level == MPI_THREAD_MULTIPLE) {
        tcase_add_test(tests, mpi_wait_wakes_for_another_threads_send_to_self);
        tcase_add_test(tests, request_is_pending_while_an_earlier_callback_runs_on_another_thread);
        tcase_add_test(tests, threads_in_different_mpi_calls_all_finish);
    }
}
