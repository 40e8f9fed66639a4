/* Waiting for MPI's collectives while other groups go on serving. */
#ifndef MFUT_RPC_COLLECTIVE_H
#define MFUT_RPC_COLLECTIVE_H

#include "base/compiler.h"

#include <mpi.h>

/* Waits for a collective that `error` says was or was not started. */
int mfi_finish_collective(const char *call, const char *what, int error, MPI_Request *request);

/* Gives every rank the largest of each value. */
int mfi_agree_on_largest(const char *call, int64_t values[], int count, MPI_Comm comm);

/* It comes before a blocking collective, and after one that all ranks have joined. */
void mfi_gather_for_blocking_call(const char *call, MPI_Comm comm);

#endif
