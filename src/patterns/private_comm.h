/* The duplicate of a communicator on which its exchanges run. It is an attribute of the program's.
 */
#ifndef MFUT_PATTERNS_PRIVATE_COMM_H
#define MFUT_PATTERNS_PRIVATE_COMM_H

#include "base/list.h"
#include "mpi/comm_ref.h"
#include "mpi/duplicating.h"

struct private_comm {
    MPI_Comm comm; /* which returns its errors; valid once it is ready */
    int size;
    _Atomic size_t references; /* the attribute's, and each pending exchange's */
    _Atomic size_t next_round; /* calls on one communicator do not overlap, as in MPI */
    _Atomic size_t rounds_ended;
    _Atomic size_t next_barrier; /* the round whose turn it is to start its own */

    /* The first round's, until its store of `is_ready`. */
    MPI_Request request;
    struct duplicating duplicating;
    struct comm_ref *parent_ref;
    int error;
    atomic_bool is_ready;

    struct node node; /* among all */
};

/* Gives a reference to the duplicate, or NULL if there is none yet. */
int mfi_private_comm_find(const char *call, MPI_Comm parent, struct private_comm **found);

/* Collective: begins to make it, and gives a reference. */
int mfi_private_comm_create(const char *call, MPI_Comm parent, int size,
                            struct private_comm **made);

/* For the first round. It needs a frame. */
void mfi_private_comm_poll(struct private_comm *private_comm);

void mfi_private_comm_release(struct private_comm *private_comm);

#endif
