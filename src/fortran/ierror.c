#include "fortran/ierror.h"

#include "grequest/raise.h"

#include <stdlib.h>

void mfi_fortran_raise(void)
{
    int started = 0;
    int finished = 0;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
    mfi_raise_last_error(); /* which only prints if MPI is not running */
    if (!started || finished)
        exit(EXIT_FAILURE);
}
