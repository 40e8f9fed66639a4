/* A row of the benchmark times some work against a baseline in the same process. To add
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
    double target; /* the highest acceptable ratio, or INFINITY for none */
};

void print_heading(int ranks, int level);
void run_table(const struct row *table, int ranks, const char *filter);

/* Gives the row's figure. */
double run_row(const struct row *row, void (*prepare)(bool of_work));

/* A row whose target is no ratio. */
void run_figure(const char *name, double (*measure)(void), int target, const char *filter);

extern const struct row local_rows[], pingpong_rows[], work_rows[];

/* These run in a launch of their own, at MPI_THREAD_FUNNELED and not bound to one core. */
extern const struct row threaded_rows[];
void stop_consumer_pool(void);

/* These run between start_rpc and stop_rpc, so that no other row pays for serving. */
extern const struct row rpc_rows[];
void start_rpc(void);
void stop_rpc(void);

void plain_pingpong(int items);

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

/* Sorts the samples. */
double quantile(double samples[], int count, double fraction);

/* The growth of resident memory for each of many pending promises. Measure it before anything
 * else, while the library has no freed memory to reuse. */
double bytes_per_promise(void);

/* In nanoseconds, when submitted in bulk. */
double empty_task_on_one_thread(void);
double empty_task_on_every_cpu(void);

double percent_of_core_in_timer_wait(void);

/* For a launch that has the wrappers. */
extern const struct row wrapper_rows[];

/* For a launch at MPI_THREAD_MULTIPLE. */
workload pingpong_with_futures;
void restart(bool with_thread);
double percent_of_core_of_idle_thread(void);
double percent_of_core_of_listening_thread(void);

#endif
