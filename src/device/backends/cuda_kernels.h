/* The built-in operators' kernels in one CUDA context, which must be current. */
#ifndef MFUT_DEVICE_BACKENDS_CUDA_KERNELS_H
#define MFUT_DEVICE_BACKENDS_CUDA_KERNELS_H

#include "device/backends/cuda_driver.h"
#include "device/operators.h"

struct cuda_kernels {
    CUmodule module;
    CUfunction functions[BUILTIN_KERNELS];
    CUresult loading; /* a failure is kept, for each launch to report */
};

void mfi_cuda_kernels_load(struct cuda_kernels *kernels);
void mfi_cuda_kernels_unload(struct cuda_kernels *kernels);

int mfi_cuda_kernels_launch(const struct cuda_kernels *kernels, enum builtin_kernel number,
                            const mfut_kernel_call *call);

#endif
