/* The blocking sends, receives and probes. An operation is posted before any callback runs, so
 * that it keeps its place in MPI's order of matching. */
#include "intercept/wrap.h"

#include "mpi/quirks.h"

#include <limits.h>
#include <stdlib.h>

/* Where MPI has calls with large counts, both forms are served through those. */
#ifdef HAVE_MPI_ISEND_C
typedef MPI_Count wide_int;
#define WIDE(call) call##_c
#define WIDE_MAX LLONG_MAX
#else
typedef int wide_int;
#define WIDE(call) call
#define WIDE_MAX INT_MAX
#endif

struct outgoing {
    const void *buffer;
    wide_int count;
    MPI_Datatype type;
    int rank, tag;
};

struct incoming {
    void *buffer;
    wide_int count;
    MPI_Datatype type;
    int rank, tag;
};

typedef int start_send_fn(const void *, wide_int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* A call that MPI refuses leaves its request null. The code does not tell: MPICH 5 gives
 * MPI_SUCCESS once it has run an error handler of the application's. */
static NOINLINE int send_driving(enum need need, start_send_fn *start, struct outgoing out,
                                 MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = start(out.buffer, out.count, out.type, out.rank, out.tag, comm, &request);
    return request != MPI_REQUEST_NULL ? mfi_wait_for_send(need, &request) : error;
}

/* With a place for the message it matches, as MPI_Mprobe does. */
static int probe_driving(enum need need, int source, int tag, MPI_Comm comm, MPI_Message *message,
                         MPI_Status *status)
{
    for (struct blocked_call call = {.need = need};;) {
        int found = UNLESS_MPI_ANSWERS;
        drive_before_test(&call, 0, NULL);
        int error = message ? PMPI_Improbe(source, tag, comm, &found, message, status)
                            : PMPI_Iprobe(source, tag, comm, &found, status);
        if (found || error != MPI_SUCCESS)
            return error;
    }
}

/* Where an ordinary request would take a failure to the wrong error handler, a persistent one still
 * knows its communicator. */
static int post(struct incoming in, MPI_Comm comm, MPI_Request *request)
{
    if (in.rank == MPI_PROC_NULL || !mfi_test_misroutes_errors(comm))
        return WIDE(PMPI_Irecv)(in.buffer, in.count, in.type, in.rank, in.tag, comm, request);
    int error = WIDE(PMPI_Recv_init)(in.buffer, in.count, in.type, in.rank, in.tag, comm, request);
    if (*request == MPI_REQUEST_NULL)
        return error;
    error = PMPI_Start(request);
    if (error != MPI_SUCCESS)
        PMPI_Request_free(request);
    return error;
}

static int finish_receive(enum need need, struct incoming in, MPI_Comm comm, MPI_Request *request,
                          MPI_Status *status)
{
    int error = mfi_wait_for_message(need, request, status);
    if (*request != MPI_REQUEST_NULL)
        PMPI_Request_free(request);
    if (in.rank == MPI_PROC_NULL) /* MPICH 4 gives such a request a wrong source and tag */
        return WIDE(PMPI_Recv)(in.buffer, in.count, in.type, in.rank, in.tag, comm, status);
    return error;
}

static NOINLINE int receive_driving(enum need need, struct incoming in, MPI_Comm comm,
                                    MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = post(in, comm, &request);
    return request != MPI_REQUEST_NULL ? finish_receive(need, in, comm, &request, status) : error;
}

/* Has MPI check the arguments of a send without starting it, and raise any error. */
static bool send_is_valid(struct outgoing out, MPI_Comm comm, int *error)
{
    MPI_Request request = MPI_REQUEST_NULL;
    *error =
        WIDE(PMPI_Send_init)(out.buffer, out.count, out.type, out.rank, out.tag, comm, &request);
    if (request == MPI_REQUEST_NULL)
        return false;
    PMPI_Request_free(&request);
    return true;
}

/* For a send that is known to be valid, since bad arguments on either side must start nothing. The
 * receive comes first, because the peer may answer the message with a ready send. */
static int exchange_checked(enum need need, struct outgoing out, struct incoming in, MPI_Comm comm,
                            MPI_Status *status)
{
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Request send = MPI_REQUEST_NULL;
    int error = post(in, comm, &receive);
    if (receive == MPI_REQUEST_NULL)
        return error;
    int send_error =
        WIDE(PMPI_Isend)(out.buffer, out.count, out.type, out.rank, out.tag, comm, &send);
    if (send == MPI_REQUEST_NULL)
        PMPI_Cancel(&receive);
    error = finish_receive(need, in, comm, &receive, status);
    if (is_watching())
        mfi_blocked_advance();
    if (send != MPI_REQUEST_NULL)
        send_error = mfi_wait_for_message(DRIVE_IF_BLOCKED, &send, MPI_STATUS_IGNORE);
    return error == MPI_SUCCESS ? send_error : error;
}

static int exchange(enum need need, struct outgoing out, struct incoming in, MPI_Comm comm,
                    MPI_Status *status)
{
    int error = MPI_SUCCESS;
    return send_is_valid(out, comm, &error) ? exchange_checked(need, out, in, comm, status) : error;
}

/* MPICH will not pack from MPI_BOTTOM, so absolute addresses are made relative to some other. */
static int pack(struct outgoing out, void *copy, wide_int room, wide_int *packed, MPI_Comm comm)
{
    if (out.buffer != MPI_BOTTOM)
        return WIDE(PMPI_Pack)(out.buffer, out.count, out.type, copy, room, packed, comm);
    MPI_Aint origin = 0;
    MPI_Datatype relative = MPI_DATATYPE_NULL;
    PMPI_Get_address(copy, &origin);
    int error = PMPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){-origin}, out.type, &relative);
    if (error != MPI_SUCCESS)
        return error;
    error = PMPI_Type_commit(&relative);
    if (error == MPI_SUCCESS)
        error = WIDE(PMPI_Pack)(copy, out.count, relative, copy, room, packed, comm);
    PMPI_Type_free(&relative);
    return error;
}

