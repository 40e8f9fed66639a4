/* Allocation from the heap, which a test can make fail. */
#ifndef MFUT_BASE_ALLOC_H
#define MFUT_BASE_ALLOC_H

#include "base/compiler.h"

#include <stdlib.h>

#ifdef MFUT_FAULT_INJECTION
bool mfi_allocation_fails(void); /* supplied by the test */
#else
#define mfi_allocation_fails() false
#endif

static inline void *heap_alloc(size_t size)
{
    return mfi_allocation_fails() ? NULL : malloc(size);
}

/* Room for a header and `count` items, or NULL, also if that size overflows. */
static inline void *heap_alloc_array(size_t header, size_t count, size_t item)
{
    return count > (PTRDIFF_MAX - header) / item ? NULL : heap_alloc(header + count * item);
}

#endif
