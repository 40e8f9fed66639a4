/* The wait and test calls. */
#include "pmpi/wrap.h"

/* Even a mismatched MPI can be asked for its name. Any other call through these wrappers would
 * pass it handles of the wrong type, so this is the one chance to say why the program crashes. */
__attribute__((constructor)) static void check_mpi_library(void)
{
    mfut_ext_warn_of_other_mpi("mfut-pmpi");
}

static void drive_once(int count, const MPI_Request requests[])
{
    if (mfut_ext_need_to_drive())
        mfut_ext_drive(count, requests, false);
}

WRAPPER MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    drive_once(1, request);
    return PMPI_Test(request, flag, status);
}

WRAPPER MPI_Testall(int count, MPI_Request requests[], int *flag, MPI_Status statuses[])
{
    drive_once(count, requests);
    return PMPI_Testall(count, requests, flag, statuses);
}

WRAPPER MPI_Testany(int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    drive_once(count, requests);
    return PMPI_Testany(count, requests, index, flag, status);
}

WRAPPER MPI_Testsome(int count, MPI_Request requests[], int *ended, int indices[],
                     MPI_Status statuses[])
{
    drive_once(count, requests);
    return PMPI_Testsome(count, requests, ended, indices, statuses);
}

WRAPPER MPI_Request_free(MPI_Request *request)
{
    if (request)
        mfut_ext_before_request_free(*request);
    return PMPI_Request_free(request);
}

WRAPPER MPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    drive_once(1, &request);
    return PMPI_Request_get_status(request, flag, status);
}

#ifdef HAVE_MPI_REQUEST_GET_STATUS_ALL
WRAPPER MPI_Request_get_status_all(int count, const MPI_Request requests[], int *flag,
                                   MPI_Status statuses[])
{
    drive_once(count, requests);
    return PMPI_Request_get_status_all(count, requests, flag, statuses);
}

WRAPPER MPI_Request_get_status_any(int count, const MPI_Request requests[], int *index, int *flag,
                                   MPI_Status *status)
{
    drive_once(count, requests);
    return PMPI_Request_get_status_any(count, requests, index, flag, status);
}

WRAPPER MPI_Request_get_status_some(int count, const MPI_Request requests[], int *ended,
                                    int indices[], MPI_Status statuses[])
{
    drive_once(count, requests);
    return PMPI_Request_get_status_some(count, requests, ended, indices, statuses);
}
#endif

int mfi_pmpi_wait(mfut_ext_need need, MPI_Request *request, MPI_Status *status)
{
    for (unsigned long round = 0;; round++) {
        int done = UNLESS_MPI_ANSWERS;
        drive_before_test(need, round, 1, request);
        int error = PMPI_Test(request, &done, status);
        if (done || error != MPI_SUCCESS)
            return error;
    }
}

WRAPPER MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    return need && request ? mfi_pmpi_wait(need, request, status) : PMPI_Wait(request, status);
}

WRAPPER MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need || count < 0 || !requests || !index || !is_status(status))
        return PMPI_Waitany(count, requests, index, status);
    for (unsigned long round = 0;; round++) {
        int done = UNLESS_MPI_ANSWERS;
        int found = count;
        drive_before_test(need, round, count, requests);
        int error = PMPI_Testany(count, requests, &found, &done, status);
        if (!done && error == MPI_SUCCESS)
            continue;
        if (found == MPI_UNDEFINED && error == MPI_SUCCESS) /* MPICH 4's test sets no status */
            return PMPI_Waitany(count, requests, index, status);
        if (found != count)
            *index = found;
        return error;
    }
}

WRAPPER MPI_Waitsome(int count, MPI_Request requests[], int *ended, int indices[],
                     MPI_Status statuses[])
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need || count < 0 || !requests || !ended || !indices || !is_status(statuses))
        return PMPI_Waitsome(count, requests, ended, indices, statuses);
    for (unsigned long round = 0;; round++) {
        drive_before_test(need, round, count, requests);
        *ended = MPI_UNDEFINED; /* unless MPI answers */
        int error = PMPI_Testsome(count, requests, ended, indices, statuses);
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
        mfut_ext_empty_status(&found[i]); /* MPI fills in little of a send's */
    int error = PMPI_Testsome(size, array->requests + first, &ended, indices, found);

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
        array->count = mfut_ext_waitall_keeps_order() ? first : 0;
    }
    return failed || ended == MPI_UNDEFINED || ended == size;
}

/* A later request may have failed, or may be one that only a test moves on, as a file's is. So
 * while the first slice is stuck, the others are tested in turn. */
static int wait_for_all(mfut_ext_need need, struct array *array)
{
    int first = 0;
    int ahead = 0;
    for (unsigned long round = 0; round == 0 || first < array->count; round++) {
        drive_before_test(need, round, array->count - first, array->requests + first);
        while (first < array->count && test_slice(array, first))
            first += array->width;
        if (round % ROUNDS_PER_LOOK_AHEAD != ROUNDS_PER_LOOK_AHEAD - 1)
            continue;
        ahead = (ahead > first && ahead < array->count ? ahead : first) + array->width;
        if (ahead < array->count)
            test_slice(array, ahead);
    }
    return array->error;
}

WRAPPER MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[])
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need || count < 0 || !requests || !is_status(statuses))
        return PMPI_Waitall(count, requests, statuses);
    struct array array = {requests, statuses == MPI_STATUSES_IGNORE ? NULL : statuses, count,
                          mfut_ext_waitall_keeps_order() ? 1 : WIDEST_SLICE, MPI_SUCCESS};
    for (int i = 0; array.statuses && i < count; i++)
        if (requests[i] == MPI_REQUEST_NULL)
            mfut_ext_empty_status(&statuses[i]);
        else
            statuses[i].MPI_ERROR = MPI_ERR_PENDING;
    return wait_for_all(need, &array);
}
