/* Asking for the progress thread, and libraries that share mfut without knowing it. */
#include "../bridge/peers.h"

#include <stdlib.h>

const struct plan plan = {
    .name = "starting", .ranks = "1", .levels = "serialized multiple", .own_init = true};

static const mfut_options with_thread = {sizeof with_thread, MFUT_PROGRESS_THREAD};

static int init_with(const char *setting, const mfut_options *options)
{
    setenv("MFUT_PROGRESS", setting, 1);
    int code = mfut_init(options);
    unsetenv("MFUT_PROGRESS");
    return code;
}

/* Below MPI_THREAD_MULTIPLE, it must have been refused in the name of whoever asked. */
static void expect_thread(int code, const char *asked_by)
{
    if (thread_level == MPI_THREAD_MULTIPLE) {
        assert_ok(code);
        ck_assert(!driven_inline());
        assert_ok(mfut_finalize());
    } else {
        assert_fails(code, MFUT_ERR_THREAD, "MPI_THREAD_MULTIPLE");
        assert_contains(mfut_last_error(), asked_by);
    }
    ck_assert_uint_eq(mfut_driven_by(), 0);
}

static const char *const for_thread[] = {"thread", "THREAD", "  Thread\t\n"};
static const char *const for_inline[] = {"inline", " INLINE ", "", "  "};
static const char *const bad[] = {"threads", "threa", "1", "thread inline", "th read", "inline,"};

START_TEST(the_environment_asks_for_the_thread)
{
    expect_thread(init_with(for_thread[_i], NULL), "MFUT_PROGRESS=thread");
}
END_TEST

START_TEST(the_flag_asks_for_the_thread_whatever_the_environment_says)
{
    expect_thread(init_with(for_inline[_i], &with_thread), "MFUT_PROGRESS_THREAD");
}
END_TEST

START_TEST(no_thread_starts_unasked)
{
    assert_ok(init_with(for_inline[_i], NULL));
    ck_assert(driven_inline());
    ck_assert(mfut_driven_by() & MFUT_DRIVEN_BY_OWN_REQUESTS);
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(a_bad_setting_is_quoted_and_starts_nothing)
{
    assert_fails(init_with(bad[_i], &with_thread), MFUT_ERR_ARG, bad[_i]);
    assert_contains(mfut_last_error(), "inline or thread");
    assert_code(mfut_finalize(), MFUT_ERR_STATE);
}
END_TEST

/* A library with a receive of its own, on a tag of its own. */
struct library {
    int tag, value;
    MPI_Request request;
};

static void begin_work(struct library *library)
{
    mfut_future *f = receiving(&library->value, 1, 0, library->tag);
    assert_ok(mfut_chain(&f, read_int, &library->value));
    library->request = into_request(f);
}

static void end_work_and_close(struct library *library)
{
    send_int(library->tag, 0, library->tag);
    assert_local_status(wait_on(library->request), sizeof(int));
    ck_assert_int_eq(library->value, library->tag);
    assert_ok(mfut_finalize());
}

START_TEST(two_libraries_close_in_either_order)
{
    struct library libraries[] = {{.tag = TAG}, {.tag = OTHER_TAG}};
    for (int i = 0; i < 2; i++) {
        assert_ok(init_with("", NULL));
        begin_work(&libraries[i]);
    }
    end_work_and_close(&libraries[_i]);
    end_work_and_close(&libraries[1 - _i]);
    ck_assert_uint_eq(mfut_driven_by(), 0);
}
END_TEST

START_TEST(one_library_asks_for_the_thread_while_the_other_is_at_work)
{
    struct library first = {.tag = TAG}, second = {.tag = OTHER_TAG};
    bool allowed = thread_level == MPI_THREAD_MULTIPLE;
    assert_ok(init_with("", NULL));
    begin_work(&first);
    assert_code(mfut_init(&with_thread), allowed ? 0 : MFUT_ERR_THREAD);
    if (allowed) {
        begin_work(&second);
        end_work_and_close(&second);
    }
    ck_assert(driven_inline() == !allowed);
    end_work_and_close(&first);
    ck_assert_uint_eq(mfut_driven_by(), 0);

    assert_ok(mfut_init(NULL));
    ck_assert(driven_inline());
    assert_ok(mfut_finalize());
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_environment_asks_for_the_thread, 0, COUNT(for_thread));
    tcase_add_loop_test(tests, the_flag_asks_for_the_thread_whatever_the_environment_says, 0,
                        COUNT(for_inline));
    tcase_add_loop_test(tests, no_thread_starts_unasked, 0, COUNT(for_inline));
    tcase_add_loop_test(tests, a_bad_setting_is_quoted_and_starts_nothing, 0, COUNT(bad));
    tcase_add_loop_test(tests, two_libraries_close_in_either_order, 0, 2);
    tcase_add_test(tests, one_library_asks_for_the_thread_while_the_other_is_at_work);
}
