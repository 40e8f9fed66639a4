/* What test calls cost: one pass however many of the requests are ours, and never the processor. */
#include <mfut.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { REQUESTS = 200, ROUNDS = 300 };

static _Thread_local bool is_counting;
static int passes, pauses;
static MPI_Request requests[REQUESTS];

/* These take the place of the C library's, for mfut too. */
int sched_yield(void)
{
    if (is_counting)
        pauses++;
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int nanosleep(const struct timespec *duration, struct timespec *left)
{
    if (is_counting)
        pauses++;
    return clock_nanosleep(CLOCK_MONOTONIC, 0, duration, left) == 0 ? 0 : -1;
}

static int count_pass(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    passes++;
    return pauses ? MFUT_SUCCESS : MFUT_ERR_PENDING;
}

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    printf("found: not so that %s\n", what);
    exit(EXIT_FAILURE);
}

static void test_in_every_way(void)
{
    static int indices[REQUESTS];
    static MPI_Status statuses[REQUESTS];
    int flag = 0;
    passes = 0;
    MPI_Testall(REQUESTS, requests, &flag, statuses);
    require(passes == 1, "MPI_Testall makes one pass");
    MPI_Testany(REQUESTS, requests, indices, &flag, statuses);
    require(passes == 2, "MPI_Testany makes one pass");
    MPI_Testsome(REQUESTS, requests, &flag, indices, statuses);
    require(passes == 3, "MPI_Testsome makes one pass");
    MPI_Test(requests, &flag, statuses);
    MPI_Request_get_status(requests[0], &flag, statuses);
    MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, statuses);
    require(pauses == 0, "tests never yield or sleep");
    require(passes == 6, "single tests make one pass each");
}

/* These end at once, and still must not starve the futures. */
static void send_in_a_long_run(void)
{
    passes = 0;
    for (int sends = 1; sends <= ROUNDS; sends++) {
        int before = passes;
        for (int i = 0; i < (sends <= 64 ? 1 : 16); i++)
            MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF);
        require(passes == before + 1, "64 quiet sends make a pass each, and then one in 16 does");
    }
}

int main(void)
{
    mfut_future *counter = NULL;
    MPI_Init(NULL, NULL);
    require(mfut_init(NULL) == 0 && mfut_from_poll(count_pass, NULL, &counter) == 0, "mfut starts");
    for (int i = 0; i < REQUESTS; i++)
        require(mfut_request(counter, MFUT_REQUEST_QUIET, &requests[i]) == 0, "requests are made");
    is_counting = true;
    for (int i = 0; i < ROUNDS; i++)
        test_in_every_way();
    send_in_a_long_run();

    /* This ends only when a pause has been counted, and so shows that they are. */
    MPI_Waitall(REQUESTS, requests, (MPI_Status[REQUESTS]){{0}});
    mfut_release(counter);
    MPI_Finalize();
    puts("found: one pass");
    return 0;
}
