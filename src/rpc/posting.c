#include "rpc/posting.h"

#include "rpc/channel/outbox.h"

enum { SMALLEST_BUFFER = 2048, LARGEST_WINDOW = 128 << 10 };

static struct packet *packet_at(struct node *node)
{
    return container_of(node, struct packet, node);
}

void mfi_posting_start(mfut_rpc *rpc)
{
    struct posting *posting = &rpc->posting;
    if (!rpc->roster.post_budget)
        rpc->roster.post_budget = POST_BUDGET;
    size_t share = wire_round_up((rpc->roster.post_budget - 1) / (size_t)rpc->roster.size + 1);
    posting->window = share < LARGEST_WINDOW ? share : LARGEST_WINDOW;
    posting->buffer_size = share < SMALLEST_BUFFER   ? SMALLEST_BUFFER
                           : share < PACKET_CAPACITY ? share
                                                     : PACKET_CAPACITY;
    size_t small_item = posting->buffer_size;
    for (int rank = 0; rank < (rpc->channel.all_limits ? rpc->roster.size : 1); rank++)
        if (max_message_with(&rpc->channel, rank) < small_item)
            small_item = max_message_with(&rpc->channel, rank);
    for (size_t i = 0; i < rpc->mailboxes.count; i++) {
        mfut_rpc_mailbox *mailbox = rpc->mailboxes.by_name[i];
        mailbox->index = (uint32_t)i;
        mailbox->small_item = small_item;
        store_release(&mailbox->ranks, (unsigned)rpc->roster.size);
    }
}

static bool has_window(const mfut_rpc *rpc, const struct peer *peer)
{
    return !rpc->posting.is_frozen && peer->posts_under_way < rpc->posting.window;
}

static void end_wait_for_room(struct posting *posting, struct outcome outcome)
{
    future_end_with(posting->room, outcome);
    posting->room = NULL;
}

/* A frame belongs to the phase in which it leaves. */
static void send_sealed(mfut_rpc *rpc, struct peer *peer)
{
    struct posting *posting = &rpc->posting;
    while (peer->sealed_posts.first && has_window(rpc, peer)) {
        struct packet *buffer = packet_at(peer->sealed_posts.first);
        size_t cost = cost_of_posts(buffer->size - WIRE_HEADER);
        wire_put_header(buffer->bytes, &(struct frame){FRAME_POSTS, .number = rpc->fences.phase},
                        buffer->size);
        list_remove(&peer->sealed_posts, &buffer->node);
        list_append(&peer->packets, &buffer->node);
        mark_dirty(&rpc->channel, peer);
        peer->posts_under_way += cost;
        posting->under_way += cost;
        posting->bytes -= buffer->capacity;
        posting->sealed--;
        posting->frames_sent++;
        posting->has_unfenced = true;
    }
    if (posting->room && posting->bytes <= rpc->roster.post_budget / 4 * 3)
        end_wait_for_room(posting, outcome_empty());
}

struct packet *mfi_posting_take_buffer(mfut_rpc *rpc, struct post_slot *slot)
{
    spin_lock(&slot->lock);
    struct packet *buffer = slot->buffer;
    slot_close_run(slot);
    buffer->size = (size_t)(slot->at - buffer->bytes);
    rpc->stats.posts_made += slot->items;
    slot->key = slot->items = 0;
    slot->at = slot->end = NULL;
    slot->buffer = NULL;
    spin_unlock(&slot->lock);
    return buffer;
}

BEGIN_HANDING_ON_MEMORY
void mfi_posting_queue(mfut_rpc *rpc, struct peer *peer, struct packet *buffer)
{
    list_append(&peer->sealed_posts, &buffer->node);
    peer->has_unasked_posts = buffer->size > WIRE_HEADER;
    rpc->posting.sealed++;
    send_sealed(rpc, peer);
}
END_HANDING_ON_MEMORY

void mfi_posting_seal(mfut_rpc *rpc, struct peer *peer)
{
    struct packet *buffer = mfi_posting_take_buffer(rpc, &rpc->posting.slots[peer->route.rank]);
    list_remove(&rpc->posting.open, &buffer->node);
    mfi_posting_queue(rpc, peer, buffer);
}

static size_t fill_of(const struct posting *posting, const struct packet *buffer)
{
    struct post_slot *slot = &posting->slots[buffer->rank];
    spin_lock(&slot->lock);
    size_t fill = (size_t)(slot->at - buffer->bytes);
    spin_unlock(&slot->lock);
    return fill;
}

/* The peer of an open buffer, if that could leave now; or NULL. Others are left to fill up. */
static struct peer *ready_peer(mfut_rpc *rpc, const struct packet *buffer)
{
    struct peer *peer = channel_peer(&rpc->channel, buffer->rank);
    return peer && has_window(rpc, peer) ? peer : NULL;
}

