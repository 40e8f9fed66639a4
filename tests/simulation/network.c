/* Memory here comes from reallocarray, which the test of allocation failures leaves alone. */
#include "network.h"

#include <math.h>
#include <stdio.h>

enum { REFUSALS_WITHOUT_PAUSE = 3, MOST_STEPS = 100000 };

/* The two ends of a transfer. Each is NULL before it has begun and after it has ended. */
struct flow {
    LIST_ENTRY(flow) link;
    int from, to;
    unsigned tag;
    struct transfer *sender, *receiver;
    bool matched, moved, succeeded;
};

static struct host {
    struct transport transport;
    int rank;
    STAILQ_HEAD(, event) inbox;
    struct census own, sum;
    bool has_sum;
    unsigned last_tag;
    unsigned char refusals[MOST_RANKS]; /* in a row, of sends to each rank */
} nodes[MOST_RANKS];

struct network network;
static size_t flight_capacity;
static LIST_HEAD(, flow) flows;
static struct census census;
static int ranks_counted;
static uint64_t random_state;
static char problem[256];
static bool has_problem;

void note_problem(const char *what, const char *condition)
{
    if (!has_problem)
        snprintf(problem, sizeof problem, "%s (expected %s)", what, condition);
    has_problem = true;
}

const char *take_problem(void)
{
    bool had = has_problem;
    has_problem = false;
    return had ? problem : NULL;
}

void seed_draws(uint64_t seed)
{
    random_state = seed;
}

/* SplitMix64, whose streams are unrelated even for seeds in a row. */
size_t draw(size_t bound)
{
    uint64_t mixed = random_state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (size_t)((mixed >> 32) * bound >> 32);
}

bool chance(unsigned percent)
{
    return percent && draw(100) < percent;
}

static void *resize(void *memory, size_t size)
{
    memory = reallocarray(memory, 1, size);
    if (!memory)
        abort();
    return memory;
}

static struct event *launch(enum event_kind kind, int from, int to, size_t size)
{
    if (network.in_flight == flight_capacity) {
        flight_capacity = 2 * flight_capacity + 64;
        network.flight = resize(network.flight, flight_capacity * sizeof(struct event *));
    }
    struct event *event = resize(NULL, sizeof *event + size);
    *event = (struct event){.kind = kind, .from = from, .to = to, .size = size};
    return network.flight[network.in_flight++] = event;
}

void inject(int from, int to, const void *bytes, size_t size)
{
    struct event *event = launch(EVENT_FRAMES, from, to, size);
    size_t used = 0;
    memcpy(event->bytes, bytes, size);
    mfi_wire_decode(bytes, size, (uint32_t)network.ranks, &event->frame, &used);
    nodes[from].own.sent++;
}

void repeat_event(size_t index)
{
    const struct event *event = network.flight[index];
    inject(event->from, event->to, event->bytes, event->size);
    network.notes_repeated++;
}

static struct host *node_of(struct transport *transport)
{
    return container_of(transport, struct host, transport);
}

static enum sending try_sending(struct host *node, int rank)
{
    if (chance(network.weather.busy))
        return SEND_BUSY;
    if (network.weather.down ||
        (node->refusals[rank] < REFUSALS_WITHOUT_PAUSE && chance(network.weather.refused))) {
        node->refusals[rank]++;
        network.sends_refused++;
        return SEND_FAILED;
    }
    node->refusals[rank] = 0;
    return SENT;
}

static void send_frames(int from, int to, const struct packet *packet)
{
    for (size_t at = 0, used = 0; at < packet->size; at += used) {
        struct frame frame = {0};
        enum decoding decoding = mfi_wire_decode(packet->bytes + at, packet->size - at,
                                                 (uint32_t)network.ranks, &frame, &used);
        expect(decoding == DECODED, "a rank sent a malformed frame");
        inject(from, to, packet->bytes + at, used);
        while (frame.kind == FRAME_NOTE && chance(network.weather.repeated))
            repeat_event(network.in_flight - 1);
    }
}

static enum sending send_packet(struct transport *transport, int rank, struct packet *packet)
{
    struct host *node = node_of(transport);
    enum sending sending = try_sending(node, rank);
    if (sending != SENT)
        return sending;
    if (chance(network.weather.whole))
        inject(node->rank, rank, packet->bytes, packet->size);
    else
        send_frames(node->rank, rank, packet);
    mfi_rpc_recycle(transport->endpoint, packet);
    return SENT;
}

