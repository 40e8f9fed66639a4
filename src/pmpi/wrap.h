/* What the wrappers share. Each goes straight to MPI when mfut has nothing pending. Otherwise it
 * uses MPI's own nonblocking form of the call, and drives futures between tests. */
#ifndef MFUT_PMPI_WRAP_H
#define MFUT_PMPI_WRAP_H

#include "config.h"

#include <mfut/extension.h>

#define WRAPPER MFUT_API int

/* What the flag of a test starts as, so that a loop ends when MPI refuses the call. The code does
 * not tell: MPICH 5 gives MPI_SUCCESS once it has run an error handler of the application's. */
enum { UNLESS_MPI_ANSWERS = 1 };

/* A call with a bad pointer goes straight to MPI, which reports it before anything has started. */
static inline bool is_status(const MPI_Status *status)
{
    return status || status == MPI_STATUS_IGNORE;
}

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
