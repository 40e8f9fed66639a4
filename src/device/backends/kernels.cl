/* The built-in operators on accelerators, as OpenCL C and, with these macros, as CUDA. Each thread
 * makes one element, or one row; struct grid explains the last three arguments. */
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__
#define GLOBAL
#define ITEM (blockIdx.x * (ulong)blockDim.x + threadIdx.x)
#define PRODUCT(a, b) __fmul_rn(a, b) /* which is never fused with an addition */
typedef unsigned long ulong;
#else
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL __kernel void
#define FUNCTION
#define GLOBAL __global
#define ITEM get_global_id(0)
#define PRODUCT(a, b) ((a) * (b))
#endif

#define GRID ulong items, ulong width, ulong depth /* NOLINT(misc-unused-parameters) */

KERNEL mfut_add(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *sum, GRID)
{
    ulong i = ITEM;
    if (i < items)
        sum[i] = a[i] + b[i];
}

KERNEL mfut_relu(GLOBAL const float *x, GLOBAL float *y, GRID)
{
    ulong i = ITEM;
    if (i < items)
        y[i] = x[i] < 0.0f ? 0.0f : x[i];
}

/* A long sum in one float loses its small terms, and a device need not have doubles. So a sum is
 * two floats: its rounded value, and what the rounding left out. */
struct sum {
    float high, low;
};

/* Adds high + low, of which low is far the smaller. */
FUNCTION struct sum plus(struct sum sum, float high, float low)
{
    float rounded = sum.high + high;
    float taken = rounded - sum.high;
    float rest = (sum.high - (rounded - taken)) + (high - taken) + (sum.low + low);
    if (!isfinite(rounded))
        rest = 0.0f;
    sum.high = rounded + rest;
    sum.low = rest - (sum.high - rounded);
    return sum;
}

/* Finite factors are scaled on the way in, and the result is scaled back. */
FUNCTION float dot_plus_bias(GLOBAL const float *x, GLOBAL const float *w, ulong depth, float bias,
                             float scale)
{
    struct sum sum = {bias * scale * scale, 0.0f};
    for (ulong k = 0; k < depth; k++) {
        float factor = isfinite(x[k]) && isfinite(w[k]) ? scale : 1.0f;
        float a = x[k] * factor;
        float b = w[k] * factor;
        float product = PRODUCT(a, b);
        sum = plus(sum, product, fma(a, b, -product));
    }
    return sum.high / scale / scale;
}

KERNEL mfut_linear(GLOBAL const float *x, GLOBAL const float *w, GLOBAL const float *b,
                   GLOBAL float *y, GRID)
{
    ulong i = ITEM;
    if (i >= items)
        return;
    x += i / width * depth;
    w += i % width * depth;
    float result = dot_plus_bias(x, w, depth, b[i % width], 1.0f);
    /* A product or a partial sum may have overflowed where the whole sum does not. */
    y[i] = isfinite(result) ? result : dot_plus_bias(x, w, depth, b[i % width], 0x1p-80f);
}

FUNCTION ulong place_of_largest(GLOBAL const float *row, ulong width)
{
    ulong best = 0;
    for (ulong k = 1; k < width && !isnan(row[best]); k++)
        if (row[k] > row[best] || isnan(row[k]))
            best = k;
    return best;
}

KERNEL mfut_log_softmax(GLOBAL const float *x, GLOBAL float *y, GRID)
{
    ulong i = ITEM;
    if (i >= items)
        return;
    x += i * width;
    y += i * width;
    ulong best = place_of_largest(x, width);
    float largest = x[best];
    /* The largest element's term is 1, which log1p adds without rounding the others away. */
    struct sum others = {isfinite(largest) ? 0.0f : largest - largest, 0.0f};
    for (ulong k = 0; k < width; k++)
        if (k != best)
            others = plus(others, exp(x[k] - largest), 0.0f);
    float logarithm = log1p(others.high);
    for (ulong k = 0; k < width; k++)
        y[k] = x[k] - largest - logarithm;
}

KERNEL mfut_argmax(GLOBAL const float *x, GLOBAL long *places, GRID)
{
    ulong i = ITEM;
    if (i < items)
        places[i] = (long)place_of_largest(x + i * width, width);
}
