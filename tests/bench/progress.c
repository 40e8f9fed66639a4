/* What the progress thread costs a program that does not need it. */
#include "bench.h"

#include <time.h>

static void restart(bool with_thread)
{
    check(mfut_finalize());
    check(mfut_init(&(mfut_options){sizeof(mfut_options), with_thread ? MFUT_PROGRESS_THREAD : 0}));
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_THREAD) == with_thread)
        die("MFUT_PROGRESS must not be set");
}

static double percent_of_core_while_away(bool receive_pending)
{
    int value;
    mfut_future *receive = NULL;
    restart(true);
    if (receive_pending)
        check(mfut_irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    double start = MPI_Wtime();
    clock_t cpu_start = clock();
    nanosleep(&(struct timespec){.tv_sec = 2}, NULL);
    double cpu_seconds = (double)(clock() - cpu_start) / CLOCKS_PER_SEC;
    double seconds = MPI_Wtime() - start;
    restart(false);
    if (receive_pending)
        check_answer(mfut_wait(receive), MFUT_ERR_CANCELLED);
    mfut_release(receive);
    return 100 * cpu_seconds / seconds;
}

static double percent_of_core_of_idle_thread(void)
{
    return percent_of_core_while_away(false);
}

static double percent_of_core_of_listening_thread(void)
{
    return percent_of_core_while_away(true);
}

/* A process that has had a second thread takes real locks for good, so turning the thread off again
 * hides part of its cost. The first two rows show all of it, each against plain MPI, and the
 * first only sets the second's target. */
void run_progress_thread(void)
{
    struct row row = {
        "futures ping-pong, before any thread", 4000,     pingpong_with_futures, plain_pingpong,
        "MPI_Irecv, MPI_Send, MPI_Wait",        NO_TARGET};
    double before = run_row(&row, NULL);
    row.name = "futures ping-pong, thread on";
    row.target = isnan(before) ? NO_TARGET : 1.2 * before;
    run_row(&row, restart);
    row.target = 1.2;
    row.baseline = pingpong_with_futures;
    row.baseline_name = "the same with the thread off again";
    run_row(&row, restart);
    run_figure("idle thread, % of a core", percent_of_core_of_idle_thread, 2);
    run_figure("idle thread, a receive, % of a core", percent_of_core_of_listening_thread, 2);
}
