/* A program with one thread keeps its biased locks, which the watchdog borrows for a report. */
#include "../core/common.h"
#include "base/lock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

const struct plan plan = {.name = "bias", .ranks = "1", .levels = "single", .own_init = true};

static enum lock_mode mode_after_locking(mfut_future *f)
{
    mfut_release(mfut_retain(f));
    return mfi_locker.mode;
}

START_TEST(the_bias_returns_after_each_report_but_not_after_another_thread)
{
    int ends[2], saved = dup(STDERR_FILENO);
    char text[4096];
    setenv("MFUT_WATCHDOG", "10ms", true);
    assert_ok(mfut_init(NULL));
    ck_assert(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    mfut_future *f = new_promise();
    for (int report = 0; report < 3; report++) {
        while (read(ends[0], text, sizeof text) <= 0) /* locking all the while */
            mode_after_locking(f);
        while (mode_after_locking(f) != LOCK_BIASED)
            continue;
        mfut_release(ended_with(report)); /* which begins a new stall */
    }
    dup2(saved, STDERR_FILENO);
    assert_ok(on_other_thread(release_future, mfut_retain(f)));
    ck_assert_int_eq(mode_after_locking(f), LOCK_SHARED);
    mfut_release(f);
    assert_ok(mfut_finalize());
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_bias_returns_after_each_report_but_not_after_another_thread);
}
