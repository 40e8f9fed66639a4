/* A 2-D Jacobi solver whose one MPI_Waitall takes ordinary sends, halos that are unpacked as they
 * arrive, the reduction of the residual, and checkpoints that a pool writes. Start reading at
 * step_with_futures, and compare it with step_with_plain_mpi: both solve the same problem, and the
 * results must be equal bit for bit.
 *
 * usage: mpiexec -n RANKS halo [SIZE [STEPS [STEPS_PER_CHECKPOINT, or 0 for none [FILE]]]]
 *
 * Each rank keeps its last checkpoint in FILE.RANK, or else in a temporary file. */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Opposite sides differ in the lowest bit. A message's tag is the side that it leaves by. */
enum { NORTH, SOUTH, WEST, EAST, SIDES };

enum { CHECKPOINTS_IN_FLIGHT = 2 };
enum { DEFAULT_SIZE = 768, DEFAULT_STEPS = 1000, DEFAULT_STEPS_PER_CHECKPOINT = 200 };

struct problem {
    int size, steps, steps_per_checkpoint;
    MPI_Comm comm; /* a 2-D grid of ranks */
    int rank;
    bool shows_progress;
};

struct side {
    struct solver *solver;
    int neighbour; /* MPI_PROC_NULL at the boundary */
    int length;
    size_t edge, ghost, stride; /* where our outermost cells, and the neighbour's, are in a block */
    double *outbox, *inbox;
};

struct checkpoint {
    const struct solver *solver;
    int step;
    double *cells;        /* a copy of the block; the pool's until it is written */
    mfut_future *written; /* NULL once it has joined a wait */
};

/* One rank's block of rows x columns cells, inside a frame of ghost cells. */
struct solver {
    const struct problem *problem;
    int rows, columns, first_row, first_column;
    size_t count; /* of cells, with the frame */
    double *cells, *next;
    struct side sides[SIDES];
    int step;
    double change;   /* the largest in this block, in the last step */
    double residual; /* the largest in any block */
    FILE *file;
    mfut_pool *writer; /* of one thread, so checkpoints reach the file in order */
    struct checkpoint checkpoints[CHECKPOINTS_IN_FLIGHT];
};

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "halo: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

/* The numerics, which both versions share. */

static size_t at(const struct solver *s, int row, int column)
{
    return (size_t)row * (size_t)(s->columns + 2) + (size_t)column;
}

/* The start is a sine wave, which each Jacobi step only scales, so the answer is known. */
static double exact(const struct solver *s, int row, int column, int steps)
{
    double angle = M_PI / (s->problem->size + 1);
    double decay = (cos(angle) + cos(3 * angle)) / 2;
    return pow(decay, steps) * sin(angle * (s->first_row + row)) *
           sin(3 * angle * (s->first_column + column));
}

static double relax(struct solver *s, int top, int bottom, int left, int right, double change)
{
    size_t width = at(s, 1, 0);
    for (int row = top; row <= bottom; row++)
        for (size_t i = at(s, row, left); i <= at(s, row, right); i++) {
            const double *cell = &s->cells[i];
            s->next[i] = (*(cell - width) + cell[width] + cell[-1] + cell[1]) / 4;
            double difference = fabs(s->next[i] - *cell);
            change = difference > change ? difference : change;
        }
    return change;
}

/* These cells need no halo, so they are computed while the messages travel. */
static double relax_interior(struct solver *s)
{
    return relax(s, 2, s->rows - 1, 2, s->columns - 1, 0);
}

static void relax_rim_and_advance(struct solver *s, double change)
{
    change = relax(s, 1, 1, 1, s->columns, change);
    change = relax(s, s->rows, s->rows, 1, s->columns, change);
    change = relax(s, 1, s->rows, 1, 1, change);
    s->change = relax(s, 1, s->rows, s->columns, s->columns, change);

    double *old = s->cells;
    s->cells = s->next;
    s->next = old;
    s->step++;
}

static void send_edge(struct solver *s, int which, MPI_Request *request)
{
    struct side *side = &s->sides[which];
    for (int i = 0; i < side->length; i++)
        side->outbox[i] = s->cells[side->edge + (size_t)i * side->stride];
    MPI_Isend(side->outbox, side->length, MPI_DOUBLE, side->neighbour, which, s->problem->comm,
              request);
}

static void unpack(struct side *side)
{
    for (int i = 0; i < side->length; i++)
        side->solver->cells[side->ghost + (size_t)i * side->stride] = side->inbox[i];
}

