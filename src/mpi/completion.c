#include "mpi/completion.h"

#include "base/errhandler.h"
#include "progress/progress.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

MPI_Status mfi_empty_status;
bool mfi_user_handlers_hide_errors;

/* MPICH's MPIX_Request_is_complete, or NULL. It raises no error and makes no progress. */
static int (*request_is_complete)(MPI_Request);

/* Held while a handler is deferred, so that no other thread of ours takes MPI_ERRORS_RETURN for
 * the program's choice. */
static pthread_mutex_t deferral_mutex = PTHREAD_MUTEX_INITIALIZER;

static void ignore_error(MPI_Comm *comm, int *code, ...) /* NOLINT(*-non-const-parameter) */
{
    (void)comm;
    (void)code;
}

/* Has MPI refuse a send with a wildcard tag, on a private communicator whose handler does nothing.
 * The send is never started, so this is harmless even where MPI checks no arguments. */
static bool find_whether_user_handlers_hide_errors(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    bool hidden = false;
    if (PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &comm) != MPI_SUCCESS || comm == MPI_COMM_NULL)
        return false;
    if (PMPI_Comm_create_errhandler(ignore_error, &handler) == MPI_SUCCESS) {
        MPI_Request request = MPI_REQUEST_NULL;
        PMPI_Comm_set_errhandler(comm, handler);
        PMPI_Errhandler_free(&handler);
        int error = PMPI_Send_init(NULL, 0, MPI_BYTE, 0, MPI_ANY_TAG, comm, &request);
        if (request != MPI_REQUEST_NULL)
            PMPI_Request_free(&request);
        else
            hidden = error == MPI_SUCCESS;
    }
    PMPI_Comm_free(&comm);
    return hidden;
}

void mfi_completion_start(void)
{
    MPI_Request none = MPI_REQUEST_NULL;
    int done = 0;
    PMPI_Test(&none, &done, &mfi_empty_status);
    mfi_empty_status.MPI_ERROR = MPI_SUCCESS;

    mfi_user_handlers_hide_errors = find_whether_user_handlers_hide_errors();
    /* MPICH's versions share an ABI, so the one that runs may have more than the one built for. */
    void *symbol = dlsym(RTLD_DEFAULT, "PMPIX_Request_is_complete");
    memcpy(&request_is_complete, &symbol, sizeof request_is_complete);
}

/* The handler that the program set, even if another thread has deferred it just now. */
static MPI_Errhandler programs_handler(MPI_Comm comm)
{
    MPI_Errhandler handler = handler_of(comm);
    if (handler != MPI_ERRORS_RETURN)
        return handler;
    pthread_mutex_lock(&deferral_mutex);
    handler = handler_of(comm);
    pthread_mutex_unlock(&deferral_mutex);
    return handler;
}

bool mfi_has_user_handler(MPI_Comm comm)
{
    return comm != MPI_COMM_NULL && handler_is_user_defined(programs_handler(comm));
}

/* An error that belongs to no communicator goes to MPI_COMM_SELF if the program has given that a
 * handler, and otherwise to MPI_COMM_WORLD. Without one, MPI_COMM_SELF reports the fatal one. */
static MPI_Comm comm_of_global_handler(void)
{
    return handler_is_fatal(handler_of(MPI_COMM_SELF)) ? MPI_COMM_WORLD : MPI_COMM_SELF;
}

/* The global handler is never replaced for these requests: a file request advances only while it
 * is tested, so the replacement would be in force most of the time. */
enum test_method mfi_test_method_by_global_handler(void)
{
    MPI_Comm comm = comm_of_global_handler();
    MPI_Errhandler handler = programs_handler(comm);
    if (handler_is_user_defined(handler))
        return TEST_AS_ARRAY;
    return comm == MPI_COMM_SELF ? TEST_STATUS_FIRST : TEST_ALONE;
}

/* Has errors on comm returned until resume_handler, which takes what this gives. */
static MPI_Errhandler defer_handler(MPI_Comm comm)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    pthread_mutex_lock(&deferral_mutex);
    PMPI_Comm_get_errhandler(comm, &handler);
    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return handler;
}

/* Puts the handler back, and calls it if there was an error meanwhile. */
static void resume_handler(MPI_Comm comm, MPI_Errhandler handler, int error)
{
    PMPI_Comm_set_errhandler(comm, handler);
    pthread_mutex_unlock(&deferral_mutex);
    PMPI_Errhandler_free(&handler);
    if (error != MPI_SUCCESS)
        PMPI_Comm_call_errhandler(comm, error);
}

int mfi_start_request(MPI_Request *request)
{
    MPI_Comm comm = mfi_user_handlers_hide_errors ? comm_of_global_handler() : MPI_COMM_NULL;
    if (likely(!handler_hides_errors(comm)))
        return MPI_Start(request);
    MPI_Errhandler handler = defer_handler(comm);
    int error = MPI_Start(request);
    resume_handler(comm, handler, error);
    return error;
}

/* The program's other threads can see the replaced handler, so it is replaced only once, for the
 * test that ends the request. */
static int test_with_handler_deferred(MPI_Request *request, MPI_Comm comm, int *done,
                                      MPI_Status *status)
{
    if (request_is_complete && !request_is_complete(*request)) {
        mfi_nudge_mpi();
        if (!request_is_complete(*request)) {
            *done = false;
            return MPI_SUCCESS;
        }
    }
    MPI_Errhandler handler = defer_handler(comm);
    int error = PMPI_Test(request, done, status);
    resume_handler(comm, handler, error);
    return error;
}

static int test_as_array(MPI_Request *request, int *done, MPI_Status *status)
{
    int error = PMPI_Testall(1, request, done, status);
    return status->MPI_ERROR != MPI_SUCCESS ? status->MPI_ERROR : error;
}

/* MPI_Test still follows, to free the request and to run its communicator's handler. Its status is
 * not used, because MPICH gives that of a persistent request only once. */
static int test_status_first(MPI_Request *request, int *done, MPI_Status *status)
{
    int error = PMPI_Request_get_status(*request, done, status);
    if (*done != true)
        return error;
    int later_error = PMPI_Test(request, done, MPI_STATUS_IGNORE);
    return error != MPI_SUCCESS ? error : later_error;
}

static NOINLINE int test_for_hidden_error(MPI_Request *request, enum test_method method,
                                          MPI_Comm comm, int *done, MPI_Status *status)
{
    if (method == TEST_WITH_HANDLER_DEFERRED)
        return test_with_handler_deferred(request, comm, done, status);
    return method == TEST_AS_ARRAY ? test_as_array(request, done, status)
                                   : test_status_first(request, done, status);
}

bool mfi_test_request(MPI_Request *request, enum test_method method, MPI_Comm comm,
                      MPI_Status *status)
{
    const struct scope *outer_test = mfi_testing_in;
    int done = FLAG_UNWRITTEN;
    *status = mfi_empty_status; /* MPI fills in little of a send's */
    mfi_testing_in = mfi_scope;
    int error = likely(method <= TEST_ALONE)
                    ? PMPI_Test(request, &done, status)
                    : test_for_hidden_error(request, method, comm, &done, status);
    mfi_testing_in = outer_test;
    if (!done && error == MPI_SUCCESS)
        return false;
    status->MPI_ERROR = error_of_call(error, done == FLAG_UNWRITTEN);
    return true;
}
