/* How a future ends, what it then holds, and how long that lives. */
#include "common.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

const struct plan plan = {.name = "values", .ranks = "1", .levels = USUAL_LEVELS};

START_TEST(reading_a_pending_future_gives_pending_and_clears_the_outputs)
{
    mfut_future *f = new_promise();
    const void *data = stale_pointer();
    void *object = stale_pointer();
    size_t size = 1;
    MPI_Status status;
    ck_assert(!mfut_done(f));
    assert_code(mfut_value(f, &data, &size), MFUT_ERR_PENDING);
    ck_assert_ptr_null(data);
    ck_assert_uint_eq(size, 0);
    assert_code(mfut_object(f, &object), MFUT_ERR_PENDING);
    ck_assert_ptr_null(object);
    assert_code(mfut_mpi_status(f, &status), MFUT_ERR_PENDING);
    ck_assert_str_eq(mfut_error_message(f), "");
    mfut_release(f);
}
END_TEST

static const size_t sizes[] = {1, 8, 15, 16, 17, 24, 32, 33, 48, 64, 65, 4096, 1 << 20};

START_TEST(bytes_of_any_size_are_copied_and_aligned)
{
    size_t size = sizes[_i];
    unsigned char *bytes = malloc(size), *copy = malloc(size);
    ck_assert(bytes && copy);
    for (size_t i = 0; i < size; i++)
        bytes[i] = copy[i] = (unsigned char)(i * 7 + 1);
    mfut_future *f = new_promise();
    assert_ok(mfut_set_result(f, bytes, size));
    memset(bytes, 0, size);

    const void *data;
    ck_assert(mfut_done(f));
    ck_assert(holds(f, copy, size));
    assert_ok(mfut_value(f, &data, NULL));
    ck_assert_uint_eq((uintptr_t)data % alignof(max_align_t), 0);
    assert_ok(mfut_get(f, bytes, size));
    ck_assert_mem_eq(bytes, copy, size);
    ck_assert_str_eq(mfut_error_message(f), "");
    mfut_release(f);
    free(bytes);
    free(copy);
}
END_TEST

START_TEST(a_value_may_be_empty)
{
    mfut_future *f = new_promise();
    size_t size = 1;
    assert_ok(mfut_set_result(f, NULL, 0));
    assert_ok(mfut_value(f, NULL, &size));
    ck_assert_uint_eq(size, 0);
    assert_ok(mfut_get(f, NULL, 0));
    mfut_release(f);
}
END_TEST

START_TEST(owned_bytes_are_not_copied_and_go_with_the_last_reference)
{
    struct witness bytes = {0};
    mfut_future *f = new_promise();
    const void *data;
    size_t size;
    assert_ok(mfut_set_result_owned(f, &bytes, sizeof bytes, witness_destroy));
    assert_ok(mfut_value(f, &data, &size));
    ck_assert_ptr_eq(data, &bytes);
    ck_assert_uint_eq(size, sizeof bytes);
    ck_assert_ptr_eq(mfut_retain(f), f);
    mfut_release(f);
    ck_assert_int_eq(bytes.calls, 0);
    mfut_release(f);
    ck_assert(ran_once_here(&bytes));
}
END_TEST

START_TEST(an_object_is_handed_back_and_goes_with_its_future)
{
    struct witness thing = {0};
    mfut_future *f = new_promise();
    void *object;
    assert_ok(mfut_set_object(f, &thing, witness_destroy));
    assert_ok(mfut_wait(f));
    assert_ok(mfut_object(f, &object));
    ck_assert_ptr_eq(object, &thing);
    ck_assert_int_eq(thing.calls, 0);
    mfut_release(f);
    ck_assert(ran_once_here(&thing));
}
END_TEST

START_TEST(a_destroy_function_may_be_null)
{
    int value = 3;
    mfut_future *bytes = new_promise(), *object = new_promise();
    assert_ok(mfut_defer(bytes, NULL, &value));
    assert_ok(mfut_set_result_owned(bytes, &value, sizeof value, NULL));
    assert_ok(mfut_set_object(object, &value, NULL));
    assert_code(mfut_set_object(object, &value, NULL), MFUT_ERR_ALREADY_SET);
    assert_int(bytes, 3);
    RELEASE(bytes, object);
}
END_TEST

