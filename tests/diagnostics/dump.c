/* Names, and what mfut_dump prints. Trees come in no fixed order, so each is looked for alone. */
#include "reports.h"

#include <math.h>
#include <stdio.h>

enum { MOST_LINES = 500 };

START_TEST(futures_that_have_ended_are_left_out)
{
    mfut_future *f = named(ended_with(1), "over");
    ck_assert_str_eq(dumped(), "\n0 pending futures\n");
    assert_ok(mfut_finalize());
    ck_assert_str_eq(dumped(), "\n0 pending futures\n");
    assert_ok(mfut_set_name(f, "still there"));
    mfut_release(f);
    assert_ok(mfut_init(NULL));
}
END_TEST

START_TEST(a_tree_leads_down_to_what_holds_it_up)
{
    mfut_future *promise = named(new_promise(), "config"), *over = ended_with(1);
    mfut_future *receive = receive_from(1, 7, MPI_COMM_WORLD), *limited;
    mfut_future *unpack = named(then(receive, add_one, NULL), "unpack");
    mfut_future *shield = shield_of(promise), *link = link_to(shield);
    assert_ok(mfut_with_timeout(link, 3600, &limited));
    mfut_future *any = any_of(FUTURES(limited, unpack));
    mfut_future *all = named(all_of(FUTURES(unpack, over, any)), "step");
    ck_assert_str_eq(dumped() + strcspn(dumped(), ")"),
                     ")\n"
                     "  \"step\", collect_all of 3: 2 pending\n"
                     "    \"unpack\", then function\n"
                     "      receive from rank 1, tag 7, on MPI_COMM_WORLD\n"
                     "    collect_any of 2: 2 pending\n"
                     "      timeout of 3600 seconds\n"
                     "        promise: linked\n"
                     "          shield: linked\n"
                     "            \"config\", promise: unset\n"
                     "      \"unpack\", then function (see above)\n");
    assert_contains(dumped(), "\n8 pending futures (");
    assert_contains(dumped(), "promise: 2");
    assert_ok(set_int(promise, 1));
    RELEASE(promise, over, receive, unpack, shield, link, limited, any, all);
}
END_TEST

START_TEST(mpi_operations_show_their_peers_and_tags)
{
    enum { TOO_LARGE_TO_BUFFER = 1 << 20 };
    static char bytes[TOO_LARGE_TO_BUFFER], copy[TOO_LARGE_TO_BUFFER];
    MPI_Comm comm;
    MPI_Request request, persistent;
    mfut_future *probe, *adopted, *round, *send = NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    mfut_future *any = receive_from(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF);
    assert_ok(mfut_probe_recv(0, 3, comm, &probe));
    MPI_Irecv(NULL, 0, MPI_INT, 0, 4, comm, &request);
    assert_ok(mfut_from_request(&request, MFUT_CANCELLABLE, &adopted));
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 5, comm, &persistent);
    assert_ok(mfut_start(&persistent, MFUT_CANCELLABLE, &round));
    if (world_rank == 0)
        assert_ok(mfut_isend(bytes, sizeof bytes, MPI_BYTE, 1, 6, comm, &send));

    const char *text = dumped();
    assert_contains(text, "\n  receive from any rank, any tag, on MPI_COMM_SELF\n");
    assert_contains(text, "\n  receive of any size from rank 0, tag 3, on another communicator\n");
    assert_contains(text, "\n  MPI request\n");
    assert_contains(text, "\n  persistent request\n");
    MPI_Barrier(comm);
    if (world_rank == 0) {
        assert_contains(text, "\n  send to rank 1, tag 6, on another communicator\n");
        assert_ok(mfut_wait(send));
        mfut_release(send);
    } else {
        MPI_Recv(copy, sizeof copy, MPI_BYTE, 0, 6, comm, MPI_STATUS_IGNORE);
    }
    RELEASE(any, probe, adopted, round);
    restart();
    MPI_Request_free(&persistent);
    MPI_Comm_free(&comm);
}
END_TEST

static void decline(mfut_future *promise, void *unused)
{
    (void)promise;
    (void)unused;
}

