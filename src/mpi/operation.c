#include "mpi/operation.h"

#include "base/options.h"
#include "progress/budget.h"
#include "progress/progress.h"

MPI_Status mfi_empty_status;

struct operation {
    struct pollable pollable;
    MPI_Request request;
    const char *what;
    bool cancellable; /* and not cancelled yet */
    bool borrowed;    /* a persistent request that stays the caller's */
};
FITS_IN_CELL(struct operation);

void mfi_operations_start(void)
{
    MPI_Request none = MPI_REQUEST_NULL;
    int done = 0;
    PMPI_Test(&none, &done, &mfi_empty_status);
    mfi_empty_status.MPI_ERROR = MPI_SUCCESS;
}

void mfut_ext_empty_status(MPI_Status *status)
{
    *status = mfi_empty_status;
}

static void describe(int error, char text[MPI_MAX_ERROR_STRING])
{
    int length = 0;
    if (MPI_Error_string(error, text, &length) != MPI_SUCCESS)
        text[0] = '\0';
}

int mfi_fail_mpi(const char *call, const char *what, int error)
{
    char text[MPI_MAX_ERROR_STRING];
    describe(error, text);
    mfi_record_error(MFUT_ERR_MPI, "%s: %s failed: %s", call, what, text);
    return MFUT_ERR_MPI;
}

struct outcome mfi_outcome_of_mpi_failure(const char *what, const MPI_Status *status)
{
    char text[MPI_MAX_ERROR_STRING];
    describe(status->MPI_ERROR, text);
    struct outcome outcome = mfi_outcome_format(MFUT_ERR_MPI, "%s failed: %s", what, text);
    if (!outcome_box(&outcome))
        return (struct outcome){.status = *status, .code = MFUT_ERR_MPI, .form = FORM_STATUS};
    outcome.box->status = *status;
    outcome.form = FORM_BOX_WITH_STATUS;
    return outcome;
}

/* One request at a time: MPICH's array calls send an operation's error to the global handler,
 * whatever its communicator's is, and cost no less for each request. */
bool mfi_test_request(MPI_Request *request, MPI_Status *status)
{
    const struct scope *outer_test = mfi_testing_in;
    int done = 0;
    *status = mfi_empty_status; /* MPI fills in little of a send's */
    mfi_testing_in = mfi_scope;
    int error = MPI_Test(request, &done, status);
    mfi_testing_in = outer_test;
    status->MPI_ERROR = error;
    return done || error != MPI_SUCCESS;
}

static bool poll_operation(struct pollable *pollable)
{
    struct operation *operation = container_of(pollable, struct operation, pollable);
    if (unlikely(cancel_is_requested(pollable)) && operation->cancellable) {
        operation->cancellable = false;
        if (operation->request != MPI_REQUEST_NULL)
            MPI_Cancel(&operation->request);
    }
    MPI_Status status;
    if (!mfi_test_request(&operation->request, &status))
        return false;

    struct outcome *outcome = &pollable->producer.future->outcome;
    if (unlikely(status.MPI_ERROR != MPI_SUCCESS)) {
        *outcome = mfi_outcome_of_mpi_failure(operation->what, &status);
    } else {
        int cancelled = 0;
        PMPI_Test_cancelled(&status, &cancelled);
        *outcome = (struct outcome){
            .status = status, .code = cancelled ? MFUT_ERR_CANCELLED : 0, .form = FORM_STATUS};
    }
    if (unlikely(operation->request != MPI_REQUEST_NULL) && !operation->borrowed)
        MPI_Request_free(&operation->request);
    return true;
}

static const struct pollable_type operation_type = {
    POLLABLE_PRODUCER(mfi_pollable_hurry, mfi_pollable_free_cell), QUEUE_REQUESTS, poll_operation};

