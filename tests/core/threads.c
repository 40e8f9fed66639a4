/* What other threads may do. Below MPI_THREAD_MULTIPLE, callbacks and destructors wait for the
 * main thread; at that level they run where the future ends. */
#include "common.h"

#include <sched.h>
#include <string.h>

const struct plan plan = {
    .name = "threads", .ranks = "1", .levels = "funneled serialized multiple"};

enum { THREADS = 4, ROUNDS = 2000 };

static int set_to_one(void *f)
{
    return set_int(f, 1);
}

static int cancel(void *f)
{
    return mfut_cancel(f);
}

static void drive_until(const atomic_bool *flag)
{
    while (!*flag && mfut_progress() == 0)
        sched_yield();
}

static int drive_and_join(struct thread *thread)
{
    drive_until(&thread->finished);
    return join_thread(thread);
}

/* For what another thread, since joined, has made due. */
static void assert_runs_where_mpi_may_be_called(const struct witness *witness)
{
    bool anywhere = thread_level == MPI_THREAD_MULTIPLE;
    ck_assert_int_eq(witness->calls, anywhere);
    assert_ok(mfut_progress());
    ck_assert_int_eq(witness->calls, 1);
    ck_assert(ran_once_here(witness) != anywhere);
}

struct crowd {
    mfut_future *shared;
    struct witness callbacks;
    atomic_bool begun;
};

static int retain_and_attach(void *arg)
{
    struct crowd *crowd = arg;
    int errors = 0;
    for (int i = 0; i < 10 * ROUNDS; i++) {
        mfut_future *f = mfut_retain(crowd->shared);
        errors += mfut_add_done_callback(f, witness_callback, &crowd->callbacks) != 0;
        mfut_release(f);
        crowd->begun = true;
    }
    return errors;
}

static int join_in(void *arg)
{
    await_flag(&((struct crowd *)arg)->begun);
    return retain_and_attach(arg);
}

/* This comes first, since the library takes short cuts until it has met a second thread. */
START_TEST(threads_can_arrive_while_the_main_thread_is_busy_with_the_same_future)
{
    struct crowd crowd = {.shared = new_promise()};
    struct thread threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        start_thread(&threads[i], join_in, &crowd);
    int errors = retain_and_attach(&crowd);
    for (int i = 0; i < THREADS; i++)
        errors += join_thread(&threads[i]);
    ck_assert_int_eq(errors, 0);
    ck_assert_int_eq(crowd.callbacks.calls, 0);
    mfut_release(crowd.shared);
    ck_assert_int_eq(crowd.callbacks.calls, (THREADS + 1L) * 10 * ROUNDS);
}
END_TEST

START_TEST(a_callback_runs_where_mpi_may_be_called)
{
    struct witness seen = {0};
    mfut_future *f = new_promise(), *child = then(f, add_one, &seen);
    assert_ok(on_other_thread(set_to_one, f));
    assert_int(f, 1);
    assert_runs_where_mpi_may_be_called(&seen);
    assert_int(child, 2);
    RELEASE(f, child);
}
END_TEST

struct attachment {
    mfut_future *f;
    struct witness seen;
};

static int chain(void *arg)
{
    struct attachment *attachment = arg;
    return mfut_chain(&attachment->f, add_one, &attachment->seen);
}

START_TEST(a_callback_attached_to_an_ended_future_runs_where_mpi_may_be_called)
{
    struct attachment attachment = {.f = ended_with(1)};
    assert_ok(on_other_thread(chain, &attachment));
    assert_runs_where_mpi_may_be_called(&attachment.seen);
    assert_int(attachment.f, 2);
    mfut_release(attachment.f);
}
END_TEST

static int offer_object(void *arg)
{
    struct attachment *attachment = arg;
    return mfut_set_object(attachment->f, &attachment->seen, witness_destroy);
}

START_TEST(a_destructor_runs_where_mpi_may_be_called)
{
    struct attachment taken = {.f = new_promise()}, refused = {.f = taken.f};
    assert_ok(on_other_thread(offer_object, &taken));
    assert_code(on_other_thread(offer_object, &refused), MFUT_ERR_ALREADY_SET);
    assert_runs_where_mpi_may_be_called(&refused.seen);
    mfut_future *all = all_of(&taken.f, 1);
    mfut_release(taken.f);
    assert_ok(on_other_thread(release_future, all));
    assert_runs_where_mpi_may_be_called(&taken.seen);
}
END_TEST

