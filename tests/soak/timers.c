/* Timers, deadlines and polls. */
#include "soak.h"

#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int tell_if_due(mfut_future *timer, mfut_future *result, void *due)
{
    (void)timer;
    return set_word(result, now() >= *(double *)due);
}

static void wait_for_timer(void)
{
    static double due;
    double delay = draw_delay();
    mfut_future *f;
    due = now() + delay;
    must(mfut_after(delay, &f));
    must(mfut_chain(&f, tell_if_due, &due));
    expect_word("a timer", f, true);
}

struct countdown {
    size_t polls_left;
    uint64_t answer;
};

static int count_down(mfut_future *result, void *arg)
{
    struct countdown *countdown = arg;
    require(countdown->polls_left > 0);
    return --countdown->polls_left ? MFUT_ERR_PENDING : set_word(result, countdown->answer);
}

/* If a deadline that is met left its timer behind, an hour's worth of them would pile up. */
static void meet_deadline(void)
{
    static struct countdown countdown;
    mfut_future *polled, *f;
    uint64_t answer = draw();
    countdown = (struct countdown){.polls_left = draw_size(4), .answer = answer};
    must(mfut_from_poll(count_down, &countdown, &polled));
    must(mfut_with_timeout(polled, 3600, &f));
    mfut_release(polled);
    expect_word("a poll within its deadline", f, answer);
}

static void miss_deadline(void)
{
    mfut_future *slow, *f;
    must(mfut_after(3600, &slow));
    must(mfut_with_timeout(slow, draw_delay(), &f));
    mfut_release(slow);
    expect_failure("a timer past its deadline", f, MFUT_ERR_TIMEOUT, "time");
}

static void start(void)
{
    wait_for_timer();
    meet_deadline();
    miss_deadline();
}

const struct activity timers = {.start = start};
