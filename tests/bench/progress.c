/* What the wrappers and the progress thread cost a program that does not need them. */
#include "bench.h"

#include <time.h>

typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int receive_fn(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);

static void bounce(int items, send_fn *send, receive_fn *receive)
{
    int64_t ball = 0;
    for (int i = 0; i < 2 * items; i++)
        if (i % 2 == world_rank) {
            ball++;
            send(&ball, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD);
        } else {
            receive(&ball, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    check_answer(ball, 2L * items);
}

static void through_wrappers(int items)
{
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT))
        die("the wrappers are not linked");
    bounce(items, MPI_Send, MPI_Recv);
}

static void past_wrappers(int items)
{
    bounce(items, PMPI_Send, PMPI_Recv);
}

const struct row wrapper_rows[] = {
    {"wrapped ping-pong, nothing pending", 2, 1000, through_wrappers, past_wrappers,
     "PMPI_Send, PMPI_Recv", 1.05},
    {0},
};

void restart(bool with_thread)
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

double percent_of_core_of_idle_thread(void)
{
    return percent_of_core_while_away(false);
}

double percent_of_core_of_listening_thread(void)
{
    return percent_of_core_while_away(true);
}
