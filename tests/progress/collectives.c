/* Blocking collectives and constructors on a communicator that mfut_drive_collectives was given. */
#include "../bridge/peers.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

const struct plan plan = {
    .name = "collectives", .ranks = "1 2 4", .levels = "single multiple", .own_init = true};

enum { MOST_RANKS = 4, POLLS = 100 };

static MPI_Comm ring; /* of all ranks, in the order of MPI_COMM_WORLD */

static bool some_comm_is_driven(void)
{
    return mfut_driven_by() & MFUT_DRIVEN_BY_COLLECTIVES;
}

static void start_undriven(void)
{
    unsetenv("MFUT_PROGRESS");
    assert_ok(mfut_init(NULL));
    assert_ok(MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &(int){true}, false, &ring));
    ck_assert(!some_comm_is_driven());
}

static void start(void)
{
    start_undriven();
    assert_ok(mfut_drive_collectives(ring));
    ck_assert(some_comm_is_driven());
}

static void stop(void)
{
    assert_ok(MPI_Comm_free(&ring));
    ck_assert(!some_comm_is_driven());
    assert_ok(mfut_finalize());
}

/* Between hold and release, one rank goes on only after a callback on rank 0 has run. So a call
 * that needs both ranks ends only if it drives futures. */
static struct {
    int rank, polls;
    mfut_future *f;
} held;

static int say_go(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    (void)result;
    (void)unused;
    return held.rank ? MPI_Send(&(int){0}, 1, MPI_INT, held.rank, GO_TAG, MPI_COMM_WORLD) : 0;
}

static void hold(int rank)
{
    held.rank = rank;
    held.polls = POLLS;
    if (world_rank == 0) {
        held.f = polled(count_down, &held.polls);
        assert_ok(mfut_chain(&held.f, say_go, NULL));
    } else if (world_rank == rank) {
        receive_int(0, GO_TAG);
    }
}

static void release(void)
{
    if (world_rank != 0)
        return;
    ck_assert_int_lt(held.polls, held.rank ? 1 : POLLS);
    assert_ok(finish(held.f));
}

#define assert_drives_for(rank, call)                                                              \
    do {                                                                                           \
        hold(rank);                                                                                \
        assert_ok(call);                                                                           \
        release();                                                                                 \
    } while (0)

#define assert_drives(call) assert_drives_for(world_size - 1, call)

static bool barrier_drives(MPI_Comm comm)
{
    int polls = POLLS;
    mfut_future *f = polled(count_down, &polls);
    assert_ok(MPI_Barrier(comm));
    bool drove = polls < POLLS;
    assert_ok(finish(f));
    return drove;
}

static void assert_inherited_and_free(MPI_Comm *comm)
{
    ck_assert(barrier_drives(*comm));
    assert_ok(MPI_Comm_free(comm));
}

/* What one collective leaves behind. The numbers round differently in each order of addition. */
struct data {
    double out[MOST_RANKS], in[MOST_RANKS];
};

static struct data new_data(void)
{
    struct data data = {{0}, {0}};
    for (int i = 0; i < MOST_RANKS; i++)
        data.out[i] = (world_rank % 2 ? 1e9 : -1e9) + 1.0 / (3 + i + 7 * world_rank);
    return data;
}

enum { DATA_CALLS = 21 };

