/* The built-in operators on the host. NaN counts as the largest value, as in PyTorch. */
#include "device/operators.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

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

/* In float, the error of a long sum would depend on the order in which the BLAS adds. So linear
 * multiplies in double, a tile at a time. */
enum { TILE = 256 };

struct tiles {
    double *x, *w, *y;
};

static size_t tile_extent(size_t left)
{
    return left < TILE ? left : TILE;
}

static void widen(double to[], const float from[], size_t lines, size_t length, size_t stride)
{
    for (size_t line = 0; line < lines; line++)
        for (size_t i = 0; i < length; i++)
            to[line * length + i] = (double)from[line * stride + i];
}

/* Computes the tile of the output that starts at this row and column. */
static void linear_tile(const mfut_kernel_call *call, struct tiles tiles, size_t row, size_t column)
{
    size_t in = last_extent(&call->inputs[0]);
    size_t out = last_extent(call->output);
    size_t rows = tile_extent((size_t)call->output->shape[0] - row);
    size_t columns = tile_extent(out - column);
    const float *x = call->inputs[0].data;
    const float *w = call->inputs[1].data;
    const float *b = call->inputs[2].data;
    float *y = call->output->data;
    widen(tiles.y, b + column, rows, columns, 0);
    for (size_t k = 0; k < in; k += TILE) {
        size_t depth = tile_extent(in - k);
        widen(tiles.x, x + row * in + k, rows, depth, in);
        widen(tiles.w, w + column * in + k, columns, depth, in);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)rows, (int)columns, (int)depth, 1,
                    tiles.x, (int)depth, tiles.w, (int)depth, 1, tiles.y, (int)columns);
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            y[(row + i) * out + column + j] = (float)tiles.y[i * columns + j];
}

static int linear(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    size_t rows = (size_t)call->output->shape[0];
    size_t out = last_extent(call->output);
    size_t depth = tile_extent(last_extent(&call->inputs[0]));
    size_t of_x = tile_extent(rows) * depth;
    size_t of_w = tile_extent(out) * depth;
    double *room = malloc((of_x + of_w + tile_extent(rows) * tile_extent(out)) * sizeof *room);
    if (!room)
        return MFUT_ERR_NOMEM;
    for (size_t row = 0; row < rows; row += TILE)
        for (size_t column = 0; column < out; column += TILE)
            linear_tile(call, (struct tiles){room, room + of_x, room + of_x + of_w}, row, column);
    free(room);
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
        size_t best = place_of_largest(x, width);
        double largest = (double)x[best];
        /* The largest element's term is 1, which log1p adds without rounding the others away. */
        double others = isfinite(largest) ? 0 : (double)NAN;
        for (size_t i = 0; i < width; i++)
            if (i != best)
                others += exp((double)x[i] - largest);
        double logarithm = log1p(others);
        for (size_t i = 0; i < width; i++)
            y[i] = (float)((double)x[i] - largest - logarithm);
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