static bool checkpoint_is_due(const struct problem *problem, int step)
{
    return problem->steps_per_checkpoint && step % problem->steps_per_checkpoint == 0;
}

/* Returns 0 or an errno value. */
static int write_cells(FILE *file, const double *cells, size_t count)
{
    if (fseek(file, 0, SEEK_SET) != 0 || fwrite(cells, sizeof *cells, count, file) != count ||
        fflush(file) != 0 || fsync(fileno(file)) != 0)
        return errno;
    return 0;
}

/* The version with futures. */

static int unpack_on_arrival(mfut_future *received, mfut_future *result, void *side)
{
    (void)received;
    (void)result;
    unpack(side);
    return MFUT_SUCCESS;
}

static int show_progress(mfut_future *reduced, mfut_future *result, void *arg)
{
    (void)reduced;
    (void)result;
    const struct solver *s = arg;
    printf("  step %5d of %d   residual %.6e%s\n", s->step, s->problem->steps, s->residual,
           checkpoint_is_due(s->problem, s->step) ? "   checkpoint" : "");
    fflush(stdout);
    return MFUT_SUCCESS;
}

static int write_checkpoint(mfut_future *result, void *arg)
{
    const struct checkpoint *checkpoint = arg;
    const struct solver *s = checkpoint->solver;
    int error = write_cells(s->file, checkpoint->cells, s->count);
    if (error)
        return mfut_set_error(result, error, "writing the checkpoint of step %d: %s",
                              checkpoint->step, strerror(error));
    return MFUT_SUCCESS;
}

/* Checkpoints take turns with the buffers. Gives NULL if none is due at this step. */
static struct checkpoint *checkpoint_at(struct solver *s, int step)
{
    if (!checkpoint_is_due(s->problem, step))
        return NULL;
    return &s->checkpoints[step / s->problem->steps_per_checkpoint % CHECKPOINTS_IN_FLIGHT];
}

static void start_checkpoint_if_due(struct solver *s)
{
    struct checkpoint *checkpoint = checkpoint_at(s, s->step);
    if (!checkpoint)
        return;
    checkpoint->step = s->step;
    memcpy(checkpoint->cells, s->cells, s->count * sizeof *s->cells);
    check(mfut_submit(s->writer, write_checkpoint, checkpoint, &checkpoint->written));
    check(mfut_set_name(checkpoint->written, "checkpoint")); /* for MFUT_TRACE and MFUT_WATCHDOG */
}

/* A checkpoint is written during many steps. It joins a step's wait once it has ended, or the next
 * step needs its buffer, or there is no next step. */
static bool joins_the_wait(struct solver *s, const struct checkpoint *checkpoint)
{
    return checkpoint->written &&
           (mfut_done(checkpoint->written) || checkpoint == checkpoint_at(s, s->step + 1) ||
            s->step + 1 == s->problem->steps);
}

static void step_with_futures(struct solver *s)
{
    const struct problem *problem = s->problem;
    MPI_Request requests[2 * SIDES + 1 + CHECKPOINTS_IN_FLIGHT];
    int count = 0;
    mfut_future *f;

    /* This comes first, since a progress thread could unpack a halo while the block is copied. */
    start_checkpoint_if_due(s);
    for (int which = 0; which < SIDES; which++) {
        struct side *side = &s->sides[which];
        if (side->neighbour == MPI_PROC_NULL)
            continue;
        check(mfut_irecv(side->inbox, side->length, MPI_DOUBLE, side->neighbour, which ^ 1,
                         problem->comm, &f));
        check(mfut_chain(&f, unpack_on_arrival, side));
        check(mfut_into_request(&f, &requests[count++]));
        send_edge(s, which, &requests[count++]);
    }

    /* Any request can become a future, and that future a request again. */
    MPI_Request *reduction = &requests[count++];
    MPI_Iallreduce(&s->change, &s->residual, 1, MPI_DOUBLE, MPI_MAX, problem->comm, reduction);
    if (problem->shows_progress && s->step > 0 && s->step % ((problem->steps + 9) / 10) == 0) {
        check(mfut_from_request(reduction, 0, &f));
        check(mfut_chain(&f, show_progress, s));
        check(mfut_into_request(&f, reduction));
    }

    /* If a write failed, MPI's error handler ends the job, with the future's message. */
    for (int i = 0; i < CHECKPOINTS_IN_FLIGHT; i++)
        if (joins_the_wait(s, &s->checkpoints[i]))
            check(mfut_into_request(&s->checkpoints[i].written, &requests[count++]));

    double change = relax_interior(s);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    relax_rim_and_advance(s, change);
}

