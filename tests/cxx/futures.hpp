// Values, promises, chains and collections.
#include "suite.hpp"

using unique_int = std::unique_ptr<int>;

START_TEST(values_of_every_form_pass_along_a_chain)
{
    struct alignas(32) aligned {
        long number;
    };
    mfut::promise<int> p;
    mfut::future<long> f =
        p.get_future()
            .then([](int v) { return std::array<int, 100>{v}; })
            .then([](const auto &large) { return std::to_string(large[0]); })
            .then([](std::string &&text) { return std::make_unique<int>(std::stoi(text)); })
            .then([](unique_int owner) { return aligned{*owner}; })
            .then([](const aligned &a) { return a.number + long(uintptr_t(&a) % 32); });
    ck_assert(!f.done() && !f.wait_for(std::chrono::milliseconds(0)));
    p.set_value(42);
    ck_assert_int_eq(f.get(), 42);
    ck_assert_int_eq(f.then([] {}).then([] { return 7; }).get(), 7);
    assert_throws(MFUT_ERR_ALREADY_SET, "already", p.set_value(43));
}
END_TEST

START_TEST(a_value_that_cannot_be_copied_is_lent_often_and_taken_once)
{
    std::vector<unique_int> owners;
    owners.push_back(std::make_unique<int>(5));
    const auto f = mfut::make_ready_future(std::move(owners));
    ck_assert_int_eq(f.then([](const std::vector<unique_int> &v) { return *v[0]; }).get(), 5);
    ck_assert_int_eq(f.then([](const auto &v) { return *v[0]; }).get(), 5);
    ck_assert_int_eq(*f.value()[0], 5);
    ck_assert_int_eq(*f.get()[0], 5);
    assert_throws(MFUT_ERR_STATE, "has been taken", f.get());
    assert_throws(MFUT_ERR_STATE, "has been taken", f.value());

    const auto text = mfut::make_ready_future(std::string(100, 'x'));
    const std::string first = text.get();
    ck_assert(mfut::make_ready_future<std::string>(first).get() == first);
    mfut::make_ready_future<void>().get();
    ck_assert(text.value() == first);
    mfut::future<>(text).get();
}
END_TEST

START_TEST(exceptions_keep_their_type_along_chains_links_and_collections)
{
    mfut::promise<int> p, linked;
    bool ran = false;
    const auto thrown = p.get_future().then([](int v) -> int { throw oops{v}; });
    const auto skipped = thrown.then([&] { ran = true; });
    linked.set_from(thrown);
    p.set_value(1);
    ck_assert_int_eq(oops_of(skipped), 1);
    ck_assert(!ran);
    ck_assert_int_eq(oops_of(linked.get_future().shield().with_timeout(60)), 1);
    ck_assert_int_eq(oops_of(mfut::when_all(p.get_future(), thrown)), 1);
    ck_assert_int_eq(oops_of(p.get_future().then([&] { return mfut::future<int>(thrown); })), 1);
    ck_assert_int_eq(oops_of(thrown.always([](const mfut::future<int> &) { throw oops{2}; })), 2);
    ck_assert_int_eq(oops_of(thrown.recover([](const oops &) -> int { throw oops{3}; })), 3);
    ck_assert_int_eq(oops_of(mfut::make_failed_future(std::make_exception_ptr(oops{4}))), 4);

    mfut::promise<> cancelled;
    cancelled.on_cancel([] { throw oops{5}; });
    cancelled.get_future().cancel();
    ck_assert_int_eq(oops_of(cancelled.get_future()), 5);
}
END_TEST

START_TEST(c_sees_an_exception_as_a_code_and_its_text)
{
    const auto fail_with = [](auto thrown) {
        return mfut::make_failed_future(std::make_exception_ptr(thrown));
    };
    assert_fails(fail_with(std::range_error("100%s")).code(), MFUT_ERR_EXCEPTION, "100%s");
    assert_fails(fail_with(mfut::error(17, "mine")).code(), 17, "mine");
    assert_fails(fail_with(mfut::error(0, "no code")).code(), MFUT_ERR_EXCEPTION, "no code");
    assert_fails(fail_with(oops{}).code(), MFUT_ERR_EXCEPTION, "no std::exception");
    assert_throws(MFUT_ERR_ARG, "null", mfut::make_failed_future(nullptr));
}
END_TEST

START_TEST(recover_catches_by_type_and_passes_the_rest_on)
{
    mfut::promise<int> p;
    p.set_error(17, "mine");
    const auto by_code = [](const mfut::error &e) { return e.code(); };
    const auto failed = mfut::make_failed_future<int>(std::make_exception_ptr(oops{3}));
    ck_assert_int_eq(p.get_future().recover(by_code).get(), 17);
    ck_assert_int_eq(mfut::make_ready_future(1).recover(by_code).get(), 1);
    ck_assert_int_eq(oops_of(failed.recover(by_code)), 3);
    const auto anything = [](const std::exception_ptr &) { return mfut::make_ready_future(9); };
    ck_assert_int_eq(failed.recover(anything).get(), 9);
}
END_TEST

