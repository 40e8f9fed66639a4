/* A profiler of MPI_Finalize, through MPI's profiling interface. It knows nothing of mfut. */
#ifndef TESTS_PROGRESS_PROFILER_H
#define TESTS_PROGRESS_PROFILER_H

/* The hook runs in the profiler's MPI_Finalize, before MPI's own. */
void on_profiled_finalize(void (*hook)(void));

#endif
