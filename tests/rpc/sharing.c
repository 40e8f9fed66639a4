/* Every rank shares references with every other, also with far more ranks than cores. */
#include "fixtures.h"

enum { MOST_RANKS = 16 };

const struct plan plan = {"sharing", "2 4 16", "multiple", false};

START_TEST(all_ranks_share_values_of_all_ranks)
{
    mfut_rref *rrefs[MOST_RANKS] = {0};
    mfut_future *sums[MOST_RANKS] = {0};
    for (int rank = 0; rank < world_size; rank++)
        rrefs[rank] = rank == world_rank ? own(rank) : remote(rank, "make", INT(rank));
    for (int rank = 0; rank < world_size; rank++)
        sums[rank] = call(rank, "sum", REFERENCES(rrefs, (size_t)world_size));
    for (int rank = 0; rank < world_size; rank++)
        mfut_rref_release(rrefs[rank]);
    for (int rank = 0; rank < world_size; rank++)
        ck_assert_int_eq(int_from(sums[rank]), world_size * (world_size - 1) / 2);
    serve_until(destroyed == world_size);
}
END_TEST

START_TEST(references_survive_random_journeys)
{
    mfut_future *replies[50];
    uint64_t random = test_seed() + (uint64_t)world_rank;
    for (int i = 0; i < (int)COUNT(replies); i++) {
        int owner = (int)(next_random(&random) % (uint64_t)world_size);
        int first = (int)(next_random(&random) % (uint64_t)world_size);
        int hops = (int)(next_random(&random) % 5);
        mfut_rref *rref = remote(owner, i % 2 ? "make" : "make late", INT(i));
        replies[i] = call(first, "relay", RELAYED(hops, rref));
        mfut_rref_release(rref);
        if (next_random(&random) % 4 == 0)
            take_a_turn();
    }
    open_gate();
    for (int i = 0; i < (int)COUNT(replies); i++)
        ck_assert_int_eq(int_from(replies[i]), i);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, all_ranks_share_values_of_all_ranks);
    tcase_add_test(tests, references_survive_random_journeys);
}
