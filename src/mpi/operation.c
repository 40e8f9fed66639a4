#include "mpi/operation.h"

#include "base/errhandler.h"
#include "base/mpi_kind.h"
#include "base/options.h"
#include "mpi/completion.h"
#include "mpi/envelope.h"
#include "mpi/quirks.h"
#include "mpi/request_info.h"

_Atomic size_t mfi_live_requests, mfi_further_requests;

enum form_of_operation { SEND, SYNCHRONOUS_SEND, RECEIVE, ANY_REQUEST, PERSISTENT_ROUND };

static const struct {
    const char *in_errors, *kind;
} words[] = {[SEND] = {"MPI_Isend", "send"},
             [SYNCHRONOUS_SEND] = {"MPI_Issend", "synchronous send"},
             [RECEIVE] = {"MPI_Irecv", "receive"},
             [ANY_REQUEST] = {"an MPI request", "MPI request"},
             [PERSISTENT_ROUND] = {"a round of a persistent request", "persistent request"}};

struct operation {
    struct pollable pollable;
    MPI_Request request;
    MPI_Comm comm; /* this and the next two: of a send or a receive */
    union {
        struct {
            int rank, tag;
        };
        _Atomic(MPI_Request) given; /* of the other forms, until it has ended: for the watchdog */
    };
    uint8_t form;
    uint8_t test_method;
    bool cancellable;     /* and not cancelled yet */
    bool made_persistent; /* by start_persistent */
    bool cancel_sent;     /* MPI_Cancel was called on the request */
};
FITS_IN_CELL(struct operation);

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
    if (!outcome_shared(&outcome))
        return (struct outcome){.status = *status, .code = MFUT_ERR_MPI, .form = FORM_STATUS};
    outcome.shared->status = *status;
    outcome.form = FORM_SHARED_WITH_STATUS;
    return outcome;
}

/* Open MPI never initializes the cancelled bit of a file request, nor its source and tag. So there
 * the bit counts only in a status that is exactly that of a cancelled receive or future. */
static bool cancelled_bit_is_credible(int bit, const MPI_Status *status)
{
    if (!mfi_runs_on_open_mpi())
        return true;
    int bytes = 0;
    PMPI_Get_count(status, MPI_BYTE, &bytes);
    return bit == 1 && bytes == 0 &&
           ((status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG) ||
            (status->MPI_SOURCE == MPI_UNDEFINED && status->MPI_TAG == MPI_UNDEFINED));
}

bool mfi_was_cancelled(bool cancel_sent, MPI_Status *status)
{
    int cancelled = 0;
    PMPI_Test_cancelled(status, &cancelled);
    if (likely(!cancelled))
        return false;
    if (status->MPI_ERROR == MPI_SUCCESS &&
        (cancel_sent || cancelled_bit_is_credible(cancelled, status)))
        return true;
    PMPI_Status_set_cancelled(status, false);
    return false;
}

HOT_INLINE void conclude(struct operation *operation, MPI_Status *status)
{
    bool cancelled = (operation->form > RECEIVE || unlikely(operation->cancel_sent)) &&
                     mfi_was_cancelled(operation->cancel_sent, status);
    struct outcome *outcome = &operation->pollable.producer.future->outcome;
    if (unlikely(status->MPI_ERROR != MPI_SUCCESS))
        *outcome = mfi_outcome_of_mpi_failure(words[operation->form].in_errors, status);
    else
        *outcome = (struct outcome){
            .status = *status, .code = cancelled ? MFUT_ERR_CANCELLED : 0, .form = FORM_STATUS};
    if (unlikely(operation->request != MPI_REQUEST_NULL) && operation->form != PERSISTENT_ROUND)
        MPI_Request_free(&operation->request);
    if (is_watching() && operation->form > RECEIVE)
        mfi_request_note_ended(atomic_exchange(&operation->given, MPI_REQUEST_NULL));
    if (unlikely(operation->made_persistent))
        counter_add(&mfi_further_requests, -1);
}

static bool poll_operation(struct pollable *pollable)
{
    struct operation *operation = container_of(pollable, struct operation, pollable);
    if (unlikely(cancel_is_requested(pollable)) && operation->cancellable) {
        operation->cancellable = false;
        operation->cancel_sent = operation->request != MPI_REQUEST_NULL;
        if (operation->cancel_sent)
            MPI_Cancel(&operation->request);
    }
    MPI_Status status;
    if (!mfi_test_request(&operation->request, operation->test_method, operation->comm, &status))
        return false;
    conclude(operation, &status);
    return true;
}

/* An array call takes its errors to the global handler, with a code of its own. In some MPIs
 * that is MPI_COMM_SELF's once it was set, even to the fatal one that it shows anyway. */
