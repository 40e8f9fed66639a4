#include "mpi/probe.h"

#include "mpi/bytes.h"
#include "mpi/comm_ref.h"
#include "mpi/completion.h"
#include "mpi/envelope.h"
#include "mpi/operation.h"

struct probe {
    struct pollable pollable;
    struct node unmatched; /* guarded by unmatched_lock */
    const struct probe_use *use;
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
    return finish(probe, mfi_outcome_of_mpi_failure(probe->use->call, &probe->status));
}

static bool make_room(struct probe *probe)
{
    size_t size = size_of_message(&probe->status);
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
        return finish(probe, mfi_outcome_format(MFUT_ERR_NOMEM, "%s: out of memory for %zu bytes",
                                                probe->use->call, size_of_message(&probe->status)));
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

/* If another thread took the message that was seen, the one that was matched may need other room.
 * It is never discarded, so without memory this is tried again. */
static bool try_to_receive(struct probe *probe)
{
    if (!make_room(probe))
        return false;
    int error = mfi_receive_matched(probe->shared->payload, probe->shared->size, &probe->message,
                                    &probe->request);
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
    return finish(probe, probe->use->read(probe->shared));
}

struct queue mfi_probes = {{mfi_queue_poll, .urgency = POLL_FOR_MESSAGE}, .poll = poll_probe};

static void describe_probe(const struct producer *producer, struct description *description)
{
    const struct probe *probe = (const struct probe *)producer;
    mfi_describe_envelope(description, WAIT_RECEIVE, probe->use->direction, probe->source,
                          probe->tag, probe->comm);
}

static void free_probe(struct producer *producer)
{
    free(container_of(producer, struct probe, pollable.producer));
}

int mfi_check_envelope(const char *call, int source, int tag, MPI_Comm comm)
{
    int found = FLAG_UNWRITTEN;
    int error = PMPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE);
    error = error_of_call(error, found == FLAG_UNWRITTEN);
    return error == MPI_SUCCESS ? 0 : mfi_fail_mpi(call, "MPI_Iprobe", error);
}

int mfi_probe_start(const struct probe_use *use, int source, int tag, MPI_Comm comm,
                    mfut_future **f)
{
    static const struct pollable_type type = {{.kind = "receive",
                                               .describe = describe_probe,
                                               .cancel = mfi_pollable_hurry,
                                               .dispose = free_probe,
                                               .is_polled = true},
                                              &mfi_probes};
    clear_output(f);
    struct comm_ref *comm_ref = NULL;
    int code = check_may_start_mpi(use->call);
    if (!code)
        code = mfi_check_envelope(use->call, source, tag, comm);
    if (!code)
        code = mfi_comm_retain(use->call, comm, &comm_ref);
    if (code)
        return code;

    mfut_future *result = future_alloc(FLAG_WATCHER_SPARE);
    struct probe *probe = result ? heap_alloc(sizeof *probe) : NULL;
    if (!probe) {
        future_discard(result);
        mfi_comm_release(comm_ref);
        return fail_nomem(use->call);
    }
    *probe = (struct probe){.use = use,
                            .source = source,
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

static struct outcome take_as_it_is(struct shared_value *message)
{
    return (struct outcome){.shared = message, .form = FORM_SHARED_WITH_STATUS};
}

int mfut_probe_recv(int source, int tag, MPI_Comm comm, mfut_future **f)
{
    static const struct probe_use use = {"mfut_probe_recv", "of any size from", take_as_it_is};
    return mfi_probe_start(&use, source, tag, comm, f);
}

int mfi_check_destination(const char *call, int dest, int tag, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = PMPI_Send_init(NULL, 0, MPI_BYTE, dest, tag, comm, &request);
    if (request == MPI_REQUEST_NULL)
        return mfi_fail_mpi(call, "MPI_Send_init", error_of_call(error, true));
    PMPI_Request_free(&request);
    return 0;
}
