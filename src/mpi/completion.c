#include "mpi/completion.h"

#include "base/errhandler.h"
#include "mpi/handlers.h"
#include "mpi/quirks.h"
#include "progress/source.h"

#include <dlfcn.h>
#include <string.h>

MPI_Status mfi_empty_status;
bool mfi_user_handlers_hide_errors;
bool mfi_array_errors_reach_self;

/* MPICH's MPIX_Request_is_complete, or NULL. It raises no error and makes no progress. */
static int (*request_is_complete)(MPI_Request);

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
    mfi_array_errors_reach_self = mfi_user_handlers_hide_errors || mfi_mpich_version() >= 401;
    /* MPICH's versions share an ABI, so the one that runs may have more than the one built for. */
    void *symbol = dlsym(RTLD_DEFAULT, "PMPIX_Request_is_complete");
    memcpy(&request_is_complete, &symbol, sizeof request_is_complete);
}

bool mfi_has_user_handler(MPI_Comm comm)
{
    return comm != MPI_COMM_NULL && handler_is_user_defined(mfi_programs_handler(comm));
}

enum test_method mfi_test_method_by_global_handler(void)
{
    MPI_Errhandler handler = mfi_programs_handler(mfi_comm_of_global_handler());
    if (handler_is_user_defined(handler))
        return TEST_AS_ARRAY;
    return handler == MPI_ERRORS_RETURN ? TEST_STATUS_FIRST : TEST_PAST_FATAL_HANDLER;
}

int mfi_start_request(MPI_Request *request)
{
    MPI_Comm comm = mfi_user_handlers_hide_errors ? mfi_comm_of_global_handler() : MPI_COMM_NULL;
    if (likely(!handler_hides_errors(comm)))
        return MPI_Start(request);
    MPI_Errhandler handler = mfi_defer_handler(comm);
    int error = MPI_Start(request);
    mfi_resume_handler(comm, handler, error);
    return error;
}

/* True also where MPI cannot tell. */
static bool may_be_complete(MPI_Request request)
{
    if (!request_is_complete || request == MPI_REQUEST_NULL || request_is_complete(request))
        return true;
    mfi_nudge_mpi();
    return request_is_complete(request);
}

/* The program's other threads can see the replaced handler, so it is replaced only once, for the
 * test that ends the request. */
static int test_with_handler_deferred(MPI_Request *request, MPI_Comm comm, int *done,
                                      MPI_Status *status)
{
    if (!may_be_complete(*request)) {
        *done = false;
        return MPI_SUCCESS;
    }
    MPI_Errhandler handler = mfi_defer_handler(comm);
    int error = PMPI_Test(request, done, status);
    mfi_resume_handler(comm, handler, error);
    return error;
}

static int test_as_array(MPI_Request *request, int *done, MPI_Status *status)
{
    int error = PMPI_Testall(1, request, done, status);
    return status->MPI_ERROR != MPI_SUCCESS ? status->MPI_ERROR : error;
}

static int test_without_freeing(MPI_Request *request, MPI_Comm comm, int *done, MPI_Status *status)
{
    int error = test_as_array(request, done, status);
    if (error != MPI_SUCCESS && comm != MPI_COMM_NULL)
        PMPI_Comm_call_errhandler(comm, error);
    return error;
}

/* MPI_Wait still follows, to free the request and to run its communicator's handler. Its status is
 * not used, because MPICH gives that of a persistent request only once. MPI_Test would not do:
 * MPICH 5 aborts in it on a file request that it has already found complete. */
static int end_after_status(MPI_Request *request, int *done, int error)
{
    if (*done != true)
        return error;
    int later_error = PMPI_Wait(request, MPI_STATUS_IGNORE);
    return error != MPI_SUCCESS ? error : later_error;
}

static int test_status_first(MPI_Request *request, int *done, MPI_Status *status)
{
    return end_after_status(request, done, PMPI_Request_get_status(*request, done, status));
}

/* True one time in eight, with no short period that could fall in step with a rotation. */
static bool is_lucky_turn(void)
{
    static THREAD_LOCAL uint32_t state;
    state = state * 1664525U + 1013904223U;
    return state >> 29 == 0;
}

/* Replacing the handler is kept rare for a pending request. It cannot wait for the end, since a
 * file request advances only while it is tested. */
static int test_past_fatal_handler(MPI_Request *request, int *done, MPI_Status *status)
{
    int error = MPI_SUCCESS;
    if (!may_be_complete(*request) && !is_lucky_turn()) {
        *done = false;
        return MPI_SUCCESS;
    }
    if (mfi_get_status_past_fatal_handler(*request, done, status, &error))
        return end_after_status(request, done, error);
    return mfi_test_method_by_global_handler() == TEST_AS_ARRAY /* the handler has changed */
               ? test_as_array(request, done, status)
               : test_status_first(request, done, status);
}

static NOINLINE int test_for_hidden_error(MPI_Request *request, enum test_method method,
                                          MPI_Comm comm, int *done, MPI_Status *status)
{
    if (method == TEST_WITH_HANDLER_DEFERRED)
        return test_with_handler_deferred(request, comm, done, status);
    if (method == TEST_WITHOUT_FREEING)
        return test_without_freeing(request, comm, done, status);
    if (method == TEST_PAST_FATAL_HANDLER)
        return test_past_fatal_handler(request, done, status);
    return method == TEST_AS_ARRAY ? test_as_array(request, done, status)
                                   : test_status_first(request, done, status);
}

bool mfi_test_request(MPI_Request *request, enum test_method method, MPI_Comm comm,
                      MPI_Status *status)
{
    struct dispatch_frame *frame = mfi_frame;
    int done = FLAG_UNWRITTEN;
    *status = mfi_empty_status; /* MPI fills in little of a send's */
    frame->is_polling = true;
    int error = likely(method <= TEST_ALONE)
                    ? PMPI_Test(request, &done, status)
                    : test_for_hidden_error(request, method, comm, &done, status);
    frame->is_polling = false;
    if (!done && error == MPI_SUCCESS)
        return false;
    status->MPI_ERROR = error_of_call(error, done == FLAG_UNWRITTEN);
    return true;
}
