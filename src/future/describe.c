#include "future/describe.h"

#include <stdio.h>

/* Under the lock. */
static const char *kind_without_producer(const mfut_future *f)
{
    if (has_flag(f, FLAG_PROMISE))
        return "promise";
    if (has_flag(f, FLAG_SHIELD))
        return "shield";
    return has_flag(f, FLAG_HANDLES_CALL) ? "handler" : "then function";
}

void mfi_describe(mfut_future *f, mfut_ext_description *description)
{
    spin_lock(&f->lock);
    const struct producer *producer = f->producer;
    const char *kind = kind_without_producer(f);
    spin_unlock(&f->lock);
    description->kind = producer && producer->type->kind ? producer->type->kind : kind;
    description->category = "future";
    description->hint = NULL;
    description->detail[0] = '\0';
    if (producer && producer->type->describe)
        producer->type->describe(producer, description);
}

/* Only these have names: any other may have been freed, and this thread may not call MPI. */
static const char *name_of(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD)
        return "MPI_COMM_WORLD";
    return comm == MPI_COMM_SELF ? "MPI_COMM_SELF" : "another communicator";
}

void mfi_describe_envelope(mfut_ext_description *description, const char *direction, int rank,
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
                   peer, tagged, name_of(comm));
}
