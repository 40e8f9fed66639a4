/* How late an idle mfut_wait notices a message, and the CPU time that it uses meanwhile. */
#include "bench.h"

#include <stdio.h>
#include <time.h>

enum { MOST_SAMPLES = 201 };

struct delay {
    const char *name;
    double seconds;
    int samples;
    double allowed; /* lateness, in microseconds */
};

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The ranks share a machine, and so the monotonic clock. */
static void send_time_after(double seconds)
{
    double now = seconds_on(CLOCK_MONOTONIC);
    for (double end = now + seconds; now < end;)
        now = seconds_on(CLOCK_MONOTONIC);
    MPI_Send(&now, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void wait_for_time(double *microseconds_late, double *percent_of_core)
{
    double sent = 0;
    mfut_future *receive;
    check(mfut_irecv(&sent, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &receive));
    double start = seconds_on(CLOCK_MONOTONIC), cpu_start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    check(mfut_wait(receive));
    *microseconds_late = (seconds_on(CLOCK_MONOTONIC) - sent) * 1e6;
    double cpu_seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
    *percent_of_core = 100 * cpu_seconds / (seconds_on(CLOCK_MONOTONIC) - start);
    mfut_release(receive);
    check_answer(sent > 0, true);
}

static void run_delay(const struct delay *delay)
{
    char median[64], tail[64], cpu[64];
    snprintf(median, sizeof median, "message after %s, us late, median", delay->name);
    snprintf(tail, sizeof tail, "message after %s, us late, 9 in 10", delay->name);
    snprintf(cpu, sizeof cpu, "message after %s, %% of a core", delay->name);
    if (!is_wanted(median) && !is_wanted(tail) && !is_wanted(cpu))
        return;
    double late[MOST_SAMPLES] = {0}, percent[MOST_SAMPLES] = {0};
    for (int i = 0; i < delay->samples; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank == 0)
            wait_for_time(&late[i], &percent[i]);
        else /* the delays differ, so that messages come at every point of a sleep */
            send_time_after(delay->seconds * (1 + 0.05 * i / delay->samples));
    }
    print_figure(median, quantile(late, delay->samples, 0.5), NO_TARGET);
    print_figure(tail, quantile(late, delay->samples, 0.9), delay->allowed);
    print_figure(cpu, quantile(percent, delay->samples, 0.5), NO_TARGET);
}

void run_lateness(void)
{
    run_delay(&(struct delay){"100 us", 100e-6, MOST_SAMPLES, 20});
    run_delay(&(struct delay){"10 ms", 10e-3, MOST_SAMPLES, 200});
    run_delay(&(struct delay){"1 s", 1, 11, 1000});
}
