/* A future's outcome as a message. */
#include "compose/callback.h"
#include "compose/pending_work.h"
#include "future/read.h"
#include "mpi/bytes.h"
#include "mpi/comm_ref.h"
#include "mpi/completion.h"
#include "mpi/envelope.h"
#include "mpi/operation.h"
#include "mpi/probe.h"
#include "mpi/request_info.h"
#include "patterns/pattern.h"

/* A message is the value's bytes, or a failure's text, and then this. */
struct trailer {
    int32_t code;
    uint32_t mark;
};
enum { MARK = 0x6d667574, BUCKET_BITS = 14 };

struct outcome_send {
    struct pattern pattern;
    struct embedded_callback callback;
    /* These are guarded by `order_lock`, and used until the message has been posted. */
    struct node node;            /* in its bucket, while it is the oldest with its envelope */
    struct outcome_send *newest; /* with that envelope; valid in the oldest */
    struct outcome_send *next;   /* with that envelope, or NULL */
    bool is_ready;               /* its message has been made */

    int dest, tag;
    MPI_Comm comm;
    struct comm_ref *comm_ref;
    mfut_future *value; /* with a reference, until the message has been made */
    mfut_future *bytes; /* the value's, if they have to be fetched from a device; or NULL */
    void *message;      /* NULL if there was no memory for more than `trailer` */
    size_t size;
    struct trailer trailer;
    MPI_Request request;
};

/* The sends of one envelope are posted in the order of their calls. */
static spinlock order_lock;
static struct list buckets[1 << BUCKET_BITS];

