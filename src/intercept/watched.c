/* The entries of the wrappers that the watchdog cares about. While it runs, each notes what its
 * thread is about to wait for. Otherwise it is a test and a jump to the wrapper's body. */
#include "intercept/wrap.h"
#include "mpi/comm_info.h"
#include "mpi/request_info.h"

static bool wrappers_drive(void)
{
    return !load_relaxed(&mfi_wrappers_idle);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists come with their parentheses */

/* The function's body follows. */
#define WATCHED(name, parameters, arguments)                                                       \
    static NOINLINE int watched_##name parameters;                                                 \
    WRAPPER(name) parameters                                                                       \
    {                                                                                              \
        if (is_watching() && !is_call_of_mpi_or_mfut())                                            \
            return watched_##name arguments;                                                       \
        return mfi_body_##name arguments;                                                          \
    }                                                                                              \
    static int watched_##name parameters

static void leave(struct blocked *const *call)
{
    mfi_blocked_leave(*call);
}

/* Notes the call until the block ends. An error handler of the application's may end it by an
 * exception, and the watchdog must not read the stack after that. */
#define ENTER(call)                                                                                \
    __attribute__((cleanup(leave), unused)) struct blocked *const entered = (call);                \
    mfi_blocked_enter(entered)

/* Sends, receives and probes. */

static void describe_message(struct blocked *call, const char *name, MPI_Comm comm,
                             struct peer_wait first, struct peer_wait second)
{
    first.call = second.call = name;
    first.comm = second.comm = comm;
    *call = (struct blocked){name, first, second, .drives = wrappers_drive()};
    struct comm_info *info = mfi_comm_note(comm);
    const struct peer_wait *send = first.kind == WAIT_SEND ? &first : &second;
    if (send->kind == WAIT_SEND)
        comm_note_send(info, send->rank, send->tag);
}

#define SENDING(to, with) ((struct peer_wait){.rank = to, .tag = with, .kind = WAIT_SEND})
#define RECEIVING(from, with) ((struct peer_wait){.rank = from, .tag = with, .kind = WAIT_RECEIVE})
#define NOTHING ((struct peer_wait){.kind = WAIT_NONE})

#define WATCH_MESSAGE(name, parameters, arguments, first, second)                                  \
    WATCHED(name, parameters, arguments)                                                           \
    {                                                                                              \
        struct blocked call;                                                                       \
        describe_message(&call, "MPI_" #name, comm, first, second);                                \
        ENTER(&call);                                                                              \
        return mfi_body_##name arguments;                                                          \
    }

#define WATCH_SEND(...) WATCH_MESSAGE(__VA_ARGS__, SENDING(dest, tag), NOTHING)
#define WATCH_RECEIVE(...) WATCH_MESSAGE(__VA_ARGS__, RECEIVING(source, tag), NOTHING)
#define WATCH_BOTH(...)                                                                            \
    WATCH_MESSAGE(__VA_ARGS__, RECEIVING(source, in_tag), SENDING(dest, out_tag))

BLOCKING_SENDS(WATCH_SEND)
BLOCKING_RECEIVES(WATCH_RECEIVE)
BLOCKING_PROBES(WATCH_RECEIVE)
BLOCKING_EXCHANGES(WATCH_BOTH)

/* Waits and tests. MPI overwrites the handles that it completes, so these keep a copy. */

enum { REQUESTS_ON_STACK = 32 };

struct request_call {
    struct blocked blocked;
    MPI_Request few[REQUESTS_ON_STACK];
};

static void copy_requests(struct request_call *call, const char *name, int count,
                          const MPI_Request requests[])
{
    size_t length = requests && count > 0 ? (size_t)count : 0;
    MPI_Request *copy =
        length <= REQUESTS_ON_STACK ? call->few : heap_alloc_array(0, length, sizeof(MPI_Request));
    call->blocked = (struct blocked){name, .requests = copy, .original = requests,
                                     .count = copy ? length : 0, .drives = wrappers_drive()};
    if (!copy)
        call->blocked.wait.kind = WAIT_UNKNOWN_REQUEST;
    for (size_t i = 0; i < call->blocked.count; i++)
        copy[i] = requests[i];
}

static void forget_requests(struct request_call *call)
{
    const struct blocked *blocked = &call->blocked;
    for (size_t i = 0; i < blocked->count; i++)
        if (blocked->original[i] == MPI_REQUEST_NULL && blocked->requests[i] != MPI_REQUEST_NULL)
            mfi_request_note_freed(blocked->requests[i]);
    if (blocked->requests != call->few)
        free(blocked->requests);
}

/* A persistent request keeps its handle, so only the call's results tell that it has ended. */
static void note_one_ended(const struct blocked *call, int index)
{
    if (index >= 0 && (size_t)index < call->count && call->original[index] != MPI_REQUEST_NULL)
        mfi_request_note_ended(call->original[index]);
}

static void note_all_ended(const struct blocked *call, const int *flag)
{
    for (size_t i = 0; flag && *flag && i < call->count; i++)
        note_one_ended(call, (int)i);
}

static void note_some_ended(const struct blocked *call, const int *ended, const int indices[])
{
    for (int i = 0; ended && indices && i < *ended && (size_t)i < call->count; i++)
        note_one_ended(call, indices[i]);
}

#define NOTE_RESULTS_OF_Test(call) note_all_ended(call, flag)
#define NOTE_RESULTS_OF_Testall(call) note_all_ended(call, flag)
#define NOTE_RESULTS_OF_Testany(call) note_some_ended(call, flag, index)
#define NOTE_RESULTS_OF_Testsome(call) note_some_ended(call, ended, indices)
#define NOTE_RESULTS_OF_Wait(call) note_all_ended(call, &(int){1})
#define NOTE_RESULTS_OF_Waitall(call) note_all_ended(call, &(int){1})
#define NOTE_RESULTS_OF_Waitany(call) note_some_ended(call, &(int){1}, index)
#define NOTE_RESULTS_OF_Waitsome(call) note_some_ended(call, ended, indices)

#define WATCH_COMPLETION(name, parameters, arguments, count, requests, first)                      \
    WATCHED(name, parameters, arguments)                                                           \
    {                                                                                              \
        __attribute__((cleanup(forget_requests))) struct request_call call;                        \
        copy_requests(&call, "MPI_" #name, count, requests);                                       \
        first;                                                                                     \
        int error = mfi_body_##name arguments;                                                     \
        if (error == MPI_SUCCESS)                                                                  \
            NOTE_RESULTS_OF_##name(&call.blocked);                                                 \
        return error;                                                                              \
    }

#define WATCH_TEST(...) WATCH_COMPLETION(__VA_ARGS__, (void)0)
#define WATCH_WAIT(...) WATCH_COMPLETION(__VA_ARGS__, ENTER(&call.blocked))
#define WATCH_TEST_OF_ONE(...) WATCH_TEST(__VA_ARGS__, 1, request)
#define WATCH_TEST_OF_ARRAY(...) WATCH_TEST(__VA_ARGS__, count, requests)
#define WATCH_WAIT_FOR_ONE(...) WATCH_WAIT(__VA_ARGS__, 1, request)
#define WATCH_WAIT_FOR_ARRAY(...) WATCH_WAIT(__VA_ARGS__, count, requests)

SINGLE_TESTS(WATCH_TEST_OF_ONE)
ARRAY_TESTS(WATCH_TEST_OF_ARRAY)
SINGLE_WAITS(WATCH_WAIT_FOR_ONE)
ARRAY_WAITS(WATCH_WAIT_FOR_ARRAY)

/* Collectives. Each rank counts its calls on a communicator, so equal numbers are one call. */

static const struct comm_info *describe_collective(struct blocked *call, const char *name,
                                                   MPI_Comm comm)
{
    struct comm_info *info = mfi_comm_note(comm);
    *call = (struct blocked){name, .drives = info && mfi_is_driven(comm)};
    if (info)
        call->wait = (struct peer_wait){name, comm, .number = mfi_comm_count_collective(info, name),
                                        .kind = WAIT_COLLECTIVE};
    return info;
}

#define WATCH_COLLECTIVE_ON(name, parameters, arguments, comm)                                     \
    WATCHED(name, parameters, arguments)                                                           \
    {                                                                                              \
        struct blocked call;                                                                       \
        describe_collective(&call, "MPI_" #name, comm);                                            \
        ENTER(&call);                                                                              \
        return mfi_body_##name arguments;                                                          \
    }

/* A refused call leaves its result as it was, and MPICH 5 may give MPI_SUCCESS all the same. */
#define WATCH_CONSTRUCTOR(name, parameters, arguments)                                             \
    WATCHED(name, parameters, arguments)                                                           \
    {                                                                                              \
        struct blocked call;                                                                       \
        const struct comm_info *parent = describe_collective(&call, "MPI_" #name, comm);           \
        if (made)                                                                                  \
            *made = MPI_COMM_NULL;                                                                 \
        ENTER(&call);                                                                              \
        int error = mfi_body_##name arguments;                                                     \
        if (parent && made && error == MPI_SUCCESS)                                                \
            mfi_comm_note_made(*made, "MPI_" #name, parent, call.wait.number);                     \
        return error;                                                                              \
    }

/* The watchdog only names these, since it cannot tell which ranks they wait for. */
#define WATCH_BY_NAME(name, parameters, arguments)                                                 \
    WATCHED(name, parameters, arguments)                                                           \
    {                                                                                              \
        struct blocked call = {"MPI_" #name, .drives = false};                                     \
        ENTER(&call);                                                                              \
        return mfi_body_##name arguments;                                                          \
    }

#define WATCH_COLLECTIVE(...) WATCH_COLLECTIVE_ON(__VA_ARGS__, comm)
#define WATCH_DISCONNECT(...) WATCH_COLLECTIVE_ON(__VA_ARGS__, comm ? *comm : MPI_COMM_NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

RESULTLESS_COLLECTIVES(WATCH_COLLECTIVE)
CONNECTING_CONSTRUCTORS(WATCH_COLLECTIVE)
WINDOW_CONSTRUCTORS(WATCH_COLLECTIVE)
JOINING_COLLECTIVES(WATCH_COLLECTIVE)
DUPLICATING_CONSTRUCTORS(WATCH_CONSTRUCTOR)
SUBSET_CONSTRUCTORS(WATCH_CONSTRUCTOR)
DISCONNECTION(WATCH_DISCONNECT)
GROUP_CONSTRUCTOR(WATCH_BY_NAME)
WINDOW_WAIT(WATCH_BY_NAME)
