/* Planted hangs on 4 ranks, for hangs.test. Each lasts until the file FOLDER/NAME-seen exists. A
 * second thread then does what the program forgot, and the job goes on to the next.
 *
 * usage: hangs FOLDER NAME... */
#include <mfut.h>
#ifndef WITHOUT_RPC
#include <mfut/rpc.h>
#endif

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank;
static char seen_path[PATH_MAX];
static MPI_Comm halo; /* has the ranks in reverse */

static MPI_Comm early; /* is made before mfut_init */

static void check(int code)
{
    if (code == 0)
        return;
    fprintf(stderr, "hangs: rank %d: %s\n", rank, mfut_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void compute_until_seen(void)
{
    while (access(seen_path, F_OK) != 0)
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
}

static pthread_t rescuer;
static void (*rescue)(void);

static void *rescue_once_seen(void *unused)
{
    compute_until_seen();
    rescue();
    return unused;
}

static void rescue_with(void (*function)(void))
{
    rescue = function;
    check(pthread_create(&rescuer, NULL, rescue_once_seen, NULL));
}

static void await_rescuer(void)
{
    if (rescue)
        pthread_join(rescuer, NULL);
    rescue = NULL;
}

static void send_to(int peer, int tag, MPI_Comm comm)
{
    MPI_Send(NULL, 0, MPI_INT, comm == halo ? 3 - peer : peer, tag, comm);
}

static void receive_from(int peer, int tag, MPI_Comm comm)
{
    MPI_Recv(NULL, 0, MPI_INT, comm == halo ? 3 - peer : peer, tag, comm, MPI_STATUS_IGNORE);
}

static void finish(mfut_future *f)
{
    check(mfut_wait(f));
    mfut_release(f);
}

static void send_tag_7_to_rank_0(void)
{
    send_to(0, 7, halo);
}

static void wrong_tag(void)
{
    if (rank == 0) {
        mfut_future *f;
        check(mfut_irecv(NULL, 0, MPI_INT, 3 - 1, 7, halo, &f));
        check(mfut_set_name(f, "left face"));
        finish(f);
        receive_from(1, 8, halo);
    } else if (rank == 1) {
        rescue_with(send_tag_7_to_rank_0);
        send_to(0, 8, halo);
    }
}

static void wrong_communicator(void)
{
    if (rank == 0) {
        receive_from(3, 7, halo);
        receive_from(3, 7, MPI_COMM_WORLD);
    } else if (rank == 3) {
        rescue_with(send_tag_7_to_rank_0);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 7, MPI_COMM_WORLD);
    }
}

/* The message is on a communicator that its receiver has not used since mfut_init. */
static void unused_communicator(void)
{
    if (rank == 0) {
        receive_from(1, 7, halo);
        receive_from(1, 7, early);
    } else if (rank == 1) {
        rescue_with(send_tag_7_to_rank_0);
        send_to(0, 7, early);
    }
}

/* With MPI's own requests, of which one ends. */
static void wrong_peer(void)
{
    if (rank == 0) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(NULL, 0, MPI_INT, 3 - 1, 7, halo, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_INT, 3 - 2, 7, halo, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    } else if (rank == 1) {
        send_to(0, 7, halo);
    } else if (rank == 2) {
        rescue_with(send_tag_7_to_rank_0);
        MPI_Ssend(NULL, 0, MPI_INT, 3 - 3, 7, halo);
    } else {
        receive_from(0, 1, halo);
        receive_from(2, 7, halo);
    }
    if (rank == 0)
        send_to(3, 1, halo);
}

/* The first request has ended, though its handle is still in the array. So rank 1's other message
 * is no near miss for it. */
static void inactive_request(void)
{
    if (rank == 0) {
        MPI_Request requests[2];
        MPI_Recv_init(NULL, 0, MPI_INT, 3 - 1, 7, halo, &requests[0]);
        MPI_Recv_init(NULL, 0, MPI_INT, 3 - 2, 7, halo, &requests[1]);
        MPI_Startall(2, requests);
        for (int i = 0; i < 2; i++)
            MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        receive_from(1, 8, halo);
    } else if (rank == 1) {
        send_to(0, 7, halo);
        send_to(0, 8, halo);
    } else if (rank == 2) {
        rescue_with(send_tag_7_to_rank_0);
    }
}

static void send_to_the_left(void)
{
    send_to((rank + 3) % 4, 0, MPI_COMM_WORLD);
}

static void cycle(void)
{
    if (rank == 0)
        rescue_with(send_to_the_left);
    receive_from((rank + 1) % 4, 0, MPI_COMM_WORLD);
    if (rank != 0)
        send_to_the_left();
}

static void reduce(void)
{
    MPI_Allreduce(MPI_IN_PLACE, &(int){1}, 1, MPI_INT, MPI_SUM, halo);
}

static void skipped_collective(void)
{
    if (rank == 2) {
        rescue_with(reduce);
        receive_from(0, 5, MPI_COMM_WORLD);
    } else {
        reduce();
    }
    if (rank == 0)
        send_to(2, 5, MPI_COMM_WORLD);
}

static mfut_future *promise;

static void set_promise(void)
{
    check(mfut_set_result(promise, NULL, 0));
}

static void unset_promise(void)
{
    if (rank != 1)
        return;
    mfut_future *inputs[2], *all;
    check(mfut_create(&inputs[0]));
    check(mfut_create(&promise));
    inputs[1] = promise;
    check(mfut_set_name(inputs[0], "mesh"));
    check(mfut_set_name(promise, "config"));
    check(mfut_collect_all(inputs, 2, &all));
    check(mfut_set_error(inputs[0], 28, "the disk is full"));
    rescue_with(set_promise);
    check(mfut_wait(all) != 28);
    await_rescuer();
    mfut_release(inputs[0]);
    mfut_release(promise);
    mfut_release(all);
}

static int launch(mfut_future *result, void *sends)
{
    mfut_future *f;
    check(sends ? mfut_isend(NULL, 0, MPI_INT, rank ^ 1, 3, MPI_COMM_WORLD, &f)
                : mfut_irecv(NULL, 0, MPI_INT, rank ^ 1, 3, MPI_COMM_WORLD, &f));
    check(mfut_set_from(result, f));
    mfut_release(f);
    return 0;
}

static void send_to_rank_1(void)
{
    send_to(1, 3, MPI_COMM_WORLD);
}

static void throttle(void)
{
    const mfut_throttle_options one = {.struct_size = sizeof one, .max_inflight = 1};
    mfut_throttle *t;
    if (rank > 1)
        return;
    check(mfut_throttle_create(&one, &t));
    check(mfut_throttle_submit(t, 0, launch, NULL, NULL));
    check(mfut_throttle_submit(t, 0, launch, t, NULL));
    if (rank == 0)
        rescue_with(send_to_rank_1);
    if (rank == 1) {
        mfut_future *drain;
        check(mfut_throttle_drain(t, &drain));
        finish(drain);
    }
    check(mfut_throttle_destroy(t));
    if (rank == 1)
        receive_from(0, 3, MPI_COMM_WORLD);
}

/* A correct program, though rank 2 has a message that it will take only later. */
static void slow(void)
{
    if (rank == 3) {
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_INT, 2, 2, MPI_COMM_WORLD, &request);
        compute_until_seen();
        send_to(2, 1, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        receive_from(3, 1, MPI_COMM_WORLD);
        receive_from(3, 2, MPI_COMM_WORLD);
    }
}

static int compute_and_send(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)result, (void)unused;
    compute_until_seen();
    send_tag_7_to_rank_0();
    return 0;
}

