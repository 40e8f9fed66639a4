/* The method and the report. A machine's speed drifts, so work and baseline are timed in pairs that
 * take turns to go first, and a row's figure is the median of its pairs' ratios.
 *
 * usage: bench RANKS [TEXT], to run the rows for that many ranks that have TEXT in their name
 *        bench threads [TEXT], on one rank, for the rows that need a pool
 *        bench wrappers [TEXT], on two ranks with mfut-pmpi preloaded
 *        bench progress [TEXT], on two ranks, for the rows of the progress thread */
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

/* `prepare` may be NULL. It runs before each sample, outside its time. */
static double time_sample(const struct row *row, bool of_work, void (*prepare)(bool of_work))
{
    if (prepare)
        prepare(of_work);
    return nanoseconds_per_item(of_work ? row->work : row->baseline, row->items);
}

/* Gives the row's figure. */
static double run_row(const struct row *row, void (*prepare)(bool of_work))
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

static void run_table(const struct row *table, int ranks, const char *filter)
{
    for (const struct row *row = table; row->name; row++)
        if (row->ranks == ranks && strstr(row->name, filter))
            run_row(row, NULL);
}

/* A row whose target is no ratio. */
static void run_figure(const char *name, double (*measure)(void), int target, const char *filter)
{
    if (!strstr(name, filter))
        return;
    double figure = measure();
    if (world_rank != 0)
        return;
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

/* A process that has had a second thread takes real locks for good, so turning the thread off again
 * hides part of its cost. The first two rows show all of it, each against plain MPI. */
static void run_progress_rows(const char *filter)
{
    struct row row = {
        "futures ping-pong, before any thread", 2,  4000, pingpong_with_futures, plain_pingpong,
        "MPI_Irecv, MPI_Send, MPI_Wait",        1.7};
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

static void print_heading(int ranks, int level)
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
