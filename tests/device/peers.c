/* Tensors between ranks: as messages, as results of remote calls and as values of references. Each
 * test runs on every backend that needs no GPU. */
#include "config.h"
#include "harness.h"

#include <mfut/device.h>
#include <mfut/rpc.h>
#include <semaphore.h>
#include <stdlib.h>

const struct plan plan = {.name = "device peers", .ranks = "2", .levels = USUAL_LEVELS};

static const char *const device_names[] = {
    "cpu",
#ifdef HAVE_OPENCL
    "opencl",
#endif
};

enum { DEVICES = sizeof device_names / sizeof *device_names };
enum { OWNER, PEER };
enum { DATA, SIGNAL };
enum { SMALL = 3, LARGE = 1 << 18, STALE = -1000000 };

static const DLDataType float32 = {kDLFloat, 32, 1};
static const int sizes[] = {SMALL, LARGE};

static mfut_device *device;
static float host[LARGE + 1];
static sem_t go_on;

static void use_device(int number)
{
    assert_ok(mfut_device_get(device_names[number], &device));
    ck_assert_int_eq(sem_init(&go_on, 0, 0), 0);
}

static float *sequence(int first, int count)
{
    for (int i = 0; i < count; i++)
        host[i] = (float)(first + i);
    return host;
}

static void assert_sequence(const float values[], int first, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i] != (float)(first + i))
            ck_abort_msg("element %d is %g, not %d", i, (double)values[i], first + i);
}

static void wait_and_release(mfut_future *f)
{
    assert_ok(mfut_wait(f));
    mfut_release(f);
}

static void assert_value_and_release(mfut_future *f, int first, int count)
{
    const void *data = NULL;
    size_t size = 0;
    assert_ok(mfut_wait(f));
    assert_ok(mfut_value(f, &data, &size));
    ck_assert_uint_eq(size, (size_t)count * sizeof(float));
    assert_sequence(data, first, count);
    mfut_release(f);
}

static void assert_failure_and_release(mfut_future *f, int code, const char *cause)
{
    assert_code(mfut_wait(f), code);
    assert_contains(mfut_error_message(f), cause);
    mfut_release(f);
}

static mfut_tensor *new_tensor(int first, int count)
{
    mfut_tensor *t = NULL;
    assert_ok(
        mfut_tensor_create(device, float32, 1, &(int64_t){count}, sequence(first, count), &t));
    return t;
}

static void assert_tensor(mfut_tensor *t, int first, int count)
{
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(t, &read));
    assert_value_and_release(read, first, count);
}

static mfut_stream *current_stream(void)
{
    mfut_stream *stream = NULL;
    assert_ok(mfut_stream_current(device, &stream));
    return stream;
}

static int block_on(void *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
    return 0;
}

static int break_down(void *unused)
{
    (void)unused;
    return mfut_backend_fail(MFUT_ERR_DEVICE, "the fuse blew");
}

static void let_go(void)
{
    ck_assert_int_eq(sem_post(&go_on), 0);
}

/* A tensor that a kernel on the current stream fills only after let_go. first is not negative. */
static mfut_tensor *held_tensor(int first, int count)
{
    mfut_tensor *input = new_tensor(first, count), *output = NULL;
    /* The output may get cached memory, which must not hold the answer from an earlier test. */
    mfut_future *idle = NULL;
    assert_ok(mfut_stream_future(current_stream(), &idle));
    wait_and_release(idle);
    assert_ok(mfut_device_empty_cache(device));
    mfut_tensor *stale = new_tensor(STALE, count);
    assert_tensor(stale, STALE, count);
    mfut_tensor_release(stale);

    assert_ok(mfut_stream_call(current_stream(), block_on, &go_on));
    assert_ok(mfut_tensor_op("relu", &input, 1, &output));
    mfut_tensor_release(input);
    return output;
}

static mfut_tensor *failed_tensor(void)
{
    mfut_tensor *t = new_tensor(0, SMALL);
    assert_ok(mfut_tensor_use(t, current_stream(), NULL));
    assert_ok(mfut_stream_call(current_stream(), break_down, NULL));
    return t;
}

