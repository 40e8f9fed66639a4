/* A transfer goes in pieces. That keeps counts within an int, and lets a receiver that has no room
 * for the whole take the pieces one by one and throw them away. */
#include "rpc/mpi_transport.h"

#include <stdlib.h>

/* GCC's analyzer loses track of the scratch buffer of a flow that it reached through the list. */
#if defined(__GNUC__) && __GNUC__ >= 10
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

/* MPI may copy a whole piece as soon as its receive is posted, and small calls wait meanwhile. So a
 * receiver takes few in a poll. A sender posts many, which then go without its making progress. */
enum { PIECES_AT_ONCE = 32, PIECES_RECEIVED_AT_ONCE = 2, FLOWS_POLLED = 8 };

struct flow {
    TAILQ_ENTRY(flow) link;
    struct transfer *transfer;
    bool sends, failed;
    void *scratch; /* for pieces that are thrown away */
    size_t pieces, posted, finished;
    MPI_Request requests[PIECES_AT_ONCE]; /* a ring */
};

static bool post_piece(struct mpi_transport *transport, struct flow *flow)
{
    const struct transfer *transfer = flow->transfer;
    size_t offset = flow->posted * PIECE;
    int size = (int)(transfer->size - offset < PIECE ? transfer->size - offset : PIECE);
    bool discards = !transfer->data;
    if (discards && !flow->scratch && !(flow->scratch = malloc((size_t)size)))
        return false;
    void *data = discards ? flow->scratch : (char *)transfer->data + offset;
    MPI_Request *request = &flow->requests[flow->posted % PIECES_AT_ONCE];
    int tag = (int)transfer->tag;
    int error =
        flow->sends
            ? PMPI_Isend(data, size, MPI_BYTE, transfer->rank, tag, transport->comm, request)
            : PMPI_Irecv(data, size, MPI_BYTE, transfer->rank, tag, transport->comm, request);
    flow->posted += error == MPI_SUCCESS;
    return error == MPI_SUCCESS;
}

/* A piece that cannot be posted now is tried again at the next poll. */
static void post_pieces(struct mpi_transport *transport, struct flow *flow)
{
    size_t most = flow->sends ? PIECES_AT_ONCE : flow->transfer->data ? PIECES_RECEIVED_AT_ONCE : 1;
    while (flow->posted < flow->pieces && flow->posted - flow->finished < most &&
           post_piece(transport, flow))
        continue;
}

bool mfi_flow_start(struct mpi_transport *transport, struct transfer *transfer, bool sends)
{
    struct flow *flow = malloc(sizeof *flow);
    if (!flow)
        return false;
    *flow = (struct flow){
        .transfer = transfer, .sends = sends, .pieces = (transfer->size + PIECE - 1) / PIECE};
    if (transfer->tag == PACKET_TAG || transfer->tag > LAST_TAG) {
        flow->failed = true;
        flow->pieces = 0;
    }
    post_pieces(transport, flow);
    if (sends && flow->posted == 0) {
        free(flow);
        return false;
    }
    TAILQ_INSERT_TAIL(&transport->flows, flow, link);
    return true;
}

static bool test_pieces(struct flow *flow)
{
    size_t before = flow->finished;
    for (; flow->finished < flow->posted; flow->finished++) {
        int done = 0;
        int error =
            PMPI_Test(&flow->requests[flow->finished % PIECES_AT_ONCE], &done, MPI_STATUS_IGNORE);
        if (error == MPI_SUCCESS && !done)
            break;
        flow->failed |= error != MPI_SUCCESS;
    }
    return flow->finished != before;
}

static void end_flow(struct flow *flow)
{
    struct transfer *transfer = flow->transfer;
    bool succeeded = !flow->failed;
    if (!transfer->abandoned)
        free(flow->scratch);
    free(flow);
    transfer->done(transfer, succeeded);
}

bool mfi_flows_poll(struct mpi_transport *transport)
{
    bool active = false;
    const struct flow *last = TAILQ_LAST(&transport->flows, flows);
    for (int polled = 0; last && polled < FLOWS_POLLED; polled++) {
        struct flow *flow = TAILQ_FIRST(&transport->flows);
        if (flow == last)
            last = NULL;
        TAILQ_REMOVE(&transport->flows, flow, link);
        active |= test_pieces(flow);
        if (flow->finished == flow->pieces) {
            end_flow(flow);
            active = true;
        } else {
            post_pieces(transport, flow);
            TAILQ_INSERT_TAIL(&transport->flows, flow, link);
        }
    }
    return active;
}

/* Flows are left only when mfut is finalized without a shutdown. The peer may be gone by then, so
 * what cannot be cancelled is not waited for. */
void mfi_flows_close(struct mpi_transport *transport)
{
    for (struct flow *flow = TAILQ_FIRST(&transport->flows), *next; flow; flow = next) {
        next = TAILQ_NEXT(flow, link);
        for (size_t i = flow->finished; !flow->sends && i < flow->posted; i++)
            PMPI_Cancel(&flow->requests[i % PIECES_AT_ONCE]);
        test_pieces(flow);
        for (size_t i = flow->finished; i < flow->posted; i++)
            PMPI_Request_free(&flow->requests[i % PIECES_AT_ONCE]);
        flow->transfer->abandoned = flow->finished < flow->posted;
        flow->failed = true;
        end_flow(flow);
    }
    TAILQ_INIT(&transport->flows);
}
