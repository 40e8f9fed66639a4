/* Plain MPI. With -DTABLE it calls through a table of pointers, which -DTABLE=const makes
 * read-only. With -DADDRESS it takes MPI_Wait's address in its code, as it calls. */
#include "service.h"

#include <stdbool.h>
#include <stddef.h>

typedef int wait_fn(MPI_Request *, MPI_Status *);
typedef int receive_fn(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);

#if defined(TABLE)
static TABLE struct table {
    wait_fn *wait;
    receive_fn *receive;
} table = {MPI_Wait, MPI_Recv};
static const struct table *volatile calls = &table; /* or the compiler would call directly */
#define WAIT calls->wait
#define RECEIVE calls->receive
#elif defined(ADDRESS)
static wait_fn *volatile taken;
#define WAIT (taken = MPI_Wait, taken)
#define RECEIVE MPI_Recv
#else
#define WAIT MPI_Wait
#define RECEIVE MPI_Recv
#endif

const char *call_mpi(const struct service *service)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int answer = 0;
    if (service->send_later())
        return "stopped";
    int polls = service->polls();
    WAIT(&request, MPI_STATUS_IGNORE);
    bool is_driven = service->polls() > polls;
    if (is_driven != (bool)service->claims_driving())
        return is_driven ? "driven-but-denied" : "undriven-but-claimed";
    if (!is_driven)
        return "undriven";

    RECEIVE(&answer, 1, MPI_INT, 0, SERVICE_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    if (answer != SERVICE_ANSWER || service->request(&request))
        return "wrong";
    return WAIT(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS ? "driven" : "wrong";
}

void resolve_calls(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    WAIT(&request, MPI_STATUS_IGNORE);
    RECEIVE(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}