START_TEST(the_callback_of_an_abandoned_promise_runs_where_mpi_may_be_called)
{
    struct witness seen = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    assert_ok(on_other_thread(release_future, f));
    assert_runs_where_mpi_may_be_called(&seen);
    ck_assert_int_eq(seen.code, MFUT_ERR_ABANDONED);
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

START_TEST(a_cancel_handler_runs_where_mpi_may_be_called)
{
    struct witness handler = {0};
    mfut_future *f = new_promise(), *all = all_of(&f, 1);
    assert_ok(mfut_on_cancel(f, accept_cancel, &handler));
    assert_ok(on_other_thread(cancel, all));
    ck_assert(mfut_cancel_requested(f));
    assert_runs_where_mpi_may_be_called(&handler);
    assert_cancelled(all);
    RELEASE(f, all);
}
END_TEST

START_TEST(a_handler_that_was_left_behind_does_not_start_once_its_promise_has_ended)
{
    struct witness handler = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_on_cancel(f, witness_callback, &handler));
    assert_ok(on_other_thread(cancel, f));
    assert_ok(set_int(f, 1));
    assert_ok(mfut_progress());
    ck_assert_int_eq(handler.calls, thread_level == MPI_THREAD_MULTIPLE);
    mfut_release(f);
}
END_TEST

START_TEST(links_shields_and_collections_do_not_wait_for_the_main_thread)
{
    struct witness earlier = {0};
    mfut_future *f = new_promise(), *never = new_promise(), *doomed = shield_of(never);
    assert_ok(mfut_add_done_callback(f, witness_callback, &earlier));
    mfut_future *linked = link_to(f), *shield = shield_of(linked), *all = all_of(&shield, 1);
    mfut_future *any = any_of(FUTURES(never, all));
    assert_ok(on_other_thread(set_to_one, f));
    assert_ok(on_other_thread(wait_for_future, any));
    assert_int(shield, 1);
    assert_winner(any, 1);
    assert_ok(on_other_thread(cancel, doomed));
    assert_cancelled(doomed);
    assert_runs_where_mpi_may_be_called(&earlier);
    RELEASE(f, never, doomed, linked, shield, all, any);
}
END_TEST

START_TEST(a_new_callback_does_not_overtake_one_that_was_left_behind)
{
    char order[4] = "";
    struct mark first = {order, 'a'}, second = {order, 'b'};
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, mark_callback, &first));
    assert_ok(on_other_thread(set_to_one, f));
    assert_ok(mfut_add_done_callback(f, mark_callback, &second));
    assert_ok(mfut_wait(f));
    ck_assert_str_eq(order, "ab");
    mfut_release(f);
}
END_TEST

START_TEST(the_callbacks_of_a_winner_from_another_thread_have_run_after_the_wait)
{
    struct witness seen = {0};
    mfut_future *f = new_promise();
    assert_ok(mfut_add_done_callback(f, witness_callback, &seen));
    mfut_future *any = any_of(&f, 1);
    assert_ok(on_other_thread(set_to_one, f));
    assert_ok(mfut_wait(any));
    ck_assert_int_eq(seen.calls, 1);
    RELEASE(f, any);
}
END_TEST

struct gate {
    atomic_bool entered, open, left;
};

static void pass_gate(mfut_future *f, void *arg)
{
    struct gate *gate = arg;
    (void)f;
    gate->entered = true;
    await_flag(&gate->open);
    gate->left = true;
}

struct bystander {
    mfut_future *f;
    struct gate gate;
    struct witness later;
    int calls_at_gate;
};

/* Uses the future while one of its callbacks is held up on another thread. */
static int attach_and_wait_at_gate(void *arg)
{
    struct bystander *bystander = arg;
    await_flag(&bystander->gate.entered);
    int attached = mfut_add_done_callback(bystander->f, witness_callback, &bystander->later);
    int waited = mfut_wait_for(bystander->f, 0.005);
    bystander->calls_at_gate = bystander->later.calls;
    bystander->gate.open = true;
    if (attached != 0 || waited != MFUT_ERR_PENDING)
        return APP_ERROR;
    return mfut_wait(bystander->f) != 0 || !bystander->gate.left || bystander->later.calls != 1;
}

START_TEST(a_running_callback_holds_no_lock_but_holds_up_later_callbacks_and_waits)
{
    struct bystander bystander = {.f = new_promise()};
    struct thread thread;
    assert_ok(mfut_add_done_callback(bystander.f, pass_gate, &bystander.gate));
    start_thread(&thread, attach_and_wait_at_gate, &bystander);
    assert_ok(set_int(bystander.f, 1));
    assert_ok(drive_and_join(&thread));
    ck_assert_int_eq(bystander.calls_at_gate, 0);
    mfut_release(bystander.f);
}
END_TEST

static int wait_briefly(void *f)
{
    return mfut_wait_for(f, 0.005);
}

