#include "rpc/transport/mpi_bulk.h"

#include <stdlib.h>

/* MPI may copy a whole piece as soon as its receive is posted, and small calls wait meanwhile. So a
 * receiver takes few in a poll. A sender posts many, which then go without its making progress. */
enum { PIECES_AT_ONCE = 32, PIECES_RECEIVED_AT_ONCE = 2, TRANSFERS_POLLED = 8 };

struct pieces {
    struct node node;
    struct transfer *transfer;
    void *scratch; /* for those that are thrown away */
    size_t count, posted, finished;
    MPI_Request requests[PIECES_AT_ONCE]; /* a ring */
};

static struct pieces *pieces_at(struct node *node)
{
    return container_of(node, struct pieces, node);
}

/* Sends are synchronous, so a tag that no send to this rank has is free at both ends. */
static unsigned next_tag(struct mpi_bulk *bulk, int rank)
{
    for (;;) {
        struct node *node = bulk->under_way.first;
        bulk->last_tag = bulk->last_tag % LAST_TAG + 1;
        for (; node; node = list_next(&bulk->under_way, node)) {
            const struct transfer *other = pieces_at(node)->transfer;
            if (other->tag == bulk->last_tag && other->sends && other->rank == rank)
                break;
        }
        if (!node)
            return bulk->last_tag;
    }
}

BEGIN_HANDING_ON_MEMORY
static bool post_piece(struct mpi_bulk *bulk, struct pieces *pieces)
{
    const struct transfer *transfer = pieces->transfer;
    size_t offset = pieces->posted * PIECE;
    int size = (int)(transfer->size - offset < PIECE ? transfer->size - offset : PIECE);
    bool discards = !transfer->data;
    if (discards && !pieces->scratch && !(pieces->scratch = malloc((size_t)size)))
        return false;
    void *data = discards ? pieces->scratch : (char *)transfer->data + offset;
    MPI_Request *request = &pieces->requests[pieces->posted % PIECES_AT_ONCE];
    int tag = (int)transfer->tag;
    int error = transfer->sends
                    ? PMPI_Issend(data, size, MPI_BYTE, transfer->rank, tag, bulk->comm, request)
                    : PMPI_Irecv(data, size, MPI_BYTE, transfer->rank, tag, bulk->comm, request);
    pieces->posted += error == MPI_SUCCESS;
    bulk->network->retries += error != MPI_SUCCESS && transfer->sends;
    return error == MPI_SUCCESS;
}

/* A piece that cannot be posted now is tried again at the next poll. */
static void post_pieces(struct mpi_bulk *bulk, struct pieces *pieces)
{
    const struct transfer *transfer = pieces->transfer;
    size_t most = transfer->sends ? PIECES_AT_ONCE : transfer->data ? PIECES_RECEIVED_AT_ONCE : 1;
    while (pieces->posted < pieces->count && pieces->posted - pieces->finished < most &&
           post_piece(bulk, pieces))
        continue;
}

bool mfi_bulk_start(struct mpi_bulk *bulk, struct transfer *transfer)
{
    struct pieces *pieces = malloc(sizeof *pieces);
    if (!pieces)
        return false;
    if (transfer->sends)
        transfer->tag = next_tag(bulk, transfer->rank);
    transfer->failed = transfer->tag == 0 || transfer->tag > LAST_TAG;
    *pieces = (struct pieces){.transfer = transfer,
                              .count = transfer->failed ? 0 : (transfer->size + PIECE - 1) / PIECE};
    post_pieces(bulk, pieces);
    list_append(&bulk->under_way, &pieces->node);
    bulk->network->needs_progress = true;
    return true;
}
END_HANDING_ON_MEMORY

static bool test_pieces(struct pieces *pieces)
{
    size_t before = pieces->finished;
    for (; pieces->finished < pieces->posted; pieces->finished++) {
        int done = 0;
        int error = PMPI_Test(&pieces->requests[pieces->finished % PIECES_AT_ONCE], &done,
                              MPI_STATUS_IGNORE);
        if (error == MPI_SUCCESS && !done)
            break;
        pieces->transfer->failed |= error != MPI_SUCCESS;
    }
    return pieces->finished != before;
}

static void finish(struct mpi_bulk *bulk, struct pieces *pieces)
{
    list_append(&bulk->network->finished, &pieces->transfer->node);
    if (!pieces->transfer->abandoned)
        free(pieces->scratch);
    free(pieces);
}

bool mfi_bulk_progress(struct mpi_bulk *bulk)
{
    bool active = false;
    const struct node *last = bulk->under_way.first ? bulk->under_way.first->previous : NULL;
    for (int polled = 0; last && bulk->under_way.first && polled < TRANSFERS_POLLED; polled++) {
        struct node *node = bulk->under_way.first;
        struct pieces *pieces = pieces_at(node);
        list_remove(&bulk->under_way, node);
        if (node == last)
            last = NULL;
        active |= test_pieces(pieces);
        if (pieces->finished == pieces->count) {
            finish(bulk, pieces);
            active = true;
        } else {
            post_pieces(bulk, pieces);
            list_append(&bulk->under_way, node);
        }
    }
    return active;
}

/* Transfers are left only without a shutdown. The peer may be gone by then, so what cannot be
 * cancelled is not waited for. */
void mfi_bulk_close(struct mpi_bulk *bulk)
{
    for (struct node *node; (node = list_pop(&bulk->under_way));) {
        struct pieces *pieces = pieces_at(node);
        struct transfer *transfer = pieces->transfer;
        for (size_t i = pieces->finished; !transfer->sends && i < pieces->posted; i++)
            PMPI_Cancel(&pieces->requests[i % PIECES_AT_ONCE]);
        test_pieces(pieces);
        for (size_t i = pieces->finished; i < pieces->posted; i++)
            PMPI_Request_free(&pieces->requests[i % PIECES_AT_ONCE]);
        transfer->abandoned = pieces->finished < pieces->posted;
        transfer->failed = true;
        finish(bulk, pieces);
    }
}