/* Its twin in plain MPI, which unpacks after the wait and stands still for checkpoints. */

static void step_with_plain_mpi(struct solver *s)
{
    const struct problem *problem = s->problem;
    MPI_Request requests[2 * SIDES + 1];
    int count = 0;

    for (int which = 0; which < SIDES; which++) {
        struct side *side = &s->sides[which];
        if (side->neighbour == MPI_PROC_NULL)
            continue;
        MPI_Irecv(side->inbox, side->length, MPI_DOUBLE, side->neighbour, which ^ 1, problem->comm,
                  &requests[count++]);
        send_edge(s, which, &requests[count++]);
    }
    MPI_Iallreduce(&s->change, &s->residual, 1, MPI_DOUBLE, MPI_MAX, problem->comm,
                   &requests[count++]);

    if (checkpoint_is_due(problem, s->step)) {
        int error = write_cells(s->file, s->cells, s->count);
        if (error)
            die(strerror(error));
    }

    double change = relax_interior(s);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int which = 0; which < SIDES; which++)
        if (s->sides[which].neighbour != MPI_PROC_NULL)
            unpack(&s->sides[which]);
    relax_rim_and_advance(s, change);
}

/* Setting up, and checking the answer. */

static double *new_cells(size_t count)
{
    double *cells = calloc(count, sizeof *cells);
    if (!cells)
        die("out of memory");
    return cells;
}

/* Arranges the ranks in a grid. */
static void share_out(struct problem *problem)
{
    int ranks, blocks[2] = {0, 0};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, blocks);
    MPI_Cart_create(MPI_COMM_WORLD, 2, blocks, (int[]){0, 0}, 0, &problem->comm);
    MPI_Comm_rank(problem->comm, &problem->rank);
    if (problem->rank != 0)
        problem->shows_progress = false;
    if (problem->shows_progress)
        printf("halo: %d x %d cells in %d x %d blocks\n", problem->size, problem->size, blocks[0],
               blocks[1]);
}

static void set_up_sides(struct solver *s)
{
    struct side *sides = s->sides;
    sides[NORTH] = (struct side){.edge = at(s, 1, 1), .ghost = at(s, 0, 1)};
    sides[SOUTH] = (struct side){.edge = at(s, s->rows, 1), .ghost = at(s, s->rows + 1, 1)};
    sides[WEST] = (struct side){.edge = at(s, 1, 1), .ghost = at(s, 1, 0)};
    sides[EAST] = (struct side){.edge = at(s, 1, s->columns), .ghost = at(s, 1, s->columns + 1)};
    MPI_Cart_shift(s->problem->comm, 0, 1, &sides[NORTH].neighbour, &sides[SOUTH].neighbour);
    MPI_Cart_shift(s->problem->comm, 1, 1, &sides[WEST].neighbour, &sides[EAST].neighbour);

    for (int which = 0; which < SIDES; which++) {
        struct side *side = &sides[which];
        bool is_row = which == NORTH || which == SOUTH;
        side->solver = s;
        side->length = is_row ? s->columns : s->rows;
        side->stride = is_row ? 1 : at(s, 1, 0);
        side->outbox = new_cells((size_t)side->length);
        side->inbox = new_cells((size_t)side->length);
    }
}

static FILE *open_checkpoint_file(const char *name, int rank)
{
    char path[PATH_MAX] = "a temporary file";
    if (name && snprintf(path, sizeof path, "%s.%d", name, rank) >= (int)sizeof path)
        die("the name of the checkpoint file is too long");
    FILE *file = name ? fopen(path, "w+b") : tmpfile();
    if (!file) {
        perror(path);
        die("cannot open the file for checkpoints");
    }
    return file;
}

static void set_up(struct solver *s, const struct problem *problem, const char *file_name)
{
    int blocks[2], periodic[2], place[2], size = problem->size;
    MPI_Cart_get(problem->comm, 2, blocks, periodic, place);
    if (size < blocks[0] || size < blocks[1])
        die("too few cells for this many ranks");

    *s = (struct solver){.problem = problem};
    s->first_row = size * place[0] / blocks[0];
    s->first_column = size * place[1] / blocks[1];
    s->rows = size * (place[0] + 1) / blocks[0] - s->first_row;
    s->columns = size * (place[1] + 1) / blocks[1] - s->first_column;
    s->count = at(s, s->rows + 2, 0);
    s->cells = new_cells(s->count);
    s->next = new_cells(s->count);
    for (int row = 1; row <= s->rows; row++)
        for (int column = 1; column <= s->columns; column++)
            s->cells[at(s, row, column)] = s->next[at(s, row, column)] = exact(s, row, column, 0);
    set_up_sides(s);

    s->file = open_checkpoint_file(file_name, problem->rank);
    for (int i = 0; i < CHECKPOINTS_IN_FLIGHT; i++)
        s->checkpoints[i] = (struct checkpoint){.solver = s, .cells = new_cells(s->count)};
}

