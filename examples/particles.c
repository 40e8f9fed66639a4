/* Particles move around a ring of cells, of which each rank owns a stretch. After each step those
 * that have left go to their new owners, who do not know whom to expect them from.
 *
 * usage: mpiexec -n RANKS particles */
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS_PER_RANK = 100, PARTICLES_PER_RANK = 500, STEPS = 40, BAD_MESSAGE = 1 };

struct particle {
    long id, cell;
};

struct particles {
    struct particle *items; /* with room for all there are */
    size_t count;
};

static int rank, ranks;

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "particles: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

/* Most are slow, and a few jump over whole ranks. */
static long speed_of(long id)
{
    return id % 97 == 0 ? 5 * id : id % 7;
}

static long cell_after(long id, long steps)
{
    return (id / PARTICLES_PER_RANK * CELLS_PER_RANK + id % CELLS_PER_RANK + steps * speed_of(id)) %
           ((long)ranks * CELLS_PER_RANK);
}

static int owner_of(const struct particle *particle)
{
    return (int)(particle->cell / CELLS_PER_RANK);
}

static int by_owner(const void *a, const void *b)
{
    return owner_of(a) - owner_of(b);
}

static int take_in(const void *data, size_t size, int source, void *arg)
{
    struct particles *mine = arg;
    (void)source;
    if (size % sizeof(struct particle) != 0)
        return BAD_MESSAGE;
    memcpy(mine->items + mine->count, data, size);
    mine->count += size / sizeof(struct particle);
    return MFUT_SUCCESS;
}

static void step(struct particles *mine, struct particles *leaving, mfut_outgoing messages[])
{
    size_t staying = 0;
    leaving->count = 0;
    for (size_t i = 0; i < mine->count; i++) {
        struct particle particle = mine->items[i];
        particle.cell = (particle.cell + speed_of(particle.id)) % ((long)ranks * CELLS_PER_RANK);
        if (owner_of(&particle) == rank)
            mine->items[staying++] = particle;
        else
            leaving->items[leaving->count++] = particle;
    }
    mine->count = staying;

    size_t count = 0;
    qsort(leaving->items, leaving->count, sizeof *leaving->items, by_owner);
    for (const struct particle *p = leaving->items; p < leaving->items + leaving->count; p++) {
        if (count == 0 || messages[count - 1].rank != owner_of(p))
            messages[count++] = (mfut_outgoing){owner_of(p), p, 0};
        messages[count - 1].size += sizeof *p;
    }
    mfut_future *moved;
    check(mfut_exchange(messages, count, MPI_COMM_WORLD, take_in, mine, &moved));
    check(mfut_wait(moved));
    mfut_release(moved);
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
    const long all = (long)ranks * PARTICLES_PER_RANK;
    struct particles mine = {calloc((size_t)all, sizeof(struct particle)), 0};
    struct particles leaving = {calloc((size_t)all, sizeof(struct particle)), 0};
    mfut_outgoing *messages = calloc((size_t)ranks, sizeof *messages);
    if (!mine.items || !leaving.items || !messages)
        die("out of memory");
    for (long id = (long)rank * PARTICLES_PER_RANK; mine.count < PARTICLES_PER_RANK; id++)
        mine.items[mine.count++] = (struct particle){id, cell_after(id, 0)};

    for (int s = 0; s < STEPS; s++)
        step(&mine, &leaving, messages);

    size_t expected = 0;
    for (long id = 0; id < all; id++)
        expected += cell_after(id, STEPS) / CELLS_PER_RANK == rank;
    for (const struct particle *p = mine.items; p < mine.items + mine.count; p++)
        if (p->cell != cell_after(p->id, STEPS) || owner_of(p) != rank)
            die("a particle is in the wrong place");
    if (mine.count != expected)
        die("a particle was lost or doubled");
    free(mine.items);
    free(leaving.items);
    free(messages);
    if (rank == 0)
        printf("particles: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return 0;
}
