// Coroutines that await futures and return them.
#include "suite.hpp"

static mfut::future<unique_int> receive_number(int tag)
{
    int number = -1;
    const MPI_Status status =
        co_await mfut::irecv(&number, 1, MPI_INT, previous_rank(), tag, MPI_COMM_WORLD);
    co_return std::make_unique<int>(number + status.MPI_TAG);
}

static mfut::future<int> add_two_numbers()
{
    const unique_int first = co_await receive_number(10);
    co_return receive_number(20).then([one = *first](unique_int other) { return one + *other; });
}

START_TEST(the_programs_waitall_resumes_a_coroutine)
{
    const mfut::future<int> sum = add_two_numbers();
    MPI_Request requests[3] = {sum.request()};
    MPI_Isend(&world_size, 1, MPI_INT, next_rank(), 10, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&world_size, 1, MPI_INT, next_rank(), 20, MPI_COMM_WORLD, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    ck_assert(sum.done());
    ck_assert_int_eq(sum.get(), 2 * world_size + 30);
}
END_TEST

static mfut::future<> await_with_locals(mfut::future<> awaited, std::atomic<int> &destroyed,
                                        witness)
{
    const witness local(destroyed);
    co_await awaited;
}

static mfut::future<> throw_next(mfut::future<> awaited)
{
    try {
        co_await awaited;
    } catch (const oops &thrown) {
        throw oops{thrown.number + 1};
    }
}

START_TEST(exceptions_enter_and_leave_coroutines_with_their_type)
{
    mfut::promise<> p;
    const auto suspended = throw_next(throw_next(p.get_future()));
    p.set_exception(std::make_exception_ptr(oops{1}));
    ck_assert_int_eq(oops_of(suspended), 3);
    ck_assert_int_eq(oops_of(throw_next(p.get_future())), 2);
    assert_throws(MFUT_ERR_ARG, "NULL", throw_next({}).get());
}
END_TEST

START_TEST(cancelling_a_deadline_and_finalizing_destroy_the_locals_once)
{
    std::atomic<int> destroyed{0};
    const auto await = [&](const mfut::future<> &f) {
        return await_with_locals(f, destroyed, witness(destroyed));
    };
    const auto cancelled = await(await(receive_number(99)));
    ck_assert_int_eq(destroyed, 0);
    cancelled.cancel();
    ck_assert_int_eq(cancelled.code(), MFUT_ERR_CANCELLED);
    ck_assert_int_eq(destroyed.exchange(0), 4);

    ck_assert_int_eq(await(mfut::after(INFINITY)).with_timeout(0).code(), MFUT_ERR_TIMEOUT);
    ck_assert_int_eq(destroyed.exchange(0), 2);

    const mfut::promise<> unset;
    const auto abandoned = await(unset.get_future());
    await(receive_number(99));
    ck_assert_int_eq(destroyed, 0);
    restart();
    ck_assert_int_eq(destroyed, 4);
    ck_assert_int_eq(abandoned.code(), MFUT_ERR_ABANDONED);
}
END_TEST

static mfut::future<> go_on_after(mfut::future<int> awaited, int &got, bool &was_asked)
{
    got = co_await awaited;
    was_asked = co_await mfut::is_cancel_requested;
    co_await mfut::after(INFINITY);
}

START_TEST(a_cancel_waits_for_work_that_goes_on_and_reaches_the_next_await)
{
    mfut::promise<int> p;
    int got = 0;
    bool was_asked = false;
    const auto f = go_on_after(p.get_future(), got, was_asked);
    f.cancel();
    ck_assert(p.cancel_requested() && !f.wait_for(0));
    p.set_value(5);
    ck_assert_int_eq(f.code(), MFUT_ERR_CANCELLED);
    ck_assert(got == 5 && was_asked);
}
END_TEST

static mfut::future<> await_later(const mfut::future<> &awaited, mfut::future<> first)
{
    co_await first;
    co_await awaited;
}

START_TEST(a_coroutine_that_awaits_its_own_future_fails)
{
    mfut::promise<> p;
    mfut::future<> own;
    own = await_later(own, p.get_future());
    p.set_value();
    assert_throws(MFUT_ERR_ARG, "wait for itself", own.get());
}
END_TEST

START_TEST(a_coroutine_lambda_keeps_its_captures_until_it_ends)
{
    std::atomic<int> destroyed{0};
    mfut::promise<int> p;
    auto add = [&p, two = 2, w = witness(destroyed)](int one) -> mfut::future<int> {
        const int three = co_await p.get_future();
        co_return one + two + three;
    };
    const auto f = mfut::make_ready_future(1).then(
        [inner = std::move(add)](int one) { return inner(one).with_timeout(60); });
    ck_assert_int_eq(destroyed, 0);
    p.set_value(3);
    ck_assert_int_eq(f.get(), 6);
    ck_assert_int_eq(destroyed, 1);
}
END_TEST

static mfut::future<int> sum_of_tasks(mfut::pool &pool, int tasks)
{
    int sum = 0;
    for (int i = 0; i < tasks; i++) {
        const mfut::future<int> task = pool.submit([i] { return i; });
        sum += co_await task;
    }
    co_return sum;
}

START_TEST(coroutines_move_between_threads)
{
    mfut::pool pool(2);
    std::vector<mfut::future<int>> sums(8);
    for (mfut::future<int> &sum : sums)
        sum = sum_of_tasks(pool, 200);
    ck_assert(mfut::when_all(sums).get() == std::vector<int>(8, 199 * 100));
}
END_TEST

struct long_loop {
    mfut_future *unset = nullptr; // the promise that the loop is waiting for
    uintptr_t lowest_frame = UINTPTR_MAX, highest_frame = 0;

    [[gnu::noinline]] void note_stack()
    {
        const auto frame = uintptr_t(__builtin_frame_address(0));
        lowest_frame = frame < lowest_frame ? frame : lowest_frame;
        highest_frame = frame > highest_frame ? frame : highest_frame;
    }

    // Every other await finds its future ended.
    mfut::future<> run(int awaits)
    {
        for (int i = 0; i < awaits; i += 2) {
            mfut_create(&unset);
            const auto f = mfut::future<>::share(unset);
            co_await f;
            co_await f;
            note_stack();
        }
    }
};

START_TEST(a_million_awaits_need_constant_stack_and_memory)
{
#ifdef __SANITIZE_THREAD__
    enum { AWAITS = 20000 }; // ThreadSanitizer is slow, and the loop has one thread
#else
    enum { AWAITS = 1000000 };
#endif
    long_loop loop;
    const mfut::future<> f = loop.run(2 * AWAITS);
    const long blocks = live_blocks();
    size_t most_futures = 0;
    int suspensions = 0;
    for (; !f.done(); suspensions++) {
        mfut_future *promise = loop.unset;
        mfut_set_result(promise, nullptr, 0);
        mfut_release(promise);
        if (suspensions % 1000 == 0)
            most_futures = std::max(most_futures, live_futures());
    }
    ck_assert_int_eq(suspensions, AWAITS);
    ck_assert_uint_lt(most_futures, 10);
    ck_assert_int_lt(live_blocks(), blocks);
    ck_assert_uint_lt(loop.highest_frame - loop.lowest_frame, 4096);
}
END_TEST

// The least that another library's coroutine could be.
struct detached {
    struct promise_type {
        detached get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() { std::terminate(); }
    };
};

static detached store(mfut::future<int> awaited, int &got)
{
    got = co_await awaited;
}

START_TEST(a_coroutine_of_another_type_can_await_a_future)
{
    mfut::promise<int> p;
    int got = 0;
    store(p.get_future(), got);
    p.set_value(4);
    ck_assert_int_eq(got, 4);
}
END_TEST

static void add_coroutine_tests(TCase *tests)
{
    tcase_add_test(tests, the_programs_waitall_resumes_a_coroutine);
    tcase_add_test(tests, exceptions_enter_and_leave_coroutines_with_their_type);
    tcase_add_test(tests, cancelling_a_deadline_and_finalizing_destroy_the_locals_once);
    tcase_add_test(tests, a_cancel_waits_for_work_that_goes_on_and_reaches_the_next_await);
    tcase_add_test(tests, a_coroutine_that_awaits_its_own_future_fails);
    tcase_add_test(tests, a_coroutine_lambda_keeps_its_captures_until_it_ends);
    tcase_add_test(tests, coroutines_move_between_threads);
    if (thread_level != MPI_THREAD_MULTIPLE) // once is enough
        tcase_add_test(tests, a_million_awaits_need_constant_stack_and_memory);
    tcase_add_test(tests, a_coroutine_of_another_type_can_await_a_future);
}
