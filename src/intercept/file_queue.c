#include "intercept/file_queue.h"

#include "grequest/drive.h"
#include "mpi/completion.h"
#include "mpi/operation.h"

#include <limits.h>

struct file_operation {
    struct pollable pollable;
    struct node node;                 /* this and the next: guarded by operations_lock */
    struct file_operation *successor; /* the next one on the same file */
    atomic_bool has_turn;             /* released by its predecessor, and acquired by its poll */
    struct file_access access;        /* with an explicit offset, and a datatype of its own */
    MPI_Request request;              /* null until it has started */
};

static spinlock operations_lock;
static struct list operations; /* of all files, in call order */

/* Under the lock. */
static struct file_operation *newest_on(MPI_File file)
{
    for (struct node *node = operations.first; node;) {
        node = node->previous;
        struct file_operation *operation = container_of(node, struct file_operation, node);
        if (operation->access.file == file)
            return operation;
        if (node == operations.first)
            break;
    }
    return NULL;
}

/* Tells whether the operation has its turn at once. */
static bool join_queue(struct file_operation *operation)
{
    spin_lock(&operations_lock);
    struct file_operation *predecessor = newest_on(operation->access.file);
    if (predecessor)
        predecessor->successor = operation;
    store_relaxed(&operation->has_turn, !predecessor);
    list_append(&operations, &operation->node);
    spin_unlock(&operations_lock);
    return !predecessor;
}

static void leave_queue(struct file_operation *operation)
{
    PMPI_Type_free(&operation->access.type);
    spin_lock(&operations_lock);
    if (operation->successor)
        store_release(&operation->successor->has_turn, true);
    list_remove(&operations, &operation->node);
    spin_unlock(&operations_lock);
}

static int start(struct file_operation *operation)
{
    const struct file_access *access = &operation->access;
    int error = MPI_SUCCESS;
#define START(call, count)                                                                         \
    call(access->file, access->offset, (void *)(uintptr_t)access->buffer, count, access->type,     \
         &operation->request)
    if (access->count <= INT_MAX)
        error = access->writes ? START(PMPI_File_iwrite_at_all, (int)access->count)
                               : START(PMPI_File_iread_at_all, (int)access->count);
#ifdef HAVE_MPI_ISEND_C
    else
        error = access->writes ? START(PMPI_File_iwrite_at_all_c, access->count)
                               : START(PMPI_File_iread_at_all_c, access->count);
#endif
    return error_of_call(error, operation->request == MPI_REQUEST_NULL);
}

static bool poll_file_operation(struct pollable *pollable)
{
    struct file_operation *operation = container_of(pollable, struct file_operation, pollable);
    if (!load_acquire(&operation->has_turn))
        return false;
    MPI_Status status = mfi_empty_status;
    if (operation->request == MPI_REQUEST_NULL)
        status.MPI_ERROR = start(operation);
    if (status.MPI_ERROR == MPI_SUCCESS &&
        !mfi_test_request(&operation->request, TEST_ALONE, MPI_COMM_NULL, &status))
        return false;
    PMPI_Status_set_cancelled(&status, false);
    pollable->producer.future->outcome =
        status.MPI_ERROR == MPI_SUCCESS
            ? (struct outcome){.status = status, .form = FORM_STATUS}
            : mfi_outcome_of_mpi_failure("a collective file operation", &status);
    leave_queue(operation);
    return true;
}

static void free_file_operation(struct producer *producer)
{
    free(container_of(producer, struct file_operation, pollable.producer));
}

static void free_unless_predefined(MPI_Datatype type)
{
    int combiner = MPI_COMBINER_NAMED;
#ifdef HAVE_MPI_ISEND_C /* the older call refuses a type that was made with large counts */
    MPI_Count counts[4];
    PMPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
#else
    int counts[3];
    PMPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
#endif
    if (combiner != MPI_COMBINER_NAMED)
        PMPI_Type_free(&type);
}

