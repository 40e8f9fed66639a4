/* A receive that holds no stream cannot deadlock one, so its copy is enqueued only when the message
 * has arrived, or when other device work has to follow it: another access, a loan that is open, or
 * a stream that waits for the receive's future. */
#include "device/receive.h"

#include "device/access.h"
#include "device/admission.h"
#include "device/current.h"
#include "device/host_call.h"
#include "device/lifecycle.h"
#include "device/message.h"
#include "future/walk.h"

struct receive {
    struct pending_write write;
    struct embedded_callback cleanup;
    struct elements elements;
    int source;
    mfut_tensor *tensor;  /* with a reference */
    struct block *block;  /* the message's place, until a work has it */
    struct node node;     /* in `waiting` */
    mfut_future *message; /* the MPI receive, with a reference; NULL until it is posted */
    bool is_awaited;      /* a stream is about to wait for it */
    mfut_future *arrived; /* ends as the MPI receive does, unless the message is too short */
    struct work *copy;    /* with a reference; NULL until that is on a stream */
    mfut_future *copied;  /* the copy's future */
};

static struct list waiting; /* the receives that are a tensor's pending write */

static const char this_call[] = "mfut_tensor_irecv";
static const char not_copied[] = "a received message could not be copied to the device";

/* A write follows the tensor's earlier accesses anyway, so it loses nothing on a stream that ends
 * with one of them. A loop that enqueues many steps ahead then needs one stream for each tensor. */
static int choose_stream(const mfut_tensor *t, mfut_stream **stream)
{
    for (const struct use *use = t->uses; use; use = use->next) {
        *stream = use->stream;
        if (use->stream->role == STREAM_TRANSFER && use->last && !use->last->finished &&
            use->last->number + 1 == use->stream->next_number)
            return 0;
    }
    return mfi_transfer_stream(this_call, t->device, stream);
}

static void stop_waiting(struct receive *receive)
{
    if (node_is_listed(&receive->node))
        list_remove(&waiting, &receive->node);
}

/* The copy takes no slot: a receive that waited for one could deadlock with the peer's send. If the
 * stream has been held, the work must keep the block until the message is over, whatever fails. */
static int start_copy(struct pending_write *write)
{
    struct receive *receive = container_of(write, struct receive, write);
    mfut_tensor *t = receive->tensor;
    mfut_stream *stream = NULL;
    struct work *work = NULL;
    int code = choose_stream(t, &stream);
    if (!code)
        code = mfi_work_begin(this_call, stream, 1, &work);
    if (code)
        return code;
    t->pending = NULL;
    code = mfi_work_access(work, t, ACCESS_WRITE);
    if (!code)
        code = mfi_work_hold(work, receive->arrived);
    if (code) {
        t->pending = write;
        return mfi_work_commit(work, code);
    }
    stop_waiting(receive);
    work_keep_block(work, receive->block);
    receive->block = NULL;
    code = mfi_work_copy(work, MFUT_HOST_TO_DEVICE, t->view.data, work->blocks->memory, t->size);
    code = mfi_work_commit_with_future(work, code, &receive->copied);
    if (code) {
        mfi_tensor_fail(t, outcome_of_literal(code, not_copied));
        return code;
    }
    receive->copy = work_retain(work);
    mfi_work_record_access(work, t, ACCESS_WRITE);
    return 0;
}

static bool note_awaited(struct producer *producer, void *unused)
{
    (void)unused;
    for (struct node *node = waiting.first; node; node = list_next(&waiting, node)) {
        struct receive *receive = container_of(node, struct receive, node);
        receive->is_awaited |= receive->message == producer->future;
    }
    return false;
}

/* The walk does not find a message that has just arrived, so all those are copied too. */
int mfi_start_receives_of(mfut_future *f)
{
    int code = 0;
    if (waiting.first)
        mfi_walk_dependencies(f, &(struct walk){note_awaited, NULL, SIZE_MAX, .essential = true});
    for (struct node *node = waiting.first, *next; node; node = next) {
        struct receive *receive = container_of(node, struct receive, node);
        const mfut_future *message = receive->message;
        bool is_due = future_has_ended(message) ? !message->outcome.code : receive->is_awaited;
        next = list_next(&waiting, node);
        receive->is_awaited = false;
        if (!code && is_due && receive->tensor->pending == &receive->write)
            code = start_copy(&receive->write);
    }
    return code;
}

static int check_length(mfut_future *received, mfut_future *result, void *arg)
{
    const struct receive *receive = arg;
    const MPI_Status *status = outcome_status(&received->outcome);
    int count = receive->elements.count;
    if (!received->outcome.code && status && receive->source != MPI_PROC_NULL)
        MPI_Get_count(status, receive->elements.type, &count);
    if (count == receive->elements.count)
        return mfut_set_from(result, received);
    return fail(MFUT_ERR_TYPE,
                "%s: the message from rank %d is shorter than the tensor's %zu bytes%s", this_call,
                status->MPI_SOURCE, receive->tensor->size,
                count == 0 ? ": it is empty, as it is when the sender's work has failed" : "");
}