START_TEST(the_wrong_kind_or_size_is_a_type_error)
{
    int out = 9;
    void *object = stale_pointer();
    const void *data = stale_pointer();
    mfut_future *bytes = ended_with(1), *local = new_promise();
    assert_ok(mfut_set_object(local, &out, NULL));
    assert_fails(mfut_object(bytes, &object), MFUT_ERR_TYPE, "object");
    ck_assert_ptr_null(object);
    assert_fails(mfut_value(local, &data, NULL), MFUT_ERR_TYPE, "object");
    ck_assert_ptr_null(data);
    assert_fails(mfut_get(local, &out, sizeof out), MFUT_ERR_TYPE, "object");
    assert_fails(mfut_get(bytes, &out, 3), MFUT_ERR_TYPE, "3");
    assert_fails(mfut_get(bytes, &(int64_t){0}, 8), MFUT_ERR_TYPE, "8");
    ck_assert_int_eq(out, 9);
    RELEASE(bytes, local);
}
END_TEST

START_TEST(every_reader_reports_a_failure_with_its_message)
{
    mfut_future *f = new_promise(), *other = failed_with(OTHER_APP_ERROR, "unrelated");
    const void *data = stale_pointer();
    void *object = stale_pointer();
    size_t size = 1;
    int out = 9;
    assert_ok(mfut_set_error(f, APP_ERROR, "cell %d is %s", 12, "100% dry"));
    assert_failed(f, APP_ERROR, "cell 12 is 100% dry");
#define assert_reports(call)                                                                       \
    do {                                                                                           \
        assert_fails(mfut_wait(other), OTHER_APP_ERROR, "unrelated");                              \
        assert_code(call, APP_ERROR);                                                              \
        ck_assert_str_eq(mfut_last_error(), "cell 12 is 100% dry");                                \
    } while (0)
    assert_reports(mfut_value(f, &data, &size));
    assert_reports(mfut_object(f, &object));
    assert_reports(mfut_get(f, &out, sizeof out));
    assert_reports(mfut_wait(f));
    assert_reports(mfut_wait_for(f, 0));
    assert_reports(mfut_wait_all(&f, 1));
    assert_reports(mfut_wait_any(&f, 1, NULL));
    ck_assert(!data && !object && size == 0 && out == 9);
    RELEASE(f, other);
    ck_assert_str_eq(mfut_last_error(), "cell 12 is 100% dry");
}
END_TEST

START_TEST(a_long_message_is_kept_whole)
{
    char text[5000] = "";
    memset(text, 'x', sizeof text - 1);
    mfut_future *f = failed_with(APP_ERROR, text);
    ck_assert_uint_eq(strlen(mfut_error_message(f)), sizeof text - 1);
    assert_fails(mfut_wait(f), APP_ERROR, "xxxxxxxx");
    mfut_release(f);
}
END_TEST

START_TEST(the_last_error_can_become_a_message)
{
    mfut_future *cause = failed_with(APP_ERROR, "no fuel"), *f = new_promise();
    assert_code(mfut_wait(cause), APP_ERROR);
    assert_ok(mfut_set_error(f, APP_ERROR, "stalled: %s", mfut_last_error()));
    assert_failed(f, APP_ERROR, "stalled: no fuel");
    RELEASE(cause, f);
}
END_TEST

START_TEST(a_null_format_gives_the_text_of_the_code)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_set_error(f, MFUT_ERR_TIMEOUT, NULL));
    assert_failed(f, MFUT_ERR_TIMEOUT, mfut_strerror(MFUT_ERR_TIMEOUT));
    mfut_release(f);
}
END_TEST

static void assert_takes_no_second_set(mfut_future *f)
{
    struct witness consumed = {0};
    mfut_future *source = ended_with(2), *held = source;
    assert_fails(set_int(f, 2), MFUT_ERR_ALREADY_SET, "already");
    assert_fails(mfut_set_error(f, OTHER_APP_ERROR, "late"), MFUT_ERR_ALREADY_SET, "already");
    assert_fails(mfut_set_from(f, source), MFUT_ERR_ALREADY_SET, "already");
    assert_fails(mfut_forward(f, &held), MFUT_ERR_ALREADY_SET, "already");
    ck_assert_ptr_eq(held, source);
    assert_fails(mfut_set_result_owned(f, &consumed, 1, witness_destroy), MFUT_ERR_ALREADY_SET,
                 "already");
    assert_fails(mfut_set_object(f, &consumed, witness_destroy), MFUT_ERR_ALREADY_SET, "already");
    ck_assert_int_eq(consumed.calls, 2);
    mfut_release(source);
}