/* If what is sent cannot be copied, for its size or for lack of memory, MPI gets the call, and
 * futures wait. */
static int exchange_in_place(enum need need, struct outgoing out, struct incoming in, MPI_Comm comm,
                             MPI_Status *status)
{
    int error = MPI_SUCCESS;
    MPI_Count item_size = 0;
    if (!send_is_valid(out, comm, &error))
        return error;
    PMPI_Type_size_x(out.type, &item_size);
    if (item_size == 0 || out.count == 0 || out.rank == MPI_PROC_NULL || in.rank == MPI_PROC_NULL)
        return exchange_checked(need, out, in, comm, status);

    wide_int room = 0;
    wide_int packed = 0;
    if (out.count <= WIDE_MAX / item_size)
        WIDE(PMPI_Pack_size)(out.count, out.type, comm, &room);
    void *copy = room > 0 ? malloc((size_t)room) : NULL;
    if (!copy)
        return WIDE(PMPI_Sendrecv_replace)(in.buffer, in.count, in.type, out.rank, out.tag, in.rank,
                                           in.tag, comm, status);
    error = pack(out, copy, room, &packed, comm);
    out = (struct outgoing){copy, packed, MPI_PACKED, out.rank, out.tag};
    if (error == MPI_SUCCESS)
        error = exchange_checked(need, out, in, comm, status);
    free(copy);
    return error;
}

#define WRAP_SEND(name, start, count_type)                                                         \
    BODY(name)                                                                                     \
    (const void *buffer, count_type count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)    \
    {                                                                                              \
        enum need need = need_to_drive();                                                          \
        if (!need)                                                                                 \
            return PMPI_##name(buffer, count, type, dest, tag, comm);                              \
        return send_driving(need, WIDE(start), (struct outgoing){buffer, count, type, dest, tag},  \
                            comm);                                                                 \
    }

#define WRAP_RECV(name, count_type)                                                                \
    BODY(name)                                                                                     \
    (void *buffer, count_type count, MPI_Datatype type, int source, int tag, MPI_Comm comm,        \
     MPI_Status *status)                                                                           \
    {                                                                                              \
        enum need need = need_to_drive();                                                          \
        if (!need || !is_status(status))                                                           \
            return PMPI_##name(buffer, count, type, source, tag, comm, status);                    \
        return receive_driving(need, (struct incoming){buffer, count, type, source, tag}, comm,    \
                               status);                                                            \
    }

