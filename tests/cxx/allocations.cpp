#include "allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

static thread_local long calls;
static std::atomic<long> blocks;

long allocations()
{
    return calls;
}

long live_blocks()
{
    return blocks;
}

void *operator new(std::size_t size, const std::nothrow_t &) noexcept
{
    calls++;
    blocks.fetch_add(1, std::memory_order_relaxed);
    return std::malloc(size ? size : 1);
}

void *operator new(std::size_t size)
{
    if (void *block = operator new(size, std::nothrow))
        return block;
    throw std::bad_alloc();
}

void operator delete(void *block) noexcept
{
    blocks.fetch_sub(block != nullptr, std::memory_order_relaxed);
    std::free(block);
}

void operator delete(void *block, std::size_t) noexcept
{
    operator delete(block);
}
