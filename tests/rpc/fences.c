/* When a fence ends, and what belongs to which phase. */
#include "mailboxes.h"

#include <stdio.h>
#include <stdlib.h>

const struct plan plan = {"fences", "1 2 4", THREADED_LEVELS, false};

START_TEST(fence_is_a_request_that_waits_for_posts_that_are_made_in_turn)
{
    enum { HOPS = 300 };
    MPI_Request request;
    assert_ok(post_int(relayed, right(), HOPS));
    mfut_future *f = begin_fence();
    assert_ok(mfut_into_request(&f, &request));
    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    ck_assert_int_eq(items, HOPS + 1);
    ck_assert_uint_eq(stats().fences, 1);
}
END_TEST

/* An item makes a call, whose handler makes a remote value, whose handler posts; and the callback
 * of the first call's reply, after a wait of its own, posts the next item. */

static int post_to_caller(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    return post_int(counted, call->source, 0);
}

static int make_remotely(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    return mfut_rpc_remote(call->rpc, right(), "post", NULL, NULL, NULL);
}

static int post_next(mfut_future *reply, mfut_future *result, void *left_to_go)
{
    (void)reply, (void)result;
    mfut_future *nap;
    int code = mfut_after(0.002, &nap);
    code = code ? code : finish(nap);
    return code || !left_to_go ? code : post_int(scripted, right(), (int)(intptr_t)left_to_go - 1);
}

static int call_in_turn(const void *item, size_t size, int source, void *unused)
{
    (void)size, (void)source, (void)unused;
    mfut_future *reply;
    int code = mfut_rpc_async(rpc, right(), "remote", NULL, NULL, &reply);
    if (!code)
        code = mfut_chain(&reply, post_next, (void *)(intptr_t) * (const int *)item);
    mfut_release(reply);
    return code;
}

START_TEST(fence_waits_for_calls_and_for_what_their_handlers_and_callbacks_send)
{
    enum { ROUNDS = 10 };
    mfut_pool *pool;
    script = call_in_turn;
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_rpc_register(rpc, "remote", make_remotely, NULL, NULL));
    assert_ok(mfut_rpc_register(rpc, "post", post_to_caller, NULL, _i ? pool : NULL));
    meet();
    assert_ok(post_int(scripted, right(), ROUNDS - 1));
    assert_ok(fence());
    ck_assert_int_eq(items, ROUNDS);
    shut_down();
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

START_TEST(fence_waits_for_an_earlier_call_and_not_for_later_ones)
{
    mfut_future *early = call(right(), "gated", NULL);
    mfut_future *f = begin_fence();
    for (int i = 0; i < 50; i++)
        assert_ok(finish(call(right(), "echo", NULL)));
    meet();
    assert_pending(f);
    meet();
    open_gate();
    assert_ok(finish(early));
    assert_ok(finish(f));

    mfut_release(gate);
    gate = new_promise();
    meet();
    mfut_future *late = NULL;
    if (world_rank == 0) {
        f = begin_fence();
        late = call(right(), "gated", NULL);
    }
    meet();
    if (world_rank != 0)
        f = begin_fence();
    int code = 0;
    while (!mfut_done(f))
        code |= finish(call(right(), "echo", NULL));
    assert_ok(code || finish(f));
    open_gate();
    assert_ok(fence());
    ck_assert(!late || mfut_done(late));
    mfut_release(late);
}
END_TEST

static int post_from_callback(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)result, (void)unused;
    return post_int(counted, world_rank, 0);
}

START_TEST(only_callbacks_may_post_while_a_fence_is_pending)
{
    mfut_future *held = call(world_rank, "gated", NULL), *ended = ended_with(0);
    assert_ok(post_int(counted, world_rank, 0));
    mfut_future *f = begin_fence();
    assert_fails(post_int(counted, world_rank, 0), MFUT_ERR_STATE, "a fence is pending");
    assert_ok(finish(then(ended, post_from_callback, NULL)));
    assert_fails(post_int(counted, world_rank, 0), MFUT_ERR_STATE, "a fence is pending");
    open_gate();
    assert_ok(finish(f));
    ck_assert_int_eq(items, 2);
    assert_ok(post_int(counted, world_rank, 0));
    RELEASE(held, ended);
}
END_TEST

enum { BY_POST, BY_FENCE, BY_RESUME, BY_SHUTDOWN, WAYS };

/* The last rank stays behind, and serves a call whose handler posts. */
START_TEST(posts_of_the_next_phase_wait_until_their_receiver_goes_on)
{
    const int last = world_size - 1;
    assert_ok(mfut_rpc_register(rpc, "post", post_to_caller, NULL, NULL));
    assert_ok(fence());
    if (world_rank != last)
        assert_ok(post_int(counted, last, 0));
    assert_ok(finish(call(last, "post", NULL)));
    serve_until(world_rank != last || stats().post_bytes_unhandled >= 32 * (size_t)world_size);
    meet();
    if (world_rank == last)
        ck_assert_int_eq(items, 0);

    if (_i == BY_POST && world_rank == last)
        assert_ok(post_int(counted, last, 0));
    if (_i == BY_RESUME)
        assert_ok(mfut_rpc_resume(rpc));
    if (_i == BY_FENCE)
        assert_ok(fence());
    if (_i == BY_SHUTDOWN)
        shut_down();
    serve_until(items == (world_rank == last ? world_size + (_i == BY_POST) : 1));
}
END_TEST

