/* A library that has mfut inside, and a caller of MPI that has never heard of it. */
#ifndef TESTS_CALLERS_SERVICE_H
#define TESTS_CALLERS_SERVICE_H

#include <mpi.h>

enum { SERVICE_TAG = 7, SERVICE_ANSWER = 42 };

/* Those that can fail give 0 for success. caller.F90 and caller.py use them by name. */
int service_start(void);
int service_stop(void);

/* Whether mfut says that the program's calls drive futures. */
int service_claims_driving(void);

/* Sends the answer to this rank on MPI_COMM_SELF, once futures have been driven a few times. */
int service_send_later(void);
int service_polls(void);

/* Gives a request that likewise completes only if futures are driven. */
int service_request(MPI_Request *request);
int service_fortran_request(MPI_Fint *request);

/* Returns once a pool's task is calling MPI, which it does until it is asked to cancel. */
int service_start_task(void);
int service_task_runs(void);

/* The same, for those who load the library themselves. */
struct service {
    int (*start)(void);
    int (*stop)(void);
    int (*claims_driving)(void);
    int (*send_later)(void);
    int (*polls)(void);
    int (*request)(MPI_Request *request);
    int (*start_task)(void);
    int (*task_runs)(void);
};

const struct service *get_service(void);

/* Gives "driven" or "undriven" for what its MPI calls did, if mfut claims the same. It never hangs
 * for lack of driving. */
const char *call_mpi(const struct service *service);

/* Makes the same calls with nothing to wait for, so that lazy slots get resolved. */
void resolve_calls(void);

#endif
