/* Opening mailboxes, and posting to them. */
#include "mailboxes.h"

#include <stdio.h>
#include <stdlib.h>

const struct plan plan = {"posts", "1 2 4", THREADED_LEVELS, false};

enum { BUDGET = 4 * MIB };

static int ignore(const void *item, size_t size, int source, void *unused)
{
    (void)item, (void)size, (void)source, (void)unused;
    return 0;
}

START_TEST(different_mailboxes_fail_the_start_on_all_ranks_with_a_name)
{
    static const char *const names[] = {"a", "extra", "z"};
    shut_down();
    rpc = created_rpc(MPI_COMM_WORLD, NULL);
    for (size_t i = 0; world_rank == 1 && i < COUNT(names); i++)
        assert_ok(mfut_rpc_open_mailbox(rpc, names[i], ignore, NULL, NULL));
    for (size_t i = 0; i < COUNT(names); i++) {
        char cause[64];
        snprintf(cause, sizeof cause, "rank 1 has opened the mailbox \"%s\"", names[i]);
        assert_fails(mfut_rpc_start(rpc), MFUT_ERR_ARG, cause);
        if (world_rank != 1)
            assert_ok(mfut_rpc_open_mailbox(rpc, names[i], ignore, NULL, NULL));
    }
    assert_ok(mfut_rpc_start(rpc));
    assert_ok(post_in_order(right(), 8));
    assert_ok(fence());
    ck_assert_int_eq(items, 1);
}
END_TEST

START_TEST(bad_posts_are_refused_and_lose_nothing_else)
{
    mfut_rpc_mailbox *none = stale_pointer();
    shut_down();
    rpc = created_rpc(MPI_COMM_WORLD, OPTIONS(.max_message = world_rank == 0 ? 100 : 0));
    assert_fails(mfut_rpc_open_mailbox(rpc, "counted", ignore, NULL, &none), MFUT_ERR_ALREADY_SET,
                 "counted");
    ck_assert_ptr_null(none);
    assert_fails(mfut_rpc_open_mailbox(rpc, "", ignore, NULL, &none), MFUT_ERR_ARG, "empty");
    assert_fails(post_int(counted, 0, 1), MFUT_ERR_STATE, "mfut_rpc_start");
    assert_fails(mfut_rpc_fence(rpc, NULL), MFUT_ERR_STATE, "mfut_rpc_start");
    assert_ok(mfut_rpc_start(rpc));
    assert_fails(mfut_rpc_open_mailbox(rpc, "late", ignore, NULL, &none), MFUT_ERR_STATE, "before");

    assert_ok(post_in_order(0, 100));
    assert_fails(post_in_order(0, 101), MFUT_ERR_LIMIT, "the most for rank 0 is 100");
    assert_fails(mfut_rpc_post(ordered, world_rank, "", SIZE_MAX), MFUT_ERR_LIMIT, "bytes");
    assert_fails(post_int(counted, world_size, 1), MFUT_ERR_ARG, "there is no rank");
    assert_fails(post_int(counted, -1, 1), MFUT_ERR_ARG, "there is no rank -1");
    assert_fails(mfut_rpc_post(ordered, 0, NULL, 100), MFUT_ERR_ARG, "item is NULL");
    assert_fails(post_int(NULL, 0, 1), MFUT_ERR_ARG, "the mailbox");
    assert_ok(post_in_order(0, 100));
    ck_assert_uint_eq(stats().posts_made, 2);
    mfut_rpc_stats last = shut_down();
    ck_assert_uint_eq(last.posts_handled, world_rank == 0 ? 2 * (size_t)world_size : 0);
    ck_assert_uint_eq(last.posts_handled, (size_t)items);
    assert_fails(post_int(counted, 0, 1), MFUT_ERR_STATE, "shut down");
}
END_TEST

