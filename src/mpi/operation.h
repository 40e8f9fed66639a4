/* MPI operations as futures. */
#ifndef MFUT_MPI_OPERATION_H
#define MFUT_MPI_OPERATION_H

#include "future/outcome.h"

/* Call before the library runs. */
void mfi_operations_start(void);

/* Tests a request once. When it is over, gives true, with `status` filled in and MPI's code in its
 * MPI_ERROR. Needs a scope. */
bool mfi_test_request(MPI_Request *request, MPI_Status *status);

/* Records that `what` failed at once, and gives MFUT_ERR_MPI. */
COLD int mfi_fail_mpi(const char *call, const char *what, int error);

/* The outcome of an operation that failed later, with MPI's code in status->MPI_ERROR. */
COLD struct outcome mfi_outcome_of_mpi_failure(const char *what, const MPI_Status *status);

/* The status of a null request. */
INTERNAL MPI_Status mfi_empty_status;

#endif
