#include "base/slab.h"

#include "base/list.h"
#include "base/lock.h"
#include "base/thread_exit.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>

/* A chunk is whole pages, and is aligned to its size, so that a slot can find it. */
#ifdef __x86_64__
enum { CHUNK_SIZE = 16 << 10 };
#else
enum { CHUNK_SIZE = 64 << 10 };
#endif

enum {
    CHUNK_HEADER = 32,
    BATCH = (CHUNK_SIZE - CHUNK_HEADER) / SLOT_SIZE,
    CHUNKS_PER_ARENA = 64,
    MOST_KEPT = (2 << 20) / CHUNK_SIZE,   /* batches, by each thread */
    MOST_UNUSED = (4 << 20) / CHUNK_SIZE, /* chunks that keep their pages with no slot in use */
    LARGEST_KEPT_BURST = (24 << 20) / CHUNK_SIZE
};

struct arena {
    struct arena *older;
    struct node node; /* in `with_blanks` while it has any */
    struct chunk *chunks;
    _Atomic uint64_t blanks; /* a bit for each chunk that is all zero, and has no pages */
};

struct chunk {
    _Alignas(CHUNK_SIZE) struct node node; /* in `partial` or `unused`, if it has free slots */
    struct arena *arena;
    uint32_t first_free; /* the offset of that slot, or 0 */
    uint32_t free_count;
    struct free_slot slots[BATCH];
};
_Static_assert(sizeof(struct chunk) == CHUNK_SIZE, "a chunk's slots must fit beside its header");

/* Fresh pages cost more than the futures in them. So once pages that went back are needed again, a
 * depot keeps all that it has, until a burst is too large for that. */
enum bursts { NO_BURST_YET, BURST_WENT_BACK, BURSTS_RECUR, BURST_IS_TOO_LARGE };

/* What the threads share of one slab. Each slot that they give back rejoins its own chunk. */
static struct depot {
    _Alignas(CACHE_LINE) spinlock lock; /* guards the rest, the arenas and the chunks' headers */
    struct list partial, unused, with_blanks;
    size_t unused_count, free_count;
    size_t with_pages; /* chunks */
    enum bursts bursts;
    struct arena *newest;
} depots[SLAB_KINDS];

THREAD_LOCAL struct slot_cache mfi_slot_caches[SLAB_KINDS];
static THREAD_LOCAL struct exit_hook cache_hook;

/* Under the lock. */
static void add_blanks(struct depot *depot, struct arena *arena, uint64_t blanks)
{
    if (!load_relaxed(&arena->blanks))
        list_append(&depot->with_blanks, &arena->node);
    store_relaxed(&arena->blanks, load_relaxed(&arena->blanks) | blanks);
}

static bool add_arena(struct depot *depot)
{
    const size_t size = (CHUNKS_PER_ARENA + 1) * sizeof(struct chunk); /* one more, for aligning */
    struct arena *arena = malloc(sizeof *arena);
    char *memory =
        arena ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
              : MAP_FAILED;
    if (memory == MAP_FAILED) {
        free(arena);
        return false;
    }
    (void)madvise(memory, size, MADV_NOHUGEPAGE); /* a huge page would outlast its chunks */
    scan_for_leaks(memory, size);
    struct chunk *chunks = (void *)(memory + -(uintptr_t)memory % CHUNK_SIZE);
    spin_lock(&depot->lock);
    *arena = (struct arena){.older = depot->newest, .chunks = chunks};
    depot->newest = arena;
    add_blanks(depot, arena, UINT64_MAX);
    spin_unlock(&depot->lock);
    return true;
}

/* Zeroing a lock that some thread has would let a second one in. So this takes each slot's lock,
 * and the zeroing unlocks them. */
static void return_pages(enum slab slab, struct chunk *chunk)
{
    struct arena *arena = chunk->arena;
    for (size_t i = 0; slab == SLAB_FUTURES && i < BATCH; i++)
        while (atomic_exchange((spinlock *)chunk->slots[i].header, true))
            sched_yield();
    ASAN_UNPOISON_MEMORY_REGION(chunk, sizeof *chunk);
    if (madvise(chunk, sizeof *chunk, MADV_DONTNEED) != 0) /* the program has locked its memory */
        memset(chunk, 0, sizeof *chunk);
    spin_lock(&depots[slab].lock);
    add_blanks(&depots[slab], arena, UINT64_C(1) << (chunk - arena->chunks));
    spin_unlock(&depots[slab].lock);
}

static struct free_slot *first_free_of(struct chunk *chunk)
{
    return chunk->first_free ? (void *)((char *)chunk + chunk->first_free) : NULL;
}

/* Under the lock. A burst that was too large has ended when little more than what is always kept
 * has pages. */
static void note_fresh_pages(struct depot *depot)
{
    if (++depot->with_pages > LARGEST_KEPT_BURST)
        depot->bursts = BURST_IS_TOO_LARGE;
    else if (depot->bursts == BURST_IS_TOO_LARGE && depot->with_pages <= (size_t)2 * MOST_UNUSED)
        depot->bursts = NO_BURST_YET;
    else if (depot->bursts == BURST_WENT_BACK)
        depot->bursts = BURSTS_RECUR;
}

/* Under the lock. Tells whether the depot has as many free slots as it would keep. */
static bool take_surplus(struct depot *depot, struct list *surplus)
{
    if (depot->bursts == BURSTS_RECUR)
        return false;
    while (depot->unused_count > MOST_UNUSED) {
        list_append(surplus, list_pop(&depot->unused));
        depot->unused_count--;
        depot->with_pages--;
        depot->free_count -= BATCH;
        if (depot->bursts == NO_BURST_YET)
            depot->bursts = BURST_WENT_BACK;
    }
    return depot->free_count >= (size_t)MOST_UNUSED * BATCH;
}

