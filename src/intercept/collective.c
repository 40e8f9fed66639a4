/* The blocking collectives and constructors. A blocking collective does not match its nonblocking
 * form, and the two may round differently. So on a driven communicator the ranks meet in a barrier
 * that drives futures, and then make MPI's own call, in which none has to wait for a callback.
 *
 * Every rank makes the barrier or none does. So it depends on the communicator's mark alone: not on
 * what is pending, on whether the library is running, or on being inside a callback. */
#include "intercept/bind.h"
#include "intercept/collective_barrier.h"
#include "intercept/wrap.h"

#include <link.h>

/* Makes the barrier if comm is driven, and gives its family or NULL. False if the call has failed,
 * with the code in `error`. */
static bool arrive(MPI_Comm comm, struct family **family, int *error)
{
    if (!mfi_find_family(comm, family, error))
        return false;
    if (*family)
        *error = mfi_barrier_driving(comm);
    return *error == MPI_SUCCESS;
}

bool mfi_is_driven(MPI_Comm comm)
{
    struct family *family = NULL;
    return any_comm_is_driven() && mfi_find_family(comm, &family, &(int){0}) && family;
}

/* The variables that this declares are for the rest of the wrapper. */
#define ARRIVE_OR_RETURN(comm)                                                                     \
    struct family *family = NULL;                                                                  \
    int error = MPI_SUCCESS;                                                                       \
    if (!arrive(comm, &family, &error))                                                            \
    return error

/* The slow path is a function apart, so that the fast one is a load and a jump. Any of these calls
 * may start nonblocking collectives within Open MPI: its components han and adapt do. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists come with their parentheses */
