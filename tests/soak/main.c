/* A soak of all parts of the library together: every answer is checked, and at the end nothing may
 * be alive and memory may not have grown since the warm-up. options.c has the usage. */
#include "options.h"
#include "soak.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const double warm_up_share = 0.1;

/* How long released things may take to go, in seconds. What was forgotten never goes. */
static const double patience = 20, patience_with_forgotten = 0.2;

int world_rank, world_size;
static struct options options;

static void start(int *argc, char ***argv)
{
    int wanted = options.multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, provided;
    MPI_Init_thread(argc, argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    require(provided >= wanted);
    MPI_Bcast(&options.seed, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    seed_choices(options.seed);
    must(mfut_init(NULL));

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (world_rank == 0)
        printf("soak: TEST_SEED=%" PRIu64 ", %g s, MPI_THREAD_%s, %s progress thread\n",
               options.seed, options.seconds, options.multiple ? "MULTIPLE" : "FUNNELED",
               mfut_driven_by() & MFUT_DRIVEN_BY_THREAD ? "a" : "no");
    open_activities();
}

static void leak(size_t size)
{
    static void *volatile lost; /* so that the compiler cannot drop the allocation */
    lost = malloc(size);
    require(lost);
    memset(lost, 1, size);
}

/* At least one round. */
static void run_until(double deadline)
{
    for (bool goes_on = true; goes_on;) {
        goes_on = run_round(MPI_Wtime() < deadline);
        if (options.leak)
            leak(options.leak);
    }
}

/* The first rounds are the largest that there can be, so that pools reach their size even in a
 * short run. */
static void warm_up(double deadline)
{
    stock_pools();
    force_largest_sizes(true);
    for (int i = 0; i < world_size; i++)
        run_round(true);
    force_largest_sizes(false);
    run_until(deadline);
}

static bool soak(void)
{
    double started = MPI_Wtime();
    warm_up(started + warm_up_share * options.seconds);
    bool passed = nothing_stays_alive(patience);
    struct memory before = measure_memory();
    size_t warm_up_rounds = rounds_done();
    meet(); /* or the calls of a quicker rank would be measured too */

    if (options.forget)
        forget_in_activities();
    run_until(started + options.seconds);
    passed &= nothing_stays_alive(options.forget ? patience_with_forgotten : patience);
    struct memory after = measure_memory();

    if (memory_is_measurable())
        passed &= memory_stayed_flat(before, after, rounds_done() - warm_up_rounds);
    else if (world_rank == 0)
        puts("soak: memory has no bound in this build");
    return passed;
}

int main(int argc, char **argv)
{
    options = read_options(argc, argv);
    steady_allocator();
    start(&argc, &argv);
    int passed = soak();
    close_activities();
    must(mfut_finalize());
    passed &= nothing_outlives_the_library();

    uint64_t answers = answers_checked();
    MPI_Allreduce(MPI_IN_PLACE, &answers, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &passed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (world_rank == 0)
        printf("soak: %s on %d ranks: %zu rounds, %" PRIu64 " answers checked\n",
               passed ? "ok" : "FAILED", world_size, rounds_done(), answers);
    MPI_Finalize();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
