#include "mpi/envelope.h"

#include "mpi/comm_info.h"
#include "progress/blocked.h"

#include <stdio.h>

const char *mfi_word_comm(char text[COMM_WORDS], MPI_Comm comm)
{
    mfi_comm_info_lock();
    const struct comm_info *info = is_watching() ? mfi_comm_info_find(comm) : NULL;
    if (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF)
        (void)stpcpy(text, comm == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    else if (!info)
        (void)stpcpy(text, "another communicator");
    else if (info->name[0])
        (void)snprintf(text, COMM_WORDS, "\"%.63s\"", info->name);
    else
        (void)snprintf(text, COMM_WORDS, "an unnamed communicator%s%s",
                       info->origin ? " from " : "", info->origin ? info->origin : "");
    mfi_comm_info_unlock();
    return text;
}

const char *mfi_word_rank(char text[RANK_WORDS], int rank, MPI_Comm comm)
{
    mfi_comm_info_lock();
    const struct comm_info *info = is_watching() ? mfi_comm_info_find(comm) : NULL;
    int in_world = info ? world_rank_of(info, rank) : -1;
    mfi_comm_info_unlock();
    if (rank == MPI_PROC_NULL || rank == MPI_ANY_SOURCE)
        (void)stpcpy(text, rank == MPI_PROC_NULL ? "MPI_PROC_NULL" : "any rank");
    else if (in_world >= 0 && in_world != rank)
        (void)snprintf(text, RANK_WORDS, "rank %d (%d in its communicator)", in_world, rank);
    else
        (void)snprintf(text, RANK_WORDS, "rank %d", rank);
    return text;
}

static void word_envelope(char *text, size_t size, const char *call, const char *direction,
                          const struct peer_wait *wait)
{
    char peer[RANK_WORDS];
    char tag[24] = "any tag";
    char comm[COMM_WORDS];
    mfi_word_rank(peer, wait->rank, wait->comm);
    if (wait->tag != MPI_ANY_TAG)
        (void)snprintf(tag, sizeof tag, "tag %d", wait->tag);
    if (snprintf(text, size, "%s %s %s, %s, on %s", call, direction, peer, tag,
                 mfi_word_comm(comm, wait->comm)) < 0)
        text[0] = '\0';
}

void mfi_describe_envelope(struct description *description, enum wait_kind kind,
                           const char *direction, int rank, int tag, MPI_Comm comm)
{
    description->wait = (struct peer_wait){.comm = comm, .rank = rank, .tag = tag, .kind = kind};
    word_envelope(description->detail, sizeof description->detail, "", direction,
                  &description->wait);
}

void mfi_word_wait(char *text, size_t size, const struct peer_wait *wait)
{
    char comm[COMM_WORDS];
    if (wait->kind == WAIT_RECEIVE || wait->kind == WAIT_SEND)
        word_envelope(text, size, wait->call, wait->kind == WAIT_SEND ? "to" : "from", wait);
    else if (wait->kind != WAIT_COLLECTIVE)
        (void)snprintf(text, size, "an MPI request of unknown origin");
    else if (snprintf(text, size, "%s on %s", wait->call, mfi_word_comm(comm, wait->comm)) < 0)
        text[0] = '\0';
}
