/* A histogram that is spread over the ranks. Each rank draws random bins, and posts each draw to
 * the bin's owner. A fence tells when all have landed.
 *
 * usage: mpiexec -n RANKS histogram [DRAWS OF EACH RANK] */
#include <mfut/rpc.h>
#include <stdio.h>
#include <stdlib.h>

enum { BINS_PER_RANK = 1 << 16 };

static int rank, ranks;
static mfut_rpc *rpc;
static mfut_rpc_mailbox *draws;
static long counts[BINS_PER_RANK];

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "histogram: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void end_phase(void)
{
    mfut_future *fence;
    check(mfut_rpc_fence(rpc, &fence));
    check(mfut_wait(fence));
    mfut_release(fence);
}

/* The same sequence for each seed. Bin b belongs to rank b / BINS_PER_RANK. */
static uint64_t next_bin(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 32) * (uint64_t)ranks * BINS_PER_RANK >> 32;
}

/* Only one such function runs at a time, so it needs no lock. */
static int count_draw(const void *item, size_t size, int source, void *arg)
{
    (void)size, (void)source, (void)arg;
    counts[*(const uint64_t *)item % BINS_PER_RANK]++;
    return MFUT_SUCCESS;
}

static void start(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_open_mailbox(rpc, "draws", count_draw, NULL, &draws));
    check(mfut_rpc_start(rpc));
}

static void fill(long count)
{
    uint64_t state = (uint64_t)rank;
    for (long i = 0; i < count; i++) {
        uint64_t bin = next_bin(&state);
        check(mfut_rpc_post(draws, (int)(bin / BINS_PER_RANK), &bin, sizeof bin));
    }
    end_phase();
}

/* Repeats every rank's draws, and takes this rank's out again. */
static void check_and_clear(long count)
{
    for (int source = 0; source < ranks; source++) {
        uint64_t state = (uint64_t)source;
        for (long i = 0; i < count; i++) {
            uint64_t bin = next_bin(&state);
            counts[bin % BINS_PER_RANK] -= bin / BINS_PER_RANK == (uint64_t)rank;
        }
    }
    for (int i = 0; i < BINS_PER_RANK; i++)
        if (counts[i] != 0)
            die("a bin has the wrong count");
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    check(mfut_init(NULL));
    char *end = "";
    long count = argc > 1 ? strtol(argv[1], &end, 10) : 1000000;
    if (*end || count < 1)
        die("give the number of draws, from 1");
    start();

    /* No barrier is needed: a quicker rank's next draws wait here until this one posts again. */
    for (int round = 0; round < 3; round++) {
        fill(count);
        check_and_clear(count);
    }

    check(mfut_rpc_shutdown(rpc));
    if (rank == 0)
        printf("histogram: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return 0;
}
