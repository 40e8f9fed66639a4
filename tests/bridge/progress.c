/* While a rank waits for a future, its peers and its ordinary requests get on too. */
#include "peers.h"

#include <sched.h>
#include <stdlib.h>

const struct plan plan = {"progress", "2 4", USUAL_LEVELS, false};

START_TEST(every_call_runs_the_function_behind_a_receive)
{
    int buffer = UNTOUCHED;
    mfut_future *f = receiving(&buffer, 1, left(), TAG);
    assert_ok(mfut_chain(&f, read_int, &buffer));
    MPI_Request requests[2] = {request_for(f)};
    MPI_Isend(&world_rank, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, &requests[1]);
    assert_ok(complete_with(_i, 2, requests, NULL));
    assert_int(f, left());
    mfut_release(f);
}
END_TEST

/* The ordinary receive in front gets its message only once the neighbour's last request has been
 * driven. MPICH would wait for the first 64 requests before it looked at the others. */
static void complete_long_array(enum call call, int length)
{
    MPI_Request *requests = malloc((size_t)length * sizeof(MPI_Request));
    ck_assert_ptr_nonnull(requests);
    int buffer = UNTOUCHED;
    MPI_Irecv(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &requests[0]);
    for (int i = 1; i < length - 1; i++)
        requests[i] = MPI_REQUEST_NULL;
    int polls = 3;
    mfut_future *f = polled(count_down, &polls);
    assert_ok(mfut_chain(&f, send_right, &length));
    requests[length - 1] = into_request(f);
    assert_ok(complete_with(call, length, requests, NULL));
    ck_assert_int_eq(buffer, length);
    free(requests);
}

START_TEST(future_at_the_end_of_a_long_array_is_driven)
{
    static const int lengths[] = {2, 64, 65, 100, 200000};
    for (enum call call = TEST; call < CALL_COUNT; call++)
        for (size_t i = 0; call != WAIT && i < COUNT(lengths); i++)
            complete_long_array(call, lengths[i]);
}
END_TEST

enum stage { STARTING, WAITING, SENT };

static int await_sent(mfut_future *result, void *arg)
{
    (void)result;
    atomic_int *stage = arg;
    int expected = STARTING;
    atomic_compare_exchange_strong(stage, &expected, WAITING);
    return expected == SENT ? 0 : MFUT_ERR_PENDING;
}

/* A call of CALL_COUNT stands for mfut_wait. */
static void wait_beside_an_ordinary_receive(enum call call, atomic_int *stage)
{
    int buffer = UNTOUCHED;
    MPI_Request receive;
    MPI_Irecv(&buffer, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD, &receive);
    mfut_future *f = polled(await_sent, stage);
    if (call == CALL_COUNT) {
        assert_ok(finish(f));
    } else {
        MPI_Request request = into_request(f);
        assert_ok(complete_with(call, 1, &request, NULL));
    }
    wait_on(receive);
    ck_assert_int_eq(buffer, 1);
}

static void send_synchronously(atomic_int *stage)
{
    while (*stage != WAITING)
        sched_yield();
    MPI_Request send;
    MPI_Issend(&world_rank, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &send);
    complete_with(TEST, 1, &send, NULL);
    *stage = SENT;
}

/* The two ranks signal through shared memory, so that mfut has no MPI operation to test. */
START_TEST(waiting_for_a_local_future_lets_a_peers_synchronous_send_end)
{
    atomic_int *stages;
    MPI_Win window;
    MPI_Aint size = (CALL_COUNT + 1) * sizeof *stages;
    int unit;
    MPI_Win_allocate_shared(world_rank == 0 ? size : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                            (void *)&stages, &window);
    MPI_Win_shared_query(window, 0, &size, &unit, (void *)&stages);
    for (int call = 0; world_rank == 0 && call <= CALL_COUNT; call++)
        stages[call] = STARTING;
    meet();
    for (int call = 0; call <= CALL_COUNT; call++)
        if (world_rank == 0)
            wait_beside_an_ordinary_receive(call, &stages[call]);
        else if (world_rank == 1)
            send_synchronously(&stages[call]);
    meet();
    MPI_Win_free(&window);
}
END_TEST

enum { LAPS = 50 };

struct relay {
    int token, laps;
};

static int pass_token(mfut_future *parent, mfut_future *result, void *arg);

static int await_token(struct relay *relay, mfut_future **f)
{
    int code = mfut_irecv(&relay->token, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, f);
    return code ? code : mfut_chain(f, pass_token, relay);
}

static int pass_token(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    struct relay *relay = arg;
    bool last = ++relay->laps == LAPS;
    int next = relay->token + 1;
    if (!last || world_rank != 0)
        MPI_Send(&next, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD);
    if (last)
        return set_int(result, relay->token);
    mfut_future *lap;
    int code = await_token(relay, &lap);
    return code ? code : mfut_forward(result, &lap);
}

START_TEST(callbacks_start_round_after_round_under_one_wait)
{
    struct relay relay = {0};
    mfut_future *f;
    assert_ok(await_token(&relay, &f));
    if (world_rank == 0)
        send_int(1, right(), TAG);
    wait_on(request_for(f));
    assert_int(f, (LAPS - 1) * world_size + left() + 1);
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_call_runs_the_function_behind_a_receive, 0, CALL_COUNT);
    tcase_add_test(tests, future_at_the_end_of_a_long_array_is_driven);
    tcase_add_test(tests, waiting_for_a_local_future_lets_a_peers_synchronous_send_end);
    tcase_add_test(tests, callbacks_start_round_after_round_under_one_wait);
}
