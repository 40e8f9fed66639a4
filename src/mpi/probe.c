#include "mpi/probe.h"

#include "mpi/comm_ref.h"
#include "mpi/completion.h"
#include "mpi/envelope.h"
#include "mpi/operation.h"

#include <limits.h>

struct probe {
    struct pollable pollable;
    struct node unmatched; /* guarded by unmatched_lock */
    int source, tag;
    MPI_Comm comm;
    struct comm_ref *comm_ref; /* the program may free comm while the probe is pending */
    enum test_method test_method;
    enum { PROBING, MATCHED, RECEIVING } stage;
    MPI_Message message;
    MPI_Request request;
    MPI_Status status;
    struct shared_value *shared;
};

static spinlock unmatched_lock;
static struct list unmatched; /* in call order */

static void stop_matching(struct probe *probe)
{
    spin_lock(&unmatched_lock);
    if (node_is_listed(&probe->unmatched))
        list_remove(&unmatched, &probe->unmatched);
    spin_unlock(&unmatched_lock);
}

static bool is_first_to_match(const struct probe *probe, const MPI_Status *message)
{
    spin_lock(&unmatched_lock);
    struct node *node = unmatched.first;
    for (; node != &probe->unmatched; node = node->next) {
        const struct probe *earlier = container_of(node, struct probe, unmatched);
        if (earlier->comm == probe->comm &&
            (earlier->source == MPI_ANY_SOURCE || earlier->source == message->MPI_SOURCE) &&
            (earlier->tag == MPI_ANY_TAG || earlier->tag == message->MPI_TAG))
            break;
    }
    spin_unlock(&unmatched_lock);
    return node == &probe->unmatched;
}

static bool finish(struct probe *probe, struct outcome outcome)
{
    stop_matching(probe);
    mfi_comm_release(probe->comm_ref);
    if (probe->shared && probe->shared != outcome_shared(&outcome))
        shared_release(probe->shared);
    probe->pollable.producer.future->outcome = outcome;
    return true;
}

static bool finish_with_error(struct probe *probe, int error)
{
    probe->status.MPI_ERROR = error;
    return finish(probe, mfi_outcome_of_mpi_failure("mfut_probe_recv", &probe->status));
}

static size_t message_size(const MPI_Status *status)
{
    MPI_Count size = 0;
    MPI_Get_elements_x(status, MPI_BYTE, &size);
    return (size_t)size;
}

static bool make_room(struct probe *probe)
{
    size_t size = message_size(&probe->status);
    if (probe->shared && probe->shared->size == size)
        return true;
    if (probe->shared)
        shared_release(probe->shared);
    probe->shared = mfi_shared_create(size);
    return probe->shared != NULL;
}

/* Room is made before the match, because a matched message cannot be put back. */
static bool try_to_match(struct probe *probe)
{
    if (cancel_is_requested(&probe->pollable))
        return finish(probe, outcome_cancelled());
    int found = FLAG_UNWRITTEN;
    int error = PMPI_Iprobe(probe->source, probe->tag, probe->comm, &found, &probe->status);
    error = error_of_call(error, found == FLAG_UNWRITTEN);
    if (error != MPI_SUCCESS)
        return finish_with_error(probe, error);
    if (!found || !is_first_to_match(probe, &probe->status))
        return false;
    if (!make_room(probe))
        return finish(probe, mfi_outcome_format(MFUT_ERR_NOMEM,
                                                "mfut_probe_recv: out of memory for %zu bytes",
                                                message_size(&probe->status)));
    int source = probe->source == MPI_ANY_SOURCE ? probe->status.MPI_SOURCE : probe->source;
    found = FLAG_UNWRITTEN;
    error = PMPI_Improbe(source, probe->status.MPI_TAG, probe->comm, &found, &probe->message,
                         &probe->status);
    error = error_of_call(error, found == FLAG_UNWRITTEN);
    if (error != MPI_SUCCESS)
        return finish_with_error(probe, error);
    if (found) {
        stop_matching(probe);
        probe->stage = MATCHED;
    }
    return false;
}

