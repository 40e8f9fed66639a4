/* The end of MPI, which the runtime has to see coming. */
#include "intercept/wrap.h"

_Atomic(int (*)(void)) mfi_finalize_mpi;

WRAPPER(Finalize)(void)
{
    int (*finalize)(void) = atomic_load(&mfi_finalize_mpi);
    return finalize ? finalize() : PMPI_Finalize();
}
