/* Tensors as MPI messages. MPI knows no streams, so the elements pass through the host. */
#include "device/admission.h"
#include "device/tensor.h"

#include <limits.h>

struct message {
    struct embedded_callback cleanup;
    int count;
    MPI_Datatype type;
    int rank, tag;
    MPI_Comm comm;
    mfut_future *first; /* the reading that a send follows, or the receive itself */

    /* Of a receive. */
    mfut_tensor *tensor;
    mfut_stream *stream;
    struct block *block;
};

/* What a plain MPI program would call one element, or MPI_BYTE. */
static MPI_Datatype mpi_type_of(DLDataType type)
{
    const struct {
        uint8_t code, bits;
        MPI_Datatype type;
    } types[] = {{kDLFloat, 32, MPI_FLOAT},
                 {kDLFloat, 64, MPI_DOUBLE},
                 {kDLInt, 8, MPI_INT8_T},
                 {kDLInt, 16, MPI_INT16_T},
                 {kDLInt, 32, MPI_INT32_T},
                 {kDLInt, 64, MPI_INT64_T},
                 {kDLUInt, 8, MPI_UINT8_T},
                 {kDLUInt, 16, MPI_UINT16_T},
                 {kDLUInt, 32, MPI_UINT32_T},
                 {kDLUInt, 64, MPI_UINT64_T},
                 {kDLComplex, 64, MPI_C_FLOAT_COMPLEX},
                 {kDLComplex, 128, MPI_C_DOUBLE_COMPLEX}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i].code == type.code && types[i].bits == type.bits)
            return types[i].type;
    return MPI_BYTE;
}

static void free_message(struct message *message)
{
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    mfut_release(message->first);
    mfi_block_put(message->block);
    mfi_tensor_release(message->tensor);
    mfi_devices_unlock(&deferral);
    free(message);
}

static void clean_up(struct embedded_callback *hook)
{
    free_message(container_of(hook, struct message, cleanup));
}

static int new_message(const char *call, const mfut_tensor *t, int rank, int tag, MPI_Comm comm,
                       struct message **made)
{
    if (!t)
        return fail_null(call, "the tensor");
    int code = check_may_start_mpi(call);
    if (code)
        return code;
    MPI_Datatype type = mpi_type_of(t->view.dtype);
    size_t count = type == MPI_BYTE ? t->size : t->size / (t->view.dtype.bits / 8U);
    if (count > INT_MAX)
        return fail(MFUT_ERR_LIMIT, "%s: %zu elements; an MPI count is at most %d", call, count,
                    INT_MAX);
    *made = malloc(sizeof **made);
    if (!*made)
        return fail_nomem(call);
    **made = (struct message){.cleanup.run = clean_up,
                              .count = (int)count,
                              .type = type,
                              .rank = rank,
                              .tag = tag,
                              .comm = comm};
    return 0;
}

/* Has `last`, if the message got that far, free it; hands that out; and unlocks. */
static int conclude(int code, struct message *message, mfut_future *last,
                    struct dispatch_frame *deferral, mfut_future **f)
{
    if (code)
        free_message(message);
    else
        mfi_callback_attach(last, &message->cleanup);
    if (f && !code)
        *f = last;
    else
        mfut_release(last);
    mfi_devices_unlock(deferral);
    return code;
}

static int send_elements(mfut_future *read, mfut_future *result, void *arg)
{
    const struct message *message = arg;
    const void *elements = NULL;
    mfut_future *sent = NULL;
    int code = mfut_value(read, &elements, NULL);
    if (!code)
        code = mfut_isend(elements, message->count, message->type, message->rank, message->tag,
                          message->comm, &sent);
    return code ? code : mfut_forward(result, &sent); /* linking a function's result cannot fail */
}

int mfut_tensor_isend(mfut_tensor *t, int dest, int tag, MPI_Comm comm, mfut_future **f)
{
    struct message *message = NULL;
    mfut_future *sent = NULL;
    if (f)
        *f = NULL;
    int code = new_message(__func__, t, dest, tag, comm, &message);
    if (code)
        return code;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    code = mfi_tensor_read(__func__, t, mfi_current_stream(t->device), &deferral, &message->first);
    if (!code)
        code = mfut_then(message->first, send_elements, message, &sent);
    return conclude(code, message, sent, &deferral, f);
}

static int end_as_receive(mfut_future *copied, mfut_future *result, void *received)
{
    (void)copied;
    return mfut_set_from(result, received);
}

/* The copy takes no slot: a receive that waited for one could deadlock with the peer's send. */
static int start_copy(struct message *message, mfut_future **copied)
{
    struct work *work = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_work_begin("mfut_tensor_irecv", message->stream, 1, &work);
    if (!code) {
        code = mfi_work_fill(work, 0, message->tensor, message->block, copied);
        message->block = NULL;
    }
    mfi_devices_unlock(&deferral);
    return code;
}

static int copy_to_device(mfut_future *gate, mfut_future *result, void *arg)
{
    struct message *message = arg;
    mfut_future *copied = NULL;
    MPI_Status status;
    int count = 0;
    if (!message->first) /* the call has failed, and said so */
        return 0;
    if (mfut_value(gate, NULL, NULL) != 0 || message->rank == MPI_PROC_NULL)
        return mfut_set_from(result, gate);
    (void)mfut_mpi_status(gate, &status);
    MPI_Get_count(&status, message->type, &count);
    if (count != message->count)
        return fail(
            MFUT_ERR_TYPE,
            "mfut_tensor_irecv: the message from rank %d is shorter than the tensor's %zu bytes",
            status.MPI_SOURCE, message->tensor->size);
    int code = start_copy(message, &copied);
    if (!code)
        code = mfut_chain(&copied, end_as_receive, message->first);
    if (!code)
        code = mfut_set_from(result, copied);
    mfut_release(copied);
    return code;
}

/* A posted receive cannot be taken back, so all that can fail comes first: the function hangs on a
 * promise, which is then linked to the receive. */
int mfut_tensor_irecv(mfut_tensor *t, int source, int tag, MPI_Comm comm, mfut_future **f)
{
    struct message *message = NULL;
    mfut_future *gate = NULL;
    mfut_future *received = NULL;
    if (f)
        *f = NULL;
    int code = new_message(__func__, t, source, tag, comm, &message);
    if (code)
        return code;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    message->tensor = t;
    t->references++;
    message->stream = mfi_current_stream(t->device);
    code = mfi_ensure_throttle(__func__, t->device);
    if (!code)
        code = mfi_block_get(__func__, t->device, t->size, true, &deferral, &message->block);
    if (!code)
        code = mfut_create(&gate);
    if (!code)
        code = mfut_then(gate, copy_to_device, message, &received);
    if (code) {
        mfut_release(gate);
        return conclude(code, message, NULL, &deferral, f);
    }
    mfi_devices_unlock(&deferral); /* MPI may run the application's error handler */
    code = mfut_irecv(message->block->memory, message->count, message->type, source, tag, comm,
                      &message->first);
    mfi_devices_lock(&deferral);
    if (code)
        (void)mfut_set_result(gate, NULL, 0);
    else
        (void)mfut_set_from(gate, message->first);
    mfut_release(gate);
    (void)conclude(0, message, received, &deferral, code ? NULL : f);
    return code;
}
