/* Two ranks flood each other through throttles of one slot. The sends are too large to end before
 * they are received, so a receive that waited for the same slot would deadlock. */
#include "fixtures.h"

#include <stdlib.h>
#include <string.h>

const struct plan plan = {.name = "throttled_sends", .ranks = "2", .levels = THREADED_LEVELS};

enum { MESSAGES = 16, SIZE = 1 << 20 };

static struct {
    mfut_throttle *throttle;
    int sent; /* only launches touch it */
} flood;

static int launch_send(mfut_future *result, void *unused)
{
    mfut_future *send;
    (void)unused;
    char *buffer = malloc(SIZE);
    if (!buffer || mfut_defer(result, free, buffer) != 0) {
        free(buffer);
        return MFUT_ERR_NOMEM;
    }
    memset(buffer, ++flood.sent, SIZE);
    int code = mfut_isend(buffer, SIZE, MPI_CHAR, 1 - world_rank, 0, MPI_COMM_WORLD, &send);
    return code ? code : mfut_forward(result, &send);
}

static int submit_another(mfut_future *parent, mfut_future *result, void *unused)
{
    mfut_future *item;
    (void)parent;
    int code = mfut_throttle_submit(flood.throttle, SIZE, launch_send, unused, &item);
    return code ? code : mfut_forward(result, &item);
}

START_TEST(both_ranks_flood_and_callbacks_submit_at_the_limit)
{
    static char received[MESSAGES][SIZE];
    MPI_Request requests[MESSAGES + MESSAGES / 2];
    MPI_Status statuses[COUNT(requests)];
    flood.throttle = new_throttle(1, 0, 0);
    for (int i = 0; i < MESSAGES / 2; i++) {
        mfut_future *item = throttled(flood.throttle, SIZE, launch_send, NULL);
        assert_ok(mfut_chain(&item, submit_another, NULL));
        assert_ok(mfut_into_request(&item, &requests[MESSAGES + i]));
    }
    assert_load(flood.throttle, 1, MESSAGES / 2 - 1);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Irecv(received[i], SIZE, MPI_CHAR, 1 - world_rank, 0, MPI_COMM_WORLD, &requests[i]);
    assert_ok(MPI_Waitall(COUNT(requests), requests, statuses));
    for (int i = 0; i < MESSAGES; i++)
        ck_assert(received[i][0] == i + 1 && received[i][SIZE - 1] == i + 1);
    ck_assert_uint_eq(stats_of(flood.throttle).peak_inflight, 1);
    assert_ok(mfut_throttle_destroy(flood.throttle));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, both_ranks_flood_and_callbacks_submit_at_the_limit);
}
