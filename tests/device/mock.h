/* A backend with the cpu's streams and no kernels, which counts what it holds and fails on demand.
 */
#ifndef TESTS_DEVICE_MOCK_H
#define TESTS_DEVICE_MOCK_H

#include <mfut/backend.h>
#include <stdatomic.h>
#include <stdbool.h>

struct mock {
    atomic_int counts, opens;           /* calls */
    atomic_int blocks, streams, events; /* alive */
    atomic_int unguarded;               /* calls made without their device current */

    atomic_int fail_in;             /* the call that takes this from 1 to 0 fails */
    _Atomic(const char *) failing;  /* and so does the next call of this function */
    atomic_bool refuses_activation; /* every activation fails */
    atomic_bool skips_waits;
};

extern struct mock mock;

/* It has two devices. */
mfut_backend mock_table(const char *name);

/* The index of this thread's current device, or -1. */
int mock_current(void);

/* Runs a function on one of its streams, as a kernel that the library does not know of. */
int mock_enqueue(void *stream, void (*fn)(void *unused));

#endif
