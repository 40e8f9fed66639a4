#include "patterns/private_comm.h"

#include "mpi/completion.h"
#include "mpi/operation.h"
#include "mpi/quirks.h"

#include <pthread.h>

static pthread_mutex_t keyval_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards its making */
static atomic_int keyval = MPI_KEYVAL_INVALID;

static spinlock all_lock;
static struct list all;

static void free_comm(struct private_comm *private_comm)
{
    int finalized = 0;
    PMPI_Finalized(&finalized);
    spin_lock(&all_lock);
    bool is_listed = node_is_listed(&private_comm->node);
    if (is_listed)
        list_remove(&all, &private_comm->node);
    spin_unlock(&all_lock);
    if (is_listed && private_comm->error == MPI_SUCCESS && !finalized)
        PMPI_Comm_free(&private_comm->comm);
}

void mfi_private_comm_release(struct private_comm *private_comm)
{
    if (counter_add(&private_comm->references, -1) != 0)
        return;
    free_comm(private_comm);
    free(private_comm);
}

static int delete_attribute(MPI_Comm comm, int key, void *private_comm, void *unused)
{
    (void)comm, (void)key, (void)unused;
    mfi_private_comm_release(private_comm);
    return MPI_SUCCESS;
}

/* MPI deletes the attributes of MPI_COMM_WORLD only when it takes no more calls. An older attribute
 * of MPI_COMM_SELF may still exchange after this, and then gets a new key and new duplicates. */
static void free_all_comms(void)
{
    while (all.first)
        free_comm(container_of(all.first, struct private_comm, node));
    PMPI_Comm_free_keyval(&(int){atomic_exchange(&keyval, MPI_KEYVAL_INVALID)});
}

static COLD int create_keyval(void)
{
    static struct stop_hook at_stop = {.run = free_all_comms};
    int error = MPI_SUCCESS;
    pthread_mutex_lock(&keyval_mutex);
    int made = atomic_load(&keyval);
    if (made == MPI_KEYVAL_INVALID)
        error = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_attribute, &made, NULL);
    error = error_of_call(error, made == MPI_KEYVAL_INVALID);
    if (error == MPI_SUCCESS)
        atomic_store(&keyval, made);
    pthread_mutex_unlock(&keyval_mutex);
    if (error == MPI_SUCCESS)
        mfi_quirks_at_stop(&at_stop);
    return error;
}

int mfi_private_comm_find(const char *call, MPI_Comm parent, struct private_comm **found)
{
    int exists = FLAG_UNWRITTEN;
    int error = likely(atomic_load(&keyval) != MPI_KEYVAL_INVALID) ? MPI_SUCCESS : create_keyval();
    *found = NULL;
    if (error != MPI_SUCCESS)
        return mfi_fail_mpi(call, "MPI_Comm_create_keyval", error);
    error = PMPI_Comm_get_attr(parent, keyval, found, &exists);
    error = error_of_call(error, exists == FLAG_UNWRITTEN);
    if (error != MPI_SUCCESS || !exists)
        *found = NULL;
    else
        counter_add(&(*found)->references, 1);
    return error == MPI_SUCCESS ? 0 : mfi_fail_mpi(call, "MPI_Comm_get_attr", error);
}

BEGIN_HANDING_ON_MEMORY
int mfi_private_comm_create(const char *call, MPI_Comm parent, int size, struct private_comm **made)
{
    struct private_comm *private_comm = heap_alloc(sizeof *private_comm);
    if (!private_comm)
        return fail_nomem(call);
    *private_comm =
        (struct private_comm){MPI_COMM_NULL, size, .references = 1, .request = MPI_REQUEST_NULL};
    int code = mfi_comm_retain(call, parent, &private_comm->parent_ref);
    int error = code ? MPI_SUCCESS : PMPI_Comm_set_attr(parent, keyval, private_comm);
    if (code || error != MPI_SUCCESS) {
        mfi_comm_release(private_comm->parent_ref);
        free(private_comm);
        return code ? code : mfi_fail_mpi(call, "MPI_Comm_set_attr", error);
    }
    error = PMPI_Comm_idup(parent, &private_comm->comm, &private_comm->request);
    error = error_of_call(error, private_comm->request == MPI_REQUEST_NULL);
    if (error != MPI_SUCCESS) {
        mfi_comm_release(private_comm->parent_ref);
        PMPI_Comm_delete_attr(parent, keyval);
        return mfi_fail_mpi(call, "MPI_Comm_idup", error);
    }
    mfi_duplicating_begin(&private_comm->duplicating, parent);
    counter_add(&private_comm->references, 1);
    spin_lock(&all_lock);
    list_append(&all, &private_comm->node);
    spin_unlock(&all_lock);
    *made = private_comm;
    return 0;
}
END_HANDING_ON_MEMORY

/* The release pairs with the acquire of the later rounds. */
void mfi_private_comm_poll(struct private_comm *private_comm)
{
    MPI_Status status;
    if (!mfi_test_request(&private_comm->request, TEST_ALONE, MPI_COMM_NULL, &status))
        return;
    private_comm->error = status.MPI_ERROR;
    if (private_comm->error == MPI_SUCCESS)
        PMPI_Comm_set_errhandler(private_comm->comm, MPI_ERRORS_RETURN);
    mfi_duplicating_end(&private_comm->duplicating);
    mfi_comm_release(private_comm->parent_ref);
    store_release(&private_comm->is_ready, true);
}
