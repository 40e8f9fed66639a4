/* A step of examples/halo.c against a step of its twin in plain MPI.
 *
 * Ranks are bound to cores, as in a job that fills its nodes, so the thread that writes checkpoints
 * shares its rank's core. It can hide the wait for the disk, but not the copying.
 *
 * usage: halo [TEXT], on two ranks */
#include "bench.h"
#include "halo_solver.h"

static void rewind_solver(bool of_work)
{
    (void)of_work;
    halo_rewind();
}

static void with_futures(int steps)
{
    (void)steps;
    halo_solve(true);
}

static void with_plain_mpi(int steps)
{
    (void)steps;
    halo_solve(false);
}

static void run_halo(const char *name, bool with_checkpoints, const char *baseline, double target)
{
    if (!is_wanted(name))
        return;
    int steps = halo_open(with_checkpoints);
    run_row(&(struct row){name, steps, with_futures, with_plain_mpi, baseline, target},
            rewind_solver);
    halo_close();
}

int main(int argc, char **argv)
{
    static const struct section section = {"Halo", 2, MPI_THREAD_FUNNELED, .seconds_per_row = 12};
    begin_section(&section, argc > 1 ? argv[1] : "");
    halo_plain_waitall = unbound.waitall;
    run_halo("a step of halo, no checkpoints", false, "its twin in plain MPI", 1.03);
    run_halo("a step of halo, with checkpoints", true, "the twin, writing in line", 1);
    end_section();
    return 0;
}
