/* What the wrappers add to the program's own MPI calls. */
#include "bench.h"

typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int receive_fn(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);

static void bounce(int items, send_fn *send, receive_fn *receive)
{
    int64_t ball = 0;
    for (int i = 0; i < 2 * items; i++)
        if (i % 2 == world_rank) {
            ball++;
            send(&ball, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD);
        } else {
            receive(&ball, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    check_answer(ball, 2L * items);
}

static void through_wrappers(int items)
{
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT))
        die("the program's calls are not bound");
    bounce(items, MPI_Send, MPI_Recv);
}

static void past_wrappers(int items)
{
    bounce(items, unbound.send, unbound.recv);
}

static void run_pingpong(const char *name, double target)
{
    run_row(&(struct row){name, 1000, through_wrappers, past_wrappers, "the same, unbound", target},
            NULL);
}

/* The receive is pending for the baseline too, but nothing tests it there. */
static void run_beside_receive(const char *name)
{
    int value;
    mfut_future *receive = NULL;
    check(mfut_irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    run_pingpong(name, 1.15);
    check(mfut_cancel(receive));
    check_answer(mfut_wait(receive), MFUT_ERR_CANCELLED);
    mfut_release(receive);
}

/* Long arrays: each call finds one request complete. Ours stand for promises, and the plain ones
 * are generalized requests too. */

enum { REQUESTS = 10000, CALLS = 20 };

typedef int some_fn(int, MPI_Request *, int *, int *, MPI_Status *);

static MPI_Request ours[REQUESTS], plain[REQUESTS];
static mfut_future *promises[REQUESTS];

static void start_ours(int i)
{
    check(mfut_create(&promises[i]));
    check(mfut_request(promises[i], 0, &ours[i]));
}

static void end_ours(int i)
{
    check(mfut_set_result(promises[i], NULL, 0));
    mfut_release(promises[i]);
}

static void start_plain(int i)
{
    MPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, &plain[i]);
}

static void end_plain(int i)
{
    MPI_Grequest_complete(plain[i]);
}

static void find_each(int calls, some_fn *some, MPI_Request requests[])
{
    static int indices[REQUESTS];
    static MPI_Status statuses[REQUESTS];
    for (int call = 0; call < calls; call++) {
        int i = call * (REQUESTS / calls), ended = 0;
        (requests == ours ? end_ours : end_plain)(i);
        some(REQUESTS, requests, &ended, indices, statuses);
        check_answer(ended, 1);
        check_answer(indices[0], i);
        (requests == ours ? start_ours : start_plain)(i);
    }
}

static void test_ours(int calls)
{
    find_each(calls, MPI_Testsome, ours);
}

static void test_plain(int calls)
{
    find_each(calls, unbound.testsome, plain);
}

static void wait_for_ours(int calls)
{
    find_each(calls, MPI_Waitsome, ours);
}

static void wait_for_plain(int calls)
{
    find_each(calls, unbound.waitsome, plain);
}

static void run_long_arrays(void)
{
    static const struct row rows[] = {{"MPI_Testsome over 10,000 of our requests", CALLS, test_ours,
                                       test_plain, "plain requests, unbound", 3},
                                      {"MPI_Waitsome over 10,000 of our requests", CALLS,
                                       wait_for_ours, wait_for_plain, "plain requests, unbound", 3},
                                      {0}};
    for (int i = 0; i < REQUESTS; i++) {
        start_ours(i);
        start_plain(i);
    }
    run_table(rows);
    for (int i = 0; i < REQUESTS; i++) {
        end_ours(i);
        end_plain(i);
        MPI_Wait(&ours[i], MPI_STATUS_IGNORE);
        MPI_Wait(&plain[i], MPI_STATUS_IGNORE);
    }
}

void run_wrappers(void)
{
    run_pingpong("plain ping-pong, nothing pending", 1.05);
    run_beside_receive("plain ping-pong, a receive pending");
    start_rpc();
    run_pingpong("plain ping-pong, an idle rpc", 1.05);
    stop_rpc();
    run_long_arrays();
}

static int do_nothing(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    return MFUT_SUCCESS;
}

/* The pool runs a task first, so that mfut has seen a second thread. */
void run_wrappers_with_threads(void)
{
    mfut_pool *pool = NULL;
    mfut_future *task = NULL;
    run_pingpong("plain ping-pong, MULTIPLE, nothing pending", 1.05);
    run_beside_receive("plain ping-pong, MULTIPLE, a receive pending");
    check(mfut_pool_create(1, &pool));
    check(mfut_submit(pool, do_nothing, NULL, &task));
    wait_and_release(&task, 1);
    run_pingpong("plain ping-pong, MULTIPLE, an idle pool", 1.05);
    check(mfut_pool_destroy(pool));
}
