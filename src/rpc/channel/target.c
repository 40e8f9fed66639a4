#include "rpc/channel/target.h"

#include <stdlib.h>

static struct target *look_up(struct channel *channel, struct id id, const char *name, size_t size)
{
    for (struct keyed *item = NULL; (item = mfi_table_find(&channel->targets, id, item));) {
        struct target *target = container_of(item, struct target, keyed);
        if (target->name_size == size && memcmp(target->name, name, size) == 0)
            return target;
    }
    return NULL;
}

BEGIN_HANDING_ON_MEMORY
static struct target *create(struct channel *channel, struct id id, const char *name, size_t size)
{
    struct peer *peer = channel_peer(channel, (int)id.rank);
    struct target *target =
        peer ? calloc(1, sizeof *target + (size < SHORT_NAME ? SHORT_NAME : size + 1)) : NULL;
    if (!target)
        return NULL;
    target->keyed.id = id;
    target->peer = peer;
    target->id = size ? FUNCTION_UNKNOWN : FUNCTION_OF_FETCHES;
    target->lanes[0].target = target->lanes[1].target = target;
    target->name_size = size;
    memcpy(target->name, name, size);
    mfi_table_add(&channel->targets, &target->keyed);
    return target;
}

struct target *mfi_target_find(struct channel *channel, int rank, const char *name, size_t size)
{
    struct id id = {hash_of_name(name, size), (uint32_t)rank};
    struct target *target = look_up(channel, id, name, size);
    if (!target && !(target = create(channel, id, name, size)))
        return NULL;
    target->users++;
    if (size)
        channel->last_target = target;
    return target;
}
END_HANDING_ON_MEMORY

void mfi_target_free(struct channel *channel, struct target *target)
{
    if (channel->last_target == target)
        channel->last_target = NULL;
    mfi_table_remove(&channel->targets, &target->keyed);
    free(target);
}

void mfi_targets_close(struct channel *channel)
{
    for (struct keyed *item = mfi_table_take_all(&channel->targets), *next; item; item = next) {
        next = item->next;
        free(container_of(item, struct target, keyed));
    }
    channel->last_target = NULL;
}
