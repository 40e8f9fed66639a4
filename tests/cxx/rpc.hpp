// Remote calls and posts.
#include "suite.hpp"

START_TEST(procedures_carry_their_arguments_results_and_failures)
{
    mfut::pool pool(1);
    mfut::rpc rpc(MPI_COMM_WORLD);
    const auto scale = rpc.define(
        "scale", [](char sign, const double &x) { return sign == '-' ? -x : x; }, &pool);
    const auto who = rpc.define("who", [](const mfut::caller &from) {
        return mfut::after(0).then([from] { return from.rank; });
    });
    const auto refuse = rpc.define("refuse", [](int code) {
        code ? throw mfut::error(code, "mine") : throw std::range_error("too far");
    });
    rpc.start();
    ck_assert(scale(next_rank(), '-', 1.5).get() == -1.5);
    ck_assert_int_eq(who.with_timeout(30)(next_rank()).get(), world_rank);
    assert_throws(17, "mine", refuse(next_rank(), 17).get());
    assert_throws(MFUT_ERR_EXCEPTION, "too far", refuse(next_rank(), 0).get());
    assert_throws(MFUT_ERR_TYPE, "came with 4 bytes, but its function takes 9",
                  rpc.declare<void(int)>("scale")(next_rank(), 1).get());
    ck_assert_int_eq(rpc.rank_of(rpc.name_of(next_rank())), next_rank());
    rpc.shutdown();
    assert_throws(MFUT_ERR_STATE, "shut down", who(0));
}
END_TEST

START_TEST(posts_are_handled_by_the_fence_which_keeps_an_exception)
{
    std::atomic<int> destroyed{0};
    int sum = 0;
    mfut::mailbox<int> box;
    {
        mfut::rpc rpc(MPI_COMM_WORLD);
        box = rpc.open_mailbox("sum", [&, w = witness(destroyed)](int item, int source) {
            sum += item < 0 ? throw oops{9} : source == previous_rank() ? item : 0;
        });
        rpc.start();
        for (int i = 1; i <= 100; i++)
            box.post(next_rank(), i);
        rpc.fence().get();
        ck_assert_int_eq(sum, 5050);
        box.post(0, -1);
        if (world_rank == 0)
            ck_assert_int_eq(oops_of(rpc.fence()), 9);
        else
            assert_throws(MFUT_ERR_EXCEPTION, "no std::exception", rpc.fence().get());
    }
    ck_assert_int_eq(destroyed, 1);
    assert_throws(MFUT_ERR_STATE, "destroyed", box.post(0, 1));
}
END_TEST

START_TEST(an_exception_that_destroys_an_rpc_does_not_wait_for_the_other_ranks)
{
    std::atomic<bool> ran{false};
    int refusal = 0;
    try {
        mfut::rpc rpc(MPI_COMM_WORLD);
        const auto touch = rpc.define("touch", [&] { ran = true; });
        rpc.start();
        if (world_rank != 0) {
            MPI_Barrier(MPI_COMM_WORLD);
            refusal = touch(0).code();
        }
        throw oops{};
    } catch (const oops &) {
        if (world_rank == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Request all_have_called;
    MPI_Ibarrier(MPI_COMM_WORLD, &all_have_called);
    mfut::from_request(all_have_called).get();
    ck_assert(!ran);
    ck_assert_int_eq(refusal, world_rank == 0 ? 0 : MFUT_ERR_STATE);
}
END_TEST

static void add_rpc_tests(TCase *tests)
{
    tcase_add_test(tests, procedures_carry_their_arguments_results_and_failures);
    tcase_add_test(tests, posts_are_handled_by_the_fence_which_keeps_an_exception);
    tcase_add_test(tests, an_exception_that_destroys_an_rpc_does_not_wait_for_the_other_ranks);
}