/* A count is an int, so more bytes than that are received as one element of a type of that size. */
static int receive_large(struct probe *probe)
{
    const size_t piece = (size_t)1 << 30;
    size_t size = probe->shared->size;
    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    MPI_Datatype whole = MPI_DATATYPE_NULL;
    int error = MPI_Type_contiguous((int)piece, MPI_BYTE, &types[0]);
    if (error != MPI_SUCCESS)
        return error;
    error = MPI_Type_create_struct(2, (int[]){(int)(size / piece), (int)(size % piece)},
                                   (MPI_Aint[]){0, (MPI_Aint)(size - size % piece)}, types, &whole);
    MPI_Type_free(&types[0]);
    if (error != MPI_SUCCESS)
        return error;
    error = MPI_Type_commit(&whole);
    if (error == MPI_SUCCESS)
        error = MPI_Imrecv(probe->shared->payload, 1, whole, &probe->message, &probe->request);
    MPI_Type_free(&whole);
    return error;
}

/* If another thread took the message that was seen, the one that was matched may need other room.
 * It is never discarded, so without memory this is tried again. */
static bool try_to_receive(struct probe *probe)
{
    if (!make_room(probe))
        return false;
    size_t size = probe->shared->size;
    int error = size > INT_MAX ? receive_large(probe)
                               : MPI_Imrecv(probe->shared->payload, (int)size, MPI_BYTE,
                                            &probe->message, &probe->request);
    error = error_of_call(error, probe->request == MPI_REQUEST_NULL);
    if (error != MPI_SUCCESS)
        return finish_with_error(probe, error);
    probe->test_method =
        handler_hides_errors(probe->comm) ? TEST_WITH_HANDLER_DEFERRED : TEST_ALONE;
    probe->stage = RECEIVING;
    return false;
}

static bool poll_probe(struct pollable *pollable)
{
    struct probe *probe = container_of(pollable, struct probe, pollable);
    if (probe->stage == PROBING && try_to_match(probe))
        return true;
    if (probe->stage == MATCHED && try_to_receive(probe))
        return true;
    MPI_Status received;
    if (probe->stage != RECEIVING ||
        !mfi_test_request(&probe->request, probe->test_method, probe->comm, &received))
        return false;
    if (received.MPI_ERROR != MPI_SUCCESS)
        return finish_with_error(probe, received.MPI_ERROR);
    probe->shared->status = probe->status;
    probe->shared->status.MPI_ERROR = MPI_SUCCESS;
    return finish(probe,
                  (struct outcome){.shared = probe->shared, .form = FORM_SHARED_WITH_STATUS});
}

struct queue mfi_probes = {{mfi_queue_poll, .urgency = POLL_FOR_MESSAGE}, .poll = poll_probe};

static void describe_probe(const struct producer *producer, struct description *description)
{
    const struct probe *probe = (const struct probe *)producer;
    mfi_describe_envelope(description, "of any size from", probe->source, probe->tag, probe->comm);
}

static void free_probe(struct producer *producer)
{
    free(container_of(producer, struct probe, pollable.producer));
}

int mfut_probe_recv(int source, int tag, MPI_Comm comm, mfut_future **f)
{
    static const struct pollable_type type = {{.kind = "receive",
                                               .describe = describe_probe,
                                               .cancel = mfi_pollable_hurry,
                                               .dispose = free_probe,
                                               .is_polled = true},
                                              &mfi_probes};
    clear_output(f);
    int code = check_may_start_mpi(__func__);
    if (code)
        return code;
    int found = FLAG_UNWRITTEN; /* this probe only has MPI check the arguments */
    int error = PMPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE);
    error = error_of_call(error, found == FLAG_UNWRITTEN);
    if (error != MPI_SUCCESS)
        return mfi_fail_mpi(__func__, "MPI_Iprobe", error);
    struct comm_ref *comm_ref = NULL;
    code = mfi_comm_retain(__func__, comm, &comm_ref);
    if (code)
        return code;

    mfut_future *result = future_alloc(FLAG_WATCHER_SPARE);
    struct probe *probe = result ? heap_alloc(sizeof *probe) : NULL;
    if (!probe) {
        future_discard(result);
        mfi_comm_release(comm_ref);
        return fail_nomem(__func__);
    }
    *probe = (struct probe){.source = source,
                            .tag = tag,
                            .comm = comm,
                            .comm_ref = comm_ref,
                            .request = MPI_REQUEST_NULL,
                            .status = mfi_empty_status};
    spin_lock(&unmatched_lock);
    list_append(&unmatched, &probe->unmatched);
    spin_unlock(&unmatched_lock);
    future_set_producer(result, &probe->pollable.producer, &type.producer);
    mfi_pollable_start(&probe->pollable, f);
    return 0;
}
