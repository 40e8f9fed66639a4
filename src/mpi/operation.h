/* MPI operations as futures. */
#ifndef MFUT_MPI_OPERATION_H
#define MFUT_MPI_OPERATION_H

#include "future/outcome.h"

/* Records that `what` failed at once, and gives MFUT_ERR_MPI. */
COLD int mfi_fail_mpi(const char *call, const char *what, int error);

/* The outcome of an operation that failed later, with MPI's code in status->MPI_ERROR. */
COLD struct outcome mfi_outcome_of_mpi_failure(const char *what, const MPI_Status *status);

#endif
