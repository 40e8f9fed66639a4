/* A stand-in for CUDA's driver, written from the documentation in cuda.h. It shows that the backend
 * uses the driver as documented, and nothing about how a real one behaves.
 *
 * It has the functions that the backend and its tests call. It ends the process, with the reason,
 * on a misuse that a real driver may not notice: a destroyed handle, a wrong current context, a
 * copy with pageable memory, or a call that waits for a stream which stays held.
 *
 * These are its controls. */
#ifndef TESTS_CUDA_STAND_IN_H
#define TESTS_CUDA_STAND_IN_H

#include <cuda.h>
#include <stdbool.h>

enum { STAND_IN_GPUS = 3 };

/* Creates a context of the program's own, and does not make it current. */
CUcontext stand_in_create_context(int gpu);

/* Makes one call of a function fail, after `skipped` more have worked. The name is as in a
 * program's source, with no version. NULL withdraws the failure. */
void stand_in_fail(const char *function, int skipped, CUresult result);

/* As if a kernel had faulted: the context's work is dropped, and its calls give the error. */
void stand_in_fault(CUcontext context, CUresult result);

/* Runs all of a context's work in the order enqueued, as if its streams shared a hardware queue. */
void stand_in_share_queue(bool shared);

/* Starts no work while paused. */
void stand_in_pause(bool paused);

/* How often a function has been called. */
long stand_in_calls(const char *function);

/* The streams, events, modules, functions and allocations that a context has. */
int stand_in_objects(CUcontext context);

#endif
