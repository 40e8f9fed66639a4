/* A function of one rank, as a caller knows it. Calls carry its name until its id has come back. */
#ifndef MFUT_RPC_CHANNEL_TARGET_H
#define MFUT_RPC_CHANNEL_TARGET_H

#include "rpc/channel/channel.h"

enum { SHORT_NAME = 44 };

struct target {
    struct keyed keyed; /* by the rank, and a hash of the name */
    struct peer *peer;
    unsigned id;
    size_t users;         /* one without an id goes when it has none */
    struct lane lanes[2]; /* of small calls and of bulk ones, so that neither waits for the other */
    size_t name_size;
    char name[]; /* with zeros up to SHORT_NAME, or one at least */
};

static inline uint64_t hash_of_name(const char *name, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + (unsigned char)name[i];
    return hash;
}

/* Gives the caller a use of it, or NULL if there is no memory. Fetches have the empty name. */
struct target *mfi_target_find(struct channel *channel, int rank, const char *name, size_t size);

/* The same without a search, if it is the last that was found. */
HOT_INLINE struct target *target_find_last(struct channel *channel, int rank, const char *name)
{
    struct target *last = channel->last_target;
    if (unlikely(!last || last->keyed.id.rank != (uint32_t)rank || strcmp(last->name, name) != 0))
        return NULL;
    last->users++;
    return last;
}

void mfi_target_free(struct channel *channel, struct target *target);

HOT_INLINE void target_release(struct channel *channel, struct target *target)
{
    if (--target->users == 0 && unlikely(target->id == FUNCTION_UNKNOWN))
        mfi_target_free(channel, target);
}

/* Has a frame say which function it is for. */
HOT_INLINE void frame_set_target(struct frame *frame, const struct target *target)
{
    frame->function = target->id;
    if (likely(target->id != FUNCTION_UNKNOWN))
        return;
    frame->parts |= PART_NAME;
    frame->name = target->name;
    frame->name_size = target->name_size;
}

void mfi_targets_close(struct channel *channel);

#endif
