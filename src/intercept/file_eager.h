/* Nonblocking file calls that do their transfer at once, through the blocking independent call.
 *
 * Open MPI keeps its file requests in a list with no lock, which any thread walks as it makes
 * progress. So beside the progress thread no such request may exist. Nothing but overlap is lost:
 * Open MPI's own nonblocking collectives are independent transfers too. */
#ifndef MFUT_INTERCEPT_FILE_EAGER_H
#define MFUT_INTERCEPT_FILE_EAGER_H

#include <mpi.h>
#include <stdbool.h>

/* Gives the status for the transfer to fill in. Without memory it gives NULL, once the file's error
 * handler has returned. One of the next two functions takes the status, with the transfer's code,
 * and gives the code of the whole call. */
MPI_Status *mfi_eager_prepare(MPI_File file);

/* Makes a request that is complete. */
int mfi_eager_make_request(MPI_Status *status, int error, MPI_Request *request);

/* Keeps the status until the end of a split collective. */
int mfi_eager_begin_split(MPI_Status *status, int error);

/* False unless the file's split collective was done at once. */
bool mfi_eager_end_split(MPI_File file, MPI_Status *status);

#endif
