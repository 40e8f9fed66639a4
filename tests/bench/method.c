/* The method and the report. A machine's speed drifts, so work and baseline are timed in pairs that
 * take turns to go first, and a row's figure is the median of its pairs' ratios. */
#include "bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_PAIRS = 5, PAIRS = 101 };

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
    if (isinf(target))
        return "";
    return figure <= target ? "met" : "missed";
}

/* `prepare` may be NULL. It runs before each sample, outside its time. */
static double time_sample(const struct row *row, bool of_work, void (*prepare)(bool of_work))
{
    if (prepare)
        prepare(of_work);
    return nanoseconds_per_item(of_work ? row->work : row->baseline, row->items);
}

double run_row(const struct row *row, void (*prepare)(bool of_work))
{
    for (int pair = 0; pair < WARM_UP_PAIRS; pair++) {
        row->work(row->items);
        row->baseline(row->items);
    }

    double work[PAIRS], baseline[PAIRS], ratios[PAIRS];
    for (int pair = 0; pair < PAIRS; pair++) {
        if (pair % 2 == 0)
            work[pair] = time_sample(row, true, prepare);
        baseline[pair] = time_sample(row, false, prepare);
        if (pair % 2 == 1)
            work[pair] = time_sample(row, true, prepare);
        ratios[pair] = work[pair] / baseline[pair];
    }

    double ratio = quantile(ratios, PAIRS, 0.5);
    if (world_rank != 0)
        return ratio;
    printf("%-36s %8.1f %8.1f %6.2f %5.2f-%-5.2f %6.2f %-6s  %s\n", row->name,
           quantile(work, PAIRS, 0.5), quantile(baseline, PAIRS, 0.5), ratio,
           quantile(ratios, PAIRS, 0.25), quantile(ratios, PAIRS, 0.75), row->target,
           verdict(ratio, row->target), row->baseline_name);
    fflush(stdout);
    return ratio;
}

void run_table(const struct row *table, int ranks, const char *filter)
{
    for (const struct row *row = table; row->name; row++)
        if (row->ranks == ranks && strstr(row->name, filter))
            run_row(row, NULL);
}

void run_figure(const char *name, double (*measure)(void), int target, const char *filter)
{
    if (!strstr(name, filter))
        return;
    double figure = measure();
    if (world_rank != 0)
        return;
    printf("%-36s %8.1f %27s %6d %s\n", name, figure, "", target, verdict(figure, target));
    fflush(stdout);
}

void print_heading(int ranks, int level)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    const char *start = level == MPI_THREAD_MULTIPLE   ? "MPI_THREAD_MULTIPLE"
                        : level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED"
                                                       : "MPI_Init";
    MPI_Get_library_version(library, &length);
    printf("\n%.*s; %s; %d rank%s; medians of %d interleaved pairs\n", (int)strcspn(library, ",\n"),
           library, start, ranks, ranks == 1 ? "" : "s", PAIRS);
    printf("%-36s %8s %8s %6s %11s %6s %-6s  %s\n", "work", "ns", "base ns", "ratio", "quartiles ",
           "target", "", "baseline");
}
