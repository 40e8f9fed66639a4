/* Operations that MPI fails or refuses, under each kind of error handler, and on communicators
 * that are freed meanwhile. The global handlers are fatal unless a test says otherwise. */
#include "peers.h"

#include <dlfcn.h>
#include <stdlib.h>

const struct plan plan = {"handlers", "2", USUAL_LEVELS, false};

WATCHES_PMPI_CALLS()

enum handler { RETURNING, USER_DEFINED, HANDLER_COUNT };

static atomic_int handler_calls;
static _Atomic(MPI_Comm) handled_on;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    (void)code;
    handled_on = *comm;
    handler_calls++;
}

static void set_handler(MPI_Comm comm, enum handler kind)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, kind == USER_DEFINED ? handler : MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
}

static void set_global_handler(enum handler kind)
{
    set_handler(MPI_COMM_WORLD, kind);
    set_handler(MPI_COMM_SELF, kind);
}

static void reset_handlers(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    handler_calls = 0;
    handled_on = MPI_COMM_NULL;
}

static MPI_Comm duplicate_world(enum handler kind)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    set_handler(comm, kind);
    return comm;
}

static void send_four_ints(MPI_Comm comm)
{
    static const int values[] = {1, 2, 3, 4};
    assert_ok(MPI_Send(values, 4, MPI_INT, right(), TAG, comm));
}

/* Releases f. */
static void assert_truncated(mfut_future *f)
{
    int class;
    assert_code(mfut_wait(f), MFUT_ERR_MPI);
    MPI_Status status = status_of(f);
    MPI_Error_class(status.MPI_ERROR, &class);
    ck_assert_int_eq(class, MPI_ERR_TRUNCATE);
    mfut_release(f);
}

static void assert_handled_once_on(MPI_Comm comm, enum handler kind)
{
    ck_assert_int_eq(handler_calls, kind == USER_DEFINED);
    ck_assert(kind != USER_DEFINED || handled_on == comm);
}

START_TEST(truncated_receive_meets_the_handler_of_its_communicator)
{
    MPI_Comm comm = duplicate_world(_i);
    int buffer;
    mfut_future *f;
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, left(), TAG, comm, &f));
    send_four_ints(comm);
    assert_truncated(f);
    assert_handled_once_on(comm, _i);

    MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER); /* the handler is still in place */
    ck_assert_int_eq(handler_calls, _i == USER_DEFINED ? 2 : 0);
    MPI_Comm_free(&comm);
}
END_TEST

START_TEST(receive_that_truncates_a_waiting_message_meets_that_handler_too)
{
    MPI_Comm comm = duplicate_world(_i);
    int buffer;
    mfut_future *f;
    send_four_ints(comm);
    MPI_Probe(left(), TAG, comm, MPI_STATUS_IGNORE);
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, left(), TAG, comm, &f));
    assert_truncated(f);
    assert_handled_once_on(comm, _i);
    MPI_Comm_free(&comm);
}
END_TEST

START_TEST(operations_succeed_and_cancel_under_any_handler)
{
    MPI_Comm comm = duplicate_world(_i);
    int *out = new_sequence(0, LARGE);
    int *in = new_sequence(1, LARGE);
    int unused;
    mfut_future *send, *receive, *idle;
    assert_ok(mfut_irecv(&unused, 1, MPI_INT, left(), OTHER_TAG, comm, &idle));
    assert_ok(mfut_irecv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, TAG, comm, &receive));
    assert_ok(mfut_isend(out, LARGE, MPI_INT, right(), TAG, comm, &send));
    MPI_Comm_free(&comm);
    assert_ok(finish(send));
    assert_status(wait_on(into_request(receive)), left(), TAG, LARGE, MPI_INT);
    ck_assert(is_sequence(in, 0, LARGE));
    mfut_cancel(idle);
    assert_code(finish(idle), MFUT_ERR_CANCELLED);
    ck_assert_int_eq(handler_calls, 0);
    free(in);
    free(out);
}
END_TEST

START_TEST(receive_keeps_the_handler_of_a_freed_communicator)
{
    MPI_Comm comm = duplicate_world(_i);
    int buffer;
    mfut_future *f = NULL;
    if (world_rank == 0) {
        assert_ok(mfut_irecv(&buffer, 1, MPI_INT, left(), TAG, comm, &f));
        MPI_Comm_free(&comm);
    }
    meet();
    if (world_rank == 0) {
        assert_truncated(f);
        ck_assert_int_eq(handler_calls, _i == USER_DEFINED);
    } else {
        send_four_ints(comm);
        MPI_Comm_free(&comm);
    }
}
END_TEST

