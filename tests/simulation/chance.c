#include "chance.h"

#include <stdio.h>
#include <stdlib.h>

static uint64_t random_state;
static char problem[256];
static bool has_problem;

void note_problem(const char *what, const char *condition)
{
    if (!has_problem)
        snprintf(problem, sizeof problem, "%s (expected %s)", what, condition);
    has_problem = true;
}

const char *take_problem(void)
{
    bool had = has_problem;
    has_problem = false;
    return had ? problem : NULL;
}

void seed_draws(uint64_t seed)
{
    random_state = seed;
}

/* SplitMix64, whose streams are unrelated even for seeds in a row. */
size_t draw(size_t bound)
{
    uint64_t mixed = random_state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (size_t)((mixed >> 32) * bound >> 32);
}

bool chance(unsigned percent)
{
    return percent && draw(100) < percent;
}

void *resize(void *memory, size_t size)
{
    memory = reallocarray(memory, 1, size);
    if (!memory)
        abort();
    return memory;
}