static struct flow *new_flow(int from, int to, unsigned tag)
{
    struct flow *flow = resize(NULL, sizeof *flow);
    *flow = (struct flow){.from = from, .to = to, .tag = tag};
    LIST_INSERT_HEAD(&flows, flow, link);
    return flow;
}

static enum sending send_bytes(struct transport *transport, struct transfer *transfer)
{
    struct host *node = node_of(transport);
    enum sending sending = try_sending(node, transfer->rank);
    if (sending == SENT) {
        transfer->tag = ++node->last_tag;
        new_flow(node->rank, transfer->rank, transfer->tag)->sender = transfer;
    }
    return sending;
}

/* One that nobody sends fails. */
static bool receive_bytes(struct transport *transport, struct transfer *transfer)
{
    int rank = node_of(transport)->rank;
    if (chance(network.weather.busy))
        return false;
    struct flow *flow = LIST_FIRST(&flows);
    while (flow && (flow->matched || flow->from != transfer->rank || flow->to != rank ||
                    flow->tag != transfer->tag))
        flow = LIST_NEXT(flow, link);
    if (flow)
        launch(EVENT_BYTES_SENT, rank, flow->from, 0)->flow = flow;
    else
        flow = new_flow(transfer->rank, rank, transfer->tag);
    launch(EVENT_BYTES_RECEIVED, flow->from, rank, 0)->flow = flow;
    flow->receiver = transfer;
    flow->matched = true;
    return true;
}

static void end_transfer(struct transfer **end, bool succeeded)
{
    struct transfer *transfer = *end;
    *end = NULL;
    if (transfer)
        transfer->done(transfer, succeeded);
}

/* The bytes move as late as they can, so that a sender that lets go of them too soon is caught. */
static void finish_flow(struct flow *flow, struct transfer **end)
{
    if (!flow->moved) {
        flow->succeeded = flow->sender && flow->receiver && !network.weather.cut_transfers &&
                          flow->sender->size == flow->receiver->size;
        if (flow->succeeded && flow->receiver->data)
            memcpy(flow->receiver->data, flow->sender->data, flow->sender->size);
    }
    flow->moved = true;
    end_transfer(end, flow->succeeded);
}

/* False if some of it is to be offered again. */
static bool take_in(struct host *node, struct event *event)
{
    if (event->kind == EVENT_FRAMES) {
        event->taken += mfi_rpc_receive(node->transport.endpoint, event->from,
                                        event->bytes + event->taken, event->size - event->taken);
        node->own.received += event->taken == event->size;
    } else if (event->kind == EVENT_CENSUS) {
        node->sum = event->sum;
        node->has_sum = true;
    } else {
        struct flow *flow = event->flow;
        finish_flow(flow, event->kind == EVENT_BYTES_SENT ? &flow->sender : &flow->receiver);
    }
    return event->taken == event->size;
}

static bool poll_node(struct transport *transport)
{
    struct host *node = node_of(transport);
    bool active = false;
    for (struct event *event; (event = STAILQ_FIRST(&node->inbox)) && take_in(node, event);) {
        STAILQ_REMOVE_HEAD(&node->inbox, link);
        active |= event->kind != EVENT_CENSUS;
        free(event);
    }
    return active;
}

/* Each rank learns the sum in its own time, and may join the next census before the others have. */
static void start_census(struct transport *transport, uint64_t busy)
{
    census.sent += node_of(transport)->own.sent;
    census.received += node_of(transport)->own.received;
    census.busy += busy;
    if (++ranks_counted < network.ranks)
        return;
    for (int rank = 0; rank < network.ranks; rank++)
        launch(EVENT_CENSUS, rank, rank, 0)->sum = census;
    census = (struct census){0};
    ranks_counted = 0;
}

static int test_census(struct transport *transport, struct census *sum)
{
    struct host *node = node_of(transport);
    if (!node->has_sum)
        return MFUT_ERR_PENDING;
    *sum = node->sum;
    node->has_sum = false;
    return 0;
}

static void close_node(struct transport *transport)
{
    int rank = node_of(transport)->rank;
    for (struct flow *flow = LIST_FIRST(&flows); flow; flow = LIST_NEXT(flow, link)) {
        if (flow->from == rank)
            end_transfer(&flow->sender, false);
        if (flow->to == rank)
            end_transfer(&flow->receiver, false);
    }
}

