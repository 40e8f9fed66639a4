/* Reading a communicator's error handler. */
#ifndef MFUT_BASE_ERRHANDLER_H
#define MFUT_BASE_ERRHANDLER_H

#include "base/compiler.h"

#include <mpi.h>
#include <stdbool.h>

/* A handler of ours that ends the job, or MPI_ERRORS_ARE_FATAL until one is needed. */
INTERNAL _Atomic(MPI_Errhandler) mfi_fatal_stand_in;

/* The handle is good only for comparing. */
static inline MPI_Errhandler handler_of(MPI_Comm comm)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS || handler == MPI_ERRHANDLER_NULL)
        return MPI_ERRHANDLER_NULL;
    MPI_Errhandler copy = handler;
    PMPI_Errhandler_free(&copy);
    return handler;
}

static inline bool handler_is_fatal(MPI_Errhandler handler)
{
#ifdef MPI_ERRORS_ABORT
    if (handler == MPI_ERRORS_ABORT)
        return true;
#endif
    return handler == MPI_ERRORS_ARE_FATAL || handler == atomic_load(&mfi_fatal_stand_in);
}

static inline bool handler_is_user_defined(MPI_Errhandler handler)
{
    return handler != MPI_ERRHANDLER_NULL && handler != MPI_ERRORS_RETURN &&
           !handler_is_fatal(handler);
}

/* Whether it matters if an error on comm is raised on MPI_COMM_WORLD instead. A user-defined
 * handler can tell, because it is given the communicator. */
static inline bool handler_differs_from_world(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD || comm == MPI_COMM_NULL)
        return false;
    MPI_Errhandler handler = handler_of(comm);
    return handler_is_user_defined(handler) || handler != handler_of(MPI_COMM_WORLD);
}

#endif
