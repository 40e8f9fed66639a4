/* The method and the report. A machine's speed drifts, so work and baseline are timed in pairs that
 * take turns to go first, and a row's figure is the median of its pairs' ratios.
 *
 * usage: bench RANKS [TEXT], to run the rows for that many ranks that have TEXT in their name */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_PAIRS = 5, PAIRS = 101, PROMISE_BYTES_TARGET = 128 };

static const struct row *const tables[] = {local_rows, pingpong_rows};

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

static double quantile(double samples[PAIRS], double fraction)
{
    qsort(samples, PAIRS, sizeof *samples, by_value);
    return samples[(int)(fraction * (PAIRS - 1))];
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
    double ratio = quantile(ratios, 0.5);
    printf("%-36s %8.1f %8.1f %6.2f %5.2f-%-5.2f %6.2f %-6s  %s\n", row->name, quantile(work, 0.5),
           quantile(baseline, 0.5), ratio, quantile(ratios, 0.25), quantile(ratios, 0.75),
           row->target, verdict(ratio, row->target), row->baseline_name);
    fflush(stdout);
}

static void run_memory_row(const char *filter)
{
    const char *name = "memory of a pending promise, bytes";
    if (!strstr(name, filter))
        return;
    double bytes = bytes_per_promise();
    printf("%-36s %8.1f %27s %6d %s\n", name, bytes, "", PROMISE_BYTES_TARGET,
           verdict(bytes, PROMISE_BYTES_TARGET));
}

static void print_heading(int ranks)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    printf("\n%.*s; MPI_Init; %d rank%s; medians of %d interleaved pairs\n",
           (int)strcspn(library, ",\n"), library, ranks, ranks == 1 ? "" : "s", PAIRS);
    printf("%-36s %8s %8s %6s %11s %6s %-6s  %s\n", "work", "ns", "base ns", "ratio", "quartiles ",
           "target", "", "baseline");
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 2 || argc > 3)
        die("usage: bench RANKS [TEXT]");
    if (ranks != strtol(argv[1], NULL, 10))
        die("the job has another number of ranks: is this the launcher of another MPI?");
    const char *filter = argc == 3 ? argv[2] : "";
    check(mfut_init(NULL));

    if (world_rank == 0)
        print_heading(ranks);
    if (ranks == 1)
        run_memory_row(filter);
    for (size_t i = 0; i < sizeof tables / sizeof(const struct row *); i++)
        for (const struct row *row = tables[i]; row->name; row++)
            if (row->ranks == ranks && strstr(row->name, filter))
                run_row(row);

    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
