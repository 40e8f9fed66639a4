/* Remote calls from rank 0 to rank 1, against the same bytes as plain messages. */
#include "bench.h"

#include <mfut/rpc.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE = 1 << 20 };

static mfut_rpc *rpc;
static mfut_future *served; /* on rank 1: set when rank 0 has finished a sample */
static unsigned char *large_out, *large_in;

static int add_one(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    int64_t number = *(const int64_t *)call->args->data + 1;
    return mfut_set_result(result, &number, sizeof number);
}

static int lend_back(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_result_owned(result, (void *)call->args->data, call->args->size, NULL);
}

static int stop(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)result;
    (void)unused;
    return mfut_set_result(served, NULL, 0);
}

void start_rpc(void)
{
    large_out = malloc(LARGE);
    large_in = malloc(LARGE);
    if (!large_out || !large_in)
        die("out of memory");
    memset(large_out, 1, LARGE);
    memset(large_in, 2, LARGE);
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_register(rpc, "add_one", add_one, NULL, NULL));
    check(mfut_rpc_register(rpc, "lend_back", lend_back, NULL, NULL));
    check(mfut_rpc_register(rpc, "stop", stop, NULL, NULL));
    check(mfut_rpc_start(rpc));
}

void stop_rpc(void)
{
    check(mfut_rpc_shutdown(rpc));
    free(large_out);
    free(large_in);
}

/* On rank 1, serves a whole sample and gives true. */
static bool serves(void)
{
    if (world_rank == 0)
        return false;
    check(mfut_create(&served));
    check(mfut_wait(served));
    mfut_release(served);
    return true;
}

static void end_sample(void)
{
    check(mfut_rpc_sync(rpc, 1, "stop", NULL, NULL, NULL));
}

static void check_and_release(mfut_future *reply, int64_t expected)
{
    int64_t number = 0;
    check(mfut_get(reply, &number, sizeof number));
    check_answer(number, expected);
    mfut_release(reply);
}

void call_in_windows(int calls, int window, uint64_t flags)
{
    const mfut_rpc_call_options options = {.struct_size = sizeof options, .flags = flags};
    static mfut_future *replies[MOST_AT_ONCE];
    if (serves())
        return;
    for (int64_t first = 0; first < calls; first += window) {
        for (int i = 0; i < window; i++) {
            int64_t number = first + i;
            check(mfut_rpc_async(rpc, 1, "add_one",
                                 &(mfut_rpc_message){&number, sizeof number, NULL, 0},
                                 flags && i < window - 1 ? &options : NULL, &replies[i]));
        }
        for (int i = 0; i < window; i++)
            check_and_release(replies[i], first + i + 1);
    }
    end_sample();
}

static void call_one_by_one(int calls)
{
    call_in_windows(calls, 1, 0);
}

static void call_many(int calls)
{
    call_in_windows(calls, WINDOW, 0);
}

static void call_many_with_more(int calls)
{
    call_in_windows(calls, WINDOW, MFUT_RPC_MORE);
}

static void send_many(int messages)
{
    int64_t out[WINDOW];
    int64_t in[WINDOW];
    MPI_Request requests[2 * WINDOW];
    for (int64_t first = 0; first < messages; first += WINDOW) {
        for (int i = 0; i < WINDOW; i++)
            MPI_Irecv(&in[i], 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, &requests[i]);
        for (int i = 0; i < WINDOW; i++) {
            if (world_rank == 1)
                unbound.wait(&requests[i], MPI_STATUS_IGNORE);
            out[i] = world_rank == 1 ? in[i] + 1 : first + i;
            MPI_Isend(&out[i], 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD,
                      &requests[WINDOW + i]);
        }
        unbound.waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < WINDOW; i++)
            check_answer(in[i], first + i + 1 - world_rank);
    }
}

static void lend_large(int calls)
{
    const mfut_rpc_call_options options = {.struct_size = sizeof options, .flags = MFUT_RPC_BORROW};
    if (serves())
        return;
    for (int i = 0; i < calls; i++) {
        mfut_future *reply = NULL;
        mfut_rpc_message back;
        large_out[LARGE - 1] = (unsigned char)i;
        check(mfut_rpc_sync(rpc, 1, "lend_back", &(mfut_rpc_message){large_out, LARGE, NULL, 0},
                            &options, &reply));
        check(mfut_rpc_result(reply, &back));
        check_answer(((const unsigned char *)back.data)[LARGE - 1], (unsigned char)i);
        mfut_release(reply);
    }
    end_sample();
}

static void send_large(int round_trips)
{
    for (int i = 0; i < round_trips; i++) {
        large_out[LARGE - 1] = (unsigned char)i;
        if (world_rank == 0)
            unbound.send(large_out, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        unbound.recv(large_in, LARGE, MPI_BYTE, 1 - world_rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        if (world_rank == 1)
            unbound.send(large_in, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        check_answer(large_in[LARGE - 1], (unsigned char)i);
    }
}

static void make_fetch_release(int cycles)
{
    if (serves())
        return;
    for (int64_t i = 0; i < cycles; i++) {
        mfut_rref *rref = NULL;
        mfut_future *value = NULL;
        check(mfut_rpc_remote(rpc, 1, "add_one", &(mfut_rpc_message){&i, sizeof i, NULL, 0}, NULL,
                              &rref));
        check(mfut_rref_to_here(rref, &value));
        check_and_release(value, i + 1);
        mfut_rref_release(rref);
    }
    end_sample();
}

const struct row rpc_rows[] = {
    [ONE_CALL_ROW] = {"8-byte remote call", 1000, call_one_by_one, plain_pingpong,
                      "MPI_Irecv, MPI_Send, MPI_Wait", 1.0},
    [MANY_CALLS_ROW] = {"remote call, 64 in flight", 64 * WINDOW, call_many, send_many,
                        "64 sends and 64 replies", 0.8},
    {"remote call, 64 with MFUT_RPC_MORE", 64 * WINDOW, call_many_with_more, send_many,
     "64 sends and 64 replies", 0.6},
    {"remote call, 1 MiB lent, 1 MiB back", 8, lend_large, send_large, "a 1 MiB ping-pong", 1.1},
    {"remote, fetch and release", 500, make_fetch_release, plain_pingpong,
     "MPI_Irecv, MPI_Send, MPI_Wait", NO_TARGET},
    {0},
};

void run_calls_without_shared_memory(void)
{
    static const struct row rows[] = {{"8-byte remote call, MFUT_RPC_SHM=off", 1000,
                                       call_one_by_one, plain_pingpong,
                                       "MPI_Irecv, MPI_Send, MPI_Wait", 1.7},
                                      {"remote call, 64 in flight, MFUT_RPC_SHM=off", 64 * WINDOW,
                                       call_many, send_many, "64 sends and 64 replies", NO_TARGET},
                                      {0}};
    setenv("MFUT_RPC_SHM", "off", true);
    start_rpc();
    run_table(rows);
    stop_rpc();
}
