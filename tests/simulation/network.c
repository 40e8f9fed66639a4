#include "network.h"

#include "rpc/lifecycle.h"

#include <math.h>

struct host {
    struct network network;
    struct transport transport;
    int rank;
    struct node node;  /* in `woken` */
    struct list inbox; /* events with frames */
    struct list ended; /* events of transfers */
    struct list ends;  /* of its transfers that are under way */
    unsigned last_tag;
    bool has_wave;
};

/* The way from one rank to another. */
struct link {
    struct keyed keyed;
    size_t unconsumed;
    bool has_ordered;    /* an event that keeps its order is in flight */
    struct list ordered; /* the others, behind it */
};

/* One end of a bulk transfer. It goes with its event, which is launched once both have begun. */
struct transfer_end {
    struct keyed keyed; /* a sender's, in `unmatched` */
    struct node node;
    struct transfer *transfer;  /* NULL once its rank has closed */
    struct transfer_end *other; /* NULL once the bytes have moved */
    bool succeeded;
};

struct simulated_network network;
static struct host *hosts;
static struct list woken;
static struct table links, unmatched;
static struct event **flight_memory;
static size_t flight_capacity;
static _Alignas(max_align_t) unsigned char reserved[PACKET_CAPACITY];
static struct wave {
    int joined, count;
    enum wave_operation operation;
    int64_t terms[WIDEST_WAVE];
} wave;

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC_COARSE)
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){(time_t)(network.now / SECOND), (long)(network.now % SECOND)};
    return 0;
}

/* All other frames may overtake each other. */
static bool keeps_order(enum frame_kind kind)
{
    return kind == FRAME_FRAGMENT || kind == FRAME_POSTS;
}

static struct event *event_at(struct node *node)
{
    return node ? container_of(node, struct event, node) : NULL;
}

static struct event *new_event(enum event_kind kind, int from, int to, size_t size)
{
    struct event *event = resize(NULL, sizeof *event + size);
    *event = (struct event){.kind = kind, .from = from, .to = to, .size = size};
    return event;
}

/* Events leave the array at its front, so it creeps through its memory. */
static struct event *launch(struct event *event)
{
    size_t start = flight_memory ? (size_t)(network.flight - flight_memory) : 0;
    if (start + network.in_flight == flight_capacity) {
        flight_capacity = 2 * network.in_flight + 256;
        struct event **memory = resize(NULL, flight_capacity * sizeof(struct event *));
        for (size_t i = 0; i < network.in_flight; i++)
            memory[i] = network.flight[i];
        free(flight_memory);
        network.flight = flight_memory = memory;
    }
    return network.flight[network.in_flight++] = event;
}

static struct link *link_between(int from, int to)
{
    struct id id = {(uint64_t)to, (uint32_t)from};
    struct keyed *found = mfi_table_find(&links, id, NULL);
    if (found)
        return container_of(found, struct link, keyed);
    struct link *link = resize(NULL, sizeof *link);
    *link = (struct link){.keyed.id = id};
    mfi_table_add(&links, &link->keyed);
    return link;
}

/* Shutdown compares the packets sent and received, so each event counts as one that was sent. */
static void send_bytes(int from, int to, const void *bytes, size_t size, bool is_ordered)
{
    struct event *event = new_event(EVENT_FRAMES, from, to, size);
    struct link *link = event->link = link_between(from, to);
    size_t used = 0;
    memcpy(event->bytes, bytes, size);
    wire_decode(event->bytes, size, (uint32_t)network.ranks, &event->frame, &used);
    event->is_ordered = is_ordered || network.weather.in_order;
    link->unconsumed++;
    if (event->is_ordered && link->has_ordered)
        list_append(&link->ordered, &event->node);
    else
        launch(event);
    link->has_ordered |= event->is_ordered;
    if (network.rpc[from])
        network.rpc[from]->channel.sent++;
}