START_TEST(items_of_any_size_arrive_once_whole_aligned_and_in_order)
{
    static const size_t sizes[] = {0, 1, 2, 3, 4, 8, 12, 16, 24, 25, 48, 1000, 7968, 7969, 20000};
    enum { RUNS = 600 };
    uint64_t random = test_seed();
    long each = 0;
    int code = 0;
    for (int run = 0; run < RUNS; run++) {
        size_t size =
            run == RUNS / 2 ? 5 * (size_t)MIB : sizes[next_random(&random) % COUNT(sizes)];
        int length = size < 100 ? 1 + (int)(next_random(&random) % 40) : 1;
        for (int i = 0; i < length; i++, each++)
            for (int rank = 0; rank < world_size; rank++)
                code |= post_in_order(rank, size) | (run % 3 ? 0 : post_int(counted, rank, 0));
        each += run % 3 ? 0 : length;
    }
    assert_ok(code);
    assert_ok(fence());
    ck_assert_int_eq(items, each * world_size);
    ck_assert_uint_eq(stats().posts_made, (size_t)(each * world_size));
}
END_TEST

START_TEST(posts_leave_when_their_sender_waits_in_a_plain_mpi_call)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, right(), 0, MPI_COMM_WORLD, &request);
    assert_ok(post_int(counted, right(), 0));
    if (world_rank == 0 && world_size > 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    serve_until(items == 1);
    MPI_Send(NULL, 0, MPI_INT, left(), 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    ck_assert_int_eq(items, 1);
}
END_TEST

enum { FLOOD = 3 * BUDGET / 1000 };

static int flood(mfut_future *result, void *most_unsent)
{
    static const char item[1000];
    (void)result;
    for (int i = 0; i < FLOOD; i++) {
        int code = mfut_rpc_post(counted, right(), item, sizeof item);
        if (code)
            return code;
        if (i % 16 == 0 && stats().post_bytes_unsent > *(size_t *)most_unsent)
            *(size_t *)most_unsent = stats().post_bytes_unsent;
    }
    return 0;
}

static int flood_on_thread(void *most_unsent)
{
    return flood(NULL, most_unsent);
}

/* After a fence the others hold what comes, until the flood has filled its budget. */
START_TEST(flood_waits_for_room_within_its_budget)
{
    size_t most_unsent = 0;
    mfut_pool *pool;
    mfut_future *task = NULL;
    struct thread thread = {0};
    assert_ok(fence());
    assert_ok(mfut_pool_create(1, &pool));
    if (world_rank == 0) {
        if (_i)
            start_thread(&thread, flood_on_thread, &most_unsent);
        else
            assert_ok(mfut_submit(pool, flood, &most_unsent, &task));
        serve_until(world_size == 1 || stats().post_bytes_unsent >= BUDGET);
    }
    meet();
    ck_assert_uint_le(stats().post_bytes_unhandled, BUDGET / 8);
    assert_ok(mfut_rpc_resume(rpc));
    if (world_rank == 0 && _i) {
        serve_until(thread.finished);
        assert_ok(join_thread(&thread));
    } else if (world_rank == 0) {
        assert_ok(finish(task));
    }
    assert_ok(fence());
    ck_assert_uint_le(most_unsent, BUDGET + 8 * KIB);
    ck_assert_int_eq(items, left() == 0 ? FLOOD : 0);
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

START_TEST(ranks_that_flood_each_other_make_room_for_each_other)
{
    size_t most_unsent = 0;
    assert_ok(flood(NULL, &most_unsent));
    assert_ok(fence());
    ck_assert_uint_le(most_unsent, BUDGET + 8 * KIB);
    ck_assert_int_eq(items, FLOOD);
}
END_TEST

static size_t unsent_in_callback;
static atomic_long items_in_callback;

static int multiply(const void *item, size_t size, int source, void *unused)
{
    (void)item, (void)size, (void)source, (void)unused;
    long before = items;
    int code = flood(NULL, &unsent_in_callback);
    items_in_callback = items - before;
    return code;
}

START_TEST(function_that_posts_more_than_the_budget_never_waits)
{
    script = multiply;
    unsent_in_callback = 0;
    meet();
    assert_ok(post_int(scripted, world_rank, 0));
    assert_ok(fence());
    ck_assert_int_eq(items, FLOOD);
    ck_assert_int_eq(items_in_callback, 0);
    if (serves_only_when_driven())
        ck_assert_uint_gt(unsent_in_callback, 2 * (size_t)BUDGET);
}
END_TEST

static int call_and_wait(const void *item, size_t size, int source, void *unused)
{
    (void)item, (void)size, (void)unused;
    static int depth;
    wrong_items += depth++ != 0;
    int code = mfut_rpc_sync(rpc, source, "echo", NULL, NULL, NULL);
    depth--;
    return code;
}

START_TEST(function_may_wait_for_a_call_and_no_other_runs_meanwhile)
{
    script = call_and_wait;
    meet();
    for (int i = 0; i < 20; i++) {
        assert_ok(post_int(scripted, right(), 0));
        take_a_turn();
    }
    assert_ok(fence());
    ck_assert_int_eq(echoed, 20);
}
END_TEST

enum { POSTERS = 3, EACH_POSTS = 50000 };
static int next_of[4][POSTERS];

static int post_many(mfut_future *result, void *index)
{
    (void)result;
    int code = 0;
    for (int i = 0; !code && i < EACH_POSTS; i++)
        code = mfut_rpc_post(scripted, i % world_size, (int[]){*(int *)index, i / world_size},
                             2 * sizeof(int));
    return code;
}

static int take_from_poster(const void *item, size_t size, int source, void *unused)
{
    (void)size, (void)unused;
    const int *numbers = item;
    wrong_items += numbers[1] != next_of[source][numbers[0]]++;
    items++;
    return 0;
}

START_TEST(tasks_post_at_once_and_each_keeps_its_order)
{
    static int indices[POSTERS] = {0, 1, 2};
    mfut_future *tasks[POSTERS - 1];
    mfut_pool *pool;
    script = take_from_poster;
    meet();
    assert_ok(mfut_pool_create(POSTERS - 1, &pool));
    for (int i = 1; i < POSTERS; i++)
        assert_ok(mfut_submit(pool, post_many, &indices[i], &tasks[i - 1]));
    assert_ok(post_many(NULL, &indices[0]));
    assert_ok(mfut_wait_all(tasks, COUNT(tasks)));
    assert_ok(fence());
    ck_assert_int_eq(items, (long)POSTERS * EACH_POSTS);
    release_all(tasks, COUNT(tasks));
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

/* Rank 0 finalizes while the others serve; or after they have gone. */
START_TEST(finalize_delivers_posts_or_reports_them)
{
    static struct reports reports;
    const bool others_leave = _i;
    reports.count = 0;
    collect_reports(&reports);
    meet();
    if (world_rank != 0 && others_leave)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    meet();
    for (int i = 0; world_rank == 0 && i < 100; i++)
        assert_ok(post_in_order(right(), 3000));
    if (world_rank == 0)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    meet();
    if (world_rank != 0 && !others_leave)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    collect_reports(NULL);
    rpc = NULL;
    ck_assert_int_eq(items, left() == 0 && !others_leave ? 100 : 0);
    ck_assert_int_eq(reports.count, world_rank == 0 && others_leave);
    if (reports.count)
        assert_contains(reports.message, "posts that may not have been handled");
}
END_TEST

void add_tests(TCase *tests)
{
    use_mailbox_fixture(tests);
    if (world_size > 1)
        tcase_add_test(tests, different_mailboxes_fail_the_start_on_all_ranks_with_a_name);
    tcase_add_test(tests, bad_posts_are_refused_and_lose_nothing_else);
    tcase_add_test(tests, items_of_any_size_arrive_once_whole_aligned_and_in_order);
    tcase_add_test(tests, posts_leave_when_their_sender_waits_in_a_plain_mpi_call);
    tcase_add_loop_test(tests, flood_waits_for_room_within_its_budget, 0, 2);
    tcase_add_test(tests, ranks_that_flood_each_other_make_room_for_each_other);
    tcase_add_test(tests, function_that_posts_more_than_the_budget_never_waits);
    tcase_add_test(tests, function_may_wait_for_a_call_and_no_other_runs_meanwhile);
    tcase_add_test(tests, tasks_post_at_once_and_each_keeps_its_order);
    /* Giving up takes 3 s. */
    tcase_add_loop_test(tests, finalize_delivers_posts_or_reports_them, 0,
                        1 + (world_size == 2 && thread_level != MPI_THREAD_MULTIPLE));
}