static struct list *bucket_of(const struct outcome_send *send)
{
    uint64_t key = (uint64_t)(uintptr_t)send->comm * 31 + ((uint64_t)(unsigned)send->dest << 32) +
                   (unsigned)send->tag;
    return &buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static struct outcome_send *find_oldest(const struct outcome_send *like)
{
    assert_locked(&order_lock);
    const struct list *bucket = bucket_of(like);
    for (struct node *node = bucket->first; node; node = list_next(bucket, node)) {
        struct outcome_send *send = container_of(node, struct outcome_send, node);
        if (send->comm == like->comm && send->dest == like->dest && send->tag == like->tag)
            return send;
    }
    return NULL;
}

static void join_order(struct outcome_send *send)
{
    spin_lock(&order_lock);
    struct outcome_send *oldest = find_oldest(send);
    if (oldest)
        oldest->newest->next = send;
    else
        list_append(bucket_of(send), &send->node);
    (oldest ? oldest : send)->newest = send;
    spin_unlock(&order_lock);
}

/* Gives the next send with the envelope, if that is now for the caller to post. */
static struct outcome_send *leave_order(struct outcome_send *oldest)
{
    spin_lock(&order_lock);
    struct outcome_send *next = oldest->next;
    if (next) {
        next->newest = oldest->newest;
        list_replace(bucket_of(oldest), &oldest->node, &next->node);
    } else {
        list_remove(bucket_of(oldest), &oldest->node);
    }
    bool is_ready = next && next->is_ready;
    spin_unlock(&order_lock);
    return is_ready ? next : NULL;
}

static void post(struct outcome_send *send)
{
    struct bytes bytes;
    int error = bytes_describe(send->size, &bytes);
    if (error == MPI_SUCCESS)
        error = MPI_Isend(send->message ? send->message : &send->trailer, bytes.count, bytes.type,
                          send->dest, send->tag, send->comm, &send->request);
    bytes_done(&bytes);
    error = error_of_call(error, send->request == MPI_REQUEST_NULL);
    if (error == MPI_SUCCESS && is_watching())
        mfi_request_note_own(send->request, send->comm, send->dest, send->tag);
    if (error == MPI_SUCCESS)
        return;
    send->request = MPI_REQUEST_NULL;
    mfi_pattern_fail_with_error(&send->pattern, "mfut_send_future", error);
}

static void post_in_turn(struct outcome_send *send)
{
    spin_lock(&order_lock);
    send->is_ready = true;
    send = node_is_listed(&send->node) ? send : NULL;
    spin_unlock(&order_lock);
    while (send) {
        post(send);
        struct outcome_send *next = leave_order(send);
        mfi_pollable_queue(&send->pattern.pollable);
        send = next;
    }
}

static void make_message(struct outcome_send *send, int code, const void *data, size_t size)
{
    send->message = heap_alloc_array(sizeof send->trailer, size, 1);
    send->trailer = (struct trailer){send->message || code ? code : MFUT_ERR_NOMEM, MARK};
    send->size = sizeof send->trailer + (send->message ? size : 0);
    if (!send->message) {
        if (!send->pattern.outcome.code)
            send->pattern.outcome = mfi_outcome_format(
                MFUT_ERR_NOMEM, "mfut_send_future: out of memory for %zu bytes", size);
        return;
    }
    if (size)
        memcpy(send->message, data, size);
    memcpy((char *)send->message + size, &send->trailer, sizeof send->trailer);
}

/* The receiver gets a value's failure, and with it the duty to look at that. A value that cannot be
 * sent fails both ends. */
static void read_value(struct outcome_send *send, int code)
{
    const mfut_future *value = send->bytes ? send->bytes : send->value;
    const void *data = NULL;
    size_t size = 0;
    if (!code && !value->outcome.code && has_flag(send->value, FLAG_LOST_STEP)) {
        send->pattern.outcome = mfi_outcome_of_lost_step();
        make_message(send, send->pattern.outcome.code, mfi_outcome_message(&send->pattern.outcome),
                     strlen(mfi_outcome_message(&send->pattern.outcome)));
        return;
    }
    if (!code)
        code = mfi_read_bytes("mfut_send_future", value, &data, &size);
    if (code) {
        data = mfut_last_error();
        size = strlen(data);
    }
    if (code && !send->value->outcome.code)
        send->pattern.outcome = mfi_outcome_format(code, "%s", (const char *)data);
    make_message(send, code, data, size);
}

static void set_upstream(struct outcome_send *send, mfut_future *upstream)
{
    mfut_future *sent = send->pattern.pollable.producer.future;
    spin_lock(&sent->lock);
    sent->upstream = upstream;
    spin_unlock(&sent->lock);
}

static void on_value(struct embedded_callback *callback)
{
    struct outcome_send *send = container_of(callback, struct outcome_send, callback);
    int code = 0;
    set_upstream(send, NULL);
    if (!send->bytes && !(code = mfi_pending_work_fetch_bytes(send->value, &send->bytes)) &&
        send->bytes) {
        mfi_callback_attach(send->bytes, callback);
        return;
    }
    read_value(send, code);
    mfut_release(send->bytes);
    mfi_future_unref(send->value);
    post_in_turn(send);
}

static bool poll_send(struct pattern *pattern)
{
    struct outcome_send *send = container_of(pattern, struct outcome_send, pattern);
    MPI_Status status;
    enum test_method method =
        handler_hides_errors(send->comm) ? TEST_WITH_HANDLER_DEFERRED : TEST_ALONE;
    if (!mfi_test_request(&send->request, method, send->comm, &status))
        return false;
    if (status.MPI_ERROR != MPI_SUCCESS)
        mfi_pattern_fail_in_mpi(pattern, "mfut_send_future", &status);
    free(send->message);
    counter_add(&mfi_further_requests, -1);
    mfi_comm_release(send->comm_ref);
    return true;
}

static void describe_send(const struct producer *producer, struct description *description)
{
    const struct outcome_send *send = (const struct outcome_send *)producer;
    mfi_describe_envelope(description, WAIT_SEND, "of a future to", send->dest, send->tag,
                          send->comm);
}

static void free_send(struct producer *producer)
{
    free(container_of(producer, struct outcome_send, pattern.pollable.producer));
}

int mfut_send_future(mfut_future *value, int dest, int tag, MPI_Comm comm, mfut_future **sent)
{
    static const struct pattern_type type = {
        PATTERN_TYPE(.kind = "send", .describe = describe_send, .dispose = free_send), poll_send};
    struct comm_ref *comm_ref = NULL;
    int code = value ? check_may_start_mpi(__func__) : fail_missing_future(__func__);
    if (!code)
        code = check_room_for_requests(__func__, 1);
    if (!code)
        code = mfi_check_destination(__func__, dest, tag, comm);
    if (!code)
        code = mfi_comm_retain(__func__, comm, &comm_ref);
    struct outcome_send *send = code ? NULL : heap_alloc(sizeof *send);
    if (send)
        *send = (struct outcome_send){.callback.run = on_value,
                                      .dest = dest,
                                      .tag = tag,
                                      .comm = comm,
                                      .comm_ref = comm_ref,
                                      .value = value,
                                      .request = MPI_REQUEST_NULL};
    if (!send || !pattern_open(&send->pattern, &type)) {
        free(send);
        mfi_comm_release(comm_ref);
        clear_output(sent);
        return code ? code : fail_nomem(__func__);
    }
    future_ref(value);
    send->pattern.pollable.producer.future->upstream = value;
    counter_add(&mfi_further_requests, 1);
    join_order(send);
    future_publish(send->pattern.pollable.producer.future, sent);
    mfi_callback_attach(value, &send->callback);
    return 0;
}

static struct outcome read_message(struct shared_value *message)
{
    struct trailer trailer = {0};
    if (message->status.MPI_SOURCE == MPI_PROC_NULL)
        return outcome_empty();
    if (message->size >= sizeof trailer)
        memcpy(&trailer, message->payload + message->size - sizeof trailer, sizeof trailer);
    if (trailer.mark != MARK || trailer.code == MFUT_ERR_PENDING)
        return mfi_outcome_format(MFUT_ERR_TYPE,
                                  "mfut_recv_future: the %zu bytes from rank %d with tag %d are "
                                  "not from mfut_send_future",
                                  message->size, message->status.MPI_SOURCE,
                                  message->status.MPI_TAG);
    message->size -= sizeof trailer;
    message->payload[message->size] = '\0';
    if (trailer.code)
        return mfi_outcome_format(trailer.code, "%s",
                                  message->size ? (const char *)message->payload
                                                : mfut_strerror(trailer.code));
    PMPI_Status_set_elements_x(&message->status, MPI_BYTE, (MPI_Count)message->size);
    return (struct outcome){.shared = message, .form = FORM_SHARED_WITH_STATUS};
}

int mfut_recv_future(int source, int tag, MPI_Comm comm, mfut_future **f)
{
    static const struct probe_use use = {"mfut_recv_future", "of a future from", read_message};
    return mfi_probe_start(&use, source, tag, comm, f);
}
