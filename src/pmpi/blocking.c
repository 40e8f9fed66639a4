/* The blocking sends, receives and probes. An operation is posted before any callback runs, so
 * that it keeps its place in MPI's order of matching. */
#include "pmpi/wrap.h"

#include <stdlib.h>

/* Where MPI has calls with large counts, both forms are served through those. */
#ifdef HAVE_MPI_ISEND_C
typedef MPI_Count wide_int;
#define WIDE(call) call##_c
#else
typedef int wide_int;
#define WIDE(call) call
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

static int send_driving(mfut_ext_need need, start_send_fn *start, struct outgoing out,
                        MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = start(out.buffer, out.count, out.type, out.rank, out.tag, comm, &request);
    return error == MPI_SUCCESS ? mfi_pmpi_wait(need, &request, MPI_STATUS_IGNORE) : error;
}

/* With a place for the message it matches, as MPI_Mprobe does. */
static int probe_driving(mfut_ext_need need, int source, int tag, MPI_Comm comm,
                         MPI_Message *message, MPI_Status *status)
{
    for (unsigned long round = 0;; round++) {
        int found = 0;
        drive_before_test(need, round, 0, NULL);
        int error = message ? PMPI_Improbe(source, tag, comm, &found, message, status)
                            : PMPI_Iprobe(source, tag, comm, &found, status);
        if (found || error != MPI_SUCCESS)
            return error;
    }
}

/* For where a test would take a failure to the wrong error handler. */
static int receive_after_probe(mfut_ext_need need, struct incoming in, MPI_Comm comm,
                               MPI_Status *status)
{
    int found = 0;
    int error = PMPI_Iprobe(in.rank, in.tag, comm, &found, MPI_STATUS_IGNORE);
    if (error == MPI_SUCCESS && !found)
        error = probe_driving(need, in.rank, in.tag, comm, NULL, MPI_STATUS_IGNORE);
    if (error != MPI_SUCCESS)
        return error;
    return WIDE(PMPI_Recv)(in.buffer, in.count, in.type, in.rank, in.tag, comm, status);
}

static int post(struct incoming in, MPI_Comm comm, MPI_Request *request)
{
    return WIDE(PMPI_Irecv)(in.buffer, in.count, in.type, in.rank, in.tag, comm, request);
}

static int receive_driving(mfut_ext_need need, struct incoming in, MPI_Comm comm,
                           MPI_Status *status)
{
    if (mfut_ext_test_misroutes_errors(comm))
        return receive_after_probe(need, in, comm, status);
    MPI_Request request = MPI_REQUEST_NULL;
    int error = post(in, comm, &request);
    return error == MPI_SUCCESS ? mfi_pmpi_wait(need, &request, status) : error;
}

static int receive_matched(mfut_ext_need need, struct incoming in, MPI_Message *message,
                           MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = WIDE(PMPI_Imrecv)(in.buffer, in.count, in.type, message, &request);
    return error == MPI_SUCCESS ? mfi_pmpi_wait(need, &request, status) : error;
}

/* Bad arguments on either side must start nothing. A persistent request has MPI check those of the
 * receive, which is posted after the send. */
static int exchange(mfut_ext_need need, struct outgoing out, struct incoming in, MPI_Comm comm,
                    MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = WIDE(PMPI_Recv_init)(in.buffer, in.count, in.type, in.rank, in.tag, comm, &request);
    if (error != MPI_SUCCESS)
        return error;
    PMPI_Request_free(&request);
    error = WIDE(PMPI_Isend)(out.buffer, out.count, out.type, out.rank, out.tag, comm, &request);
    if (error != MPI_SUCCESS)
        return error;
    error = receive_driving(need, in, comm, status);
    int send_error = mfi_pmpi_wait(MFUT_EXT_IF_BLOCKED, &request, MPI_STATUS_IGNORE);
    return error == MPI_SUCCESS ? send_error : error;
}

/* With no memory for a copy of what is sent, MPI gets the call, and futures wait. */
static int exchange_in_place(mfut_ext_need need, struct outgoing out, struct incoming in,
                             MPI_Comm comm, MPI_Status *status)
{
    wide_int size = 0;
    wide_int packed = 0;
    int error = WIDE(PMPI_Pack_size)(in.count, in.type, comm, &size);
    if (error != MPI_SUCCESS)
        return error;
    void *copy = size > 0 ? malloc((size_t)size) : NULL;
    if (!copy && in.count > 0)
        return WIDE(PMPI_Sendrecv_replace)(in.buffer, in.count, in.type, out.rank, out.tag, in.rank,
                                           in.tag, comm, status);
    if (copy) {
        error = WIDE(PMPI_Pack)(in.buffer, in.count, in.type, copy, size, &packed, comm);
        out = (struct outgoing){copy, packed, MPI_PACKED, out.rank, out.tag};
    }
    if (error == MPI_SUCCESS)
        error = exchange(need, out, in, comm, status);
    free(copy);
    return error;
}

