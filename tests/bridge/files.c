/* Nonblocking file operations, as futures and beside them. The ranks' blocks interleave, so that
 * collective operations exchange data. */
#include "peers.h"

#include <stdio.h>
#include <unistd.h>

const struct plan plan = {"files", "2 3", USUAL_LEVELS, false};

enum { PARTS = 4, LENGTH = 1024, BLOCK = 16, ROUNDS = 5 };

static MPI_File file;
static char path[64];
static int out[PARTS][LENGTH], in[PARTS][LENGTH];

static void fill(int round)
{
    for (int part = 0; part < PARTS; part++)
        for (int i = 0; i < LENGTH; i++) {
            out[part][i] = round << 24 | world_rank << 20 | part << 16 | i;
            in[part][i] = -1;
        }
}

static void open_file(void)
{
    int id = (int)getpid();
    MPI_Datatype block, strided;
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(path, sizeof path, "files-%d.tmp", id);
    assert_ok(MPI_File_open(MPI_COMM_WORLD, path,
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    MPI_Aint bytes = BLOCK * sizeof(int);
    MPI_Type_contiguous(BLOCK, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, world_size * bytes, &strided);
    MPI_Type_commit(&strided);
    assert_ok(
        MPI_File_set_view(file, world_rank * bytes, MPI_INT, strided, "native", MPI_INFO_NULL));
    MPI_Type_free(&block);
    MPI_Type_free(&strided);
    fill(0);
}

static void close_file(void)
{
    assert_ok(MPI_File_close(&file));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void publish_writes(void)
{
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
}

static void assert_file_holds_the_parts(void)
{
    publish_writes();
    assert_ok(MPI_File_read_at_all(file, 0, in, PARTS * LENGTH, MPI_INT, MPI_STATUS_IGNORE));
    ck_assert_mem_eq(in, out, sizeof out);
}

static void assert_one_part(MPI_Status status)
{
    int count, cancelled;
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &cancelled);
    ck_assert_int_eq(count, LENGTH);
    ck_assert(!cancelled);
}

static MPI_Request write_part(int part)
{
    MPI_Request request;
    assert_ok(MPI_File_iwrite_at_all(file, (MPI_Offset)part * LENGTH, out[part], LENGTH, MPI_INT,
                                     &request));
    return request;
}

START_TEST(collective_writes_are_futures_that_ranks_await_in_any_order)
{
    for (int round = 0; round < ROUNDS; round++) {
        mfut_future *futures[PARTS];
        fill(round);
        for (int part = 0; part < PARTS; part++) {
            MPI_Request request = write_part(part);
            futures[part] = taken_over(&request, 0);
            if (part % world_size == world_rank)
                mfut_progress();
        }
        for (int i = 0; i < PARTS; i++) {
            mfut_future *f = futures[world_rank % 2 ? i : PARTS - 1 - i];
            assert_ok(mfut_wait(f));
            assert_one_part(status_of(f));
        }
        release_all(futures, PARTS);
        assert_file_holds_the_parts();
    }
}
END_TEST

START_TEST(collective_writes_are_right_where_only_one_rank_has_a_future_pending)
{
    mfut_future *promise = NULL;
    if (world_rank == 0)
        assert_ok(mfut_create(&promise));
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[PARTS];
        fill(round);
        for (int part = 0; part < PARTS; part++)
            requests[part] = write_part(part);
        assert_ok(MPI_Waitall(PARTS, requests, MPI_STATUSES_IGNORE));
        assert_file_holds_the_parts();
    }
    if (promise) {
        mfut_cancel(promise);
        mfut_release(promise);
    }
}
END_TEST

START_TEST(file_pointer_moves_at_the_call_and_the_datatype_may_be_freed)
{
    MPI_Request requests[PARTS];
    for (int part = 0; part < PARTS; part++) {
        MPI_Datatype pair;
        MPI_Offset position;
        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_commit(&pair);
        assert_ok(MPI_File_iwrite_all(file, out[part], LENGTH / 2, pair, &requests[part]));
        MPI_Type_free(&pair);
        MPI_File_get_position(file, &position);
        ck_assert_int_eq(position, (MPI_Offset)(part + 1) * LENGTH);
    }
    assert_ok(MPI_Waitall(PARTS, requests, MPI_STATUSES_IGNORE));
    publish_writes();
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    for (int part = 0; part < PARTS; part++)
#if MPI_VERSION >= 4
        assert_ok(MPI_File_iread_all_c(file, in[part], LENGTH, MPI_INT, &requests[part]));
#else
        assert_ok(MPI_File_iread_all(file, in[part], LENGTH, MPI_INT, &requests[part]));
#endif
    assert_ok(MPI_Waitall(PARTS, requests, MPI_STATUSES_IGNORE));
    ck_assert_mem_eq(in, out, sizeof out);
}
END_TEST

START_TEST(blocking_and_split_collectives_may_follow_pending_ones)
{
    MPI_Request requests[2];
    MPI_Status status;
    requests[0] = write_part(0);
    if (world_rank == 0)
        mfut_progress();
    assert_ok(MPI_File_write_at_all(file, LENGTH, out[1], LENGTH, MPI_INT, &status));
    requests[1] = write_part(2);
    assert_ok(MPI_File_write_at_all_begin(file, (MPI_Offset)3 * LENGTH, out[3], LENGTH, MPI_INT));
    assert_ok(MPI_File_write_at_all_end(file, out[3], &status));
    int count;
    MPI_Get_count(&status, MPI_INT, &count);
    ck_assert_int_eq(count, LENGTH);
    assert_ok(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    assert_file_holds_the_parts();
}
END_TEST

START_TEST(bad_argument_is_refused_at_the_call_though_others_are_pending)
{
    MPI_Request pending = write_part(0);
    MPI_Request refused;
    int class;
    MPI_Error_class(MPI_File_iwrite_all(file, out, -1, MPI_INT, &refused), &class);
    ck_assert_int_eq(class, MPI_ERR_COUNT);
    assert_ok(MPI_Wait(&pending, MPI_STATUS_IGNORE));
}
END_TEST

/* The receive keeps a progress thread inside MPI. */
START_TEST(many_independent_operations_run_beside_a_pending_receive)
{
    mfut_future *idle;
    assert_ok(mfut_irecv(NULL, 0, MPI_INT, left(), TAG, MPI_COMM_WORLD, &idle));
    for (int i = 0; i < PARTS * LENGTH; i += BLOCK) {
        MPI_Request request;
        assert_ok(MPI_File_iwrite(file, &out[i / LENGTH][i % LENGTH], BLOCK, MPI_INT, &request));
        assert_ok(finish(taken_over(&request, 0)));
    }
    mfut_cancel(idle);
    assert_code(finish(idle), MFUT_ERR_CANCELLED);
    assert_file_holds_the_parts();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_file, close_file);
    tcase_add_test(tests, collective_writes_are_futures_that_ranks_await_in_any_order);
    tcase_add_test(tests, collective_writes_are_right_where_only_one_rank_has_a_future_pending);
    tcase_add_test(tests, file_pointer_moves_at_the_call_and_the_datatype_may_be_freed);
    tcase_add_test(tests, blocking_and_split_collectives_may_follow_pending_ones);
    tcase_add_test(tests, bad_argument_is_refused_at_the_call_though_others_are_pending);
    tcase_add_test(tests, many_independent_operations_run_beside_a_pending_receive);
}
