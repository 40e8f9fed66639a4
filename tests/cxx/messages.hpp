// MPI operations and patterns, around a ring of ranks.
#include "suite.hpp"

#define WORLD MPI_COMM_WORLD

using int_view = mfut::view<int>;

static mfut::future<MPI_Status> send_on(const int *items, int count, int tag)
{
    return mfut::isend(items, count, MPI_INT, next_rank(), tag, WORLD);
}

START_TEST(the_programs_waitall_drives_a_chain_on_a_receive)
{
    int number = -1;
    const auto got = mfut::irecv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD);
    const auto passed_on = got.then([](MPI_Status status) { return status; });
    MPI_Request requests[2] = {passed_on.request()};
    MPI_Isend(&world_rank, 1, MPI_INT, next_rank(), 3, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    ck_assert(passed_on.done() && number == previous_rank());
    ck_assert(got.get().MPI_TAG == 3 && passed_on.get().MPI_SOURCE == previous_rank());

    MPI_Iallreduce(&world_size, &number, 1, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    mfut::from_request(requests[0]).get();
    ck_assert(requests[0] == MPI_REQUEST_NULL && number == world_size * world_size);
}
END_TEST

START_TEST(a_dropped_future_leaves_its_operation_and_what_it_keeps_alone)
{
    enum { COUNT = 100000 };
    std::atomic<int> destroyed{0};
    std::vector<int> in(COUNT);
    {
        std::vector<int> out(COUNT, 7);
        const auto sent = mfut::issend(out.data(), COUNT, MPI_INT, next_rank(), 0, WORLD);
        sent.keep_alive(std::move(out)).keep_alive(witness(destroyed));
    }
    mfut::progress();
    const int destroyed_early = destroyed;
    MPI_Barrier(WORLD);
    mfut::irecv(in.data(), COUNT, MPI_INT, previous_rank(), 0, WORLD);
    while (live_futures() > 0)
        mfut::progress();
    restart();
    ck_assert(destroyed_early == 0 && destroyed == 1);
    ck_assert(in == std::vector<int>(COUNT, 7));
}
END_TEST

START_TEST(messages_of_any_size_come_as_items)
{
    const int items[] = {1, 2, 3};
    const auto sent = mfut::when_all(std::vector{send_on(items, 3, 1), send_on(items, 3, 2)});
    const auto [got, status] = mfut::probe_recv<int>(previous_rank(), 1, WORLD).get();
    ck_assert((got == std::vector{1, 2, 3} && status.MPI_TAG == 1));
    assert_throws(MFUT_ERR_TYPE, "12 bytes",
                  mfut::probe_recv<double>(previous_rank(), 2, WORLD).get());
    sent.wait();
}
END_TEST

START_TEST(a_set_calls_each_for_every_request_and_keeps_the_first_exception)
{
    int number = -1, calls = 0;
    std::array<MPI_Request, 2> requests;
    MPI_Recv_init(&number, 1, MPI_INT, previous_rank(), 0, WORLD, &requests[0]);
    MPI_Send_init(&world_rank, 1, MPI_INT, next_rank(), 0, WORLD, &requests[1]);
    mfut::startall(requests).get();
    ck_assert_int_eq(number, previous_rank());
    const auto throw_oops = [&](int, const MPI_Status &) { throw oops{++calls}; };
    ck_assert_int_eq(oops_of(mfut::startall(requests, throw_oops)), 1);
    MPI_Startall(2, requests.data());
    ck_assert_int_eq(oops_of(mfut::from_requests(requests, throw_oops)), 3);
    ck_assert(calls == 4 && requests[0] == MPI_REQUEST_NULL);
}
END_TEST

START_TEST(recv_each_ends_by_false_by_an_exception_or_by_a_cancel)
{
    const int items[] = {1, 2, 3};
    int sum = 0;
    for (int count = 3; count >= 0; count--)
        send_on(items, count, 5);
    const auto add_up = [&](int_view got, int source) {
        for (const int item : got)
            sum += source == previous_rank() ? item : 0;
        return got.empty() ? throw oops{7} : got.size() > 1;
    };
    mfut::recv_each<int>(MPI_ANY_SOURCE, 5, WORLD, add_up).get();
    ck_assert_int_eq(sum, 6 + 3 + 1);
    ck_assert_int_eq(oops_of(mfut::recv_each<int>(MPI_ANY_SOURCE, 5, WORLD, add_up)), 7);
    const auto idle = mfut::recv_each<int>(MPI_ANY_SOURCE, 5, WORLD, add_up);
    idle.cancel();
    ck_assert_int_eq(idle.code(), MFUT_ERR_CANCELLED);
    restart();
}
END_TEST

START_TEST(an_exchange_owns_its_messages_and_keeps_an_exception)
{
    enum { COUNT = 50000 };
    using messages = std::vector<std::pair<int, std::vector<int>>>;
    bool is_right = false;
    const auto look = [&](int_view got, int source) {
        if (got.empty())
            throw oops{8};
        is_right = got.size() == COUNT && got[COUNT - 1] == source && source == previous_rank();
    };
    const auto round =
        mfut::exchange(messages{{next_rank(), std::vector<int>(COUNT, world_rank)}}, WORLD, look);
    round.get();
    ck_assert(is_right);
    ck_assert_int_eq(oops_of(mfut::exchange(messages{{next_rank(), {}}}, WORLD, look)), 8);
}
END_TEST

START_TEST(outcomes_cross_ranks)
{
    const auto failed =
        mfut::make_failed_future<int>(std::make_exception_ptr(std::range_error("far")));
    const mfut::future<> converted = mfut::make_ready_future(std::string("stays here"));
    mfut::send_future(mfut::make_ready_future(world_rank), next_rank(), 0, WORLD);
    mfut::send_future(failed, next_rank(), 0, WORLD);
    mfut::send_future(converted, next_rank(), 0, WORLD);
    ck_assert_int_eq(mfut::recv_future<int>(previous_rank(), 0, WORLD).get(), previous_rank());
    assert_throws(MFUT_ERR_EXCEPTION, "far",
                  mfut::recv_future<int>(previous_rank(), 0, WORLD).get());
    mfut::recv_future(previous_rank(), 0, WORLD).get();
}
END_TEST

static void add_message_tests(TCase *tests)
{
    tcase_add_test(tests, the_programs_waitall_drives_a_chain_on_a_receive);
    tcase_add_test(tests, a_dropped_future_leaves_its_operation_and_what_it_keeps_alone);
    tcase_add_test(tests, messages_of_any_size_come_as_items);
    tcase_add_test(tests, a_set_calls_each_for_every_request_and_keeps_the_first_exception);
    tcase_add_test(tests, recv_each_ends_by_false_by_an_exception_or_by_a_cancel);
    tcase_add_test(tests, an_exchange_owns_its_messages_and_keeps_an_exception);
    tcase_add_test(tests, outcomes_cross_ranks);
}
