/* What a blocking collective pays for driving futures. */
#include "bench.h"

static MPI_Comm plain, driven;

static void sum_on(MPI_Comm comm, int items)
{
    int64_t total = 0;
    for (int i = 0; i < items; i++) {
        int64_t sum = 0;
        (comm == plain ? unbound.allreduce : MPI_Allreduce)(&(int64_t){1}, &sum, 1, MPI_INT64_T,
                                                            MPI_SUM, comm);
        total += sum;
    }
    check_answer(total, 2L * items);
}

static void sum_on_plain(int items)
{
    sum_on(plain, items);
}

static void sum_on_driven(int items)
{
    sum_on(driven, items);
}

void run_collectives(void)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &plain);
    MPI_Comm_dup(MPI_COMM_WORLD, &driven);
    check(mfut_drive_collectives(driven));
    run_row(&(struct row){"driven MPI_Allreduce, 8 bytes", 1000, sum_on_driven, sum_on_plain,
                          "a plain communicator, unbound", NO_TARGET},
            NULL);
    MPI_Comm_free(&driven);
    MPI_Comm_free(&plain);
}