void open_network(int ranks, size_t max_message)
{
    static const struct transport_type type = {.send = send_packet,
                                               .send_bytes = send_bytes,
                                               .receive_bytes = receive_bytes,
                                               .poll = poll_node,
                                               .start_census = start_census,
                                               .test_census = test_census,
                                               .close = close_node};
    network.ranks = ranks;
    network.weather = (struct weather){0};
    census = (struct census){0};
    ranks_counted = 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct roster roster = {
            .rank = rank, .size = ranks, .timeout = INFINITY, .max_message = max_message};
        nodes[rank] = (struct host){.transport.type = &type, .rank = rank};
        STAILQ_INIT(&nodes[rank].inbox);
        network.rpc[rank] = mfi_rpc_open(&nodes[rank].transport, &roster);
        if (!network.rpc[rank])
            abort();
        mfi_rpc_begin_serving(network.rpc[rank]);
    }
}

void close_rank(int rank, mfut_rpc_stats *stats)
{
    mfut_rpc *rpc = network.rpc[rank];
    network.rpc[rank] = NULL;
    if (rpc)
        mfi_rpc_close(rpc, stats);
}

void close_network(void)
{
    for (int rank = 0; rank < network.ranks; rank++)
        close_rank(rank, NULL);
    while (network.in_flight)
        hand_over(network.in_flight - 1);
    for (int rank = 0; rank < network.ranks; rank++)
        for (struct event *event; (event = STAILQ_FIRST(&nodes[rank].inbox)); free(event))
            STAILQ_REMOVE_HEAD(&nodes[rank].inbox, link);
    for (struct flow *flow = LIST_FIRST(&flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, link);
        free(flow);
    }
    LIST_INIT(&flows);
}

void poll_rank(int rank)
{
    if (network.rpc[rank])
        network.rpc[rank]->source.poll(&network.rpc[rank]->source, &(struct pass){0},
                                       BUDGET_OF_CALL);
}

int hand_over(size_t index)
{
    struct event *event = network.flight[index];
    memmove(&network.flight[index], &network.flight[index + 1],
            (--network.in_flight - index) * sizeof(struct event *));
    STAILQ_INSERT_TAIL(&nodes[event->to].inbox, event, link);
    return event->to;
}

void deliver(size_t index)
{
    poll_rank(hand_over(index));
}

bool poll_waiting_ranks(void)
{
    bool any = false;
    for (int rank = 0; rank < network.ranks; rank++) {
        const mfut_rpc *rpc = network.rpc[rank];
        if (rpc && (!STAILQ_EMPTY(&nodes[rank].inbox) || !TAILQ_EMPTY(&rpc->dirty) ||
                    rpc->protocol.first_note || !STAILQ_EMPTY(&rpc->unanswered))) {
            poll_rank(rank);
            any = true;
        }
    }
    return any;
}

void settle_except(bool (*held)(const struct event *event))
{
    for (int steps = 0; expect(steps < MOST_STEPS, "the network never came to rest"); steps++) {
        size_t index = 0;
        while (held && index < network.in_flight && held(network.flight[index]))
            index++;
        if (index < network.in_flight)
            deliver(index);
        else if (!poll_waiting_ranks())
            return;
    }
}

void settle(void)
{
    settle_except(NULL);
}

mfut_future *begin_shutdown(int rank)
{
    static const struct producer_type type = {.kind = "shutdown", .dispose = mfi_producer_free};
    mfut_future *done = future_of_type(&type);
    if (!done)
        abort();
    mfi_rpc_begin_shutdown(network.rpc[rank], done, &done);
    return done;
}

mfut_rpc_stats stats_of(int rank)
{
    mfut_rpc_stats stats = {.struct_size = sizeof stats};
    expect(mfut_rpc_get_stats(network.rpc[rank], &stats) == 0, "a rank has no statistics");
    return stats;
}

void expect_empty_tables(void)
{
    for (int rank = 0; rank < network.ranks; rank++) {
        mfut_rpc_stats stats = stats_of(rank);
        const mfut_rpc *rpc = network.rpc[rank];
        expect(stats.calls_pending + rpc->arrivals + rpc->transfers == 0, "a call is left");
        expect(stats.owned_values + stats.forks == 0, "a value or a fork is left");
        expect(stats.handles + stats.pending_handles == 0, "a handle is left");
        expect(rpc->protocol.records + rpc->protocol.early.count == 0, "a record is left");
    }
}
