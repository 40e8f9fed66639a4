/* A halo exchange on the program's own OpenCL context, queue and buffers, with no tensor. Each rank
 * has a strip of a grid that wraps around. A step packs the strip's outer columns, exchanges them,
 * unpacks them beside the strip and blends each cell with its neighbours. All of that is enqueued
 * at once, messages included, and the host waits once for each step.
 *
 * usage: mpiexec -n 2 own_queue */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mfut/device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 512, COLUMNS = 512, WIDTH = COLUMNS + 2, STEPS = 10, GROUP = 64 };
enum { LEFT, RIGHT };

static const char *source = "kernel void pack(global const uint *grid, global uint *edges)\n"
                            "{\n"
                            "    size_t row = get_global_id(0);\n"
                            "    edges[row] = grid[row * WIDTH + 1];\n"
                            "    edges[ROWS + row] = grid[row * WIDTH + WIDTH - 2];\n"
                            "}\n"
                            "kernel void unpack(global const uint *edges, global uint *grid)\n"
                            "{\n"
                            "    size_t row = get_global_id(0);\n"
                            "    grid[row * WIDTH] = edges[row];\n"
                            "    grid[row * WIDTH + WIDTH - 1] = edges[ROWS + row];\n"
                            "}\n"
                            "kernel void blend(global const uint *grid, global uint *next)\n"
                            "{\n"
                            "    size_t i = get_global_id(1) * WIDTH + get_global_id(0) + 1;\n"
                            "    next[i] = grid[i - 1] + 2 * grid[i] + 3 * grid[i + 1];\n"
                            "}\n";

static int rank, ranks, neighbours[2];
static cl_command_queue queue;
static cl_kernel pack, unpack, blend;
static cl_mem grid, next_grid, edges;
static mfut_stream *stream;
static cl_uint outgoing[2][ROWS], incoming[2][ROWS], cells[ROWS][WIDTH];

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "own_queue: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check_mfut(int code)
{
    if (code != MFUT_SUCCESS)
        give_up(mfut_last_error());
}

static void check_opencl(cl_int error)
{
    if (error == CL_SUCCESS)
        return;
    char reason[40];
    snprintf(reason, sizeof reason, "OpenCL error %d", (int)error);
    give_up(reason);
}

static cl_kernel new_kernel(cl_program program, const char *name)
{
    cl_int error;
    cl_kernel kernel = clCreateKernel(program, name, &error);
    check_opencl(error);
    return kernel;
}

static cl_mem new_buffer(cl_context context, size_t size)
{
    cl_int error;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &error);
    check_opencl(error);
    return buffer;
}

/* Only the last line has to do with mfut. */
static void start(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    neighbours[LEFT] = (rank + ranks - 1) % ranks;
    neighbours[RIGHT] = (rank + 1) % ranks;

    cl_platform_id platform;
    cl_device_id id;
    cl_int error;
    char options[40];
    check_opencl(clGetPlatformIDs(1, &platform, NULL));
    check_opencl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL));
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, &error);
    check_opencl(error);
    queue = clCreateCommandQueue(context, id, 0, &error);
    check_opencl(error);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check_opencl(error);
    snprintf(options, sizeof options, "-DROWS=%d -DWIDTH=%d", ROWS, WIDTH);
    check_opencl(clBuildProgram(program, 1, &id, options, NULL, NULL));
    pack = new_kernel(program, "pack");
    unpack = new_kernel(program, "unpack");
    blend = new_kernel(program, "blend");
    grid = new_buffer(context, sizeof cells);
    next_grid = new_buffer(context, sizeof cells);
    edges = new_buffer(context, sizeof outgoing);
    clReleaseProgram(program);
    clReleaseContext(context);

    check_mfut(mfut_stream_adopt("opencl", queue, &stream));
}

static void stop(void)
{
    mfut_stream_release(stream);
    clReleaseMemObject(grid);
    clReleaseMemObject(next_grid);
    clReleaseMemObject(edges);
    clReleaseKernel(pack);
    clReleaseKernel(unpack);
    clReleaseKernel(blend);
    clReleaseCommandQueue(queue);
}

