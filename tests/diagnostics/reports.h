/* One suite for all that the library says in words. Each test starts with the library running, with
 * stderr going to a file, and with a handler that records unseen failures. It fails if it leaves
 * one of those unclaimed. */
#ifndef TESTS_DIAGNOSTICS_REPORTS_H
#define TESTS_DIAGNOSTICS_REPORTS_H

#include "../core/common.h"

#include <limits.h>
#include <string.h>

void add_device_tests(TCase *tests);
void add_dump_tests(TCase *tests);
void add_rpc_tests(TCase *tests);
void add_settings_tests(TCase *tests);
void add_stall_tests(TCase *tests);
void add_unseen_tests(TCase *tests);
void add_watchdog_tests(TCase *tests);

/* Finalizes the library, so that all callbacks have run, and starts it again. */
void restart(void);
void restart_with(const char *variable, const char *value);

mfut_future *named(mfut_future *f, const char *name);
mfut_future *receive_from(int source, int tag, MPI_Comm comm);
size_t occurrences(const char *text, const char *part);
void nap(double seconds);

/* These check that each line starts with the rank, and leave that out. Each text starts with a
 * newline, and lasts until the next call of any of them. */
const char *dumped(void);
const char *printed(void);
const char *printed_by(int rank, const char *path);

/* This rank's own, and the file in it that stderr goes to. */
extern char folder[64], stderr_path[128];

/* Restarts, and claims the failures reported so far: a line for each, as in "name:code:message". */
const char *unseen(void);
size_t unseen_so_far(void);
void record_unseen_failures(void);

#endif
