/* MPI's eight wait and test calls behind one signature, so that a test can run with each. */
#ifndef TESTS_BRIDGE_CALLS_H
#define TESTS_BRIDGE_CALLS_H

#include <mpi.h>

enum call { TEST, TESTALL, TESTANY, TESTSOME, WAIT, WAITALL, WAITANY, WAITSOME, CALL_COUNT };

extern const char *const call_names[CALL_COUNT];

/* Makes the call once; MPI_Wait and MPI_Test, once for each live request. Each status goes to the
 * index of its request, and statuses may be NULL to ignore them. Returns MPI's first error. */
int call_once(enum call call, int count, MPI_Request requests[], MPI_Status statuses[]);

/* Repeats the call until every request is null, or it fails. */
int complete_with(enum call call, int count, MPI_Request requests[], MPI_Status statuses[]);

#endif
