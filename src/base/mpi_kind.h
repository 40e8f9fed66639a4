/* Which implementation of MPI the process runs on. */
#ifndef MFUT_BASE_MPI_KIND_H
#define MFUT_BASE_MPI_KIND_H

#include "base/compiler.h"

#include <mpi.h>

/* A build for the standard ABI learns this only as it runs. The first mfut_init sets it. */
INTERNAL bool mfi_library_is_open_mpi;

static inline bool mfi_runs_on_open_mpi(void)
{
#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION > 0
    return mfi_library_is_open_mpi;
#elif defined(OPEN_MPI)
    return true;
#else
    return false;
#endif
}

#endif
