#include "device/memory.h"

#include "device/guard.h"

enum { SMALLEST_BLOCK = 256, STEPS = 8 };

/* Sizes go up in eight steps for each doubling, so at most an eighth of a block is waste. */
static unsigned class_of(size_t size, size_t *rounded)
{
    size_t last = (size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size) - 1;
    unsigned shift = 0;
    while (last >> shift >= (size_t)2 * STEPS)
        shift++;
    *rounded = ((last >> shift) + 1) << shift;
    return shift * STEPS + (unsigned)(last >> shift) - STEPS;
}

static struct cache *cache_of(mfut_device *device, bool on_host)
{
    return on_host ? &device->host_memory : &device->memory;
}

static void free_block(struct block *block)
{
    mfut_device *device = block->device;
    const mfut_backend *backend = device->backend;
    if (block->on_host && !backend->free_host)
        free(block->memory);
    else
        ON_DEVICE_REGARDLESS(device, (block->on_host ? backend->free_host : backend->free)(
                                         device->native, block->memory));
    free(block);
}

static void empty_cache(struct cache *cache)
{
    for (size_t i = 0; cache->cached > 0 && i < SIZE_CLASSES; i++)
        for (struct block *block; (block = cache->free[i]); free_block(block)) {
            cache->free[i] = block->next;
            cache->cached -= block->size;
        }
}

/* A stream that waits for the host may be waiting for the thread that frees, or for the lock. */
static bool may_free(const mfut_device *device)
{
    return !frees_wait(device) || atomic_load(&mfi_calls_blocking_frees) == 0;
}

bool mfi_empty_caches(mfut_device *device)
{
    if (!may_free(device))
        return false;
    empty_cache(&device->memory);
    empty_cache(&device->host_memory);
    return true;
}

/* Gives 0, or a code whose reason is left for mfi_take_reason. */
static int allocate(struct block *block)
{
    mfut_device *device = block->device;
    const mfut_backend *backend = device->backend;
    size_t taken = device->memory.in_use + device->memory.cached;
    if (!block->on_host &&
        (taken > device->memory_limit || block->size > device->memory_limit - taken))
        return mfut_backend_fail(MFUT_ERR_NOMEM, "%zu bytes are in use, and the limit is %zu",
                                 device->memory.in_use, device->memory_limit);
    if (block->on_host && !backend->allocate_host)
        return (block->memory = malloc(block->size)) ? 0 : MFUT_ERR_NOMEM;
    int code = 0;
    ON_DEVICE(device, code,
              code = (block->on_host ? backend->allocate_host : backend->allocate)(
                  device->native, block->size, &block->memory));
    return code;
}

static int new_block(const char *call, const struct block *wanted, size_t asked,
                     struct block **made)
{
    struct block *block = malloc(sizeof *block);
    if (!block)
        return fail_nomem(call);
    *block = *wanted;
    int code = allocate(block);
    if (code == MFUT_ERR_NOMEM && mfi_empty_caches(block->device))
        code = allocate(block);
    if (code) {
        free(block);
        const char *why = mfi_take_reason(code);
        return fail(code, "%s: no %smemory for %zu bytes on %s: %s", call,
                    wanted->on_host ? "host " : "", asked, wanted->device->name, why);
    }
    *made = block;
    return 0;
}

bool mfi_block_suits(const struct block *block, size_t size)
{
    return class_of(size, &size) == block->size_class;
}

bool mfi_block_is_cached(mfut_device *device, size_t size, bool on_host)
{
    return cache_of(device, on_host)->free[class_of(size, &size)] != NULL;
}

int mfi_block_take(const char *call, mfut_device *device, size_t size, bool on_host,
                   struct block **block)
{
    struct cache *cache = cache_of(device, on_host);
    struct block wanted = {.device = device, .on_host = on_host};
    wanted.size_class = class_of(size, &wanted.size);
    *block = cache->free[wanted.size_class];
    if (*block) {
        cache->free[wanted.size_class] = (*block)->next;
        cache->cached -= wanted.size;
        (*block)->next = NULL;
        device->stats.cache_hits += !on_host;
    } else {
        int code = new_block(call, &wanted, size, block);
        if (code)
            return code;
        device->stats.allocations += !on_host;
    }
    cache->in_use += wanted.size;
    if (device->memory.in_use > device->stats.peak_bytes_in_use)
        device->stats.peak_bytes_in_use = device->memory.in_use;
    return 0;
}

void mfi_block_put(struct block *block)
{
    if (!block)
        return;
    mfut_device *device = block->device;
    struct cache *cache = cache_of(device, block->on_host);
    cache->in_use -= block->size;
    /* If the library has stopped, it might never empty the cache. */
    if (!device->throttle && may_free(device)) {
        free_block(block);
        return;
    }
    block->next = cache->free[block->size_class];
    cache->free[block->size_class] = block;
    cache->cached += block->size;
}
