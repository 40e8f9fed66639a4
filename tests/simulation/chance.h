/* Seeded choices, and checks that can be made anywhere. */
#ifndef TESTS_SIMULATION_CHANCE_H
#define TESTS_SIMULATION_CHANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Notes the first thing that goes wrong. Unlike an assertion it does not jump, so callbacks can use
 * it, and it is cheap enough for a million runs. */
#define expect(condition, what) ((condition) ? true : (note_problem(what, #condition), false))
void note_problem(const char *what, const char *condition);

/* Gives that first thing, or NULL, and forgets it. */
const char *take_problem(void);

/* A number below `bound`, from the seed. */
size_t draw(size_t bound);
bool chance(unsigned percent);
void seed_draws(uint64_t seed);

static inline int pick(int count)
{
    return (int)draw((size_t)count);
}

/* A realloc that aborts rather than fails, and that the test of allocation failures leaves alone.
 */
void *resize(void *memory, size_t size);

#endif