#define WRAP_IF_ANY_IS_DRIVEN(name, parameters, arguments)                                         \
    static NOINLINE int driven_##name parameters;                                                  \
    BODY(name) parameters                                                                          \
    {                                                                                              \
        await_duplicate(comm);                                                                     \
        return any_comm_is_driven() ? driven_##name arguments : PMPI_##name arguments;             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

RESULTLESS_COLLECTIVES(WRAP_IF_ANY_IS_DRIVEN)
DUPLICATING_CONSTRUCTORS(WRAP_IF_ANY_IS_DRIVEN)
CONNECTING_CONSTRUCTORS(WRAP_IF_ANY_IS_DRIVEN)
SUBSET_CONSTRUCTORS(WRAP_IF_ANY_IS_DRIVEN)
WINDOW_CONSTRUCTORS(WRAP_IF_ANY_IS_DRIVEN)

#define DRIVE_PLAIN(name, parameters, arguments)                                                   \
    static int driven_##name parameters                                                            \
    {                                                                                              \
        ARRIVE_OR_RETURN(comm);                                                                    \
        return PMPI_##name arguments;                                                              \
    }

PLAIN_COLLECTIVES(DRIVE_PLAIN)

BODY(Comm_disconnect)(MPI_Comm *comm)
{
    ARRIVE_OR_RETURN(comm ? *comm : MPI_COMM_NULL);
    return PMPI_Comm_disconnect(comm);
}

/* Comes before a constructor whose result may inherit. A refused call leaves its result unwritten,
 * and MPICH 5 gives MPI_SUCCESS once it has run an error handler of the application's. */
static void clear(const struct family *family, MPI_Comm *made)
{
    if (family && made)
        *made = MPI_COMM_NULL;
}

static bool was_made(int error, const MPI_Comm *made)
{
    return error == MPI_SUCCESS && made && *made != MPI_COMM_NULL;
}

/* Takes the constructor's code. */
static int inherit(int error, struct family *family, const MPI_Comm *made)
{
    return family && was_made(error, made) ? mfi_mark_driven(*made, family) : error;
}

#define DRIVE_SUBSET(name, parameters, arguments)                                                  \
    static int driven_##name parameters                                                            \
    {                                                                                              \
        ARRIVE_OR_RETURN(comm);                                                                    \
        clear(family, made);                                                                       \
        return inherit(PMPI_##name arguments, family, made);                                       \
    }

SUBSET_CONSTRUCTORS(DRIVE_SUBSET)

/* Only the group's members call this, so a barrier on comm would never end. */
BODY(Comm_create_group)(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made)
{
    struct family *family = NULL;
    int error = MPI_SUCCESS;
    if (!mfi_find_family(comm, &family, &error))
        return error;
    if (family)
        error = mfi_group_barrier_driving(comm, family, group, tag);
    if (error != MPI_SUCCESS)
        return error;
    clear(family, made);
    return inherit(PMPI_Comm_create_group(comm, group, tag, made), family, made);
}

/* For a new communicator that joins two groups, whose processes may share no channel yet. */
static int start_family(MPI_Comm comm, bool has_channel)
{
    struct family *family = mfi_family_create();
    int lacks_memory = !family;
    int error = mfi_maximum_driving(comm, &lacks_memory);
    if (error == MPI_SUCCESS && (lacks_memory || !family)) {
        error = MPI_ERR_NO_MEM;
        PMPI_Comm_call_errhandler(comm, error);
    }
    if (error == MPI_SUCCESS && has_channel)
        error = mfi_family_open_channel(family, comm);
    if (error == MPI_SUCCESS)
        error = mfi_mark_driven(comm, family);
    mfi_family_release(family);
    return error;
}

BODY(Intercomm_merge)(MPI_Comm comm, int high, MPI_Comm *made)
{
    ARRIVE_OR_RETURN(comm);
    clear(family, made);
    error = PMPI_Intercomm_merge(comm, high, made);
    return family && was_made(error, made) ? start_family(*made, true) : error;
}

/* For a leader: waits for the other leader, and learns whether both sides are driven. Only a driven
 * `peers` shows that the other leader is in this wrapper too, and so will answer. */
static bool meet_other_leader(MPI_Comm peers, int remote_leader, int tag, bool is_driven,
                              int *both_are_driven, int *error)
{
    struct family *family = NULL;
    int other_is_driven = is_driven;
    if (!mfi_find_family(peers, &family, error))
        return false;
    if (!family || family->channel == MPI_COMM_NULL)
        return true;
    *error = mfi_swap_driving(peers, family, remote_leader, tag, &other_is_driven);
    *both_are_driven = is_driven && other_is_driven;
    return *error == MPI_SUCCESS;
}

/* Each side has its own `comm`, and one may be driven while the other is not. `peers` means
 * something only on the leaders. A driven side waits for its leader, who waits for the other. */
BODY(Intercomm_create)
(MPI_Comm comm, int leader, MPI_Comm peers, int remote_leader, int tag, MPI_Comm *made)
{
    await_duplicate(comm);
    if (!any_comm_is_driven() || comm == MPI_COMM_NULL)
        return PMPI_Intercomm_create(comm, leader, peers, remote_leader, tag, made);
    ARRIVE_OR_RETURN(comm);
    int rank = MPI_UNDEFINED;
    int inherits = 0;
    PMPI_Comm_rank(comm, &rank);
    if (rank == leader &&
        !meet_other_leader(peers, remote_leader, tag, family != NULL, &inherits, &error))
        return error;
    if (family)
        error = mfi_maximum_driving(comm, &inherits);
    if (error != MPI_SUCCESS)
        return error;
    clear(family, made);
    error = PMPI_Intercomm_create(comm, leader, peers, remote_leader, tag, made);
    return inherits && was_made(error, made) ? start_family(*made, false) : error;
}

static int end_bypass(int error)
{
    mfi_wrappers_bypassed--;
    return error;
}

#define BYPASSING_WRAPPERS(call) (mfi_wrappers_bypassed++, end_bypass(call))

#define DRIVE_WINDOW(name, parameters, arguments)                                                  \
    static int driven_##name parameters                                                            \
    {                                                                                              \
        ARRIVE_OR_RETURN(comm);                                                                    \
        return BYPASSING_WRAPPERS(PMPI_##name arguments);                                          \
    }

WINDOW_CONSTRUCTORS(DRIVE_WINDOW)

static int read_load_count(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

/* Objects that were loaded before this call count too, since MPI_File_delete loads the same ones.
 */
static void bind_new_objects(void)
{
    static atomic_ullong count_when_bound;
    unsigned long long count = 0;
    dl_iterate_phdr(read_load_count, &count);
    if (count != atomic_load(&count_when_bound)) {
        mfi_bind_again();
        atomic_store(&count_when_bound, count);
    }
}

/* Open MPI 4 loads its I/O components in here. Their MPI calls resolve to the wrappers until they
 * are pinned, and must neither run callbacks nor make barriers. */
BODY(File_open)(MPI_Comm comm, const char *path, int mode, MPI_Info info, MPI_File *file)
{
    await_duplicate(comm);
    ARRIVE_OR_RETURN(comm);
    error = BYPASSING_WRAPPERS(PMPI_File_open(comm, path, mode, info, file));
    bind_new_objects();
    return error;
}
