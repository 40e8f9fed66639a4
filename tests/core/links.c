/* Futures that end as another does. */
#include "common.h"

#include <string.h>

const struct plan plan = {.name = "links", .ranks = "1", .levels = USUAL_LEVELS};

START_TEST(a_link_ends_with_its_source_without_progress)
{
    struct witness seen = {0};
    mfut_future *source = new_promise(), *early = link_to(source);
    assert_ok(mfut_add_done_callback(early, witness_callback, &seen));
    assert_pending(early);
    assert_ok(set_int(source, 4));
    mfut_future *late = link_to(source);
    mfut_release(source);
    ck_assert_uint_eq(live_futures(), 2);
    assert_int(early, 4);
    assert_int(late, 4);
    ck_assert(ran_once_here(&seen));
    RELEASE(early, late);
}
END_TEST

START_TEST(a_link_takes_the_code_and_message_of_a_failure)
{
    mfut_future *source = new_promise(), *early = link_to(source);
    assert_ok(mfut_set_error(source, OTHER_APP_ERROR, "the cause"));
    mfut_future *late = link_to(source);
    mfut_release(source);
    assert_failed(early, OTHER_APP_ERROR, "the cause");
    assert_failed(late, OTHER_APP_ERROR, "the cause");
    RELEASE(early, late);
}
END_TEST

START_TEST(a_large_value_is_shared_and_outlives_its_first_future)
{
    char bytes[4096];
    memset(bytes, 3, sizeof bytes);
    mfut_future *source = new_promise(), *f = link_to(source);
    const void *original, *shared;
    assert_ok(mfut_set_result(source, bytes, sizeof bytes));
    assert_ok(mfut_value(source, &original, NULL));
    assert_ok(mfut_value(f, &shared, NULL));
    ck_assert_ptr_eq(shared, original);
    mfut_release(source);
    ck_assert_uint_eq(live_futures(), 1);
    ck_assert(holds(f, bytes, sizeof bytes));
    mfut_release(f);
}
END_TEST

START_TEST(a_shared_value_is_destroyed_with_the_last_future_that_has_it)
{
    struct witness value = {0};
    mfut_future *source = new_promise(), *f = link_to(source), *shield = shield_of(f);
    assert_ok(_i ? mfut_set_object(source, &value, witness_destroy)
                 : mfut_set_result_owned(source, &value, sizeof value, witness_destroy));
    RELEASE(source, f);
    ck_assert_uint_eq(live_futures(), 1);
    const void *data = NULL;
    void *object = NULL;
    assert_ok(_i ? mfut_object(shield, &object) : mfut_value(shield, &data, NULL));
    ck_assert_ptr_eq(_i ? object : data, &value);
    ck_assert_int_eq(value.calls, 0);
    mfut_release(shield);
    ck_assert(ran_once_here(&value));
}
END_TEST

START_TEST(a_linked_promise_is_not_abandoned_when_released)
{
    mfut_future *source = new_promise(), *f = link_to(source), *child = then(f, add_one, NULL);
    mfut_release(f);
    assert_pending(child);
    assert_ok(set_int(source, 1));
    assert_int(child, 2);
    RELEASE(source, child);
}
END_TEST

START_TEST(forwarding_links_and_gives_up_the_handle)
{
    mfut_future *head = new_promise(), *source = then(head, add_one, NULL), *f = new_promise();
    assert_ok(mfut_forward(f, &source));
    ck_assert_ptr_null(source);
    assert_ok(set_int(head, 1));
    assert_int(f, 2);
    ck_assert_uint_eq(live_futures(), 2);
    RELEASE(head, f);
}
END_TEST

START_TEST(a_function_can_make_its_result_wait_for_another_future)
{
    mfut_future *parent = new_promise(), *inner = new_promise();
    mfut_future *child = then(parent, link_result, inner);
    assert_ok(set_int(parent, 1));
    assert_pending(child);
    assert_code(set_int(child, 3), MFUT_ERR_ALREADY_SET);
    assert_ok(set_int(inner, 2));
    assert_int(child, 2);
    RELEASE(parent, inner, child);
}
END_TEST

