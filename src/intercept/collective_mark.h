/* Which communicators are driven. The mark is an attribute, so MPI copies it to duplicates and
 * drops it with the communicator, whether or not the library is running. All ranks of a
 * communicator have the mark, or none has. */
#ifndef MFUT_INTERCEPT_COLLECTIVE_MARK_H
#define MFUT_INTERCEPT_COLLECTIVE_MARK_H

#include "base/compiler.h"

#include <mpi.h>

/* The value of a mark, which a communicator shares with the subsets that are made from it. */
struct family {
    /* A private communicator with all of their processes, whose errors return. It carries the
     * messages of calls that only some ranks make. Intercommunicators have MPI_COMM_NULL. */
    MPI_Comm channel;
    atomic_size_t references;
};

/* How many communicators have a mark. The program's own synchronization orders a change before any
 * use of the communicator concerned. */
INTERNAL atomic_size_t mfi_driven_comms;

HOT_INLINE bool any_comm_is_driven(void)
{
    return unlikely(load_relaxed(&mfi_driven_comms) != 0);
}

/* Gives a family with one reference and no channel, or NULL if there is no memory. */
struct family *mfi_family_create(void);
void mfi_family_release(struct family *family);

/* The rest give MPI's code, and have met its error handler. */

/* Collective over the intracommunicator. It drives nothing, so all ranks should have arrived. */
int mfi_family_open_channel(struct family *family, MPI_Comm comm);

/* The mark takes a reference of its own. */
int mfi_mark_driven(MPI_Comm comm, struct family *family);
int mfi_unmark_driven(MPI_Comm comm);

/* Gives NULL in `family` unless comm is driven. False if MPI refused the handle, and then `error`
 * is what the program's call should return. */
bool mfi_find_family(MPI_Comm comm, struct family **family, int *error);

#endif