/* Tells whether the depot now has more than it would keep, as it does after a burst. */
static bool give_back(enum slab slab, struct free_slot *slot)
{
    struct depot *depot = &depots[slab];
    struct list surplus = {0};
    spin_lock(&depot->lock);
    for (struct free_slot *next; slot; slot = next) {
        uint32_t offset = (uintptr_t)slot % CHUNK_SIZE;
        struct chunk *chunk = (void *)((char *)slot - offset);
        next = slot->next;
        slot->next = first_free_of(chunk);
        chunk->first_free = offset;
        depot->free_count++;
        if (chunk->free_count++ == 0)
            list_append(&depot->partial, &chunk->node);
        if (chunk->free_count < BATCH)
            continue;
        list_remove(&depot->partial, &chunk->node);
        list_append(&depot->unused, &chunk->node);
        depot->unused_count++;
    }
    bool has_plenty = take_surplus(depot, &surplus);
    spin_unlock(&depot->lock);
    for (struct node *node; (node = list_pop(&surplus));)
        return_pages(slab, container_of(node, struct chunk, node));
    return has_plenty;
}

/* Gives the cache the free slots of one chunk. Those in use come first, so that others stay unused.
 */
static bool take_chunk(struct depot *depot, struct slot_cache *cache)
{
    spin_lock(&depot->lock);
    struct list *list = depot->partial.first ? &depot->partial : &depot->unused;
    struct node *last = list->first ? list->first->previous : NULL; /* the likeliest to be cached */
    if (last) {
        struct chunk *chunk = container_of(last, struct chunk, node);
        list_remove(list, last);
        depot->unused_count -= list == &depot->unused;
        depot->free_count -= chunk->free_count;
        cache->first = first_free_of(chunk);
        cache->room = BATCH - chunk->free_count;
        chunk->first_free = chunk->free_count = 0;
    }
    spin_unlock(&depot->lock);
    return last != NULL;
}

static bool take_blank_chunk(struct depot *depot, struct slot_cache *cache)
{
    spin_lock(&depot->lock);
    while (!depot->with_blanks.first) {
        spin_unlock(&depot->lock);
        if (!add_arena(depot))
            return false;
        spin_lock(&depot->lock);
    }
    struct arena *arena = container_of(depot->with_blanks.first, struct arena, node);
    uint64_t blanks = load_relaxed(&arena->blanks);
    store_relaxed(&arena->blanks, blanks & (blanks - 1));
    if (!load_relaxed(&arena->blanks))
        list_remove(&depot->with_blanks, &arena->node);
    note_fresh_pages(depot);
    spin_unlock(&depot->lock);

    struct chunk *chunk = &arena->chunks[__builtin_ctzll(blanks)];
    chunk->arena = arena;
    for (size_t i = 0; i + 1 < BATCH; i++)
        chunk->slots[i].next = &chunk->slots[i + 1];
    cache->first = chunk->slots;
    cache->room = 0;
    return true;
}

static struct free_slot *take_kept_batch(struct slot_cache *cache)
{
    struct free_slot *batch = cache->full_batches;
    cache->full_batches = batch->next_batch;
    cache->kept--;
    return batch;
}

static void give_kept_batches_back(enum slab slab)
{
    struct slot_cache *cache = &mfi_slot_caches[slab];
    while (cache->full_batches)
        give_back(slab, take_kept_batch(cache));
    cache->fetched = 0;
}

static void empty_caches(void)
{
    for (enum slab slab = 0; slab < SLAB_KINDS; slab++) {
        give_back(slab, mfi_slot_caches[slab].first);
        give_kept_batches_back(slab);
        mfi_slot_caches[slab] = (struct slot_cache){0};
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
    mfi_at_thread_exit(&cache_hook, empty_caches);
    cache->fetched += cache->fetched <= MOST_KEPT;
    return take_chunk(&depots[slab], cache) || take_blank_chunk(&depots[slab], cache);
}

/* One full batch stays behind, so that a thread at the boundary does not go to the depot for every
 * slot. A thread that has needed more keeps more, since they are in its CPU's cache. But after a
 * burst each of those slots could be all that keeps a chunk's pages. A burst shows in that the
 * thread has fetched more than it may keep, or in that the depot has plenty. */
void mfi_slab_make_room(enum slab slab)
{
    struct slot_cache *cache = &mfi_slot_caches[slab];
    struct free_slot *full = cache->first;
    mfi_at_thread_exit(&cache_hook, empty_caches);
    cache->first = NULL;
    cache->room = BATCH;
    if (!full)
        return;
    bool has_enough = cache->kept > 0 && cache->kept >= cache->fetched;
    if (cache->fetched > MOST_KEPT || (has_enough && give_back(slab, take_kept_batch(cache))))
        give_kept_batches_back(slab);
    full->next_batch = cache->full_batches;
    cache->full_batches = full;
    cache->kept++;
}

void mfi_slab_visit(enum slab slab, void (*visit)(void *slot, void *arg), void *arg)
{
    spin_lock(&depots[slab].lock);
    struct arena *arena = depots[slab].newest;
    spin_unlock(&depots[slab].lock);
    for (; arena; arena = arena->older)
        for (size_t c = 0; c < CHUNKS_PER_ARENA; c++)
            for (size_t i = 0; i < BATCH && !(load_relaxed(&arena->blanks) >> c & 1); i++)
                visit(&arena->chunks[c].slots[i], arg);
}
