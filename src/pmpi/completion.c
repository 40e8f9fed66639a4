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
        int done = 0;
        drive_before_test(need, round, 1, request);
        int error = PMPI_Test(request, &done, status);
        if (done || error != MPI_SUCCESS)
            return error;
    }
}

WRAPPER MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    return need ? mfi_pmpi_wait(need, request, status) : PMPI_Wait(request, status);
}

WRAPPER MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need)
        return PMPI_Waitany(count, requests, index, status);
    for (unsigned long round = 0;; round++) {
        int done = 0;
        drive_before_test(need, round, count, requests);
        int error = PMPI_Testany(count, requests, index, &done, status);
        if (done || error != MPI_SUCCESS)
            return error;
    }
}

WRAPPER MPI_Waitsome(int count, MPI_Request requests[], int *ended, int indices[],
                     MPI_Status statuses[])
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need)
        return PMPI_Waitsome(count, requests, ended, indices, statuses);
    for (unsigned long round = 0;; round++) {
        drive_before_test(need, round, count, requests);
        int error = PMPI_Testsome(count, requests, ended, indices, statuses);
        if (error != MPI_SUCCESS || *ended != 0)
            return error;
    }
}

enum { SLICE = 32 };

/* Waits for at most SLICE requests. `statuses` is NULL or has one for each, marked MPI_ERR_PENDING.
 */
static int wait_for_slice(mfut_ext_need need, int count, MPI_Request requests[],
                          MPI_Status statuses[])
{
    int indices[SLICE];
    MPI_Status found[SLICE];
    int ended = 0;
    for (unsigned long round = 0; ended != MPI_UNDEFINED; round++) {
        if (ended == 0)
            drive_before_test(need, round, count, requests);
        for (int i = 0; statuses && i < count; i++)
            mfut_ext_empty_status(&found[i]); /* MPI fills in little of a send's */
        ended = 0;
        int error =
            PMPI_Testsome(count, requests, &ended, indices, statuses ? found : MPI_STATUSES_IGNORE);
        for (int i = 0; statuses && i < ended; i++)
            statuses[indices[i]] = found[i];
        if (error != MPI_SUCCESS)
            return error;
    }
    for (int i = 0; statuses && i < count; i++)
        if (statuses[i].MPI_ERROR == MPI_ERR_PENDING) /* null or inactive */
            mfut_ext_empty_status(&statuses[i]);
    return MPI_SUCCESS;
}

/* MPI_Testall would be the obvious test. But MPICH's fails on a persistent collective, and a sweep
 * of the whole array for each message is quadratic. A failure is reported as soon as it is seen,
 * with MPI_ERR_PENDING for what is still live, as the standard allows. */
static int wait_for_all(mfut_ext_need need, int count, MPI_Request requests[],
                        MPI_Status statuses[])
{
    for (int i = 0; statuses && i < count; i++)
        if (requests[i] == MPI_REQUEST_NULL)
            mfut_ext_empty_status(&statuses[i]);
        else
            statuses[i].MPI_ERROR = MPI_ERR_PENDING;
    int error = MPI_SUCCESS;
    do {
        int slice = count < SLICE ? count : SLICE;
        error = wait_for_slice(need, slice, requests, statuses);
        count -= slice;
        requests += slice;
        statuses = statuses ? statuses + slice : NULL;
    } while (count > 0 && error == MPI_SUCCESS);
    return error;
}

WRAPPER MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[])
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    bool ignored = statuses == MPI_STATUSES_IGNORE;
    if (!need || count < 0 || !requests || (!statuses && !ignored)) /* MPI reports the misuse */
        return PMPI_Waitall(count, requests, statuses);
    return wait_for_all(need, count, requests, ignored ? NULL : statuses);
}
