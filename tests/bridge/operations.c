/* Collective, persistent, file and one-sided requests as futures. */
#include "peers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct plan plan = {"operations", "2 4", USUAL_LEVELS, false};

START_TEST(several_collectives_end_under_one_request)
{
    int sum = UNTOUCHED;
    int shared = world_rank;
    int *ranks = new_sequence(-world_size, world_size);
    MPI_Request plain[4];
    MPI_Iallreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &plain[0]);
    MPI_Ibcast(&shared, 1, MPI_INT, 1, MPI_COMM_WORLD, &plain[1]);
    MPI_Iallgather(&world_rank, 1, MPI_INT, ranks, 1, MPI_INT, MPI_COMM_WORLD, &plain[2]);
    MPI_Ibarrier(MPI_COMM_WORLD, &plain[3]);
    mfut_future *futures[COUNT(plain)];
    for (size_t i = 0; i < COUNT(plain); i++)
        futures[i] = taken_over(&plain[i], 0);
    assert_ok(mfut_chain(&futures[0], read_int, &sum));

    wait_on(into_request(all_of(futures, COUNT(futures))));
    assert_int(futures[0], world_size * (world_size - 1) / 2);
    ck_assert_int_eq(shared, 1);
    ck_assert(is_sequence(ranks, 0, world_size));
    release_all(futures, COUNT(futures));
    free(ranks);
}
END_TEST

static int sum_over_ranks(mfut_future *parent, mfut_future *result, void *value)
{
    (void)parent;
    MPI_Request request;
    mfut_future *sum;
    MPI_Iallreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    int code = mfut_from_request(&request, 0, &sum);
    return code ? code : mfut_forward(result, &sum);
}

START_TEST(callback_starts_the_next_collective)
{
    int value = 1;
    mfut_future *f = ended_with(0);
    for (int round = 0; round < 3; round++)
        assert_ok(mfut_chain(&f, sum_over_ranks, &value));
    wait_on(into_request(f));
    ck_assert_int_eq(value, (intmax_t)world_size * world_size * world_size);
}
END_TEST

static mfut_future *started(MPI_Request *request, unsigned flags)
{
    mfut_future *round;
    assert_ok(mfut_start(request, flags, &round));
    return round;
}

