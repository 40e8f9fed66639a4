/* The rows of devices. They are a program of their own because a BLAS and an OpenCL driver start
 * threads, which would change what the other rows measure.
 *
 * Rank 0 adds to an array again and again on the device, and sends each sum to rank 1. Both sides
 * run the same kernel in groups of the same size, enqueue a whole sample at once, and start each
 * send when its copy has finished. By hand, all buffers are made beforehand.
 *
 * usage: device [TEXT], on two ranks */
#include "bench.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mfut/device.h>
#include <stdlib.h>

enum { STEPS = 8, ELEMENTS = 1 << 16, BYTES = ELEMENTS * sizeof(float), GROUP = 64 };
enum { SENDER, RECEIVER };

static const char *source =
    "__kernel void add(__global const float *a, __global const float *b, __global float *sum,\n"
    "                  ulong items)\n"
    "{\n"
    "    ulong i = get_global_id(0);\n"
    "    if (i < items)\n"
    "        sum[i] = a[i] + b[i];\n"
    "}\n";

static float host[STEPS][ELEMENTS];

static struct {
    mfut_tensor *sum, *ones;
    long steps_received;
} tensors;

static struct {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem sums[2], ones; /* each step reads one sum and writes the other */
    long steps, steps_received;
} hand;

static void check_opencl(cl_int error)
{
    if (error != CL_SUCCESS)
        die("an OpenCL call failed");
}

static cl_mem buffer_of_ones(cl_context context)
{
    cl_int error = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, host[0], &error);
    check_opencl(error);
    return buffer;
}

/* The library's queue only says which device and context to use. */
static void start_by_hand(cl_command_queue model)
{
    cl_context context = NULL;
    cl_device_id id = NULL;
    cl_int error = CL_SUCCESS;
    check_opencl(
        clGetCommandQueueInfo(model, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL));
    check_opencl(clGetCommandQueueInfo(model, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL));
    hand.queue = clCreateCommandQueue(context, id, 0, &error);
    check_opencl(error);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check_opencl(error);
    check_opencl(clBuildProgram(program, 1, &id, "", NULL, NULL));
    hand.kernel = clCreateKernel(program, "add", &error);
    check_opencl(error);
    clReleaseProgram(program);
    hand.sums[0] = buffer_of_ones(context);
    hand.sums[1] = buffer_of_ones(context);
    hand.ones = buffer_of_ones(context);
}

static void start_sender(void)
{
    const DLDataType float32 = {kDLFloat, 32, 1};
    mfut_device *device = NULL;
    mfut_stream *stream = NULL;
    for (int i = 0; i < ELEMENTS; i++)
        host[0][i] = 1;
    check(mfut_device_get("opencl", &device));
    check(mfut_tensor_create(device, float32, 1, (int64_t[]){ELEMENTS}, host[0], &tensors.sum));
    check(mfut_tensor_create(device, float32, 1, (int64_t[]){ELEMENTS}, host[0], &tensors.ones));
    check(mfut_stream_current(device, &stream));
    start_by_hand(mfut_stream_native(stream));
}

static void stop_sender(void)
{
    mfut_tensor_release(tensors.sum);
    mfut_tensor_release(tensors.ones);
    clReleaseMemObject(hand.sums[0]);
    clReleaseMemObject(hand.sums[1]);
    clReleaseMemObject(hand.ones);
    clReleaseKernel(hand.kernel);
    clReleaseCommandQueue(hand.queue);
}

/* The sums go on growing from sample to sample, so stale memory cannot pass. */
static void receive(int steps, long *steps_received)
{
    for (int i = 0; i < steps; i++) {
        unbound.recv(host[0], ELEMENTS, MPI_FLOAT, SENDER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        long expected = 1 + ++*steps_received;
        check_answer((long)host[0][0], expected);
        check_answer((long)host[0][ELEMENTS - 1], expected);
    }
}

static void through_tensors(int steps)
{
    mfut_future *sent[STEPS] = {0};
    if (world_rank == RECEIVER) {
        receive(steps, &tensors.steps_received);
        return;
    }
    for (int i = 0; i < steps; i++) {
        mfut_tensor *inputs[] = {tensors.sum, tensors.ones};
        check(mfut_tensor_op("add", inputs, 2, &tensors.sum));
        mfut_tensor_release(inputs[0]);
        check(mfut_tensor_isend(tensors.sum, RECEIVER, 0, MPI_COMM_WORLD, &sent[i]));
    }
    check(mfut_wait_all(sent, (size_t)steps));
    for (int i = 0; i < steps; i++)
        mfut_release(sent[i]);
}

static cl_event add_and_copy(float destination[])
{
    cl_mem input = hand.sums[hand.steps % 2], output = hand.sums[(hand.steps + 1) % 2];
    cl_event copied = NULL;
    hand.steps++;
    check_opencl(clSetKernelArg(hand.kernel, 0, sizeof(cl_mem), &input));
    check_opencl(clSetKernelArg(hand.kernel, 1, sizeof(cl_mem), &hand.ones));
    check_opencl(clSetKernelArg(hand.kernel, 2, sizeof(cl_mem), &output));
    check_opencl(clSetKernelArg(hand.kernel, 3, sizeof(cl_ulong), &(cl_ulong){ELEMENTS}));
    check_opencl(clEnqueueNDRangeKernel(hand.queue, hand.kernel, 1, NULL, &(size_t){ELEMENTS},
                                        &(size_t){GROUP}, 0, NULL, NULL));
    check_opencl(
        clEnqueueReadBuffer(hand.queue, output, CL_FALSE, 0, BYTES, destination, 0, NULL, &copied));
    check_opencl(clFlush(hand.queue));
    return copied;
}

static void by_hand(int steps)
{
    cl_event copied[STEPS];
    MPI_Request sent[STEPS];
    MPI_Status statuses[STEPS];
    if (world_rank == RECEIVER) {
        receive(steps, &hand.steps_received);
        return;
    }
    for (int i = 0; i < steps; i++)
        copied[i] = add_and_copy(host[i]);
    for (int i = 0; i < steps; i++) {
        check_opencl(clWaitForEvents(1, &copied[i]));
        clReleaseEvent(copied[i]);
        MPI_Isend(host[i], ELEMENTS, MPI_FLOAT, RECEIVER, 0, MPI_COMM_WORLD, &sent[i]);
    }
    unbound.waitall(steps, sent, statuses);
}

static const struct row rows[] = {
    {"kernel, copy and send of 256 KiB", STEPS, through_tensors, by_hand, "OpenCL and MPI by hand",
     1.15},
    {0},
};

int main(int argc, char **argv)
{
    static const struct section section = {"Devices", 2, .level = MPI_THREAD_SINGLE};
    begin_section(&section, argc > 1 ? argv[1] : "");
    if (world_rank == SENDER)
        start_sender();
    run_table(rows);
    if (world_rank == SENDER)
        stop_sender();
    end_section();
    return EXIT_SUCCESS;
}
