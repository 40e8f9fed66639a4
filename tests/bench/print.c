/* The output, which rank 0 prints. report/results.py reads it back: two spaces or more end a
 * cell, and "-" is an empty one. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

#define NAME "%-47s  "

static const struct section *current;
static bool heading_is_due;

void print_under(const struct section *section)
{
    current = section;
    heading_is_due = true;
}

static void print_heading(void)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    const char *start = current->level == MPI_THREAD_MULTIPLE   ? "MPI_THREAD_MULTIPLE"
                        : current->level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED"
                                                                : "MPI_Init";
    MPI_Get_library_version(library, &length);
    for (char *tab = library; (tab = strchr(tab, '\t')) != NULL;)
        *tab = ' ';
    printf("\n== %s; %s; %d rank%s; %.*s\n", current->title, start, current->ranks,
           current->ranks == 1 ? "" : "s", (int)strcspn(library, ",\n"), library);
    printf(NAME "%9s  %9s  %6s  %11s  %5s  %6s  %-6s  %s\n", "work", "ns", "base ns", "ratio",
           "quartiles", "pairs", "target", "", "baseline");
}

/* Gives false on the ranks that stay silent. */
static bool begin_line(const char *name)
{
    if (world_rank != 0)
        return false;
    if (heading_is_due)
        print_heading();
    heading_is_due = false;
    printf(NAME, name);
    return true;
}

static void end_line(double figure, double target, int decimals, const char *baseline)
{
    if (isinf(target) || current->without_targets)
        printf("%6s  %-6s  %s\n", "-", "-", baseline);
    else
        printf("%6.*f  %-6s  %s\n", decimals, target, figure <= target ? "met" : "missed",
               baseline);
    fflush(stdout);
}

void print_row(const struct row *row, const struct result *result)
{
    if (!begin_line(row->name))
        return;
    char quartiles[64];
    snprintf(quartiles, sizeof quartiles, "%.2f-%.2f", result->low, result->high);
    printf("%9.1f  %9.1f  %6.2f  %11s  %5d  ", result->work, result->baseline, result->ratio,
           quartiles, result->pairs);
    end_line(result->ratio, row->target, 2, row->baseline_name);
}

void print_figure(const char *name, double figure, double target)
{
    if (!begin_line(name))
        return;
    printf("%9.*f  %9s  %6s  %11s  %5s  ", figure < 10 ? 2 : 1, figure, "-", "-", "-", "-");
    end_line(figure, target, 0, "-");
}

void print_derived(const char *name, double ratio, const char *baseline_name)
{
    if (!begin_line(name))
        return;
    printf("%9s  %9s  %6.2f  %11s  %5s  ", "-", "-", ratio, "-", "-");
    end_line(ratio, NO_TARGET, 2, baseline_name);
}

void print_left_out(const char *name, const char *reason)
{
    if (is_wanted(name) && begin_line(name))
        printf("left out: %s\n", reason);
}
