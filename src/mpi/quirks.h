/* Everything that differs between MPI libraries, or works around one of them. */
#ifndef MFUT_MPI_QUIRKS_H
#define MFUT_MPI_QUIRKS_H

#include "base/list.h"
#include "base/mpi_kind.h"
#include "mpi/status_layout.h"

#include <mpi.h>

/* Whether the MPI in this process is the kind that mfut was built for. If not, the second gives
 * MFUT_ERR_STATE. */
bool mfi_runs_on_own_mpi(void);
int mfi_check_mpi_library(const char *who);

/* Says on stderr if it is not. */
void mfi_warn_of_other_mpi(const char *who);

/* 402 for 4.2, and 0 for other libraries. The versions share an ABI, so a build for one may run on
 * another. */
long mfi_mpich_version(void);

/* The first is for the first mfut_init, the second for the start of MPI_Finalize. */
int mfi_quirks_start(void);
void mfi_quirks_stop(void);

/* Has mfi_quirks_stop run a function, once however often it is added. MPI still works then, and
 * every source of progress has been closed. */
struct stop_hook {
    void (*run)(void);
    struct node node;
};
void mfi_quirks_at_stop(struct stop_hook *hook);

/* For a run in which the program's calls do not reach the wrappers. Calls must not overlap. */
void mfi_quirks_prepare_unwrapped(int thread_level);

/* Lets MPI progress, though we may have no operation pending. False if it left that to another
 * thread. */
bool mfi_quirks_nudge(void);

/* Whether MPI's wait and test calls run the poll and wait hooks of a request. */
#ifdef HAVE_MPIX_GREQUEST_START
#define HAS_POLL_HOOK true
#else
#define HAS_POLL_HOOK false
#endif

/* Whether a communicator that may still get messages is to be freed before MPI_Finalize, which in
 * MPICH 4.0 would leak it. Any other MPI is left to do that: later MPICHs receive the unmatched
 * messages of a communicator as they free it, and 5.0 crashes on a large one. */
bool mfi_must_free_busy_communicators(void);

/* Whether an error from a request's query hook will end the job. */
bool mfi_request_errors_are_fatal(void);

/* Whether MPI_Test would take the failure of a receive on comm to another error handler than
 * MPI_Recv does. */
bool mfi_test_misroutes_errors(MPI_Comm comm);

/* Whether an MPI_Waitall that fails completes exactly the requests up to the one that failed. If
 * not, it completes those that are over, and returns at once. */
#define WAITALL_KEEPS_ORDER (!mfi_runs_on_open_mpi())

/* Whether a send that has just been started is known to have succeeded, without a test. MPICH's
 * test always makes progress first, which costs as much as a small send. For such a send it gives a
 * predefined request, and its ABI marks predefined handles in their top two bits. That request
 * needs no freeing, which would make progress too. */
static inline bool send_was_over_at_once(MPI_Request request)
{
#if defined(MPICH_VERSION) && !defined(MPI_ABI_VERSION)
    return (unsigned)request >> 30 == (unsigned)MPI_COMM_WORLD >> 30;
#else
    (void)request;
    return false;
#endif
}

#endif
