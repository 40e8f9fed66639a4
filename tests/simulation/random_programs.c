/* TEST_SEED is the first seed, and SIMULATION_SEEDS the number of them. */
#include "flood.h"
#include "harness.h"
#include "phases.h"

#include <inttypes.h>
#include <stdio.h>

const struct plan plan = {.name = "random_programs", .ranks = "1", .levels = "single"};

/* Gives the number of seeds. */
static uint64_t run_seeds(void (*run)(uint64_t seed))
{
    const char *given = getenv("SIMULATION_SEEDS");
    uint64_t first = test_seed(), count = given ? strtoull(given, NULL, 0) : USUAL_SEEDS;
    for (uint64_t seed = first; seed != first + count; seed++) {
        run(seed);
        expect(live_futures() == 0, "a future is left");
        const char *problem = take_problem();
        if (problem)
            ck_abort_msg("TEST_SEED=%" PRIu64 " SIMULATION_SEEDS=1: %s", seed, problem);
    }
    return count;
}

START_TEST(values_are_freed_once_and_handlers_run_once_in_any_weather)
{
    uint64_t count = run_seeds(run_program);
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

START_TEST(floods_stay_within_the_bound_and_neither_deadlock_nor_starve)
{
    uint64_t count = run_seeds(run_flood);
    const struct flood_totals *all = &flood_totals;
    printf("%" PRIu64 " floods: %zu handlers, %zu in streams, %zu dropped, %zu timeouts, "
           "%zu stuck pools, %zu grants, %zu declined, %zu used late, %zu fragments, "
           "%zu arrivals at the bound\n",
           count, all->handlers, all->streamed, all->dropped, all->timeouts, all->stuck_pools,
           all->grants, all->declines, all->late, all->fragments, all->at_bound);
    if (count >= FEW_SEEDS)
        ck_assert(all->streamed && all->dropped && all->timeouts && all->stuck_pools &&
                  all->declines && all->late && all->fragments && all->at_bound);
}
END_TEST

START_TEST(fences_end_on_time_and_items_are_handled_once_in_order_and_in_their_phase)
{
    uint64_t count = run_seeds(run_phases);
    const struct phase_totals *all = &phase_totals;
    printf("%" PRIu64 " programs with phases: %zu items, %zu put off, "
           "%zu calls, %zu late, %zu fences, %zu failed, %zu met a shutdown, %zu waits for room, "
           "%zu polls with posts held\n",
           count, all->items, all->put_off, all->calls, all->late_calls, all->fences,
           all->failed_fences, all->stray_fences, all->waits_for_room, all->held);
    if (count >= FEW_SEEDS)
        ck_assert(all->put_off && all->late_calls && all->failed_fences && all->stray_fences &&
                  all->waits_for_room && all->held);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, values_are_freed_once_and_handlers_run_once_in_any_weather);
    tcase_add_test(tests, floods_stay_within_the_bound_and_neither_deadlock_nor_starve);
    tcase_add_test(tests,
                   fences_end_on_time_and_items_are_handled_once_in_order_and_in_their_phase);
}
