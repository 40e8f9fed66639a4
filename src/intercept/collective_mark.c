#include "intercept/collective_mark.h"

#include "base/slab.h"
#include "grequest/drive.h"

#include <pthread.h>
#include <stdlib.h>

atomic_size_t mfi_driven_comms;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the making of the key */
static atomic_int key = MPI_KEYVAL_INVALID;               /* it lasts as long as MPI */

struct family *mfi_family_create(void)
{
    struct family *family = heap_alloc(sizeof *family);
    if (family) {
        family->channel = MPI_COMM_NULL;
        atomic_init(&family->references, 1);
    }
    return family;
}

/* The marks of the predefined communicators may be deleted late in MPI_Finalize. */
void mfi_family_release(struct family *family)
{
    if (!family || atomic_fetch_sub(&family->references, 1) != 1)
        return;
    int finalized = 0;
    PMPI_Finalized(&finalized);
    if (family->channel != MPI_COMM_NULL && !finalized)
        PMPI_Comm_free(&family->channel);
    free(family);
}

/* A duplicate would run the copy functions of the program's attributes. */
int mfi_family_open_channel(struct family *family, MPI_Comm comm)
{
    int error = PMPI_Comm_split(comm, 0, 0, &family->channel);
    if (error != MPI_SUCCESS)
        family->channel = MPI_COMM_NULL;
    if (family->channel == MPI_COMM_NULL)
        return error != MPI_SUCCESS ? error : MPI_ERR_OTHER;
    return PMPI_Comm_set_errhandler(family->channel, MPI_ERRORS_RETURN);
}

static void count_mark(struct family *family)
{
    atomic_fetch_add(&family->references, 1);
    atomic_fetch_add(&mfi_driven_comms, 1);
}

/* The duplicate that MPI keeps inside a file or a window is not the program's, and gets no mark. */
static int copy_mark(MPI_Comm comm, int unused_key, void *state, void *family, void *copy,
                     int *is_copied)
{
    (void)comm;
    (void)unused_key;
    (void)state;
    *is_copied = !mfi_wrappers_bypassed;
    if (*is_copied) {
        count_mark(family);
        *(void **)copy = family;
    }
    return MPI_SUCCESS;
}

static int delete_mark(MPI_Comm comm, int unused_key, void *family, void *state)
{
    (void)comm;
    (void)unused_key;
    (void)state;
    atomic_fetch_sub(&mfi_driven_comms, 1);
    mfi_family_release(family);
    return MPI_SUCCESS;
}

static int make_key(void)
{
    int error = MPI_SUCCESS;
    pthread_mutex_lock(&mutex);
    int made = atomic_load(&key);
    if (made == MPI_KEYVAL_INVALID)
        error = PMPI_Comm_create_keyval(copy_mark, delete_mark, &made, NULL);
    if (error == MPI_SUCCESS)
        atomic_store(&key, made);
    pthread_mutex_unlock(&mutex);
    return error;
}

int mfi_mark_driven(MPI_Comm comm, struct family *family)
{
    int error = make_key();
    if (error != MPI_SUCCESS)
        return error;
    count_mark(family);
    error = PMPI_Comm_set_attr(comm, atomic_load(&key), family);
    if (error != MPI_SUCCESS)
        delete_mark(comm, MPI_KEYVAL_INVALID, family, NULL);
    return error;
}

int mfi_unmark_driven(MPI_Comm comm)
{
    return PMPI_Comm_delete_attr(comm, atomic_load(&key));
}

/* The code does not tell of a refusal: MPICH 5 gives MPI_SUCCESS once it has run an error handler
 * of the application's. */
bool mfi_find_family(MPI_Comm comm, struct family **family, int *error)
{
    enum { NO_ANSWER = -1 };
    *family = NULL;
    *error = MPI_SUCCESS;
    if (!atomic_load(&mfi_driven_comms) || comm == MPI_COMM_NULL || mfi_wrappers_bypassed)
        return true;
    void *value = NULL;
    int found = NO_ANSWER;
    *error = PMPI_Comm_get_attr(comm, atomic_load(&key), &value, &found);
    if (*error != MPI_SUCCESS || found == NO_ANSWER)
        return false;
    *family = found ? value : NULL;
    return true;
}
