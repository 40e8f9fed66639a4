#include "mpi/comm_ref.h"

#include "base/list.h"
#include "base/slab.h"
#include "mpi/comm_info.h"
#include "mpi/completion.h"
#include "mpi/operation.h"
#include "progress/blocked.h"

struct comm_ref {
    struct node node; /* this and the next: guarded by refs_lock */
    size_t count;
    MPI_Comm comm;
    MPI_Request request;
};

static spinlock refs_lock;
static struct list refs;

static struct comm_ref *retain_existing(MPI_Comm comm)
{
    struct comm_ref *found = NULL;
    spin_lock(&refs_lock);
    for (struct node *node = refs.first; node && !found; node = list_next(&refs, node))
        if (container_of(node, struct comm_ref, node)->comm == comm)
            found = container_of(node, struct comm_ref, node);
    if (found)
        found->count++;
    spin_unlock(&refs_lock);
    return found;
}

/* Threads that race may each add an entry for one communicator, which does no harm. */
int mfi_comm_retain(const char *call, MPI_Comm comm, struct comm_ref **ref)
{
    *ref = NULL;
    if (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF)
        return 0;
    *ref = retain_existing(comm);
    if (*ref)
        return 0;
    struct comm_ref *added = heap_alloc(sizeof *added);
    if (!added)
        return fail_nomem(call);
    *added = (struct comm_ref){.count = 1, .comm = comm, .request = MPI_REQUEST_NULL};
    int error = PMPI_Recv_init(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &added->request);
    error = error_of_call(error, added->request == MPI_REQUEST_NULL);
    if (error != MPI_SUCCESS) {
        free(added);
        return mfi_fail_mpi(call, "MPI_Recv_init", error);
    }
    if (is_watching())
        mfi_comm_note(comm);
    spin_lock(&refs_lock);
    list_append(&refs, &added->node);
    spin_unlock(&refs_lock);
    *ref = added;
    return 0;
}

void mfi_comm_release(struct comm_ref *ref)
{
    if (!ref)
        return;
    spin_lock(&refs_lock);
    bool last = --ref->count == 0;
    if (last)
        list_remove(&refs, &ref->node);
    spin_unlock(&refs_lock);
    if (last) {
        PMPI_Request_free(&ref->request);
        free(ref);
    }
}