/* Everything that can fail on our side comes before MPI is called, as that cannot be undone. */
HOT_INLINE int prepare(const char *call, const char *what, bool needs_request,
                       struct operation **prepared)
{
    int code = check_may_start_mpi(call);
    if (!code && needs_request)
        code = check_room_for_request(call);
    if (code)
        return code;
    mfut_future *f = future_alloc(ROLE_AUTOMATIC, FLAG_WATCHER_SPARE);
    struct operation *operation = f ? cell_alloc() : NULL;
    if (unlikely(!operation)) {
        future_discard(f);
        return fail_nomem(call);
    }
    operation->pollable.producer.future = f;
    operation->what = what;
    operation->request = MPI_REQUEST_NULL;
    operation->cancellable = operation->borrowed = false;
    *prepared = operation;
    return 0;
}

/* `error` is from the MPI call that started the operation. */
HOT_INLINE int launch(const char *call, struct operation *operation, int error,
                      mfut_future **handle)
{
    mfut_future *f = operation->pollable.producer.future;
    if (likely(error == MPI_SUCCESS)) {
        mfi_pollable_start(&operation->pollable, &operation_type, f, handle);
        return 0;
    }
    const char *what = operation->what;
    cell_free(operation);
    future_discard(f);
    return mfi_fail_mpi(call, what, error);
}

/* In MPICH 5, a call that has run the application's own error handler returns MPI_SUCCESS. */
HOT_INLINE int error_of_start(const struct operation *operation, int error)
{
    return error == MPI_SUCCESS && operation->request == MPI_REQUEST_NULL ? MPI_ERR_OTHER : error;
}

/* Most small sends are over at once, and must not count against the limit until a pass says so. */
static bool ends_at_once(struct operation *operation, mfut_future **handle)
{
    mfut_future *f = operation->pollable.producer.future;
    struct scope scope;
    scope_enter(&scope);
    bool over = poll_operation(&operation->pollable);
    if (over) {
        cell_free(operation);
        future_publish(f, handle);
        future_end(f);
    }
    scope_leave(&scope);
    return over;
}

int mfut_isend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
               mfut_future **f)
{
    struct operation *operation = NULL;
    clear_output(f);
    int code = prepare(__func__, "MPI_Isend", true, &operation);
    if (code)
        return code;
    int error = MPI_Isend(buf, count, type, dest, tag, comm, &operation->request);
    error = error_of_start(operation, error);
    if (error == MPI_SUCCESS && ends_at_once(operation, f))
        return 0;
    return launch(__func__, operation, error, f);
}

int mfut_irecv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
               mfut_future **f)
{
    struct operation *operation = NULL;
    clear_output(f);
    int code = prepare(__func__, "MPI_Irecv", true, &operation);
    if (code)
        return code;
    operation->cancellable = true;
    int error = MPI_Irecv(buf, count, type, source, tag, comm, &operation->request);
    return launch(__func__, operation, error_of_start(operation, error), f);
}

int mfut_from_request(MPI_Request *request, unsigned flags, mfut_future **f)
{
    struct operation *operation = NULL;
    clear_output(f);
    if (!request)
        return fail_null(__func__, "the place of the request");
    int code = check_flags(__func__, flags, MFUT_CANCELLABLE, "MFUT_CANCELLABLE");
    if (!code)
        code = prepare(__func__, "an MPI request", false, &operation);
    if (code)
        return code;
    operation->cancellable = flags & MFUT_CANCELLABLE;
    operation->request = *request;
    *request = MPI_REQUEST_NULL;
    return launch(__func__, operation, MPI_SUCCESS, f);
}

int mfut_start_persistent(MPI_Request request, unsigned flags, mfut_future **f)
{
    struct operation *operation = NULL;
    clear_output(f);
    if (request == MPI_REQUEST_NULL)
        return fail(MFUT_ERR_ARG, "%s: the request is MPI_REQUEST_NULL; give a persistent one",
                    __func__);
    int code = check_flags(__func__, flags, MFUT_CANCELLABLE, "MFUT_CANCELLABLE");
    if (!code)
        code = prepare(__func__, "a round of a persistent request", true, &operation);
    if (code)
        return code;
    operation->cancellable = flags & MFUT_CANCELLABLE;
    operation->borrowed = true;
    operation->request = request;
    return launch(__func__, operation, MPI_Start(&operation->request), f);
}
