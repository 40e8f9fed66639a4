/* An operation on a thread, watched through its MPI request from start to clean-up.
 *
 * usage: mpiexec -n 1 lifecycle */
#include <mfut.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct operation {
    pthread_t thread;
    mfut_future *input;   /* the thread waits for this, so main decides when it can finish */
    mfut_future *promise; /* the thread's own reference */
    int answer;           /* the thread's until the promise has ended */

    /* Counted by callbacks, which a progress thread may run. */
    atomic_int cancel_requests, clean_ups;
};

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "lifecycle: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void expect(bool holds, const char *claim)
{
    printf("%s: %s\n", claim, holds ? "yes" : "NO");
    if (!holds)
        die("wrong answer");
}

/* This thread never enters MPI: it only waits for one future and sets another. */
static void *work(void *arg)
{
    struct operation *operation = arg;
    int input;
    if (mfut_get(operation->input, &input, sizeof input) == MFUT_SUCCESS) {
        operation->answer = 2 * input;
        mfut_set_result(operation->promise, NULL, 0);
    } else {
        mfut_set_from(operation->promise, operation->input);
    }
    mfut_release(operation->promise);
    return NULL;
}

/* To accept, a handler would stop the work and fail the promise with MFUT_ERR_CANCELLED. */
static void decline_cancel(mfut_future *promise, void *arg)
{
    (void)promise;
    struct operation *operation = arg;
    operation->cancel_requests++;
}

static void clean_up(void *arg)
{
    struct operation *operation = arg;
    pthread_join(operation->thread, NULL);
    operation->clean_ups++;
}

static void start(struct operation *operation, MPI_Request *request)
{
    mfut_future *f;
    check(mfut_create(&f));
    check(mfut_on_cancel(f, decline_cancel, operation));

    operation->promise = mfut_retain(f);
    int error = pthread_create(&operation->thread, NULL, work, operation);
    if (error)
        die(strerror(error));

    check(mfut_defer(f, clean_up, operation));
    check(mfut_into_request(&f, request));
}

static void examine(MPI_Status *status)
{
    int cancelled, count;
    MPI_Test_cancelled(status, &cancelled);
    MPI_Get_count(status, MPI_BYTE, &count);
    expect(status->MPI_SOURCE == MPI_UNDEFINED && status->MPI_TAG == MPI_UNDEFINED,
           "its source and tag are undefined");
    expect(!cancelled, "it was not cancelled");
    expect(count == 0, "its count is 0");
}

int main(int argc, char **argv)
{
    int level, ranks;
    /* The operation never calls MPI, but a progress thread would. */
    int needed = getenv("MFUT_PROGRESS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, needed, &level);
    if (level < MPI_THREAD_FUNNELED)
        die("this MPI allows no threads");
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(mfut_init(NULL));

    struct operation operation = {0};
    MPI_Request request;
    check(mfut_create(&operation.input));
    start(&operation, &request);

    int done;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    expect(!done, "MPI_Test finds the operation pending");

    MPI_Cancel(&request);
    do /* one test is enough, unless a progress thread took the cancellation first */
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    while (!done && operation.cancel_requests == 0);
    expect(operation.cancel_requests == 1, "MPI_Cancel reaches its handler");
    expect(!done && operation.clean_ups == 0, "the handler declines, and it goes on");

    int input = 21;
    MPI_Status status;
    check(mfut_set_result(operation.input, &input, sizeof input));
    MPI_Wait(&request, &status);
    expect(operation.answer == 42, "MPI_Wait returns when it has finished");
    examine(&status);

    mfut_release(operation.input);
    check(mfut_finalize());
    expect(operation.clean_ups == 1, "clean-up ran once");

    printf("lifecycle: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return EXIT_SUCCESS;
}
