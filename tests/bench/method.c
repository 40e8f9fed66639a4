/* The method. A machine's speed drifts, so work and baseline are timed in pairs that take turns to
 * go first, and a row's figure is the median of its pairs' ratios. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_PAIRS = 5, FEWEST_PAIRS = 31, MOST_PAIRS = 101, DEFAULT_SECONDS_PER_ROW = 2 };

struct samples {
    double work[MOST_PAIRS], baseline[MOST_PAIRS], ratios[MOST_PAIRS];
};

int world_rank;
struct unbound_calls unbound;
static const char *name_filter;
static double seconds_per_row;

void die(const char *reason)
{
    fprintf(stderr, "bench: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void begin_section(const struct section *section, const char *filter)
{
    int ranks, level = MPI_THREAD_SINGLE;
    if (section->level == MPI_THREAD_SINGLE)
        MPI_Init(NULL, NULL);
    else
        MPI_Init_thread(NULL, NULL, section->level, &level);
    if (level < section->level)
        die("this MPI allows no threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != section->ranks)
        die("the job has another number of ranks: is this the launcher of another MPI?");
    unbound = (struct unbound_calls){PMPI_Send,    PMPI_Recv,     PMPI_Test,     PMPI_Wait,
                                     PMPI_Waitall, PMPI_Testsome, PMPI_Waitsome, PMPI_Allreduce,
                                     PMPI_Ssend,   PMPI_Testall,  PMPI_Improbe,  PMPI_Mrecv};
    check(mfut_init(NULL));
    if (unbound.wait == PMPI_Wait && (mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT) &&
        !getenv("MFUT_INTERCEPT"))
        die("the baselines would pass through the wrappers");

    name_filter = filter;
    seconds_per_row =
        section->seconds_per_row > 0 ? section->seconds_per_row : DEFAULT_SECONDS_PER_ROW;
    print_under(section);
}

void end_section(void)
{
    check(mfut_finalize());
    MPI_Finalize();
}

bool is_wanted(const char *name)
{
    return strstr(name, name_filter) != NULL;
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

static double nanoseconds_per_item(const struct row *row, bool of_work, preparation *prepare)
{
    if (prepare)
        prepare(of_work);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    (of_work ? row->work : row->baseline)(row->items);
    return (MPI_Wtime() - start) * 1e9 / row->items;
}

static void time_pair(const struct row *row, preparation *prepare, int pair, struct samples *s)
{
    if (pair % 2 == 0)
        s->work[pair] = nanoseconds_per_item(row, true, prepare);
    s->baseline[pair] = nanoseconds_per_item(row, false, prepare);
    if (pair % 2 == 1)
        s->work[pair] = nanoseconds_per_item(row, true, prepare);
    s->ratios[pair] = s->work[pair] / s->baseline[pair];
}

/* Warms up, and gives the odd number of pairs that fits the time for a row. */
static int plan_pairs(const struct row rows[], int count, preparation *prepare)
{
    struct samples unused;
    double start = MPI_Wtime();
    for (int pair = 0; pair < WARM_UP_PAIRS; pair++)
        for (int i = 0; i < count; i++)
            time_pair(&rows[i], prepare, pair, &unused);
    double fit = seconds_per_row * WARM_UP_PAIRS / (MPI_Wtime() - start);
    int pairs = fit < FEWEST_PAIRS ? FEWEST_PAIRS : fit > MOST_PAIRS ? MOST_PAIRS : (int)fit | 1;
    MPI_Bcast(&pairs, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return pairs;
}

static double report(const struct row *row, struct samples *s, int pairs)
{
    struct result result = {.work = quantile(s->work, pairs, 0.5),
                            .baseline = quantile(s->baseline, pairs, 0.5),
                            .low = quantile(s->ratios, pairs, 0.25),
                            .ratio = quantile(s->ratios, pairs, 0.5),
                            .high = quantile(s->ratios, pairs, 0.75),
                            .pairs = pairs};
    print_row(row, &result);
    return result.ratio;
}

double run_row(const struct row *row, preparation *prepare)
{
    if (!is_wanted(row->name))
        return NAN;
    struct samples samples;
    int pairs = plan_pairs(row, 1, prepare);
    for (int pair = 0; pair < pairs; pair++)
        time_pair(row, prepare, pair, &samples);
    return report(row, &samples, pairs);
}

void run_rivals(const struct row rows[2])
{
    if (!is_wanted(rows[0].name) && !is_wanted(rows[1].name))
        return;
    struct samples samples[2];
    int pairs = plan_pairs(rows, 2, NULL);
    for (int pair = 0; pair < pairs; pair++)
        for (int i = 0; i < 2; i++)
            time_pair(&rows[i], NULL, pair, &samples[i]);
    for (int i = 0; i < 2; i++)
        report(&rows[i], &samples[i], pairs);
}

void run_table(const struct row *table)
{
    for (const struct row *row = table; row->name; row++)
        run_row(row, NULL);
}

void run_figure(const char *name, double (*measure)(void), double target)
{
    if (is_wanted(name))
        print_figure(name, measure(), target);
}
