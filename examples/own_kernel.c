/* The program's own OpenCL kernel, overlapped with sends. Each rank counts Collatz steps, chunk by
 * chunk, for its right neighbour. A chunk leaves when its own kernel has finished, while the later
 * ones still run. There is no clFinish: one MPI_Waitall drives it all.
 *
 * usage: mpiexec -n 2 own_kernel */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mfut/device.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNKS = 8, CHUNK_SIZE = 4096 };

static const char *source = "__kernel void count_steps(ulong first, __global int *steps)\n"
                            "{\n"
                            "    int count = 0;\n"
                            "    for (ulong n = first + get_global_id(0); n != 1; count++)\n"
                            "        n = n % 2 ? 3 * n + 1 : n / 2;\n"
                            "    steps[get_global_id(0)] = count;\n"
                            "}\n";

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "own_kernel: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void check_opencl(cl_int error, const char *action)
{
    if (error == CL_SUCCESS)
        return;
    char reason[100];
    snprintf(reason, sizeof reason, "%s gave OpenCL error %d", action, (int)error);
    die(reason);
}

/* The kernel must belong to the context of the library's queues. */
static cl_kernel build_kernel(cl_command_queue queue)
{
    cl_context context;
    cl_int error =
        clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    check_opencl(error, "finding the context");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check_opencl(error, "creating the program");
    check_opencl(clBuildProgram(program, 0, NULL, "", NULL, NULL), "building the program");
    cl_kernel kernel = clCreateKernel(program, "count_steps", &error);
    check_opencl(error, "creating the kernel");
    clReleaseProgram(program);
    return kernel;
}

static cl_ulong first_number(int rank, int chunk)
{
    return 1 + ((cl_ulong)rank * CHUNKS + (cl_ulong)chunk) * CHUNK_SIZE;
}

/* Returns at once, with a tensor that the kernel is still to write. */
static mfut_tensor *launch(mfut_device *device, mfut_stream *stream, cl_kernel kernel,
                           cl_ulong first)
{
    mfut_tensor *steps;
    DLTensor view;
    check(mfut_tensor_create(device, (DLDataType){kDLInt, 32, 1}, 1, (int64_t[]){CHUNK_SIZE}, NULL,
                             &steps));
    check(mfut_tensor_use(steps, stream, &view));
    check_opencl(clSetKernelArg(kernel, 0, sizeof first, &first), "passing the first number");
    check_opencl(clSetKernelArg(kernel, 1, sizeof(cl_mem), &view.data), "passing the tensor");
    check_opencl(clEnqueueNDRangeKernel(mfut_stream_native(stream), kernel, 1, NULL,
                                        &(size_t){CHUNK_SIZE}, NULL, 0, NULL, NULL),
                 "enqueuing the kernel");
    return steps;
}

static void compare_with_plain_c(const int32_t steps[CHUNK_SIZE], cl_ulong first)
{
    for (unsigned i = 0; i < CHUNK_SIZE; i++) {
        int count = 0;
        for (cl_ulong n = first + i; n != 1; count++)
            n = n % 2 ? 3 * n + 1 : n / 2;
        if (steps[i] != count)
            die("the kernel and plain C disagree");
    }
}

int main(int argc, char **argv)
{
    int rank, ranks;
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;

    mfut_device *device;
    mfut_stream *stream;
    check(mfut_init(NULL));
    check(mfut_device_get("opencl", &device));
    check(mfut_stream_current(device, &stream));
    cl_kernel kernel = build_kernel(mfut_stream_native(stream));

    static int32_t received[CHUNKS][CHUNK_SIZE];
    MPI_Request requests[2 * CHUNKS];
    MPI_Status statuses[2 * CHUNKS];
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        mfut_future *sent;
        mfut_tensor *steps = launch(device, stream, kernel, first_number(rank, chunk));
        check(mfut_tensor_isend(steps, right, chunk, MPI_COMM_WORLD, &sent));
        mfut_tensor_release(steps);
        check(mfut_into_request(&sent, &requests[chunk]));
        MPI_Irecv(received[chunk], CHUNK_SIZE, MPI_INT32_T, left, chunk, MPI_COMM_WORLD,
                  &requests[CHUNKS + chunk]);
    }
    if (MPI_Waitall(2 * CHUNKS, requests, statuses) != MPI_SUCCESS)
        die("a chunk was not sent, or not received");
    for (int chunk = 0; chunk < CHUNKS; chunk++)
        compare_with_plain_c(received[chunk], first_number(left, chunk));

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("own_kernel: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    clReleaseKernel(kernel);
    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
