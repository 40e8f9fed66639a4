/* Tests the tests. This program has a protocol in which a handle that was sent on does not stay
 * alive for its child, and both kinds of simulation must notice. */
#include "harness.h"
#include "simulation.h"

const struct plan plan = {.name = "without_hold", .ranks = "1", .levels = "single"};

START_TEST(some_order_frees_the_value_early)
{
    size_t orders = 0;
    const char *problem = explore((struct variant){0}, &orders);
    ck_assert_ptr_nonnull(problem);
    assert_contains(problem, FREED_EARLY);
}
END_TEST

START_TEST(random_programs_free_values_early)
{
    int caught = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        run_program(seed);
        const char *problem = take_problem();
        caught += problem && strstr(problem, FREED_EARLY);
    }
    ck_assert_int_gt(caught, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, some_order_frees_the_value_early);
    tcase_add_test(tests, random_programs_free_values_early);
}
