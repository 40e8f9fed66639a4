/* A row of the benchmark times some work against a baseline in the same process. To add one, put it
 * in a table; to add a section, list it in bench.c and launch it in Makefile.inc. */
#ifndef TESTS_BENCH_H
#define TESTS_BENCH_H

#include <math.h>
#include <mfut.h>

#define NO_TARGET INFINITY

/* Does its work for this many items, and checks the answer. Every rank calls it. */
typedef void workload(int items);

/* Runs before each sample, outside its time. */
typedef void preparation(bool of_work);

struct row {
    const char *name; /* NULL ends a table */
    int items;        /* in one timed sample, which should last a millisecond or more */
    workload *work;
    workload *baseline;
    const char *baseline_name;
    double target; /* the highest acceptable ratio */
};

/* method.c */

/* The rows of one launch. */
struct section {
    const char *title;
    int ranks;
    int level;              /* MPI_THREAD_SINGLE stands for plain MPI_Init */
    bool without_targets;   /* its rows are only reported */
    double seconds_per_row; /* past which a row settles for fewer pairs; 0 for the default */
};

extern int world_rank;

/* MPI's own functions, taken before mfut_init bound the program's calls. Baselines use these. */
extern struct unbound_calls {
    int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    int (*recv)(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);
    int (*test)(MPI_Request *, int *, MPI_Status *);
    int (*wait)(MPI_Request *, MPI_Status *);
    int (*waitall)(int, MPI_Request *, MPI_Status *);
    int (*testsome)(int, MPI_Request *, int *, int *, MPI_Status *);
    int (*waitsome)(int, MPI_Request *, int *, int *, MPI_Status *);
    int (*allreduce)(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);
    int (*ssend)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    int (*testall)(int, MPI_Request *, int *, MPI_Status *);
    int (*improbe)(int, int, MPI_Comm, int *, MPI_Message *, MPI_Status *);
    int (*mrecv)(void *, int, MPI_Datatype, MPI_Message *, MPI_Status *);
} unbound;

/* Starts MPI and mfut. From then on, rows whose name lacks the filter's text are skipped. */
void begin_section(const struct section *section, const char *filter);
void end_section(void);
bool is_wanted(const char *name);

/* Gives the row's ratio, or NAN if it is skipped. `prepare` may be NULL. */
double run_row(const struct row *row, preparation *prepare);
void run_table(const struct row *table);

/* Runs two rows with their pairs taking turns, so that their ratios can be compared. */
void run_rivals(const struct row rows[2]);

/* A row whose target is no ratio. */
void run_figure(const char *name, double (*measure)(void), double target);

/* Sorts the samples. */
double quantile(double samples[], int count, double fraction);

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

static inline void wait_and_release(mfut_future *futures[], int count)
{
    check(mfut_wait_all(futures, (size_t)count));
    for (int i = 0; i < count; i++)
        mfut_release(futures[i]);
}

/* print.c */

/* Medians in nanoseconds for each item, and the quartiles of the pairs' ratios. */
struct result {
    double work, baseline, low, ratio, high;
    int pairs;
};

/* The section's heading goes before the first line that is printed, if any is. */
void print_under(const struct section *section);
void print_row(const struct row *row, const struct result *result);
void print_figure(const char *name, double figure, double target);
void print_derived(const char *name, double ratio, const char *baseline_name);
void print_left_out(const char *name, const char *reason);

/* local.c */

enum { LINKS = 1000, INPUTS = 10000, PROMISES = 1000000, MOST_AT_ONCE = 100000 };
enum { PROMISE_ROW, CHAIN_ROW, COLLECTION_ROW, REQUEST_ROW };
extern const struct row local_rows[];
MPI_Grequest_query_function query_nothing;
MPI_Grequest_free_function free_nothing;
MPI_Grequest_cancel_function cancel_nothing;
void one_chain(int links);
void one_collection(int inputs);

/* The growth of resident memory for each of many pending promises. Measure it before anything
 * else, while the library has no freed memory to reuse. */
double bytes_per_promise(void);
extern const char memory_row_name[];

/* pingpong.c */

void run_pingpongs(void);
workload plain_pingpong, pingpong_with_futures;

/* rpc.c: these run between start_rpc and stop_rpc, so that no other row pays for serving. */

enum { WINDOW = 64 };
enum { ONE_CALL_ROW, MANY_CALLS_ROW };
extern const struct row rpc_rows[];
void call_in_windows(int calls, int window, uint64_t flags);
void start_rpc(void);
void stop_rpc(void);
void run_calls_without_shared_memory(void); /* with an rpc of its own */

/* The sections that have a file to themselves, or share work.c, progress.c or wrappers.c. */

void run_local_scaling(void);
void run_remote_scaling(void);
void run_two_threads(void);
void run_handoff(void);
void run_throttle_and_timer(void);
void run_lateness(void);
void run_patterns(void);
void run_pools(void);
void run_posts(void);
void run_wrappers(void);
void run_collectives(void);
void run_wrappers_with_threads(void);
void run_progress_thread(void);

#endif
