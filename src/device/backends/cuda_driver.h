/* CUDA's driver. It is loaded on first use, so a machine without one loses nothing. */
#ifndef MFUT_DEVICE_BACKENDS_CUDA_DRIVER_H
#define MFUT_DEVICE_BACKENDS_CUDA_DRIVER_H

#include <cuda.h>
#include <mfut/backend.h>

/* cuda.h renames many of these to their current versions, in the fields and the symbols alike. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDevicePrimaryCtxGetState) \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent)                   \
    X(cuCtxPopCurrent) X(cuCtxGetDevice) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc)              \
    X(cuMemFreeHost) X(cuMemHostGetDevicePointer) X(cuPointerGetAttribute) X(cuMemcpyHtoDAsync)    \
    X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuStreamCreate) X(cuStreamDestroy)                 \
    X(cuStreamGetCtx) X(cuStreamIsCapturing) X(cuStreamWaitEvent) X(cuEventCreate)                 \
    X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) X(cuEventDestroy) X(cuModuleLoadData)   \
    X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)
/* clang-format on */

#define DRIVER_FIELD(function)                                                                     \
    __typeof__(function) *function; /* NOLINT(bugprone-macro-parentheses) */

/* Written by mfi_cuda_count_devices, before any other function of the backend is called. */
extern struct cuda_driver {
    DRIVER_FUNCTIONS(DRIVER_FIELD)
    DRIVER_FIELD(cuStreamWaitValue32) /* NULL if the driver is too old */
} mfi_cuda;

/* Loads and starts the driver first. */
int mfi_cuda_count_devices(int *count);

const char *mfi_cuda_error_text(CUresult result);

/* Turns what a function of the driver gave into 0, or a code from mfut_backend_fail. */
int mfi_cuda_check(const char *function, CUresult result);

#define CUDA_CALL(function, ...) mfi_cuda_check(#function, mfi_cuda.function(__VA_ARGS__))

static inline CUdeviceptr device_address(const void *memory)
{
    return (CUdeviceptr)(uintptr_t)memory;
}

#endif