START_TEST(persistent_requests_run_round_after_round)
{
    int in;
    int out;
    MPI_Request receive;
    MPI_Request send;
    MPI_Recv_init(&in, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &receive);
    MPI_Send_init(&out, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
    for (int round = 0; round < 5; round++) {
        out = 10 * round + world_rank;
        MPI_Request requests[] = {into_request(started(&receive, MFUT_CANCELLABLE)),
                                  into_request(started(&send, 0))};
        MPI_Status statuses[2];
        assert_ok(complete_with(WAITALL, 2, requests, statuses));
        ck_assert_int_eq(in, 10 * round + left());
        assert_status(statuses[0], left(), TAG, 1, MPI_INT);
    }
    assert_ok(MPI_Request_free(&receive));
    assert_ok(MPI_Request_free(&send));
}
END_TEST

static int start_again(mfut_future *parent, mfut_future *result, void *request)
{
    (void)parent;
    mfut_future *round;
    int code = mfut_start(request, 0, &round);
    return code ? code : mfut_forward(result, &round);
}

static void free_request(void *request)
{
    MPI_Request_free(request);
}

START_TEST(callbacks_may_restart_and_free_a_persistent_request)
{
    int in = UNTOUCHED;
    MPI_Request receive;
    MPI_Recv_init(&in, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &receive);
    mfut_future *f = started(&receive, 0);
    assert_ok(mfut_chain(&f, start_again, &receive));
    assert_ok(mfut_defer(f, free_request, &receive));
    send_int(1, right(), TAG);
    send_int(2, right(), TAG);
    assert_ok(finish(f));
    ck_assert_int_eq(in, 2);
    ck_assert(receive == MPI_REQUEST_NULL);
}
END_TEST

START_TEST(persistent_receive_can_be_started_after_a_cancelled_round)
{
    int in = UNTOUCHED;
    MPI_Request receive;
    MPI_Recv_init(&in, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &receive);
    mfut_future *round = started(&receive, MFUT_CANCELLABLE);
    assert_ok(mfut_cancel(round));
    assert_code(finish(round), MFUT_ERR_CANCELLED);
    meet();
    send_int(5, right(), TAG);
    assert_status(wait_on(into_request(started(&receive, MFUT_CANCELLABLE))), left(), TAG, 1,
                  MPI_INT);
    ck_assert_int_eq(in, 5);
    assert_ok(MPI_Request_free(&receive));
}
END_TEST

static atomic_int requests_freed;

int MPI_Request_free(MPI_Request *request)
{
    requests_freed++;
    return PMPI_Request_free(request);
}

START_TEST(persistent_request_that_was_taken_over_is_freed_when_its_round_ends)
{
    int in = UNTOUCHED;
    MPI_Request receive;
    MPI_Recv_init(&in, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &receive);
    MPI_Start(&receive);
    requests_freed = 0;
    mfut_future *f = taken_over(&receive, 0);
    send_int(5, right(), TAG);
    assert_ok(finish(f));
    ck_assert_int_eq(in, 5);
    ck_assert_int_eq(requests_freed, 1);
}
END_TEST

#if MPI_VERSION >= 4
START_TEST(persistent_collective_runs_round_after_round)
{
    int term = 0;
    int sum;
    MPI_Request request;
    MPI_Allreduce_init(&term, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (term = 1; term <= 3; term++) {
        wait_on(into_request(started(&request, 0)));
        ck_assert_int_eq(sum, (intmax_t)term * world_size);
    }
    assert_ok(MPI_Request_free(&request));
}
END_TEST
#endif

static MPI_File open_scratch_file(void)
{
    int job = getpid();
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    char name[64];
    snprintf(name, sizeof name, "operations-%d.tmp", job);
    MPI_File file;
    assert_ok(MPI_File_open(MPI_COMM_WORLD, name,
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    return file;
}

START_TEST(file_is_written_and_read_through_futures)
{
    enum { BLOCK = 4096 };
    const MPI_Offset stride = BLOCK * sizeof(int);
    int *out = new_sequence(world_rank, BLOCK);
    int *in = new_sequence(-BLOCK, BLOCK);
    MPI_File file = open_scratch_file();
    MPI_Request request;

    assert_ok(MPI_File_iwrite_at(file, world_rank * stride, out, BLOCK, MPI_INT, &request));
    MPI_Status status = wait_on(into_request(taken_over(&request, 0)));
    ck_assert_int_eq(count_of(&status, MPI_INT), BLOCK);
    ck_assert(!was_cancelled(&status));

    assert_ok(MPI_File_iread_at(file, world_rank * stride, in, BLOCK, MPI_INT, &request));
    assert_ok(finish(taken_over(&request, 0)));
    ck_assert(is_sequence(in, world_rank, BLOCK));

    MPI_File_sync(file);
    meet();
    MPI_File_sync(file);
    assert_ok(MPI_File_iread_at_all(file, left() * stride, in, BLOCK, MPI_INT, &request));
    wait_on(into_request(taken_over(&request, 0)));
    ck_assert(is_sequence(in, left(), BLOCK));
    assert_ok(MPI_File_close(&file));
    free(in);
    free(out);
}
END_TEST

/* Leaves nonzero bytes in the blocks that malloc will hand out next. */
static void dirty_the_heap(void)
{
    void *(*volatile fill)(void *, int, size_t) = memset; /* not to be optimized away */
    void *blocks[256];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        size_t size = (i / 4 + 1) * 16;
        blocks[i] = malloc(size);
        ck_assert_ptr_nonnull(blocks[i]);
        fill(blocks[i], 0xff, size);
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
}

START_TEST(file_request_is_not_cancelled_whatever_the_heap_held)
{
    MPI_File file = open_scratch_file();
    for (int round = 0; round < 12; round++) {
        int count = round % 2;
        MPI_Request request;
        dirty_the_heap();
        assert_ok(MPI_File_iwrite_at(file, (MPI_Offset)(world_rank * sizeof round), &round, count,
                                     MPI_INT, &request));
        mfut_future *f = taken_over(&request, 0);
        assert_ok(mfut_wait(f));
        MPI_Status status = status_of(f);
        ck_assert(!was_cancelled(&status));
        mfut_release(f);
    }
    assert_ok(MPI_File_close(&file));
}
END_TEST

START_TEST(receive_that_the_program_cancelled_first_gives_a_cancelled_future)
{
    int in;
    MPI_Request request;
    MPI_Irecv(&in, 1, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    assert_code(finish(taken_over(&request, 0)), MFUT_ERR_CANCELLED);
}
END_TEST

/* No round is received before all have ended, so Open MPI gives each later one a new handle. */
START_TEST(buffered_send_is_restarted_while_its_last_round_is_under_way)
{
    enum { ROUNDS = 3 };
    int size = ROUNDS * (int)(LARGE * sizeof(int) + MPI_BSEND_OVERHEAD);
    void *room = malloc((size_t)size);
    int *out = new_sequence(0, LARGE);
    MPI_Request send;
    assert_ok(MPI_Buffer_attach(room, size));
    MPI_Bsend_init(out, LARGE, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
    for (int round = 0; round < ROUNDS; round++) {
        out[0] = round;
        assert_ok(finish(started(&send, 0)));
    }
    meet();
    assert_ok(MPI_Request_free(&send));
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(finish(receiving(out, LARGE, left(), TAG)));
        ck_assert_int_eq(out[0], round);
    }
    assert_ok(MPI_Buffer_detach((void *)&room, &size));
    free(out);
    free(room);
}
END_TEST

START_TEST(one_sided_operations_end_as_futures)
{
    int *exposed;
    MPI_Win window;
    /* MPICH 4.0.2 lets the windows of two ranks overlap if they are only an int long. */
    MPI_Win_allocate(16 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&exposed,
                     &window);
    MPI_Win_lock_all(0, window);
    const int ten = 10;
    int before = UNTOUCHED;
    int after = UNTOUCHED;
    MPI_Request request;

    MPI_Rput(&world_rank, 1, MPI_INT, right(), 0, 1, MPI_INT, window, &request);
    assert_ok(finish(taken_over(&request, 0)));
    MPI_Win_flush(right(), window);
    MPI_Rget_accumulate(&ten, 1, MPI_INT, &before, 1, MPI_INT, right(), 0, 1, MPI_INT, MPI_SUM,
                        window, &request);
    wait_on(into_request(taken_over(&request, 0)));
    ck_assert_int_eq(before, world_rank);
    MPI_Win_flush(right(), window);
    MPI_Rget(&after, 1, MPI_INT, right(), 0, 1, MPI_INT, window, &request);
    mfut_future *get = taken_over(&request, 0);
    assert_ok(mfut_chain(&get, read_int, &after));
    wait_on(request_for(get));
    assert_int(get, world_rank + 10);

    mfut_release(get);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, several_collectives_end_under_one_request);
    tcase_add_test(tests, callback_starts_the_next_collective);
    tcase_add_test(tests, persistent_requests_run_round_after_round);
    tcase_add_test(tests, callbacks_may_restart_and_free_a_persistent_request);
    tcase_add_test(tests, persistent_receive_can_be_started_after_a_cancelled_round);
    tcase_add_test(tests, persistent_request_that_was_taken_over_is_freed_when_its_round_ends);
#if MPI_VERSION >= 4
    tcase_add_test(tests, persistent_collective_runs_round_after_round);
#endif
    tcase_add_test(tests, buffered_send_is_restarted_while_its_last_round_is_under_way);
    tcase_add_test(tests, receive_that_the_program_cancelled_first_gives_a_cancelled_future);
    tcase_add_test(tests, file_is_written_and_read_through_futures);
    tcase_add_test(tests, file_request_is_not_cancelled_whatever_the_heap_held);
    tcase_add_test(tests, one_sided_operations_end_as_futures);
}
