/* mfut_init and mfut_finalize, and what works before, between and after them. */
#include "common.h"

#include <signal.h>
#include <string.h>

const struct plan plan = {
    .name = "lifetime", .ranks = "1", .levels = USUAL_LEVELS, .own_init = true};

enum { CREATING_CALLS = 10 };

/* Counts the calls that give MFUT_ERR_STATE and no handle. `input` may be NULL, for those calls
 * that need none. */
static int count_refused_creations(mfut_future *input)
{
    int refused = 0;
    mfut_future *out;
    MPI_Request request = MPI_REQUEST_NULL;
#define TRY(call) (out = stale_pointer(), refused += (call) == MFUT_ERR_STATE && !out)
    TRY(mfut_create(&out));
    TRY(mfut_collect_all(NULL, 0, &out));
    TRY(mfut_from_poll(poll_until_cancelled, NULL, &out));
    TRY(mfut_from_request(&request, 0, &out));
    TRY(mfut_isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &out));
    TRY(mfut_irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &out));
    TRY(mfut_probe_recv(0, 0, MPI_COMM_SELF, &out));
    if (input) {
        TRY(mfut_then(input, add_one, NULL, &out));
        TRY(mfut_collect_any(&input, 1, &out));
        TRY(mfut_shield(input, &out));
    }
    return refused;
}

/* This comes first, to see the library before it has ever started. */
START_TEST(before_init_nothing_can_be_created)
{
    mfut_future *f;
    ck_assert_str_eq(mfut_last_error(), "");
    ck_assert_int_eq(count_refused_creations(NULL), CREATING_CALLS - 3);
    assert_fails(mfut_create(&f), MFUT_ERR_STATE, "mfut_init");
    assert_fails(mfut_progress(), MFUT_ERR_STATE, "mfut_init");
    assert_fails(mfut_finalize(), MFUT_ERR_STATE, "mfut_init");
    ck_assert_uint_eq(mfut_driven_by(), 0);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

struct surroundings {
    MPI_Errhandler handlers[2];
    void (*actions[32])(int);
    int blocked[32];
};

static struct surroundings look_around(void)
{
    struct surroundings seen;
    sigset_t mask;
    memset(&seen, 0, sizeof seen);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &seen.handlers[0]);
    MPI_Comm_get_errhandler(MPI_COMM_SELF, &seen.handlers[1]);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        seen.actions[number] = action.sa_handler;
        seen.blocked[number] = sigismember(&mask, number);
    }
    return seen;
}

/* This has the first successful mfut_init, which does the most. */
START_TEST(the_library_leaves_error_handlers_signals_and_messages_alone)
{
    int sent = 7, received = 0, stray;
    MPI_Request send;
    struct surroundings before = look_around();
    MPI_Isend(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &send);
    assert_ok(mfut_init(NULL));
    assert_ok(mfut_progress());
    struct surroundings during = look_around();
    assert_ok(mfut_finalize());
    struct surroundings after = look_around();
    ck_assert_mem_eq(&during, &before, sizeof before);
    ck_assert_mem_eq(&after, &before, sizeof before);
    MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &stray, MPI_STATUS_IGNORE);
    ck_assert(received == 7 && !stray);
}
END_TEST

START_TEST(only_the_last_of_nested_finalizes_stops_the_library)
{
    assert_ok(mfut_init(NULL));
    assert_ok(mfut_init(NULL));
    assert_code(mfut_init(&(mfut_options){0}), MFUT_ERR_ARG);
    mfut_future *f = new_promise();
    assert_ok(mfut_finalize());
    assert_code(mfut_wait_for(f, 0), MFUT_ERR_PENDING);
    ck_assert(!mfut_cancel_requested(f));
    assert_ok(mfut_finalize());
    assert_fails(mfut_wait(f), MFUT_ERR_ABANDONED, "mfut_finalize");
    assert_fails(mfut_finalize(), MFUT_ERR_STATE, "mfut_init");
    mfut_release(f);
}
END_TEST

START_TEST(the_library_starts_again_and_takes_up_old_handles)
{
    mfut_future *f = NULL;
    for (int round = 1; round <= 3; round++) {
        int polls = 3;
        assert_ok(mfut_init(NULL));
        f = f ? f : ended_with(0);
        mfut_future *poll = polled(count_down, &polls);
        assert_ok(mfut_wait(poll));
        ck_assert(!mfut_cancel_requested(poll));
        assert_ok(mfut_chain(&f, add_one, NULL));
        mfut_release(poll);
        assert_ok(mfut_finalize());
        assert_int(f, round);
    }
    mfut_release(f);
}
END_TEST

