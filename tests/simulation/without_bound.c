/* Tests the tests. This program has an admission that can be told to ignore its bound, or to do
 * without its escape from deadlock, and the floods must notice each. */
#include "flood.h"
#include "harness.h"

const struct plan plan = {.name = "without_bound", .ranks = "1", .levels = "single"};

bool has_no_bound, has_no_escape;

static bool some_flood_has(const char *expected)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        run_flood(seed);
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
    ck_assert(some_flood_has(OVER_BOUND));
}
END_TEST

START_TEST(floods_deadlock_on_a_bound_that_has_no_escape)
{
    has_no_bound = false;
    has_no_escape = true;
    ck_assert(some_flood_has(DEADLOCK));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, floods_overrun_a_callee_that_has_no_bound);
    tcase_add_test(tests, floods_deadlock_on_a_bound_that_has_no_escape);
}
