/* mfut_from_poll, and the passes of progress that drive it. */
#include "common.h"

const struct plan plan = {.name = "polls", .ranks = "1", .levels = USUAL_LEVELS};

START_TEST(each_pass_polls_once_until_the_poll_ends)
{
    if (!driven_inline()) /* the thread adds passes */
        return;
    int polls = 3;
    mfut_future *f = polled(count_down, &polls);
    for (int left = 3; left > 0; left--) {
        ck_assert_int_eq(polls, left);
        assert_pending(f);
        assert_ok(mfut_progress());
    }
    assert_int(f, 0);
    assert_ok(mfut_progress());
    ck_assert_int_eq(polls, 0);
    mfut_release(f);
}
END_TEST

static int return_code(mfut_future *result, void *code)
{
    (void)result;
    return *(int *)code;
}

START_TEST(the_return_code_of_a_poll_is_its_outcome)
{
    mfut_future *good = polled(return_code, &(int){0}),
                *bad = polled(return_code, &(int){APP_ERROR});
    assert_ok(mfut_progress());
    let_thread_catch_up(mfut_done(good) && mfut_done(bad));
    assert_empty(good);
    assert_code(code_of(bad), APP_ERROR);
    RELEASE(good, bad);
}
END_TEST

struct settler {
    mfut_future *source; /* or NULL, to set a value */
    atomic_int calls;
};

static int settle_but_say_pending(mfut_future *result, void *arg)
{
    struct settler *settler = arg;
    settler->calls++;
    if (settler->source)
        mfut_set_from(result, settler->source);
    else
        set_int(result, 5);
    return MFUT_ERR_PENDING;
}

START_TEST(setting_or_linking_the_result_ends_the_polling)
{
    struct settler sets = {0}, links = {.source = new_promise()};
    mfut_future *set = polled(settle_but_say_pending, &sets);
    mfut_future *linked = polled(settle_but_say_pending, &links);
    for (int i = 0; i < 3; i++)
        assert_ok(mfut_progress());
    let_thread_catch_up(mfut_done(set) && links.calls > 0);
    ck_assert(sets.calls == 1 && links.calls == 1);
    assert_int(set, 5);
    assert_pending(linked);
    assert_ok(mfut_cancel(linked));
    let_thread_catch_up(mfut_cancel_requested(links.source));
    ck_assert(mfut_cancel_requested(links.source));
    assert_ok(set_int(links.source, 6));
    let_thread_catch_up(mfut_done(linked));
    assert_int(linked, 6);
    RELEASE(set, linked, links.source);
}
END_TEST

START_TEST(a_poll_cannot_be_set_between_its_turns)
{
    if (!driven_inline()) /* the thread may be giving it a turn */
        return;
    int polls = 2;
    mfut_future *f = polled(count_down, &polls);
    assert_ok(mfut_progress());
    assert_code(set_int(f, 9), MFUT_ERR_STATE);
    assert_ok(mfut_wait(f));
    assert_int(f, 0);
    mfut_release(f);
}
END_TEST

START_TEST(a_poll_decides_what_a_request_to_cancel_means)
{
    int polls = 5;
    mfut_future *stubborn = polled(count_down, &polls),
                *willing = polled(poll_until_cancelled, NULL);
    assert_code(mfut_wait_for(willing, 0), MFUT_ERR_PENDING);
    assert_ok(mfut_cancel(stubborn));
    assert_ok(mfut_cancel(willing));
    assert_code(mfut_wait(willing), MFUT_ERR_CANCELLED);
    assert_ok(mfut_wait(stubborn));
    RELEASE(stubborn, willing);
}
END_TEST