START_TEST(finalize_cancels_everything_abandons_promises_and_runs_every_callback)
{
    struct witness seen = {0}, declined = {0};
    int buffer;
    assert_ok(mfut_init(NULL));
    mfut_future *unset = new_promise(), *willing = new_promise(), *receive, *probe;
    mfut_future *poll = polled(poll_until_cancelled, NULL), *shield = shield_of(poll);
    assert_ok(mfut_on_cancel(unset, witness_callback, &declined));
    assert_ok(mfut_on_cancel(willing, accept_cancel, NULL));
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    assert_ok(mfut_probe_recv(0, 1, MPI_COMM_SELF, &probe));
    mfut_future *child = then(unset, add_one, NULL), *all = all_of(FUTURES(receive, child));
    mfut_future *graph[] = {willing, receive, probe, poll, shield, unset, child, all};
    for (size_t i = 0; i < COUNT(graph); i++)
        assert_ok(mfut_add_done_callback(graph[i], witness_callback, &seen));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(seen.calls, COUNT(graph));
    ck_assert_int_eq(declined.calls, 1);
    for (size_t i = 0; i < COUNT(graph); i++)
        assert_code(code_of(graph[i]), i < 5 ? MFUT_ERR_CANCELLED : MFUT_ERR_ABANDONED);
    release_all(graph, COUNT(graph));
}
END_TEST

START_TEST(finalize_waits_for_what_cannot_be_stopped)
{
    int polls = 1000;
    assert_ok(mfut_init(NULL));
    mfut_future *f = polled(count_down, &polls);
    assert_ok(mfut_chain(&f, add_one, NULL));
    assert_ok(mfut_finalize());
    assert_int(f, 1);
    mfut_release(f);
}
END_TEST

START_TEST(finalize_ends_futures_that_wait_for_each_other)
{
    struct witness seen = {0};
    assert_ok(mfut_init(NULL));
    mfut_future *f = new_promise(), *inner = all_of(&f, 1), *all = all_of(&inner, 1);
    mfut_future *child = then(all, add_one, &seen);
    mfut_release(inner); /* two collections hide the cycle from mfut_set_from */
    assert_ok(mfut_set_from(f, child));
    assert_ok(mfut_finalize());
    assert_code(code_of(f), MFUT_ERR_ABANDONED);
    assert_code(code_of(child), MFUT_ERR_ABANDONED);
    ck_assert_int_eq(seen.calls, 1);
    RELEASE(f, all, child);
}
END_TEST

struct last_words {
    int refused_creations, init, progress, attach;
    struct witness attached;
};

static void speak_last_words(mfut_future *f, void *arg)
{
    struct last_words *words = arg;
    words->refused_creations = count_refused_creations(f);
    words->init = mfut_init(NULL);
    words->progress = mfut_progress();
    words->attach = mfut_add_done_callback(f, witness_callback, &words->attached);
}

START_TEST(callbacks_during_finalize_can_attach_but_not_create)
{
    struct last_words words = {0};
    assert_ok(mfut_init(NULL));
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, speak_last_words, &words));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(words.refused_creations, CREATING_CALLS);
    ck_assert_int_eq(words.init, MFUT_ERR_STATE);
    ck_assert(words.progress == 0 && words.attach == 0);
    ck_assert_int_eq(words.attached.calls, 1);
    mfut_release(f);
}
END_TEST

START_TEST(a_callback_during_finalize_can_wait_for_another_unset_promise)
{
    assert_ok(mfut_init(NULL));
    mfut_future *a = new_promise(), *b = new_promise();
    if (_i == 1)
        assert_ok(mfut_on_cancel(a, accept_cancel, NULL));
    mfut_future *after_a = then(a, wait_for_other, b), *after_b = then(b, wait_for_other, a);
    assert_ok(mfut_finalize());
    assert_code(code_of(after_a), MFUT_ERR_ABANDONED);
    assert_code(code_of(after_b), _i == 1 ? MFUT_ERR_CANCELLED : MFUT_ERR_ABANDONED);
    RELEASE(a, b, after_a, after_b);
}
END_TEST

static void count_refused_finalize(void *refusals)
{
    *(atomic_int *)refusals +=
        mfut_finalize() == MFUT_ERR_STATE && strstr(mfut_last_error(), "callback");
}

static void finalize_in_callback(mfut_future *f, void *refusals)
{
    (void)f;
    count_refused_finalize(refusals);
}

static int finalize_in_poll(mfut_future *result, void *refusals)
{
    finalize_in_callback(result, refusals);
    return 0;
}

