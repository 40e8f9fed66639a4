/* The stand-in driver's memory, all of which is the host's, and its copies. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_ALLOCATION = 1 << 30, UNDEFINED_BYTE = 0xA5 };

static struct object *allocation_at(uintptr_t address)
{
    struct object *object = objects;
    while (object && (object->destroyed || address - (uintptr_t)object->bytes >= object->size))
        object = object->next;
    return object;
}

static bool is_reachable(const struct object *memory)
{
    return memory->context == current_context() || memory->flags & CU_MEMHOSTALLOC_PORTABLE;
}

static void *checked_range(uintptr_t address, size_t size, enum kind kind)
{
    const struct object *memory = allocation_at(address);
    if (!memory || memory->kind != kind)
        misuse(kind == HOST_MEMORY ? "the memory is not pinned, so the call could block the host"
                                   : "the address is not device memory");
    if (!is_reachable(memory))
        misuse("the memory is of another context");
    if (size > (uintptr_t)memory->bytes + memory->size - address)
        misuse("the range goes past the end of its allocation");
    return (void *)address;
}

void *device_memory(CUdeviceptr address, size_t size)
{
    return checked_range(address, size, DEVICE_MEMORY);
}

void *pinned_memory(const void *address, size_t size)
{
    return checked_range((uintptr_t)address, size, HOST_MEMORY);
}

static CUresult allocate(enum kind kind, size_t size, unsigned flags, void **address)
{
    struct object *context = current_context();
    if (context->fault)
        return context->fault;
    if (size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    char *bytes = size <= LARGEST_ALLOCATION ? malloc(size) : NULL;
    if (!bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct object *memory = create_object(kind, context);
    memory->bytes = memset(bytes, UNDEFINED_BYTE, size);
    memory->size = size;
    memory->flags = flags;
    *address = bytes;
    return CUDA_SUCCESS;
}

static CUresult release(enum kind kind, uintptr_t address)
{
    checked_range(address, 1, kind);
    struct object *memory = allocation_at(address);
    if ((uintptr_t)memory->bytes != address)
        misuse("the address is not the start of an allocation");
    synchronize_context(memory->context);
    free(memory->bytes);
    memory->destroyed = true;
    return memory->context->fault;
}

DRIVER_FUNCTION(cuMemAlloc, (CUdeviceptr * dptr, size_t bytesize), (dptr, bytesize))
{
    void *address = NULL;
    CUresult result = allocate(DEVICE_MEMORY, bytesize, 0, &address);
    *dptr = (uintptr_t)address;
    return result;
}

DRIVER_FUNCTION(cuMemFree, (CUdeviceptr dptr), (dptr))
{
    return release(DEVICE_MEMORY, dptr);
}

DRIVER_FUNCTION(cuMemHostAlloc, (void **pp, size_t bytesize, unsigned Flags), (pp, bytesize, Flags))
{
    return allocate(HOST_MEMORY, bytesize, Flags, pp);
}

DRIVER_FUNCTION(cuMemFreeHost, (void *p), (p))
{
    return release(HOST_MEMORY, (uintptr_t)p);
}

DRIVER_FUNCTION(cuMemHostGetDevicePointer, (CUdeviceptr * pdptr, void *p, unsigned Flags),
                (pdptr, p, Flags))
{
    *pdptr = (uintptr_t)pinned_memory(p, 1);
    bool mapped = allocation_at(*pdptr)->flags & CU_MEMHOSTALLOC_DEVICEMAP;
    return mapped && Flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_FUNCTION(cuPointerGetAttribute, (void *data, CUpointer_attribute attribute, CUdeviceptr ptr),
                (data, attribute, ptr))
{
    const struct object *memory = allocation_at(ptr);
    if (!memory)
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && is_reachable(memory))
        *(CUdeviceptr *)data = ptr;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(CUdeviceptr *)data = (uintptr_t)memory->bytes;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)data = memory->size;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static void run_copy(const struct work *work)
{
    memcpy(work->memory[0], work->memory[1], work->sizes[0]);
}

static CUresult copy(void *to, void *from, size_t size, CUstream stream)
{
    return enqueue(stream, (struct work){.run = run_copy, .memory = {to, from}, .sizes = {size}});
}

DRIVER_FUNCTION(cuMemcpyHtoDAsync,
                (CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream),
                (dstDevice, srcHost, ByteCount, hStream))
{
    return copy(device_memory(dstDevice, ByteCount), pinned_memory(srcHost, ByteCount), ByteCount,
                hStream);
}

DRIVER_FUNCTION(cuMemcpyDtoHAsync,
                (void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream),
                (dstHost, srcDevice, ByteCount, hStream))
{
    return copy(pinned_memory(dstHost, ByteCount), device_memory(srcDevice, ByteCount), ByteCount,
                hStream);
}

DRIVER_FUNCTION(cuMemcpyDtoDAsync,
                (CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream),
                (dstDevice, srcDevice, ByteCount, hStream))
{
    return copy(device_memory(dstDevice, ByteCount), device_memory(srcDevice, ByteCount), ByteCount,
                hStream);
}
