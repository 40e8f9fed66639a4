/* Device memory and pinned host memory. These are functions of the backend's table. */
#ifndef MFUT_DEVICE_BACKENDS_CUDA_MEMORY_H
#define MFUT_DEVICE_BACKENDS_CUDA_MEMORY_H

#include <stddef.h>

int mfi_cuda_allocate(void *device, size_t size, void **memory);
void mfi_cuda_free(void *device, void *memory);

int mfi_cuda_allocate_host(void *device, size_t size, void **memory);
void mfi_cuda_free_host(void *device, void *memory);

int mfi_cuda_check_memory(void *device, void *memory, size_t size);

#endif
