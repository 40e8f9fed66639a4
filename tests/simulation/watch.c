/* Counts, from what the network delivers, the calls that have arrived and not begun. */
#include "flood.h"

static struct long_frame {
    unsigned char *bytes;
    size_t size;
} long_frames[FLOOD_RANKS][FLOOD_RANKS];

static struct backlog {
    size_t max_queued_bytes, cost;
    struct list calls;
} backlogs[FLOOD_RANKS];

/* Each executor may have one call beyond the bound: see admission.h. */
static void check_bound(const struct backlog *backlog)
{
    size_t largest[EXECUTORS] = {0}, allowed = backlog->max_queued_bytes;
    if (backlog->cost <= allowed)
        return;
    for (struct node *node = backlog->calls.first; node; node = list_next(&backlog->calls, node)) {
        const struct watched_call *call = container_of(node, struct watched_call, node);
        if (call->cost > largest[call->executor])
            largest[call->executor] = call->cost;
    }
    for (int i = 0; i < EXECUTORS; i++)
        allowed += largest[i];
    flood_totals.at_bound++;
    expect(backlog->cost <= allowed, OVER_BOUND);
}

static struct watched_call *call_of(const void *data)
{
    struct label label;
    memcpy(&label, data, sizeof label);
    return label.call;
}

static void note_arrival(const void *data, int rank)
{
    struct watched_call *call = call_of(data);
    if (!call) /* a reply */
        return;
    backlogs[rank].cost += call->cost;
    list_append(&backlogs[rank].calls, &call->node);
    check_bound(&backlogs[rank]);
}

void stop_counting(struct watched_call *call, int rank)
{
    if (!node_is_listed(&call->node))
        return;
    backlogs[rank].cost -= call->cost;
    list_remove(&backlogs[rank].calls, &call->node);
}

/* A call whose bytes are in its frame cannot be held off, even if its grant has lapsed. */
static bool is_late(const struct event *event, const struct frame *call)
{
    const struct ticket *ticket =
        call->parts & PART_EXTRA
            ? mfi_admission_find(&network.rpc[event->to]->admission, event->from, call->extra)
            : NULL;
    return ticket && ticket->state == TICKET_LAPSED;
}

static void look_at_frame(const struct event *event, const struct frame *frame)
{
    flood_totals.grants += frame->kind == FRAME_GRANT;
    flood_totals.declines += frame->kind == FRAME_DECLINE;
    if (frame->kind != FRAME_CALL && frame->kind != FRAME_REMOTE)
        return;
    if (is_late(event, frame))
        flood_totals.late++;
    else if (!(frame->parts & PART_BULK))
        note_arrival(frame->data, event->to);
}

static void look_at_fragment(const struct event *event, const struct frame *fragment)
{
    struct long_frame *whole = &long_frames[event->from][event->to];
    if (fragment->number > whole->size)
        whole->bytes = resize(whole->bytes, whole->size = (size_t)fragment->number);
    memcpy(whole->bytes + fragment->extra, fragment->data, fragment->size);
    struct frame frame = {0};
    size_t used = 0;
    flood_totals.fragments++;
    if (fragment->extra + fragment->size == fragment->number &&
        expect(wire_decode(whole->bytes, (size_t)fragment->number, FLOOD_RANKS, &frame, &used) ==
                   DECODED,
               "a long frame changed"))
        look_at_frame(event, &frame);
}

static void put_back(const struct event *event, const struct frame *frame)
{
    if (frame->kind <= FRAME_REMOTE && !(frame->parts & PART_BULK))
        stop_counting(call_of(frame->data), event->to);
}

static void on_frames(const struct event *event, size_t at, bool is_put_back)
{
    for (size_t used = 0; at < event->size; at += used) {
        struct frame frame = {0};
        if (wire_decode(event->bytes + at, event->size - at, FLOOD_RANKS, &frame, &used) != DECODED)
            return;
        if (is_put_back)
            put_back(event, &frame);
        else if (frame.kind == FRAME_FRAGMENT)
            look_at_fragment(event, &frame);
        else
            look_at_frame(event, &frame);
    }
}

static void on_bulk(const struct transfer *sent)
{
    note_arrival(sent->data, sent->rank);
}

void watch_bound(const struct limits limits[])
{
    for (int rank = 0; rank < network.ranks; rank++)
        backlogs[rank] =
            (struct backlog){.max_queued_bytes = (size_t)limits[rank].max_queued_bytes};
    network.on_frames = on_frames;
    network.on_bulk = on_bulk;
}
