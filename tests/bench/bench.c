/* Chooses the rows for a launch, and runs them.
 *
 * usage: bench RANKS [TEXT], to run the rows for that many ranks that have TEXT in their name
 *        bench threads [TEXT], on one rank, for the rows that need a pool
 *        bench wrappers [TEXT], on two ranks with mfut-pmpi preloaded
 *        bench progress [TEXT], on two ranks, for the rows of the progress thread */
#include "bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct row *const tables[] = {local_rows, pingpong_rows, work_rows};

static void run_plain_rows(int ranks, const char *filter)
{
    if (ranks == 1) {
        run_figure("memory of a pending promise, bytes", bytes_per_promise, 128, filter);
        run_figure("a 1 s timer wait, % of a core", percent_of_core_in_timer_wait, 10, filter);
    }
    for (size_t i = 0; i < sizeof tables / sizeof(const struct row *); i++)
        run_table(tables[i], ranks, filter);
    if (ranks == 2) {
        start_rpc();
        run_table(rpc_rows, ranks, filter);
        stop_rpc();
    }
}

static void run_threaded_rows(const char *filter)
{
    run_figure("an empty task, pool of one thread", empty_task_on_one_thread, 1000, filter);
    run_figure("an empty task, pool on every CPU", empty_task_on_every_cpu, 1000, filter);
    run_table(threaded_rows, 1, filter);
    stop_consumer_pool();
}

/* A process that has had a second thread takes real locks for good, so turning the thread off again
 * hides part of its cost. The first two rows show all of it, each against plain MPI, and the
 * first only sets the second's target. */
static void run_progress_rows(const char *filter)
{
    struct row row = {"futures ping-pong, before any thread",
                      2,
                      4000,
                      pingpong_with_futures,
                      plain_pingpong,
                      "MPI_Irecv, MPI_Send, MPI_Wait",
                      INFINITY};
    if (strstr("futures ping-pong, thread on", filter)) {
        row.target = 1.2 * run_row(&row, NULL);
        row.name = "futures ping-pong, thread on";
        run_row(&row, restart);
        row.target = 1.2;
        row.baseline = pingpong_with_futures;
        row.baseline_name = "the same with the thread off again";
        run_row(&row, restart);
    }
    run_figure("idle thread, % of a core", percent_of_core_of_idle_thread, 2, filter);
    run_figure("idle thread, a receive, % of a core", percent_of_core_of_listening_thread, 2,
               filter);
}

int main(int argc, char **argv)
{
    int ranks, level = MPI_THREAD_SINGLE;
    bool threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    bool wrappers = argc > 1 && strcmp(argv[1], "wrappers") == 0;
    bool progress = argc > 1 && strcmp(argv[1], "progress") == 0;
    int wanted = progress ? MPI_THREAD_MULTIPLE : threads ? MPI_THREAD_FUNNELED : MPI_THREAD_SINGLE;
    if (wanted != MPI_THREAD_SINGLE)
        MPI_Init_thread(&argc, &argv, wanted, &level);
    else
        MPI_Init(&argc, &argv);
    if (level < wanted)
        die("this MPI allows no threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 2 || argc > 3)
        die("usage: bench RANKS|threads|wrappers|progress [TEXT]");
    if (ranks != (threads ? 1 : wrappers || progress ? 2 : strtol(argv[1], NULL, 10)))
        die("the job has another number of ranks: is this the launcher of another MPI?");
    const char *filter = argc == 3 ? argv[2] : "";
    check(mfut_init(NULL));

    if (world_rank == 0)
        print_heading(ranks, wanted);
    if (threads)
        run_threaded_rows(filter);
    else if (wrappers)
        run_table(wrapper_rows, ranks, filter);
    else if (progress)
        run_progress_rows(filter);
    else
        run_plain_rows(ranks, filter);

    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
