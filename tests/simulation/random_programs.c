/* TEST_SEED is the first seed, and SIMULATION_SEEDS the number of them. */
#include "harness.h"
#include "simulation.h"

#include <inttypes.h>
#include <stdio.h>

const struct plan plan = {.name = "random_programs", .ranks = "1", .levels = "single"};

START_TEST(values_are_freed_once_and_handlers_run_once_in_any_weather)
{
    const char *given = getenv("SIMULATION_SEEDS");
    uint64_t first = test_seed(), count = given ? strtoull(given, NULL, 0) : USUAL_SEEDS;
    for (uint64_t seed = first; seed != first + count; seed++) {
        run_program(seed);
        expect(live_futures() == 0, "a future is left");
        const char *problem = take_problem();
        if (problem)
            ck_abort_msg("TEST_SEED=%" PRIu64 " SIMULATION_SEEDS=1: %s", seed, problem);
    }
    printf("%" PRIu64 " seeds on up to %d ranks: %zu handlers, %zu fetches, %zu cancelled, "
           "%zu references passed, %zu values freed, %zu let go by shutdown, %zu control messages "
           "repeated, "
           "%zu sends refused\n",
           count, totals.most_ranks, totals.handlers, totals.fetches, totals.cancelled,
           totals.references_passed, totals.values_freed, totals.values_let_go,
           network.controls_repeated, network.sends_refused);
    if (count >= FEW_SEEDS)
        ck_assert(totals.fetches && totals.cancelled && totals.references_passed &&
                  totals.values_let_go && network.controls_repeated && network.sends_refused);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, values_are_freed_once_and_handlers_run_once_in_any_weather);
}