/* clang-format off */
#define DEFINE_DATA_CALLS(function, suffix, count_type, offset_type) \
    static int function(int which, double *out, double *in, MPI_Comm comm) \
    { \
        MPI_Datatype d = MPI_DOUBLE; \
        const MPI_Datatype ds[] = {d, d, d, d}; \
        const count_type ones[] = {1, 1, 1, 1}; \
        const offset_type at[] = {0, 1, 2, 3}, bytes[] = {0, 8, 16, 24}; \
        const MPI_Aint wide[] = {0, 8}; \
        switch (which) { \
        case 0: return MPI_Bcast##suffix(out, 2, d, 0, comm); \
        case 1: return MPI_Gather##suffix(out, 1, d, in, 1, d, 0, comm); \
        case 2: return MPI_Gatherv##suffix(out, 1, d, in, ones, at, d, 0, comm); \
        case 3: return MPI_Scatter##suffix(out, 1, d, in, 1, d, 0, comm); \
        case 4: return MPI_Scatterv##suffix(out, ones, at, d, in, 1, d, 0, comm); \
        case 5: return MPI_Allgather##suffix(out, 1, d, in, 1, d, comm); \
        case 6: return MPI_Allgatherv##suffix(out, 1, d, in, ones, at, d, comm); \
        case 7: return MPI_Alltoall##suffix(out, 1, d, in, 1, d, comm); \
        case 8: return MPI_Alltoallv##suffix(out, ones, at, d, in, ones, at, d, comm); \
        case 9: return MPI_Alltoallw##suffix(out, ones, bytes, ds, in, ones, bytes, ds, comm); \
        case 10: return MPI_Reduce##suffix(out, in, 4, d, MPI_SUM, 0, comm); \
        case 11: return MPI_Allreduce##suffix(out, in, 4, d, MPI_SUM, comm); \
        case 12: return MPI_Reduce_scatter##suffix(out, in, ones, d, MPI_SUM, comm); \
        case 13: return MPI_Reduce_scatter_block##suffix(out, in, 1, d, MPI_SUM, comm); \
        case 14: return MPI_Scan##suffix(out, in, 4, d, MPI_SUM, comm); \
        case 15: return MPI_Exscan##suffix(out, in, 4, d, MPI_SUM, comm); \
        case 16: return MPI_Neighbor_allgather##suffix(out, 1, d, in, 1, d, comm); \
        case 17: return MPI_Neighbor_allgatherv##suffix(out, 1, d, in, ones, at, d, comm); \
        case 18: return MPI_Neighbor_alltoall##suffix(out, 1, d, in, 1, d, comm); \
        case 19: return MPI_Neighbor_alltoallv##suffix(out, ones, at, d, in, ones, at, d, comm); \
        default: \
            return MPI_Neighbor_alltoallw##suffix(out, ones, wide, ds, in, ones, wide, ds, comm); \
        } \
    }

DEFINE_DATA_CALLS(data_call, , int, int)
#if MPI_VERSION >= 4
DEFINE_DATA_CALLS(large_data_call, _c, MPI_Count, MPI_Aint)
#endif
/* clang-format on */

static void compare_data_calls(int (*call)(int, double *, double *, MPI_Comm))
{
    struct data plain[DATA_CALLS];
    start_undriven();
    for (int i = 0; i < DATA_CALLS; i++) {
        plain[i] = new_data();
        assert_ok(call(i, plain[i].out, plain[i].in, ring));
    }
    assert_ok(mfut_drive_collectives(ring));
    for (int i = 0; i < DATA_CALLS; i++) {
        struct data driven = new_data();
        assert_drives(call(i, driven.out, driven.in, ring));
        ck_assert_mem_eq(&driven, &plain[i], sizeof driven);
    }
    stop();
}

START_TEST(each_collective_drives_and_gives_the_bits_of_the_plain_call)
{
    compare_data_calls(data_call);
#if MPI_VERSION >= 4
    compare_data_calls(large_data_call);
#endif
}
END_TEST

START_TEST(the_call_itself_drives_and_may_be_repeated)
{
    start_undriven();
    ck_assert(!barrier_drives(ring));
    assert_drives(mfut_drive_collectives(ring));
    assert_drives(mfut_drive_collectives(ring));
    assert_drives(MPI_Barrier(ring));
    ck_assert(!barrier_drives(MPI_COMM_WORLD));
    stop();
}
END_TEST

enum { CONSTRUCTORS = 11 };

