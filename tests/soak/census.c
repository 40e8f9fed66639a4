/* Counting what is still alive. This happens while the library runs, because shutting it down would
 * sweep up what a long-lived program accumulates. */
#include "soak.h"

#include <sched.h>

static size_t alive;
static bool complaining;

void count_alive(const char *what, size_t count)
{
    alive += count;
    if (count && complaining)
        complain("still alive: %s: %zu", what, count);
}

static void count_core(void)
{
    mfut_stats stats = {.struct_size = sizeof stats};
    must(mfut_get_stats(&stats));
    count_alive("futures", stats.live_futures);
    count_alive("requests", stats.live_requests);
}

static void count_everything(void)
{
    count_core();
    count_activities();
}

static bool finds_nothing(void (*count)(void), bool aloud)
{
    alive = 0;
    complaining = aloud;
    count();
    return alive == 0;
}

bool nothing_stays_alive(double patience)
{
    meet();
    double deadline = MPI_Wtime() + patience;
    bool is_empty = false;
    for (bool is_last = false; !is_empty && !is_last; sched_yield()) {
        must(mfut_progress());
        is_last = MPI_Wtime() > deadline;
        is_empty = finds_nothing(count_everything, is_last);
    }
    if (!is_empty)
        must(mfut_dump(stderr));
    meet();
    return is_empty;
}

bool nothing_outlives_the_library(void)
{
    return finds_nothing(count_core, true);
}