START_TEST(a_promise_that_is_dropped_unset_fails_its_future)
{
    mfut::future<int> dropped, replaced, kept;
    {
        mfut::promise<int> first, second, third;
        dropped = first.get_future();
        replaced = second.get_future();
        kept = third.get_future();
        second = std::move(third);
        assert_throws(MFUT_ERR_ABANDONED, "destroyed unset", replaced.get());
        second.set_value(1);
    }
    assert_throws(MFUT_ERR_ABANDONED, "destroyed unset", dropped.get());
    ck_assert_int_eq(kept.get(), 1);
}
END_TEST

START_TEST(only_failures_that_nobody_looked_at_are_reported)
{
    unseen_counter unseen;
    const auto fail = [] { return mfut::make_ready_future().then([] { throw oops{1}; }); };
    const auto nothing = [] {};
    {
        const mfut::promise<int> never_shared;
    }
    ck_assert_int_eq(oops_of(fail().then(nothing)), 1);
    fail().recover([](const oops &) {});
    restart();
    ck_assert_int_eq(unseen.count, 0);
    fail().then(nothing).then(nothing).recover([](const mfut::error &) {});
    restart();
    ck_assert_int_eq(unseen.count, 1);
}
END_TEST

START_TEST(captures_are_destroyed_once_whether_or_not_their_function_runs)
{
    std::atomic<int> destroyed{0};
    for (const bool succeeds : {true, false}) {
        mfut::promise<> p;
        const auto f = p.get_future()
                           .then([small = witness(destroyed)] {})
                           .then([w = witness(destroyed), large = std::array<char, 500>{}] {
                               return large[0];
                           });
        p.on_cancel([w = witness(destroyed)] {});
        ck_assert_int_eq(destroyed, 0);
        succeeds ? p.set_value() : p.set_error(17, "mine");
        ck_assert_int_eq(f.code(), succeeds ? 0 : 17);
        ck_assert_int_eq(destroyed.exchange(0), 3);
    }
    assert_throws(MFUT_ERR_ARG, "NULL", mfut::future<>().then([w = witness(destroyed)] {}));
    ck_assert_int_eq(destroyed, 1);
}
END_TEST

START_TEST(then_with_a_small_capture_allocates_only_its_future)
{
    mfut::promise<long> p;
    mfut::future<long> f = p.get_future();
    const long before = allocations(), one = 1;
    const size_t futures = live_futures();
    f = f.then([one = +one](long v) { return v + one; });
    f = f.then([cell = std::array<long, MFUT_CELL_SIZE / sizeof(long)>{1}](long v) {
        return v + cell[0];
    });
    const size_t made = live_futures() - futures;
    p.set_value(0);
    const long sum = f.get(), small = allocations() - before;
    f.then([heap = std::array<char, MFUT_CELL_SIZE + 1>{}] { return heap[0]; });
    const long large = allocations() - before;
    ck_assert_int_eq(sum, 2);
    ck_assert_uint_eq(made, 2);
    ck_assert_int_eq(small, 0);
    ck_assert_int_eq(large, 1);
}
END_TEST

