/* Very large messages and very many. Rank 0 calls rank 1. */
#include "fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const struct plan plan = {"scale", "2", "multiple", false};

#define PIECE ((size_t)32 * MIB)

static mfut_future *lend(const char *function, const void *bytes, size_t size)
{
    return call_with(1, function, BYTES(bytes, size), CALL_OPTIONS(.flags = MFUT_RPC_BORROW));
}

static size_t resident_bytes(void)
{
    char line[128] = "";
    char *second = line;
    FILE *file = fopen("/proc/self/statm", "r");
    if (file && fgets(line, sizeof line, file))
        (void)strtoul(line, &second, 10);
    if (file)
        fclose(file);
    return strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Gives how many values were wrong. */
static int run_cycles(int cycles)
{
    enum { WINDOW = 1000 };
    static mfut_future *values[WINDOW];
    int wrong = 0;
    for (int done = 0; world_rank == 0 && done < cycles; done += WINDOW) {
        for (int i = 0; i < WINDOW; i++) {
            mfut_rref *rref;
            (void)mfut_rpc_remote(rpc, 1, "make", INT(done + i),
                                  CALL_OPTIONS(.flags = MFUT_RPC_MORE), &rref);
            (void)mfut_rref_to_here(rref, &values[i]);
            mfut_rref_release(rref);
        }
        for (int i = 0; i < WINDOW; i++)
            wrong += int_from(values[i]) != done + i;
    }
    meet();
    return wrong;
}

/* Leaking the smallest allocation in each cycle would add 32 MB. */
START_TEST(memory_stays_flat_over_a_million_cycles)
{
    enum { CYCLES = SANITIZED ? 10000 : 1000000 };
    ck_assert_int_eq(run_cycles(CYCLES / 10), 0);
    size_t before = resident_bytes();
    ck_assert_uint_gt(before, 0);
    ck_assert_int_eq(run_cycles(CYCLES), 0);
    if (!SANITIZED) /* a sanitizer holds freed memory back */
        ck_assert_uint_lt(resident_bytes(), before + (size_t)6 * MIB);
}
END_TEST

START_TEST(sizes_around_a_piece_make_the_round_trip)
{
    for (size_t size = PIECE - 1; world_rank == 0 && size <= PIECE + 1; size++) {
        unsigned char *bytes = new_pattern(size);
        ck_assert(pattern_from(lend("echo", bytes, size), size));
        free(bytes);
    }
}
END_TEST

START_TEST(message_may_be_larger_than_two_gibibytes)
{
    size_t size = (SANITIZED || SIZE_MAX == UINT32_MAX ? 2 : 64) * PIECE + 12345;
    if (world_rank != 0)
        return;
    unsigned char *bytes = new_pattern(size);
    mfut_future *reply = lend("check", bytes, size);
    assert_ok(mfut_wait(reply));
    assert_holds(reply, size_t, size);
    mfut_release(reply);
    free(bytes);
}
END_TEST

static int tell_echoes(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)call, (void)arg;
    return set_int(result, echoed);
}

/* Both calls have left before the callee looks, so only its own order of work decides. */
START_TEST(small_call_overtakes_a_large_one)
{
    size_t size = 6 * PIECE;
    unsigned char *bytes = new_pattern(world_rank == 0 ? size : 0);
    mfut_future *large = NULL;
    assert_ok(mfut_rpc_register(rpc, "tell", tell_echoes, NULL, NULL));
    meet_without_serving();
    if (world_rank == 0) {
        large = lend("tell", bytes, size);
        mfut_release(call(1, "echo", NULL));
    }
    meet_without_serving();
    if (large)
        ck_assert_int_eq(int_from(large), 1);
    free(bytes);
}
END_TEST

/* MPICH 4 aborts past 262,000 requests. */
START_TEST(mutual_flood_of_more_calls_than_mpi_has_requests_finishes)
{
    enum { CALLS = SANITIZED ? 10000 : 300000 };
    int code = 0;
    for (int i = 0; i < CALLS && !code; i++)
        code = mfut_rpc_async(rpc, right(), "echo", INT(i), NULL, NULL);
    assert_ok(code);
    meet_without_serving();
    ck_assert_uint_eq(shut_down().timeouts, 0);
    ck_assert_int_eq(echoed, CALLS);
}
END_TEST

START_TEST(message_may_have_the_most_references)
{
    enum { MOST = SANITIZED ? 10000 : MFUT_RPC_MAX_RREFS };
    static mfut_rref *copies[MOST];
    if (world_rank != 0)
        return;
    copies[0] = own(5);
    for (int i = 1; i < MOST; i++)
        copies[i] = copies[0];
    mfut_rpc_message result;
    mfut_future *reply = call(1, "echo", REFERENCES(copies, MOST));
    assert_ok(mfut_wait(reply));
    assert_ok(mfut_rpc_result(reply, &result));
    ck_assert(result.rref_count == MOST && result.rrefs[MOST - 1] == copies[0]);
    mfut_release(reply);
    mfut_rref_release(copies[0]);
}
END_TEST

/* Rank 1 never receives them, so the copies are left to MPI, which a leak check would report. */
START_TEST(finalize_does_not_wait_for_large_calls_that_are_never_received)
{
    mfut_future *replies[20] = {0};
    unsigned char *bytes = new_pattern(MIB);
    if (world_rank == 1)
        assert_ok(mfut_finalize());
    meet_without_serving();
    if (world_rank == 0) {
        for (size_t i = 0; i < COUNT(replies); i++)
            replies[i] = call(1, "echo", BYTES(bytes, MIB));
        assert_ok(mfut_finalize());
        for (size_t i = 0; i < COUNT(replies); i++)
            assert_code(finish(replies[i]), MFUT_ERR_CANCELLED);
    }
    rpc = NULL;
    assert_ok(mfut_init(NULL));
    free(bytes);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, memory_stays_flat_over_a_million_cycles);
    tcase_add_test(tests, sizes_around_a_piece_make_the_round_trip);
    tcase_add_test(tests, message_may_be_larger_than_two_gibibytes);
    if (serves_only_when_driven())
        tcase_add_test(tests, small_call_overtakes_a_large_one);
    tcase_add_test(tests, mutual_flood_of_more_calls_than_mpi_has_requests_finishes);
    tcase_add_test(tests, message_may_have_the_most_references);
    if (!SANITIZED)
        tcase_add_test(tests, finalize_does_not_wait_for_large_calls_that_are_never_received);
}