/* Takes the failure from the stream and the device, so that no later test meets it. */
static void collect_failure(void)
{
    mfut_future *f = NULL;
    assert_ok(mfut_stream_future(current_stream(), &f));
    assert_failure_and_release(f, MFUT_ERR_DEVICE, "the fuse blew");
    assert_ok(mfut_device_drain(device, &f));
    assert_failure_and_release(f, MFUT_ERR_DEVICE, "the fuse blew");
}

static mfut_future *send_and_release(mfut_tensor *t)
{
    mfut_future *sent = NULL;
    assert_ok(mfut_tensor_isend(t, PEER, DATA, MPI_COMM_WORLD, &sent));
    mfut_tensor_release(t);
    return sent;
}

static void assert_plain_receive(int first, int count)
{
    MPI_Status status;
    int received = 0;
    MPI_Recv(sequence(STALE, count), count + 1, MPI_FLOAT, OWNER, DATA, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_FLOAT, &received);
    ck_assert_int_eq(received, count);
    assert_sequence(host, first, count);
}

/* A barrier that drives progress. */
static void meet(void)
{
    mfut_future *sent = NULL, *received = NULL;
    assert_ok(mfut_irecv(NULL, 0, MPI_BYTE, 1 - world_rank, SIGNAL, MPI_COMM_WORLD, &received));
    assert_ok(mfut_isend(NULL, 0, MPI_BYTE, 1 - world_rank, SIGNAL, MPI_COMM_WORLD, &sent));
    wait_and_release(sent);
    wait_and_release(received);
}

