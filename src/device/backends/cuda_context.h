/* A device of the CUDA backend is a context: a GPU's primary one, which CUDA's runtime shares, or
 * one of the program's own. These are functions of the backend's table. */
#ifndef MFUT_DEVICE_BACKENDS_CUDA_CONTEXT_H
#define MFUT_DEVICE_BACKENDS_CUDA_CONTEXT_H

#include "device/backends/cuda_gates.h"
#include "device/backends/cuda_kernels.h"

enum { MOST_SPARE_EVENTS = 256 };

/* The library's lock guards all but `native`, which never changes. */
struct cuda_context {
    CUcontext native;
    struct cuda_context *next; /* of the program's own */
    struct cuda_kernels kernels;
    struct cuda_gates gates;
    CUevent spare_events[MOST_SPARE_EVENTS];
    size_t spare_event_count;
};

int mfi_cuda_open(int index, void **device);
int mfi_cuda_locate_stream(void *stream, int *index, void **device);
void mfi_cuda_close(void *device);

int mfi_cuda_activate(void *device, void **previous);
void mfi_cuda_restore(void *device, void *previous);

#endif