START_TEST(a_second_set_changes_nothing_but_consumes_what_it_was_given)
{
    mfut_future *value = ended_with(1), *error = failed_with(APP_ERROR, "first");
    mfut_future *source = new_promise(), *linked = link_to(source);
    mfut_future *child = then(value, add_one, NULL);
    assert_takes_no_second_set(value);
    assert_takes_no_second_set(error);
    assert_takes_no_second_set(linked);
    assert_takes_no_second_set(child);
    assert_int(value, 1);
    assert_failed(error, APP_ERROR, "first");
    assert_pending(linked);
    RELEASE(value, error, source, linked, child);
}
END_TEST

START_TEST(a_future_that_ends_by_itself_cannot_be_set)
{
    mfut_future *parent = new_promise(), *other = ended_with(1);
    mfut_future *derived[] = {then(parent, add_one, NULL), all_of(&parent, 1), any_of(&parent, 1),
                              shield_of(parent), polled(poll_until_cancelled, NULL)};
    /* A poll can be set during its turn, which a progress thread gives it at any time. */
    for (size_t i = 0; i < COUNT(derived) - !driven_inline(); i++) {
        struct witness consumed = {0};
        assert_fails(set_int(derived[i], 1), MFUT_ERR_STATE, "promise");
        assert_fails(mfut_set_error(derived[i], APP_ERROR, "no"), MFUT_ERR_STATE, "promise");
        assert_fails(mfut_set_from(derived[i], other), MFUT_ERR_STATE, "promise");
        assert_code(mfut_set_object(derived[i], &consumed, witness_destroy), MFUT_ERR_STATE);
        assert_code(mfut_set_result_owned(derived[i], &consumed, 1, witness_destroy),
                    MFUT_ERR_STATE);
        ck_assert_int_eq(consumed.calls, 2);
        assert_pending(derived[i]);
    }
    release_all(derived, COUNT(derived));
    RELEASE(parent, other);
}
END_TEST

