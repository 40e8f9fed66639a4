/* The halo exchange of examples/halo.c in three dimensions, with persistent requests. One future
 * stands for the twelve requests of a step, and each face is unpacked as it arrives.
 *
 * The grid is periodic, and starts as a wave that each step of averaging shrinks by a known factor.
 *
 * usage: mpiexec -n RANKS halo3d */
#include <math.h>
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 12, SIDE = N + 2, FACES = 6, STEPS = 50 }; /* a rank has N cells each way, and a halo */

/* Face 2d lies towards the lower coordinates of dimension d, and 2d + 1 towards the higher. */
static double grids[2][SIDE * SIDE * SIDE], outgoing[FACES][N * N], incoming[FACES][N * N];
static const int strides[3] = {SIDE * SIDE, SIDE, 1};
static int rank, ranks, dimensions[3], coordinates[3];

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "halo3d: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

/* Cell i of the layer at `depth` from a face: 0 is the halo, and 1 the outermost of the rank's own.
 */
static int cell_of(int face, int depth, int i)
{
    int d = face / 2;
    return (face % 2 ? N + 1 - depth : depth) * strides[d] + (1 + i / N) * strides[(d + 1) % 3] +
           (1 + i % N) * strides[(d + 2) % 3];
}

/* The receives come first in the array, so a send has nothing to do here. */
static int unpack(int index, const MPI_Status *status, void *grid)
{
    (void)status;
    for (int i = 0; index < FACES && i < N * N; i++)
        ((double *)grid)[cell_of(index, 0, i)] = incoming[index][i];
    return MFUT_SUCCESS;
}

static void make_requests(MPI_Comm cube, MPI_Request requests[])
{
    for (int face = 0; face < FACES; face++) {
        int neighbours[2];
        MPI_Cart_shift(cube, face / 2, 1, &neighbours[0], &neighbours[1]);
        int peer = neighbours[face % 2];
        MPI_Recv_init(incoming[face], N * N, MPI_DOUBLE, peer, face, cube, &requests[face]);
        MPI_Send_init(outgoing[face], N * N, MPI_DOUBLE, peer, face ^ 1, cube,
                      &requests[FACES + face]);
    }
}

/* The place of the rank's cell number i, in dimension d; from 1. */
static int place_of(int i, int d)
{
    return 1 + (d == 0 ? i / (N * N) : d == 1 ? i / N % N : i % N);
}

static int own_cell(int i)
{
    return place_of(i, 0) * strides[0] + place_of(i, 1) * strides[1] + place_of(i, 2);
}

/* Averages the cells that touch the halo, or those that do not. */
static void average(const double *from, double *to, bool at_edge)
{
    for (int i = 0; i < N * N * N; i++) {
        bool touches = false;
        for (int d = 0; d < 3; d++)
            touches |= place_of(i, d) == 1 || place_of(i, d) == N;
        if (touches != at_edge)
            continue;
        int cell = own_cell(i);
        to[cell] = 0;
        for (int d = 0; d < 3; d++)
            to[cell] += (from[cell - strides[d]] + from[cell + strides[d]]) / FACES;
    }
}

static void step(MPI_Request requests[], double *from, double *to)
{
    for (int face = 0; face < FACES; face++)
        for (int i = 0; i < N * N; i++)
            outgoing[face][i] = from[cell_of(face, 1, i)];
    mfut_future *halo;
    MPI_Request request;
    check(mfut_startall(2 * FACES, requests, 0, unpack, from, &halo));
    check(mfut_into_request(&halo, &request));
    average(from, to, false);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    average(from, to, true);
}

static double angle_of_one_cell(int d)
{
    return 2 * acos(-1) / (dimensions[d] * N);
}

static double wave_at(int i)
{
    double angle = 0;
    for (int d = 0; d < 3; d++)
        angle += (coordinates[d] * N + place_of(i, d)) * angle_of_one_cell(d);
    return cos(angle);
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(mfut_init(NULL));
    MPI_Comm cube;
    MPI_Request requests[2 * FACES];
    MPI_Dims_create(ranks, 3, dimensions);
    MPI_Cart_create(MPI_COMM_WORLD, 3, dimensions, (int[]){1, 1, 1}, 0, &cube);
    MPI_Cart_coords(cube, rank, 3, coordinates);
    make_requests(cube, requests);

    for (int i = 0; i < N * N * N; i++)
        grids[0][own_cell(i)] = wave_at(i);
    for (int s = 0; s < STEPS; s++)
        step(requests, grids[s % 2], grids[1 - s % 2]);

    double factor = 0;
    for (int d = 0; d < 3; d++)
        factor += cos(angle_of_one_cell(d)) / 3;
    for (int i = 0; i < N * N * N; i++)
        if (fabs(grids[STEPS % 2][own_cell(i)] - pow(factor, STEPS) * wave_at(i)) > 1e-12)
            die("a cell has the wrong value");

    for (int i = 0; i < 2 * FACES; i++)
        MPI_Request_free(&requests[i]);
    MPI_Comm_free(&cube);
    if (rank == 0)
        printf("halo3d: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return 0;
}