START_TEST(a_function_can_link_its_result_to_its_parent)
{
    mfut_future *parent = new_promise(), *child = then(parent, link_result, parent);
    assert_ok(set_int(parent, 1));
    assert_int(child, 1);
    RELEASE(parent, child);
}
END_TEST

struct early_link {
    mfut_future *source;
    bool done_inside;
};

static int link_end_source_and_fail(mfut_future *parent, mfut_future *result, void *arg)
{
    struct early_link *link = arg;
    link_result(parent, result, link->source);
    set_int(link->source, 8); /* refused, and harmless, if it had ended */
    link->done_inside = mfut_done(result);
    return APP_ERROR;
}

START_TEST(a_linked_result_takes_effect_on_return_whatever_is_returned)
{
    struct early_link link = {.source = _i ? ended_with(8) : new_promise()};
    mfut_future *parent = ended_with(1), *child = then(parent, link_end_source_and_fail, &link);
    ck_assert(!link.done_inside);
    assert_int(child, 8);
    RELEASE(parent, child, link.source);
}
END_TEST

START_TEST(a_future_cannot_be_linked_to_itself)
{
    mfut_future *f = new_promise(), *same = f;
    assert_fails(mfut_set_from(f, f), MFUT_ERR_ARG, "itself");
    assert_fails(mfut_forward(f, &same), MFUT_ERR_ARG, "itself");
    ck_assert_ptr_eq(same, f);
    assert_ok(set_int(f, 1));
    mfut_release(f);
}
END_TEST

START_TEST(a_cycle_of_up_to_64_links_and_functions_is_refused)
{
    mfut_future *f = new_promise(), *tail = mfut_retain(f);
    for (int length = 1; length <= 64; length++) {
        mfut_future *next = length % 2 ? link_to(tail) : then(tail, add_one, NULL);
        mfut_release(tail);
        tail = next;
        assert_fails(mfut_set_from(f, tail), MFUT_ERR_ARG, "itself");
    }
    assert_ok(set_int(f, 0));
    assert_int(tail, 32);
    RELEASE(f, tail);
}
END_TEST

