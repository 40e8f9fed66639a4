/* The solver of examples/halo.c, on the example's default grid. Every rank makes each call. */
#ifndef TESTS_BENCH_HALO_SOLVER_H
#define TESTS_BENCH_HALO_SOLVER_H

#include <mpi.h>
#include <stdbool.h>

/* What the twin in plain MPI waits with. Set it first. */
extern int (*halo_plain_waitall)(int, MPI_Request *, MPI_Status *);

/* Gives the steps of one solution: those from one of the example's checkpoints to the next. */
int halo_open(bool with_checkpoints);

/* Checks the last solution, if there was one, and goes back to the start. */
void halo_rewind(void);
void halo_solve(bool with_futures);
void halo_close(void);

/* Finalizes mfut and starts it again, so that it reads its settings anew. */
void halo_restart_mfut(void);

#endif