static int phase;

static int check_phase(const void *item, size_t size, int source, void *unused)
{
    (void)size, (void)source, (void)unused;
    wrong_items += *(const int *)item != phase;
    items++;
    return 0;
}

START_TEST(phases_never_mix_with_no_barrier_between_them)
{
    int code = 0, miscounted = 0;
    script = check_phase;
    phase = 0;
    meet();
    for (; phase < 100; phase++) {
        for (int i = 0; i < phase % 3 * world_size; i++)
            code |= post_int(scripted, i % world_size, phase);
        mfut_future *f;
        code |= mfut_rpc_fence(rpc, &f) || finish(f);
        miscounted += atomic_exchange(&items, 0) != (long)phase % 3 * world_size;
    }
    ck_assert_int_eq(code + miscounted, 0);
}
END_TEST

START_TEST(several_fences_end_in_order_also_in_a_shutdown)
{
    assert_ok(post_int(relayed, right(), 20));
    mfut_future *fences[] = {begin_fence(), begin_fence(), begin_fence()};
    assert_ok(mfut_wait(fences[1]));
    assert_empty(fences[0]);
    ck_assert_int_eq(items, 21);
    ck_assert_uint_eq(shut_down().fences, 3);
    assert_empty(fences[2]);
    release_all(fences, COUNT(fences));
}
END_TEST

static int refuse_odd(const void *item, size_t size, int source, void *unused)
{
    (void)size, (void)source, (void)unused;
    int value = *(const int *)item;
    items++;
    return value == 3 ? post_int(counted, 99, 0) : value % 2 ? APP_ERROR + value : 0;
}

START_TEST(failure_of_a_function_fails_the_fence_on_every_rank_and_no_later_one)
{
    const int last = world_size - 1;
    char place[64];
    script = refuse_odd;
    snprintf(place, sizeof place, "mailbox \"scripted\" on rank %d, for a post from rank 0", last);
    meet();
    for (int value = 0; world_rank == 0 && value < 8; value++)
        assert_ok(post_int(scripted, last, value));
    assert_fails(fence(), APP_ERROR + 1, place);
    ck_assert_int_eq(items, world_rank == last ? 8 : 0);
    assert_ok(fence());

    assert_ok(post_int(scripted, world_rank, world_rank == 0 ? 3 : 5));
    assert_fails(fence(), MFUT_ERR_ARG, "there is no rank 99");
    assert_ok(post_int(scripted, last, 7));
    assert_fails(mfut_rpc_shutdown(rpc), APP_ERROR + 7, "scripted");
    rpc = NULL;
}
END_TEST

START_TEST(fence_fails_if_another_rank_shuts_down_instead)
{
    assert_ok(post_int(counted, right(), 0));
    if (world_rank != 1)
        assert_fails(fence(), MFUT_ERR_STATE, "mfut_rpc_shutdown instead");
    shut_down();
    ck_assert_int_eq(items, 1);
}
END_TEST

START_TEST(statistics_and_dumps_say_which_rank_a_fence_lacks)
{
    const int absent = _i ? world_size - 1 : 0;
    char *text = NULL, expected[64];
    size_t size = 0;
    mfut_future *f = NULL;
    if (world_rank != absent) {
        assert_ok(post_int(counted, absent, 0));
        f = begin_fence();
        serve_until(stats().fence_lacks == absent);
        FILE *stream = open_memstream(&text, &size);
        assert_ok(mfut_dump(stream));
        fclose(stream);
        snprintf(expected, sizeof expected, "fence of an rpc, which lacks rank %d; 1 posts made",
                 absent);
        assert_contains(text, expected);
        free(text);
    }
    meet();
    assert_ok(finish(f ? f : begin_fence()));
    ck_assert_int_eq(stats().fence_lacks, -1);
}
END_TEST

void add_tests(TCase *tests)
{
    use_mailbox_fixture(tests);
    tcase_add_test(tests, fence_is_a_request_that_waits_for_posts_that_are_made_in_turn);
    tcase_add_loop_test(tests, fence_waits_for_calls_and_for_what_their_handlers_and_callbacks_send,
                        0, 2);
    tcase_add_test(tests, fence_waits_for_an_earlier_call_and_not_for_later_ones);
    tcase_add_test(tests, only_callbacks_may_post_while_a_fence_is_pending);
    tcase_add_loop_test(tests, posts_of_the_next_phase_wait_until_their_receiver_goes_on, 0, WAYS);
    tcase_add_test(tests, phases_never_mix_with_no_barrier_between_them);
    tcase_add_test(tests, several_fences_end_in_order_also_in_a_shutdown);
    tcase_add_test(tests, failure_of_a_function_fails_the_fence_on_every_rank_and_no_later_one);
    if (world_size > 1)
        tcase_add_test(tests, fence_fails_if_another_rank_shuts_down_instead);
    if (world_size > 1)
        tcase_add_loop_test(tests, statistics_and_dumps_say_which_rank_a_fence_lacks, 0, 2);
}
