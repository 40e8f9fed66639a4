/* A row of the benchmark times some work against a plain-MPI baseline in the same process. To add
 * one, put it in a table; to add a table, declare it here and list it in bench.c. */
#ifndef TESTS_BENCH_H
#define TESTS_BENCH_H

#include <mfut.h>

/* Does its work for this many items, and checks the answer. Every rank calls it. */
typedef void workload(int items);

struct row {
    const char *name; /* NULL ends a table */
    int ranks;
    int items; /* in one timed sample, which should last about a millisecond */
    workload *work;
    workload *baseline;
    const char *baseline_name;
    double target; /* the highest acceptable ratio */
};

extern const struct row local_rows[], pingpong_rows[];

extern int world_rank;

_Noreturn void die(const char *reason);

static inline void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static inline void check_answer(long got, long expected)
{
    if (got != expected)
        die("a workload got a wrong answer");
}

/* The growth of resident memory for each of many pending promises. Measure it before anything
 * else, while the library has no freed memory to reuse. */
double bytes_per_promise(void);

#endif
