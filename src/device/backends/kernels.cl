/* The built-in operators on accelerators, as OpenCL C and, with these macros, as CUDA. Each thread
 * makes one element, or one row; struct grid explains the last three arguments. */
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__
#define GLOBAL
#define ITEM (blockIdx.x * (ulong)blockDim.x + threadIdx.x)
typedef unsigned long ulong;
#else
#define KERNEL __kernel void
#define FUNCTION
#define GLOBAL __global
#define ITEM get_global_id(0)
#endif

#define GRID ulong items, ulong width, ulong depth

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

KERNEL mfut_linear(GLOBAL const float *x, GLOBAL const float *w, GLOBAL const float *b,
                   GLOBAL float *y, GRID)
{
    ulong i = ITEM;
    if (i >= items)
        return;
    x += i / width * depth;
    w += i % width * depth;
    float sum = 0.0f;
    for (ulong k = 0; k < depth; k++)
        sum += x[k] * w[k];
    y[i] = sum + b[i % width];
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
    float largest = x[place_of_largest(x, width)];
    float sum = 0.0f;
    for (ulong k = 0; k < width; k++)
        sum += exp(x[k] - largest);
    float logarithm = log(sum);
    for (ulong k = 0; k < width; k++)
        y[k] = x[k] - largest - logarithm;
}

KERNEL mfut_argmax(GLOBAL const float *x, GLOBAL long *places, GRID)
{
    ulong i = ITEM;
    if (i < items)
        places[i] = (long)place_of_largest(x + i * width, width);
}