#define WRAP_SEND(name, start, count_type)                                                         \
    WRAPPER name(const void *buffer, count_type count, MPI_Datatype type, int dest, int tag,       \
                 MPI_Comm comm)                                                                    \
    {                                                                                              \
        mfut_ext_need need = mfut_ext_need_to_drive();                                             \
        if (!need)                                                                                 \
            return P##name(buffer, count, type, dest, tag, comm);                                  \
        return send_driving(need, WIDE(start), (struct outgoing){buffer, count, type, dest, tag},  \
                            comm);                                                                 \
    }

#define WRAP_RECV(name, count_type)                                                                \
    WRAPPER name(void *buffer, count_type count, MPI_Datatype type, int source, int tag,           \
                 MPI_Comm comm, MPI_Status *status)                                                \
    {                                                                                              \
        mfut_ext_need need = mfut_ext_need_to_drive();                                             \
        if (!need)                                                                                 \
            return P##name(buffer, count, type, source, tag, comm, status);                        \
        return receive_driving(need, (struct incoming){buffer, count, type, source, tag}, comm,    \
                               status);                                                            \
    }

#define WRAP_MRECV(name, count_type)                                                               \
    WRAPPER name(void *buffer, count_type count, MPI_Datatype type, MPI_Message *message,          \
                 MPI_Status *status)                                                               \
    {                                                                                              \
        mfut_ext_need need = mfut_ext_need_to_drive();                                             \
        if (!need)                                                                                 \
            return P##name(buffer, count, type, message, status);                                  \
        return receive_matched(need, (struct incoming){buffer, count, type, 0, 0}, message,        \
                               status);                                                            \
    }

#define WRAP_SENDRECV(name, count_type)                                                            \
    WRAPPER name(const void *out, count_type out_count, MPI_Datatype out_type, int dest,           \
                 int out_tag, void *in, count_type in_count, MPI_Datatype in_type, int source,     \
                 int in_tag, MPI_Comm comm, MPI_Status *status)                                    \
    {                                                                                              \
        mfut_ext_need need = mfut_ext_need_to_drive();                                             \
        if (!need)                                                                                 \
            return P##name(out, out_count, out_type, dest, out_tag, in, in_count, in_type, source, \
                           in_tag, comm, status);                                                  \
        return exchange(need, (struct outgoing){out, out_count, out_type, dest, out_tag},          \
                        (struct incoming){in, in_count, in_type, source, in_tag}, comm, status);   \
    }

#define WRAP_SENDRECV_REPLACE(name, count_type)                                                    \
    WRAPPER name(void *buffer, count_type count, MPI_Datatype type, int dest, int out_tag,         \
                 int source, int in_tag, MPI_Comm comm, MPI_Status *status)                        \
    {                                                                                              \
        mfut_ext_need need = mfut_ext_need_to_drive();                                             \
        if (!need)                                                                                 \
            return P##name(buffer, count, type, dest, out_tag, source, in_tag, comm, status);      \
        return exchange_in_place(need, (struct outgoing){buffer, count, type, dest, out_tag},      \
                                 (struct incoming){buffer, count, type, source, in_tag}, comm,     \
                                 status);                                                          \
    }

WRAP_SEND(MPI_Send, PMPI_Isend, int)
WRAP_SEND(MPI_Ssend, PMPI_Issend, int)
WRAP_SEND(MPI_Rsend, PMPI_Irsend, int)
WRAP_SEND(MPI_Bsend, PMPI_Ibsend, int)
WRAP_RECV(MPI_Recv, int)
WRAP_MRECV(MPI_Mrecv, int)
WRAP_SENDRECV(MPI_Sendrecv, int)
WRAP_SENDRECV_REPLACE(MPI_Sendrecv_replace, int)

#ifdef HAVE_MPI_ISEND_C
WRAP_SEND(MPI_Send_c, PMPI_Isend, MPI_Count)
WRAP_SEND(MPI_Ssend_c, PMPI_Issend, MPI_Count)
WRAP_SEND(MPI_Rsend_c, PMPI_Irsend, MPI_Count)
WRAP_SEND(MPI_Bsend_c, PMPI_Ibsend, MPI_Count)
WRAP_RECV(MPI_Recv_c, MPI_Count)
WRAP_MRECV(MPI_Mrecv_c, MPI_Count)
WRAP_SENDRECV(MPI_Sendrecv_c, MPI_Count)
WRAP_SENDRECV_REPLACE(MPI_Sendrecv_replace_c, MPI_Count)
#endif

WRAPPER MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need)
        return PMPI_Probe(source, tag, comm, status);
    return probe_driving(need, source, tag, comm, NULL, status);
}

WRAPPER MPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    mfut_ext_need need = mfut_ext_need_to_drive();
    if (!need || !message)
        return PMPI_Mprobe(source, tag, comm, message, status);
    return probe_driving(need, source, tag, comm, message, status);
}
