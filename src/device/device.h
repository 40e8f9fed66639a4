/* Devices, and the lock of the device library.
 *
 * One recursive lock guards all of that library, and every call of a backend but event_wait and
 * gate_open. Callbacks are deferred while it is held, so any mfut call that does not wait may be
 * made under it. Functions in the headers of this folder are called under it, unless they say
 * otherwise. */
#ifndef MFUT_DEVICE_DEVICE_H
#define MFUT_DEVICE_DEVICE_H

#include "compose/callback.h"

#include <mfut/device.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { MAX_NAME = 31, REASON_SIZE = 512, SIZE_CLASSES = 8 * 64 };

/* Free blocks of one kind of memory. */
struct cache {
    struct block *free[SIZE_CLASSES];
    size_t in_use, cached;
};

struct mfut_device {
    mfut_device *next; /* in mfi_devices */
    const mfut_backend *backend;
    void *native;
    int index;
    char name[MAX_NAME + sizeof ":2147483647 (own context)"];
    bool is_adopted; /* its context is the program's */
    bool is_closed;  /* and the library has let go of that */
    size_t tensors;

    mfut_stream *default_stream;
    mfut_stream *streams; /* all that it ever had */
    size_t unfinished;    /* works, on all of them */
    struct list waiters;  /* for the end of any of those */

    struct cache memory, host_memory;
    size_t memory_limit;

    mfut_throttle *throttle; /* NULL while the library is stopped, and until it is needed */
    bool is_stuck;           /* no work has finished since a wait for a slot gave up */
    mfut_device_stats stats; /* those that are not the throttle's or the cache's */
};

/* All that have been opened. None is ever freed. */
INTERNAL mfut_device *mfi_devices;

/* How many times a stream is being held back until a future ends. It falls without the lock. */
INTERNAL _Atomic size_t mfi_holds;

/* How many host calls, for a function or a future, are unfinished on the streams of backends whose
 * frees wait. It rises under the lock and falls without, so a 0 stands until the lock is let go. */
INTERNAL _Atomic size_t mfi_calls_blocking_frees;

void mfi_devices_lock(struct dispatch_frame *deferral);
bool mfi_devices_try_lock(struct dispatch_frame *deferral);
void mfi_devices_unlock(struct dispatch_frame *deferral);

static inline bool is_cpu(const mfut_device *device)
{
    return strcmp(device->backend->name, "cpu") == 0;
}

static inline bool frees_wait(const mfut_device *device)
{
    return (device->backend->flags & MFUT_BACKEND_FREE_WAITS) != 0;
}

extern const mfut_backend mfi_cpu_backend, mfi_opencl_backend, mfi_cuda_backend;

#endif
