#include "device/operators.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct spelling {
    char text[2 + MFUT_MAX_DIMS * sizeof ", 9223372036854775807"];
};

static const char *spell(const DLTensor *tensor, struct spelling *spelling)
{
    char *end = spelling->text;
    *end++ = '[';
    for (int i = 0; i < tensor->ndim; i++)
        end += snprintf(end, sizeof ", 9223372036854775807", "%s%" PRId64, i ? ", " : "",
                        tensor->shape[i]);
    memcpy(end, "]", sizeof "]");
    return spelling->text;
}

/* Checks the count and the types, and makes the output like the first input. */
static int expect_floats(const DLTensor inputs[], size_t count, size_t expected, DLTensor *output)
{
    if (count != expected)
        return mfut_backend_fail(MFUT_ERR_ARG, "it takes %zu inputs, not %zu", expected, count);
    for (size_t i = 0; i < count; i++) {
        DLDataType type = inputs[i].dtype;
        if (type.code != kDLFloat || type.bits != 32 || type.lanes != 1)
            return mfut_backend_fail(
                MFUT_ERR_TYPE, "input %zu has type code %d with %d bits and %d lanes; give float32",
                i, type.code, type.bits, type.lanes);
    }
    output->dtype = inputs[0].dtype;
    output->ndim = inputs[0].ndim;
    memcpy(output->shape, inputs[0].shape, (size_t)output->ndim * sizeof *output->shape);
    return 0;
}

static int shape_of_add(const DLTensor inputs[], size_t count, DLTensor *output, void *unused)
{
    (void)unused;
    struct spelling a;
    struct spelling b;
    int code = expect_floats(inputs, count, 2, output);
    if (code ||
        (inputs[1].ndim == output->ndim &&
         memcmp(inputs[1].shape, output->shape, (size_t)output->ndim * sizeof *output->shape) == 0))
        return code;
    return mfut_backend_fail(MFUT_ERR_ARG, "the shapes %s and %s differ", spell(&inputs[0], &a),
                             spell(&inputs[1], &b));
}

static int shape_of_relu(const DLTensor inputs[], size_t count, DLTensor *output, void *unused)
{
    (void)unused;
    return expect_floats(inputs, count, 1, output);
}

static int shape_of_linear(const DLTensor inputs[], size_t count, DLTensor *output, void *unused)
{
    (void)unused;
    struct spelling spelled[3];
    int code = expect_floats(inputs, count, 3, output);
    if (code)
        return code;
    const DLTensor *x = &inputs[0];
    const DLTensor *w = &inputs[1];
    const DLTensor *b = &inputs[2];
    if (x->ndim != 2 || w->ndim != 2 || b->ndim != 1 || w->shape[1] != x->shape[1] ||
        b->shape[0] != w->shape[0])
        return mfut_backend_fail(
            MFUT_ERR_ARG, "the shapes are %s, %s and %s; give x[n, in], w[out, in] and b[out]",
            spell(x, &spelled[0]), spell(w, &spelled[1]), spell(b, &spelled[2]));
    output->shape[1] = w->shape[0];
    return 0;
}

static int shape_of_log_softmax(const DLTensor inputs[], size_t count, DLTensor *output,
                                void *unused)
{
    (void)unused;
    struct spelling spelled;
    int code = expect_floats(inputs, count, 1, output);
    if (code || (output->ndim > 0 && last_extent(output) > 0))
        return code;
    return mfut_backend_fail(MFUT_ERR_ARG,
                             "the shape is %s; give one whose last dimension has elements",
                             spell(inputs, &spelled));
}

static int shape_of_argmax(const DLTensor inputs[], size_t count, DLTensor *output, void *unused)
{
    int code = shape_of_log_softmax(inputs, count, output, unused);
    output->ndim--;
    output->dtype = (DLDataType){kDLInt, 64, 1};
    return code;
}

const struct builtin_operator mfi_builtin_operators[] = {
    {"add", shape_of_add},       {"relu", shape_of_relu},
    {"linear", shape_of_linear}, {"log_softmax", shape_of_log_softmax},
    {"argmax", shape_of_argmax}, {0}};

enum builtin_kernel mfi_kernel_numbers[] = {KERNEL_ADD, KERNEL_RELU, KERNEL_LINEAR,
                                            KERNEL_LOG_SOFTMAX, KERNEL_ARGMAX};

const char *const mfi_kernel_names[] = {"mfut_add", "mfut_relu", "mfut_linear", "mfut_log_softmax",
                                        "mfut_argmax"};

struct grid mfi_grid_of(enum builtin_kernel kernel, const mfut_kernel_call *call)
{
    size_t outputs = element_count(call->output);
    if (kernel == KERNEL_LINEAR)
        return (struct grid){outputs, last_extent(call->output), last_extent(call->inputs)};
    if (kernel == KERNEL_LOG_SOFTMAX)
        return (struct grid){outputs / last_extent(call->inputs), last_extent(call->inputs), 0};
    return (struct grid){outputs, kernel == KERNEL_ARGMAX ? last_extent(call->inputs) : 0, 0};
}