START_TEST(released_and_declined_polls_run_to_their_end)
{
    int released = 2, declined = 2;
    mfut_release(polled(count_down, &released));
    assert_ok(mfut_from_poll(count_down, &declined, NULL));
    assert_ok(mfut_progress());
    assert_ok(mfut_progress());
    let_thread_catch_up(live_futures() == 0);
    ck_assert(released == 0 && declined == 0);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

struct reentrant {
    int polls_left, depth;
    bool overlapped;
};

static int poll_with_progress(mfut_future *result, void *arg)
{
    struct reentrant *poll = arg;
    poll->overlapped |= poll->depth++ > 0;
    int code = mfut_progress();
    poll->depth--;
    return code ? code : count_down(result, &poll->polls_left);
}

START_TEST(progress_inside_a_poll_does_not_call_that_poll)
{
    struct reentrant first = {.polls_left = 20}, second = {.polls_left = 30};
    mfut_future *a = polled(poll_with_progress, &first), *b = polled(poll_with_progress, &second);
    assert_ok(mfut_wait_all(FUTURES(a, b)));
    ck_assert(!first.overlapped && !second.overlapped);
    ck_assert(first.polls_left == 0 && second.polls_left == 0);
    RELEASE(a, b);
}
END_TEST

static int progress_and_wait(mfut_future *parent, mfut_future *result, void *other)
{
    int code = mfut_progress();
    if (code == 0)
        code = mfut_wait(other);
    return code ? code : add_one(parent, result, NULL);
}

/* open-mpi/ompi#6991 */
START_TEST(a_long_poll_and_later_ones_end_although_a_callback_reenters_progress)
{
    int polls[] = {1000, 1500, 1000};
    mfut_future *first = polled(count_down, &polls[0]), *second = polled(count_down, &polls[1]);
    MPI_Request request;
    assert_ok(mfut_chain(&first, progress_and_wait, second));
    assert_ok(mfut_request(first, 0, &request));
    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    assert_int(first, 1);
    mfut_future *later = polled(count_down, &polls[2]);
    assert_ok(mfut_into_request(&later, &request));
    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    ck_assert(polls[0] == 0 && polls[1] == 0 && polls[2] == 0);
    RELEASE(first, second);
}
END_TEST

/* A progress thread makes passes of its own, which a test cannot count. */
static _Thread_local int turns_on_this_thread;

static int count_turns(mfut_future *result, void *turns)
{
    turns_on_this_thread++;
    ++*(atomic_int *)turns;
    return poll_until_cancelled(result, NULL);
}

START_TEST(a_pass_tests_all_of_up_to_64_polls)
{
    if (!driven_inline()) /* the thread adds passes */
        return;
    static atomic_int turns[64];
    for (size_t i = 0; i < COUNT(turns); i++)
        assert_ok(mfut_from_poll(count_turns, &turns[i], NULL));
    assert_ok(mfut_progress());
    for (size_t i = 0; i < COUNT(turns); i++)
        ck_assert_int_eq(turns[i], 1);
}
END_TEST

START_TEST(among_many_polls_a_pass_is_bounded_and_none_starves)
{
    enum { POLLS = 6400, PASSES = POLLS / 64 + 1 };
    static atomic_int turns[POLLS];
    int errors = 0, starved = 0;
    turns_on_this_thread = 0;
    for (int i = 0; i < POLLS; i++)
        errors += mfut_from_poll(count_turns, &turns[i], NULL) != 0;
    for (int i = 0; i < PASSES; i++)
        errors += mfut_progress() != 0;
    int total = turns_on_this_thread;
    for (int i = 0; i < POLLS; i++) {
        let_thread_catch_up(turns[i] > 0);
        starved += turns[i] == 0;
    }
    ck_assert_int_eq(errors, 0);
    ck_assert_int_eq(starved, 0);
    ck_assert_int_le(total, 2L * 64 * PASSES);
}
END_TEST

static int start_successor(mfut_future *result, void *generations)
{
    (void)result;
    turns_on_this_thread++;
    return ++*(atomic_int *)generations < 100000
               ? mfut_from_poll(start_successor, generations, NULL)
               : 0;
}

START_TEST(a_pass_returns_although_polls_keep_starting_new_ones)
{
    static atomic_int generations;
    turns_on_this_thread = 0;
    assert_ok(mfut_from_poll(start_successor, &generations, NULL));
    assert_ok(mfut_progress());
    ck_assert_int_le(turns_on_this_thread, 2L * 64);
    let_thread_catch_up(generations >= 1);
    ck_assert_int_ge(generations, 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_pass_polls_once_until_the_poll_ends);
    tcase_add_test(tests, the_return_code_of_a_poll_is_its_outcome);
    tcase_add_test(tests, setting_or_linking_the_result_ends_the_polling);
    tcase_add_test(tests, a_poll_cannot_be_set_between_its_turns);
    tcase_add_test(tests, a_poll_decides_what_a_request_to_cancel_means);
    tcase_add_test(tests, released_and_declined_polls_run_to_their_end);
    tcase_add_test(tests, progress_inside_a_poll_does_not_call_that_poll);
    tcase_add_test(tests, a_long_poll_and_later_ones_end_although_a_callback_reenters_progress);
    tcase_add_test(tests, a_pass_tests_all_of_up_to_64_polls);
    tcase_add_test(tests, among_many_polls_a_pass_is_bounded_and_none_starves);
    tcase_add_test(tests, a_pass_returns_although_polls_keep_starting_new_ones);
}