START_TEST(a_future_cannot_be_linked_to_a_collection_that_keeps_it)
{
    mfut_future *winner = ended_with(1), *f = new_promise();
    mfut_future *any = any_of(FUTURES(winner, f)), *all = all_of(FUTURES(winner, f));
    assert_fails(mfut_set_from(f, any), MFUT_ERR_ARG, "itself");
    assert_fails(mfut_set_from(f, all), MFUT_ERR_ARG, "itself");
    RELEASE(winner, f, any, all);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

static int link_to_own_child(mfut_future *parent, mfut_future *result, void *child)
{
    return link_result(parent, result, *(mfut_future **)child);
}

START_TEST(a_result_cannot_be_linked_to_its_own_child)
{
    mfut_future *parent = new_promise(), *grandchild = NULL;
    mfut_future *child = then(parent, link_to_own_child, (void *)&grandchild);
    grandchild = then(child, add_one, NULL);
    assert_ok(set_int(parent, 1));
    assert_fails(code_of(grandchild), MFUT_ERR_ARG, "itself");
    RELEASE(parent, child, grandchild);
}
END_TEST

/* Each step links the last promise to the next, and releases it before or after that. */
START_TEST(a_line_of_links_keeps_only_what_somebody_can_still_see)
{
    enum { STEPS = 1000 };
    struct witness seen = {0};
    mfut_future *head = new_promise(), *last = mfut_retain(head), *held = NULL, *shield = NULL;
    for (int step = 0; step < STEPS; step++) {
        mfut_future *next = new_promise();
        assert_ok(mfut_set_from(last, next));
        if (step == 100)
            held = mfut_retain(last);
        if (step == 200)
            assert_ok(mfut_add_done_callback(last, witness_callback, &seen));
        if (step == 300)
            shield = shield_of(last);
        mfut_release(last);
        last = next;
    }
    ck_assert_uint_le(live_futures(), 8);
    assert_ok(mfut_cancel(head));
    ck_assert(mfut_cancel_requested(last));
    assert_ok(set_int(last, 7));
    assert_int(head, 7);
    assert_int(held, 7);
    assert_int(shield, 7);
    ck_assert_int_eq(seen.calls, 1);
    RELEASE(head, last, held, shield);
}
END_TEST

struct ready_loop {
    int steps_left, most_alive;
    struct witness destroyed;
    int made;
};

static int take_ready_step(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    struct ready_loop *loop = arg;
    int alive = loop->made - loop->destroyed.calls;
    loop->most_alive = alive > loop->most_alive ? alive : loop->most_alive;
    if (loop->steps_left-- == 0)
        return 0;
    mfut_future *next;
    loop->made++;
    int code = mfut_create(&next);
    code = code ? code : mfut_set_object(next, &loop->destroyed, witness_destroy);
    code = code ? code : mfut_chain(&next, take_ready_step, loop);
    return code ? code : mfut_forward(result, &next);
}

START_TEST(a_loop_whose_steps_are_all_ready_destroys_their_values_as_it_goes)
{
    enum { STEPS = 10000 };
    struct ready_loop loop = {.steps_left = STEPS};
    mfut_future *start = ended_with(0), *end = then(start, take_ready_step, &loop);
    assert_empty(end);
    ck_assert_int_eq(loop.destroyed.calls, STEPS);
    ck_assert_int_le(loop.most_alive, 2L * MFUT_MAX_CALLBACK_DEPTH);
    RELEASE(start, end);
}
END_TEST

static int cancel_future(void *f)
{
    return mfut_cancel(f);
}

START_TEST(a_cancel_from_another_thread_reaches_the_end_of_a_growing_line)
{
    for (int round = 0; round < 200; round++) {
        struct thread canceller;
        mfut_future *head = new_promise(), *last = mfut_retain(head), *next;
        start_thread(&canceller, cancel_future, head);
        while (!canceller.finished && !mfut_create(&next) && !mfut_set_from(last, next)) {
            mfut_release(last);
            last = next;
        }
        assert_ok(join_thread(&canceller));
        ck_assert(mfut_cancel_requested(last));
        assert_ok(set_int(last, round));
        assert_int(head, round);
        RELEASE(head, last);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_link_ends_with_its_source_without_progress);
    tcase_add_test(tests, a_link_takes_the_code_and_message_of_a_failure);
    tcase_add_test(tests, a_large_value_is_shared_and_outlives_its_first_future);
    tcase_add_loop_test(tests, a_shared_value_is_destroyed_with_the_last_future_that_has_it, 0, 2);
    tcase_add_test(tests, a_linked_promise_is_not_abandoned_when_released);
    tcase_add_test(tests, forwarding_links_and_gives_up_the_handle);
    tcase_add_test(tests, a_function_can_make_its_result_wait_for_another_future);
    tcase_add_test(tests, a_function_can_link_its_result_to_its_parent);
    tcase_add_loop_test(tests, a_linked_result_takes_effect_on_return_whatever_is_returned, 0, 2);
    tcase_add_test(tests, a_line_of_links_keeps_only_what_somebody_can_still_see);
    tcase_add_test(tests, a_loop_whose_steps_are_all_ready_destroys_their_values_as_it_goes);
    tcase_add_test(tests, a_cancel_from_another_thread_reaches_the_end_of_a_growing_line);
    tcase_add_test(tests, a_future_cannot_be_linked_to_itself);
    tcase_add_test(tests, a_cycle_of_up_to_64_links_and_functions_is_refused);
    tcase_add_test(tests, a_future_cannot_be_linked_to_a_collection_that_keeps_it);
    tcase_add_test(tests, a_result_cannot_be_linked_to_its_own_child);
}
