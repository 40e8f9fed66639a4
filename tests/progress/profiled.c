/* Leaves work pending at MPI_Finalize, which a profiler defines too. The profiler's must run once,
 * and mfut must still be finalized.
 *
 * usage: profiled inline|thread */
#include "profiler.h"

#include <mfut.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static int profiled_calls;
static atomic_bool is_main_past_profiler, was_polled, thread_stayed;
static _Thread_local bool is_main;

static void note_finalize(void)
{
    profiled_calls++;
    is_main_past_profiler = true;
}

static int keep_mpi_busy(mfut_future *result, void *unused)
{
    (void)unused;
    was_polled = true;
    for (int i = 0, found; i < 1000; i++)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    if (is_main_past_profiler && !is_main)
        thread_stayed = true;
    return mfut_cancel_requested(result) ? MFUT_ERR_CANCELLED : MFUT_ERR_PENDING;
}

/* Only MPICH needs the thread gone before MPI_Finalize starts. */
static bool thread_left_in_time(void)
{
#ifdef MPICH
    return !thread_stayed;
#else
    return true;
#endif
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    bool has_thread = strcmp(argv[1], "thread") == 0;
    mfut_options options = {sizeof options, has_thread ? MFUT_PROGRESS_THREAD : 0};
    mfut_future *work;
    int finalized = 0;
    is_main = true;
    on_profiled_finalize(note_finalize);
    MPI_Init_thread(NULL, NULL, has_thread ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    if (mfut_init(&options) || mfut_from_poll(keep_mpi_busy, NULL, &work))
        return 2;
    while (has_thread && !was_polled)
        sched_yield();

    int error = MPI_Finalize();
    MPI_Finalized(&finalized);
    bool passed = error == MPI_SUCCESS && finalized && profiled_calls == 1 &&
                  mfut_value(work, NULL, NULL) == MFUT_ERR_CANCELLED && mfut_driven_by() == 0 &&
                  thread_left_in_time();
    mfut_release(work);
    puts(passed ? "passed" : "failed");
    return !passed;
}