START_TEST(timers_polls_and_ignored_cancels_are_shown)
{
    mfut_future *timer, *poll = polled(poll_until_cancelled, NULL), *promise = new_promise();
    assert_ok(mfut_after(INFINITY, &timer));
    assert_ok(mfut_on_cancel(promise, decline, NULL));
    assert_ok(mfut_cancel(promise));
    assert_contains(dumped(), "\n  timer of inf seconds\n");
    assert_contains(dumped(), "\n  poll function");
    assert_contains(dumped(), "\n  promise: unset, asked to cancel\n");
    restart();
    RELEASE(timer, poll, promise);
}
END_TEST

struct gate {
    atomic_bool reached, open;
};

static int wait_at_gate(mfut_future *result, void *arg)
{
    struct gate *gate = arg;
    (void)result;
    gate->reached = true;
    await_flag(&gate->open);
    return 0;
}

START_TEST(tasks_are_running_or_queued_or_waiting_for_their_parents)
{
    static struct gate gate;
    mfut_pool *pool;
    mfut_future *running, *queued, *child;
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_submit(pool, wait_at_gate, &gate, &running));
    assert_ok(mfut_submit(pool, wait_at_gate, &gate, &queued));
    assert_ok(mfut_then_on(pool, queued, link_result, running, &child));
    await_flag(&gate.reached);
    const char *text = dumped();
    gate.open = true;
    assert_contains(text, "\n3 pending futures (task: 3)\n");
    assert_contains(text, "\n  task: running\n");
    assert_contains(text, "\n  task\n    task: queued in its pool\n");
    assert_ok(mfut_wait(child));
    assert_ok(mfut_pool_destroy(pool));
    RELEASE(running, queued, child);
}
END_TEST

static int launch_link(mfut_future *result, void *source)
{
    return mfut_set_from(result, source);
}

START_TEST(a_full_throttle_shows_what_has_its_slot)
{
    mfut_throttle *t;
    mfut_future *work = named(new_promise(), "work"), *ready, *drain;
    assert_ok(mfut_throttle_create(
        &(mfut_throttle_options){.struct_size = sizeof(mfut_throttle_options), .max_inflight = 1},
        &t));
    assert_ok(mfut_throttle_submit(t, 0, launch_link, work, NULL));
    assert_ok(mfut_throttle_submit(t, 0, launch_link, work, NULL));
    assert_ok(mfut_throttle_ready(t, &ready));
    assert_ok(mfut_throttle_drain(t, &drain));
    const char *text = dumped();
    assert_contains(text, "\n  launch: linked\n    \"work\", promise: unset\n");
    assert_contains(text, "\n  launch: queued in its throttle\n");
    assert_contains(text, "\n  room in a throttle\n");
    assert_contains(text, "\n  drain of a throttle\n");
    assert_ok(set_int(work, 1));
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work, ready, drain);
}
END_TEST

static int dump_to(mfut_future *parent, mfut_future *result, void *stream)
{
    (void)parent;
    (void)result;
    return mfut_dump(stream);
}

START_TEST(a_callback_that_has_not_returned_is_shown)
{
    mfut_future *promise = new_promise(), *child = then(promise, dump_to, stderr);
    assert_ok(set_int(promise, 1));
    assert_ok(mfut_wait(child));
    assert_contains(printed(), "\n  then function: running\n");
    assert_contains(printed(), "\n  promise: ended, but its callbacks have not all run\n");
    RELEASE(promise, child);
}
END_TEST

START_TEST(a_long_list_is_summarized_but_keeps_its_odd_ones)
{
    enum { MANY = 1000 };
    mfut_future *inputs[MANY];
    for (int i = 0; i < MANY; i++)
        inputs[i] = i == 700 ? receive_from(0, 9, MPI_COMM_SELF) : new_promise();
    named(inputs[900], "the one");
    assert_contains(dumped(), "\n  receive from rank 0, tag 9");
    assert_contains(dumped(), "\n  \"the one\", promise: unset\n");
    ck_assert_uint_lt(occurrences(dumped(), "\n"), 20);

    mfut_future *all = all_of(inputs, MANY);
    const char *text = dumped();
    assert_contains(text, "\n1001 pending futures");
    assert_contains(text, "\n  collect_all of 1000: 1000 pending\n");
    ck_assert_uint_eq(occurrences(text, "\n    promise: unset\n"), 8);
    assert_contains(text, "\n    receive from rank 0, tag 9, on MPI_COMM_SELF\n"
                          "    \"the one\", promise: unset\n"
                          "    ... 990 more, down to: promise\n");
    restart();
    release_all(inputs, MANY);
    mfut_release(all);
}
END_TEST