void inject(int from, int to, const void *bytes, size_t size)
{
    send_bytes(from, to, bytes, size, false);
}

static struct fork listed_fork(const void *forks, size_t index)
{
    return ((const struct fork *)forks)[index];
}

void inject_frame(int from, int to, const struct frame *frame, const struct fork forks[])
{
    wire_encode(frame, listed_fork, forks, reserved);
    send_bytes(from, to, reserved, wire_size(frame), keeps_order(frame->kind));
}

void repeat_event(size_t index)
{
    const struct event *event = network.flight[index];
    inject(event->from, event->to, event->bytes, event->size);
}

void wake_rank(int rank)
{
    if (!node_is_listed(&hosts[rank].node))
        list_append(&woken, &hosts[rank].node);
}

int next_woken_rank(void)
{
    struct node *node = list_pop(&woken);
    return node ? container_of(node, struct host, node)->rank : -1;
}

static struct host *host_of(struct transport *transport)
{
    return container_of(transport, struct host, transport);
}

static bool has_room(struct route *route)
{
    int from = host_of(route->transport)->rank;
    unsigned room = network.weather.room;
    if (!chance(network.weather.busy) &&
        (!room || link_between(from, route->rank)->unconsumed < room))
        return true;
    network.sends_refused++;
    wake_rank(from);
    return false;
}

static unsigned char *reserve(struct route *route, size_t size)
{
    if (size == 0 || size > PACKET_CAPACITY)
        abort();
    return has_room(route) ? reserved : NULL;
}

static void commit(struct route *route, size_t size)
{
    int from = host_of(route->transport)->rank;
    bool is_whole = chance(network.weather.whole), has_ordered = false;
    network.rpc[from]->channel.sent--; /* the channel is about to count it too */
    for (size_t at = 0, used = 0; at < size; at += used) {
        struct frame frame = {0};
        enum decoding decoding =
            wire_decode(reserved + at, size - at, (uint32_t)network.ranks, &frame, &used);
        expect(decoding == DECODED, "a rank sent a malformed frame");
        has_ordered |= keeps_order(frame.kind);
        if (!is_whole)
            send_bytes(from, route->rank, reserved + at, used, keeps_order(frame.kind));
        for (; frame.kind == FRAME_CONTROL && chance(network.weather.repeated);
             network.controls_repeated++)
            inject(from, route->rank, reserved + at, used);
    }
    if (is_whole)
        send_bytes(from, route->rank, reserved, size, has_ordered);
}

static bool peek(struct transport *transport, struct received_packet *packet)
{
    struct event *event = event_at(host_of(transport)->inbox.first);
    if (!event)
        return false;
    if (network.on_frames && !event->was_shown)
        network.on_frames(event, transport->taken, false);
    event->was_shown = true;
    *packet = (struct received_packet){event->bytes, event->size, event->from};
    return true;
}

static void consume(struct transport *transport)
{
    struct event *event = event_at(list_pop(&host_of(transport)->inbox));
    event->link->unconsumed--;
    free(event);
}

static struct host *host_at(struct network *base)
{
    return container_of(base, struct host, network);
}

static void find_route(struct network *base, struct route *route)
{
    route->transport = &host_at(base)->transport;
}

/* A frame whose transfer cannot begin stays in its packet, with those behind it. */
static void put_back(const struct host *host, const struct transfer *refused)
{
    struct event *event = event_at(host->inbox.first);
    if (!event || !event->was_shown || event->from != refused->rank)
        return;
    for (size_t at = 0, used = 0; at < event->size; at += used) {
        struct frame frame = {0};
        if (wire_decode(event->bytes + at, event->size - at, (uint32_t)network.ranks, &frame,
                        &used) == DECODED &&
            frame.parts & PART_BULK && frame.tag == refused->tag) {
            event->was_shown = false;
            network.on_frames(event, at, true);
        }
    }
}

