/* Requests of the program's that fail on a communicator with a user-defined handler. This is a
 * process of its own, because MPI_COMM_SELF never gets back to having no handler. */
#include "peers.h"

const struct plan plan = {"own_handler", "2", USUAL_LEVELS, false};

/* In the order in which they are tested. */
enum global_handlers { AS_AT_START, WORLD_RETURNS, SELF_IS_FATAL, GLOBAL_HANDLER_COUNT };

static atomic_int handler_calls;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    handler_calls++;
}

static MPI_Comm duplicate_with_handler(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

static void assert_truncates(mfut_future *f, MPI_Comm comm)
{
    static const int values[] = {1, 2, 3, 4};
    int class;
    assert_ok(MPI_Send(values, 4, MPI_INT, right(), TAG, comm));
    assert_code(mfut_wait(f), MFUT_ERR_MPI);
    MPI_Error_class(status_of(f).MPI_ERROR, &class);
    ck_assert_int_eq(class, MPI_ERR_TRUNCATE);
    mfut_release(f);
}

static void assert_handler_is(MPI_Comm comm, MPI_Errhandler expected)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    ck_assert(handler == expected);
    MPI_Errhandler_free(&handler);
}

/* MPICH 4.0 takes the failure of an MPI_Irecv to the handler of MPI_COMM_WORLD. */
static bool irecv_keeps_its_handler(void)
{
#ifdef MPICH_NUMVERSION
    return user_handlers_hide_errors();
#else
    return true;
#endif
}

START_TEST(failed_request_fails_its_future_whatever_the_global_handlers_are)
{
    int buffer;
    MPI_Request request;
    mfut_future *f;
    MPI_Errhandler of_world = _i == AS_AT_START ? MPI_ERRORS_ARE_FATAL : MPI_ERRORS_RETURN;
    if (_i == WORLD_RETURNS)
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (_i == SELF_IS_FATAL)
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm comm = duplicate_with_handler();

    if (irecv_keeps_its_handler()) {
        handler_calls = 0;
        MPI_Irecv(&buffer, 1, MPI_INT, left(), TAG, comm, &request);
        assert_truncates(taken_over(&request, 0), comm);
        ck_assert_int_eq(handler_calls, 1);
    }

    MPI_Recv_init(&buffer, 1, MPI_INT, left(), TAG, comm, &request);
    assert_ok(mfut_start(&request, 0, &f));
    assert_truncates(f, comm);
    MPI_Request_free(&request);

    assert_handler_is(MPI_COMM_WORLD, of_world);
    assert_handler_is(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&comm);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, failed_request_fails_its_future_whatever_the_global_handlers_are, 0,
                        GLOBAL_HANDLER_COUNT);
}
