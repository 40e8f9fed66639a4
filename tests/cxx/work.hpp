// Pools, throttles and polls.
#include "suite.hpp"

#include <dirent.h>
#include <thread>

START_TEST(tasks_run_on_the_pool_and_their_futures_are_unwrapped)
{
    mfut::pool pool(2);
    const auto here = std::this_thread::get_id();
    const auto is_elsewhere = [here] { return std::this_thread::get_id() != here; };
    ck_assert(pool.submit(is_elsewhere).get());
    ck_assert(mfut::after(0).then_on(pool, is_elsewhere).get());
    ck_assert(pool.submit([&] { return pool.submit(is_elsewhere); }).get());
    ck_assert(pool.submit([&] { return pool.submit(is_elsewhere).get(); }).get());
}
END_TEST

START_TEST(a_cancel_skips_a_queued_task_and_tells_a_running_one)
{
    std::atomic<int> destroyed{0};
    std::atomic<bool> started{false}, ran{false};
    mfut::pool pool(1);
    const auto running = pool.submit([&](mfut::cancel_token token) {
        for (started = true;; std::this_thread::yield())
            token.throw_if_requested();
    });
    const auto queued = pool.submit([&, w = witness(destroyed)] { ran = true; });
    const auto queued_child =
        mfut::make_ready_future().then_on(pool, [&, w = witness(destroyed)] { ran = true; });
    while (!started)
        std::this_thread::yield();
    queued.cancel();
    queued_child.cancel();
    running.cancel();
    ck_assert_int_eq(queued.code(), MFUT_ERR_CANCELLED);
    ck_assert_int_eq(running.code(), MFUT_ERR_CANCELLED);
    ck_assert_int_eq(queued_child.code(), MFUT_ERR_CANCELLED);
    ck_assert(!ran && destroyed == 2);
}
END_TEST

START_TEST(exceptions_of_tasks_launches_and_polls_keep_their_type)
{
    mfut::pool pool(1);
    mfut::throttle throttle;
    const auto throw_oops = []() -> bool { throw oops{6}; };
    ck_assert_int_eq(oops_of(pool.submit(throw_oops)), 6);
    ck_assert_int_eq(oops_of(mfut::after(0).then_on(pool, throw_oops)), 6);
    ck_assert_int_eq(oops_of(pool.submit(throw_oops).then_on(pool, [] { throw oops{0}; })), 6);
    ck_assert_int_eq(oops_of(throttle.submit(throw_oops)), 6);
    ck_assert_int_eq(oops_of(throttle.drain()), 6);
    ck_assert_int_eq(oops_of(mfut::from_poll(throw_oops)), 6);
}
END_TEST

START_TEST(a_throttle_holds_a_slot_and_the_captures_until_the_work_ends)
{
    std::atomic<int> destroyed{0};
    mfut::throttle throttle(1);
    mfut::promise<int> p;
    const auto launch = [&] {
        return throttle.submit(8, [&, w = witness(destroyed)] { return p.get_future(); });
    };
    const mfut::future<int> first = launch(), second = launch();
    ck_assert(throttle.stats().queued == 1 && throttle.stats().bytes == 8 && destroyed == 0);
    p.set_value(4);
    throttle.ready().get();
    ck_assert_int_eq(first.get() + second.get(), 8);
    ck_assert_int_eq(destroyed, 2);
}
END_TEST

START_TEST(the_destructor_of_a_throttle_hides_no_failure)
{
    unseen_counter unseen;
    const auto throw_oops = [] { throw oops{1}; };
    ck_assert_int_eq(oops_of(mfut::throttle().submit(throw_oops)), 1);
    restart();
    ck_assert_int_eq(unseen.count, 0);
    mfut::throttle().submit(throw_oops);
    restart();
    ck_assert_int_eq(unseen.count, 1);
}
END_TEST

static mfut::future<> count_down_on(mfut::pool &pool, int steps, std::atomic<int> &destroyed,
                                    int &destroyed_by_the_last)
{
    auto round = [&, steps, w = witness(destroyed)] {
        destroyed_by_the_last = destroyed;
        return steps ? count_down_on(pool, steps - 1, destroyed, destroyed_by_the_last)
                     : mfut::make_ready_future();
    };
    return steps % 2 ? pool.submit(std::move(round))
                     : mfut::make_ready_future().then_on(pool, std::move(round));
}

START_TEST(a_loop_of_tasks_keeps_no_past_round)
{
    std::atomic<int> destroyed{0};
    int destroyed_by_the_last = 0;
    mfut::pool pool(1);
    count_down_on(pool, 200, destroyed, destroyed_by_the_last).get();
    ck_assert_int_eq(destroyed_by_the_last, 200);
    ck_assert_int_eq(destroyed, 201);
}
END_TEST

START_TEST(a_task_that_waits_for_another_needs_no_progress)
{
    std::atomic<bool> is_over{false};
    mfut::pool pool(1);
    pool.submit([&] {
        pool.submit([] {}).get();
        is_over = true;
    });
    while (!is_over)
        std::this_thread::yield();
}
END_TEST

static int count_threads()
{
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(threads);
    while (readdir(threads))
        count++;
    closedir(threads);
    return count;
}

START_TEST(a_pool_and_a_throttle_that_are_destroyed_in_a_callback_finish_their_work)
{
    const mfut::promise<int> gate;
    const auto before = count_threads();
    const auto both = mfut::make_ready_future().then([&] {
        mfut::pool pool(3);
        mfut::throttle throttle(1);
        const auto wait = [&] { return gate.get_future(); };
        throttle.submit(wait);
        return mfut::when_all({pool.submit(wait), throttle.submit(wait)});
    });
    gate.set_value(4);
    ck_assert((both.get() == std::vector{4, 4}));
    while (count_threads() > before + 1) // ThreadSanitizer may have started one
        std::this_thread::yield();
}
END_TEST

START_TEST(a_poll_ends_with_true_or_with_a_value)
{
    mfut::from_poll([polls = 0]() mutable { return ++polls == 3; }).get();
    const auto third = mfut::from_poll(
        [polls = 0]() mutable { return ++polls < 3 ? std::nullopt : std::optional(polls); });
    ck_assert_int_eq(third.get(), 3);
}
END_TEST

static void add_work_tests(TCase *tests)
{
    tcase_add_test(tests, tasks_run_on_the_pool_and_their_futures_are_unwrapped);
    tcase_add_test(tests, a_cancel_skips_a_queued_task_and_tells_a_running_one);
    tcase_add_test(tests, exceptions_of_tasks_launches_and_polls_keep_their_type);
    tcase_add_test(tests, a_throttle_holds_a_slot_and_the_captures_until_the_work_ends);
    tcase_add_test(tests, the_destructor_of_a_throttle_hides_no_failure);
    tcase_add_test(tests, a_loop_of_tasks_keeps_no_past_round);
    tcase_add_test(tests, a_task_that_waits_for_another_needs_no_progress);
    tcase_add_test(tests, a_pool_and_a_throttle_that_are_destroyed_in_a_callback_finish_their_work);
    tcase_add_test(tests, a_poll_ends_with_true_or_with_a_value);
}
