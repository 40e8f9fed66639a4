/* The rule for reads and writes, as holds, messages, loans and the program's own kernels obey it.
 * Each test runs on the cpu and on OpenCL, or on the device that MFUT_TEST_DEVICE names. */
#include "rules.h"

#include <stdlib.h>

const struct plan plan = {.name = "device rules", .ranks = "1", .levels = THREADED_LEVELS};

static const char *names[] = {"cpu", "opencl"};
static int device_count = 1;
int unseen_failures;

static void count_unseen(const mfut_unseen_failure *failure, void *unused)
{
    (void)failure, (void)unused;
    unseen_failures++;
}

static int broken_kernel(const mfut_kernel_call *call, void *unused)
{
    (void)call, (void)unused;
    return mfut_backend_fail(BROKEN, "it diverged");
}

int broken_function(void *unused)
{
    return broken_kernel(NULL, unused);
}

mfut_device *device_of_run(int run)
{
    unseen_failures = 0;
    return device_named(names[run]);
}

void add_on_each_device(TCase *tests, const TTest *test)
{
    tcase_add_loop_test(tests, test, 0, device_count);
}

void add_tests(TCase *tests)
{
    int count = 0;
    if (getenv("MFUT_TEST_DEVICE"))
        names[0] = getenv("MFUT_TEST_DEVICE");
    else if (mfut_device_count("opencl", &count) == 0 && count > 0)
        device_count++;
    unsetenv("MFUT_MAX_INFLIGHT");
    mfut_set_unseen_handler(count_unseen, NULL);
    mfut_op_define("broken", same_shape, NULL);
    mfut_kernel_register("broken", "cpu", broken_kernel, NULL);
    tcase_add_checked_fixture(tests, NULL, let_go);
    add_tests_of_streams(tests);
    add_tests_of_tensors(tests);
    add_random_programs(tests);
}