/* A receive that nobody sends fails. A send that nobody receives never ends. */
static bool start_transfer(struct network *base, struct transfer *transfer)
{
    struct host *host = host_at(base);
    if (chance(network.weather.busy)) {
        if (network.on_frames && !transfer->sends)
            put_back(host, transfer);
        return false;
    }
    struct transfer_end *end = resize(NULL, sizeof *end);
    *end = (struct transfer_end){.transfer = transfer};
    list_append(&host->ends, &end->node);
    base->needs_progress = true;
    if (transfer->sends) {
        transfer->tag = ++host->last_tag;
        end->keyed.id =
            (struct id){(uint64_t)transfer->rank << 32 | transfer->tag, (uint32_t)host->rank};
        mfi_table_add(&unmatched, &end->keyed);
        return true;
    }
    struct id id = {(uint64_t)host->rank << 32 | transfer->tag, (uint32_t)transfer->rank};
    struct keyed *found = mfi_table_find(&unmatched, id, NULL);
    if (found) {
        mfi_table_remove(&unmatched, found);
        end->other = container_of(found, struct transfer_end, keyed);
        end->other->other = end;
        launch(new_event(EVENT_TRANSFER, host->rank, transfer->rank, 0))->end = end->other;
        if (network.on_bulk && transfer->data && end->other->transfer)
            network.on_bulk(end->other->transfer);
    }
    launch(new_event(EVENT_TRANSFER, transfer->rank, host->rank, 0))->end = end;
    return true;
}

/* The bytes move as late as they can, so that a sender that lets go of them too soon is caught. */
static void move_bytes(struct transfer_end *end)
{
    const struct transfer *one = end->transfer, *other = end->other->transfer;
    if (one && other && one->size == other->size && !network.weather.cut_transfers) {
        end->succeeded = end->other->succeeded = true;
        void *to = one->sends ? other->data : one->data;
        if (to)
            memcpy(to, one->sends ? one->data : other->data, one->size);
    }
    end->other->other = NULL;
}

static void end_transfer(struct host *host, struct transfer_end *end, bool succeeded)
{
    list_remove(&host->ends, &end->node);
    end->transfer->failed = !succeeded;
    list_append(&host->network.finished, &end->transfer->node);
    end->transfer = NULL;
}

static bool progress(struct network *base)
{
    struct host *host = host_at(base);
    bool active = host->ended.first != NULL;
    for (struct event *event; (event = event_at(list_pop(&host->ended))); free(event)) {
        struct transfer_end *end = event->end;
        if (end->other)
            move_bytes(end);
        if (end->transfer)
            end_transfer(host, end, end->succeeded);
        free(end);
    }
    base->needs_progress = host->ends.first != NULL;
    return active;
}

/* Each rank learns the result in its own time, and may join the next wave before the others have.
 */
static void start_wave(struct network *base, int count, enum wave_operation operation)
{
    size_t size = (size_t)count * sizeof *wave.terms;
    expect(count <= WIDEST_WAVE &&
               (!wave.joined || (count == wave.count && operation == wave.operation)),
           "ranks joined different waves");
    wave.count = count;
    wave.operation = operation;
    for (int i = 0; i < count; i++)
        if (operation == WAVE_SUM)
            wave.terms[i] += base->wave[i];
        else if (!wave.joined || base->wave[i] > wave.terms[i])
            wave.terms[i] = base->wave[i];
    if (++wave.joined < network.ranks)
        return;
    for (int rank = 0; rank < network.ranks; rank++)
        memcpy(launch(new_event(EVENT_WAVE, rank, rank, size))->bytes, wave.terms, size);
    wave = (struct wave){0};
}

static int test_wave(struct network *base)
{
    bool has_wave = host_at(base)->has_wave;
    host_at(base)->has_wave = false;
    return has_wave ? 0 : MFUT_ERR_PENDING;
}

