/* The library outside MPI's lifetime, and MPI_Finalize in a program that never calls mfut_finalize.
 * MPI can end only once, so the tests are one story, told in order. */
#include "common.h"

#include <stdio.h>

const struct plan plan = {
    .name = "mpi_lifetime", .ranks = "1 2", .levels = "single multiple", .own_init = true};

static int early_code;
static char early_message[200];

__attribute__((constructor)) static void init_before_mpi(void)
{
    early_code = mfut_init(NULL);
    snprintf(early_message, sizeof early_message, "%s", mfut_last_error());
}

START_TEST(init_before_mpi_init_is_refused)
{
    ck_assert_int_eq(early_code, MFUT_ERR_STATE);
    assert_contains(early_message, "MPI_Init");
}
END_TEST

START_TEST(init_and_finalize_need_no_other_rank)
{
    if (world_rank == 0) {
        assert_ok(mfut_init(NULL));
        assert_ok(mfut_finalize());
    }
    ck_assert_uint_eq(mfut_driven_by(), 0);
}
END_TEST

static int sum_over_ranks(mfut_future *parent, mfut_future *result, void *unused)
{
    int one = 1, sum = 0;
    (void)parent;
    (void)unused;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return set_int(result, sum);
}

START_TEST(mpi_finalize_does_the_last_finalize_while_callbacks_can_still_use_mpi)
{
    struct witness thing = {0};
    int buffer, polls = 100;
    assert_ok(mfut_init(NULL));
    assert_ok(mfut_init(NULL));
    mfut_future *unset = new_promise(), *object = new_promise(), *receive;
    mfut_future *sum = then(unset, sum_over_ranks, NULL), *poll = polled(count_down, &polls);
    assert_ok(mfut_irecv(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &receive));
    assert_ok(mfut_set_object(object, &thing, witness_destroy));
    assert_ok(MPI_Finalize());

    MPI_Status status;
    assert_code(mfut_wait(unset), MFUT_ERR_ABANDONED);
    assert_code(mfut_wait(receive), MFUT_ERR_CANCELLED);
    assert_int(sum, world_size);
    assert_int(poll, 0);
    assert_ok(mfut_mpi_status(sum, &status));
    ck_assert_int_eq(status.MPI_SOURCE, MPI_UNDEFINED);
    RELEASE(unset, object, receive, sum, poll);
    ck_assert(ran_once_here(&thing));
}
END_TEST

START_TEST(after_mpi_finalize_the_library_stays_stopped)
{
    mfut_future *f;
    assert_fails(mfut_init(NULL), MFUT_ERR_STATE, "MPI_Finalize");
    assert_code(mfut_create(&f), MFUT_ERR_STATE);
    assert_code(mfut_progress(), MFUT_ERR_STATE);
    assert_code(mfut_finalize(), MFUT_ERR_STATE);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, init_before_mpi_init_is_refused);
    tcase_add_test(tests, init_and_finalize_need_no_other_rank);
    tcase_add_test(tests, mpi_finalize_does_the_last_finalize_while_callbacks_can_still_use_mpi);
    tcase_add_test(tests, after_mpi_finalize_the_library_stays_stopped);
}
