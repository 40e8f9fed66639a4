/* Where a request to cancel travels, and what each kind of future does with it. */
#include "common.h"

const struct plan plan = {.name = "cancellation", .ranks = "1", .levels = USUAL_LEVELS};

START_TEST(a_promise_notes_the_request_and_runs_to_its_own_end)
{
    mfut_future *f = new_promise();
    ck_assert(!mfut_cancel_requested(f));
    assert_ok(mfut_cancel(f));
    ck_assert(mfut_cancel_requested(f));
    assert_code(mfut_wait_for(f, 0), MFUT_ERR_PENDING);
    assert_ok(set_int(f, 1));
    assert_int(f, 1);
    ck_assert(mfut_cancel_requested(f));
    mfut_release(f);
}
END_TEST

START_TEST(an_ended_future_ignores_requests_and_handlers)
{
    struct witness handler = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, witness_callback, &handler));
    assert_ok(set_int(f, 1));
    assert_ok(mfut_cancel(f));
    assert_ok(mfut_on_cancel(f, witness_callback, &handler));
    ck_assert(!mfut_cancel_requested(f));
    ck_assert_int_eq(handler.calls, 0);
    assert_int(f, 1);
    mfut_release(f);
}
END_TEST

START_TEST(a_handler_runs_once_while_pending_and_may_decline)
{
    struct witness handler = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, witness_callback, &handler));
    ck_assert_int_eq(handler.calls, 0);
    assert_ok(mfut_cancel(f));
    assert_ok(mfut_cancel(f));
    ck_assert(ran_once_here(&handler));
    ck_assert_int_eq(handler.code, MFUT_ERR_PENDING);
    assert_ok(set_int(f, 1));
    ck_assert_int_eq(handler.calls, 1);
    mfut_release(f);
}
END_TEST

START_TEST(a_handler_given_after_the_request_runs_at_once)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_cancel(f));
    assert_ok(mfut_on_cancel(f, accept_cancel, NULL));
    assert_failed(f, MFUT_ERR_CANCELLED, "the handler gave up");
    mfut_release(f);
}
END_TEST

START_TEST(abandoning_a_promise_does_not_run_its_handler)
{
    struct witness handler = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, witness_callback, &handler));
    mfut_release(f);
    ck_assert_int_eq(handler.calls, 0);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

static void accept_and_mark(mfut_future *promise, void *mark)
{
    accept_cancel(promise, NULL);
    mfut_progress();
    mark_destroy(mark);
}

START_TEST(callbacks_wait_for_the_handler_that_ends_their_promise)
{
    char order[4] = "";
    struct mark handler = {order, 'a'}, deferred = {order, 'b'};
    mfut_future *f = new_promise();
    assert_ok(mfut_defer(f, mark_destroy, &deferred));
    assert_ok(mfut_on_cancel(f, accept_and_mark, &handler));
    assert_ok(mfut_cancel(f));
    ck_assert_str_eq(order, "ab");
    mfut_release(f);
}
END_TEST

START_TEST(only_a_promise_takes_a_handler_and_only_one)
{
    struct witness first = {0}, refused = {0};
    mfut_future *f = new_promise(), *child = then(f, add_one, NULL);
    assert_ok(mfut_on_cancel(f, witness_callback, &first));
    assert_fails(mfut_on_cancel(f, witness_callback, &refused), MFUT_ERR_ALREADY_SET, "handler");
    assert_fails(mfut_on_cancel(child, witness_callback, &refused), MFUT_ERR_STATE, "promise");
    assert_ok(mfut_cancel(child));
    assert_code(mfut_on_cancel(f, witness_callback, &refused), MFUT_ERR_ALREADY_SET);
    ck_assert_int_eq(first.calls, 1);
    ck_assert_int_eq(refused.calls, 0);
    RELEASE(f, child);
}
END_TEST

