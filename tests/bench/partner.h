/* A second thread for the rows that need one. While it exists, it and the main thread each keep to
 * a CPU of their own. It sleeps between jobs, and uses mfut only in them. */
#ifndef TESTS_BENCH_PARTNER_H
#define TESTS_BENCH_PARTNER_H

#include "bench.h"

/* Gives false, and prints that the row is left out, if the process has only one CPU. */
bool start_partner(const char *row_name);
void stop_partner(void);

/* Returns when both have finished. */
void run_on_both_threads(workload *ours, workload *partners, int items);

#endif
