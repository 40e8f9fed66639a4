/* Bad arguments give a code, and a message that names the call and the cause. */
#include "common.h"

#include <math.h>

const struct plan plan = {.name = "misuse", .ranks = "1", .levels = "single"};

#define assert_refused(function, arguments, cause)                                                 \
    do {                                                                                           \
        assert_fails(function arguments, MFUT_ERR_ARG, cause);                                     \
        assert_contains(mfut_last_error(), #function ":");                                         \
    } while (0)

#define assert_refuses_null(function, ...) assert_refused(function, (__VA_ARGS__), "NULL")

START_TEST(setting_refuses_null)
{
    struct witness consumed = {0};
    mfut_future *f = new_promise(), *none = NULL, *held = f;
    assert_refuses_null(mfut_create, NULL);
    assert_refuses_null(mfut_set_result, NULL, "x", 1);
    assert_refuses_null(mfut_set_result, f, NULL, 1);
    assert_refuses_null(mfut_set_result_owned, NULL, &consumed, 1, witness_destroy);
    assert_refuses_null(mfut_set_result_owned, f, NULL, 1, NULL);
    assert_refuses_null(mfut_set_object, NULL, &consumed, witness_destroy);
    assert_refuses_null(mfut_set_error, NULL, APP_ERROR, "bad");
    assert_refuses_null(mfut_set_from, NULL, f);
    assert_refuses_null(mfut_set_from, f, NULL);
    assert_refuses_null(mfut_forward, NULL, &held);
    assert_refuses_null(mfut_forward, f, NULL);
    assert_refuses_null(mfut_forward, f, &none);
    ck_assert_int_eq(consumed.calls, 2);
    ck_assert_ptr_eq(held, f);
    assert_ok(set_int(f, 1));
    mfut_release(f);
}
END_TEST

START_TEST(reading_and_waiting_refuse_null)
{
    mfut_future *f = ended_with(1);
    void *object;
    int value;
    assert_refuses_null(mfut_value, NULL, NULL, NULL);
    assert_refuses_null(mfut_object, NULL, &object);
    assert_refuses_null(mfut_object, f, NULL);
    assert_refuses_null(mfut_inputs, NULL, NULL, NULL);
    assert_refuses_null(mfut_get, NULL, &value, sizeof value);
    assert_refuses_null(mfut_get, f, NULL, sizeof value);
    assert_refuses_null(mfut_wait, NULL);
    assert_refuses_null(mfut_wait_for, NULL, 0);
    assert_refuses_null(mfut_wait_all, NULL, 1);
    assert_refuses_null(mfut_wait_any, NULL, 1, NULL);
    assert_refuses_null(mfut_get_stats, NULL);
    mfut_release(f);
}
END_TEST

START_TEST(attaching_refuses_null_and_never_calls_back)
{
    struct witness seen = {0};
    mfut_future *f = ended_with(1), *none = NULL, *held = f;
    assert_refuses_null(mfut_add_done_callback, NULL, witness_callback, &seen);
    assert_refuses_null(mfut_add_done_callback, f, NULL, NULL);
    assert_refuses_null(mfut_defer, NULL, witness_destroy, &seen);
    assert_refuses_null(mfut_chain, NULL, add_one, &seen);
    assert_refuses_null(mfut_chain, &none, add_one, &seen);
    assert_refuses_null(mfut_chain, &held, NULL, NULL);
    assert_refuses_null(mfut_on_cancel, NULL, witness_callback, &seen);
    assert_refuses_null(mfut_on_cancel, f, NULL, NULL);
    assert_refuses_null(mfut_cancel, NULL);
    assert_ok(mfut_progress());
    ck_assert_ptr_eq(held, f);
    ck_assert_int_eq(seen.calls, 0);
    mfut_release(f);
}
END_TEST

START_TEST(a_refused_call_clears_its_output_handle)
{
    mfut_future *f = ended_with(1), *out[6];
    for (size_t i = 0; i < COUNT(out); i++)
        out[i] = stale_pointer();
    assert_refuses_null(mfut_then, NULL, add_one, NULL, &out[0]);
    assert_refuses_null(mfut_then, f, NULL, NULL, &out[1]);
    assert_refuses_null(mfut_collect_all, NULL, 1, &out[2]);
    assert_refuses_null(mfut_collect_any, NULL, 1, &out[3]);
    assert_refuses_null(mfut_shield, NULL, &out[4]);
    assert_refuses_null(mfut_from_poll, NULL, NULL, &out[5]);
    for (size_t i = 0; i < COUNT(out); i++)
        ck_assert_ptr_null(out[i]);
    mfut_release(f);
}
END_TEST

START_TEST(calls_that_cannot_fail_accept_null)
{
    mfut_release(NULL);
    ck_assert_ptr_null(mfut_retain(NULL));
    ck_assert(!mfut_done(NULL));
    ck_assert(!mfut_cancel_requested(NULL));
    ck_assert_str_eq(mfut_error_message(NULL), "");
}
END_TEST

START_TEST(success_and_pending_are_no_error_codes)
{
    mfut_future *f = new_promise();
    assert_refused(mfut_set_error, (f, 0, "bad"), "0");
    assert_refused(mfut_set_error, (f, MFUT_ERR_PENDING, "bad"), "MFUT_ERR_PENDING");
    assert_ok(set_int(f, 1));
    mfut_release(f);
}
END_TEST

START_TEST(a_negative_time_or_nan_is_refused_even_for_an_ended_future)
{
    mfut_future *f = ended_with(1);
    assert_refused(mfut_wait_for, (f, -2), "-2");
    assert_refused(mfut_wait_for, (f, -INFINITY), "inf");
    assert_refused(mfut_wait_for, (f, NAN), "nan");
    mfut_release(f);
}
END_TEST

START_TEST(a_size_that_no_memory_could_hold_is_refused)
{
    mfut_future *f = new_promise();
    assert_fails(mfut_set_result(f, "x", SIZE_MAX), MFUT_ERR_NOMEM, "memory");
    assert_ok(set_int(f, 1));
    mfut_release(f);
}
END_TEST

START_TEST(options_need_their_size_and_known_flags)
{
    mfut_options unsized = {0}, flagged = {sizeof flagged, UINT64_C(1) << 40};
    assert_refused(mfut_init, (&unsized), "struct_size");
    assert_refused(mfut_init, (&flagged), "flag");
    assert_ok(mfut_init(&(mfut_options){.struct_size = sizeof(mfut_options)}));
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(options_of_a_later_version_are_taken_unless_a_new_field_is_set)
{
    struct {
        mfut_options known;
        uint64_t added;
    } later = {.known.struct_size = sizeof later};
    assert_ok(mfut_init(&later.known));
    assert_ok(mfut_finalize());
    later.added = 1;
    assert_refused(mfut_init, (&later.known), "struct_size");
}
END_TEST

START_TEST(statistics_fill_exactly_the_size_they_are_given)
{
    struct {
        mfut_stats known;
        size_t added;
    } stats = {.known = {.live_futures = 9, .live_requests = 9}, .added = 9};
    mfut_future *f = new_promise();
    assert_refused(mfut_get_stats, (&stats.known), "struct_size");
    stats.known.struct_size = offsetof(mfut_stats, live_requests);
    assert_ok(mfut_get_stats(&stats.known));
    ck_assert(stats.known.live_futures == 1 && stats.known.live_requests == 9);
    stats.known.struct_size = sizeof stats;
    assert_ok(mfut_get_stats(&stats.known));
    ck_assert(stats.known.live_requests == 0 && stats.added == 0);
    ck_assert_uint_eq(stats.known.struct_size, sizeof stats);
    mfut_release(f);
}
END_TEST

START_TEST(the_codes_keep_their_values_and_each_has_a_text_of_its_own)
{
    static const int codes[] = {MFUT_ERR_ARG,       MFUT_ERR_NOMEM,   MFUT_ERR_STATE,
                                MFUT_ERR_THREAD,    MFUT_ERR_PENDING, MFUT_ERR_ALREADY_SET,
                                MFUT_ERR_CANCELLED, MFUT_ERR_TIMEOUT, MFUT_ERR_ABANDONED,
                                MFUT_ERR_MPI,       MFUT_ERR_LIMIT,   MFUT_ERR_NOT_FOUND,
                                MFUT_ERR_TYPE,      MFUT_ERR_DEVICE,  MFUT_ERR_EXCEPTION,
                                MFUT_SUCCESS,       APP_ERROR};
    for (int i = 0; i < (int)COUNT(codes); i++) {
        if (codes[i] < 0)
            ck_assert_int_eq(codes[i], -30001 - i);
        ck_assert_str_ne(mfut_strerror(codes[i]), "");
        for (int j = 0; j < i; j++)
            ck_assert_str_ne(mfut_strerror(codes[i]), mfut_strerror(codes[j]));
    }
}
END_TEST

static void fail_in_destructor(void *unused)
{
    (void)unused;
    mfut_cancel(NULL);
}

START_TEST(a_destructor_does_not_replace_the_message_of_the_refusal)
{
    mfut_future *f = ended_with(1);
    assert_fails(mfut_set_object(f, f, fail_in_destructor), MFUT_ERR_ALREADY_SET, "already");
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, setting_refuses_null);
    tcase_add_test(tests, reading_and_waiting_refuse_null);
    tcase_add_test(tests, attaching_refuses_null_and_never_calls_back);
    tcase_add_test(tests, a_refused_call_clears_its_output_handle);
    tcase_add_test(tests, calls_that_cannot_fail_accept_null);
    tcase_add_test(tests, success_and_pending_are_no_error_codes);
    tcase_add_test(tests, a_negative_time_or_nan_is_refused_even_for_an_ended_future);
    tcase_add_test(tests, a_size_that_no_memory_could_hold_is_refused);
    tcase_add_test(tests, options_need_their_size_and_known_flags);
    tcase_add_test(tests, options_of_a_later_version_are_taken_unless_a_new_field_is_set);
    tcase_add_test(tests, statistics_fill_exactly_the_size_they_are_given);
    tcase_add_test(tests, the_codes_keep_their_values_and_each_has_a_text_of_its_own);
    tcase_add_test(tests, a_destructor_does_not_replace_the_message_of_the_refusal);
}
