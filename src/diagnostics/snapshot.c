#include "diagnostics/snapshot.h"

#include "diagnostics/debug_info.h"
#include "diagnostics/describe.h"
#include "future/walk.h"

/* Gives the array with room for one more item, or as it was if the snapshot has failed. */
static void *with_room(struct snapshot *snapshot, void *items, size_t count, size_t *capacity,
                       size_t size)
{
    if (snapshot->failed || count < *capacity)
        return items;
    size_t wanted = count ? 2 * count : 64;
    void *larger = heap_alloc_array(0, wanted, size);
    snapshot->failed = !larger;
    if (!larger)
        return items;
    if (items)
        memcpy(larger, items, count * size);
    free(items);
    *capacity = wanted;
    return larger;
}

static void add_edge(struct snapshot *snapshot, union edge edge)
{
    snapshot->edges = with_room(snapshot, snapshot->edges, snapshot->edge_count,
                                &snapshot->edge_capacity, sizeof edge);
    if (!snapshot->failed)
        snapshot->edges[snapshot->edge_count++] = edge;
}

static void add_vertex(mfut_future *f, void *arg)
{
    struct snapshot *snapshot = arg;
    spin_lock(&f->lock);
    enum state state = load_relaxed(&f->state);
    const mfut_future *upstream = state < STATE_ENDED ? f->upstream : NULL;
    struct producer *producer = state < STATE_ENDED ? f->producer : NULL;
    spin_unlock(&f->lock);
    if (state == STATE_SETTLED)
        return;

    struct description description;
    char name[1];
    mfi_describe(f, &description);
    struct vertex vertex = {.future = f,
                            .kind = description.kind,
                            .first_edge = snapshot->edge_count,
                            .is_named = mfi_copy_name(f, name, sizeof name),
                            .is_collection = producer && producer->type->inputs};
    size_t count = 0;
    mfut_future *const *inputs =
        vertex.is_collection ? producer->type->inputs(producer, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        add_edge(snapshot, (union edge){.future = inputs[i]});
    if (upstream)
        add_edge(snapshot, (union edge){.future = upstream});
    vertex.edge_count = snapshot->edge_count - vertex.first_edge;
    snapshot->vertices = with_room(snapshot, snapshot->vertices, snapshot->vertex_count,
                                   &snapshot->vertex_capacity, sizeof vertex);
    if (!snapshot->failed)
        snapshot->vertices[snapshot->vertex_count++] = vertex;
}

static int by_address(const void *a, const void *b)
{
    uintptr_t x = (uintptr_t)((const struct vertex *)a)->future;
    uintptr_t y = (uintptr_t)((const struct vertex *)b)->future;
    return (x > y) - (x < y);
}

struct vertex *mfi_snapshot_find(const struct snapshot *snapshot, const mfut_future *f)
{
    struct vertex key = {.future = (mfut_future *)(uintptr_t)f};
    return snapshot->vertices
               ? bsearch(&key, snapshot->vertices, snapshot->vertex_count, sizeof key, by_address)
               : NULL;
}

/* Edges to futures that have settled are dropped. */
static void resolve_edges(struct snapshot *snapshot, struct vertex *vertex)
{
    size_t kept = 0;
    for (size_t i = 0; i < vertex->edge_count; i++) {
        union edge *edges = &snapshot->edges[vertex->first_edge];
        struct vertex *found = mfi_snapshot_find(snapshot, edges[i].future);
        if (found) {
            found->is_awaited = true;
            edges[kept++].vertex = found;
        }
    }
    vertex->edge_count = kept;
}

/* The first walk marks the chain, so that it stops in a cycle. The second replaces the marks. */
static void find_cause(const struct snapshot *snapshot, struct vertex *first)
{
    static const char walked[] = "";
    struct vertex *last = first;
    for (; !last->cause && upstream_of(snapshot, last); last = upstream_of(snapshot, last))
        last->cause = walked;
    if (!last->cause)
        last->cause = last->kind;
    const char *cause = last->cause == walked ? "cycle" : last->cause;
    for (; first && first->cause == walked; first = upstream_of(snapshot, first))
        first->cause = cause;
}

/* `stack` has room for every vertex. */
static void add_root(struct snapshot *snapshot, struct vertex *root, struct vertex **stack)
{
    size_t depth = 0;
    add_edge(snapshot, (union edge){.vertex = root});
    root->is_reached = true;
    stack[depth++] = root;
    while (depth > 0) {
        const struct vertex *vertex = stack[--depth];
        for (size_t i = 0; i < vertex->edge_count; i++) {
            struct vertex *next = snapshot->edges[vertex->first_edge + i].vertex;
            if (!next->is_reached)
                stack[depth++] = next;
            next->is_reached = true;
        }
    }
}

static void find_roots(struct snapshot *snapshot)
{
    struct vertex *vertices = snapshot->vertices;
    struct vertex **stack = heap_alloc_array(0, snapshot->vertex_count, sizeof(struct vertex *));
    snapshot->failed = !stack;
    snapshot->first_root = snapshot->edge_count;
    for (size_t i = 0; stack && i < snapshot->vertex_count; i++)
        if (!vertices[i].is_awaited)
            add_root(snapshot, &vertices[i], stack);
    for (size_t i = 0; stack && i < snapshot->vertex_count; i++)
        if (!vertices[i].is_reached)
            add_root(snapshot, &vertices[i], stack);
    snapshot->root_count = snapshot->edge_count - snapshot->first_root;
    free(stack);
}

bool mfi_snapshot_take(struct snapshot *snapshot)
{
    *snapshot = (struct snapshot){0};
    if (!mfi_any_future_unsettled()) /* a lock taken before mfut_init would prevent the bias */
        return true;
    mfi_future_visit_all(add_vertex, snapshot);
    if (snapshot->failed || snapshot->vertex_count == 0)
        return !snapshot->failed;
    qsort(snapshot->vertices, snapshot->vertex_count, sizeof *snapshot->vertices, by_address);
    for (size_t i = 0; i < snapshot->vertex_count; i++)
        resolve_edges(snapshot, &snapshot->vertices[i]);
    for (size_t i = 0; i < snapshot->vertex_count; i++)
        find_cause(snapshot, &snapshot->vertices[i]);
    find_roots(snapshot);
    return !snapshot->failed;
}

void mfi_snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->vertices);
    free(snapshot->edges);
}
