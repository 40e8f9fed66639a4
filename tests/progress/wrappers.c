/* With the wrappers, calls that hold no request of mfut's drive futures too. */
#include "../bridge/peers.h"

#include <stdlib.h>
#include <unistd.h>

const struct plan plan = {
    .name = "wrappers", .ranks = "2", .levels = "single multiple", .own_init = true};

static void start(void)
{
    unsetenv("MFUT_PROGRESS");
    assert_ok(mfut_init(NULL));
    ck_assert_uint_eq(mfut_driven_by(),
                      MFUT_DRIVEN_BY_OWN_REQUESTS | MFUT_DRIVEN_BY_POINT_TO_POINT);
}

static void swap_ranks(void)
{
    int got = UNTOUCHED;
    assert_ok(MPI_Sendrecv(&world_rank, 1, MPI_INT, right(), TAG, &got, 1, MPI_INT, left(), TAG,
                           MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    ck_assert_int_eq(got, left());
    for (enum call call = 0; call < CALL_COUNT; call++) {
        MPI_Request request;
        MPI_Irecv(&got, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
        assert_ok(MPI_Send(&(int){(int)call}, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD));
        assert_ok(complete_with(call, 1, &request, NULL));
        ck_assert_int_eq(got, call);
    }
}

/* It comes first, so that mfut has never run. */
START_TEST(calls_go_through_before_init_with_nothing_pending_and_after_finalize)
{
    swap_ranks();
    ck_assert_uint_eq(mfut_driven_by(), 0);
    start();
    swap_ranks();
    assert_ok(mfut_finalize());
    swap_ranks();
    ck_assert_uint_eq(mfut_driven_by(), 0);
}
END_TEST

/* Ways to block until the peer acts, besides the eight wait and test calls. */
enum way {
    GET_STATUS = CALL_COUNT,
    RECV,
    PROBE,
    MPROBE,
    SENDRECV,
    REPLACE,
    REPLACE_NOTHING,
    SSEND,
    LARGE_SEND,
    WAY_COUNT
};

static void block_in(int way, int *buffer)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Status *none = MPI_STATUS_IGNORE;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message;
    MPI_Datatype empty;
    if (way <= GET_STATUS)
        MPI_Irecv(buffer, 1, MPI_INT, 1, TAG, world, &request);
    switch (way) {
    case GET_STATUS:
        for (int done = 0; !done;)
            MPI_Request_get_status(request, &done, none);
        PMPI_Wait(&request, none);
        break;
    case RECV:
        MPI_Recv(buffer, 1, MPI_INT, 1, TAG, world, none);
        break;
    case PROBE:
        MPI_Probe(1, TAG, world, none);
        PMPI_Recv(buffer, 1, MPI_INT, 1, TAG, world, none);
        break;
    case MPROBE:
        MPI_Mprobe(1, TAG, world, &message, none);
        MPI_Mrecv(buffer, 1, MPI_INT, &message, none);
        break;
    case SENDRECV:
        MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, TAG, buffer, 1, MPI_INT, 1, TAG, world, none);
        break;
    case REPLACE:
        MPI_Sendrecv_replace(buffer, 1, MPI_INT, 1, TAG, 1, TAG, world, none);
        break;
    case REPLACE_NOTHING:
        MPI_Type_contiguous(0, MPI_INT, &empty);
        MPI_Type_commit(&empty);
        MPI_Sendrecv_replace(buffer, 1, empty, 1, TAG, 1, TAG, world, none);
        MPI_Type_free(&empty);
        break;
    case SSEND:
        MPI_Ssend(buffer, 1, MPI_INT, 1, TAG, world);
        break;
    case LARGE_SEND:
        MPI_Send(buffer, LARGE, MPI_INT, 1, TAG, world);
        break;
    default:
        complete_with(way, 1, &request, NULL);
    }
}

static void let_go(int way, int *buffer)
{
    if (way < SSEND)
        PMPI_Send(buffer, way != REPLACE_NOTHING, MPI_INT, 0, TAG, MPI_COMM_WORLD);
    if (way >= REPLACE)
        PMPI_Recv(buffer, LARGE, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int say_go(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    (void)result;
    (void)unused;
    return MPI_Send(&world_rank, 1, MPI_INT, right(), GO_TAG, MPI_COMM_WORLD);
}

/* Its callback sends GO_TAG to the peer, after many passes. */
static mfut_future *go_later(void)
{
    static int polls;
    polls = 100;
    mfut_future *f = polled(count_down, &polls);
    assert_ok(mfut_chain(&f, say_go, NULL));
    return f;
}

START_TEST(a_blocked_call_runs_the_callback_that_its_peer_waits_for)
{
    int *buffer = new_sequence(world_rank, LARGE);
    start();
    if (world_rank == 0) {
        mfut_future *f = go_later();
        block_in(_i, buffer);
        if (_i == LARGE_SEND) /* Intel MPI buffers even this, and need not block */
            mfut_wait(f);
        assert_empty(f);
        ck_assert_int_eq(buffer[0], _i < REPLACE_NOTHING);
        mfut_release(f);
    } else {
        ck_assert_int_eq(receive_int(0, GO_TAG), 0);
        let_go(_i, buffer);
    }
    assert_ok(mfut_finalize());
    free(buffer);
}
END_TEST

enum { ROUNDS = 5 };

struct sum {
    int value, incoming;
};

static int swap_values(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    struct sum *sum = arg;
    mfut_future *messages[2] = {NULL, NULL}, *both = NULL;
    mfut_irecv(&sum->incoming, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &messages[0]);
    mfut_isend(&sum->value, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, &messages[1]);
    int code = mfut_collect_all(messages, 2, &both);
    release_all(messages, 2);
    return code ? code : mfut_forward(result, &both);
}

static int add_incoming(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    (void)result;
    struct sum *sum = arg;
    sum->value += sum->incoming;
    return MFUT_SUCCESS;
}

START_TEST(the_caller_of_a_chained_collective_may_block_in_mpi_recv)
{
    struct sum sum = {.value = world_rank};
    int peers_total = UNTOUCHED;
    start();
    mfut_future *f = ended_with(0);
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(mfut_chain(&f, swap_values, &sum));
        assert_ok(mfut_chain(&f, add_incoming, &sum));
    }
    MPI_Request request = into_request(f);
    if (world_rank == 0)
        MPI_Recv(&peers_total, 1, MPI_INT, 1, OTHER_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    wait_on(request);
    if (world_rank == 1)
        send_int(sum.value, 0, OTHER_TAG);
    else
        ck_assert_int_eq(peers_total, sum.value);
    ck_assert_int_eq(sum.value, 1 << (ROUNDS - 1));
    assert_ok(mfut_finalize());
}
END_TEST

struct rival {
    MPI_Comm comm;
    int value;
};

static int receive_and_say_go(mfut_future *result, void *arg)
{
    struct rival *rival = arg;
    mfut_future *f;
    int code = mfut_irecv(&rival->value, 1, MPI_INT, 1, TAG, rival->comm, &f);
    say_go(NULL, NULL, NULL);
    return code ? code : mfut_forward(result, &f);
}

/* The communicator has a handler of its own, as a library's often has. */
START_TEST(a_blocking_receive_matches_before_one_that_a_callback_posts_meanwhile)
{
    struct rival rival = {.value = UNTOUCHED};
    int value = UNTOUCHED;
    MPI_Comm_dup(MPI_COMM_WORLD, &rival.comm);
    MPI_Comm_set_errhandler(rival.comm, MPI_ERRORS_RETURN);
    start();
    if (world_rank == 0) {
        mfut_future *f = polled(receive_and_say_go, &rival);
        assert_ok(MPI_Recv(&value, 1, MPI_INT, 1, TAG, rival.comm, MPI_STATUS_IGNORE));
        assert_ok(finish(f));
        ck_assert_int_eq(value, 1);
        ck_assert_int_eq(rival.value, 2);
    } else {
        receive_int(0, GO_TAG);
        for (value = 1; value <= 2; value++)
            assert_ok(MPI_Send(&value, 1, MPI_INT, 0, TAG, rival.comm));
    }
    assert_ok(mfut_finalize());
    MPI_Comm_free(&rival.comm);
}
END_TEST

/* Rank 1 sends what is first in rank 0's array only after the collective write that is last in it.
 * MPICH moves such a write on only while it is tested. */
START_TEST(waitall_moves_on_a_file_request_far_down_its_array)
{
    enum { LENGTH = 50 };
    char path[] = "/tmp/mfut-test-XXXXXX";
    int value = UNTOUCHED, out[4] = {0};
    MPI_File file;
    MPI_Request requests[LENGTH];
    if (world_rank == 0)
        close(mkstemp(path));
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    assert_ok(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    start();
    mfut_future *pending = new_promise();
    for (int i = 0; i < LENGTH; i++)
        requests[i] = MPI_REQUEST_NULL;
    if (world_rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD, &requests[0]);
    assert_ok(MPI_File_iwrite_at_all(file, world_rank, out, 4, MPI_INT, &requests[LENGTH - 1]));
    assert_ok(complete_with(WAITALL, LENGTH, requests, NULL));
    if (world_rank == 1)
        send_int(1, 0, TAG);
    else
        ck_assert_int_eq(value, 1);
    mfut_release(pending);
    assert_ok(mfut_finalize());
    MPI_File_close(&file);
}
END_TEST

static int block_in_receive(mfut_future *result, void *buffer)
{
    (void)result;
    block_in(RECV, buffer);
    return MFUT_SUCCESS;
}

START_TEST(a_callback_that_blocks_in_mpi_drives_the_other_futures)
{
    int value = world_rank;
    start();
    if (world_rank == 0) {
        mfut_future *blocked = polled(block_in_receive, &value), *go = go_later();
        assert_ok(finish(blocked));
        assert_ok(finish(go));
    } else {
        receive_int(0, GO_TAG);
        let_go(RECV, &value);
    }
    ck_assert_int_eq(value, 1);
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(probes_go_through_with_nothing_pending)
{
    int value = UNTOUCHED;
    MPI_Status status = {0}; /* MPICH's probes leave the bit for "cancelled" as it was */
    MPI_Message message;
    start();
    send_int(world_rank, right(), TAG);
    assert_ok(MPI_Probe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &status));
    assert_status(status, left(), TAG, 1, MPI_INT);
    assert_ok(MPI_Mprobe(left(), TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
    assert_ok(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    ck_assert_int_eq(value, left());
    assert_ok(mfut_finalize());
}
END_TEST

#if MPI_VERSION >= 4
enum { RECV_C, SENDRECV_C, REPLACE_C, SSEND_C, SEND_C, LARGE_COUNT_WAYS };

static int block_in_large_count_form(int way, int *buffer)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Status *none = MPI_STATUS_IGNORE;
    switch (way) {
    case RECV_C:
        return MPI_Recv_c(buffer, LARGE, MPI_INT, 1, TAG, world, none);
    case SENDRECV_C:
        return MPI_Sendrecv_c(NULL, 0, MPI_INT, MPI_PROC_NULL, TAG, buffer, LARGE, MPI_INT, 1, TAG,
                              world, none);
    case REPLACE_C:
        return MPI_Sendrecv_replace_c(buffer, LARGE, MPI_INT, 1, TAG, 1, TAG, world, none);
    case SSEND_C:
        return MPI_Ssend_c(buffer, LARGE, MPI_INT, 1, TAG, world);
    default:
        return MPI_Send_c(buffer, LARGE, MPI_INT, 1, TAG, world);
    }
}

START_TEST(the_forms_for_large_counts_drive_futures_too)
{
    bool goes_to_first = _i <= REPLACE_C, comes_from_first = _i >= REPLACE_C;
    int *buffer = new_sequence(world_rank, LARGE);
    start();
    if (world_rank == 0) {
        mfut_future *f = go_later();
        assert_ok(block_in_large_count_form(_i, buffer));
        assert_ok(finish(f));
        ck_assert(is_sequence(buffer, goes_to_first, LARGE));
    } else {
        receive_int(0, GO_TAG);
        if (goes_to_first)
            PMPI_Send(buffer, LARGE, MPI_INT, 0, TAG, MPI_COMM_WORLD);
        if (comes_from_first)
            PMPI_Recv(buffer, LARGE, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        ck_assert(is_sequence(buffer, !comes_from_first, LARGE));
    }
    assert_ok(mfut_finalize());
    free(buffer);
}
END_TEST
#endif

void add_tests(TCase *tests)
{
    tcase_add_test(tests, calls_go_through_before_init_with_nothing_pending_and_after_finalize);
    tcase_add_loop_test(tests, a_blocked_call_runs_the_callback_that_its_peer_waits_for, 0,
                        WAY_COUNT);
    tcase_add_test(tests, the_caller_of_a_chained_collective_may_block_in_mpi_recv);
    tcase_add_test(tests, a_blocking_receive_matches_before_one_that_a_callback_posts_meanwhile);
    tcase_add_test(tests, waitall_moves_on_a_file_request_far_down_its_array);
    tcase_add_test(tests, a_callback_that_blocks_in_mpi_drives_the_other_futures);
    tcase_add_test(tests, probes_go_through_with_nothing_pending);
#if MPI_VERSION >= 4
    tcase_add_loop_test(tests, the_forms_for_large_counts_drive_futures_too, 0, LARGE_COUNT_WAYS);
#endif
}