static void launch(cl_kernel kernel, cl_mem from, cl_mem to, size_t across, size_t down)
{
    check_opencl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &from));
    check_opencl(clSetKernelArg(kernel, 1, sizeof(cl_mem), &to));
    check_opencl(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){across, down},
                                        (size_t[]){GROUP, 1}, 0, NULL, NULL));
}

static void enqueue_packing(void)
{
    launch(pack, grid, edges, ROWS, 1);
    check_opencl(
        clEnqueueReadBuffer(queue, edges, CL_FALSE, 0, sizeof outgoing, outgoing, 0, NULL, NULL));
}

static void enqueue_unpacking_and_blending(void)
{
    check_opencl(
        clEnqueueWriteBuffer(queue, edges, CL_FALSE, 0, sizeof incoming, incoming, 0, NULL, NULL));
    launch(unpack, edges, grid, ROWS, 1);
    launch(blend, grid, next_grid, COLUMNS, ROWS);
    cl_mem old = grid;
    grid = next_grid;
    next_grid = old;
}

/* Runs when the edges are on the host. A message's tag is the side by which it leaves. */
static int exchange_edges(mfut_future *result, void *unused)
{
    (void)unused;
    mfut_future *messages[4], *all;
    for (int side = LEFT; side <= RIGHT; side++) {
        check_mfut(mfut_irecv(incoming[side], ROWS, MPI_UINT32_T, neighbours[side], !side,
                              MPI_COMM_WORLD, &messages[side]));
        check_mfut(mfut_isend(outgoing[side], ROWS, MPI_UINT32_T, neighbours[side], side,
                              MPI_COMM_WORLD, &messages[2 + side]));
    }
    check_mfut(mfut_collect_all(messages, 4, &all));
    for (int i = 0; i < 4; i++)
        mfut_release(messages[i]);
    return mfut_forward(result, &all);
}

static void step(void)
{
    mfut_future *exchanged, *finished;
    MPI_Request request;
    enqueue_packing();
    check_mfut(mfut_stream_enqueue(stream, exchange_edges, NULL, &exchanged));
    check_mfut(mfut_stream_wait(stream, exchanged));
    mfut_release(exchanged);
    enqueue_unpacking_and_blending();
    check_mfut(mfut_stream_future(stream, &finished));
    check_mfut(mfut_into_request(&finished, &request));
    if (MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        give_up("a step failed");
}

/* The first value of a cell. Column 1 is this rank's first, and others lie to either side. */
static cl_uint seed(int row, int column)
{
    int all = ranks * COLUMNS;
    cl_uint place = (cl_uint)((rank * COLUMNS + column + all) % all * ROWS + row);
    return place * place * 2654435761U >> 7;
}

static void fill_grid(void)
{
    for (int row = 0; row < ROWS; row++)
        for (int column = 1; column <= COLUMNS; column++)
            cells[row][column] = seed(row, column);
    check_opencl(clEnqueueWriteBuffer(queue, grid, CL_TRUE, 0, sizeof cells, cells, 0, NULL, NULL));
}

/* Plain C needs no messages, since it starts with one more column on each side for every step. */
static void compare_with_plain_c(void)
{
    check_opencl(clEnqueueReadBuffer(queue, grid, CL_TRUE, 0, sizeof cells, cells, 0, NULL, NULL));
    for (int row = 0; row < ROWS; row++) {
        cl_uint line[COLUMNS + 2 * STEPS];
        for (int i = 0; i < COLUMNS + 2 * STEPS; i++)
            line[i] = seed(row, 1 - STEPS + i);
        for (int left = STEPS - 1; left >= 0; left--)
            for (int i = 0; i < COLUMNS + 2 * left; i++)
                line[i] += 2 * line[i + 1] + 3 * line[i + 2];
        if (memcmp(line, &cells[row][1], COLUMNS * sizeof *line) != 0)
            give_up("the kernels and plain C disagree");
    }
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    check_mfut(mfut_init(NULL));
    start();
    fill_grid();
    for (int i = 0; i < STEPS; i++)
        step();
    compare_with_plain_c();
    stop();

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("own_queue: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    check_mfut(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