START_TEST(a_long_chain_shows_its_two_ends)
{
    mfut_future *f = receive_from(0, 1, MPI_COMM_SELF);
    int code = 0;
    for (int i = 0; !code && i < 20000; i++)
        code = mfut_chain(&f, add_one, NULL);
    assert_ok(code);
    mfut_release(named(f, "last"));
    assert_contains(dumped(), ")\n"
                              "  \"last\", then function\n"
                              "    then function\n"
                              "      then function\n"
                              "        then function\n"
                              "          ... 19994 more in this chain\n"
                              "            then function\n"
                              "              then function\n"
                              "                receive from rank 0, tag 1, on MPI_COMM_SELF\n");
}
END_TEST

static void replace_by_collection(mfut_future **f, size_t copies)
{
    mfut_future *inputs[] = {*f, *f, *f, *f, *f, *f};
    if (mfut_collect_all(inputs, copies, f) != 0)
        ck_abort_msg("%s", mfut_last_error());
    mfut_release(inputs[0]);
}

START_TEST(deep_and_wide_graphs_fit_in_a_few_hundred_lines)
{
    for (int root = 0; root < 20; root++) {
        mfut_future *f = receive_from(0, root, MPI_COMM_SELF);
        for (int level = 0; level < 100; level++)
            replace_by_collection(&f, root % 2 ? 6 : 1);
        mfut_release(named(f, "top"));
    }
    const char *text = dumped();
    assert_contains(text, "\n2020 pending futures");
    assert_contains(text, "receive: 20");
    assert_contains(text, "more, down to: collect_all\n");
    ck_assert_uint_gt(occurrences(text, "\n"), 300);
    ck_assert_uint_lt(occurrences(text, "\n"), MOST_LINES);
}
END_TEST

/* mfut_set_from refuses a short cycle. */
START_TEST(a_cycle_is_walked_once)
{
    mfut_future *first = new_promise(), *last = mfut_retain(first);
    for (int i = 0; i < 99; i++)
        assert_ok(mfut_chain(&last, add_one, NULL));
    assert_ok(mfut_set_from(first, last));
    const char *text = dumped();
    assert_contains(text, "\n100 pending futures");
    assert_contains(text, "... 93 more in this chain\n");
    ck_assert_uint_eq(occurrences(text, " (see above)\n"), 1);

    for (int i = 0; i < 10; i++)
        assert_ok(mfut_then(last, add_one, NULL, NULL));
    assert_contains(dumped(), "\n  ... 2 more, down to: cycle\n");
    RELEASE(first, last);
}
END_TEST

START_TEST(a_name_is_copied_and_can_be_replaced_or_removed)
{
    char name[] = "first";
    mfut_future *f = named(new_promise(), name);
    name[0] = 'w';
    assert_contains(dumped(), "\n  \"first\", promise: unset\n");
    named(f, "second");
    assert_contains(dumped(), "\n  \"second\", promise: unset\n");
    named(f, "");
    assert_contains(dumped(), "\n  promise: unset\n");
    mfut_release(named(f, "not inherited"));
    f = new_promise();
    assert_contains(dumped(), "\n  promise: unset\n");
    mfut_release(f);
}
END_TEST

START_TEST(a_name_cannot_break_lines_or_drive_a_terminal)
{
    mfut_future *f = named(new_promise(), "a\nb\033[2J\x7f\xc2\x9b%s%n \xc2\xa9\xe2\x82\xac");
    assert_contains(dumped(), "\n  \"a?b?[2J??%s%n \xc2\xa9\xe2\x82\xac\", promise: unset\n");

    char name[2 * MFUT_MAX_NAME] = "";
    for (char *end = name; end + 4 < name + sizeof name;)
        end = stpcpy(end, "\xe2\x82\xac");
    named(f, name);
    assert_contains(dumped(), "\xe2\x82\xac...\", promise: unset\n");
    ck_assert_uint_eq(occurrences(dumped(), "\xe2"), 38);
    mfut_release(f);
}
END_TEST