static void close_host(struct network *base)
{
    struct host *host = host_at(base);
    while (host->ends.first)
        end_transfer(host, container_of(host->ends.first, struct transfer_end, node), false);
}

/* A host lasts until the whole network closes. */
static void keep_host(struct network *base)
{
    (void)base;
}

static void open_rank(int rank, const struct limits limits[], bool differ)
{
    static const struct transport_type transport = {has_room, reserve, commit, peek, consume};
    static const struct network_type type = {find_route, start_transfer, progress, start_wave,
                                             test_wave,  close_host,     keep_host};
    struct host *host = &hosts[rank];
    size_t size = (size_t)network.ranks * sizeof *limits;
    struct roster roster = {.rank = rank,
                            .size = network.ranks,
                            .timeout = INFINITY,
                            .limits = limits[differ ? rank : 0],
                            .all_limits = differ ? memcpy(resize(NULL, size), limits, size) : NULL};
    *host = (struct host){.network = {.type = &type, .transports = {&host->transport}},
                          .transport.type = &transport,
                          .rank = rank};
    network.rpc[rank] = mfi_rpc_open(&host->network, &roster);
    if (!network.rpc[rank])
        abort();
    if (network.before_serving)
        network.before_serving(rank);
    mfi_rpc_begin_serving(network.rpc[rank]);
}

void open_network_with(int ranks, const struct limits limits[], bool differ)
{
    network.ranks = ranks;
    network.rpc = resize(network.rpc, (size_t)ranks * sizeof(mfut_rpc *));
    network.weather = (struct weather){0};
    network.now = SECOND;
    network.on_frames = NULL;
    network.on_bulk = NULL;
    hosts = resize(hosts, (size_t)ranks * sizeof *hosts);
    woken = (struct list){0};
    wave = (struct wave){0};
    for (int rank = 0; rank < ranks; rank++)
        open_rank(rank, limits, differ);
    network.before_serving = NULL;
}

void open_network(int ranks, size_t max_message)
{
    open_network_with(ranks, &(struct limits){max_message, PTRDIFF_MAX}, false);
}

void close_rank(int rank, mfut_rpc_stats *stats)
{
    if (network.rpc[rank])
        mfi_rpc_close(network.rpc[rank], stats);
    network.rpc[rank] = NULL;
}

static void free_all(struct table *table)
{
    for (struct keyed *item = mfi_table_take_all(table), *next; item; item = next) {
        next = item->next;
        free(item); /* it is the first member */
    }
}

void close_network(void)
{
    for (int rank = 0; rank < network.ranks; rank++)
        close_rank(rank, NULL);
    while (network.in_flight)
        hand_over(0);
    for (struct host *host = hosts; host < hosts + network.ranks; host++) {
        progress(&host->network);
        while (host->inbox.first)
            consume(&host->transport);
    }
    free_all(&unmatched);
    free_all(&links);
}

struct event *draw_event(void)
{
    size_t index = draw(network.in_flight);
    struct event *event = network.flight[index];
    network.flight[index] = network.flight[0];
    return network.flight[0] = event;
}

int hand_over(size_t index)
{
    struct event *event = network.flight[index];
    struct host *host = &hosts[event->to];
    memmove(network.flight + 1, network.flight, index * sizeof(struct event *));
    network.flight++;
    network.in_flight--;
    if (event->is_ordered) {
        struct event *next = event_at(list_pop(&event->link->ordered));
        event->link->has_ordered = next != NULL;
        if (next)
            launch(next);
    }
    if (event->kind == EVENT_WAVE) {
        memcpy(host->network.wave, event->bytes, event->size);
        host->has_wave = true;
        free(event);
    } else {
        list_append(event->kind == EVENT_FRAMES ? &host->inbox : &host->ended, &event->node);
    }
    wake_rank(host->rank);
    return host->rank;
}

bool has_arrivals(int rank)
{
    return hosts[rank].inbox.first || hosts[rank].ended.first || hosts[rank].has_wave;
}