/* In MVAPICH 4.1 it does, with or without mfut. */
static bool dist_graph_create_hangs(void)
{
    char name[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(name, &(int){0});
    return strstr(name, "MVAPICH") != NULL;
}

static int construct(int which, MPI_Group all, MPI_Comm *made)
{
    MPI_Info none = MPI_INFO_NULL;
    const int zeros[MOST_RANKS] = {0}, one = 1, from = left(), to = right();
    switch (which) {
    case 0:
        return MPI_Comm_dup(ring, made);
    case 1:
        return MPI_Comm_dup_with_info(ring, none, made);
    case 2:
        return MPI_Comm_create(ring, all, made);
    case 3:
        return MPI_Comm_create_group(ring, all, TAG, made);
    case 4:
        return MPI_Comm_split(ring, world_rank % 2, 0, made);
    case 5:
        return MPI_Comm_split_type(ring, MPI_COMM_TYPE_SHARED, 0, none, made);
    case 6:
        return MPI_Cart_create(ring, 1, &world_size, zeros, false, made);
    case 7:
        return MPI_Cart_sub(ring, &one, made);
    case 8:
        return MPI_Graph_create(ring, world_size, zeros, zeros, false, made);
    case 9:
        if (dist_graph_create_hangs())
            return MPI_Comm_dup(ring, made);
        return MPI_Dist_graph_create(ring, 1, &world_rank, &one, &to, &one, none, false, made);
    default:
        return MPI_Dist_graph_create_adjacent(ring, 1, &from, &one, 1, &to, &one, none, false,
                                              made);
    }
}

START_TEST(each_constructor_drives_and_its_result_inherits)
{
    MPI_Group all;
    MPI_Comm made;
    start();
    MPI_Comm_group(ring, &all);
    assert_drives(construct(_i, all, &made));
    MPI_Group_free(&all);
    assert_inherited_and_free(&made);
    stop();
}
END_TEST

START_TEST(a_nonblocking_duplicate_inherits_and_outlives_its_parent)
{
    MPI_Comm copy;
    MPI_Request request;
    start();
    assert_ok(MPI_Comm_idup(ring, &copy, &request));
    wait_on(request);
    assert_drives(MPI_Comm_disconnect(&ring));
    ring = copy;
    assert_drives(MPI_Barrier(ring));
    stop();
}
END_TEST

START_TEST(ranks_outside_a_group_take_no_part)
{
    MPI_Group all, members;
    MPI_Comm reversed, made;
    int size = world_size > 2 ? 3 : 1;
    start();
    assert_ok(MPI_Comm_split(ring, 0, -world_rank, &reversed));
    MPI_Comm_group(reversed, &all); /* MPICH 4.0 crashes on a group of another communicator */
    MPI_Group_incl(all, size, (int[]){world_size - 1, 1, 2}, &members);
    if (world_rank < size) {
        assert_drives_for(size - 1, MPI_Comm_create_group(reversed, members, TAG, &made));
        assert_inherited_and_free(&made);
    }
    assert_ok(MPI_Comm_create(reversed, members, &made));
    ck_assert_int_eq(made == MPI_COMM_NULL, world_rank >= size);
    if (world_rank < size)
        assert_inherited_and_free(&made);
    MPI_Group_free(&members);
    MPI_Group_free(&all);
    MPI_Comm_free(&reversed);
    stop();
}
END_TEST

START_TEST(making_a_window_drives)
{
    MPI_Info none = MPI_INFO_NULL;
    MPI_Win window;
    void *base;
    start();
    assert_drives(MPI_Win_allocate(8, 1, none, ring, &base, &window));
    assert_ok(MPI_Win_free(&window));
    assert_drives(MPI_Win_allocate_shared(8, 1, none, ring, &base, &window));
    assert_ok(MPI_Win_free(&window));
#ifdef MPICH /* Open MPI has no component for these on every choice of transports */
    static double memory[8];
    assert_drives(MPI_Win_create(memory, sizeof memory, 1, none, ring, &window));
    assert_ok(MPI_Win_free(&window));
    assert_drives(MPI_Win_create_dynamic(none, ring, &window));
    assert_ok(MPI_Win_free(&window));
#endif
#if MPI_VERSION >= 4
    assert_drives(MPI_Win_allocate_c(8, 1, none, ring, &base, &window));
    assert_ok(MPI_Win_free(&window));
#endif
    stop();
}
END_TEST

START_TEST(opening_a_file_drives_and_the_file_is_no_driven_communicator)
{
    char path[64];
    int id = (int)getpid();
    MPI_File file;
    start();
    MPI_Bcast(&id, 1, MPI_INT, 0, ring);
    snprintf(path, sizeof path, "collectives-%d.tmp", id);
    assert_drives(MPI_File_open(ring, path,
                                MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                                MPI_INFO_NULL, &file));
    assert_drives(MPI_Barrier(ring));
    assert_ok(MPI_Comm_free(&ring));
    ck_assert(!some_comm_is_driven());
    assert_ok(MPI_File_close(&file));
    assert_ok(mfut_finalize());
}
END_TEST

/* The even ranks on one side and the odd on the other, which makes 0 and 1 the leaders. */
static int join_sides(MPI_Comm side, MPI_Comm peers, MPI_Comm *inter)
{
    return MPI_Intercomm_create(side, 0, peers, 1 - world_rank % 2, OTHER_TAG, inter);
}

START_TEST(an_intercommunicator_inherits_and_waits_for_both_groups)
{
    MPI_Comm side, inter, copy, merged, made;
    MPI_Group all;
    start();
    MPI_Comm_split(ring, world_rank % 2, 0, &side);
    assert_drives(join_sides(side, ring, &inter));
    for (int rank = 1; rank < world_size; rank++) {
        int sum = UNTOUCHED;
        assert_drives_for(rank, MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, inter));
        ck_assert_int_eq(sum, world_size / 2);
    }
    assert_drives(MPI_Comm_dup(inter, &copy));
    assert_drives(MPI_Intercomm_merge(copy, world_rank % 2, &merged));
    MPI_Comm_group(merged, &all);
    assert_drives(MPI_Comm_create_group(merged, all, TAG, &made));
    MPI_Group_free(&all);
    assert_inherited_and_free(&made);
    assert_inherited_and_free(&merged);
    assert_inherited_and_free(&copy);
    assert_inherited_and_free(&inter);
    assert_inherited_and_free(&side);
    stop();
}
END_TEST