static bool array_calls_are_safe(void)
{
    MPI_Errhandler of_world = handler_of(MPI_COMM_WORLD);
    MPI_Errhandler of_self = handler_of(MPI_COMM_SELF);
    return !handler_is_user_defined(of_world) &&
           (of_self == of_world || (handler_is_fatal(of_self) && !mfi_array_errors_reach_self));
}

/* In an array, MPI makes progress once for all, and an idle request costs a third or less. */
static void poll_operations(struct pollable *const batch[], size_t count, bool over[])
{
    enum { SHORTEST_ARRAY = 3 };
    MPI_Request requests[WIDEST_BATCH];
    MPI_Status statuses[WIDEST_BATCH];
    size_t places[WIDEST_BATCH];
    int indices[WIDEST_BATCH];
    int length = 0;
    int ended = 0;
    bool uses_array = count >= SHORTEST_ARRAY && array_calls_are_safe();
    for (size_t i = 0; i < count; i++) {
        const struct operation *operation = container_of(batch[i], struct operation, pollable);
        bool joins = uses_array && operation->test_method == TEST_PLAIN &&
                     operation->form <= RECEIVE && !cancel_is_requested(batch[i]);
        over[i] = !joins && poll_operation(batch[i]);
        if (!joins)
            continue;
        places[length] = i;
        statuses[length] = mfi_empty_status; /* MPI fills in little of a send's */
        requests[length++] = operation->request;
    }
    mfi_frame->is_polling = true;
    int error = length ? PMPI_Testsome(length, requests, &ended, indices, statuses) : MPI_SUCCESS;
    mfi_frame->is_polling = false;
    for (int i = 0; i < ended; i++) {
        size_t place = places[indices[i]];
        struct operation *operation = container_of(batch[place], struct operation, pollable);
        operation->request = requests[indices[i]];
        if (error == MPI_SUCCESS)
            statuses[i].MPI_ERROR = MPI_SUCCESS;
        conclude(operation, &statuses[i]);
        over[place] = true;
    }
}

struct queue mfi_mpi_operations = {{mfi_queue_poll, .urgency = POLL_IN_MPI},
                                   .poll = poll_operation,
                                   .poll_several = poll_operations};

static void describe_operation(const struct producer *producer, struct description *description)
{
    const struct operation *operation = (const struct operation *)producer;
    description->kind = words[operation->form].kind;
    if (operation->form <= RECEIVE) {
        bool receives = operation->form == RECEIVE;
        mfi_describe_envelope(description, receives ? WAIT_RECEIVE : WAIT_SEND,
                              receives ? "from" : "to", operation->rank, operation->tag,
                              operation->comm);
    } else if (is_watching()) {
        description->wait = mfi_request_wait_of(load_relaxed(&operation->given));
        if (description->wait.kind != WAIT_UNKNOWN_REQUEST)
            mfi_word_wait(stpcpy(description->detail, " of "), sizeof description->detail - 4,
                          &description->wait);
    }
}

HOT_INLINE void note_envelope(struct operation *operation, int rank, int tag, MPI_Comm comm)
{
    operation->rank = rank;
    operation->tag = tag;
    operation->comm = comm;
}

static const struct pollable_type operation_type = {{.describe = describe_operation,
                                                     .cancel = mfi_pollable_hurry,
                                                     .dispose = mfi_producer_free,
                                                     .is_polled = true},
                                                    &mfi_mpi_operations};

/* Everything that can fail on our side comes before MPI is called, as that cannot be undone. */
HOT_INLINE int prepare(const char *call, enum form_of_operation form, struct operation **prepared)
{
    int code = check_may_start_mpi(call);
    if (!code && form != ANY_REQUEST)
        code = check_room_for_requests(call, 1);
    if (code)
        return code;
    struct operation *operation = producer_create(&operation_type.producer, FLAG_WATCHER_SPARE);
    if (unlikely(!operation))
        return fail_nomem(call);
    operation->form = (uint8_t)form;
    operation->request = MPI_REQUEST_NULL;
    operation->comm = MPI_COMM_NULL;
    operation->test_method = TEST_PLAIN;
    operation->cancellable = false;
    operation->made_persistent = false;
    operation->cancel_sent = false;
    *prepared = operation;
    return 0;
}

/* `error` is from the MPI call that started the operation. */
HOT_INLINE int launch(const char *call, struct operation *operation, int error,
                      mfut_future **handle)
{
    if (likely(error == MPI_SUCCESS)) {
        mfi_pollable_start(&operation->pollable, handle);
        return 0;
    }
    const char *what = words[operation->form].in_errors;
    producer_discard(&operation->pollable.producer);
    return mfi_fail_mpi(call, what, error);
}

HOT_INLINE int error_of_start(const struct operation *operation, int error)
{
    return error_of_call(error, operation->request == MPI_REQUEST_NULL);
}

