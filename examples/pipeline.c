/* Rank 0 makes blocks far faster than rank 1 digests them. Left alone, it ends up holding nearly
 * all of them. Through a throttle, the same launch function never has more than four in memory.
 *
 * usage: mpiexec -n 2 pipeline */
#include <mfut.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { PRODUCER, CONSUMER };
enum { MIB = 1 << 20, BLOCK_BYTES = MIB, BLOCKS = 128, BLOCKS_IN_FLIGHT = 4 };

/* A progress thread may run launches and destructors. */
static atomic_int blocks_made, blocks_held, most_blocks_held;

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "pipeline: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void free_block(void *block)
{
    free(block);
    blocks_held--;
}

/* The block is allocated here and not before the submission, so one that waits takes no room. */
static int make_and_send(mfut_future *result, void *arg)
{
    (void)arg;
    unsigned char *block = malloc(BLOCK_BYTES);
    if (!block)
        return MFUT_ERR_NOMEM;
    memset(block, ++blocks_made, BLOCK_BYTES);
    int held = ++blocks_held;
    if (held > most_blocks_held)
        most_blocks_held = held;

    /* A plain send may end once MPI has a copy, which would only move the pile into MPI. */
    MPI_Request request;
    mfut_future *sent;
    MPI_Issend(block, BLOCK_BYTES, MPI_BYTE, CONSUMER, 0, MPI_COMM_WORLD, &request);
    check(mfut_from_request(&request, 0, &sent));
    check(mfut_defer(sent, free_block, block));
    check(mfut_forward(result, &sent));
    return MFUT_SUCCESS;
}

static void produce_with_throttle(void)
{
    mfut_throttle *throttle;
    mfut_throttle_options options = {.struct_size = sizeof options,
                                     .max_bytes = (size_t)BLOCKS_IN_FLIGHT * BLOCK_BYTES};
    check(mfut_throttle_create(&options, &throttle));
    for (int i = 0; i < BLOCKS; i++)
        check(mfut_throttle_submit(throttle, BLOCK_BYTES, make_and_send, NULL, NULL));
    check(mfut_throttle_destroy(throttle)); /* waits, and reports the first failure */
    if (most_blocks_held > BLOCKS_IN_FLIGHT)
        die("the throttle let too many blocks through");
}

static void produce_without_throttle(void)
{
    mfut_future *sent[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        check(mfut_create(&sent[i]));
        check(make_and_send(sent[i], NULL));
        check(mfut_progress()); /* frees what the consumer has taken */
    }
    check(mfut_wait_all(sent, BLOCKS));
    for (int i = 0; i < BLOCKS; i++)
        mfut_release(sent[i]);
}

static double peak_resident_mib(void)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0)
        die("cannot read the peak of resident memory");
    return (double)usage.ru_maxrss / 1024;
}

static void produce(const char *title, void (*method)(void))
{
    blocks_made = most_blocks_held = 0;
    double start = MPI_Wtime();
    method();
    if (blocks_made != BLOCKS || blocks_held != 0)
        die("a block was not made, or not freed");
    printf("pipeline: %-19s %.2f s, at most %3d of %d blocks held, peak memory %.0f MiB\n", title,
           MPI_Wtime() - start, most_blocks_held, BLOCKS, peak_resident_mib());
}

/* Counting byte by byte is the slow stage, and shows that each block came whole and in order. */
static void consume(void)
{
    static unsigned char block[BLOCK_BYTES];
    for (int number = 1; number <= BLOCKS; number++) {
        int histogram[256] = {0};
        MPI_Recv(block, BLOCK_BYTES, MPI_BYTE, PRODUCER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < BLOCK_BYTES; i++)
            histogram[block[i]]++;
        if (histogram[number % 256] != BLOCK_BYTES)
            die("a block is damaged or out of order");
    }
}

int main(int argc, char **argv)
{
    int rank, ranks;
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2)
        die("it takes 2 ranks: a producer and a consumer");
    check(mfut_init(NULL));

    if (rank == PRODUCER) {
        /* A process's peak only grows, so the frugal run goes first. */
        printf("pipeline: %.0f MiB before the first block\n", peak_resident_mib());
        produce("with a throttle:", produce_with_throttle);
        produce("without a throttle:", produce_without_throttle);
    } else {
        consume();
        consume();
    }

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == PRODUCER)
        printf("pipeline: ok on %d ranks\n", ranks);
    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