START_TEST(a_wait_on_another_thread_drives_only_if_it_may_call_mpi)
{
    bool drives = thread_level == MPI_THREAD_MULTIPLE;
    int polls = 1;
    mfut_future *f = polled(count_down, &polls);
    /* A progress thread may take the poll, and then needs time to be scheduled. */
    int code = on_other_thread(driven_inline() ? wait_briefly : wait_for_future, f);
    assert_code(code, drives ? 0 : MFUT_ERR_PENDING);
    ck_assert_int_eq(polls, !drives);
    struct thread waiter;
    start_thread(&waiter, wait_for_future, f);
    assert_ok(drive_and_join(&waiter));
    mfut_release(f);
}
END_TEST

static bool refused_for_its_thread(int code)
{
    return code == MFUT_ERR_THREAD && strstr(mfut_last_error(), "thread");
}

static int count_refusals(void *unused)
{
    (void)unused;
    int refusals = refused_for_its_thread(mfut_progress());
    int code = mfut_init(NULL);
    refusals += refused_for_its_thread(code);
    if (code == 0 || thread_level != MPI_THREAD_MULTIPLE)
        refusals += refused_for_its_thread(mfut_finalize());
    return refusals;
}

START_TEST(progress_init_and_the_last_finalize_need_a_thread_that_may_call_mpi)
{
    ck_assert_int_eq(on_other_thread(count_refusals, NULL),
                     thread_level == MPI_THREAD_MULTIPLE ? 0 : 3);
}
END_TEST

static int finalize(void *unused)
{
    (void)unused;
    return mfut_finalize();
}

START_TEST(any_thread_may_undo_a_nested_init)
{
    assert_ok(mfut_init(NULL));
    assert_ok(on_other_thread(finalize, NULL));
}
END_TEST

static int fail_with_own_error(void *unused)
{
    (void)unused;
    bool fresh = strcmp(mfut_last_error(), "") == 0;
    mfut_cancel(NULL);
    return fresh && strstr(mfut_last_error(), "mfut_cancel");
}

START_TEST(each_thread_has_its_own_last_error)
{
    assert_code(mfut_wait(NULL), MFUT_ERR_ARG);
    ck_assert(on_other_thread(fail_with_own_error, NULL));
    assert_contains(mfut_last_error(), "mfut_wait");
}
END_TEST

/* Threads that go through the same promises in step. */
struct race {
    mfut_future *promises[ROUNDS], *answers[ROUNDS];
    pthread_barrier_t step;
    atomic_int entrants, wins[ROUNDS], winner[ROUNDS];
    struct witness values, callbacks;
};

static void prepare_race(struct race *race, unsigned threads)
{
    int errors = pthread_barrier_init(&race->step, NULL, threads);
    for (int i = 0; i < ROUNDS; i++)
        errors += mfut_create(&race->promises[i]) != 0 || mfut_create(&race->answers[i]) != 0;
    ck_assert_int_eq(errors, 0);
}

static void finish_race(struct race *race)
{
    release_all(race->promises, ROUNDS);
    release_all(race->answers, ROUNDS);
    pthread_barrier_destroy(&race->step);
    assert_ok(mfut_progress());
}

static int race_to_set(void *arg)
{
    struct race *race = arg;
    int me = race->entrants++, errors = 0;
    for (int i = 0; i < ROUNDS; i++) {
        mfut_future *f = race->promises[i];
        pthread_barrier_wait(&race->step);
        errors += mfut_add_done_callback(f, witness_callback, &race->callbacks) != 0;
        int code = me == 0   ? mfut_set_object(f, &race->values, witness_destroy)
                   : me == 1 ? mfut_set_from(f, race->answers[i])
                             : mfut_set_error(f, me, "thread %d", me);
        if (code == 0) {
            race->wins[i]++;
            race->winner[i] = me;
        }
        errors += code != 0 && code != MFUT_ERR_ALREADY_SET;
    }
    return errors;
}

START_TEST(of_racing_setters_exactly_one_wins)
{
    static struct race race;
    struct thread threads[THREADS];
    int errors = 0, wrong = 0;
    prepare_race(&race, THREADS);
    for (int i = 0; i < THREADS; i++)
        start_thread(&threads[i], race_to_set, &race);
    for (int i = 0; i < THREADS; i++)
        errors += drive_and_join(&threads[i]);
    for (int i = 0; i < ROUNDS; i++) {
        errors += mfut_set_error(race.answers[i], 1, "thread 1") != 0;
        wrong += race.wins[i] != 1 || mfut_wait(race.promises[i]) != race.winner[i];
    }
    finish_race(&race);
    ck_assert_int_eq(errors, 0);
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_eq(race.values.calls, ROUNDS);
    ck_assert_int_eq(race.callbacks.calls, (long)THREADS * ROUNDS);
}
END_TEST

