/* The setting of an error handler, which mfut has to know of where it replaces handlers. */
#include "intercept/wrap.h"

#include "mpi/handlers.h"

WRAPPER(Comm_set_errhandler)(MPI_Comm comm, MPI_Errhandler handler)
{
    return mfi_set_programs_handler(comm, handler);
}
