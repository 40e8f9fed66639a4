/* What the wrappers share. Each goes straight to MPI when mfut has nothing pending. Otherwise it
 * uses MPI's own nonblocking form of the call, and drives futures between tests. They reach MPI by
 * the PMPI_ names alone. */
#ifndef MFUT_INTERCEPT_WRAP_H
#define MFUT_INTERCEPT_WRAP_H

#include "grequest/drive.h"
#include "intercept/calls.h"

#define WRAPPER(name) int mfi_wrap_##name

/* What the wrapper of a watched call goes on with. */
#define BODY(name) int mfi_body_##name
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the list comes with its parentheses */
#define DECLARE_BODY(name, parameters, arguments) INTERNAL BODY(name) parameters;
FOR_EACH_WATCHED_CALL(DECLARE_BODY)

HOT_INLINE bool is_call_of_mpi_or_mfut(void)
{
    return mfi_wrappers_bypassed || is_testing_for_a_pass();
}

/* Whether blocking collectives on a valid communicator drive futures. */
bool mfi_is_driven(MPI_Comm comm);

/* What the flag of a test starts as, so that a loop ends when MPI refuses the call. The code does
 * not tell: MPICH 5 gives MPI_SUCCESS once it has run an error handler of the application's. */
enum { UNLESS_MPI_ANSWERS = 1 };

/* A call with a bad pointer goes straight to MPI, which reports it before anything has started. */
static inline bool is_status(const MPI_Status *status)
{
    return status || status == MPI_STATUS_IGNORE;
}

/* Waits for a request that a wrapper has started. */
int mfi_wait_driving(enum need need, MPI_Request *request, MPI_Status *status);

/* The same for a send or receive, which may go without a pass if it ends at once. */
int mfi_wait_for_message(enum need need, MPI_Request *request, MPI_Status *status);
int mfi_wait_for_send(enum need need, MPI_Request *request);

/* What the wrapper of MPI_Finalize does. The first mfut_init sets it. */
INTERNAL _Atomic(int (*)(void)) mfi_finalize_mpi;

#endif
