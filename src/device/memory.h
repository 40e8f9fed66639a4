/* The caching allocator. A block comes back only when no work uses it, so any stream may have it
 * next. */
#ifndef MFUT_DEVICE_MEMORY_H
#define MFUT_DEVICE_MEMORY_H

#include "device/device.h"

struct block {
    struct block *next; /* in its cache, or among those that a work keeps */
    mfut_device *device;
    void *memory;
    size_t size;
    unsigned size_class;
    bool on_host;
};

/* Whether an allocation of that size would get such a block. */
bool mfi_block_suits(const struct block *block, size_t size);

bool mfi_block_is_cached(mfut_device *device, size_t size, bool on_host);

/* Takes a block, freeing the cache if it has to. It never waits. */
int mfi_block_take(const char *call, mfut_device *device, size_t size, bool on_host,
                   struct block **block);

/* The block may be NULL. */
void mfi_block_put(struct block *block);

/* False if that is not safe now. */
bool mfi_empty_caches(mfut_device *device);

#endif
