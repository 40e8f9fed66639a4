/* The futures that have not settled, as a graph of what waits for what.
 *
 * Other threads go on while it is taken and read, and it has no references. So it is only
 * approximate, and a future is referenced anew, and may be another by then, whenever it is looked
 * at. */
#ifndef MFUT_DIAGNOSTICS_SNAPSHOT_H
#define MFUT_DIAGNOSTICS_SNAPSHOT_H

#include "future/dispatch.h"

struct vertex {
    mfut_future *future;
    const char *kind;
    const char *cause; /* the kind at the end of its chain of single edges */
    size_t first_edge, edge_count;
    bool is_named, is_collection;
    bool is_awaited, is_reached; /* for finding the roots */
    bool is_shown;               /* the reader's */
};

union edge {
    const mfut_future *future; /* while the snapshot is being taken */
    struct vertex *vertex;
};

struct snapshot {
    struct vertex *vertices;
    union edge *edges; /* each vertex's, and then the roots */
    size_t vertex_count, vertex_capacity, edge_count, edge_capacity;
    /* Every vertex can be reached from a root. Nothing waits for one, unless it is in a cycle. */
    size_t first_root, root_count;
    bool failed;
};

/* False if there is no memory. It must be freed either way. */
bool mfi_snapshot_take(struct snapshot *snapshot);
void mfi_snapshot_free(struct snapshot *snapshot);

/* Or NULL. */
struct vertex *mfi_snapshot_find(const struct snapshot *snapshot, const mfut_future *f);

/* The next vertex of a chain, or NULL. */
static inline struct vertex *upstream_of(const struct snapshot *snapshot,
                                         const struct vertex *vertex)
{
    return !vertex->is_collection && vertex->edge_count ? snapshot->edges[vertex->first_edge].vertex
                                                        : NULL;
}

#endif
