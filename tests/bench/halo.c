/* A step of examples/halo.c against a step of its twin in plain MPI.
 *
 * Ranks are bound to cores, as in a job that fills its nodes, so the thread that writes checkpoints
 * shares its rank's core. It can hide the wait for the disk, but not the copying.
 *
 * usage: halo twin|watchdog [TEXT], on two ranks
 *
 * The watchdog has a launch of its own, since it binds more calls at the first mfut_init. */
#include "bench.h"
#include "halo_solver.h"

#include <stdlib.h>
#include <string.h>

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

static void switch_watchdog(bool of_work)
{
    setenv("MFUT_WATCHDOG", of_work ? "10" : "off", 1);
    halo_restart_mfut();
    halo_rewind();
}

static void run_halo(struct row row, bool with_checkpoints, void (*prepare)(bool of_work))
{
    if (!is_wanted(row.name))
        return;
    row.items = halo_open(with_checkpoints);
    run_row(&row, prepare);
    halo_close();
}

int main(int argc, char **argv)
{
    static const struct section section = {"Halo", 2, MPI_THREAD_FUNNELED, .seconds_per_row = 12};
    bool is_watched = argc > 1 && strcmp(argv[1], "watchdog") == 0;
    if (is_watched)
        setenv("MFUT_WATCHDOG", "10", 1);
    begin_section(&section, argc > 2 ? argv[2] : "");
    halo_plain_waitall = unbound.waitall;
    if (is_watched) {
        run_halo((struct row){"a step of halo, watchdog on", 0, with_futures, with_futures,
                              "the same with it off", 1.01},
                 false, switch_watchdog);
    } else {
        run_halo((struct row){"a step of halo, no checkpoints", 0, with_futures, with_plain_mpi,
                              "its twin in plain MPI", 1.03},
                 false, rewind_solver);
        run_halo((struct row){"a step of halo, with checkpoints", 0, with_futures, with_plain_mpi,
                              "the twin, writing in line", 1},
                 true, rewind_solver);
    }
    end_section();
    return 0;
}
