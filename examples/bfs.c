/* Breadth-first search of a Kronecker graph, with Graph500's parameters. Each level is a phase of
 * posts, one for each edge that leaves the frontier for another rank.
 *
 * usage: mpiexec -n RANKS bfs [SCALE], for 2 to the power of SCALE vertices */
#include <mfut/rpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EDGES_PER_VERTEX = 16, UNREACHED = -1, BAD_TREE = 1 };

struct edge {
    uint32_t from, to;
};

/* What a vertex tells its neighbours when the result is checked. */
struct claim {
    struct edge edge;
    int level;
};

static uint32_t rank, ranks;
static bool has_progress_thread; /* which would run `visit` beside the search */
static mfut_rpc *rpc;
static mfut_rpc_mailbox *degrees, *edges, *visits, *claims;

/* Vertex v belongs to rank v % ranks, which has it at index v / ranks of these. */
static uint32_t vertices;
static size_t *first_edge; /* into `neighbours`, with one more at the end */
static uint32_t *neighbours;
static int *parents, *levels;
static bool *parent_has_spoken;

/* The vertices that have been reached, in that order. */
static uint32_t *reached;
static size_t reached_count;

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "bfs: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void end_phase(void)
{
    mfut_future *fence;
    check(mfut_rpc_fence(rpc, &fence));
    check(mfut_wait(fence));
    mfut_release(fence);
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

/* Making the graph */

/* Spreads the vertices that have many edges over the ranks. The one with the most stays 0. */
static uint32_t scatter(uint32_t vertex, int scale)
{
    vertex = vertex * 0x9e3779b1U & ((1U << scale) - 1);
    return vertex ^ vertex >> (scale + 1) / 2;
}

/* Each bit of the two ends picks a quadrant, with chances of 57, 19, 19 and 5 in 100. */
static struct edge edge_numbered(uint64_t number, int scale)
{
    struct edge edge = {0, 0};
    uint64_t state = number * 0x9e3779b97f4a7c15U;
    for (int bit = 0; bit < scale; bit++) {
        state = (state ^ state >> 29) * 6364136223846793005U + 1442695040888963407U;
        uint64_t chance = (state >> 32) * 100 >> 32;
        edge.from = edge.from << 1 | (chance >= 76);
        edge.to = edge.to << 1 | ((chance >= 57 && chance < 76) || chance >= 95);
    }
    return (struct edge){scatter(edge.from, scale), scatter(edge.to, scale)};
}

static int count_edge(const void *item, size_t size, int source, void *arg)
{
    (void)size, (void)source, (void)arg;
    first_edge[((const struct edge *)item)->from / ranks]++;
    return MFUT_SUCCESS;
}

static int store_edge(const void *item, size_t size, int source, void *arg)
{
    (void)size, (void)source, (void)arg;
    const struct edge *edge = item;
    neighbours[--first_edge[edge->from / ranks]] = edge->to;
    return MFUT_SUCCESS;
}

static void post_own_edges(mfut_rpc_mailbox *mailbox, int scale)
{
    for (uint64_t number = rank; number < (uint64_t)EDGES_PER_VERTEX << scale; number += ranks) {
        struct edge edge = edge_numbered(number, scale), back = {edge.to, edge.from};
        check(mfut_rpc_post(mailbox, (int)(edge.from % ranks), &edge, sizeof edge));
        check(mfut_rpc_post(mailbox, (int)(back.from % ranks), &back, sizeof back));
    }
    end_phase();
}

static void make_graph(int scale)
{
    post_own_edges(degrees, scale);
    for (uint32_t i = 1; i <= vertices; i++)
        first_edge[i] += first_edge[i - 1];
    neighbours = allocate(first_edge[vertices], sizeof *neighbours);
    post_own_edges(edges, scale);
}

/* The search */

static void reach(struct edge edge)
{
    if (parents[edge.to / ranks] != UNREACHED)
        return;
    parents[edge.to / ranks] = (int)edge.from;
    reached[reached_count++] = edge.to / ranks;
}

static void begin_search(void)
{
    memset(parents, UNREACHED, vertices * sizeof *parents);
    memset(levels, UNREACHED, vertices * sizeof *levels);
    reached_count = 0;
    if (rank == 0)
        reach((struct edge){0, 0});
}

static bool any_rank_has(size_t frontier)
{
    int any = frontier > 0;
    MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return any;
}

static int visit(const void *item, size_t size, int source, void *arg)
{
    (void)size, (void)source, (void)arg;
    reach(*(const struct edge *)item);
    return MFUT_SUCCESS;
}

static void follow(struct edge edge)
{
    if (edge.to % ranks == rank && !has_progress_thread)
        reach(edge);
    else
        check(mfut_rpc_post(visits, (int)(edge.to % ranks), &edge, sizeof edge));
}

static void search(void)
{
    begin_search();
    size_t next = 0;
    for (int level = 0; any_rank_has(reached_count - next); level++) {
        for (size_t end = reached_count; next < end; next++) {
            uint32_t i = reached[next];
            levels[i] = level;
            for (size_t e = first_edge[i]; e < first_edge[i + 1]; e++)
                follow((struct edge){i * ranks + rank, neighbours[e]});
        }
        end_phase();
    }
}

/* The check: no edge skips a level, and each vertex has an edge to its parent, one level up. */

static int check_claim(const void *item, size_t size, int source, void *arg)
{
    (void)size, (void)source, (void)arg;
    const struct claim *claim = item;
    uint32_t i = claim->edge.to / ranks;
    parent_has_spoken[i] |= parents[i] == (int)claim->edge.from && levels[i] == claim->level + 1;
    return levels[i] != UNREACHED && levels[i] <= claim->level + 1 ? MFUT_SUCCESS : BAD_TREE;
}

static void check_tree(void)
{
    memset(parent_has_spoken, false, vertices * sizeof *parent_has_spoken);
    for (uint32_t i = 0; i < vertices; i++)
        for (size_t e = first_edge[i]; levels[i] != UNREACHED && e < first_edge[i + 1]; e++) {
            struct claim claim = {{i * ranks + rank, neighbours[e]}, levels[i]};
            check(mfut_rpc_post(claims, (int)(neighbours[e] % ranks), &claim, sizeof claim));
        }
    end_phase();
    for (uint32_t i = 0; i < vertices; i++)
        if (rank + i == 0 ? levels[i] != 0 : levels[i] != UNREACHED && !parent_has_spoken[i])
            die("a vertex has a wrong parent");
}

static void start(int scale)
{
    MPI_Comm_rank(MPI_COMM_WORLD, (int *)&rank);
    MPI_Comm_size(MPI_COMM_WORLD, (int *)&ranks);
    has_progress_thread = mfut_driven_by() & MFUT_DRIVEN_BY_THREAD;
    vertices = ((1U << scale) + ranks - 1) / ranks;
    first_edge = allocate(vertices, sizeof *first_edge);
    parents = allocate(vertices, sizeof *parents);
    levels = allocate(vertices, sizeof *levels);
    parent_has_spoken = allocate(vertices, sizeof *parent_has_spoken);
    reached = allocate(vertices, sizeof *reached);

    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_open_mailbox(rpc, "degrees", count_edge, NULL, &degrees));
    check(mfut_rpc_open_mailbox(rpc, "edges", store_edge, NULL, &edges));
    check(mfut_rpc_open_mailbox(rpc, "visits", visit, NULL, &visits));
    check(mfut_rpc_open_mailbox(rpc, "claims", check_claim, NULL, &claims));
    check(mfut_rpc_start(rpc));
    make_graph(scale);
}

static void stop(void)
{
    check(mfut_rpc_shutdown(rpc));
    free(first_edge);
    free(neighbours);
    free(parents);
    free(levels);
    free(parent_has_spoken);
    free(reached);
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    check(mfut_init(NULL));
    char *end = "";
    long scale = argc > 1 ? strtol(argv[1], &end, 10) : 16;
    if (*end || scale < 1 || scale > 30)
        die("give a scale from 1 to 30");
    start((int)scale);
    search();
    check_tree();

    unsigned long total = reached_count;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
    stop();
    if (rank == 0)
        printf("bfs: ok on %u rank%s: reached %lu of %lu vertices\n", ranks, ranks == 1 ? "" : "s",
               total, 1UL << scale);
    MPI_Finalize();
    return 0;
}
