#include "mpi/envelope.h"

#include <stdio.h>

/* Only these have names: any other may have been freed, and this thread may not call MPI. */
const char *mfi_name_of_comm(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD)
        return "MPI_COMM_WORLD";
    return comm == MPI_COMM_SELF ? "MPI_COMM_SELF" : "another communicator";
}

void mfi_describe_envelope(struct description *description, const char *direction, int rank,
                           int tag, MPI_Comm comm)
{
    char peer[24] = "any rank";
    char tagged[24] = "any tag";
    if (rank == MPI_PROC_NULL)
        strcpy(peer, "MPI_PROC_NULL");
    else if (rank != MPI_ANY_SOURCE)
        (void)snprintf(peer, sizeof peer, "rank %d", rank);
    if (tag != MPI_ANY_TAG)
        (void)snprintf(tagged, sizeof tagged, "tag %d", tag);
    (void)snprintf(description->detail, sizeof description->detail, " %s %s, %s, on %s", direction,
                   peer, tagged, mfi_name_of_comm(comm));
}