START_TEST(no_kind_of_callback_can_finalize)
{
    atomic_int refusals = 0;
    assert_ok(mfut_init(NULL));
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, finalize_in_callback, &refusals));
    assert_ok(mfut_add_done_callback(f, finalize_in_callback, &refusals));
    assert_ok(mfut_from_poll(finalize_in_poll, &refusals, NULL));
    assert_ok(mfut_cancel(f));
    assert_ok(mfut_set_object(f, &refusals, count_refused_finalize));
    mfut_release(f);
    assert_ok(mfut_progress());
    let_thread_catch_up(refusals >= 4);
    ck_assert_int_eq(refusals, 4);
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(after_finalize_handles_can_be_read_waited_on_and_released)
{
    struct witness thing = {0}, refused = {0};
    assert_ok(mfut_init(NULL));
    mfut_future *value = ended_with(1), *object = new_promise(), *unset = new_promise();
    mfut_future *all = all_of(FUTURES(value, object)), *same = value;
    MPI_Request request;
    assert_ok(mfut_set_object(object, &thing, witness_destroy));
    assert_ok(mfut_request(unset, MFUT_REQUEST_QUIET, &request));
    assert_ok(mfut_finalize());

    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    assert_ok(mfut_get(value, &(int){0}, sizeof(int)));
    assert_ok(mfut_inputs(all, NULL, NULL));
    assert_code(mfut_wait_all(FUTURES(all, unset)), MFUT_ERR_ABANDONED);
    assert_ok(mfut_cancel(value));
    assert_code(set_int(unset, 1), MFUT_ERR_ALREADY_SET);
    ck_assert_int_eq(count_refused_creations(value), CREATING_CALLS);
    assert_fails(mfut_chain(&same, add_one, &refused), MFUT_ERR_STATE, "mfut_finalize");
    assert_code(mfut_add_done_callback(value, witness_callback, &refused), MFUT_ERR_STATE);
    assert_code(mfut_defer(value, witness_destroy, &refused), MFUT_ERR_STATE);
    assert_code(mfut_progress(), MFUT_ERR_STATE);
    ck_assert(same == value && refused.calls == 0 && mfut_driven_by() == 0);
    ck_assert_uint_eq(live_futures(), 4);
    RELEASE(value, object, unset, all);
    ck_assert(ran_once_here(&thing));
}
END_TEST

START_TEST(no_destructor_from_another_thread_is_lost_around_finalize)
{
    struct witness before = {0}, after = {0};
    assert_ok(mfut_init(NULL));
    mfut_future *early = new_promise(), *late = new_promise();
    assert_ok(mfut_set_object(early, &before, witness_destroy));
    assert_ok(mfut_set_object(late, &after, witness_destroy));
    assert_ok(on_other_thread(release_future, early));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(before.calls, 1);
    assert_ok(on_other_thread(release_future, late));
    ck_assert_int_eq(after.calls, 1);
}
END_TEST

struct customer {
    atomic_bool begun;
    int attached;
    struct witness seen;
};

/* Makes promises with children until that is refused. */
static int create_until_refused(void *arg)
{
    struct customer *customer = arg;
    mfut_future *f = NULL, *child = NULL;
    int code = 0;
    while (code == 0) {
        RELEASE(f, child);
        child = NULL;
        code = mfut_create(&f);
        if (code == 0)
            code = mfut_then(f, add_one, &customer->seen, &child);
        customer->attached += code == 0;
        customer->begun = true;
        if (customer->attached % 64 == 0 && code == 0)
            mfut_wait_for(child, 1e-4);
    }
    RELEASE(f, child);
    return code;
}

START_TEST(a_thread_that_races_with_finalize_is_refused_and_loses_no_callback)
{
    for (int round = 0; round < 20; round++) {
        struct customer customer = {0};
        struct thread thread;
        assert_ok(mfut_init(NULL));
        start_thread(&thread, create_until_refused, &customer);
        await_flag(&customer.begun);
        assert_ok(mfut_finalize());
        assert_code(join_thread(&thread), MFUT_ERR_STATE);
        ck_assert_int_eq(customer.seen.calls, customer.attached);
    }
}
END_TEST

START_TEST(finalize_wakes_a_thread_that_waits_for_an_unset_promise)
{
    struct thread waiter;
    assert_ok(mfut_init(NULL));
    mfut_future *f = new_promise();
    start_thread(&waiter, wait_for_future, f);
    assert_ok(mfut_finalize());
    assert_code(join_thread(&waiter), MFUT_ERR_ABANDONED);
    mfut_release(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, before_init_nothing_can_be_created);
    tcase_add_test(tests, the_library_leaves_error_handlers_signals_and_messages_alone);
    tcase_add_test(tests, only_the_last_of_nested_finalizes_stops_the_library);
    tcase_add_test(tests, the_library_starts_again_and_takes_up_old_handles);
    tcase_add_test(tests, finalize_cancels_everything_abandons_promises_and_runs_every_callback);
    tcase_add_test(tests, finalize_waits_for_what_cannot_be_stopped);
    tcase_add_test(tests, finalize_ends_futures_that_wait_for_each_other);
    tcase_add_test(tests, callbacks_during_finalize_can_attach_but_not_create);
    tcase_add_loop_test(tests, a_callback_during_finalize_can_wait_for_another_unset_promise, 0, 2);
    tcase_add_test(tests, no_kind_of_callback_can_finalize);
    tcase_add_test(tests, after_finalize_handles_can_be_read_waited_on_and_released);
    tcase_add_test(tests, no_destructor_from_another_thread_is_lost_around_finalize);
    tcase_add_test(tests, a_thread_that_races_with_finalize_is_refused_and_loses_no_callback);
    tcase_add_test(tests, finalize_wakes_a_thread_that_waits_for_an_unset_promise);
}
