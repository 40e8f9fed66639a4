/* A program whose MPI calls are left alone, by MFUT_INTERCEPT=off. */
#include "../bridge/peers.h"
#include "config.h"

#include <stdlib.h>
#include <string.h>

const struct plan plan = {
    .name = "unwrapped", .ranks = "1", .levels = "multiple", .own_init = true};

#ifdef HAVE_MPIX_GREQUEST_START
enum { BY_HOOK = MFUT_DRIVEN_BY_OWN_REQUESTS };
#else
enum { BY_HOOK = 0 };
#endif

/* The whole test suite can be run with the wrappers preloaded. */
static unsigned expected_drivers(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "mfut-pmpi")
               ? MFUT_DRIVEN_BY_OWN_REQUESTS | MFUT_DRIVEN_BY_POINT_TO_POINT
               : BY_HOOK;
}

START_TEST(a_request_is_either_driven_or_refused_with_advice)
{
    int polls = 100;
    MPI_Request request;
    unsetenv("MFUT_PROGRESS");
    assert_ok(mfut_init(NULL));
    ck_assert_uint_eq(mfut_driven_by(), expected_drivers());
    mfut_future *f = polled(count_down, &polls);
    if (expected_drivers()) {
        wait_on(request_for(f));
        assert_int(f, 0);
    } else {
        assert_fails(mfut_request(f, MFUT_REQUEST_QUIET, &request), MFUT_ERR_STATE, "mfut-pmpi");
        assert_contains(mfut_last_error(), "MFUT_INTERCEPT");
        assert_contains(mfut_last_error(), "MFUT_PROGRESS=thread");
        ck_assert(request == MPI_REQUEST_NULL);
    }
    assert_ok(finish(f));
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(the_thread_alone_drives_a_request_in_every_call)
{
    int polls = 100;
    assert_ok(mfut_init(&(mfut_options){sizeof(mfut_options), MFUT_PROGRESS_THREAD}));
    ck_assert_uint_eq(mfut_driven_by(), expected_drivers() | MFUT_DRIVEN_BY_THREAD);
    MPI_Request requests[] = {MPI_REQUEST_NULL, into_request(polled(count_down, &polls))};
    assert_ok(complete_with(_i, 2, requests, NULL));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(polls, 0);
}
END_TEST

static int count_poll(mfut_future *result, void *polls)
{
    ++*(int *)polls;
    return mfut_cancel_requested(result) ? MFUT_ERR_CANCELLED : MFUT_ERR_PENDING;
}

/* Binding is never undone, so the last of these meets calls that are bound. */
START_TEST(the_setting_decides_for_each_run_whether_a_plain_test_drives)
{
    static const char *const settings[] = {"off", " On\r", "0"};
    int polls = 0, found;
    unsetenv("MFUT_PROGRESS");
    setenv("MFUT_INTERCEPT", settings[_i], true);
    assert_ok(mfut_init(NULL));
    bool drives = _i == 1 || expected_drivers() & MFUT_DRIVEN_BY_POINT_TO_POINT;
    ck_assert_int_eq(!!(mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT), drives);
    assert_ok(mfut_from_poll(count_poll, &polls, NULL));
    MPI_Iprobe(0, TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    ck_assert_int_eq(polls, drives);
    assert_ok(mfut_finalize());
    setenv("MFUT_INTERCEPT", "maybe", true);
    assert_fails(mfut_init(NULL), MFUT_ERR_ARG, "on or off");
}
END_TEST

void add_tests(TCase *tests)
{
    setenv("MFUT_INTERCEPT", "off", true);
    tcase_add_test(tests, a_request_is_either_driven_or_refused_with_advice);
    tcase_add_loop_test(tests, the_thread_alone_drives_a_request_in_every_call, 0, CALL_COUNT);
    tcase_add_loop_test(tests, the_setting_decides_for_each_run_whether_a_plain_test_drives, 0, 3);
}