/* A matched message arrives without the help of any callback, so MPI's own call can wait for it.
 * Only that one takes a failure to the handler that the program expects. */
#define WRAP_MRECV(name, count_type)                                                               \
    WRAPPER(name)                                                                                  \
    (void *buffer, count_type count, MPI_Datatype type, MPI_Message *message, MPI_Status *status)  \
    {                                                                                              \
        drive_before_test(&(struct blocked_call){.need = need_to_drive()}, 0, NULL);               \
        return PMPI_##name(buffer, count, type, message, status);                                  \
    }

#define WRAP_SENDRECV(name, count_type)                                                            \
    BODY(name)                                                                                     \
    (const void *out, count_type out_count, MPI_Datatype out_type, int dest, int out_tag,          \
     void *in, count_type in_count, MPI_Datatype in_type, int source, int in_tag, MPI_Comm comm,   \
     MPI_Status *status)                                                                           \
    {                                                                                              \
        enum need need = need_to_drive();                                                          \
        if (!need || !is_status(status))                                                           \
            return PMPI_##name(out, out_count, out_type, dest, out_tag, in, in_count, in_type,     \
                               source, in_tag, comm, status);                                      \
        return exchange(need, (struct outgoing){out, out_count, out_type, dest, out_tag},          \
                        (struct incoming){in, in_count, in_type, source, in_tag}, comm, status);   \
    }

#define WRAP_SENDRECV_REPLACE(name, count_type)                                                    \
    BODY(name)                                                                                     \
    (void *buffer, count_type count, MPI_Datatype type, int dest, int out_tag, int source,         \
     int in_tag, MPI_Comm comm, MPI_Status *status)                                                \
    {                                                                                              \
        enum need need = need_to_drive();                                                          \
        if (!need || !is_status(status))                                                           \
            return PMPI_##name(buffer, count, type, dest, out_tag, source, in_tag, comm, status);  \
        return exchange_in_place(need, (struct outgoing){buffer, count, type, dest, out_tag},      \
                                 (struct incoming){buffer, count, type, source, in_tag}, comm,     \
                                 status);                                                          \
    }

WRAP_SEND(Send, PMPI_Isend, int)
WRAP_SEND(Ssend, PMPI_Issend, int)
WRAP_SEND(Rsend, PMPI_Irsend, int)
WRAP_SEND(Bsend, PMPI_Ibsend, int)
WRAP_RECV(Recv, int)
WRAP_MRECV(Mrecv, int)
WRAP_SENDRECV(Sendrecv, int)
WRAP_SENDRECV_REPLACE(Sendrecv_replace, int)

#ifdef HAVE_MPI_ISEND_C
WRAP_SEND(Send_c, PMPI_Isend, MPI_Count)
WRAP_SEND(Ssend_c, PMPI_Issend, MPI_Count)
WRAP_SEND(Rsend_c, PMPI_Irsend, MPI_Count)
WRAP_SEND(Bsend_c, PMPI_Ibsend, MPI_Count)
WRAP_RECV(Recv_c, MPI_Count)
WRAP_MRECV(Mrecv_c, MPI_Count)
WRAP_SENDRECV(Sendrecv_c, MPI_Count)
WRAP_SENDRECV_REPLACE(Sendrecv_replace_c, MPI_Count)
#endif

BODY(Probe)(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    enum need need = need_to_drive();
    if (!need)
        return PMPI_Probe(source, tag, comm, status);
    return probe_driving(need, source, tag, comm, NULL, status);
}

WRAPPER(Iprobe)(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    drive_for_test(0, NULL);
    return PMPI_Iprobe(source, tag, comm, flag, status);
}

WRAPPER(Improbe)
(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status)
{
    drive_for_test(0, NULL);
    return PMPI_Improbe(source, tag, comm, flag, message, status);
}

BODY(Mprobe)(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    enum need need = need_to_drive();
    if (!need || !message)
        return PMPI_Mprobe(source, tag, comm, message, status);
    return probe_driving(need, source, tag, comm, message, status);
}