START_TEST(an_unset_promise_is_abandoned_with_its_last_reference)
{
    struct witness seen = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    mfut_release(mfut_retain(f));
    ck_assert_int_eq(seen.calls, 0);
    mfut_release(f);
    ck_assert(ran_once_here(&seen));
    ck_assert_int_eq(seen.code, MFUT_ERR_ABANDONED);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(dependents_and_requests_do_not_keep_a_promise_from_being_abandoned)
{
    mfut_future *f = new_promise();
    mfut_future *dependents[] = {then(f, add_one, NULL), all_of(&f, 1), link_to(f), shield_of(f)};
    mfut_future *any = any_of(&f, 1);
    MPI_Request request;
    int complete;
    assert_ok(mfut_request(f, MFUT_REQUEST_QUIET, &request));
    mfut_release(f);
    for (size_t i = 0; i < COUNT(dependents); i++)
        assert_code(code_of(dependents[i]), MFUT_ERR_ABANDONED);
    assert_winner(any, 0);
    assert_ok(MPI_Test(&request, &complete, MPI_STATUS_IGNORE));
    ck_assert(complete);
    release_all(dependents, COUNT(dependents));
    mfut_release(any);
}
END_TEST

static void keep_future(mfut_future *f, void *kept)
{
    *(mfut_future **)kept = mfut_retain(f);
}

START_TEST(a_callback_can_keep_a_future_that_nobody_else_holds)
{
    mfut_future *f = new_promise(), *kept = NULL;
    assert_ok(mfut_add_done_callback(f, keep_future, (void *)&kept));
    mfut_release(f);
    ck_assert_uint_eq(live_futures(), 1);
    assert_fails(mfut_wait(kept), MFUT_ERR_ABANDONED, "promise");
    mfut_release(kept);
}
END_TEST

/* pytorch/pytorch#36502 */
START_TEST(many_dropped_promises_all_run_their_callbacks_and_are_freed)
{
    enum { PROMISES = 100000 };
    static mfut_future *promises[PROMISES];
    struct witness seen = {0};
    int errors = 0, abandoned = 0;
    for (int i = 0; i < PROMISES; i++) {
        errors += mfut_create(&promises[i]) != 0;
        errors += mfut_add_done_callback(promises[i], witness_callback, &seen) != 0;
    }
    ck_assert_int_eq(errors, 0);
    ck_assert_uint_eq(live_futures(), PROMISES);
    for (int i = 0; i < PROMISES; i++) {
        mfut_release(promises[i]);
        abandoned += atomic_exchange(&seen.code, 0) == MFUT_ERR_ABANDONED;
    }
    ck_assert_int_eq(abandoned, PROMISES);
    ck_assert_int_eq(seen.calls, PROMISES);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(an_error_object_goes_with_its_failure_and_is_destroyed_once)
{
    struct witness destroyed = {0};
    void *object = NULL;
    mfut_future *f = new_promise(), *all = all_of(FUTURES(f)), *chained = mfut_retain(all);
    assert_ok(mfut_chain(&chained, add_one, NULL));
    mfut_future *heirs[] = {f, all, chained, link_to(f), then(f, add_one, NULL)};
    assert_code(mfut_error_object(f, "a witness", &object), MFUT_ERR_PENDING);
    assert_ok(mfut_set_error_object(f, APP_ERROR, "why", "a witness", &destroyed, witness_destroy));
    for (size_t i = 0; i < COUNT(heirs); i++) {
        assert_failed(heirs[i], APP_ERROR, "why");
        assert_fails(mfut_error_object(heirs[i], "a judge", &object), MFUT_ERR_TYPE, "a judge");
        assert_ok(mfut_error_object(heirs[i], "a witness", &object));
        ck_assert_ptr_eq(object, &destroyed);
        ck_assert_int_eq(destroyed.calls, 0);
        mfut_release(heirs[i]);
    }
    ck_assert_int_eq(destroyed.calls, 1);
}
END_TEST

START_TEST(a_refused_error_object_is_consumed)
{
    struct witness gone = {0};
    mfut_future *f = new_promise(), *ended = ended_with(1);
    assert_code(mfut_set_error_object(f, 0, NULL, "kind", &gone, witness_destroy), MFUT_ERR_ARG);
    assert_code(mfut_set_error_object(f, 1, NULL, NULL, &gone, witness_destroy), MFUT_ERR_ARG);
    assert_code(mfut_set_error_object(ended, 1, NULL, "kind", &gone, witness_destroy),
                MFUT_ERR_ALREADY_SET);
    ck_assert_int_eq(gone.calls, 3);
    assert_pending(f);
    RELEASE(f, ended);
}
END_TEST

static int fail_with_a_message(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)result, (void)unused;
    return mfut_fail(APP_ERROR, "row %d is singular", 3);
}

START_TEST(a_function_can_give_its_code_a_message)
{
    mfut_future *f = ended_with(1);
    assert_ok(mfut_chain(&f, fail_with_a_message, NULL));
    assert_failed(f, APP_ERROR, "row 3 is singular");
    assert_fails(mfut_fail(0, "fine"), MFUT_ERR_ARG, "no failure");
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, reading_a_pending_future_gives_pending_and_clears_the_outputs);
    tcase_add_loop_test(tests, bytes_of_any_size_are_copied_and_aligned, 0, COUNT(sizes));
    tcase_add_test(tests, a_value_may_be_empty);
    tcase_add_test(tests, an_error_object_goes_with_its_failure_and_is_destroyed_once);
    tcase_add_test(tests, a_refused_error_object_is_consumed);
    tcase_add_test(tests, a_function_can_give_its_code_a_message);
    tcase_add_test(tests, owned_bytes_are_not_copied_and_go_with_the_last_reference);
    tcase_add_test(tests, an_object_is_handed_back_and_goes_with_its_future);
    tcase_add_test(tests, a_destroy_function_may_be_null);
    tcase_add_test(tests, the_wrong_kind_or_size_is_a_type_error);
    tcase_add_test(tests, every_reader_reports_a_failure_with_its_message);
    tcase_add_test(tests, a_long_message_is_kept_whole);
    tcase_add_test(tests, the_last_error_can_become_a_message);
    tcase_add_test(tests, a_null_format_gives_the_text_of_the_code);
    tcase_add_test(tests, a_second_set_changes_nothing_but_consumes_what_it_was_given);
    tcase_add_test(tests, a_future_that_ends_by_itself_cannot_be_set);
    tcase_add_test(tests, an_unset_promise_is_abandoned_with_its_last_reference);
    tcase_add_test(tests, dependents_and_requests_do_not_keep_a_promise_from_being_abandoned);
    tcase_add_test(tests, a_callback_can_keep_a_future_that_nobody_else_holds);
    tcase_add_test(tests, many_dropped_promises_all_run_their_callbacks_and_are_freed);
}
