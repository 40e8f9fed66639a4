/* main for every suite. `SUITE --plan` prints its rank counts and thread levels, a line each;
 * `SUITE RANKS LEVEL` is one launch. */
#include "harness.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int world_rank, world_size, thread_level;

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* MPICH never gives up its core while it waits, so with more ranks than cores each message would
 * cost a time slice, and a suite ten times as long. It has no setting for that, but every poll goes
 * through this function of UCX. Closer yields would make an idle MPI look busy to mfut's waits. */
unsigned ucp_worker_progress(void *worker)
{
    static const double BETWEEN_YIELDS = 40e-6;
    static unsigned (*_Atomic next)(void *);
    static _Thread_local unsigned empty_polls;
    static _Thread_local double yielded;
    if (!next)
        next = (unsigned (*)(void *))dlsym(RTLD_NEXT, __func__);
    unsigned events = next(worker);
    if (!events && ++empty_polls % 64 == 0 && seconds_now() - yielded > BETWEEN_YIELDS) {
        sched_yield();
        yielded = seconds_now();
    }
    return events;
}

uint64_t test_seed(void)
{
    const char *given = getenv("TEST_SEED");
    uint64_t seed = given ? strtoull(given, NULL, 0) : (uint64_t)time(NULL);
    MPI_Bcast(&seed, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (world_rank == 0) {
        printf("TEST_SEED=%" PRIu64 "\n", seed);
        fflush(stdout);
    }
    return seed;
}

/* The high halves of two steps of a 64-bit linear congruential generator. */
uint64_t next_random(uint64_t *state)
{
    uint64_t result = 0;
    for (int half = 0; half < 2; half++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        result = result << 32 | *state >> 32;
    }
    return result;
}

static mfut_stats current_stats(void)
{
    mfut_stats stats = {.struct_size = sizeof stats};
    if (mfut_get_stats(&stats) != 0)
        stats.live_futures = stats.live_requests = SIZE_MAX;
    return stats;
}

size_t live_futures(void)
{
    return current_stats().live_futures;
}

size_t live_requests(void)
{
    return current_stats().live_requests;
}

bool driven_inline(void)
{
    return !(mfut_driven_by() & MFUT_DRIVEN_BY_THREAD);
}

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
    ck_assert_msg(strstr(text, part), "%s:%d: \"%s\" lacks \"%s\"", file, line, text, part);
}

/* The last tests of a suite may end MPI themselves. */
static bool mpi_is_running(void)
{
    int finalized;
    MPI_Finalized(&finalized);
    return !finalized;
}

/* What earlier failed tests left alive, so that one failure is reported once. */
static size_t futures_before, requests_before;

static SRunner *runner;

/* After a failure the ranks may be out of step, and a hang would hide the report. */
static void stop_after_failure(void)
{
    if (world_size == 1 || srunner_ntests_failed(runner) == 0 || !mpi_is_running())
        return;
    srunner_print(runner, CK_ENV);
    fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void set_up(void)
{
    stop_after_failure();
    futures_before = live_futures();
    requests_before = live_requests();
    if (!plan.own_init)
        assert_ok(mfut_init(NULL));
}

static void tear_down(void)
{
    if (!plan.own_init)
        assert_ok(mfut_finalize());
    ck_assert_uint_eq(live_futures(), futures_before);
    ck_assert_uint_eq(live_requests(), requests_before);
    if (mpi_is_running())
        MPI_Barrier(MPI_COMM_WORLD);
}

static bool start_mpi(const char *level)
{
    static const struct {
        const char *name;
        int value;
    } levels[] = {{"funneled", MPI_THREAD_FUNNELED},
                  {"serialized", MPI_THREAD_SERIALIZED},
                  {"multiple", MPI_THREAD_MULTIPLE}};

    if (strcmp(level, "single") == 0) {
        thread_level = MPI_THREAD_SINGLE;
        return MPI_Init(NULL, NULL) == MPI_SUCCESS;
    }
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++)
        if (strcmp(level, levels[i].name) == 0) {
            MPI_Init_thread(NULL, NULL, levels[i].value, &thread_level);
            return thread_level == levels[i].value;
        }
    return false;
}

static int run_tests(void)
{
    Suite *suite = suite_create(plan.name);
    TCase *tests = tcase_create(plan.name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); /* forking after MPI_Init is unsafe */
    srunner_run_all(runner, CK_SILENT);
    int failed = srunner_ntests_failed(runner);
    if (world_rank == 0 || failed)
        srunner_print(runner, CK_ENV);
    fflush(stdout);
    srunner_free(runner);
    return failed;
}

struct unbound unbound;

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--plan") == 0) {
        printf("%s\n%s\n", plan.ranks, plan.levels);
        return 0;
    }
    unbound = (struct unbound){PMPI_Test, PMPI_Request_get_status, PMPI_Send};
    if (argc != 3 || !start_mpi(argv[2])) {
        fprintf(stderr, "usage: %s --plan | RANKS LEVEL, with a level that MPI has\n", argv[0]);
        return 2;
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (world_size != strtol(argv[1], NULL, 10)) {
        fprintf(stderr, "%d ranks, not %s: is this the launcher of another MPI?\n", world_size,
                argv[1]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    int failed = run_tests();
    if (!mpi_is_running())
        return failed != 0;
    if (failed)
        MPI_Abort(MPI_COMM_WORLD, 1); /* peers may be waiting for what a failed test never sent */
    MPI_Finalize();
    return 0;
}
