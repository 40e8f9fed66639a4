/* The wait and test calls. */
#include "intercept/wrap.h"

#include "mpi/completion.h"
#include "mpi/quirks.h"
#include "mpi/request_info.h"

BODY(Test)(MPI_Request *request, int *flag, MPI_Status *status)
{
    drive_for_test(1, request);
    return WITHOUT_HOOKS(PMPI_Test(request, flag, status));
}

BODY(Testall)(int count, MPI_Request requests[], int *flag, MPI_Status statuses[])
{
    drive_for_test(count, requests);
    return WITHOUT_HOOKS(PMPI_Testall(count, requests, flag, statuses));
}

BODY(Testany)(int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    drive_for_test(count, requests);
    return WITHOUT_HOOKS(PMPI_Testany(count, requests, index, flag, status));
}

BODY(Testsome)
(int count, MPI_Request requests[], int *ended, int indices[], MPI_Status statuses[])
{
    drive_for_test(count, requests);
    return WITHOUT_HOOKS(PMPI_Testsome(count, requests, ended, indices, statuses));
}

WRAPPER(Request_free)(MPI_Request *request)
{
    if (request && is_watching())
        mfi_request_note_freed(*request);
    if (request)
        mfi_detach_freed_request(*request);
    return PMPI_Request_free(request);
}

WRAPPER(Request_get_status)(MPI_Request request, int *flag, MPI_Status *status)
{
    drive_for_test(1, &request);
    return WITHOUT_HOOKS(PMPI_Request_get_status(request, flag, status));
}

#ifdef HAVE_MPI_REQUEST_GET_STATUS_ALL
WRAPPER(Request_get_status_all)
(int count, QUERIED_CONST MPI_Request requests[], int *flag, MPI_Status statuses[])
{
    drive_for_test(count, requests);
    return WITHOUT_HOOKS(PMPI_Request_get_status_all(count, requests, flag, statuses));
}

WRAPPER(Request_get_status_any)
(int count, QUERIED_CONST MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    drive_for_test(count, requests);
    return WITHOUT_HOOKS(PMPI_Request_get_status_any(count, requests, index, flag, status));
}

WRAPPER(Request_get_status_some)
(int count, QUERIED_CONST MPI_Request requests[], int *ended, int indices[], MPI_Status statuses[])
{
    drive_for_test(count, requests);
    return WITHOUT_HOOKS(PMPI_Request_get_status_some(count, requests, ended, indices, statuses));
}
#endif

#ifdef HAVE_MPI_PARRIVED
WRAPPER(Parrived)(MPI_Request request, int partition, int *flag)
{
    drive_for_test(0, NULL);
    return PMPI_Parrived(request, partition, flag);
}
#endif

WRAPPER(Win_test)(MPI_Win window, int *flag)
{
    drive_for_test(0, NULL);
    return PMPI_Win_test(window, flag);
}

BODY(Win_wait)(MPI_Win window)
{
    enum need need = need_to_drive();
    if (!need)
        return PMPI_Win_wait(window);
    for (struct blocked_call call = {.need = need};;) {
        int done = UNLESS_MPI_ANSWERS;
        drive_before_test(&call, 0, NULL);
        int error = PMPI_Win_test(window, &done);
        if (done || error != MPI_SUCCESS)
            return error;
    }
}

HOT_INLINE int wait_for_one(struct blocked_call *call, MPI_Request *request, bool may_be_ours,
                            MPI_Status *status)
{
    for (;;) {
        int done = UNLESS_MPI_ANSWERS;
        drive_before_test(call, may_be_ours, request);
        int error = WITHOUT_HOOKS(PMPI_Test(request, &done, status));
        if (done || error != MPI_SUCCESS)
            return error;
    }
}

int mfi_wait_driving(enum need need, MPI_Request *request, MPI_Status *status)
{
    return wait_for_one(&(struct blocked_call){.need = need}, request, false, status);
}

/* A pass costs more than a call that is over at once. So in a long run of calls whose passes all
 * found nothing to do, most calls make one only if they have to wait. Sends and receives are
 * counted apart from waits, since often only one of the two finds the work. */
static THREAD_LOCAL struct {
    unsigned messages, waits;
} quiet;

HOT_INLINE struct blocked_call begin_call(enum need need, unsigned quiet_calls)
{
    enum { QUIET_RUN = 64, CALLS_PER_QUIET_PASS = 16 };
    bool tests_first = quiet_calls > QUIET_RUN && quiet_calls % CALLS_PER_QUIET_PASS != 0;
    return (struct blocked_call){.need = tests_first ? DRIVE_IF_BLOCKED : need};
}

HOT_INLINE void end_call(const struct blocked_call *call, unsigned *quiet_calls)
{
    *quiet_calls = call->last_activity ? 0 : *quiet_calls + 1;
}

int mfi_wait_for_message(enum need need, MPI_Request *request, MPI_Status *status)
{
    struct blocked_call call = begin_call(need, quiet.messages);
    int error = wait_for_one(&call, request, false, status);
    end_call(&call, &quiet.messages);
    return error;
}

int mfi_wait_for_send(enum need need, MPI_Request *request)
{
    if (!send_was_over_at_once(*request))
        return mfi_wait_for_message(need, request, MPI_STATUS_IGNORE);
    struct blocked_call call = begin_call(need, quiet.messages);
    drive_before_test(&call, 0, NULL);
    end_call(&call, &quiet.messages);
    return MPI_SUCCESS;
}

static NOINLINE int wait_while_driving(enum need need, MPI_Request *request, MPI_Status *status)
{
    if (need == DRIVE_ALWAYS && mfi_drive_until_complete(*request))
        return PMPI_Wait(request, status);
    struct blocked_call call = begin_call(need, quiet.waits);
    int error = wait_for_one(&call, request, true, status);
    end_call(&call, &quiet.waits);
    return error;
}