static void assert_no_message(void)
{
    int found = 0;
    MPI_Iprobe(OWNER, DATA, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    ck_assert(!found);
}

START_TEST(plain_receive_takes_a_tensor_once_it_is_written)
{
    use_device(_i);
    for (int i = 0; i < 2; i++) {
        if (world_rank == OWNER) {
            mfut_future *sent = send_and_release(held_tensor(10, sizes[i]));
            meet();
            meet();
            bool early = mfut_done(sent);
            let_go();
            ck_assert(!early);
            wait_and_release(sent);
        } else {
            meet();
            assert_no_message();
            meet();
            assert_plain_receive(10, sizes[i]);
        }
    }
}
END_TEST

START_TEST(sends_from_one_stream_keep_their_order)
{
    enum { SENDS = 8 };
    mfut_future *sent[SENDS];
    use_device(_i);
    if (world_rank == PEER) {
        for (int i = 0; i < SENDS; i++)
            assert_plain_receive(i, i % 3 ? SMALL : LARGE);
        return;
    }
    mfut_tensor *tensors[SENDS];
    for (int i = 1; i < SENDS; i++)
        tensors[i] = new_tensor(i, i % 3 ? SMALL : LARGE);
    tensors[0] = held_tensor(0, LARGE);
    for (int i = 0; i < SENDS; i++)
        sent[i] = send_and_release(tensors[i]);
    let_go();
    for (int i = 0; i < SENDS; i++)
        wait_and_release(sent[i]);
}
END_TEST

START_TEST(receive_takes_a_plain_message_and_gives_its_status)
{
    use_device(_i);
    for (int i = 0; i < 2; i++) {
        if (world_rank == OWNER) {
            MPI_Send(sequence(20, sizes[i]), sizes[i], MPI_FLOAT, PEER, 7 + i, MPI_COMM_WORLD);
            continue;
        }
        mfut_tensor *t = new_tensor(STALE, sizes[i]);
        mfut_future *received = NULL;
        MPI_Status status;
        int count = 0;
        assert_ok(mfut_tensor_irecv(t, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &received));
        assert_ok(mfut_wait(received));
        assert_ok(mfut_mpi_status(received, &status));
        MPI_Get_count(&status, MPI_FLOAT, &count);
        ck_assert_int_eq(status.MPI_SOURCE, OWNER);
        ck_assert_int_eq(status.MPI_TAG, 7 + i);
        ck_assert_int_eq(count, sizes[i]);
        assert_tensor(t, 20, sizes[i]);
        mfut_release(received);
        mfut_tensor_release(t);
    }
}
END_TEST

START_TEST(receive_ends_only_when_the_elements_are_on_the_device)
{
    use_device(_i);
    if (world_rank == OWNER) {
        MPI_Ssend(sequence(30, SMALL), SMALL, MPI_FLOAT, PEER, DATA, MPI_COMM_WORLD);
        meet();
        return;
    }
    mfut_tensor *t = held_tensor(0, SMALL);
    mfut_future *received = NULL;
    assert_ok(mfut_tensor_irecv(t, OWNER, DATA, MPI_COMM_WORLD, &received));
    meet();
    assert_ok(mfut_progress());
    bool early = mfut_done(received);
    let_go();
    ck_assert(!early);
    wait_and_release(received);
    assert_tensor(t, 30, SMALL);
    mfut_tensor_release(t);
}
END_TEST

START_TEST(short_message_fails_the_receive)
{
    use_device(_i);
    if (world_rank == OWNER) {
        wait_and_release(send_and_release(new_tensor(40, SMALL - 1)));
        return;
    }
    mfut_tensor *t = new_tensor(0, SMALL);
    mfut_future *received = NULL;
    assert_ok(mfut_tensor_irecv(t, OWNER, DATA, MPI_COMM_WORLD, &received));
    assert_failure_and_release(received, MFUT_ERR_TYPE, "shorter");
    mfut_tensor_release(t);
}
END_TEST

START_TEST(cancelled_receive_leaves_the_tensor_and_the_next_message)
{
    use_device(_i);
    if (world_rank == OWNER) {
        meet();
        wait_and_release(send_and_release(new_tensor(50, SMALL)));
        return;
    }
    mfut_tensor *t = new_tensor(0, SMALL);
    mfut_future *received = NULL;
    assert_ok(mfut_tensor_irecv(t, OWNER, DATA, MPI_COMM_WORLD, &received));
    assert_ok(mfut_cancel(received));
    assert_code(mfut_wait(received), MFUT_ERR_CANCELLED);
    mfut_release(received);
    meet();
    assert_plain_receive(50, SMALL);
    assert_tensor(t, 0, SMALL);
    mfut_tensor_release(t);
}
END_TEST

START_TEST(failed_work_sends_an_empty_message)
{
    use_device(_i);
    if (world_rank == PEER) {
        assert_plain_receive(0, 0);
        assert_plain_receive(60, SMALL);
        return;
    }
    assert_failure_and_release(send_and_release(failed_tensor()), MFUT_ERR_DEVICE, "the fuse blew");
    collect_failure();
    wait_and_release(send_and_release(new_tensor(60, SMALL)));
}
END_TEST

START_TEST(null_process_takes_and_gives_nothing)
{
    mfut_future *f = NULL;
    use_device(_i);
    mfut_tensor *t = new_tensor(70, SMALL);
    assert_ok(mfut_tensor_isend(t, MPI_PROC_NULL, DATA, MPI_COMM_WORLD, &f));
    wait_and_release(f);
    assert_ok(mfut_tensor_irecv(t, MPI_PROC_NULL, DATA, MPI_COMM_WORLD, &f));
    wait_and_release(f);
    assert_tensor(t, 70, SMALL);
    mfut_tensor_release(t);
}
END_TEST

START_TEST(misuse_gives_a_code_and_its_cause)
{
    mfut_future *f = NULL;
    MPI_Comm comm;
    use_device(_i);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert_fails(mfut_tensor_isend(NULL, PEER, DATA, comm, &f), MFUT_ERR_ARG, "tensor");
    assert_fails(mfut_tensor_irecv(NULL, PEER, DATA, comm, &f), MFUT_ERR_ARG, "tensor");

    mfut_tensor *t = new_tensor(0, SMALL);
    assert_fails(mfut_tensor_irecv(t, world_size, DATA, comm, &f), MFUT_ERR_MPI, "rank");
    ck_assert_ptr_null(f);
    assert_fails(mfut_tensor_isend(t, world_size, DATA, comm, &f), MFUT_ERR_MPI, "rank");
    mfut_tensor_release(t);
    MPI_Comm_free(&comm);
}
END_TEST

/* What the owner's handler answers with. It is set before the ranks meet. */
static mfut_tensor *answer[2];
static size_t answer_count;

static int give_answer(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    return mfut_set_tensors(result, answer, answer_count);
}

static int do_nothing(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    return mfut_set_result(result, NULL, 0);
}

static int share(const mfut_rpc_call *call, mfut_future *result, void *rref)
{
    (void)call;
    return mfut_rpc_set_result(result, &(mfut_rpc_message){.rrefs = rref, .rref_count = 1});
}

static mfut_rpc *start_rpc(void)
{
    mfut_rpc *rpc = NULL;
    assert_ok(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    assert_ok(mfut_rpc_register(rpc, "answer", give_answer, NULL, NULL));
    assert_ok(mfut_rpc_register(rpc, "nothing", do_nothing, NULL, NULL));
    assert_ok(mfut_rpc_start(rpc));
    return rpc;
}

static void stop_rpc(mfut_rpc *rpc)
{
    assert_ok(mfut_rpc_shutdown(rpc));
    while (answer_count)
        mfut_tensor_release(answer[--answer_count]);
}

/* On the peer, asks for the answer both ways: as a reply, and through a reference. */
static void ask(mfut_rpc *rpc, mfut_future **reply, mfut_future **fetched)
{
    mfut_rref *rref = NULL;
    assert_ok(mfut_rpc_async(rpc, OWNER, "answer", NULL, NULL, reply));
    assert_ok(mfut_rpc_remote(rpc, OWNER, "answer", NULL, NULL, &rref));
    assert_ok(mfut_rref_to_here(rref, fetched));
    mfut_rref_release(rref);
}

/* A round trip behind the earlier calls, so that an answer which did not wait is here by now. */
static void ping(mfut_rpc *rpc)
{
    assert_ok(mfut_rpc_sync(rpc, OWNER, "nothing", NULL, NULL, NULL));
}

START_TEST(caller_gets_the_bytes_of_a_tensor_once_it_is_written)
{
    use_device(_i);
    for (int i = 0; i < 2; i++) {
        mfut_rpc *rpc = start_rpc();
        if (world_rank == OWNER)
            answer[answer_count++] = held_tensor(80, sizes[i]);
        meet();
        if (world_rank == OWNER) {
            meet();
            let_go();
        } else {
            mfut_future *reply = NULL, *fetched = NULL;
            ask(rpc, &reply, &fetched);
            ping(rpc);
            bool early = mfut_done(reply) || mfut_done(fetched);
            meet();
            ck_assert(!early);
            assert_value_and_release(reply, 80, sizes[i]);
            assert_value_and_release(fetched, 80, sizes[i]);
        }
        stop_rpc(rpc);
    }
}
END_TEST

static void assert_peer_gets_failure(mfut_rpc *rpc, int code, const char *cause)
{
    meet();
    if (world_rank == PEER) {
        mfut_future *reply = NULL, *fetched = NULL;
        ask(rpc, &reply, &fetched);
        assert_failure_and_release(reply, code, cause);
        assert_failure_and_release(fetched, code, cause);
    }
    stop_rpc(rpc);
}

START_TEST(two_tensors_cannot_travel)
{
    use_device(_i);
    mfut_rpc *rpc = start_rpc();
    while (world_rank == OWNER && answer_count < 2)
        answer[answer_count++] = new_tensor(0, SMALL);
    assert_peer_gets_failure(rpc, MFUT_ERR_TYPE, "one tensor");
}
END_TEST

START_TEST(failed_kernel_reaches_the_caller)
{
    use_device(_i);
    mfut_rpc *rpc = start_rpc();
    if (world_rank == OWNER)
        answer[answer_count++] = failed_tensor();
    assert_peer_gets_failure(rpc, MFUT_ERR_DEVICE, "the fuse blew");
    if (world_rank == OWNER)
        collect_failure();
}
END_TEST

/* The bystander is held until all three consumers are through, so a wait for the whole device would
 * never end. */
static void write_slowly_for_three_consumers(mfut_rpc *rpc)
{
    static sem_t consumed;
    static mfut_rref *rref;
    mfut_stream *bystander = NULL, *writer = NULL, *reader = NULL, *usual = NULL;
    mfut_future *value = NULL, *read = NULL, *stood_by = NULL;
    mfut_tensor *copy = NULL;
    ck_assert_int_eq(sem_init(&consumed, 0, 0), 0);
    assert_ok(mfut_stream_create(device, &bystander));
    assert_ok(mfut_stream_create(device, &writer));
    assert_ok(mfut_stream_create(device, &reader));
    assert_ok(mfut_stream_call(bystander, block_on, &consumed));
    assert_ok(mfut_stream_future(bystander, &stood_by));

    assert_ok(mfut_stream_set_current(writer, &usual));
    mfut_tensor *t = held_tensor(90, LARGE);
    assert_ok(mfut_create(&value));
    assert_ok(mfut_set_tensors(value, &t, 1));
    assert_ok(mfut_rref_create(rpc, value, &rref));
    assert_ok(mfut_rpc_register(rpc, "share", share, &rref, NULL));

    assert_ok(mfut_stream_set_current(reader, NULL));
    assert_ok(mfut_tensor_op("relu", &t, 1, &copy));
    assert_ok(mfut_tensor_read(copy, &read));
    assert_ok(mfut_stream_set_current(usual, NULL));
    mfut_future *sent = send_and_release(t);

    meet();
    meet(); /* the peer's fetch is under way */
    bool early = mfut_done(read) || mfut_done(sent);
    let_go();
    assert_value_and_release(read, 90, LARGE);
    wait_and_release(sent);
    meet();
    early = early || mfut_done(stood_by);
    ck_assert_int_eq(sem_post(&consumed), 0);
    ck_assert(!early);

    wait_and_release(stood_by);
    mfut_release(value);
    mfut_rref_release(rref);
    mfut_tensor_release(copy);
    mfut_stream_release(bystander);
    mfut_stream_release(writer);
    mfut_stream_release(reader);
}

START_TEST(send_fetch_and_stream_see_a_slow_write_without_waiting_for_the_device)
{
    use_device(_i);
    mfut_rpc *rpc = start_rpc();
    if (world_rank == OWNER) {
        write_slowly_for_three_consumers(rpc);
    } else {
        mfut_future *reply = NULL, *fetched = NULL;
        mfut_rpc_message shared;
        meet();
        assert_ok(mfut_rpc_sync(rpc, OWNER, "share", NULL, NULL, &reply));
        assert_ok(mfut_rpc_result(reply, &shared));
        assert_ok(mfut_rref_to_here(shared.rrefs[0], &fetched));
        ping(rpc);
        bool early = mfut_done(fetched);
        meet();
        ck_assert(!early);
        assert_value_and_release(fetched, 90, LARGE);
        assert_plain_receive(90, LARGE);
        mfut_release(reply);
        meet();
    }
    stop_rpc(rpc);
}
END_TEST

void add_tests(TCase *tests)
{
    const TTest *const all[] = {
        plain_receive_takes_a_tensor_once_it_is_written,
        sends_from_one_stream_keep_their_order,
        receive_takes_a_plain_message_and_gives_its_status,
        receive_ends_only_when_the_elements_are_on_the_device,
        short_message_fails_the_receive,
        cancelled_receive_leaves_the_tensor_and_the_next_message,
        failed_work_sends_an_empty_message,
        null_process_takes_and_gives_nothing,
        misuse_gives_a_code_and_its_cause,
        caller_gets_the_bytes_of_a_tensor_once_it_is_written,
        two_tensors_cannot_travel,
        failed_kernel_reaches_the_caller,
        send_fetch_and_stream_see_a_slow_write_without_waiting_for_the_device,
    };
    for (size_t i = 0; i < sizeof all / sizeof(const TTest *); i++)
        tcase_add_loop_test(tests, all[i], 0, DEVICES);
}
