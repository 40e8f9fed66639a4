/* Waiting for long costs little. Counting passes keeps that independent of the machine's load. */
#include "../bridge/peers.h"

#include <mfut/extension.h>
#include <stdlib.h>
#include <time.h>

const struct plan plan = {.name = "idling", .ranks = "2", .levels = "multiple", .own_init = true};

/* A sleeper makes about a thousand passes a second, and a loop that never sleeps a million. */
enum { IDLE_SECONDS = 5, MOST_PASSES = IDLE_SECONDS * 50000 };

static atomic_long passes;

/* Unlike a poll function, a source is no reason to stay awake. */
static bool count_pass(mfut_ext_source *source)
{
    (void)source;
    passes++;
    return false;
}

static void do_nothing(mfut_ext_source *source)
{
    (void)source;
}

/* Rank 0 idles in mfut_wait. Meanwhile rank 1 is away, and leaves its receive to the thread. */
START_TEST(an_idle_wait_and_an_idle_thread_sleep_and_still_get_the_message)
{
    static mfut_ext_source counter = {.poll = count_pass, .finalize = do_nothing};
    mfut_options options = {sizeof options, world_rank == 1 ? MFUT_PROGRESS_THREAD : 0};
    int value = UNTOUCHED;
    unsetenv("MFUT_PROGRESS");
    assert_ok(mfut_init(&options));
    mfut_ext_add_source(&counter);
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

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_idle_wait_and_an_idle_thread_sleep_and_still_get_the_message);
}
