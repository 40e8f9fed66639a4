#include "intercept/file_eager.h"

#include "base/list.h"
#include "base/lock.h"
#include "base/slab.h"
#include "mpi/completion.h"

struct transfer {
    MPI_Status status;
    MPI_File file;
    struct node node; /* guarded by splits_lock */
};

static spinlock splits_lock;
static struct list splits; /* those that have begun and not ended */

BEGIN_HANDING_ON_MEMORY
MPI_Status *mfi_eager_prepare(MPI_File file)
{
    struct transfer *transfer = heap_alloc(sizeof *transfer);
    if (!transfer) {
        PMPI_File_call_errhandler(file, MPI_ERR_NO_MEM);
        return NULL;
    }
    *transfer = (struct transfer){.status = mfi_empty_status, .file = file};
    return &transfer->status;
}
END_HANDING_ON_MEMORY

static int query_transfer(void *transfer, MPI_Status *status)
{
    *status = ((struct transfer *)transfer)->status;
    return MPI_SUCCESS;
}

static int free_transfer(void *transfer)
{
    free(transfer);
    return MPI_SUCCESS;
}

static int ignore_cancel(void *transfer, int complete)
{
    (void)transfer;
    (void)complete;
    return MPI_SUCCESS;
}

int mfi_eager_make_request(MPI_Status *status, int error, MPI_Request *request)
{
    struct transfer *transfer = container_of(status, struct transfer, status);
    if (error == MPI_SUCCESS)
        error =
            PMPI_Grequest_start(query_transfer, free_transfer, ignore_cancel, transfer, request);
    if (error == MPI_SUCCESS)
        return PMPI_Grequest_complete(*request);
    free(transfer);
    return error;
}

int mfi_eager_begin_split(MPI_Status *status, int error)
{
    struct transfer *transfer = container_of(status, struct transfer, status);
    if (error != MPI_SUCCESS) {
        free(transfer);
        return error;
    }
    spin_lock(&splits_lock);
    list_append(&splits, &transfer->node);
    spin_unlock(&splits_lock);
    return MPI_SUCCESS;
}

bool mfi_eager_end_split(MPI_File file, MPI_Status *status)
{
    spin_lock(&splits_lock);
    struct node *node = splits.first;
    while (node && container_of(node, struct transfer, node)->file != file)
        node = list_next(&splits, node);
    if (node)
        list_remove(&splits, node);
    spin_unlock(&splits_lock);
    if (!node)
        return false;
    struct transfer *transfer = container_of(node, struct transfer, node);
    if (status != MPI_STATUS_IGNORE)
        *status = transfer->status;
    free(transfer);
    return true;
}
