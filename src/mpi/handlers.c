#include "mpi/handlers.h"

#include "base/errhandler.h"
#include "base/notice.h"

#include <pthread.h>
#include <stdlib.h>

/* Held while a handler is replaced. MPI may run the program's hooks meanwhile, so it nests. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL unsigned lock_depth;

/* MPI_COMM_SELF reports the fatal handler while it has none, so the two are told apart only by
 * having seen the program set one. */
static atomic_bool self_has_handler;

static THREAD_LOCAL int *trapped_error; /* where this thread wants its error, or NULL */

static void lock_handlers(void)
{
    if (lock_depth++ == 0)
        pthread_mutex_lock(&mutex);
}

static void unlock_handlers(void)
{
    if (--lock_depth == 0)
        pthread_mutex_unlock(&mutex);
}

MPI_Comm mfi_comm_of_global_handler(void)
{
    if (!load_relaxed(&self_has_handler) && !handler_is_fatal(handler_of(MPI_COMM_SELF)))
        store_relaxed(&self_has_handler, true);
    return load_relaxed(&self_has_handler) ? MPI_COMM_SELF : MPI_COMM_WORLD;
}

MPI_Errhandler mfi_programs_handler(MPI_Comm comm)
{
    MPI_Errhandler handler = handler_of(comm);
    if (handler != MPI_ERRORS_RETURN)
        return handler;
    lock_handlers();
    handler = handler_of(comm);
    unlock_handlers();
    return handler;
}

int mfi_set_programs_handler(MPI_Comm comm, MPI_Errhandler handler)
{
    if (comm == MPI_COMM_NULL || handler == MPI_ERRHANDLER_NULL) /* MPI will run a handler */
        return PMPI_Comm_set_errhandler(comm, handler);
    lock_handlers();
    if (comm == MPI_COMM_SELF)
        store_relaxed(&self_has_handler, true);
    int error = PMPI_Comm_set_errhandler(comm, handler);
    unlock_handlers();
    return error;
}

MPI_Errhandler mfi_defer_handler(MPI_Comm comm)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    lock_handlers();
    PMPI_Comm_get_errhandler(comm, &handler);
    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return handler;
}

void mfi_resume_handler(MPI_Comm comm, MPI_Errhandler handler, int error)
{
    PMPI_Comm_set_errhandler(comm, handler);
    unlock_handlers();
    PMPI_Errhandler_free(&handler);
    if (error != MPI_SUCCESS)
        PMPI_Comm_call_errhandler(comm, error);
}

/* Stands in for a fatal handler, and is one too for all but the thread that asks for its error. So
 * it does no harm if the program reads it meanwhile, or a new communicator inherits it. MPI_Abort
 * could want a lock that MPI holds here. */
static void trap_error(MPI_Comm *comm, int *code, ...) /* NOLINT(*-non-const-parameter) */
{
    (void)comm;
    if (trapped_error) {
        *trapped_error = *code;
        return;
    }
    char text[MPI_MAX_ERROR_STRING] = "";
    PMPI_Error_string(*code, text, &(int){0});
    notice("fatal error in an MPI call: %s", text);
    abort();
}

/* Under the mutex. */
static bool make_trap(void)
{
    MPI_Errhandler trap = MPI_ERRHANDLER_NULL;
    if (load_relaxed(&mfi_fatal_stand_in) != MPI_ERRORS_ARE_FATAL)
        return true;
    if (PMPI_Comm_create_errhandler(trap_error, &trap) != MPI_SUCCESS)
        return false;
    atomic_store(&mfi_fatal_stand_in, trap);
    return true;
}

bool mfi_get_status_past_fatal_handler(MPI_Request request, int *done, MPI_Status *status,
                                       int *error)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    lock_handlers();
    MPI_Comm comm = mfi_comm_of_global_handler();
    PMPI_Comm_get_errhandler(comm, &handler);
    bool replaces = handler_is_fatal(handler) && make_trap();
    if (replaces) {
        int *outer = trapped_error;
        *error = MPI_SUCCESS;
        trapped_error = error;
        PMPI_Comm_set_errhandler(comm, load_relaxed(&mfi_fatal_stand_in));
        int returned = PMPI_Request_get_status(request, done, status);
        PMPI_Comm_set_errhandler(comm, handler);
        trapped_error = outer;
        *error = returned != MPI_SUCCESS ? returned : *error;
    }
    unlock_handlers();
    PMPI_Errhandler_free(&handler);
    return replaces;
}
