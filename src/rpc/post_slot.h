/* The open buffer of posts to one rank, to which any thread adds without the endpoint's lock. */
#ifndef MFUT_RPC_POST_SLOT_H
#define MFUT_RPC_POST_SLOT_H

#include "rpc/mailbox.h"

enum { ONLY_CALLBACKS = 1 };

/* Its lock guards all of it. Which buffer is open changes under the endpoint's lock too. */
struct post_slot {
    spinlock lock;
    uint32_t mailbox; /* this and the next: of the open run */
    size_t item_size;
    /* The mailbox that may add to the open run without asking the endpoint, with ONLY_CALLBACKS
     * while a fence is pending; or 0. */
    uintptr_t key;
    unsigned char *at, *end;
    unsigned char *run;    /* its header; or NULL */
    struct packet *buffer; /* or NULL */
    size_t items;          /* of its earlier runs */
};

/* These are called under the slot's lock, or for a slot that no other thread has. */

static inline size_t items_of_open_run(const struct post_slot *slot)
{
    return slot->run ? ((size_t)(slot->at - slot->run) - sizeof(struct run_header)) /
                           stride_of(slot->item_size)
                     : 0;
}

static inline void slot_close_run(struct post_slot *slot)
{
    size_t count = items_of_open_run(slot);
    struct run_header run = {htole32(slot->mailbox), htole32((uint32_t)slot->item_size),
                             htole64(count)};
    if (!slot->run)
        return;
    size_t padding = -(uintptr_t)slot->at % WIRE_ALIGNMENT;
    memcpy(slot->run, &run, sizeof run);
    memset(slot->at, 0, padding);
    slot->at += padding;
    slot->items += count;
    slot->run = NULL;
}

/* False if the open buffer, if any, has no room for it. */
static inline bool slot_append(struct post_slot *slot, const mfut_rpc_mailbox *mailbox,
                               const void *item, size_t size)
{
    bool continues = slot->run && slot->mailbox == mailbox->index && slot->item_size == size;
    size_t overhead =
        continues ? 0 : -(uintptr_t)slot->at % WIRE_ALIGNMENT + sizeof(struct run_header);
    if (!slot->buffer || overhead + stride_of(size) > (size_t)(slot->end - slot->at))
        return false;
    if (!continues) {
        slot_close_run(slot);
        slot->run = slot->at;
        slot->at += sizeof(struct run_header);
        slot->mailbox = mailbox->index;
        slot->item_size = size;
    }
    memcpy(slot->at, size ? item : "", stride_of(size));
    slot->at += stride_of(size);
    return true;
}

static inline void slot_open(struct post_slot *slot, struct packet *buffer)
{
    slot->buffer = buffer;
    slot->at = buffer->bytes + WIRE_HEADER;
    slot->end = buffer->bytes + buffer->capacity;
}

#endif
