#include "base/memory.h"

#include "base/lock.h"
#include "base/thread.h"

enum { MOST_KEPT = 8 };

struct chunk {
    struct chunk *older;
    struct free_slot slots[SLOT_BATCH];
};

/* What the threads share of one slab. Slots move between it and them a batch at a time. */
static struct depot {
    _Alignas(CACHE_LINE) spinlock lock; /* guards the rest */
    struct free_slot *batches;
    struct chunk *newest;
} depots[SLAB_KINDS];

THREAD_LOCAL struct slot_cache mfi_slot_caches[SLAB_KINDS];
static THREAD_LOCAL struct exit_hook cache_hook;

static void store_batch(enum slab slab, struct free_slot *batch, size_t size)
{
    struct depot *depot = &depots[slab];
    if (!batch)
        return;
    batch->batch_size = size;
    spin_lock(&depot->lock);
    batch->next_batch = depot->batches;
    depot->batches = batch;
    spin_unlock(&depot->lock);
}

static struct free_slot *take_batch(enum slab slab)
{
    struct depot *depot = &depots[slab];
    spin_lock(&depot->lock);
    struct free_slot *batch = depot->batches;
    if (batch)
        depot->batches = batch->next_batch;
    spin_unlock(&depot->lock);
    return batch;
}

static struct free_slot *new_batch(enum slab slab)
{
    struct depot *depot = &depots[slab];
    struct chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk)
        return NULL;
    for (size_t i = 0; i + 1 < SLOT_BATCH; i++)
        chunk->slots[i].next = &chunk->slots[i + 1];
    chunk->slots[0].batch_size = SLOT_BATCH;
    spin_lock(&depot->lock);
    chunk->older = depot->newest;
    depot->newest = chunk;
    spin_unlock(&depot->lock);
    return chunk->slots;
}

static struct free_slot *take_kept_batch(struct slot_cache *cache)
{
    struct free_slot *batch = cache->full_batches;
    cache->full_batches = batch->next_batch;
    cache->kept--;
    return batch;
}

static void empty_caches(void)
{
    for (enum slab slab = 0; slab < SLAB_KINDS; slab++) {
        struct slot_cache *cache = &mfi_slot_caches[slab];
        store_batch(slab, cache->first, SLOT_BATCH - cache->room);
        while (cache->full_batches)
            store_batch(slab, take_kept_batch(cache), SLOT_BATCH);
        *cache = (struct slot_cache){0};
    }
}

bool mfi_slab_refill(enum slab slab)
{
    struct slot_cache *cache = &mfi_slot_caches[slab];
    if (cache->full_batches) {
        cache->first = take_kept_batch(cache);
        cache->room = 0;
        return true;
    }
    struct free_slot *batch = take_batch(slab);
    if (!batch)
        batch = new_batch(slab);
    if (!batch)
        return false;
    mfi_at_thread_exit(&cache_hook, empty_caches);
    cache->first = batch;
    cache->room = SLOT_BATCH - batch->batch_size;
    cache->fetched += cache->fetched < MOST_KEPT;
    return true;
}

/* One full batch stays behind, so that a thread at the boundary does not go to the depot for every
 * slot. A thread that has needed more keeps more, since they are in its cache and no other's. */
void mfi_slab_make_room(enum slab slab)
{
    struct slot_cache *cache = &mfi_slot_caches[slab];
    struct free_slot *full = cache->first;
    mfi_at_thread_exit(&cache_hook, empty_caches);
    cache->first = NULL;
    cache->room = SLOT_BATCH;
    if (!full)
        return;
    if (cache->kept > 0 && cache->kept >= cache->fetched)
        store_batch(slab, take_kept_batch(cache), SLOT_BATCH);
    full->next_batch = cache->full_batches;
    cache->full_batches = full;
    cache->kept++;
}

void mfi_slab_visit(enum slab slab, void (*visit)(void *slot, void *arg), void *arg)
{
    spin_lock(&depots[slab].lock);
    struct chunk *chunk = depots[slab].newest;
    spin_unlock(&depots[slab].lock);
    for (; chunk; chunk = chunk->older)
        for (size_t i = 0; i < SLOT_BATCH; i++)
            visit(&chunk->slots[i], arg);
}