/* Rank 1's receive would drive progress, but for the callback that it is running. */
static void computing_callback(void)
{
    if (rank == 0) {
        receive_from(1, 7, halo);
        send_to(1, 8, halo);
    } else if (rank == 1) {
        mfut_future *f;
        check(mfut_after(0.01, &f));
        check(mfut_chain(&f, compute_and_send, NULL));
        receive_from(0, 8, halo);
        finish(f);
    }
}

#ifndef WITHOUT_RPC
static mfut_rpc *rpc;
static atomic_bool has_served;

static int solve(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call, (void)result, (void)unused;
    compute_until_seen();
    has_served = true;
    return 0;
}

static void start_rpc(void)
{
    has_served = false;
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_register(rpc, "solve", solve, NULL, NULL));
    check(mfut_rpc_start(rpc));
    MPI_Barrier(MPI_COMM_WORLD); /* so that no call is served in the start */
}

static void fence(void)
{
    mfut_future *f;
    check(mfut_rpc_fence(rpc, &f));
    finish(f);
}

static void skipped_fence(void)
{
    start_rpc();
    if (rank == 3)
        rescue_with(fence);
    else
        fence();
    MPI_Barrier(MPI_COMM_WORLD);
    await_rescuer();
    check(mfut_rpc_shutdown(rpc));
}

