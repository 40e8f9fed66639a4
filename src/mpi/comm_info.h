/* What the watchdog, which may not call MPI, needs to know of communicators. The program's threads
 * note it as they make and use them, and only while the watchdog runs. */
#ifndef MFUT_MPI_COMM_INFO_H
#define MFUT_MPI_COMM_INFO_H

#include "base/compiler.h"

#include <mpi.h>

/* An entry outlasts its communicator, on which operations may still be pending, and is then used
 * for another. It is never freed. The mutex guards all that is not atomic. */
struct comm_info {
    struct comm_info *next; /* fixed */
    _Atomic(MPI_Comm) handle;
    atomic_bool is_freed;
    _Atomic unsigned collectives; /* that this rank has entered; such calls never overlap */
    _Atomic(const char *) last_collective; /* its name, or NULL */
    _Atomic uint64_t last_send; /* the destination plus 1 in the high half, and the tag; or 0 */
    /* Equal on all its ranks, with no communication: a hash of its group, and if its origin is
     * known, of its parent's id and of the number of the call that made it. */
    uint64_t id;
    const char *origin; /* the call that made it, or NULL */
    int rank;           /* this process's own */
    int peers, size;    /* they differ in an intercommunicator, whose remote group comes first */
    int *world;         /* each member's rank in MPI_COMM_WORLD, or NULL if that is the same */
    char name[MPI_MAX_OBJECT_NAME];
};

/* These three call MPI. The first gives NULL for a bad handle, or if there is no memory. */
struct comm_info *mfi_comm_note(MPI_Comm comm);
void mfi_comm_note_made(MPI_Comm made, const char *call, const struct comm_info *parent,
                        int number);
void mfi_comm_note_name(MPI_Comm comm);

/* A rank cannot look for messages on a communicator that it made before mfut_init and has not used.
 * So the senders tell of their last. `info` may be NULL. */
static inline void comm_note_send(struct comm_info *info, int dest, int tag)
{
    if (info && dest >= 0 && tag >= 0)
        store_relaxed(&info->last_send, ((uint64_t)dest + 1) << 32 | (uint32_t)tag);
}

/* Counts a collective call, and gives its number, which starts at 1. */
int mfi_comm_count_collective(struct comm_info *info, const char *call);

/* Calls `visit` for each communicator that has not been freed, and keeps it so meanwhile. */
void mfi_comm_visit_live(void (*visit)(MPI_Comm comm, int peers, void *arg), void *arg);

/* The mutex is never taken under a spin lock, and MPI is never called under it. */
void mfi_comm_info_lock(void);
void mfi_comm_info_unlock(void);

/* The rest are called under the mutex. */
const struct comm_info *mfi_comm_info_first(void);
const struct comm_info *mfi_comm_info_find(MPI_Comm comm); /* or NULL */

/* Negative for an index that is not a member's, and for a process of another job. */
static inline int world_rank_of(const struct comm_info *info, int index)
{
    if (index < 0 || index >= info->size)
        return -1;
    return info->world ? info->world[index] : index;
}

#endif