START_TEST(a_request_travels_up_through_every_kind_of_dependent)
{
    mfut_future *a = new_promise(), *b = new_promise(), *c = new_promise();
    mfut_future *any = any_of(FUTURES(a, b)), *linked = link_to(c);
    mfut_future *all = all_of(FUTURES(any, linked)), *tail = then(all, add_one, NULL);
    assert_ok(mfut_chain(&tail, add_one, NULL));
    assert_ok(mfut_cancel(tail));
    mfut_future *graph[] = {a, b, c, any, linked, all, tail};
    for (size_t i = 0; i < COUNT(graph); i++) {
        ck_assert(mfut_cancel_requested(graph[i]));
        assert_pending(graph[i]);
    }
    release_all(graph, COUNT(graph));
}
END_TEST

START_TEST(a_request_does_not_travel_down_but_the_outcome_of_a_shared_parent_does)
{
    struct witness seen = {0};
    mfut_future *parent = new_promise(), *child = then(parent, add_one, &seen);
    mfut_future *sibling = then(parent, add_one, NULL);
    assert_ok(mfut_on_cancel(parent, accept_cancel, NULL));
    assert_ok(mfut_cancel(child));
    ck_assert(ran_once_here(&seen) && seen.code == MFUT_ERR_CANCELLED);
    assert_failed(child, MFUT_ERR_CANCELLED, "the handler gave up");
    assert_cancelled(sibling);
    ck_assert(!mfut_cancel_requested(sibling));
    RELEASE(parent, child, sibling);
}
END_TEST

START_TEST(children_and_collections_end_by_their_own_rule_after_a_request)
{
    mfut_future *f = new_promise(), *chained = mfut_retain(f);
    assert_ok(mfut_chain(&chained, add_one, NULL));
    mfut_future *all = all_of(&chained, 1), *any = any_of(&all, 1);
    assert_ok(mfut_cancel(any));
    assert_ok(set_int(f, 1));
    assert_int(chained, 2);
    assert_empty(all);
    assert_winner(any, 0);
    RELEASE(f, chained, all, any);
}
END_TEST

START_TEST(a_request_reaches_every_input_although_the_first_ends_the_collection)
{
    mfut_future *a = new_promise(), *b = new_promise(), *any = any_of(FUTURES(a, b));
    assert_ok(mfut_on_cancel(a, accept_cancel, NULL));
    assert_ok(mfut_on_cancel(b, accept_cancel, NULL));
    assert_ok(mfut_cancel(any));
    assert_cancelled(a);
    assert_cancelled(b);
    assert_ok(code_of(any));
    RELEASE(a, b, any);
}
END_TEST

START_TEST(a_request_reaches_what_is_linked_later)
{
    mfut_future *promise = new_promise(), *source = new_promise();
    mfut_future *parent = new_promise(), *inner = new_promise();
    mfut_future *child = then(parent, link_result, inner);
    assert_ok(mfut_cancel(promise));
    assert_ok(mfut_set_from(promise, source));
    ck_assert(mfut_cancel_requested(source));
    assert_ok(mfut_on_cancel(inner, accept_cancel, NULL));
    assert_ok(mfut_cancel(child));
    ck_assert(!mfut_cancel_requested(inner));
    assert_ok(set_int(parent, 1));
    assert_cancelled(child);
    RELEASE(promise, source, parent, inner, child);
}
END_TEST

START_TEST(a_request_visits_each_future_of_a_lattice_once)
{
    /* There are 2^64 paths from the top to the bottom. */
    struct witness handler = {0};
    mfut_future *bottom = new_promise(), *top = mfut_retain(bottom);
    assert_ok(mfut_on_cancel(bottom, accept_cancel, &handler));
    for (int i = 0; i < 64; i++) {
        mfut_future *next = all_of(FUTURES(top, top));
        mfut_release(top);
        top = next;
    }
    assert_ok(mfut_cancel(top));
    ck_assert_int_eq(handler.calls, 1);
    assert_cancelled(top);
    RELEASE(bottom, top);
}
END_TEST