static void seal_if_as_full(mfut_rpc *rpc, size_t least)
{
    struct list *open = &rpc->posting.open;
    for (struct node *node = open->first, *next; node; node = next) {
        struct peer *peer = ready_peer(rpc, packet_at(node));
        next = list_next(open, node);
        if (peer && (least == 0 || fill_of(&rpc->posting, packet_at(node)) >= least))
            mfi_posting_seal(rpc, peer);
    }
}

void mfi_posting_flush(mfut_rpc *rpc)
{
    seal_if_as_full(rpc, 0);
}

/* All that are as full as the mean go, so that a search is seldom needed. */
void mfi_posting_send_fullest(mfut_rpc *rpc)
{
    const struct list *open = &rpc->posting.open;
    size_t sum = 0;
    size_t count = 0;
    for (struct node *node = open->first; node; node = list_next(open, node))
        if (ready_peer(rpc, packet_at(node))) {
            sum += fill_of(&rpc->posting, packet_at(node));
            count++;
        }
    if (count)
        seal_if_as_full(rpc, sum / count);
}

void mfi_posting_note_change(mfut_rpc *rpc)
{
    const struct list *open = &rpc->posting.open;
    for (struct node *node = open->first; node; node = list_next(open, node)) {
        struct post_slot *slot = &rpc->posting.slots[packet_at(node)->rank];
        spin_lock(&slot->lock);
        slot->key = 0;
        spin_unlock(&slot->lock);
    }
}

static void send_sealed_of(struct keyed *item, void *rpc)
{
    send_sealed(rpc, container_of(item, struct peer, keyed));
}

void mfi_posting_thaw(mfut_rpc *rpc)
{
    rpc->posting.is_frozen = false;
    if (rpc->posting.sealed)
        mfi_table_visit(&rpc->channel.peers, send_sealed_of, rpc);
}

void mfi_posting_take_credit(mfut_rpc *rpc, struct peer *peer, uint64_t credit)
{
    if (credit > peer->posts_under_way) {
        rpc->channel.malformed++;
        return;
    }
    peer->posts_under_way -= credit;
    rpc->posting.under_way -= credit;
    send_sealed(rpc, peer);
}

size_t mfi_posting_open_items(mfut_rpc *rpc)
{
    const struct list *open = &rpc->posting.open;
    size_t items = 0;
    for (struct node *node = open->first; node; node = list_next(open, node)) {
        struct post_slot *slot = &rpc->posting.slots[packet_at(node)->rank];
        spin_lock(&slot->lock);
        items += slot->items + items_of_open_run(slot);
        spin_unlock(&slot->lock);
    }
    return items;
}

BEGIN_HANDING_ON_MEMORY
struct packet *mfi_posting_new_buffer(mfut_rpc *rpc, int rank, size_t capacity)
{
    struct packet *buffer = capacity == PACKET_CAPACITY ? mfi_packet_create(&rpc->channel, capacity)
                                                        : malloc(sizeof *buffer + capacity);
    if (buffer) {
        *buffer = (struct packet){.size = WIRE_HEADER, .capacity = capacity, .rank = rank};
        rpc->posting.bytes += capacity;
    }
    return buffer;
}

static void ask_to_acknowledge(struct keyed *item, void *rpc)
{
    struct peer *peer = container_of(item, struct peer, keyed);
    struct packet *empty =
        peer->has_unasked_posts ? mfi_posting_new_buffer(rpc, peer->route.rank, WIRE_HEADER) : NULL;
    if (empty)
        mfi_posting_queue(rpc, peer, empty);
}

size_t mfi_posting_drain(mfut_rpc *rpc)
{
    const struct posting *posting = &rpc->posting;
    if (!posting->has_unfenced || posting->is_given_up)
        return posting->bytes;
    mfi_table_visit(&rpc->channel.peers, ask_to_acknowledge, rpc);
    return posting->bytes + posting->under_way;
}

void mfi_posting_give_up(mfut_rpc *rpc)
{
    rpc->posting.is_given_up = true;
    mfi_posting_note_change(rpc);
    if (rpc->posting.room)
        end_wait_for_room(&rpc->posting, outcome_empty());
}

static void drop_sealed(struct keyed *item, void *unused)
{
    (void)unused;
    struct peer *peer = container_of(item, struct peer, keyed);
    for (struct node *node; (node = list_pop(&peer->sealed_posts));)
        free(packet_at(node));
}

void mfi_posting_close(mfut_rpc *rpc)
{
    mfi_posting_give_up(rpc);
    for (struct node *node; (node = list_pop(&rpc->posting.open));)
        free(mfi_posting_take_buffer(rpc, &rpc->posting.slots[packet_at(node)->rank]));
    mfi_table_visit(&rpc->channel.peers, drop_sealed, NULL);
}
END_HANDING_ON_MEMORY
