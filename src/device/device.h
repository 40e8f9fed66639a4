/* What the parts of the device library share.
 *
 * One recursive lock guards all of it, and every call of a backend but event_wait and gate_open.
 * Callbacks are deferred while it is held, so any mfut call that does not wait may be made under
 * it.
 */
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
    mfut_device *next; /* of all that are open */
    const mfut_backend *backend;
    void *native;
    int index;
    char name[MAX_NAME + sizeof ":2147483647"];

    mfut_stream *default_stream;
    mfut_stream *streams; /* all that it ever had */
    size_t unfinished;    /* works, on all of them */
    STAILQ_HEAD(, work_waiter) waiters;

    struct cache memory, host_memory;
    size_t memory_limit;

    mfut_throttle *throttle; /* NULL while the library is stopped, and until it is needed */
    mfut_device_stats stats; /* those that are not the throttle's or the cache's */
};

/* lock.c */

void mfi_devices_lock(struct dispatch_frame *deferral);
bool mfi_devices_try_lock(struct dispatch_frame *deferral);
void mfi_devices_unlock(struct dispatch_frame *deferral);

/* What the last mfut_backend_fail on this thread said, or the text of `code`. It is then forgotten,
 * and the text is valid until the next. */
const char *mfi_take_reason(int code);

/* Records that a backend failed at `what`, and gives the code. */
int mfi_backend_failed(const char *call, const mfut_device *device, const char *what, int code);

/* Runs a statement with a device current. If it cannot be made so, sets `code` instead. */
#define ON_DEVICE(device, code, statement)                                                         \
    do {                                                                                           \
        mfut_device_guard guard;                                                                   \
        (code) = mfi_device_enter(device, &guard);                                                 \
        if (!(code)) {                                                                             \
            statement;                                                                             \
        }                                                                                          \
        mfut_device_leave(&guard);                                                                 \
    } while (0)

/* The same for a statement that has to be run even then, since it frees something, tells whether
 * that is safe, or keeps a stream's order. */
#define ON_DEVICE_REGARDLESS(device, statement)                                                    \
    do {                                                                                           \
        mfut_device_guard guard;                                                                   \
        (void)mfi_take_reason(mfi_device_enter(device, &guard));                                   \
        statement;                                                                                 \
        mfut_device_leave(&guard);                                                                 \
    } while (0)

/* As mfut_device_enter, but a failure's reason is left for mfi_take_reason. */
int mfi_device_enter(mfut_device *device, mfut_device_guard *guard);

/* registry.c; under the lock */

mfut_device *mfi_open_devices(void);

/* The backend's own kernel for an operator, or NULL. */
const mfut_kernel_entry *mfi_builtin_kernel(const mfut_backend *backend, const char *op);

static inline bool is_cpu(const mfut_device *device)
{
    return strcmp(device->backend->name, "cpu") == 0;
}

extern const mfut_backend mfi_cpu_backend, mfi_opencl_backend, mfi_cuda_backend;

#endif
