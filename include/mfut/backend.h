/* Adding backends, operators and kernels to <mfut/device.h>. What is added lasts as long as the
 * process, and may be added before mfut_init. */
#ifndef MFUT_BACKEND_H
#define MFUT_BACKEND_H

#include <dlpack/dlpack.h>
#include <mfut/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MFUT_MAX_DIMS 8

/* Made by the library. Tensors are contiguous, have no byte_offset, and the output has elements. */
typedef struct {
    size_t struct_size;
    const DLTensor *inputs;
    size_t count;
    const DLTensor *output;
    void *device; /* from the backend's open; NULL for a kernel of the cpu */
    void *stream; /* from its stream_create; likewise */
} mfut_kernel_call;

/* A kernel of the cpu computes, on its stream's thread, and may not call MPI. Any other enqueues
 * its work on call->stream, with its device current, and may call only mfut_backend_fail. */
typedef int mfut_kernel_fn(const mfut_kernel_call *call, void *arg);

/* Checks an operator's inputs, whose data is NULL, and fills in the dtype, ndim and shape of its
 * output. That shape has room for MFUT_MAX_DIMS. */
typedef int mfut_shape_fn(const DLTensor inputs[], size_t count, DLTensor *output, void *arg);

/** Define an operator.
 *
 * Errors: MFUT_ERR_ALREADY_SET if the name is taken. */
MFUT_API int mfut_op_define(const char *name, mfut_shape_fn *shape, void *arg);

/** Give an operator a kernel for a backend, in place of any that it had.
 *
 * The backend need not be registered yet. One for "cpu" serves every backend that has none.
 *
 * Errors: MFUT_ERR_NOT_FOUND for an unknown operator. */
MFUT_API int mfut_kernel_register(const char *op, const char *backend, mfut_kernel_fn *kernel,
                                  void *arg);

/** Say why a function of a backend, a kernel, a shape function or a host function fails.
 *
 * Returns code, for that function to return. The library adds which call and device it was. */
MFUT_API int mfut_backend_fail(int code, const char *format, ...) MFUT_PRINTF(2, 3);

/** Tell the library that an event may have finished.
 *
 * A backend may call this on any thread. It ends the nap of a waiter, which otherwise notices up to
 * a millisecond later. */
MFUT_API void mfut_backend_wake(void);

/* It changes only if tables of the old kind can no longer work. */
#define MFUT_BACKEND_ABI 1

enum {
    MFUT_BACKEND_POINTERS = 1, /* memory is a byte address, to which an offset can be added */

    /* Freeing may wait for all streams. The library then frees nothing while one of them has a
     * closed gate, or a function of stream_call that has not returned. */
    MFUT_BACKEND_FREE_WAITS = 2
};

typedef enum {
    MFUT_HOST_TO_DEVICE,
    MFUT_DEVICE_TO_HOST,
    MFUT_DEVICE_TO_DEVICE
} mfut_copy_direction;

typedef struct {
    const char *op; /* NULL ends a list */
    mfut_kernel_fn *kernel;
    void *arg;
} mfut_kernel_entry;

/* A function gives 0, or a code from mfut_backend_fail: MFUT_ERR_NOMEM when it has run out of
 * memory, and otherwise MFUT_ERR_DEVICE. The library calls one at a time, between activate and
 * restore, and none may wait for a stream. The exceptions are event_wait and gate_open, which other
 * threads call at any time, also between activate and restore. */