/* Starts the request that MPI_Send_init or MPI_Recv_init has just made, with `error`. A persistent
 * request keeps its communicator, and so that one's handler, even after MPI_Comm_free. An ordinary
 * one can take its failure to the global handler: in MPICH 4 always, and in Open MPI once the
 * communicator is freed. */
static NOINLINE int start_persistent(struct operation *operation, int error, bool hides_errors)
{
    error = error_of_start(operation, error);
    if (error != MPI_SUCCESS)
        return error;
    error = mfi_start_request(&operation->request);
    if (error != MPI_SUCCESS) {
        MPI_Request_free(&operation->request);
        return error;
    }
    operation->test_method = hides_errors ? TEST_WITH_HANDLER_DEFERRED : TEST_ALONE;
    if (TEST_FREES_FAILED_PERSISTENT)
        operation->test_method = TEST_WITHOUT_FREEING;
    operation->made_persistent = true;
    counter_add(&mfi_further_requests, 1);
    return MPI_SUCCESS;
}

/* Most small sends are over at once, and must not count against the limit until a pass says so. */
static bool ends_at_once(struct operation *operation, mfut_future **handle)
{
    static const struct producer_type ended_type = {.describe = describe_operation,
                                                    .dispose = mfi_producer_free};
    mfut_future *f = operation->pollable.producer.future;
    struct dispatch_frame frame;
    frame_enter(&frame);
    bool over = !operation->made_persistent && send_was_over_at_once(operation->request);
    if (over)
        f->outcome = (struct outcome){.status = mfi_empty_status, .form = FORM_STATUS};
    else
        over = poll_operation(&operation->pollable);
    if (over) {
        future_set_producer(f, &operation->pollable.producer, &ended_type);
        future_publish(f, handle);
        future_end(f);
    }
    frame_leave(&frame);
    return over;
}

HOT_INLINE int start_send(const char *call, enum form_of_operation form, const void *buf, int count,
                          MPI_Datatype type, int dest, int tag, MPI_Comm comm, mfut_future **f)
{
    struct operation *operation = NULL;
    clear_output(f);
    int code = prepare(call, form, &operation);
    if (code)
        return code;
    note_envelope(operation, dest, tag, comm);
    operation->test_method = comm == MPI_COMM_WORLD ? TEST_PLAIN : TEST_ALONE;
    MPI_Request *request = &operation->request;
    int error = MPI_SUCCESS;
    if (dest != MPI_PROC_NULL && handler_hides_errors(comm)) {
        error = (form == SEND ? MPI_Send_init : MPI_Ssend_init)(buf, count, type, dest, tag, comm,
                                                                request);
        error = start_persistent(operation, error, true);
    } else {
        error = (form == SEND ? MPI_Isend : MPI_Issend)(buf, count, type, dest, tag, comm, request);
        error = error_of_start(operation, error);
    }
    if (is_watching() && error == MPI_SUCCESS)
        mfi_request_note_own(*request, comm, dest, tag);
    if (error == MPI_SUCCESS && form == SEND && ends_at_once(operation, f))
        return 0;
    return launch(call, operation, error, f);
}

int mfut_isend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
               mfut_future **f)
{
    return start_send(__func__, SEND, buf, count, type, dest, tag, comm, f);
}

int mfut_issend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                mfut_future **f)
{
    return start_send(__func__, SYNCHRONOUS_SEND, buf, count, type, dest, tag, comm, f);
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
    MPI_Request *request = &operation->request;
    bool hides_errors = handler_hides_errors(comm);
    int error =
        source != MPI_PROC_NULL && (hides_errors || handler_differs_from_world(comm))
            ? start_persistent(operation,
                               MPI_Recv_init(buf, count, type, source, tag, comm, request),
                               hides_errors)
            : error_of_start(operation, MPI_Irecv(buf, count, type, source, tag, comm, request));
    if (is_watching() && error == MPI_SUCCESS)
        mfi_request_note_own(*request, comm, MPI_PROC_NULL, tag);
    return launch(__func__, operation, error, f);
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
    operation->test_method = (uint8_t)test_method_of_foreign_request();
    operation->request = *request;
    store_relaxed(&operation->given, *request);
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
    operation->test_method =
        (uint8_t)(TEST_FREES_FAILED_PERSISTENT ? TEST_WITHOUT_FREEING
                                               : test_method_of_foreign_request());
    /* Open MPI replaces the handle of a buffered send whose last round is still under way. */
    int error = mfi_start_request(request);
    operation->request = *request;
    store_relaxed(&operation->given, *request);
    return launch(__func__, operation, error, f);
}

struct pollable *mfi_round_of(const mfut_future *f, MPI_Request **request)
{
    if (!f->producer || f->producer->type != &operation_type.producer)
        return NULL;
    struct operation *operation = container_of(f->producer, struct operation, pollable.producer);
    *request = &operation->request;
    return operation->form == PERSISTENT_ROUND ? &operation->pollable : NULL;
}
