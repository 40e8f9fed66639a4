/* The stand-in driver's modules. Whatever fatbin it is given, it runs the backend's own kernel
 * source, compiled for the host, once for each thread of the grid. */
#include "driver.h"

#include <string.h>
#include <tgmath.h>

/* What OpenCL C has and C lacks. */
typedef unsigned long ulong;
static ulong thread_number;
#define __kernel static
#define __global
#define get_global_id(dimension) thread_number

#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "device/backends/kernels.cl"

#define FATBIN_MAGIC UINT32_C(0xBA55ED50)

#define DEFINE_RUN(kernel, ...)                                                                    \
    static void run_##kernel(const struct work *work)                                              \
    {                                                                                              \
        void *const *tensors = work->memory;                                                       \
        for (thread_number = 0; thread_number < work->threads; thread_number++)                    \
            mfut_##kernel(__VA_ARGS__, work->sizes[0], work->sizes[1], work->sizes[2]);            \
    }

DEFINE_RUN(add, tensors[0], tensors[1], tensors[2])
DEFINE_RUN(relu, tensors[0], tensors[1])
DEFINE_RUN(linear, tensors[0], tensors[1], tensors[2], tensors[3])
DEFINE_RUN(log_softmax, tensors[0], tensors[1])
DEFINE_RUN(argmax, tensors[0], tensors[1])

enum { KERNELS = 5 };

static const struct {
    const char *name;
    void (*run)(const struct work *work);
    int tensors;
} kernels[KERNELS] = {{"mfut_add", run_add, 3},
                      {"mfut_relu", run_relu, 2},
                      {"mfut_linear", run_linear, 4},
                      {"mfut_log_softmax", run_log_softmax, 2},
                      {"mfut_argmax", run_argmax, 2}};

/* Loading and unloading may wait for the context's work, and with lazy loading so may fetching. */

DRIVER_FUNCTION(cuModuleLoadData, (CUmodule * module, const void *image), (module, image))
{
    if ((uintptr_t)image % sizeof(uint64_t) != 0 || *(const uint32_t *)image != FATBIN_MAGIC)
        misuse("the image is not an aligned fatbin");
    struct object *context = current_context();
    synchronize_context(context);
    if (!context->fault)
        *module = (CUmodule)create_object(MODULE, context);
    return context->fault;
}

DRIVER_FUNCTION(cuModuleUnload, (CUmodule hmod), (hmod))
{
    struct object *module = current_object(hmod, MODULE);
    synchronize_context(module->context);
    module->destroyed = true;
    for (struct object *object = objects; object; object = object->next)
        object->destroyed |= object->module == module;
    return module->context->fault;
}

DRIVER_FUNCTION(cuModuleGetFunction, (CUfunction * hfunc, CUmodule hmod, const char *name),
                (hfunc, hmod, name))
{
    struct object *module = current_object(hmod, MODULE);
    synchronize_context(module->context);
    for (int i = 0; i < KERNELS; i++) {
        if (strcmp(kernels[i].name, name) == 0) {
            struct object *function = create_object(MODULE_FUNCTION, module->context);
            function->module = module;
            function->kernel = i;
            *hfunc = (CUfunction)function;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

DRIVER_FUNCTION(cuLaunchKernel,
                (CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                 unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                 unsigned sharedMemBytes, CUstream hStream, void **kernelParams, void **extra),
                (f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes,
                 hStream, kernelParams, extra))
{
    enum { LARGEST_BLOCK = 1024 };
    int kernel = current_object(f, MODULE_FUNCTION)->kernel;
    if (gridDimY != 1 || gridDimZ != 1 || blockDimY != 1 || blockDimZ != 1 || sharedMemBytes ||
        extra)
        misuse("only grids of one dimension, with no shared memory, are imitated");
    struct work work = {.run = kernels[kernel].run, .threads = (uint64_t)gridDimX * blockDimX};
    if (work.threads == 0 || blockDimX > LARGEST_BLOCK)
        return CUDA_ERROR_INVALID_VALUE;
    for (int i = 0; i < kernels[kernel].tensors; i++) {
        CUdeviceptr address = *(const CUdeviceptr *)*kernelParams++;
        work.memory[i] = address ? device_memory(address, 1) : NULL; /* an input may be empty */
    }
    for (int i = 0; i < 3; i++)
        work.sizes[i] = *(const uint64_t *)*kernelParams++;
    return enqueue(hStream, work);
}