START_TEST(captures_and_the_lent_value_outlive_the_operations_that_a_callback_starts)
{
    std::atomic<int> destroyed{0};
    const mfut::promise<> rest_of_a_loop;
    const auto f = mfut::make_ready_future(std::pair(7, witness(destroyed)))
                       .then([&, own = 0,
                              w = witness(destroyed)](const std::pair<int, witness> &lent) mutable {
                           mfut::issend(&lent.first, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
                           return mfut::irecv(&own, 1, MPI_INT, 0, 2, MPI_COMM_SELF).then([&] {
                               ck_assert(own == 7 && destroyed == 0);
                               return rest_of_a_loop.get_future();
                           });
                       });
    int number = 0;
    ck_assert_int_eq(destroyed, 0);
    mfut::irecv(&number, 1, MPI_INT, 0, 1, MPI_COMM_SELF).get();
    mfut::isend(&number, 1, MPI_INT, 0, 2, MPI_COMM_SELF).get();
    while (destroyed < 2)
        mfut::progress();
    rest_of_a_loop.set_value();
    f.get();
    ck_assert_int_eq(destroyed, 2);
}
END_TEST

static mfut::future<> count_down(int steps, size_t &most_futures)
{
    most_futures = std::max(most_futures, live_futures());
    return mfut::after(0).then([steps, &most_futures] {
        return steps ? count_down(steps - 1, most_futures) : mfut::make_ready_future();
    });
}

START_TEST(a_loop_of_thens_keeps_no_past_step)
{
    size_t most_futures = 0;
    count_down(2000, most_futures).get();
    ck_assert_uint_lt(most_futures, 100);

    const auto send_many = [] {
        for (int i = 0; i < 500; i++)
            mfut::isend(&i, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF).get();
        return mfut::make_ready_future(live_futures());
    };
    ck_assert_uint_lt(mfut::make_ready_future().then(send_many).get(), 100);
}
END_TEST

START_TEST(collections_take_ranges_and_arguments)
{
    mfut::promise<int> p;
    const mfut::future<int> late = p.get_future(), one = mfut::make_ready_future(1);
    const mfut::future<> nothing = mfut::make_ready_future();
    const auto all = mfut::when_all(std::vector{late, one, late});
    const auto mixed =
        mfut::when_all(late, nothing, mfut::make_ready_future(std::make_unique<int>(3)));
    ck_assert_uint_eq(mfut::when_any(std::vector{late, one}).get(), 1);
    ck_assert_uint_eq(mfut::when_any({late, late, one}).get(), 2);
    ck_assert_uint_eq(mfut::when_any(nothing, late).get(), 0);
    ck_assert(!all.done());
    p.set_value(2);
    ck_assert((all.get() == std::vector{2, 1, 2}));
    ck_assert_int_eq(mfut::when_all({one, late}).get()[1], 2);
    const auto [number, none, owner] = mixed.get();
    ck_assert(number == 2 && *owner == 3);

    const std::vector<mfut::future<>> empty;
    const mfut::future<> no_values = mfut::when_all(mfut::when_all(empty), nothing);
    no_values.get();
    assert_throws(MFUT_ERR_ARG, "empty", mfut::when_any(empty));
}
END_TEST

START_TEST(deadlines_and_cancelling_reach_the_source_unless_it_is_shielded)
{
    const auto never = mfut::after(INFINITY);
    const auto limit = std::chrono::microseconds(100);
    assert_throws(MFUT_ERR_TIMEOUT, "0.0001 seconds", never.shield().with_timeout(limit).get());
    ck_assert(!never.cancel_requested());
    const auto child = never.then([] { return 1; });
    child.cancel();
    assert_throws(MFUT_ERR_CANCELLED, "cancelled", child.get());
    ck_assert_int_eq(never.code(), MFUT_ERR_CANCELLED);
    assert_throws(MFUT_ERR_ARG, "mfut_after", mfut::after(-1));
}
END_TEST

START_TEST(c_handles_convert_both_ways)
{
    mfut_future *handle;
    int number = 21;
    assert_ok(mfut_create(&handle));
    assert_ok(mfut_set_result(handle, &number, sizeof number));
    const auto wrong = mfut::future<double>::share(handle);
    assert_throws(MFUT_ERR_TYPE, "has 4 bytes, but its type has 8", wrong.get());
    assert_throws(MFUT_ERR_TYPE, "has 4 bytes", wrong.then([](double) {}).get());
    assert_throws(MFUT_ERR_TYPE, "not an object", mfut::future<std::string>::share(handle).get());

    handle = mfut::future<int>::adopt(handle).then([](int v) { return 2 * v; }).release();
    assert_ok(mfut_get(handle, &number, sizeof number));
    ck_assert_int_eq(number, 42);
    mfut_release(handle);
}
END_TEST

START_TEST(a_runtime_starts_and_finalizes_the_library)
{
    assert_ok(mfut_finalize());
    assert_throws(MFUT_ERR_STATE, "mfut_init", mfut::after(0));
    mfut::future<> timer;
    {
        const mfut::runtime runtime;
        timer = mfut::after(INFINITY);
    }
    ck_assert_int_eq(timer.code(), MFUT_ERR_CANCELLED);
    assert_ok(mfut_init(nullptr));
}
END_TEST

static void add_future_tests(TCase *tests)
{
    tcase_add_test(tests, values_of_every_form_pass_along_a_chain);
    tcase_add_test(tests, a_value_that_cannot_be_copied_is_lent_often_and_taken_once);
    tcase_add_test(tests, exceptions_keep_their_type_along_chains_links_and_collections);
    tcase_add_test(tests, c_sees_an_exception_as_a_code_and_its_text);
    tcase_add_test(tests, recover_catches_by_type_and_passes_the_rest_on);
    tcase_add_test(tests, a_promise_that_is_dropped_unset_fails_its_future);
    tcase_add_test(tests, only_failures_that_nobody_looked_at_are_reported);
    tcase_add_test(tests, captures_are_destroyed_once_whether_or_not_their_function_runs);
    tcase_add_test(tests, then_with_a_small_capture_allocates_only_its_future);
    tcase_add_test(tests,
                   captures_and_the_lent_value_outlive_the_operations_that_a_callback_starts);
    tcase_add_test(tests, a_loop_of_thens_keeps_no_past_step);
    tcase_add_test(tests, collections_take_ranges_and_arguments);
    tcase_add_test(tests, deadlines_and_cancelling_reach_the_source_unless_it_is_shielded);
    tcase_add_test(tests, c_handles_convert_both_ways);
    tcase_add_test(tests, a_runtime_starts_and_finalizes_the_library);
}
