/* What the files of the stand-in driver share. One mutex guards all of it. */
#ifndef TESTS_CUDA_DRIVER_H
#define TESTS_CUDA_DRIVER_H

#pragma GCC visibility push(default)
#include "stand_in.h"
#pragma GCC visibility pop

#include <stdint.h>

enum kind { CONTEXT, STREAM, EVENT, MODULE, MODULE_FUNCTION, DEVICE_MEMORY, HOST_MEMORY };

/* Every handle points to one of these. They are never freed, so that a stale handle is noticed. */
struct object {
    struct object *next;
    enum kind kind;
    bool destroyed;
    struct object *context; /* a context's is itself */
    unsigned flags;         /* those that it was created with */

    int gpu;                      /* of a context */
    CUresult fault;               /* likewise */
    struct object *legacy_stream; /* likewise */
    bool capturing;               /* of a stream */
    uint64_t captured;            /* of an event: the number of the work that marks it, or 0 */
    struct object *module;        /* of a function */
    int kernel;                   /* likewise */
    char *bytes;                  /* of memory */
    size_t size;                  /* likewise */
};

enum { MOST_TENSORS = 4 };

struct work {
    struct work *next;
    uint64_t number;
    const struct object *stream;

    uint64_t after;         /* other work that has to finish first, or 0 */
    _Atomic uint32_t *word; /* unless NULL, it has to reach `count` first */
    uint32_t count;

    void (*run)(const struct work *work); /* may be NULL */
    void *memory[MOST_TENSORS];           /* a kernel's tensors, or a copy's target and source */
    uint64_t sizes[3];                    /* a kernel's last arguments, or a copy's bytes */
    uint64_t threads;
};

/* state.c */

_Noreturn void misuse(const char *problem);

/* Locks, counts the call, and gives the failure that is to be injected into it, if any. */
CUresult begin_call(const char *function);
CUresult end_call(CUresult result);

/* Defines a function of the driver, whose body runs under the mutex. */
#define DRIVER_FUNCTION(function, parameters, arguments)                                           \
    static CUresult do_##function parameters;                                                      \
    CUresult function parameters                                                                   \
    {                                                                                              \
        CUresult injected = begin_call(#function);                                                 \
        return end_call(injected ? injected : do_##function arguments);                            \
    }                                                                                              \
    static CUresult do_##function parameters

/* Unlocks until a call or some work has ended, or for a moment at most. */
void wait_for_change(void);
void announce_change(void);

extern struct object *objects;
struct object *create_object(enum kind kind, struct object *context);
struct object *object_of(void *handle, enum kind kind);

/* contexts.c */

struct object *current_context_or_null(void);
struct object *current_context(void);

/* The same as object_of, for a handle that has to be of the current context. */
struct object *current_object(void *handle, enum kind kind);

/* streams.c */

struct object *stream_of(CUstream handle);
CUresult enqueue(CUstream handle, struct work work);

/* For the calls that the documentation allows to wait for all of a context's work. */
void synchronize_context(const struct object *context);

/* memory.c */

/* Gives the address, if the current context has that much device memory there. */
void *device_memory(CUdeviceptr address, size_t size);

/* The same for pinned memory, which the context must be able to use. */
void *pinned_memory(const void *address, size_t size);

#endif