BODY(Wait)(MPI_Request *request, MPI_Status *status)
{
    enum need need = need_to_drive();
    return need && request ? wait_while_driving(need, request, status) : PMPI_Wait(request, status);
}

BODY(Waitany)(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    enum need need = need_to_drive();
    if (!need || count < 0 || !requests || !index || !is_status(status))
        return PMPI_Waitany(count, requests, index, status);
    for (struct blocked_call call = {.need = need};;) {
        int done = UNLESS_MPI_ANSWERS;
        int found = count;
        drive_before_test(&call, count, requests);
        int error = WITHOUT_HOOKS(PMPI_Testany(count, requests, &found, &done, status));
        if (!done && error == MPI_SUCCESS)
            continue;
        if (found == MPI_UNDEFINED && error == MPI_SUCCESS) /* MPICH 4's test sets no status */
            return PMPI_Waitany(count, requests, index, status);
        if (found != count)
            *index = found;
        return error;
    }
}

BODY(Waitsome)
(int count, MPI_Request requests[], int *ended, int indices[], MPI_Status statuses[])
{
    enum need need = need_to_drive();
    if (!need || count < 0 || !requests || !ended || !indices || !is_status(statuses))
        return PMPI_Waitsome(count, requests, ended, indices, statuses);
    for (struct blocked_call call = {.need = need};;) {
        drive_before_test(&call, count, requests);
        *ended = MPI_UNDEFINED; /* unless MPI answers */
        int error = WITHOUT_HOOKS(PMPI_Testsome(count, requests, ended, indices, statuses));
        if (error != MPI_SUCCESS || *ended != 0)
            return error;
    }
}

enum { WIDEST_SLICE = 32, ROUNDS_PER_LOOK_AHEAD = 8 };

/* MPI_Testall would be the obvious test for MPI_Waitall. But MPICH's fails on a persistent
 * collective, and a sweep of the whole array for each message is quadratic. So the array is waited
 * for in slices. */
struct array {
    MPI_Request *requests;
    MPI_Status *statuses; /* or NULL; MPI_ERR_PENDING marks those that are not filled in yet */
    int count;            /* of those to wait for, which a failure lowers */
    int width;            /* of a slice */
    int error;
};

static void report(struct array *array, int index, const MPI_Status *status)
{
    if (is_watching())
        mfi_request_note_ended(mfi_blocked_strike(array->requests, (size_t)index));
    if (array->statuses && array->statuses[index].MPI_ERROR == MPI_ERR_PENDING)
        array->statuses[index] = *status;
}

/* Tells whether the slice needs no more waiting. */
static bool test_slice(struct array *array, int first)
{
    int size = array->count - first < array->width ? array->count - first : array->width;
    int indices[WIDEST_SLICE];
    MPI_Status found[WIDEST_SLICE];
    int ended = MPI_UNDEFINED;
    for (int i = 0; i < size; i++)
        found[i] = mfi_empty_status; /* MPI fills in little of a send's */
    int error = WITHOUT_HOOKS(PMPI_Testsome(size, array->requests + first, &ended, indices, found));

    bool failed = error != MPI_SUCCESS;
    if (failed && ended == 1 && found[0].MPI_ERROR == MPI_SUCCESS)
        found[0].MPI_ERROR = MPI_ERR_OTHER; /* MPICH 5's test can lose the code */
    for (int i = 0; i < ended; i++) {
        failed = failed || found[i].MPI_ERROR != MPI_SUCCESS;
        report(array, first + indices[i], &found[i]);
    }
    for (int i = 0; ended == MPI_UNDEFINED && !failed && i < size; i++)
        report(array, first + i, &found[i]); /* inactive */
    if (failed) {
        array->error = error;
        array->count = WAITALL_KEEPS_ORDER ? first : 0;
    }
    return failed || ended == MPI_UNDEFINED || ended == size;
}

/* A later request may have failed, or may be one that only a test moves on, as a file's is. So
 * while the first slice is stuck, the others are tested in turn. */
static int wait_for_all(enum need need, struct array *array)
{
    int first = 0;
    int ahead = 0;
    struct blocked_call call = begin_call(need, quiet.waits);
    while (call.rounds == 0 || first < array->count) {
        drive_before_test(&call, array->count - first, array->requests + first);
        while (first < array->count && test_slice(array, first))
            first += array->width;
        if (call.rounds % ROUNDS_PER_LOOK_AHEAD != 0)
            continue;
        ahead = (ahead > first && ahead < array->count ? ahead : first) + array->width;
        if (ahead < array->count)
            test_slice(array, ahead);
    }
    end_call(&call, &quiet.waits);
    return array->error;
}

static NOINLINE int wait_for_array(enum need need, int count, MPI_Request requests[],
                                   MPI_Status statuses[])
{
    struct array array = {requests, statuses == MPI_STATUSES_IGNORE ? NULL : statuses, count,
                          WAITALL_KEEPS_ORDER ? 1 : WIDEST_SLICE, MPI_SUCCESS};
    for (int i = 0; array.statuses && i < count; i++)
        if (requests[i] == MPI_REQUEST_NULL)
            statuses[i] = mfi_empty_status;
        else
            statuses[i].MPI_ERROR = MPI_ERR_PENDING;
    return wait_for_all(need, &array);
}

BODY(Waitall)(int count, MPI_Request requests[], MPI_Status statuses[])
{
    enum need need = need_to_drive();
    if (!need || count < 0 || !requests || !is_status(statuses))
        return PMPI_Waitall(count, requests, statuses);
    return wait_for_array(need, count, requests, statuses);
}
