/* Three ranks and two forks, in every order. */
#include "harness.h"
#include "simulation.h"

#include <stdio.h>

const struct plan plan = {.name = "orders", .ranks = "1", .levels = "single"};

/* The others would take a minute under a sanitizer. */
enum { SHORT_VARIANTS = 2 };

static const struct variant variants[] = {
    {0}, {.owner_creates = true}, {.fetches = true}, {.repeats = true}};

START_TEST(the_value_is_freed_once_and_never_early_in_every_order)
{
    size_t orders = 0;
    const char *problem = explore(variants[_i], &orders);
    ck_assert_msg(!problem, "in order %zu: %s", orders, problem);
    printf("variant %d has %zu orders\n", _i, orders);
    ck_assert_uint_gt(orders, 1000);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_value_is_freed_once_and_never_early_in_every_order, 0,
                        SANITIZED ? SHORT_VARIANTS : sizeof variants / sizeof *variants);
}