START_TEST(request_of_the_program_fails_its_future_under_any_global_handler)
{
    int buffer;
    MPI_Request request;
    set_global_handler(_i);
    MPI_Irecv(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
    mfut_future *f = taken_over(&request, 0);
    send_four_ints(MPI_COMM_WORLD);
    assert_truncated(f);
    ck_assert_int_eq(handler_calls, _i == USER_DEFINED);
}
END_TEST

START_TEST(request_of_the_program_fails_where_only_its_communicator_has_a_user_handler)
{
    int buffer;
    MPI_Request request;
    set_global_handler(RETURNING);
    MPI_Comm comm = duplicate_world(USER_DEFINED);
    MPI_Irecv(&buffer, 1, MPI_INT, left(), TAG, comm, &request);
    mfut_future *f = taken_over(&request, 0);
    send_four_ints(comm);
    assert_truncated(f);
    MPI_Comm_free(&comm);
}
END_TEST

START_TEST(failed_round_leaves_the_persistent_request_usable)
{
    int buffer;
    MPI_Request request;
    mfut_future *f;
    set_global_handler(_i);
    MPI_Recv_init(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
    assert_ok(mfut_start(&request, 0, &f));
    send_four_ints(MPI_COMM_WORLD);
    assert_truncated(f);
    assert_ok(mfut_start(&request, 0, &f));
    send_int(5, right(), TAG);
    assert_status(wait_on(into_request(f)), left(), TAG, 1, MPI_INT);
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
    ck_assert_int_eq(handler_calls, 0);
#else
    ck_assert_int_eq(handler_calls, _i == USER_DEFINED);
#endif
    MPI_Request_free(&request);
}
END_TEST

#if MPI_VERSION >= 4
START_TEST(persistent_collective_succeeds_under_any_global_handler)
{
    int term, sum;
    MPI_Request request;
    set_global_handler(_i);
    MPI_Allreduce_init(&term, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (term = 1; term <= 3; term++) {
        mfut_future *f;
        assert_ok(mfut_start(&request, 0, &f));
        assert_ok(finish(f));
        ck_assert_int_eq(sum, (long)term * world_size);
    }
    MPI_Request_free(&request);
}
END_TEST
#endif

START_TEST(refused_calls_meet_the_handler_of_their_communicator)
{
    MPI_Comm comm = duplicate_world(_i);
    int buffer = 0;
    assert_code(mfut_isend(&buffer, 1, MPI_INT, world_size, TAG, comm, NULL), MFUT_ERR_MPI);
    assert_code(mfut_irecv(&buffer, 1, MPI_INT, world_size, TAG, comm, NULL), MFUT_ERR_MPI);
    assert_code(mfut_probe_recv(world_size, TAG, comm, NULL), MFUT_ERR_MPI);
    ck_assert_int_eq(handler_calls, _i == USER_DEFINED ? 3 : 0);
    ck_assert_uint_eq(live_futures(), 0);
    MPI_Comm_free(&comm);
}
END_TEST

START_TEST(refused_start_fails_the_call_under_any_global_handler)
{
    int buffer;
    MPI_Request request;
    mfut_future *first;
    set_global_handler(_i);
    MPI_Recv_init(&buffer, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
    assert_ok(mfut_start(&request, MFUT_CANCELLABLE, &first));
    assert_fails(mfut_start(&request, 0, NULL), MFUT_ERR_MPI, "equest");
    ck_assert_int_eq(handler_calls, _i == USER_DEFINED);
    mfut_cancel(first);
    assert_code(finish(first), MFUT_ERR_CANCELLED);
    MPI_Request_free(&request);
}
END_TEST

static atomic_bool refuses_match;

/* Has MPI itself refuse the call, by giving it a rank that does not exist. */
int PMPI_Improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                 MPI_Status *status)
{
    typedef int improbe_fn(int, int, MPI_Comm, int *, MPI_Message *, MPI_Status *);
    improbe_fn *next = (improbe_fn *)dlsym(RTLD_NEXT, "PMPI_Improbe");
    return next(atomic_exchange(&refuses_match, false) ? world_size : source, tag, comm, flag,
                message, status);
}

START_TEST(refused_match_fails_its_probe_and_leaves_the_message)
{
    MPI_Comm comm = duplicate_world(_i);
    mfut_future *f;
    refuses_match = true;
    assert_ok(mfut_probe_recv(left(), TAG, comm, &f));
    send_four_ints(comm);
    assert_code(finish(f), MFUT_ERR_MPI);
    assert_handled_once_on(comm, _i);
    assert_ok(mfut_probe_recv(left(), TAG, comm, &f));
    assert_status(wait_on(into_request(f)), left(), TAG, 4, MPI_INT);
    MPI_Comm_free(&comm);
}
END_TEST

START_TEST(probes_outlive_their_communicator)
{
    MPI_Comm comm = duplicate_world(_i);
    MPI_Comm successor;
    mfut_future *matching = NULL, *idle = NULL;
    if (world_rank == 0) {
        assert_ok(mfut_probe_recv(left(), TAG, comm, &matching));
        assert_ok(mfut_probe_recv(left(), OTHER_TAG, comm, &idle));
        MPI_Comm_free(&comm);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &successor); /* this would reuse a handle that is free */
    if (world_rank == 0) {
        assert_status(wait_on(into_request(matching)), left(), TAG, 4, MPI_INT);
        MPI_Probe(left(), OTHER_TAG, successor, MPI_STATUS_IGNORE);
        mfut_progress();
        mfut_cancel(idle);
        assert_code(finish(idle), MFUT_ERR_CANCELLED);
        MPI_Recv(NULL, 0, MPI_INT, left(), OTHER_TAG, successor, MPI_STATUS_IGNORE);
    } else {
        send_four_ints(comm);
        MPI_Comm_free(&comm);
        MPI_Send(NULL, 0, MPI_INT, right(), OTHER_TAG, successor);
    }
    ck_assert_int_eq(handler_calls, 0);
    MPI_Comm_free(&successor);
}
END_TEST

/* MPICH has about 2,000 communicators to give. */
START_TEST(ended_probes_let_go_of_their_communicators)
{
    for (int i = 0; i < 2500; i++) {
        MPI_Comm comm;
        mfut_future *f;
        assert_ok(MPI_Comm_dup(MPI_COMM_SELF, &comm));
        assert_ok(mfut_probe_recv(0, TAG, comm, &f));
        MPI_Comm_free(&comm);
        mfut_cancel(f);
        assert_code(finish(f), MFUT_ERR_CANCELLED);
    }
}
END_TEST

START_TEST(receives_under_another_handler_reach_a_limit_before_mpi_aborts)
{
    static mfut_future *futures[MFUT_MAX_MPI_REQUESTS];
    MPI_Comm comm = duplicate_world(RETURNING);
    int count = 0;
    int code = 0;
    while (count < MFUT_MAX_MPI_REQUESTS &&
           !(code = mfut_irecv(NULL, 0, MPI_INT, left(), TAG, comm, &futures[count])))
        count++;
    assert_code(code, MFUT_ERR_LIMIT);
    ck_assert_int_eq(count, MFUT_MAX_MPI_REQUESTS / 2);
    for (int i = 0; i < count; i++)
        mfut_cancel(futures[i]);
    release_all(futures, count);
    drive_until_nothing_lives();
    MPI_Comm_free(&comm);
}
END_TEST

/* So many are tested in an array, whose errors MPI may take to another handler than a test's. */
START_TEST(receives_fail_one_by_one_where_the_world_returns_errors)
{
    enum { RECEIVES = 8 };
    int buffers[RECEIVES][4];
    mfut_future *futures[RECEIVES];
    set_handler(MPI_COMM_WORLD, RETURNING);
    if (_i)
        set_handler(MPI_COMM_SELF, RETURNING);
    for (int i = 0; i < RECEIVES; i++)
        futures[i] = receiving(buffers[i], i % 2 ? 1 : 4, left(), TAG);
    meet();
    for (int i = 0; i < RECEIVES; i++)
        unbound.send((const int[]){1, 2, 3, 4}, 4, MPI_INT, right(), TAG, MPI_COMM_WORLD);
    meet();
    assert_ok(mfut_progress());
    for (int i = 0; i < RECEIVES; i += 2) {
        assert_ok(finish(futures[i]));
        assert_truncated(futures[i + 1]);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, reset_handlers, NULL);
#define FOR_EACH_HANDLER(test) tcase_add_loop_test(tests, test, 0, HANDLER_COUNT)
    FOR_EACH_HANDLER(truncated_receive_meets_the_handler_of_its_communicator);
    FOR_EACH_HANDLER(receive_that_truncates_a_waiting_message_meets_that_handler_too);
    FOR_EACH_HANDLER(operations_succeed_and_cancel_under_any_handler);
    FOR_EACH_HANDLER(receive_keeps_the_handler_of_a_freed_communicator);
    FOR_EACH_HANDLER(request_of_the_program_fails_its_future_under_any_global_handler);
    FOR_EACH_HANDLER(failed_round_leaves_the_persistent_request_usable);
#if MPI_VERSION >= 4
    FOR_EACH_HANDLER(persistent_collective_succeeds_under_any_global_handler);
#endif
    FOR_EACH_HANDLER(refused_calls_meet_the_handler_of_their_communicator);
    FOR_EACH_HANDLER(refused_start_fails_the_call_under_any_global_handler);
    FOR_EACH_HANDLER(refused_match_fails_its_probe_and_leaves_the_message);
    FOR_EACH_HANDLER(probes_outlive_their_communicator);
    tcase_add_test(tests,
                   request_of_the_program_fails_where_only_its_communicator_has_a_user_handler);
    tcase_add_loop_test(tests, receives_fail_one_by_one_where_the_world_returns_errors, 0, 2);
    tcase_add_test(tests, ended_probes_let_go_of_their_communicators);
    tcase_add_test(tests, receives_under_another_handler_reach_a_limit_before_mpi_aborts);
}
