/* Tests the tests. This program has an admission that can be told to ignore its bound, or to do
 * without its escape from deadlock, and the floods must notice each. Its fences can be told
 * to believe their first quiet wave, which the programs with phases must notice. */
#include "flood.h"
#include "harness.h"
#include "phases.h"

const struct plan plan = {.name = "without_bound", .ranks = "1", .levels = "single"};

bool has_no_bound, has_no_escape, has_no_confirming_wave;

static bool some_run_has(void (*run)(uint64_t seed), uint64_t seeds, const char *expected)
{
    for (uint64_t seed = 0; seed < seeds; seed++) {
        run(seed);
        const char *problem = take_problem();
        if (problem && strstr(problem, expected))
            return true;
    }
    return false;
}

START_TEST(floods_overrun_a_callee_that_has_no_bound)
{
    has_no_bound = true;
    has_no_escape = false;
    ck_assert(some_run_has(run_flood, 200, OVER_BOUND));
}
END_TEST

START_TEST(floods_deadlock_on_a_bound_that_has_no_escape)
{
    has_no_bound = false;
    has_no_escape = true;
    ck_assert(some_run_has(run_flood, 200, DEADLOCK));
}
END_TEST

START_TEST(fences_end_early_without_their_confirming_wave)
{
    has_no_bound = has_no_escape = false;
    has_no_confirming_wave = true;
    ck_assert(some_run_has(run_phases, FEW_SEEDS, ENDED_EARLY));
    has_no_confirming_wave = false;
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, floods_overrun_a_callee_that_has_no_bound);
    tcase_add_test(tests, floods_deadlock_on_a_bound_that_has_no_escape);
    tcase_add_test(tests, fences_end_early_without_their_confirming_wave);
}