static void tear_down(struct solver *s)
{
    for (int which = 0; which < SIDES; which++) {
        free(s->sides[which].outbox);
        free(s->sides[which].inbox);
    }
    for (int i = 0; i < CHECKPOINTS_IN_FLIGHT; i++)
        free(s->checkpoints[i].cells);
    fclose(s->file);
    free(s->cells);
    free(s->next);
}

/* Returns the seconds that it took. */
static double solve(struct solver *s, void (*step)(struct solver *))
{
    MPI_Barrier(s->problem->comm);
    double start = MPI_Wtime();
    while (s->step < s->problem->steps)
        step(s);
    MPI_Barrier(s->problem->comm);
    return MPI_Wtime() - start;
}

static const double *read_checkpoint(struct solver *s)
{
    double *cells = s->checkpoints[0].cells;
    if (fseek(s->file, 0, SEEK_SET) != 0 ||
        fread(cells, sizeof *cells, s->count, s->file) != s->count)
        die("cannot read the checkpoint back");
    return cells;
}

static bool same_bits(const void *a, const void *b, size_t doubles)
{
    return memcmp(a, b, doubles * sizeof(double)) == 0;
}

static void compare(struct solver *s, struct solver *twin)
{
    if (!same_bits(s->cells, twin->cells, s->count) || !same_bits(&s->residual, &twin->residual, 1))
        die("the result differs from plain MPI's");
    if (s->problem->steps_per_checkpoint &&
        !same_bits(read_checkpoint(s), read_checkpoint(twin), s->count))
        die("the checkpoint differs from plain MPI's");
}

static void verify(struct solver *s, struct solver *twin)
{
    compare(s, twin);
    for (int row = 1; row <= s->rows; row++)
        for (int column = 1; column <= s->columns; column++)
            if (!(fabs(s->cells[at(s, row, column)] - exact(s, row, column, s->step)) < 1e-9))
                die("the result differs from the exact solution");
}

static int argument(int argc, char **argv, int index, int least, int otherwise)
{
    if (index >= argc)
        return otherwise;
    char *end;
    long value = strtol(argv[index], &end, 10);
    if (argc > 5 || end == argv[index] || *end || value < least || value > 1000000)
        die("usage: halo [SIZE [STEPS [STEPS_PER_CHECKPOINT, or 0 for none [FILE]]]]");
    return (int)value;
}

int main(int argc, char **argv)
{
    int level, ranks;
    /* The writer never calls MPI, but a progress thread would. */
    int needed = getenv("MFUT_PROGRESS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, needed, &level);
    if (level < MPI_THREAD_FUNNELED)
        die("this MPI allows no threads");
    check(mfut_init(NULL));

    struct problem problem = {.size = argument(argc, argv, 1, 1, DEFAULT_SIZE),
                              .steps = argument(argc, argv, 2, 1, DEFAULT_STEPS),
                              .steps_per_checkpoint =
                                  argument(argc, argv, 3, 0, DEFAULT_STEPS_PER_CHECKPOINT),
                              .shows_progress = true};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    share_out(&problem);

    struct solver solver, twin;
    set_up(&solver, &problem, argc > 4 ? argv[4] : NULL);
    set_up(&twin, &problem, NULL);
    check(mfut_pool_create(1, &solver.writer));
    double seconds = solve(&solver, step_with_futures);
    check(mfut_pool_destroy(solver.writer));
    double twin_seconds = solve(&twin, step_with_plain_mpi);
    verify(&solver, &twin);
    tear_down(&solver);
    tear_down(&twin);

    MPI_Barrier(problem.comm);
    if (problem.rank == 0)
        printf("halo: %.3f s with futures, %.3f s with plain MPI\n"
               "halo: ok on %d rank%s: equal to plain MPI bit for bit\n",
               seconds, twin_seconds, ranks, ranks == 1 ? "" : "s");
    MPI_Comm_free(&problem.comm);
    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