/* In elementary types of the file's view. Negative unless it is a whole number of them. */
static MPI_Offset length_of(const struct file_access *access)
{
    MPI_Offset displacement = 0;
    MPI_Datatype elementary = MPI_DATATYPE_NULL;
    MPI_Datatype layout = MPI_DATATYPE_NULL;
    char representation[MPI_MAX_DATAREP_STRING + 1];
    if (PMPI_File_get_view(access->file, &displacement, &elementary, &layout, representation) !=
        MPI_SUCCESS)
        return -1;
    MPI_Count unit = 0;
    MPI_Count size = 0;
    PMPI_Type_size_x(elementary, &unit);
    PMPI_Type_size_x(access->type, &size);
    free_unless_predefined(elementary);
    free_unless_predefined(layout);
    if (unit <= 0 || __builtin_mul_overflow(size, access->count, &size) || size % unit != 0)
        return -1;
    return size / unit;
}

bool mfi_file_queue_accepts(const struct file_access *access)
{
    int mode = 0;
    if (access->file == MPI_FILE_NULL || access->type == MPI_DATATYPE_NULL || access->count < 0 ||
        access->offset < 0 || PMPI_File_get_amode(access->file, &mode) != MPI_SUCCESS)
        return false;
    int forbidden = MPI_MODE_SEQUENTIAL | (access->writes ? MPI_MODE_RDONLY : MPI_MODE_WRONLY);
    return !(mode & forbidden) && length_of(access) >= 0 &&
           check_running("a collective file operation") == 0;
}

/* Fills in the operation's own arguments, queues it, and starts it if it has its turn. */
static int submit(struct file_operation *operation, const struct file_access *access)
{
    struct file_access *own = &operation->access;
    *own = *access;
    int error =
        access->at_file_pointer ? PMPI_File_get_position(access->file, &own->offset) : MPI_SUCCESS;
    if (error == MPI_SUCCESS)
        error = PMPI_Type_dup(access->type, &own->type);
    if (error != MPI_SUCCESS)
        return error;
    if (join_queue(operation))
        error = start(operation);
    if (error != MPI_SUCCESS)
        leave_queue(operation);
    else if (access->at_file_pointer)
        PMPI_File_seek(access->file, own->offset + length_of(access), MPI_SEEK_SET);
    return error;
}

static struct queue queue = {{mfi_queue_poll, .urgency = POLL_IN_MPI}, .poll = poll_file_operation};

int mfi_file_queue_add(const struct file_access *access, MPI_Request *request)
{
    static const struct pollable_type type = {
        {.kind = "collective file operation", .dispose = free_file_operation, .is_polled = true},
        &queue};
    mfut_future *f = future_alloc(FLAG_WATCHER_SPARE);
    struct file_operation *operation = f ? heap_alloc(sizeof *operation) : NULL;
    if (!operation) {
        future_discard(f);
        PMPI_File_call_errhandler(access->file, MPI_ERR_NO_MEM);
        return MPI_ERR_NO_MEM;
    }
    *operation = (struct file_operation){.request = MPI_REQUEST_NULL};
    int error = submit(operation, access);
    if (error != MPI_SUCCESS) {
        free(operation);
        future_discard(f);
        return error;
    }
    mfut_future *handle = NULL;
    mfi_mpi_grants++; /* a thread that is inside MPI may call it */
    mfi_source_add(&queue.source);
    future_set_producer(f, &operation->pollable.producer, &type.producer);
    mfi_pollable_start(&operation->pollable, &handle);
    int code = mfut_request(handle, 0, request);
    mfut_release(handle);
    mfi_mpi_grants--;
    return code ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static bool has_operations(MPI_File file)
{
    spin_lock(&operations_lock);
    bool any = newest_on(file) != NULL;
    spin_unlock(&operations_lock);
    return any;
}

void mfi_file_queue_drain(MPI_File file)
{
    for (struct blocked_call call = {.need = DRIVE_ALWAYS}; has_operations(file);)
        drive_before_test(&call, 0, NULL);
}
