/* Starting and testing MPI requests so that no error is lost.
 *
 * In some MPIs (MPICH since 4.3), a call that has run a user-defined error handler returns
 * MPI_SUCCESS. A refused call then shows only by the outputs that it did not write, and a failed
 * request needs one of the test methods below. */
#ifndef MFUT_MPI_COMPLETION_H
#define MFUT_MPI_COMPLETION_H

#include "base/compiler.h"

#include <mpi.h>

/* How a request must be tested. Only TEST_PLAIN requests may share an array call with others. */
enum test_method {
    TEST_PLAIN,
    /* With MPI_Test, alone: an array call would take its error to the global handler. */
    TEST_ALONE,
    /* With its communicator's handler replaced by MPI_ERRORS_RETURN, and called afterwards. The
     * communicator must stay alive until the test has returned. */
    TEST_WITH_HANDLER_DEFERRED,
    /* With MPI_Testall, which runs the global handler and leaves the error in the status. */
    TEST_AS_ARRAY,
    /* With MPI_Request_get_status first, whose error the global handler returns. */
    TEST_STATUS_FIRST,
    /* The same, with a stand-in for the global handler, which is fatal. */
    TEST_PAST_FATAL_HANDLER,
    /* With MPI_Testall, which runs no handler for a persistent request of Open MPI 4. That of its
     * communicator is called afterwards, if the communicator is known. */
    TEST_WITHOUT_FREEING
};

/* Open MPI 4 frees a persistent request that fails in MPI_Test, though the program still has its
 * handle, and does so before it looks for the communicator's handler. */
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
#define TEST_FREES_FAILED_PERSISTENT true
#else
#define TEST_FREES_FAILED_PERSISTENT false
#endif

/* These three are written by mfi_completion_start, before the library first runs. */
INTERNAL MPI_Status mfi_empty_status; /* the status of a null request */
INTERNAL bool mfi_user_handlers_hide_errors;
INTERNAL bool mfi_array_errors_reach_self; /* to MPI_COMM_SELF's handler, if it was given one */

void mfi_completion_start(void);

/* The value to give a flag before an MPI call, to see whether MPI refused the call. */
enum { FLAG_UNWRITTEN = -1 };

HOT_INLINE int error_of_call(int returned, bool output_unwritten)
{
    return returned == MPI_SUCCESS && output_unwritten ? MPI_ERR_OTHER : returned;
}

bool mfi_has_user_handler(MPI_Comm comm);
enum test_method mfi_test_method_by_global_handler(void);

/* Whether MPI_Test would give MPI_SUCCESS for a failed request on comm. */
HOT_INLINE bool handler_hides_errors(MPI_Comm comm)
{
    return unlikely(mfi_user_handlers_hide_errors) && mfi_has_user_handler(comm);
}

/* For a request that the program made, whose communicator MPI does not tell. */
HOT_INLINE enum test_method test_method_of_foreign_request(void)
{
    return unlikely(mfi_user_handlers_hide_errors) ? mfi_test_method_by_global_handler()
                                                   : TEST_ALONE;
}

/* MPI_Start, which gives its error under any handler that returns. */
int mfi_start_request(MPI_Request *request);

/* Tests a request once. When it is over, gives true, with `status` filled in and MPI's code in its
 * MPI_ERROR. `comm` is for the methods that call its handler. Needs a frame. */
bool mfi_test_request(MPI_Request *request, enum test_method method, MPI_Comm comm,
                      MPI_Status *status);

#endif
