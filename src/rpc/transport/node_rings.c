#include "rpc/transport/node_rings.h"

#include "base/clock.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { SEGMENT = sizeof(struct ring) + _Alignof(struct ring) };

/* The least of the ranks' answers. It yields, since they may be more than the node has cores. */
static int64_t least_of(int64_t answer, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = PMPI_Iallreduce(MPI_IN_PLACE, &answer, 1, MPI_INT64_T, MPI_MIN, comm, &request);
    for (int done = 0; error == MPI_SUCCESS && !done; sched_yield())
        error = PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return error == MPI_SUCCESS ? answer : 0;
}

/* MPI touches some of a window's memory itself, and needs more for its messages. So the rings may
 * take half of what is left. */
static bool seems_to_fit(int ranks)
{
    struct statvfs space;
    return statvfs("/dev/shm", &space) == 0 &&
           (space.f_blocks == 0 /* no limit */ ||
            (uint64_t)space.f_bavail * space.f_frsize / 2 >= (uint64_t)ranks * SEGMENT);
}

/* MPI reserves no pages for a window, so with /dev/shm full a store would raise SIGBUS. A system
 * call that fills them fails instead. */
static bool reserve_and_clear(struct ring *ring)
{
    int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    if (zeros < 0)
        return false;
    size_t filled = 0;
    for (ssize_t step = 1; step > 0 && filled<sizeof *ring; filled += step> 0 ? (size_t)step : 0)
        step = read(zeros, (char *)ring + filled, sizeof *ring - filled);
    close(zeros);
    return filled == sizeof *ring;
}

/* Every process maps the window at a page boundary, so all round up by the same amount. */
static bool find_members(struct node_rings *node, MPI_Comm comm, MPI_Comm members)
{
    MPI_Group whole = MPI_GROUP_NULL;
    MPI_Group part = MPI_GROUP_NULL;
    bool found = PMPI_Comm_group(comm, &whole) == MPI_SUCCESS &&
                 PMPI_Comm_group(members, &part) == MPI_SUCCESS;
    for (int i = 0; found && i < node->count; i++) {
        MPI_Aint size = 0;
        int unit = 0;
        char *base = NULL;
        found =
            PMPI_Group_translate_ranks(part, 1, &i, whole, &node->ranks[i]) == MPI_SUCCESS &&
            PMPI_Win_shared_query(node->window->handle, i, &size, &unit, &base) == MPI_SUCCESS &&
            size >= SEGMENT;
        if (found)
            node->rings[i] = (void *)(base + -(uintptr_t)base % _Alignof(struct ring));
    }
    if (whole != MPI_GROUP_NULL)
        PMPI_Group_free(&whole);
    if (part != MPI_GROUP_NULL)
        PMPI_Group_free(&part);
    return found;
}

static bool share(struct node_rings *node, MPI_Comm comm, MPI_Comm members)
{
    enum { NO_WINDOW, NO_RING, READY };
    int index = 0;
    void *base = NULL;
    PMPI_Comm_size(members, &node->count);
    PMPI_Comm_rank(members, &index);
    if (node->count < 2)
        return false;
    node->ranks = calloc((size_t)node->count, sizeof *node->ranks);
    node->rings = calloc((size_t)node->count, sizeof(struct ring *));
    struct window *window = malloc(sizeof *window);
    bool may_try = node->ranks && node->rings && window && seems_to_fit(node->count);
    int64_t made_at = least_of(may_try ? clock_now() : 0, members);
    if (!made_at || !may_try) {
        free(window);
        return false;
    }

    int64_t state = NO_WINDOW;
    window->made_at = made_at;
    node->window = window;
    if (PMPI_Win_allocate_shared(SEGMENT, 1, MPI_INFO_NULL, members, &base, &window->handle) ==
        MPI_SUCCESS) {
        PMPI_Win_set_errhandler(window->handle, MPI_ERRORS_RETURN);
        bool is_ready = find_members(node, comm, members) && reserve_and_clear(node->rings[index]);
        state = is_ready ? READY : NO_RING;
    }
    if (state == READY) /* pairs with the loads below: the rings are clear before anybody goes on */
        store_release(&node->rings[index]->head, 0);
    state = least_of(state, members);
    for (int i = 0; state == READY && i < node->count; i++)
        (void)load_acquire(&node->rings[i]->head);
    if (state == NO_RING)
        PMPI_Win_free(&window->handle);
    if (state == READY)
        mfi_window_remember(window);
    else
        free(window);
    return state == READY;
}

void mfi_node_rings_create(struct node_rings *node, MPI_Comm comm, bool wanted)
{
    MPI_Comm members = MPI_COMM_NULL;
    *node = (struct node_rings){0};
    if (PMPI_Comm_split_type(comm, wanted ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL,
                             &members) != MPI_SUCCESS ||
        members == MPI_COMM_NULL)
        return;
    if (!share(node, comm, members))
        mfi_node_rings_forget(node);
    PMPI_Comm_free(&members);
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

struct ring *mfi_node_ring_of(const struct node_rings *node, int rank)
{
    if (node->count == 0)
        return NULL;
    const int *found = bsearch(&rank, node->ranks, (size_t)node->count, sizeof rank, compare_ranks);
    return found ? node->rings[found - node->ranks] : NULL;
}

void mfi_node_rings_forget(struct node_rings *node)
{
    free(node->ranks);
    free(node->rings);
    *node = (struct node_rings){0};
}
