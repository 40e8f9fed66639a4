#include "device/backends/cuda_memory.h"

#include "device/backends/cuda_gates.h"

#include <stdlib.h>

struct deferred_free {
    struct deferred_free *next;
    void *address;
    bool on_host;
};

static void free_now(void *address, bool on_host)
{
    if (on_host)
        mfi_cuda.cuMemFreeHost(address);
    else
        mfi_cuda.cuMemFree(device_address(address));
}

void mfi_cuda_memory_flush(struct cuda_memory *memory)
{
    while (memory->deferred && !mfi_cuda_any_gate_is_closed()) {
        struct deferred_free *deferred = memory->deferred;
        memory->deferred = deferred->next;
        free_now(deferred->address, deferred->on_host);
        free(deferred);
    }
}

/* Host memory is pinned, since a copy with pageable memory would block the host. */
int mfi_cuda_memory_allocate(struct cuda_memory *memory, size_t size, bool on_host, void **address)
{
    mfi_cuda_memory_flush(memory);
    if (on_host)
        return CUDA_CALL(cuMemHostAlloc, address, size, CU_MEMHOSTALLOC_PORTABLE);
    CUdeviceptr on_device = 0;
    int code = CUDA_CALL(cuMemAlloc, &on_device, size);
    *address = (void *)(uintptr_t)on_device;
    return code;
}

/* With no room to note a deferred free, a leak is better than a deadlock. */
void mfi_cuda_memory_free(struct cuda_memory *memory, void *address, bool on_host)
{
    if (!mfi_cuda_any_gate_is_closed()) {
        free_now(address, on_host);
        return;
    }
    struct deferred_free *deferred = malloc(sizeof *deferred);
    if (deferred) {
        *deferred = (struct deferred_free){memory->deferred, address, on_host};
        memory->deferred = deferred;
    }
}

static bool get_attribute(CUdeviceptr address, CUpointer_attribute attribute, void *value)
{
    return mfi_cuda.cuPointerGetAttribute(value, attribute, address) == CUDA_SUCCESS;
}

/* The question is whether kernels can reach the memory, and not which context owns it: that of a
 * pool, or of cuMemMap, belongs to none. */
int mfi_cuda_memory_check(void *memory, size_t size)
{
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