/* Takes the kinds of wait in turn. */
static int wait_in_turn(mfut_future *f, int round)
{
    if (round % 3 == 0)
        return mfut_wait(f);
    return round % 3 == 1 ? mfut_wait_all(FUTURES(f, f)) : mfut_wait_any(FUTURES(NULL, f), NULL);
}

static int answer_each_round(void *arg)
{
    struct race *race = arg;
    int errors = 0;
    for (int i = 0; i < ROUNDS; i++)
        errors += wait_in_turn(race->promises[i], i) != 0 || set_int(race->answers[i], i) != 0;
    return errors;
}

START_TEST(no_wake_up_is_lost_between_two_waiting_threads)
{
    static struct race race;
    struct thread partner;
    int errors = 0;
    prepare_race(&race, 2);
    start_thread(&partner, answer_each_round, &race);
    for (int i = 0; i < ROUNDS; i++)
        errors += set_int(race.promises[i], i) != 0 || wait_in_turn(race.answers[i], i / 3) != 0 ||
                  !holds(race.answers[i], &i, sizeof i);
    ck_assert_int_eq(errors + join_thread(&partner), 0);
    finish_race(&race);
}
END_TEST

struct exclusive {
    atomic_int inside, overlaps;
    int polls_left;
};

static int poll_exclusively(mfut_future *result, void *arg)
{
    struct exclusive *poll = arg;
    poll->overlaps += poll->inside++ != 0;
    sched_yield();
    int code = count_down(result, &poll->polls_left);
    poll->inside--;
    return code;
}

START_TEST(a_poll_runs_on_one_thread_at_a_time_and_wakes_every_waiter)
{
    struct exclusive poll = {.polls_left = 200};
    struct thread threads[THREADS];
    mfut_future *f = polled(poll_exclusively, &poll);
    for (int i = 0; i < THREADS; i++)
        start_thread(&threads[i], wait_for_future, f);
    assert_ok(mfut_wait(f));
    for (int i = 0; i < THREADS; i++)
        assert_ok(drive_and_join(&threads[i]));
    ck_assert_int_eq(poll.overlaps, 0);
    assert_int(f, 0);
    mfut_release(f);
}
END_TEST

static int create(void *f)
{
    return mfut_create(f);
}

START_TEST(a_future_outlives_the_thread_that_made_it)
{
    mfut_future *f;
    assert_ok(on_other_thread(create, (void *)&f));
    ck_assert_uint_eq(live_futures(), 1);
    assert_ok(set_int(f, 1));
    assert_ok(on_other_thread(release_future, f));
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

static int start_send(void *unused)
{
    (void)unused;
    return mfut_isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, NULL);
}

START_TEST(other_threads_cannot_start_mpi_work_when_mpi_is_funneled)
{
    assert_code(on_other_thread(start_send, NULL),
                thread_level == MPI_THREAD_FUNNELED ? MFUT_ERR_THREAD : 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, threads_can_arrive_while_the_main_thread_is_busy_with_the_same_future);
    tcase_add_test(tests, a_callback_runs_where_mpi_may_be_called);
    tcase_add_test(tests, a_callback_attached_to_an_ended_future_runs_where_mpi_may_be_called);
    tcase_add_test(tests, a_destructor_runs_where_mpi_may_be_called);
    tcase_add_test(tests, the_callback_of_an_abandoned_promise_runs_where_mpi_may_be_called);
    tcase_add_test(tests, a_cancel_handler_runs_where_mpi_may_be_called);
    tcase_add_test(tests, a_handler_that_was_left_behind_does_not_start_once_its_promise_has_ended);
    tcase_add_test(tests, links_shields_and_collections_do_not_wait_for_the_main_thread);
    tcase_add_test(tests, a_new_callback_does_not_overtake_one_that_was_left_behind);
    tcase_add_test(tests, the_callbacks_of_a_winner_from_another_thread_have_run_after_the_wait);
    tcase_add_test(tests, a_running_callback_holds_no_lock_but_holds_up_later_callbacks_and_waits);
    tcase_add_test(tests, a_wait_on_another_thread_drives_only_if_it_may_call_mpi);
    tcase_add_test(tests, progress_init_and_the_last_finalize_need_a_thread_that_may_call_mpi);
    tcase_add_test(tests, any_thread_may_undo_a_nested_init);
    tcase_add_test(tests, each_thread_has_its_own_last_error);
    tcase_add_test(tests, of_racing_setters_exactly_one_wins);
    tcase_add_test(tests, no_wake_up_is_lost_between_two_waiting_threads);
    tcase_add_test(tests, a_poll_runs_on_one_thread_at_a_time_and_wakes_every_waiter);
    tcase_add_test(tests, a_future_outlives_the_thread_that_made_it);
    tcase_add_test(tests, other_threads_cannot_start_mpi_work_when_mpi_is_funneled);
}