START_TEST(a_shield_ends_as_its_source_does)
{
    mfut_future *good = new_promise(), *bad = failed_with(APP_ERROR, "bad");
    mfut_future *of_good = shield_of(good), *of_bad = shield_of(bad);
    assert_pending(of_good);
    assert_ok(set_int(good, 1));
    assert_ok(mfut_cancel(of_good));
    assert_int(of_good, 1);
    assert_failed(of_bad, APP_ERROR, "bad");
    RELEASE(good, bad, of_good, of_bad);
}
END_TEST

START_TEST(cancelling_a_shield_ends_it_alone_and_at_once)
{
    mfut_future *source = new_promise(), *shield = shield_of(source), *other = shield_of(source);
    mfut_future *child = then(shield, add_one, NULL);
    assert_ok(mfut_cancel(_i ? child : shield));
    assert_cancelled(shield);
    assert_cancelled(child);
    ck_assert(!mfut_cancel_requested(source));
    RELEASE(shield, child);
    ck_assert_uint_eq(live_futures(), 2);
    assert_ok(set_int(source, 1));
    assert_int(other, 1);
    RELEASE(source, other);
}
END_TEST

START_TEST(a_cancelled_graph_has_let_go_of_its_buffer_when_it_ends)
{
    int buffer = 0, sent = 7, received = 0;
    mfut_future *receive, *bad = failed_with(APP_ERROR, "bad");
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    mfut_future *all = all_of(FUTURES(bad, receive));
    assert_code(mfut_wait_for(all, 0), MFUT_ERR_PENDING);
    assert_ok(mfut_cancel(all));
    assert_code(mfut_wait(all), APP_ERROR);
    assert_cancelled(receive);
    assert_ok(MPI_Sendrecv(&sent, 1, MPI_INT, 0, 0, &received, 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                           MPI_STATUS_IGNORE));
    ck_assert_int_eq(received, 7);
    ck_assert_int_eq(buffer, 0);
    RELEASE(receive, bad, all);
}
END_TEST

START_TEST(work_goes_on_behind_a_cancelled_shield_and_an_ended_any)
{
    int buffer = 0, sent = 7;
    mfut_future *receive, *ended = ended_with(1);
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    mfut_future *shield = shield_of(receive), *any = any_of(FUTURES(receive, ended));
    assert_ok(mfut_cancel(shield));
    assert_code(mfut_wait(shield), MFUT_ERR_CANCELLED);
    assert_ok(mfut_wait(any));
    RELEASE(shield, any, ended);
    assert_ok(mfut_progress());
    assert_ok(mfut_isend(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF, NULL));
    assert_ok(mfut_wait(receive));
    ck_assert_int_eq(buffer, 7);
    mfut_release(receive);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_promise_notes_the_request_and_runs_to_its_own_end);
    tcase_add_test(tests, an_ended_future_ignores_requests_and_handlers);
    tcase_add_test(tests, a_handler_runs_once_while_pending_and_may_decline);
    tcase_add_test(tests, a_handler_given_after_the_request_runs_at_once);
    tcase_add_test(tests, abandoning_a_promise_does_not_run_its_handler);
    tcase_add_test(tests, callbacks_wait_for_the_handler_that_ends_their_promise);
    tcase_add_test(tests, only_a_promise_takes_a_handler_and_only_one);
    tcase_add_test(tests, a_request_travels_up_through_every_kind_of_dependent);
    tcase_add_test(tests, a_request_does_not_travel_down_but_the_outcome_of_a_shared_parent_does);
    tcase_add_test(tests, children_and_collections_end_by_their_own_rule_after_a_request);
    tcase_add_test(tests, a_request_reaches_every_input_although_the_first_ends_the_collection);
    tcase_add_test(tests, a_request_reaches_what_is_linked_later);
    tcase_add_test(tests, a_request_visits_each_future_of_a_lattice_once);
    tcase_add_test(tests, a_shield_ends_as_its_source_does);
    tcase_add_loop_test(tests, cancelling_a_shield_ends_it_alone_and_at_once, 0, 2);
    tcase_add_test(tests, a_cancelled_graph_has_let_go_of_its_buffer_when_it_ends);
    tcase_add_test(tests, work_goes_on_behind_a_cancelled_shield_and_an_ended_any);
}
