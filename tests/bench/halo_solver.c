/* The example stays one file that a user can build, so it is included whole.
 *
 * Both versions run on the same arrays and the same file: where a grid lies in memory changes its
 * speed by more than futures do. */
#include "halo_solver.h"

/* The twin in plain MPI must not pass through the wrappers. */
int (*halo_plain_waitall)(int, MPI_Request *, MPI_Status *);
static bool is_plain;

static int wait_for_step(int count, MPI_Request *requests, MPI_Status *statuses)
{
    return (is_plain ? halo_plain_waitall : MPI_Waitall)(count, requests, statuses);
}

#define MPI_Waitall wait_for_step
#define main example_main
#include "../../examples/halo.c" /* NOLINT(bugprone-suspicious-include) */
#undef main
#undef MPI_Waitall

static struct problem timed_problem;
static struct solver timed, reference;
static double *first_cells;

int halo_open(bool with_checkpoints)
{
    timed_problem = (struct problem){.size = DEFAULT_SIZE,
                                     .steps = DEFAULT_STEPS_PER_CHECKPOINT,
                                     .steps_per_checkpoint =
                                         with_checkpoints ? DEFAULT_STEPS_PER_CHECKPOINT : 0};
    share_out(&timed_problem);
    set_up(&reference, &timed_problem, NULL);
    is_plain = true;
    solve(&reference, step_with_plain_mpi);

    set_up(&timed, &timed_problem, NULL);
    check(mfut_pool_create(1, &timed.writer));
    first_cells = new_cells(timed.count);
    memcpy(first_cells, timed.cells, timed.count * sizeof *first_cells);
    return timed_problem.steps;
}

/* So that the checkpoint of an earlier solution cannot pass for the next one's. */
static void spoil_checkpoint(void)
{
    if (write_cells(timed.file, &(double){NAN}, 1) != 0)
        die("cannot write to the file for checkpoints");
}

void halo_rewind(void)
{
    if (timed.step > 0)
        compare(&timed, &reference);
    if (timed_problem.steps_per_checkpoint)
        spoil_checkpoint();
    memcpy(timed.cells, first_cells, timed.count * sizeof *first_cells);
    timed.step = 0;
    timed.change = 0;
}

void halo_solve(bool with_futures)
{
    is_plain = !with_futures;
    solve(&timed, with_futures ? step_with_futures : step_with_plain_mpi);
}

void halo_restart_mfut(void)
{
    check(mfut_pool_destroy(timed.writer));
    check(mfut_finalize());
    check(mfut_init(NULL));
    check(mfut_pool_create(1, &timed.writer));
}

void halo_close(void)
{
    verify(&timed, &reference);
    check(mfut_pool_destroy(timed.writer));
    tear_down(&timed);
    tear_down(&reference);
    free(first_cells);
    MPI_Comm_free(&timed_problem.comm);
}