static void call_rank_1(void)
{
    mfut_future *reply;
    if (rank != 0)
        return;
    check(mfut_rpc_async(rpc, 1, "solve", NULL, NULL, &reply));
    finish(reply);
}

static void computing_handler(void)
{
    start_rpc();
    call_rank_1();
    check(mfut_rpc_shutdown(rpc));
}

static void computing_callee(void)
{
    start_rpc();
    call_rank_1();
    if (rank == 1)
        compute_until_seen();
    check(mfut_rpc_shutdown(rpc));
}

static void serve(void)
{
    while (!has_served)
        mfut_progress();
}

static void callee_in_barrier(void)
{
    start_rpc();
    call_rank_1();
    if (rank == 1)
        rescue_with(serve);
    MPI_Barrier(MPI_COMM_WORLD);
    await_rescuer();
    check(mfut_rpc_shutdown(rpc));
}
#endif

#define HANG(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
static const struct {
    const char *name;
    void (*run)(void);
} hangs[] = {
    HANG(wrong_tag),
    HANG(wrong_communicator),
    HANG(unused_communicator),
    HANG(wrong_peer),
    HANG(inactive_request),
    HANG(cycle),
    HANG(skipped_collective),
    HANG(unset_promise),
    HANG(throttle),
    HANG(slow),
    HANG(computing_callback),
#ifndef WITHOUT_RPC
    HANG(skipped_fence),
    HANG(computing_handler),
    HANG(computing_callee),
    HANG(callee_in_barrier),
#endif
};

static void run(const char *folder, const char *name, void (*hang)(void))
{
    char prefix[PATH_MAX];
    snprintf(prefix, sizeof prefix, "%s/%s", folder, name);
    snprintf(seen_path, sizeof seen_path, "%s/%s-seen", folder, name);
    setenv("MFUT_WATCHDOG_FILE", prefix, 1);
    check(mfut_init(NULL));
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &halo);
    MPI_Comm_set_name(halo, "halo");
    hang();
    MPI_Barrier(MPI_COMM_WORLD);
    await_rescuer();
    MPI_Comm_free(&halo);
    check(mfut_finalize());
}

int main(int argc, char *argv[])
{
    int level, ran = 0;
    setenv("MFUT_WATCHDOG_FILE", "off", 1); /* so that no later setenv moves the environment */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &early);
    MPI_Comm_set_name(early, "early");
    for (int i = 2; i < argc; i++)
        for (size_t j = 0; j < sizeof hangs / sizeof *hangs; j++)
            if (strcmp(argv[i], hangs[j].name) == 0) {
                run(argv[1], argv[i], hangs[j].run);
                ran++;
            }
    if (rank == 0)
        printf("hangs: %d ended\n", ran);
    MPI_Comm_free(&early);
    MPI_Finalize();
    return ran != argc - 2;
}
