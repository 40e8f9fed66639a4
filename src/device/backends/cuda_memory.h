/* The device memory and pinned host memory of one CUDA context, which must be current.
 *
 * Freeing may wait for every stream, and a closed gate may be waiting for this very thread, or for
 * the library's lock. MFUT_BACKEND_FREE_WAITS covers the gates of futures, but not those of host
 * functions. So while any gate is closed, frees are deferred. */
#ifndef MFUT_DEVICE_BACKENDS_CUDA_MEMORY_H
#define MFUT_DEVICE_BACKENDS_CUDA_MEMORY_H

#include "device/backends/cuda_driver.h"

#include <stdbool.h>

struct cuda_memory {
    struct deferred_free *deferred;
};

int mfi_cuda_memory_allocate(struct cuda_memory *memory, size_t size, bool on_host, void **address);
void mfi_cuda_memory_free(struct cuda_memory *memory, void *address, bool on_host);

/* Does the deferred frees, unless a gate is still closed. */
void mfi_cuda_memory_flush(struct cuda_memory *memory);

/* Refuses another library's memory if the context cannot use it. */
int mfi_cuda_memory_check(void *memory, size_t size);

#endif
