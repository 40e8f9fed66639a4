#include "grequest/quirks.h"

#include "base/lock.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef HAVE_MPIX_GREQUEST_START

bool mfi_mpi_has_poll_hook(void)
{
    return true;
}

/* The status that these two get may be derived from MPI_STATUSES_IGNORE: never touch it. */
static int poll_hook(void *state, MPI_Status *status)
{
    (void)status;
    mfi_request_poll(state);
    return MPI_SUCCESS;
}

static int wait_hook(int count, void **states, double timeout, MPI_Status *status)
{
    (void)timeout;
    (void)status;
    for (int i = 0; i < count; i++)
        mfi_request_wait(states[i]);
    return MPI_SUCCESS;
}

/* The hooks are given even when something else drives progress: MPICH 4 aborts in an MPI_Waitall
 * over a null request and a pending one that has no wait hook. */
int mfi_start_grequest(void *state, MPI_Request *request)
{
    return MPIX_Grequest_start(mfi_request_query, mfi_request_free, mfi_request_cancel, poll_hook,
                               wait_hook, state, request);
}

static bool write_control_variable(const char *name, int value, int thread_level)
{
    int provided = 0;
    int index = 0;
    int count = 0;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    if (MPI_T_init_thread(thread_level, &provided) != MPI_SUCCESS ||
        MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS)
        return false;
    bool written = count == 1 && MPI_T_cvar_write(handle, &value) == MPI_SUCCESS;
    MPI_T_cvar_handle_free(&handle);
    return written;
}

/* MPI_Waitall works through its array in batches of 64, and would block on an ordinary request that
 * needs the callback behind a later one of ours. There is no MPI_T_finalize to match: in MPICH 4
 * the last one destroys the control variables for good, the application's included. */
static void widen_batches(int thread_level)
{
    static const char name[] = "MPIR_CVAR_REQUEST_BATCH_SIZE";
    enum { BATCH = 1 << 30 };
    if (!write_control_variable(name, BATCH, thread_level) && !getenv(name))
        (void)fprintf(stderr,
                      "mfut: MPI's control variables are closed, so MPI_Waitall on more than 64 "
                      "requests may hang. Call mfut_init before MPI_T_finalize, or set %s=%d.\n",
                      name, BATCH);
}

#else

bool mfi_mpi_has_poll_hook(void)
{
    return false;
}

int mfi_start_grequest(void *state, MPI_Request *request)
{
    return MPI_Grequest_start(mfi_request_query, mfi_request_free, mfi_request_cancel, state,
                              request);
}

static void widen_batches(int thread_level)
{
    (void)thread_level;
}

#endif

/* Testing a request that never completes is the one way to ask any MPI for progress that needs no
 * communicator. */
static MPI_Request idle_request;
static _Atomic size_t nudgers; /* two threads may not test one request */

static int query_idle(void *state, MPI_Status *status)
{
    (void)state;
    status_set_hidden(status, 0, false);
    return MPI_SUCCESS;
}

static int free_idle(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_idle(void *state, int complete)
{
    (void)complete;
    return free_idle(state);
}

void mfi_quirks_nudge(void)
{
    int done = 0;
    if (load_relaxed(&nudgers))
        return;
    if (counter_add(&nudgers, 1) == 1)
        PMPI_Test(&idle_request, &done, MPI_STATUS_IGNORE);
    counter_add(&nudgers, -1);
}

int mfi_quirks_start(int thread_level)
{
    int error = PMPI_Grequest_start(query_idle, free_idle, cancel_idle, NULL, &idle_request);
    if (error == MPI_SUCCESS)
        widen_batches(thread_level);
    return error;
}

void mfi_quirks_stop(void)
{
    PMPI_Grequest_complete(idle_request);
    PMPI_Wait(&idle_request, MPI_STATUS_IGNORE);
}

static bool handler_is_fatal(MPI_Comm comm)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS)
        return false;
    bool fatal = handler == MPI_ERRORS_ARE_FATAL;
#ifdef MPI_ERRORS_ABORT
    fatal = fatal || handler == MPI_ERRORS_ABORT;
#endif
    PMPI_Errhandler_free(&handler);
    return fatal;
}

/* A generalized request has no communicator, so its error goes to MPI_COMM_WORLD's handler. MPICH 5
 * also returns it if MPI_COMM_SELF's handler does. */
bool mfi_request_errors_are_fatal(void)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 50000000
    if (!handler_is_fatal(MPI_COMM_SELF))
        return false;
#endif
    return handler_is_fatal(MPI_COMM_WORLD);
}
