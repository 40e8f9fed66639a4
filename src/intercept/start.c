/* The calls that make requests. Each is MPI's own, after which the watchdog gets a note. */
#include "intercept/collective_barrier.h"
#include "intercept/start_calls.h"
#include "intercept/wrap.h"
#include "mpi/comm_info.h"
#include "mpi/request_info.h"

/* A refused call leaves its request as it was. The code does not tell: MPICH 5 gives MPI_SUCCESS
 * once it has run an error handler of the application's. */
HOT_INLINE bool begin(MPI_Request *request)
{
    if (!is_watching() || !request || is_call_of_mpi_or_mfut())
        return false;
    *request = MPI_REQUEST_NULL;
    return true;
}

static void note(MPI_Request request, struct peer_wait wait, bool is_persistent)
{
    struct comm_info *info = request != MPI_REQUEST_NULL ? mfi_comm_note(wait.comm) : NULL;
    if (!info)
        return;
    if (wait.kind == WAIT_COLLECTIVE)
        wait.number = mfi_comm_count_collective(info, wait.call);
    if (wait.kind == WAIT_SEND && !is_persistent)
        comm_note_send(info, wait.rank, wait.tag);
    mfi_request_note(request, &wait, is_persistent);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists come with their parentheses */
#define WRAP_START(name, parameters, arguments, is_collective, is_persistent, ...)                 \
    WRAPPER(name) parameters                                                                       \
    {                                                                                              \
        if (is_collective)                                                                         \
            await_duplicate(comm);                                                                 \
        if (!begin(request))                                                                       \
            return PMPI_##name arguments;                                                          \
        int error = PMPI_##name arguments;                                                         \
        note(*request, (struct peer_wait){"MPI_" #name, comm, __VA_ARGS__}, is_persistent);        \
        return error;                                                                              \
    }

#define WRAP_ORDERED(name, parameters, arguments)                                                  \
    WRAPPER(name) parameters                                                                       \
    {                                                                                              \
        await_duplicate(comm);                                                                     \
        return PMPI_##name arguments;                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define WRAP_SEND(...) WRAP_START(__VA_ARGS__, false, false, peer, .tag = tag, .kind = WAIT_SEND)
#define WRAP_RECEIVE(...)                                                                          \
    WRAP_START(__VA_ARGS__, false, false, peer, .tag = tag, .kind = WAIT_RECEIVE)
#define WRAP_SEND_INIT(...)                                                                        \
    WRAP_START(__VA_ARGS__, false, true, peer, .tag = tag, .kind = WAIT_SEND)
#define WRAP_RECEIVE_INIT(...)                                                                     \
    WRAP_START(__VA_ARGS__, false, true, peer, .tag = tag, .kind = WAIT_RECEIVE)
#define WRAP_COLLECTIVE(...) WRAP_START(__VA_ARGS__, true, false, .kind = WAIT_COLLECTIVE)

SEND_STARTS(WRAP_SEND)
RECEIVE_STARTS(WRAP_RECEIVE)
SEND_INITS(WRAP_SEND_INIT)
RECEIVE_INITS(WRAP_RECEIVE_INIT)
COLLECTIVE_STARTS(WRAP_COLLECTIVE)
ORDERED_CALLS(WRAP_ORDERED)

static int note_starts(int error, int count, const MPI_Request requests[])
{
    for (int i = 0; is_watching() && requests && i < count; i++)
        mfi_request_note_started(requests[i]);
    return error;
}

WRAPPER(Start)(MPI_Request *request)
{
    return note_starts(PMPI_Start(request), 1, request);
}

WRAPPER(Startall)(int count, MPI_Request requests[])
{
    return note_starts(PMPI_Startall(count, requests), count, requests);
}

WRAPPER(Comm_set_name)(MPI_Comm comm, const char *name)
{
    int error = PMPI_Comm_set_name(comm, name);
    if (is_watching() && error == MPI_SUCCESS && !is_call_of_mpi_or_mfut())
        mfi_comm_note_name(comm);
    return error;
}
