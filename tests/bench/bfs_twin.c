#define main bfs_main
#include "../../examples/bfs.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#include "twins.h"

void bfs_open(int scale)
{
    start(scale);
}

void bfs_with_posts(int unused)
{
    (void)unused;
    search();
}

static void follow_by_hand(struct edge edge)
{
    if (edge.to % ranks == rank)
        reach(edge);
    else
        pack((int)(edge.to % ranks), (uint64_t)edge.from << 32 | edge.to);
}

void bfs_by_hand(int unused)
{
    (void)unused;
    begin_search();
    size_t next = 0;
    for (int level = 0, count = 0; any_rank_has(reached_count - next); level++) {
        for (size_t end = reached_count; next < end; next++) {
            uint32_t i = reached[next];
            levels[i] = level;
            for (size_t e = first_edge[i]; e < first_edge[i + 1]; e++)
                follow_by_hand((struct edge){i * ranks + rank, neighbours[e]});
        }
        const uint64_t *items = exchange(&count);
        for (int i = 0; i < count; i++)
            reach((struct edge){(uint32_t)(items[i] >> 32), (uint32_t)items[i]});
    }
}

/* Checking a tree takes longer than a search. So the first is checked, and the others must have the
 * same levels. */
void bfs_check(void)
{
    static uint64_t expected;
    uint64_t digest = 1;
    for (uint32_t i = 0; i < vertices; i++)
        digest = digest * 31 + (uint64_t)levels[i];
    if (!expected)
        check_tree();
    else if (digest != expected)
        die("a search found other levels");
    expected = digest;
}

void bfs_close(void)
{
    stop();
}
