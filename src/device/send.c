/* Sending tensors. */
#include "device/current.h"
#include "device/message.h"
#include "device/sequence.h"
#include "device/transfer.h"
#include "mpi/comm_ref.h"
#include "mpi/probe.h"

#include <search.h>

/* The sends that have yet to start to one rank on one communicator. */
struct destination {
    MPI_Comm comm;
    int rank;
    struct list sequence;
    size_t users;
};

static void *destinations; /* a tree of tsearch */

struct send {
    struct elements elements;
    int tag;
    struct destination *destination;
    struct comm_ref *comm_ref;
};

static int compare(const void *one, const void *other)
{
    const struct destination *a = one;
    const struct destination *b = other;
    if (a->comm != b->comm)
        return (uintptr_t)a->comm < (uintptr_t)b->comm ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* NULL if there is no memory. */
static struct destination *use_destination(MPI_Comm comm, int rank)
{
    const struct destination wanted = {.comm = comm, .rank = rank, .users = 1};
    struct destination *const *found = tfind(&wanted, &destinations, compare);
    if (found) {
        (*found)->users++;
        return *found;
    }
    struct destination *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = wanted;
    if (tsearch(made, &destinations, compare))
        return made;
    free(made);
    return NULL;
}

static void free_send(void *pointer)
{
    struct send *send = pointer;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    if (send->destination && --send->destination->users == 0) {
        tdelete(send->destination, &destinations, compare);
        free(send->destination);
    }
    mfi_devices_unlock(&deferral);
    mfi_comm_release(send->comm_ref);
    free(send);
}

static void release_future(void *f)
{
    mfut_release(f);
}

/* Without the empty message, the peer would take the next one for this. */
static int start_send(mfut_future *read, mfut_future *result, void *arg)
{
    const struct send *send = arg;
    const struct destination *to = send->destination;
    const void *elements = NULL;
    mfut_future *sent = NULL;
    int code = read->outcome.code ? 0 : mfut_value(read, &elements, NULL);
    if (!code && !read->outcome.code && !(code = mfut_defer(result, release_future, read))) {
        mfut_retain(read);
        code = mfut_isend(elements, send->elements.count, send->elements.type, to->rank, send->tag,
                          to->comm, &sent);
    }
    if (sent)
        return mfut_forward(result, &sent); /* linking a function's result cannot fail */
    if (code)
        (void)mfut_set_error(result, code, "%s", mfut_last_error());
    else
        (void)mfut_set_from(result, read);
    (void)mfut_isend(NULL, 0, send->elements.type, to->rank, send->tag, to->comm, NULL);
    return 0;
}

int mfut_tensor_isend(mfut_tensor *t, int dest, int tag, MPI_Comm comm, mfut_future **f)
{
    struct elements elements;
    struct comm_ref *comm_ref = NULL;
    clear_output(f);
    int code = mfi_message_of(__func__, t, &elements);
    if (!code)
        code = mfi_check_destination(__func__, dest, tag, comm);
    if (!code)
        code = mfi_comm_retain(__func__, comm, &comm_ref);
    struct send *send = code ? NULL : malloc(sizeof *send);
    if (!send) {
        mfi_comm_release(comm_ref);
        return code ? code : fail_nomem(__func__);
    }
    mfut_future *read = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    *send = (struct send){elements, tag, use_destination(comm, dest), comm_ref};
    code = send->destination
               ? mfi_tensor_read(__func__, t, mfi_current_stream(t->device), &deferral, &read)
               : fail_nomem(__func__);
    if (!code)
        code = mfi_sequence_add(__func__, &send->destination->sequence, read, start_send, free_send,
                                send, f);
    mfut_release(read);
    mfi_devices_unlock(&deferral);
    if (code)
        free_send(send);
    return code;
}
