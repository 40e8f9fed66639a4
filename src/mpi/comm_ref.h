/* References to communicators, for work that has no MPI request to keep its communicator alive.
 *
 * MPI has no call for this, but MPICH and Open MPI keep a freed communicator, and accept its
 * handle, while a request on it exists. So a reference is a persistent receive that is never
 * started. All references to one communicator share it. */
#ifndef MFUT_MPI_COMM_REF_H
#define MFUT_MPI_COMM_REF_H

#include <mpi.h>

struct comm_ref;

/* Gives 0, or records an error for `call`. A predefined communicator needs no reference, and gets
 * NULL. Both functions call MPI. */
int mfi_comm_retain(const char *call, MPI_Comm comm, struct comm_ref **ref);
void mfi_comm_release(struct comm_ref *ref);

#endif
