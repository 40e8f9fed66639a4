#include "mpi/operation.h"

#include "base/options.h"
#include "future/describe.h"
#include "progress/budget.h"
#include "progress/progress.h"

MPI_Status mfi_empty_status;

enum form_of_operation { SEND, RECEIVE, ANY_REQUEST, PERSISTENT_ROUND };

static const struct {
    const char *in_errors, *kind;
} words[] = {[SEND] = {"MPI_Isend", "send"},
             [RECEIVE] = {"MPI_Irecv", "receive"},
             [ANY_REQUEST] = {"an MPI request", "MPI request"},
             [PERSISTENT_ROUND] = {"a round of a persistent request", "persistent request"}};

struct operation {
    struct pollable pollable;
    MPI_Request request;
    MPI_Comm comm; /* this and the next two: of a send or a receive, for dumps and traces */
    int rank, tag;
    uint8_t form;
    bool cancellable; /* and not cancelled yet */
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
        *outcome = mfi_outcome_of_mpi_failure(words[operation->form].in_errors, &status);
    } else {
        int cancelled = 0;
        if (operation->form > RECEIVE || unlikely(cancel_is_requested(pollable)))
            PMPI_Test_cancelled(&status, &cancelled); /* nobody else has had our own requests */
        *outcome = (struct outcome){
            .status = status, .code = cancelled ? MFUT_ERR_CANCELLED : 0, .form = FORM_STATUS};
    }
    if (unlikely(operation->request != MPI_REQUEST_NULL) && operation->form != PERSISTENT_ROUND)
        MPI_Request_free(&operation->request);
    return true;
}

static void describe_operation(const struct producer *producer, mfut_ext_description *description)
{
    const struct operation *operation = (const struct operation *)producer;
    description->kind = words[operation->form].kind;
    if (operation->form == SEND || operation->form == RECEIVE)
        mfi_describe_envelope(description, operation->form == SEND ? "to" : "from", operation->rank,
                              operation->tag, operation->comm);
}

HOT_INLINE void note_envelope(struct operation *operation, int rank, int tag, MPI_Comm comm)
{
    operation->rank = rank;
    operation->tag = tag;
    operation->comm = comm;
}

static const struct pollable_type operation_type = {
    POLLABLE_PRODUCER(NULL, describe_operation, mfi_pollable_hurry, mfi_pollable_free_cell),
    QUEUE_REQUESTS, poll_operation};

/* Everything that can fail on our side comes before MPI is called, as that cannot be undone. */
HOT_INLINE int prepare(const char *call, enum form_of_operation form, struct operation **prepared)
{
    int code = check_may_start_mpi(call);
    if (!code && form != ANY_REQUEST)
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
    operation->form = (uint8_t)form;
    operation->request = MPI_REQUEST_NULL;
    operation->cancellable = false;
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
    const char *what = words[operation->form].in_errors;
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
    static const struct producer_type ended_type = {.describe = describe_operation,
                                                    .dispose = mfi_pollable_free_cell};
    mfut_future *f = operation->pollable.producer.future;
    struct scope scope;
    scope_enter(&scope);
    bool over = poll_operation(&operation->pollable);
    if (over) {
        future_set_producer(f, &operation->pollable.producer, &ended_type);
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
    int code = prepare(__func__, SEND, &operation);
    if (code)
        return code;
    note_envelope(operation, dest, tag, comm);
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
    int code = prepare(__func__, RECEIVE, &operation);
    if (code)
        return code;
    operation->cancellable = true;
    note_envelope(operation, source, tag, comm);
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
        code = prepare(__func__, ANY_REQUEST, &operation);
    if (code)
        return code;
    operation->cancellable = flags & MFUT_CANCELLABLE;
    operation->request = *request;
    *request = MPI_REQUEST_NULL;
    return launch(__func__, operation, MPI_SUCCESS, f);
}

int mfut_start(MPI_Request *request, unsigned flags, mfut_future **f)
{
    struct operation *operation = NULL;
    clear_output(f);
    if (!request)
        return fail_null(__func__, "the place of the request");
    if (*request == MPI_REQUEST_NULL)
        return fail(MFUT_ERR_ARG, "%s: the request is MPI_REQUEST_NULL; give a persistent one",
                    __func__);
    int code = check_flags(__func__, flags, MFUT_CANCELLABLE, "MFUT_CANCELLABLE");
    if (!code)
        code = prepare(__func__, PERSISTENT_ROUND, &operation);
    if (code)
        return code;
    operation->cancellable = flags & MFUT_CANCELLABLE;
    /* Open MPI replaces the handle of a buffered send whose last round is still under way. */
    int error = MPI_Start(request);
    operation->request = *request;
    return launch(__func__, operation, error, f);
}
