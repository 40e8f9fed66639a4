/* The built-in operators: their shape functions, and what their kernels share. */
#ifndef MFUT_DEVICE_OPERATORS_H
#define MFUT_DEVICE_OPERATORS_H

#include <mfut/backend.h>

struct builtin_operator {
    const char *name; /* NULL ends the list */
    mfut_shape_fn *shape;
};

extern const struct builtin_operator mfi_builtin_operators[];
extern const mfut_kernel_entry mfi_cpu_kernels[];

static inline size_t element_count(const DLTensor *tensor)
{
    size_t count = 1;
    for (int i = 0; i < tensor->ndim; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

static inline size_t last_extent(const DLTensor *tensor)
{
    return (size_t)tensor->shape[tensor->ndim - 1];
}

/* How an accelerator runs a built-in operator: `items` threads, each with the inputs, the output,
 * and then these three numbers as arguments. */
struct grid {
    uint64_t items, width, depth;
};

enum builtin_kernel {
    KERNEL_ADD,
    KERNEL_RELU,
    KERNEL_LINEAR,
    KERNEL_LOG_SOFTMAX,
    KERNEL_ARGMAX,
    BUILTIN_KERNELS
};

extern const char *const mfi_kernel_names[BUILTIN_KERNELS]; /* in backends/kernels.cl */

struct grid mfi_grid_of(enum builtin_kernel kernel, const mfut_kernel_call *call);

/* A list of kernel entries, each of which gives `launch` a pointer to its enum builtin_kernel. */
extern enum builtin_kernel mfi_kernel_numbers[BUILTIN_KERNELS];
#define ACCELERATOR_KERNELS(launch)                                                                \
    {                                                                                              \
        {"add", launch, &mfi_kernel_numbers[KERNEL_ADD]},                                          \
            {"relu", launch, &mfi_kernel_numbers[KERNEL_RELU]},                                    \
            {"linear", launch, &mfi_kernel_numbers[KERNEL_LINEAR]},                                \
            {"log_softmax", launch, &mfi_kernel_numbers[KERNEL_LOG_SOFTMAX]},                      \
            {"argmax", launch, &mfi_kernel_numbers[KERNEL_ARGMAX]},                                \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }

#endif
