/* The method and the report. A machine's speed drifts, so work and baseline are timed in pairs that
 * take turns to go first, and a row's figure is the median of its pairs' ratios.
 *
 * usage: bench RANKS [TEXT], to run the rows for that many ranks that have TEXT in their name
 *        bench threads [TEXT], on one rank, for the rows that need a pool */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_PAIRS = 5, PAIRS = 101 };

static const struct row *const tables[] = {local_rows, pingpong_rows, work_rows};

int world_rank;

void die(const char *reason)
{
    fprintf(stderr, "bench: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static double nanoseconds_per_item(workload *work, int items)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    work(items);
    return (MPI_Wtime() - start) * 1e9 / items;
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double quantile(double samples[], int count, double fraction)
{
    qsort(samples, (size_t)count, sizeof *samples, by_value);
    return samples[(int)(fraction * (count - 1))];
}

static const char *verdict(double figure, double target)
{
    return figure <= target ? "met" : "missed";
}

static void run_row(const struct row *row)
{
    for (int pair = 0; pair < WARM_UP_PAIRS; pair++) {
        row->work(row->items);
        row->baseline(row->items);
    }

    double work[PAIRS], baseline[PAIRS], ratios[PAIRS];
    for (int pair = 0; pair < PAIRS; pair++) {
        if (pair % 2 == 0)
            work[pair] = nanoseconds_per_item(row->work, row->items);
        baseline[pair] = nanoseconds_per_item(row->baseline, row->items);
        if (pair % 2 == 1)
            work[pair] = nanoseconds_per_item(row->work, row->items);
        ratios[pair] = work[pair] / baseline[pair];
    }

    if (world_rank != 0)
        return;
    double ratio = quantile(ratios, PAIRS, 0.5);
    printf("%-36s %8.1f %8.1f %6.2f %5.2f-%-5.2f %6.2f %-6s  %s\n", row->name,
           quantile(work, PAIRS, 0.5), quantile(baseline, PAIRS, 0.5), ratio,
           quantile(ratios, PAIRS, 0.25), quantile(ratios, PAIRS, 0.75), row->target,
           verdict(ratio, row->target), row->baseline_name);
    fflush(stdout);
}

static void run_table(const struct row *table, int ranks, const char *filter)
{
    for (const struct row *row = table; row->name; row++)
        if (row->ranks == ranks && strstr(row->name, filter))
            run_row(row);
}

/* A row whose target is no ratio. */
static void run_figure(const char *name, double (*measure)(void), int target, const char *filter)
{
    if (!strstr(name, filter))
        return;
    double figure = measure();
    printf("%-36s %8.1f %27s %6d %s\n", name, figure, "", target, verdict(figure, target));
    fflush(stdout);
}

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

static void print_heading(int ranks, bool threads)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    printf("\n%.*s; %s; %d rank%s; medians of %d interleaved pairs\n", (int)strcspn(library, ",\n"),
           library, threads ? "MPI_THREAD_FUNNELED" : "MPI_Init", ranks, ranks == 1 ? "" : "s",
           PAIRS);
    printf("%-36s %8s %8s %6s %11s %6s %-6s  %s\n", "work", "ns", "base ns", "ratio", "quartiles ",
           "target", "", "baseline");
}

int main(int argc, char **argv)
{
    int ranks, level = MPI_THREAD_SINGLE;
    bool threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    if (threads)
        MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    else
        MPI_Init(&argc, &argv);
    if (threads && level < MPI_THREAD_FUNNELED)
        die("this MPI allows no threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 2 || argc > 3)
        die("usage: bench RANKS|threads [TEXT]");
    if (ranks != (threads ? 1 : strtol(argv[1], NULL, 10)))
        die("the job has another number of ranks: is this the launcher of another MPI?");
    const char *filter = argc == 3 ? argv[2] : "";
    check(mfut_init(NULL));

    if (world_rank == 0)
        print_heading(ranks, threads);
    if (threads)
        run_threaded_rows(filter);
    else
        run_plain_rows(ranks, filter);

    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
