/* Driving collectives when one rank is out of memory. */
#include "../core/common.h"

const struct plan plan = {.name = "collectives_memory", .ranks = "2 4", .levels = "single"};

static atomic_bool lacks_memory; /* for the next allocation */

bool mfi_allocation_fails(void);

bool mfi_allocation_fails(void)
{
    return atomic_exchange(&lacks_memory, false);
}

START_TEST(it_fails_on_all_ranks_and_can_be_tried_again)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    lacks_memory = world_rank == 1;
    int code = mfut_drive_collectives(comm);
    assert_fails(code, MFUT_ERR_NOMEM, world_rank == 1 ? "this rank" : "another rank");
    ck_assert(!(mfut_driven_by() & MFUT_DRIVEN_BY_COLLECTIVES));
    assert_ok(mfut_drive_collectives(comm));
    ck_assert(mfut_driven_by() & MFUT_DRIVEN_BY_COLLECTIVES);
    assert_ok(MPI_Comm_free(&comm));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_fails_on_all_ranks_and_can_be_tried_again);
}
