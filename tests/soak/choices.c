/* The seeded choices. A seed repeats the work of every round, but not its timing. */
#include "soak.h"

static uint64_t state;
static bool largest_sizes;

void seed_choices(uint64_t seed)
{
    state = seed;
}

/* SplitMix64. */
uint64_t draw(void)
{
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

size_t draw_below(size_t limit)
{
    return draw() % limit;
}

size_t draw_size(size_t most)
{
    if (largest_sizes)
        return most;
    while (most > 1 && draw_below(4) > 0)
        most /= 2;
    return 1 + draw_below(most);
}

void force_largest_sizes(bool forced)
{
    largest_sizes = forced;
}

/* The largest rounds take the distances in turn, so that MPI has set up every pair of ranks. */
struct neighbours draw_neighbours(void)
{
    int distance = (int)((largest_sizes ? rounds_done() : draw()) % (size_t)world_size);
    return (struct neighbours){.to = (world_rank + distance) % world_size,
                               .from = (world_rank + world_size - distance) % world_size};
}

double draw_delay(void)
{
    return (double)draw_below(200) * 1e-6;
}
