/* The partitions of a partitioned receive, as futures. */
#include "mpi/completion.h"
#include "mpi/operation.h"
#include "patterns/pattern.h"

#include <stdio.h>

#ifdef HAVE_MPI_PARRIVED

struct partition {
    struct pattern pattern;
    mfut_future *round; /* with a reference, until this has ended */
    int number;
};

/* MPICH 4 aborts in MPI_Parrived once the round is complete. So this asks only while no other
 * thread can complete it, and takes a complete round for the answer. */
static bool has_answer(struct partition *partition)
{
    MPI_Request *request = NULL;
    struct pollable *round = mfi_round_of(partition->round, &request);
    if (future_has_ended(partition->round)) {
        if (partition->round->outcome.code)
            partition->pattern.outcome = mfi_outcome_pass_failure(&partition->round->outcome);
        return true;
    }
    if (!round || !mfi_pollable_try_claim(round))
        return false;
    int arrived = FLAG_UNWRITTEN;
    mfi_frame->is_polling = true;
    int error = PMPI_Parrived(*request, partition->number, &arrived);
    mfi_frame->is_polling = false;
    mfi_pollable_unclaim(round);
    error = error_of_call(error, arrived == FLAG_UNWRITTEN);
    if (error != MPI_SUCCESS)
        mfi_pattern_fail_with_error(&partition->pattern, "MPI_Parrived", error);
    return arrived || error != MPI_SUCCESS;
}

static bool poll_partition(struct pattern *pattern)
{
    struct partition *partition = container_of(pattern, struct partition, pattern);
    if (!has_answer(partition)) {
        if (!cancel_is_requested(&pattern->pollable))
            return false;
        mfi_pattern_note_cancelled(pattern);
    }
    mfi_future_unref(partition->round);
    return true;
}

static void describe_partition(const struct producer *producer, struct description *description)
{
    description->wait.kind = WAIT_UNKNOWN_REQUEST;
    (void)snprintf(description->detail, sizeof description->detail, " %d of a persistent request",
                   ((const struct partition *)producer)->number);
}

static void free_partition(struct producer *producer)
{
    free(container_of(producer, struct partition, pattern.pollable.producer));
}

int mfut_parrived(mfut_future *round, int partition, mfut_future **f)
{
    static const struct pattern_type type = {
        PATTERN_TYPE(.kind = "partition", .describe = describe_partition,
                     .cancel = mfi_pollable_hurry, .dispose = free_partition),
        poll_partition};
    MPI_Request *request = NULL;
    clear_output(f);
    int code = round ? check_may_start_mpi(__func__) : fail_missing_future(__func__);
    if (code)
        return code;
    if (!mfi_round_of(round, &request))
        return fail(MFUT_ERR_ARG, "%s: the future is no round; give the one that mfut_start gave",
                    __func__);
    if (partition < 0)
        return fail(MFUT_ERR_ARG, "%s: there is no partition %d; give one from 0", __func__,
                    partition);
    struct partition *made = heap_alloc(sizeof *made);
    if (!made || !pattern_open(&made->pattern, &type)) {
        free(made);
        return fail_nomem(__func__);
    }
    future_ref(round);
    made->round = round;
    made->number = partition;
    mfi_pollable_start(&made->pattern.pollable, f);
    return 0;
}

#else

int mfut_parrived(mfut_future *round, int partition, mfut_future **f)
{
    (void)round, (void)partition;
    clear_output(f);
    return fail(
        MFUT_ERR_STATE,
        "%s: mfut was built for an MPI without partitioned communication, which came with MPI 4",
        __func__);
}

#endif
