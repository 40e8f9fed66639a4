#include "explain/memory.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 1 << 20, FIRST_ROOM = 4 };

struct block {
    struct block *older;
    size_t used, size;
    max_align_t bytes[];
};

static struct block *newest;

static _Noreturn void run_out(void)
{
    fputs("mfut-explain: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size)
{
    if (count > SIZE_MAX / 2 / size)
        run_out();
    size_t units = (count * size + sizeof(max_align_t) - 1) / sizeof(max_align_t);
    if (!newest || units > newest->size - newest->used) {
        size_t room = units + BLOCK_SIZE / sizeof(max_align_t);
        struct block *block = calloc(1, sizeof *block + room * sizeof(max_align_t));
        if (!block)
            run_out();
        block->older = newest;
        block->size = room;
        newest = block;
    }
    newest->used += units;
    return newest->bytes + newest->used - units;
}

/* An array is full whenever its count is a power of two. */
void *with_room(void *items, int count, size_t size)
{
    if (count == 0)
        return allocate(FIRST_ROOM, size);
    if (count < FIRST_ROOM || (count & (count - 1)) != 0)
        return items;
    if (count > INT_MAX / 2)
        run_out();
    return memcpy(allocate(2 * (size_t)count, size), items, (size_t)count * size);
}
