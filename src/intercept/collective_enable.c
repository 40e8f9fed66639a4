/* Making a communicator driven, on all of its ranks or on none. */
#include "base/error.h"
#include "grequest/drive.h"
#include "intercept/collective_barrier.h"
#include "mpi/operation.h"

static const char call[] = "mfut_drive_collectives";

/* Why a rank cannot go on. The ranks agree on the greatest. */
enum obstacle { NO_OBSTACLE, MPI_FAILED, NO_MEMORY, NOT_BOUND, NOT_RUNNING };

static int fail_for(enum obstacle obstacle, const char *where)
{
    switch (obstacle) {
    case NOT_RUNNING:
        return fail(MFUT_ERR_STATE, "%s: mfut is not running on %s; call mfut_init on every rank",
                    call, where);
    case NOT_BOUND:
        return fail(MFUT_ERR_STATE,
                    "%s: MPI calls do not reach mfut on %s; leave MFUT_INTERCEPT on, or link "
                    "mfut-pmpi",
                    call, where);
    case NO_MEMORY:
        return fail(MFUT_ERR_NOMEM, "%s: out of memory on %s", call, where);
    default:
        return fail(MFUT_ERR_MPI, "%s: MPI could not mark the communicator on %s", call, where);
    }
}

static int agree(MPI_Comm comm, enum obstacle own)
{
    int greatest = (int)own;
    int error = mfi_maximum_driving(comm, &greatest);
    if (error != MPI_SUCCESS)
        return mfi_fail_mpi(call, "MPI_Iallreduce", error);
    if (greatest == NO_OBSTACLE)
        return 0;
    return fail_for((enum obstacle)greatest, greatest == (int)own ? "this rank" : "another rank");
}

static enum obstacle find_obstacle(const struct family *family)
{
    if (current_phase() == PHASE_STOPPED)
        return NOT_RUNNING;
    if (!load_relaxed(&mfi_wrapped))
        return NOT_BOUND;
    return family ? NO_OBSTACLE : NO_MEMORY;
}

static int mark_on_all_ranks(MPI_Comm comm, struct family *family)
{
    int is_inter = 0;
    PMPI_Comm_test_inter(comm, &is_inter);
    bool is_marked = (is_inter || mfi_family_open_channel(family, comm) == MPI_SUCCESS) &&
                     mfi_mark_driven(comm, family) == MPI_SUCCESS;
    int code = agree(comm, is_marked ? NO_OBSTACLE : MPI_FAILED);
    if (code && is_marked)
        mfi_unmark_driven(comm);
    return code;
}

/* After these failures a rank cannot tell the others. */
static int check_may_take_part(MPI_Comm comm)
{
    int started = 0;
    int finished = 0;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
    if (!started || finished)
        return fail(MFUT_ERR_STATE, "%s: MPI is not running; call MPI_Init and mfut_init", call);
    if (comm == MPI_COMM_NULL)
        return fail(MFUT_ERR_ARG, "%s: comm is MPI_COMM_NULL", call);
    return current_phase() == PHASE_STOPPED ? 0 : check_may_start_mpi(call);
}

int mfut_drive_collectives(MPI_Comm comm)
{
    struct family *present = NULL;
    int error = MPI_SUCCESS;
    int code = check_may_take_part(comm);
    if (code)
        return code;
    if (!mfi_find_family(comm, &present, &error))
        return mfi_fail_mpi(call, "MPI_Comm_get_attr", error != MPI_SUCCESS ? error : MPI_ERR_COMM);
    if (present)
        return agree(comm, find_obstacle(present));
    struct family *family = mfi_family_create();
    code = agree(comm, find_obstacle(family));
    if (!code)
        code = mark_on_all_ranks(comm, family);
    mfi_family_release(family);
    return code;
}
