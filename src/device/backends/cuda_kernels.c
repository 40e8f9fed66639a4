#include "device/backends/cuda_kernels.h"

enum { BLOCK = 128, MOST_TENSORS = 4 };

/* Machine code for each architecture that configure chose, and PTX for any other. The driver reads
 * its header as 64-bit fields. */
static _Alignas(8) const unsigned char fatbin[] = {
#include "kernels_fatbin.inc"
    0};

/* Lazy loading puts off a kernel until cuModuleGetFunction, and may then wait for every stream of
 * the context. So all are fetched now, before one can be held, and a failure is not tried again. */
void mfi_cuda_kernels_load(struct cuda_kernels *kernels)
{
    CUmodule module = NULL;
    CUresult result = mfi_cuda.cuModuleLoadData(&module, fatbin);
    kernels->module = result == CUDA_SUCCESS ? module : NULL;
    for (size_t i = 0; result == CUDA_SUCCESS && i < BUILTIN_KERNELS; i++)
        result = mfi_cuda.cuModuleGetFunction(&kernels->functions[i], module, mfi_kernel_names[i]);
    kernels->loading = result;
}

void mfi_cuda_kernels_unload(struct cuda_kernels *kernels)
{
    if (kernels->module)
        mfi_cuda.cuModuleUnload(kernels->module);
}

int mfi_cuda_kernels_launch(const struct cuda_kernels *kernels, enum builtin_kernel number,
                            const mfut_kernel_call *call)
{
    if (kernels->loading != CUDA_SUCCESS)
        return mfut_backend_fail(MFUT_ERR_DEVICE,
                                 "the built-in kernels, from CUDA %d.%d, could not be loaded (CUDA "
                                 "error %d: %s); they need a toolkit that suits the driver and GPU",
                                 CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10,
                                 (int)kernels->loading, mfi_cuda_error_text(kernels->loading));
    struct grid grid = mfi_grid_of(number, call);
    uint64_t blocks = (grid.items + BLOCK - 1) / BLOCK;
    if (blocks > INT32_MAX || call->count >= MOST_TENSORS)
        return mfut_backend_fail(MFUT_ERR_LIMIT, "the output is too large for one grid");
    CUdeviceptr tensors[MOST_TENSORS];
    void *arguments[MOST_TENSORS + 3];
    size_t place = 0;
    for (; place <= call->count; place++) {
        tensors[place] =
            device_address(place < call->count ? call->inputs[place].data : call->output->data);
        arguments[place] = &tensors[place];
    }
    arguments[place] = &grid.items;
    arguments[place + 1] = &grid.width;
    arguments[place + 2] = &grid.depth;
    return CUDA_CALL(cuLaunchKernel, kernels->functions[number], (unsigned)blocks, 1, 1, BLOCK, 1,
                     1, 0, call->stream, arguments, NULL);
}
