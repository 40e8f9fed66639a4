#include "device/backends/cuda_memory.h"

#include "device/backends/cuda_driver.h"

#include <stdbool.h>

int mfi_cuda_allocate(void *device, size_t size, void **memory)
{
    (void)device;
    CUdeviceptr on_device = 0;
    int code = CUDA_CALL(cuMemAlloc, &on_device, size);
    *memory = (void *)(uintptr_t)on_device;
    return code;
}

void mfi_cuda_free(void *device, void *memory)
{
    (void)device;
    mfi_cuda.cuMemFree(device_address(memory));
}

/* It is pinned, since a copy with pageable memory would block the host. */
int mfi_cuda_allocate_host(void *device, size_t size, void **memory)
{
    (void)device;
    return CUDA_CALL(cuMemHostAlloc, memory, size, CU_MEMHOSTALLOC_PORTABLE);
}

void mfi_cuda_free_host(void *device, void *memory)
{
    (void)device;
    mfi_cuda.cuMemFreeHost(memory);
}

static bool get_attribute(CUdeviceptr address, CUpointer_attribute attribute, void *value)
{
    return mfi_cuda.cuPointerGetAttribute(value, attribute, address) == CUDA_SUCCESS;
}

/* The question is whether kernels can reach the memory, and not which context owns it: that of a
 * pool, or of cuMemMap, belongs to none. */
int mfi_cuda_check_memory(void *device, void *memory, size_t size)
{
    (void)device;
    if (size == 0)
        return 0;
    CUdeviceptr address = device_address(memory);
    CUdeviceptr reachable = 0;
    CUresult result =
        mfi_cuda.cuPointerGetAttribute(&reachable, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_INVALID_VALUE)
        return mfi_cuda_check("cuPointerGetAttribute", result);
    if (result != CUDA_SUCCESS || reachable != address)
        return mfut_backend_fail(MFUT_ERR_ARG,
                                 "%p is not memory that kernels in the stream's context can reach",
                                 memory);
    CUdeviceptr start = 0;
    size_t length = 0;
    if (get_attribute(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, &start) &&
        get_attribute(address, CU_POINTER_ATTRIBUTE_RANGE_SIZE, &length) &&
        size > start + length - address)
        return mfut_backend_fail(MFUT_ERR_ARG,
                                 "the tensor has %zu bytes, but its allocation ends after %zu",
                                 size, (size_t)(start + length - address));
    return 0;
}
