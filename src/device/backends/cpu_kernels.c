/* The built-in operators on the host. NaN counts as the largest value, as in PyTorch. */
#include "device/operators.h"

#include <cblas.h>
#include <limits.h>
#include <math.h>
#include <string.h>

static int add(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    const float *a = call->inputs[0].data;
    const float *b = call->inputs[1].data;
    float *sum = call->output->data;
    for (size_t i = 0, count = element_count(call->output); i < count; i++)
        sum[i] = a[i] + b[i];
    return 0;
}

static int relu(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    const float *x = call->inputs[0].data;
    float *y = call->output->data;
    for (size_t i = 0, count = element_count(call->output); i < count; i++)
        y[i] = x[i] < 0 ? 0 : x[i];
    return 0;
}

static int linear(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    size_t rows = (size_t)call->output->shape[0];
    size_t in = last_extent(&call->inputs[0]);
    size_t out = last_extent(call->output);
    float *y = call->output->data;
    if (rows > INT_MAX || in > INT_MAX || out > INT_MAX)
        return mfut_backend_fail(MFUT_ERR_LIMIT, "the BLAS takes no extent over %d", INT_MAX);
    for (size_t row = 0; row < rows; row++)
        memcpy(y + row * out, call->inputs[2].data, out * sizeof *y);
    if (in > 0)
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)rows, (int)out, (int)in, 1,
                    call->inputs[0].data, (int)in, call->inputs[1].data, (int)in, 1, y, (int)out);
    return 0;
}

static size_t place_of_largest(const float row[], size_t width)
{
    size_t best = 0;
    for (size_t i = 1; i < width && !isnan(row[best]); i++)
        if (row[i] > row[best] || isnan(row[i]))
            best = i;
    return best;
}

static int log_softmax(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    size_t width = last_extent(call->output);
    for (size_t start = 0, count = element_count(call->output); start < count; start += width) {
        const float *x = (const float *)call->inputs[0].data + start;
        float *y = (float *)call->output->data + start;
        float largest = x[place_of_largest(x, width)];
        double sum = 0;
        for (size_t i = 0; i < width; i++)
            sum += (double)expf(x[i] - largest);
        float logarithm = (float)log(sum);
        for (size_t i = 0; i < width; i++)
            y[i] = x[i] - largest - logarithm;
    }
    return 0;
}

static int argmax(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    size_t width = last_extent(&call->inputs[0]);
    const float *x = call->inputs[0].data;
    int64_t *places = call->output->data;
    for (size_t row = 0, rows = element_count(call->output); row < rows; row++)
        places[row] = (int64_t)place_of_largest(x + row * width, width);
    return 0;
}

const mfut_kernel_entry mfi_cpu_kernels[] = {
    {"add", add, NULL},       {"relu", relu, NULL},
    {"linear", linear, NULL}, {"log_softmax", log_softmax, NULL},
    {"argmax", argmax, NULL}, {0}};
