/* Waiting for long costs little. Counting passes keeps that independent of the machine's load. */
#include "../bridge/peers.h"
#include "progress/nap.h"
#include "progress/source.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

const struct plan plan = {.name = "idling", .ranks = "2", .levels = "multiple", .own_init = true};

/* A sleeper makes about a thousand passes a second, and a loop that never sleeps a million. */
enum { IDLE_SECONDS = 5, MOST_PASSES = IDLE_SECONDS * 50000 };

static atomic_long passes;

/* Unlike a poll function, a source that is never due is no reason to stay awake. */
static bool count_pass(struct progress_source *source, const struct pass *pass, size_t budget)
{
    (void)source, (void)pass, (void)budget;
    passes++;
    return false;
}

/* Rank 0 idles in mfut_wait. Meanwhile rank 1 is away, and leaves its receive to the thread. */
START_TEST(an_idle_wait_and_an_idle_thread_sleep_and_still_get_the_message)
{
    static struct progress_source counter = {count_pass, .pending = 1, .due = NEVER};
    mfut_options options = {sizeof options, world_rank == 1 ? MFUT_PROGRESS_THREAD : 0};
    int value = UNTOUCHED;
    unsetenv("MFUT_PROGRESS");
    unsetenv("MFUT_WAIT");
    assert_ok(mfut_init(&options));
    mfi_source_add(&counter);
    mfut_future *receive = receiving(&value, 1, left(), TAG);
    if (world_rank == 0)
        assert_ok(mfut_wait(receive));
    else
        nanosleep(&(struct timespec){.tv_sec = IDLE_SECONDS}, NULL);
    long idle_passes = passes;
    send_int(world_rank, right(), TAG);
    assert_ok(finish(receive));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(value, left());
    ck_assert_int_gt(idle_passes, 0);
#ifndef __SANITIZE_ADDRESS__ /* whose cold stack frames make an idle MPI look like a busy one */
    ck_assert_int_lt(idle_passes, MOST_PASSES);
#endif
}
END_TEST

START_TEST(a_nap_and_waking_from_it_take_at_most_a_fiftieth_of_the_wait_or_a_millisecond)
{
    int64_t previous = 0;
    for (int64_t waited = 1; waited < NEVER / 2; waited += 1 + waited / 16) {
        int64_t nap = nap_before_message(waited);
        int64_t late = nap ? nap + WAKE_UP_TIME : 0;
        if (nap < previous || late > waited / 50 || late > MILLISECOND)
            ck_abort_msg("after %jd ns the nap is %jd ns", (intmax_t)waited, (intmax_t)nap);
        previous = nap;
    }
    ck_assert_int_eq(nap_before_message(MILLISECOND), 0);
    ck_assert_int_gt(nap_before_message(10 * MILLISECOND), 0);
    ck_assert_int_gt(nap_before_message(SECOND), MILLISECOND / 2);
}
END_TEST

/* The kernel counts a sleep as a voluntary switch, and a yield as an involuntary one. */
static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* For a wait in which a receive is pending, and no message comes. */
static long sleeps_with(const char *setting)
{
    int value = UNTOUCHED;
    unsetenv("MFUT_PROGRESS");
    setenv("MFUT_WAIT", setting, 1);
    assert_ok(mfut_init(NULL));
    unsetenv("MFUT_WAIT");
    mfut_future *receive = receiving(&value, 1, world_rank, TAG);
    long before = sleeps_so_far();
    int code = mfut_wait_for(receive, 0.5);
    long sleeps = sleeps_so_far() - before;
    assert_code(code, MFUT_ERR_PENDING);
    assert_ok(mfut_cancel(receive));
    assert_code(finish(receive), MFUT_ERR_CANCELLED);
    assert_ok(mfut_finalize());
    return sleeps;
}

START_TEST(a_wait_sleeps_unless_the_environment_says_spin)
{
    enum { SLEEPS_FOR_OTHER_REASONS = 5 }; /* such as a page fault, or a lock inside MPI */
    ck_assert_int_le(sleeps_with(" Spin\r"), SLEEPS_FOR_OTHER_REASONS);
#ifndef __SANITIZE_ADDRESS__
    ck_assert_int_gt(sleeps_with("sleep"), SLEEPS_FOR_OTHER_REASONS);
#endif
}
END_TEST

START_TEST(a_wait_gives_the_thread_its_timer_slack_back)
{
    enum { OWN_SLACK = 70000 };
    assert_ok(prctl(PR_SET_TIMERSLACK, (unsigned long)OWN_SLACK, 0UL, 0UL, 0UL));
    sleeps_with("");
    ck_assert_int_eq(prctl(PR_GET_TIMERSLACK, 0UL, 0UL, 0UL, 0UL), OWN_SLACK);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests,
                   a_nap_and_waking_from_it_take_at_most_a_fiftieth_of_the_wait_or_a_millisecond);
    tcase_add_test(tests, a_wait_sleeps_unless_the_environment_says_spin);
    tcase_add_test(tests, a_wait_gives_the_thread_its_timer_slack_back);
    tcase_add_test(tests, an_idle_wait_and_an_idle_thread_sleep_and_still_get_the_message);
}