static int end_as_receive(mfut_future *copied, mfut_future *result, void *arrived)
{
    (void)copied;
    return mfut_set_from(result, arrived);
}

/* Under the lock. */
static int follow_copy(struct receive *receive, mfut_future *result)
{
    mfut_tensor *t = receive->tensor;
    const struct outcome *arrival = &receive->arrived->outcome;
    int code = arrival->code || t->pending != &receive->write ? 0 : start_copy(&receive->write);
    stop_waiting(receive);
    if (t->pending == &receive->write) {
        t->pending = NULL;
        if (arrival->code != MFUT_ERR_CANCELLED) /* which has written nothing */
            mfi_tensor_fail(t, code ? outcome_of_literal(code, not_copied)
                                    : mfi_outcome_pass_failure(arrival));
    }
    /* Whoever sees the receive fail must find the tensor failed, though the copy is not over. */
    if (arrival->code && receive->copy && !receive->copy->failure.code)
        receive->copy->failure = mfi_outcome_pass_failure(arrival);
    if (arrival->code || (receive->block && !code)) /* the second: the source is MPI_PROC_NULL */
        return mfut_set_from(result, receive->arrived);
    if (!code && !receive->copied)
        code = fail(MFUT_ERR_DEVICE, "%s: the message could not be copied to %s", this_call,
                    t->device->name);
    if (!code)
        code = mfut_chain(&receive->copied, end_as_receive, receive->arrived);
    return code ? code : mfut_set_from(result, receive->copied);
}

static int copy_to_device(mfut_future *arrived, mfut_future *result, void *receive)
{
    (void)arrived;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = follow_copy(receive, result);
    mfi_devices_unlock(&deferral);
    return code;
}

static void free_receive(struct embedded_callback *callback)
{
    struct receive *receive = container_of(callback, struct receive, cleanup);
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    stop_waiting(receive);
    if (receive->message)
        future_unref(receive->message);
    mfut_release(receive->arrived);
    mfut_release(receive->copied);
    mfi_work_release(receive->copy);
    mfi_block_put(receive->block);
    mfi_tensor_release(receive->tensor);
    mfi_devices_unlock(&deferral);
    free(receive);
}

/* A posted receive cannot be taken back, so all that can fail comes first: the functions hang on a
 * promise, which is then linked to the receive. Whatever future there is frees `receive`. */
static int prepare(struct receive *receive, struct dispatch_frame *deferral, mfut_future **promise,
                   mfut_future **last)
{
    mfut_tensor *t = receive->tensor;
    int code = mfi_device_start(this_call, t->device);
    if (!code)
        code = mfi_block_get(this_call, t->device, t->size, true, deferral, &receive->block);
    if (!code)
        code = mfi_tensor_close_accesses(this_call, t, ACCESS_WRITE);
    if (!code)
        code = mfut_create(promise);
    if (!code)
        code = mfut_then(*promise, check_length, receive, &receive->arrived);
    if (!code)
        code = mfut_then(receive->arrived, copy_to_device, receive, last);
    if (receive->arrived)
        mfi_callback_attach(code ? receive->arrived : *last, &receive->cleanup);
    else
        free_receive(&receive->cleanup);
    return code;
}

static bool is_lent(const mfut_tensor *t)
{
    const struct use *use = t->uses;
    while (use && !(use->open && use->loans))
        use = use->next;
    return use != NULL;
}

/* A copy that cannot be enqueued here stays pending, and is tried again. */
static void become_last_write(struct receive *receive, mfut_future *message)
{
    mfut_tensor *t = receive->tensor;
    future_ref(message);
    receive->message = message;
    list_append(&waiting, &receive->node);
    if (t->pending) /* another thread's, which is at once overwritten */
        (void)t->pending->start(t->pending);
    t->pending = &receive->write;
    if (is_lent(t))
        (void)start_copy(&receive->write);
}

int mfut_tensor_irecv(mfut_tensor *t, int source, int tag, MPI_Comm comm, mfut_future **f)
{
    struct elements elements;
    clear_output(f);
    int code = mfi_message_of(__func__, t, &elements);
    struct receive *receive = code ? NULL : malloc(sizeof *receive);
    if (!receive)
        return code ? code : fail_nomem(__func__);
    *receive = (struct receive){{start_copy},
                                .cleanup.run = free_receive,
                                .elements = elements,
                                .source = source,
                                .tensor = mfut_tensor_retain(t)};
    mfut_future *promise = NULL;
    mfut_future *last = NULL;
    mfut_future *received = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    code = prepare(receive, &deferral, &promise, &last);
    if (!code) {
        mfi_devices_unlock(&deferral); /* MPI may run the program's error handler */
        code = mfut_irecv(receive->block->memory, elements.count, elements.type, source, tag, comm,
                          &received);
        mfi_devices_lock(&deferral);
    }
    if (!code && source != MPI_PROC_NULL)
        become_last_write(receive, received);
    if (!code)
        (void)mfut_forward(promise, &received);
    else if (promise)
        (void)mfut_set_result(promise, NULL, 0);
    mfut_release(promise);
    if (f && !code)
        *f = last;
    else
        mfut_release(last);
    mfi_devices_unlock(&deferral);
    return code;
}