typedef struct mfut_backend {
    size_t struct_size;
    uint32_t abi;         /* MFUT_BACKEND_ABI */
    uint32_t dlpack_type; /* a DLDeviceType; kDLExtDev if it has none of its own */
    uint64_t flags;
    const char *name;                 /* of letters, digits and underscores */
    const mfut_kernel_entry *kernels; /* may be NULL */

    /* Called on first use. Failing to count means that there are none, and says why. */
    int (*device_count)(int *count);
    int (*open)(int index, void **device);

    /* Make a device this thread's current one, and undo that. Both may be NULL. If the first fails,
     * no kernel or copy is started. But the functions for events, and those that free, destroy or
     * open a gate, are still called, so that work which is under way can end safely. */
    int (*activate)(void *device, void **previous);
    void (*restore)(void *device, void *previous);

    /* The size is not 0. No work uses memory that is freed. */
    int (*allocate)(void *device, size_t size, void **memory);
    void (*free)(void *device, void *memory);

    /* Host memory that suits copies, aligned for any type. Both may be NULL, for malloc. */
    int (*allocate_host)(void *device, size_t size, void **memory);
    void (*free_host)(void *device, void *memory);

    /* A stream runs its work in order, with no further call. It is idle when it is destroyed. */
    int (*stream_create)(void *device, void **stream);
    void (*stream_destroy)(void *device, void *stream);

    /* Enqueues a copy. Host memory stays valid until it has finished. */
    int (*copy)(void *device, void *stream, mfut_copy_direction direction, void *to,
                const void *from, size_t size);

    /* An event finishes with all that its stream had when it was recorded. A query gives 0,
     * MFUT_ERR_PENDING or a failure. It may be destroyed while a stream is still to wait for it. */
    int (*event_record)(void *device, void *stream, void **event);
    int (*event_query)(void *device, void *event);
    void (*event_wait)(void *device, void *event); /* blocks the calling thread */
    void (*event_destroy)(void *device, void *event);
    int (*stream_wait)(void *device, void *stream, void *event); /* for one of the same device */

    /* Give either stream_call, or the other two. The first enqueues fn(arg), which may block, to
     * run on a thread of the backend's. The second holds back the stream's later work until
     * gate_open, which also frees the gate. A stream's gates are opened in the order made. */
    int (*stream_call)(void *device, void *stream, void (*fn)(void *arg), void *arg);
    int (*stream_gate)(void *device, void *stream, void **gate);
    void (*gate_open)(void *device, void *gate);

    /* The rest may be NULL. */

    /* Refuses, with MFUT_ERR_ARG, another library's memory that this device cannot use. */
    int (*memory_check)(void *device, void *memory, size_t size);

    /* These four let the program bring a stream of its own. The first runs with no device current,
     * and gives the index of the stream's device. *device stays NULL if the stream is in the
     * context that open gives. Otherwise it becomes a device for the stream's context, the same
     * each time, until close, when that has no memory, stream or event left. Between attach and
     * detach the stream serves as one from stream_create. The program may have destroyed it before
     * detach. */
    int (*stream_locate)(void *stream, int *index, void **device);
    int (*stream_attach)(void *device, void *stream);
    void (*stream_detach)(void *device, void *stream);
    void (*close)(void *device);

    /* Makes an event that finishes as one of the program's does. It runs with no device current,
     * and so do event_query and event_destroy of that event, whose device is NULL. */
    int (*event_adopt)(void *native_event, void **event);
} mfut_backend;

/** Add a backend.
 *
 * The table is copied, but not what it points to. None of its functions is called yet.
 *
 * Errors: MFUT_ERR_ARG for a table of another ABI, one that is too small, lacks a function, has a
 * bad name or uses what this version does not know; MFUT_ERR_ALREADY_SET if the name is taken. */
MFUT_API int mfut_backend_register(const mfut_backend *backend);

/** Add the backend of a plugin file.
 *
 * That is a shared library which defines mfut_backend_plugin. Loading one again does nothing. The
 * files in the environment's MFUT_BACKENDS, separated by colons, are loaded when a device is first
 * looked for.
 *
 * Errors: MFUT_ERR_NOT_FOUND if it cannot be loaded; others as for mfut_backend_register. */
MFUT_API int mfut_backend_load(const char *path);

/* What a plugin defines. It gives its table, and does nothing else. */
MFUT_API const mfut_backend *mfut_backend_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
