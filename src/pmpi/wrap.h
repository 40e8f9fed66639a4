/* What the wrappers share. Each goes straight to MPI when mfut has nothing pending. Otherwise it
 * uses MPI's own nonblocking form of the call, and drives futures between tests. */
#ifndef MFUT_PMPI_WRAP_H
#define MFUT_PMPI_WRAP_H

#include "config.h"

#include <mfut/extension.h>

#define WRAPPER MFUT_API int

/* Drives futures before a test, in a loop that counts its rounds from 0. Inside a callback the
 * first test comes first, so that a call which is over at once runs no other callbacks. */
static inline void drive_before_test(mfut_ext_need need, unsigned long round, int count,
                                     const MPI_Request requests[])
{
    if (round > 0 || need == MFUT_EXT_ALWAYS)
        mfut_ext_drive(count, requests, true);
}

int mfi_pmpi_wait(mfut_ext_need need, MPI_Request *request, MPI_Status *status);

#endif
