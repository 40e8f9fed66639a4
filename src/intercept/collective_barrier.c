#include "intercept/collective_barrier.h"

#include "intercept/wrap.h"

/* Takes the code of the call that started the request. */
static int finish(int error, MPI_Request *request)
{
    if (error != MPI_SUCCESS || *request == MPI_REQUEST_NULL)
        return error;
    enum need need = need_to_drive();
    return need ? mfi_wait_driving(need, request, MPI_STATUS_IGNORE)
                : PMPI_Wait(request, MPI_STATUS_IGNORE);
}

void mfi_await_duplicate(MPI_Comm comm)
{
    struct blocked_call call = {.need = need_to_drive()};
    while (call.need && mfi_is_duplicating(comm))
        drive_before_test(&call, 0, NULL);
}

/* On an intercommunicator a rank hears only from the other group. It takes a second round to hear,
 * through that group, from its own. */
static int count_rounds(MPI_Comm comm, int *rounds)
{
    int is_inter = 0;
    int error = PMPI_Comm_test_inter(comm, &is_inter);
    *rounds = is_inter ? 2 : 1;
    return error;
}

int mfi_barrier_driving(MPI_Comm comm)
{
    int rounds = 0;
    int error = count_rounds(comm, &rounds);
    await_duplicate(comm);
    for (int i = 0; i < rounds && error == MPI_SUCCESS; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        error = finish(PMPI_Ibarrier(comm, &request), &request);
    }
    return error;
}

int mfi_maximum_driving(MPI_Comm comm, int *value)
{
    int rounds = 0;
    int error = count_rounds(comm, &rounds);
    await_duplicate(comm);
    for (int i = 0; i < rounds && error == MPI_SUCCESS; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        int heard = *value;
        error =
            finish(PMPI_Iallreduce(value, &heard, 1, MPI_INT, MPI_MAX, comm, &request), &request);
        *value = heard > *value ? heard : *value;
    }
    return error;
}

enum purpose { FOR_BARRIER, FOR_SWAP, PURPOSES };

/* The program's tag keeps the calls of its threads apart. Every MPI has 32,768 tags. */
static int channel_tag(int tag, enum purpose purpose)
{
    return (int)(((unsigned)tag * PURPOSES + purpose) % 32768);
}

/* Sends `value` and replaces it with what is received. */
static int shift(MPI_Comm channel, int dest, int source, int tag, int *value)
{
    const int sent = *value;
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Request receive = MPI_REQUEST_NULL;
    int error = PMPI_Isend(&sent, 1, MPI_INT, dest, tag, channel, &send);
    if (error != MPI_SUCCESS)
        return error;
    error = finish(PMPI_Irecv(value, 1, MPI_INT, source, tag, channel, &receive), &receive);
    int send_error = finish(MPI_SUCCESS, &send);
    return error != MPI_SUCCESS ? error : send_error;
}

static int raise_on(MPI_Comm comm, int error)
{
    if (error != MPI_SUCCESS)
        PMPI_Comm_call_errhandler(comm, error);
    return error;
}

/* MPI_UNDEFINED for a process that is outside the family. */
static int rank_in_channel(MPI_Comm channel, MPI_Group group, int rank)
{
    MPI_Group all = MPI_GROUP_NULL;
    int translated = MPI_UNDEFINED;
    if (PMPI_Comm_group(channel, &all) == MPI_SUCCESS) {
        PMPI_Group_translate_ranks(group, 1, &rank, all, &translated);
        PMPI_Group_free(&all);
    }
    return translated;
}

static bool is_within(MPI_Group group, MPI_Comm comm)
{
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group outside = MPI_GROUP_NULL;
    int strangers = 1;
    if (PMPI_Comm_group(comm, &all) != MPI_SUCCESS)
        return false;
    if (PMPI_Group_difference(group, all, &outside) == MPI_SUCCESS) {
        PMPI_Group_size(outside, &strangers);
        if (outside != MPI_GROUP_EMPTY)
            PMPI_Group_free(&outside);
    }
    PMPI_Group_free(&all);
    return strangers == 0;
}

/* A dissemination barrier: each round doubles the number of members that a rank has heard from. */
int mfi_group_barrier_driving(MPI_Comm comm, const struct family *family, MPI_Group group, int tag)
{
    MPI_Comm channel = family->channel;
    int rank = MPI_UNDEFINED;
    int size = 0;
    if (channel == MPI_COMM_NULL || group == MPI_GROUP_NULL)
        return MPI_SUCCESS;
    int error = PMPI_Group_rank(group, &rank);
    if (error != MPI_SUCCESS || rank == MPI_UNDEFINED || !is_within(group, channel))
        return error;
    PMPI_Group_size(group, &size);
    if (size == 1) /* as the barrier of one rank does */
        drive_for_test(0, NULL);
    for (int64_t step = 1; step < size && error == MPI_SUCCESS; step *= 2) {
        int dest = rank_in_channel(channel, group, (int)((rank + step) % size));
        int source = rank_in_channel(channel, group, (int)((rank - step + size) % size));
        error = shift(channel, dest, source, channel_tag(tag, FOR_BARRIER), &(int){0});
    }
    return raise_on(comm, error);
}

int mfi_swap_driving(MPI_Comm comm, const struct family *family, int rank, int tag, int *value)
{
    MPI_Group group = MPI_GROUP_NULL;
    int size = 0;
    int error = PMPI_Comm_size(comm, &size);
    if (error != MPI_SUCCESS || rank < 0 || rank >= size) {
        *value = 0;
        return error;
    }
    error = PMPI_Comm_group(comm, &group);
    if (error != MPI_SUCCESS)
        return error;
    int other = rank_in_channel(family->channel, group, rank);
    PMPI_Group_free(&group);
    return raise_on(comm, shift(family->channel, other, other, channel_tag(tag, FOR_SWAP), value));
}
