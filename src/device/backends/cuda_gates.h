/* Holding a CUDA stream: it waits, by cuStreamWaitValue32, for a word of pinned host memory.
 *
 * A host function that blocks cannot do this job. The driver may run those of all streams on one
 * thread, in any order, so a gate that is still closed could keep an open one from being passed.
 *
 * The scheduler cannot see what a word waits for, and may queue any stream's later work behind the
 * wait. That is harmless as long as no gate depends on device work that was enqueued after it.
 *
 * All but mfi_cuda_gate_open need the gates' context current, and the library's lock. */
#ifndef MFUT_DEVICE_BACKENDS_CUDA_GATES_H
#define MFUT_DEVICE_BACKENDS_CUDA_GATES_H

#include "device/backends/cuda_driver.h"

#include <stdbool.h>

/* The gates of one context, for all of its streams. */
struct cuda_gates {
    struct gate_page *pages;
};

/* Adds room for more gates. */
int mfi_cuda_gates_grow(struct cuda_gates *gates);

/* If the context is gone, its pinned memory has gone with it, and the driver is not called. */
void mfi_cuda_gates_free(struct cuda_gates *gates, bool context_exists);

int mfi_cuda_gate_close(struct cuda_gates *gates, CUstream stream, void **gate);

/* On any thread. It only writes the word, and so cannot fail. */
void mfi_cuda_gate_open(void *gate);

#endif