/* The bits of the index say which are driven: the even side, the odd side, the leaders' link. */
START_TEST(an_intercommunicator_inherits_only_if_all_that_made_it_are_driven)
{
    MPI_Comm side, inter;
    start_undriven();
    MPI_Comm_split(ring, world_rank % 2, 0, &side);
    if (_i & 1 << world_rank % 2)
        assert_ok(mfut_drive_collectives(side));
    if (_i & 4)
        assert_ok(mfut_drive_collectives(ring));
    assert_ok(join_sides(side, ring, &inter));
    ck_assert_int_eq(barrier_drives(inter), _i == 7);
    assert_drives(mfut_drive_collectives(inter));
    assert_inherited_and_free(&inter);
    MPI_Comm_free(&side);
    stop();
}
END_TEST

static int sum_of_ones(MPI_Comm comm)
{
    int sum = UNTOUCHED;
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static int sum_in_callback(mfut_future *parent, mfut_future *result, void *comm)
{
    (void)parent;
    return set_int(result, sum_of_ones(*(MPI_Comm *)comm));
}

START_TEST(a_rank_makes_the_barrier_in_a_callback_and_with_mfut_stopped)
{
    start();
    if (world_rank == 0) {
        mfut_future *f = ended_with(0);
        assert_ok(mfut_chain(&f, sum_in_callback, &ring));
        assert_int(f, world_size);
        mfut_release(f);
        assert_ok(mfut_finalize());
        ck_assert_uint_eq(mfut_driven_by(), 0);
    } else {
        ck_assert_int_eq(sum_of_ones(ring), world_size);
    }
    ck_assert_int_eq(sum_of_ones(ring), world_size);
    if (world_rank == 0)
        assert_ok(mfut_init(NULL));
    assert_drives(MPI_Barrier(ring));
    stop();
}
END_TEST

/* Rank 0 makes the other collective from inside its barrier, and the rest make it beforehand. */
START_TEST(a_callback_in_the_barrier_may_make_a_collective_on_another_communicator)
{
    MPI_Comm other;
    int polls = world_size > 1 ? POLLS : 1;
    mfut_future *f = NULL;
    start();
    MPI_Comm_dup(ring, &other);
    if (world_rank == 0) {
        f = polled(count_down, &polls);
        assert_ok(mfut_chain(&f, sum_in_callback, &other));
    } else {
        ck_assert_int_eq(sum_of_ones(other), world_size);
    }
    ck_assert_int_eq(sum_of_ones(ring), world_size);
    if (f)
        assert_int(f, world_size);
    mfut_release(f);
    MPI_Comm_free(&other);
    stop();
}
END_TEST

START_TEST(it_fails_on_all_ranks_if_mfut_is_not_running_on_one)
{
    bool is_last = world_rank == world_size - 1;
    start_undriven();
    assert_fails(mfut_drive_collectives(MPI_COMM_NULL), MFUT_ERR_ARG, "MPI_COMM_NULL");
    if (is_last)
        assert_ok(mfut_finalize());
    assert_fails(mfut_drive_collectives(ring), MFUT_ERR_STATE,
                 is_last ? "not running on this rank" : "not running on another rank");
    if (is_last)
        assert_ok(mfut_init(NULL));
    ck_assert(!barrier_drives(ring));
    stop();
}
END_TEST

/* With mfut-pmpi preloaded, the calls reach the wrappers whatever the setting. */
START_TEST(it_fails_on_all_ranks_if_the_calls_of_one_are_left_alone)
{
    if (world_rank == 0)
        setenv("MFUT_INTERCEPT", "off", true);
    start_undriven();
    unsetenv("MFUT_INTERCEPT");
    int reach = (mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT) != 0;
    MPI_Bcast(&reach, 1, MPI_INT, 0, ring);
    if (reach)
        assert_ok(mfut_drive_collectives(ring));
    else
        assert_fails(mfut_drive_collectives(ring), MFUT_ERR_STATE, "MFUT_INTERCEPT");
    ck_assert_int_eq(barrier_drives(ring), reach != 0);
    stop();
}
END_TEST

static struct raised {
    int count, class;
    MPI_Comm comm;
} raised;

static void note_error(MPI_Comm *comm, int *error, ...)
{
    raised.count++;
    raised.comm = *comm;
    MPI_Error_class(*error, &raised.class);
}

enum { BAD_CALLS = 4 };

static struct raised make_bad_call(int which)
{
    MPI_Comm made;
    raised = (struct raised){0};
    if (which == 0)
        MPI_Bcast(&(int){0}, 1, MPI_INT, world_size, ring);
    else if (which == 1)
        MPI_Barrier(MPI_COMM_NULL);
    else if (which == 2)
        MPI_Comm_create_group(ring, MPI_GROUP_EMPTY, -TAG, &made);
    else
        MPI_Cart_create(ring, 1, &(int){world_size + 1}, &(int){0}, false, &made);
    return raised;
}

START_TEST(an_error_meets_the_handler_of_the_plain_call_once)
{
    MPI_Errhandler handler;
    start_undriven();
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(ring, handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    struct raised plain = make_bad_call(_i);
    assert_ok(mfut_drive_collectives(ring));
    struct raised driven = make_bad_call(_i);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    ck_assert_int_eq(plain.count, 1);
    ck_assert_int_eq(driven.count, 1);
    ck_assert_int_eq(driven.class, plain.class);
    ck_assert(driven.comm == plain.comm);
    assert_drives(MPI_Barrier(ring));
    stop();
}
END_TEST

/* This program is its own profiler. */
static int profiled_calls, profiled_barriers;

int MPI_Comm_set_info(MPI_Comm comm, MPI_Info info)
{
    profiled_calls++;
    return PMPI_Comm_set_info(comm, info);
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    profiled_barriers++;
    return PMPI_Ibarrier(comm, request);
}

START_TEST(a_profiler_sees_the_call_once_and_not_the_barrier)
{
    MPI_Info info;
    unsetenv("MFUT_INTERCEPT"); /* a profiler hides mfut-pmpi, so this needs binding */
    start();
    MPI_Info_create(&info);
    profiled_calls = profiled_barriers = 0;
    assert_drives(MPI_Comm_set_info(ring, info));
    MPI_Info_free(&info);
    ck_assert_int_eq(profiled_calls, 1);
    ck_assert_int_eq(profiled_barriers, 0);
    stop();
}
END_TEST

/* It comes last, since the mark stays until MPI_Finalize. */
START_TEST(the_world_can_be_driven)
{
    start_undriven();
    assert_ok(mfut_drive_collectives(MPI_COMM_WORLD));
    assert_drives(MPI_Barrier(MPI_COMM_WORLD));
    ck_assert(!barrier_drives(ring)); /* it was made earlier */
    assert_ok(MPI_Comm_free(&ring));
    assert_ok(mfut_finalize());
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_call_itself_drives_and_may_be_repeated);
    tcase_add_test(tests, each_collective_drives_and_gives_the_bits_of_the_plain_call);
    tcase_add_loop_test(tests, each_constructor_drives_and_its_result_inherits, 0, CONSTRUCTORS);
    tcase_add_test(tests, a_nonblocking_duplicate_inherits_and_outlives_its_parent);
    tcase_add_test(tests, ranks_outside_a_group_take_no_part);
    tcase_add_test(tests, making_a_window_drives);
    tcase_add_test(tests, opening_a_file_drives_and_the_file_is_no_driven_communicator);
    if (world_size > 1) {
        tcase_add_test(tests, an_intercommunicator_inherits_and_waits_for_both_groups);
        tcase_add_loop_test(
            tests, an_intercommunicator_inherits_only_if_all_that_made_it_are_driven, 0, 8);
    }
    tcase_add_test(tests, a_rank_makes_the_barrier_in_a_callback_and_with_mfut_stopped);
    tcase_add_test(tests, a_callback_in_the_barrier_may_make_a_collective_on_another_communicator);
    tcase_add_test(tests, it_fails_on_all_ranks_if_mfut_is_not_running_on_one);
    tcase_add_test(tests, it_fails_on_all_ranks_if_the_calls_of_one_are_left_alone);
    tcase_add_loop_test(tests, an_error_meets_the_handler_of_the_plain_call_once, 0, BAD_CALLS);
    tcase_add_test(tests, a_profiler_sees_the_call_once_and_not_the_barrier);
    tcase_add_test(tests, the_world_can_be_driven);
}
