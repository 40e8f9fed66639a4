/* The memory that the process occupies. C++ can include this without MPI's headers. */
#ifndef TESTS_BENCH_RESIDENT_H
#define TESTS_BENCH_RESIDENT_H

double resident_bytes(void);

#endif