START_TEST(bad_arguments_and_a_full_disk_are_errors)
{
    mfut_future *f = new_promise();
    FILE *full = fopen("/dev/full", "w");
    ck_assert_ptr_nonnull(full);
    assert_fails(mfut_set_name(NULL, "x"), MFUT_ERR_ARG, "the future");
    assert_fails(mfut_set_name(f, NULL), MFUT_ERR_ARG, "the name");
    assert_fails(mfut_dump(NULL), MFUT_ERR_ARG, "the stream");
    assert_fails(mfut_dump(full), MFUT_ERR_STATE, "could not be written");
    fclose(full);
    mfut_release(f);
}
END_TEST

struct churn {
    atomic_bool stops;
    atomic_int rounds;
};

static int make_and_end_a_graph(void)
{
    mfut_future *f[6] = {0};
    int code = mfut_create(&f[0]) || mfut_set_name(f[0], "source") ||
               mfut_then(f[0], add_one, NULL, &f[1]) || mfut_with_timeout(f[1], 3600, &f[2]) ||
               mfut_shield(f[2], &f[3]) || mfut_collect_any(f, 4, &f[4]) ||
               mfut_collect_all(f, 5, &f[5]) || mfut_set_name(f[5], "sink") ||
               mfut_set_name(f[0], "renamed") || set_int(f[0], 1) || mfut_wait(f[5]);
    release_all(f, COUNT(f));
    return code;
}

static int churn(void *arg)
{
    struct churn *shared = arg;
    int code = 0;
    for (; !code && !shared->stops; shared->rounds++)
        code = make_and_end_a_graph();
    return code;
}

/* The trace goes to a file too, so that sanitizers see all three meet. */
START_TEST(a_dump_is_whole_while_other_threads_make_and_end_futures)
{
    static struct churn shared;
    char prefix[96], path[128];
    snprintf(prefix, sizeof prefix, "%s/trace", folder);
    snprintf(path, sizeof path, "%s.%d.json", prefix, world_rank);
    if (_i)
        restart_with("MFUT_TRACE", prefix);
    struct thread threads[2];
    mfut_future *steady = named(new_promise(), "steady");
    shared.stops = false;
    shared.rounds = 0;
    for (size_t i = 0; i < COUNT(threads); i++)
        start_thread(&threads[i], churn, &shared);
    size_t dumps = 0, whole = 0, busy = 0;
    while ((busy < 20 || shared.rounds < 100) && !threads[0].finished && !threads[1].finished) {
        const char *text = dumped();
        dumps++;
        whole += occurrences(text, "\n  \"steady\", promise: unset\n");
        busy += !strstr(text, "\n1 pending future");
        mfut_progress();
    }
    shared.stops = true;
    while (!threads[0].finished || !threads[1].finished)
        mfut_progress();
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_ok(join_thread(&threads[i]));
    ck_assert_uint_eq(whole, dumps);
    mfut_release(steady);
    ck_assert_int_eq(remove(path) == 0, _i);
}
END_TEST

void add_dump_tests(TCase *tests)
{
    tcase_add_test(tests, futures_that_have_ended_are_left_out);
    tcase_add_test(tests, a_tree_leads_down_to_what_holds_it_up);
    tcase_add_test(tests, mpi_operations_show_their_peers_and_tags);
    tcase_add_test(tests, timers_polls_and_ignored_cancels_are_shown);
    tcase_add_test(tests, tasks_are_running_or_queued_or_waiting_for_their_parents);
    tcase_add_test(tests, a_full_throttle_shows_what_has_its_slot);
    tcase_add_test(tests, a_callback_that_has_not_returned_is_shown);
    tcase_add_test(tests, a_name_is_copied_and_can_be_replaced_or_removed);
    tcase_add_test(tests, a_name_cannot_break_lines_or_drive_a_terminal);
    tcase_add_test(tests, bad_arguments_and_a_full_disk_are_errors);
    tcase_add_loop_test(tests, a_dump_is_whole_while_other_threads_make_and_end_futures, 0, 2);
    tcase_add_test(tests, a_cycle_is_walked_once);
    tcase_add_test(tests, a_long_list_is_summarized_but_keeps_its_odd_ones);
    tcase_add_test(tests, deep_and_wide_graphs_fit_in_a_few_hundred_lines);
    tcase_add_test(tests, a_long_chain_shows_its_two_ends);
}
