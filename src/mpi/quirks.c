#include "mpi/quirks.h"

#include "base/errhandler.h"
#include "base/error.h"
#include "base/lock.h"
#include "base/notice.h"

#include <mfut/mpi_family.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(MFUT_BUILT_FOR_ABI)
#define BUILT_FOR "the standard MPI ABI"
#elif defined(MFUT_BUILT_FOR_OPENMPI)
#define BUILT_FOR "Open MPI"
#elif defined(MFUT_BUILT_FOR_MPICH)
#define BUILT_FOR "MPICH"
#else
#define BUILT_FOR "another MPI"
#endif

/* The first line of the library's description. This call takes no handle, so any MPI can bear it,
 * given room for the longest text of any. */
enum { NAME_ROOM = 8192 + MPI_MAX_LIBRARY_VERSION_STRING };
static void name_library(char name[NAME_ROOM])
{
    int length = 0;
    name[0] = '\0';
    PMPI_Get_library_version(name, &length);
    name[strcspn(name, ",\n")] = '\0';
}

/* A build for the standard ABI runs on any library that has that ABI, whatever its name. */
bool mfi_runs_on_own_mpi(void)
{
#ifdef MFUT_BUILT_FOR_ABI
    int major = -1;
    return PMPI_Abi_get_version(&major, &(int){0}) == MPI_SUCCESS && major == MPI_ABI_VERSION;
#else
    char name[NAME_ROOM];
    name_library(name);
    if (!mfi_runs_on_open_mpi())
        return !strstr(name, "Open MPI");
    return !strstr(name, "MPICH") && !strstr(name, "MVAPICH") && !strstr(name, "Intel(R) MPI");
#endif
}

int mfi_check_mpi_library(const char *who)
{
    if (mfi_runs_on_own_mpi())
        return 0;
    char name[NAME_ROOM];
    name_library(name);
    return fail(MFUT_ERR_STATE,
                "%s: this mfut was built for %s, but the process runs on %s; build it again with "
                "that MPI's compiler wrapper as MPICC",
                who, BUILT_FOR, name);
}

void mfi_warn_of_other_mpi(const char *who)
{
    if (mfi_check_mpi_library(who))
        (void)fprintf(stderr, "%s\n", mfut_last_error());
}

long mfi_mpich_version(void)
{
    static const char prefix[] = "MPICH Version:";
    char name[NAME_ROOM];
    name_library(name);
    if (strncmp(name, prefix, sizeof prefix - 1) != 0)
        return 0;
    char *rest = NULL;
    long major = strtol(name + sizeof prefix - 1, &rest, 10);
    return 100 * major + (*rest == '.' ? strtol(rest + 1, NULL, 10) : 0);
}

bool mfi_must_free_busy_communicators(void)
{
    long version = mfi_mpich_version();
    return version > 0 && version < 401;
}

#ifdef HAVE_MPIX_GREQUEST_START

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
    if (write_control_variable(name, BATCH, thread_level))
        return;
    if (mfi_mpich_version() == 0)
        notice("MPI_Waitall on more than %d requests may hang, since this MPI takes them in "
               "batches, and its calls are not bound to mfut. Unset MFUT_INTERCEPT, or link "
               "mfut-pmpi.",
               64);
    else if (!getenv(name))
        notice("MPI's control variables are closed, so MPI_Waitall on more than 64 "
               "requests may hang. Call mfut_init before MPI_T_finalize, or set %s=%d.",
               name, BATCH);
}

#else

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

bool mfi_quirks_nudge(void)
{
    int done = 0;
    if (load_relaxed(&nudgers))
        return false;
    bool is_alone = counter_add(&nudgers, 1) == 1;
    if (is_alone)
        PMPI_Test(&idle_request, &done, MPI_STATUS_IGNORE);
    counter_add(&nudgers, -1);
    return is_alone;
}

int mfi_quirks_start(void)
{
    char name[NAME_ROOM];
    name_library(name);
    mfi_library_is_open_mpi = strstr(name, "Open MPI") != NULL;
    mfi_learn_status_layout();
    return PMPI_Grequest_start(query_idle, free_idle, cancel_idle, NULL, &idle_request);
}

void mfi_quirks_prepare_unwrapped(int thread_level)
{
    static bool done;
    if (!done)
        widen_batches(thread_level);
    done = true;
}

static spinlock stop_hooks_lock;
static struct list stop_hooks;

void mfi_quirks_at_stop(struct stop_hook *hook)
{
    spin_lock(&stop_hooks_lock);
    if (!node_is_listed(&hook->node))
        list_append(&stop_hooks, &hook->node);
    spin_unlock(&stop_hooks_lock);
}

/* No other thread is in MPI by now. */
void mfi_quirks_stop(void)
{
    for (struct node *node; (node = list_pop(&stop_hooks));)
        container_of(node, struct stop_hook, node)->run();
    PMPI_Grequest_complete(idle_request);
    PMPI_Wait(&idle_request, MPI_STATUS_IGNORE);
}

/* A generalized request has no communicator, so its error goes to MPI_COMM_WORLD's handler. MPICH 5
 * also returns it if MPI_COMM_SELF's handler does. */
bool mfi_request_errors_are_fatal(void)
{
    return handler_is_fatal(handler_of(MPI_COMM_WORLD)) &&
           (handler_is_fatal(handler_of(MPI_COMM_SELF)) || mfi_mpich_version() < 500);
}

/* In MPICH 4 and what derives from it, a request between two ranks forgets its communicator. In
 * MPICH 5, a receive on a communicator of one rank still can. */
bool mfi_test_misroutes_errors(MPI_Comm comm)
{
    return !mfi_runs_on_open_mpi() && handler_differs_from_world(comm);
}
