#include "profiler.h"

#include <mpi.h>

static void (*finalize_hook)(void);

void on_profiled_finalize(void (*hook)(void))
{
    finalize_hook = hook;
}

int MPI_Finalize(void)
{
    finalize_hook();
    return PMPI_Finalize();
}
