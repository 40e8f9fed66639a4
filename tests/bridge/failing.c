/* Completes a request whose future has failed, for stderr.test to see what is printed.
 *
 * usage: failing CALL fatal|returning|quiet|uninitialized */
#include "calls.h"

#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int fail(mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_error(result, 42, "the disk is %d%% full", 100);
}

int main(int argc, char **argv)
{
    enum call call = TEST;
    while (argc == 3 && call < CALL_COUNT && strcmp(argv[1], call_names[call]) != 0)
        call++;
    if (argc != 3 || call == CALL_COUNT)
        return 2;

    if (getenv("MFUT_PROGRESS"))
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(NULL, NULL);
    if (strcmp(argv[2], "returning") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    }
    mfut_future *f;
    MPI_Request request;
    if (strcmp(argv[2], "uninitialized") == 0) {
        mfut_from_poll(fail, NULL, &f);
        mfut_into_request(&f, &request);
        puts(complete_with(call, 1, &request, NULL) == MPI_SUCCESS ? "succeeded" : "failed");
        return MPI_Finalize();
    }
    if (mfut_init(NULL) || mfut_from_poll(fail, NULL, &f) ||
        mfut_request(f, strcmp(argv[2], "quiet") == 0 ? MFUT_REQUEST_QUIET : 0, &request))
        return 2;
    bool quiet = strcmp(argv[2], "quiet") == 0;
    if (!quiet)
        mfut_release(f);
    puts(complete_with(call, 1, &request, NULL) == MPI_SUCCESS ? "succeeded" : "failed");
    if (quiet && mfut_wait(f) != 42)
        return 2;
    if (quiet)
        mfut_release(f);
    MPI_Finalize();
    return 0;
}
