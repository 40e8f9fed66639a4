#include "calls.h"

#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>

const char *const call_names[CALL_COUNT] = {"MPI_Test",     "MPI_Testall", "MPI_Testany",
                                            "MPI_Testsome", "MPI_Wait",    "MPI_Waitall",
                                            "MPI_Waitany",  "MPI_Waitsome"};

static int call_on_each(enum call call, int count, MPI_Request requests[], MPI_Status statuses[])
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
        MPI_Status *status = statuses ? &statuses[i] : MPI_STATUS_IGNORE;
        int done;
        if (requests[i] != MPI_REQUEST_NULL)
            error = call == WAIT ? MPI_Wait(&requests[i], status)
                                 : MPI_Test(&requests[i], &done, status);
    }
    return error;
}

static int call_on_all(enum call call, int count, MPI_Request requests[], MPI_Status statuses[])
{
    MPI_Status *out = statuses ? statuses : MPI_STATUSES_IGNORE;
    int done;
    return call == WAITALL ? MPI_Waitall(count, requests, out)
                           : MPI_Testall(count, requests, &done, out);
}

static int call_on_any(enum call call, int count, MPI_Request requests[], MPI_Status statuses[])
{
    MPI_Status status;
    MPI_Status *out = statuses ? &status : MPI_STATUS_IGNORE;
    int index = MPI_UNDEFINED;
    int done;
    int error = call == WAITANY ? MPI_Waitany(count, requests, &index, out)
                                : MPI_Testany(count, requests, &index, &done, out);
    if (statuses && index != MPI_UNDEFINED)
        statuses[index] = status;
    return error;
}

static int call_on_some(enum call call, int count, MPI_Request requests[], MPI_Status statuses[])
{
    int *indices = calloc((size_t)count, sizeof *indices);
    MPI_Status *packed = calloc((size_t)count, sizeof *packed);
    if (!indices || !packed)
        abort();
    MPI_Status *out = statuses ? packed : MPI_STATUSES_IGNORE;
    int done = 0;
    int error = call == WAITSOME ? MPI_Waitsome(count, requests, &done, indices, out)
                                 : MPI_Testsome(count, requests, &done, indices, out);
    for (int i = 0; statuses && i < done; i++)
        statuses[indices[i]] = packed[i];
    free(packed);
    free(indices);
    return error;
}

int call_once(enum call call, int count, MPI_Request requests[], MPI_Status statuses[])
{
    switch (call) {
    case TEST:
    case WAIT:
        return call_on_each(call, count, requests, statuses);
    case TESTALL:
    case WAITALL:
        return call_on_all(call, count, requests, statuses);
    case TESTANY:
    case WAITANY:
        return call_on_any(call, count, requests, statuses);
    default:
        return call_on_some(call, count, requests, statuses);
    }
}

static bool all_null(int count, const MPI_Request requests[])
{
    for (int i = 0; i < count; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            return false;
    return true;
}

int complete_with(enum call call, int count, MPI_Request requests[], MPI_Status statuses[])
{
    for (;;) {
        int error = call_once(call, count, requests, statuses);
        if (error != MPI_SUCCESS || all_null(count, requests))
            return error;
        sched_yield(); /* there may be more ranks than cores */
    }
}
