/* Slabs of equal slots, for what is made on hot paths.
 *
 * A slab never unmaps its memory, and never uses a slot for another type. So the first SLOT_HEADER
 * bytes of a slot may be read at any time, even while the slot is free. They are zero when it is
 * new, and again after its pages have gone back to the system. In SLAB_FUTURES they begin with a
 * spin lock, which may be taken at any time too. */
#ifndef MFUT_BASE_SLAB_H
#define MFUT_BASE_SLAB_H

#include "base/alloc.h"

#include <mpi.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WITH_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(WITH_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define scan_for_leaks(address, size) __lsan_register_root_region(address, size)
#else
#define scan_for_leaks(address, size) ((void)0)
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

/* A future has room for an MPI status, which is larger in the standard ABI. */
enum { SLOT_SIZE = sizeof(MPI_Status) <= 24 ? 112 : 128, SLOT_HEADER = 16 };

/* Futures have a slab of their own, so that they can be listed. Cells are for anything else. */
enum slab { SLAB_FUTURES, SLAB_CELLS, SLAB_KINDS };

struct free_slot {
    _Alignas(16) char header[SLOT_HEADER];
    struct free_slot *next;
    struct free_slot *next_batch; /* in the first slot of a batch that a thread keeps */
    char unused[SLOT_SIZE - SLOT_HEADER - 2 * sizeof(void *)];
};

/* A thread's own free slots. */
struct slot_cache {
    struct free_slot *first;
    size_t room; /* how many more fit; 0 also in a cache that has not been used yet */
    struct free_slot *full_batches;
    uint32_t kept;    /* how many those are */
    uint32_t fetched; /* from the depot, up to one more than may be kept */
};

extern THREAD_LOCAL struct slot_cache mfi_slot_caches[SLAB_KINDS];

bool mfi_slab_refill(enum slab slab);
void mfi_slab_make_room(enum slab slab);

/* Calls `visit` for every slot that may be in use. */
void mfi_slab_visit(enum slab slab, void (*visit)(void *slot, void *arg), void *arg);

HOT_INLINE void *slot_alloc(enum slab slab)
{
    struct slot_cache *cache = &mfi_slot_caches[slab];
    if (mfi_allocation_fails() || (unlikely(!cache->first) && !mfi_slab_refill(slab)))
        return NULL;
    struct free_slot *slot = cache->first;
    cache->first = slot->next;
    cache->room++;
    ASAN_UNPOISON_MEMORY_REGION(slot->unused, sizeof slot->unused);
    return slot;
}

HOT_INLINE void slot_free(enum slab slab, void *memory)
{
    struct slot_cache *cache = &mfi_slot_caches[slab];
    struct free_slot *slot = memory;
    if (unlikely(cache->room == 0))
        mfi_slab_make_room(slab);
    ASAN_POISON_MEMORY_REGION(slot->unused, sizeof slot->unused);
    slot->next = cache->first;
    cache->first = slot;
    cache->room--;
}

#define FITS_IN_CELL(type) _Static_assert(sizeof(type) <= SLOT_SIZE, #type " must fit in a cell")

HOT_INLINE void *cell_alloc(void)
{
    return slot_alloc(SLAB_CELLS);
}

HOT_INLINE void cell_free(void *cell)
{
    slot_free(SLAB_CELLS, cell);
}

#endif
