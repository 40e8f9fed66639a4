/* Creating, starting and ending an rpc. */
#include "fixtures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

const struct plan plan = {"groups", "1 2 4", "single multiple", false};

static bool is_last(void)
{
    return world_rank == world_size - 1;
}

static int rank_of(const char *name)
{
    int rank = -1;
    int code = mfut_rpc_rank_of(rpc, name, &rank);
    return code ? code : rank;
}

START_TEST(workers_are_found_by_their_given_or_default_names)
{
    static const char *const unknown[] = {"", "worker", "worker00", "worker-1", "worker4", "boss"};
    char name[32];
    snprintf(name, sizeof name, "worker%d", world_size - 1);
    ck_assert_int_eq(rank_of(name), world_size - 1);
    for (size_t i = 0; i < COUNT(unknown); i++)
        assert_code(rank_of(unknown[i]), MFUT_ERR_NOT_FOUND);

    restart_with(OPTIONS(.name = is_last() ? "boss" : NULL));
    ck_assert_int_eq(rank_of("boss"), world_size - 1);
    assert_fails(rank_of(name), MFUT_ERR_NOT_FOUND, name);
    ck_assert_int_eq(rank_of("worker0"), world_size > 1 ? 0 : MFUT_ERR_NOT_FOUND);
    assert_code(rank_of(NULL), MFUT_ERR_ARG);
    assert_code(mfut_rpc_rank_of(rpc, "boss", NULL), MFUT_ERR_ARG);
    assert_code(mfut_rpc_rank_of(NULL, "boss", &(int){0}), MFUT_ERR_ARG);
}
END_TEST

static void assert_not_created(MPI_Comm comm, const mfut_rpc_options *options)
{
    mfut_rpc *none = stale_pointer();
    assert_fails(mfut_rpc_create(comm, options, &none), MFUT_ERR_ARG, "mfut_rpc_create");
    ck_assert_ptr_null(none);
}

START_TEST(every_rank_has_a_name_that_leads_back_to_it)
{
    const char *names[4], *none = "";
    restart_with(OPTIONS(.name = world_rank == 1 ? "server" : NULL));
    for (int rank = 0; rank < world_size; rank++)
        assert_ok(mfut_rpc_name_of(rpc, rank, &names[rank]));
    for (int rank = 0, found = -1; rank < world_size; rank++) {
        ck_assert_str_eq(names[rank],
                         ((const char *[]){"worker0", "server", "worker2", "worker3"})[rank]);
        assert_ok(mfut_rpc_rank_of(rpc, names[rank], &found));
        ck_assert_int_eq(found, rank);
    }
    assert_fails(mfut_rpc_name_of(rpc, world_size, &none), MFUT_ERR_ARG, "there is no rank");
    ck_assert_ptr_null(none);
}
END_TEST

START_TEST(mistake_of_one_rank_fails_creation_on_all)
{
    mfut_rpc *none;
    assert_not_created(MPI_COMM_WORLD, is_last() ? OPTIONS(.timeout = -1) : NULL);
    assert_not_created(MPI_COMM_WORLD, world_rank == 0 ? OPTIONS(.timeout = NAN) : NULL);
    assert_not_created(MPI_COMM_WORLD, is_last() ? OPTIONS(.name = "") : NULL);
    assert_not_created(MPI_COMM_WORLD, is_last() ? &(mfut_rpc_options){.timeout = 1} : NULL);
    assert_code(mfut_rpc_create(MPI_COMM_WORLD, NULL, is_last() ? NULL : &none), MFUT_ERR_ARG);
    assert_not_created(MPI_COMM_NULL, NULL);
}
END_TEST

START_TEST(name_used_twice_fails_creation_on_all)
{
    assert_not_created(MPI_COMM_WORLD, world_rank < 2 ? OPTIONS(.name = "twin") : NULL);
    assert_not_created(MPI_COMM_WORLD, is_last() ? OPTIONS(.name = "worker0") : NULL);
}
END_TEST

static int add_ten(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return set_int(result, *(const int *)call->args->data + 10);
}

static int tell_world_rank(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)call, (void)arg;
    return set_int(result, world_rank);
}

static int int_through(mfut_rpc *through, int rank, const char *function, int argument)
{
    mfut_future *reply;
    assert_ok(mfut_rpc_async(through, rank, function, INT(argument), NULL, &reply));
    return int_from(reply);
}

START_TEST(sub_communicator_has_its_own_ranks_and_may_be_freed)
{
    MPI_Comm half;
    int size;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
    MPI_Comm_size(half, &size);
    if (world_size > 1) {
        MPI_Comm inter;
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, world_size - 1 - world_rank % 2, 0, &inter);
        assert_not_created(inter, NULL);
        MPI_Comm_free(&inter);
    }
    mfut_rpc *inner = created_rpc(half, NULL);
    MPI_Comm_free(&half);
    assert_ok(mfut_rpc_register(inner, "who", tell_world_rank, NULL, NULL));
    assert_ok(mfut_rpc_start(inner));
    for (int rank = 0; rank < size; rank++)
        ck_assert_int_eq(int_through(inner, rank, "who", 0),
                         2 * (size - 1 - rank) + world_rank % 2);
    assert_code(mfut_rpc_async(inner, size, "who", NULL, NULL, NULL), MFUT_ERR_ARG);
    assert_ok(mfut_rpc_shutdown(inner));
}
END_TEST

START_TEST(instances_side_by_side_keep_apart)
{
    mfut_rpc *others[4];
    for (size_t i = 0; i < COUNT(others); i++) {
        others[i] = created_rpc(MPI_COMM_WORLD, NULL);
        assert_ok(mfut_rpc_register(others[i], "f", i % 2 ? add_ten : echo, NULL, NULL));
        assert_ok(mfut_rpc_start(others[i]));
    }
    for (size_t first = 0; first < COUNT(others); first++) {
        for (size_t i = first; i < COUNT(others); i++)
            ck_assert_int_eq(int_through(others[i], right(), "f", 5), i % 2 ? 15 : 5);
        assert_ok(mfut_rpc_shutdown(others[first]));
    }
    assert_code(finish(call(right(), "f", INT(5))), MFUT_ERR_NOT_FOUND);
}
END_TEST

START_TEST(collective_calls_serve_other_instances_while_they_wait)
{
    int served = 0;
    mfut_rpc *other;
    served += is_last() ? int_from(call(0, "echo", INT(1))) : 1;
    assert_ok(mfut_rpc_create(MPI_COMM_WORLD, NULL, &other));
    served += is_last() ? int_from(call(0, "echo", INT(1))) : 1;
    assert_ok(mfut_rpc_start(other));
    served += is_last() ? int_from(call(0, "echo", INT(1))) : 1;
    assert_ok(mfut_rpc_shutdown(other));
    ck_assert_int_eq(served, 3);
}
END_TEST

START_TEST(applications_communicator_is_left_as_it_was)
{
    int found = 0;
    MPI_Errhandler handler;
    mfut_future *reply = call(right(), "echo", INT(5));
    meet_without_serving();
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    ck_assert(!found);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    ck_assert(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    ck_assert_int_eq(int_from(reply), 5);
}
END_TEST

/* MPICH has about 2,000 communicators. */
START_TEST(shutdown_gives_its_communicator_back)
{
    int code = 0;
    for (int i = 0; i < 2100 && !code; i++) {
        mfut_rpc *brief;
        code = mfut_rpc_create(MPI_COMM_SELF, NULL, &brief);
        code = code ? code : mfut_rpc_start(brief);
        code = code ? code : mfut_rpc_shutdown(brief);
    }
    assert_ok(code);
}
END_TEST

START_TEST(calls_need_a_start_which_happens_once)
{
    shut_down();
    rpc = created_rpc(MPI_COMM_WORLD, NULL);
    mfut_rref *rref = own(5);
    assert_fails(mfut_rpc_async(rpc, 0, "echo", NULL, NULL, NULL), MFUT_ERR_STATE, "_start");
    assert_fails(mfut_rpc_remote(rpc, 0, "echo", NULL, NULL, NULL), MFUT_ERR_STATE, "_start");
    assert_fails(mfut_rref_to_here(rref, NULL), MFUT_ERR_STATE, "_start");
    assert_ok(mfut_rpc_start(rpc));
    assert_fails(mfut_rpc_start(rpc), MFUT_ERR_STATE, "already");
    ck_assert_int_eq(int_from(call(right(), "sum", REFERENCE(rref))), 5);
    mfut_rref_release(rref);
    assert_ok(mfut_rpc_shutdown(created_rpc(MPI_COMM_WORLD, NULL)));
}
END_TEST

static int try_shutdown(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return set_int(result, mfut_rpc_shutdown(call->rpc));
}

START_TEST(refused_shutdown_changes_nothing)
{
    assert_ok(mfut_rpc_register(rpc, "quit", try_shutdown, NULL, NULL));
    assert_code(int_from(call(world_rank, "quit", NULL)), MFUT_ERR_STATE);
    assert_code(mfut_rpc_start(NULL), MFUT_ERR_ARG);
    assert_code(mfut_rpc_shutdown(NULL), MFUT_ERR_ARG);
    assert_code(mfut_rpc_shutdown_with_stats(rpc, NULL), MFUT_ERR_ARG);
    assert_code(mfut_rpc_shutdown_with_stats(rpc, &(mfut_rpc_stats){0}), MFUT_ERR_ARG);
    ck_assert_int_eq(int_from(call(right(), "echo", INT(5))), 5);
}
END_TEST

START_TEST(statistics_fill_only_the_size_that_is_given)
{
    mfut_rpc_stats old = {.struct_size = offsetof(mfut_rpc_stats, calls_served), .calls_served = 9};
    assert_ok(finish(call(right(), "echo", NULL)));
    assert_ok(mfut_rpc_get_stats(rpc, &old));
    ck_assert(old.calls_made == 1 && old.calls_served == 9);
    assert_code(mfut_rpc_get_stats(rpc, &(mfut_rpc_stats){0}), MFUT_ERR_ARG);
    assert_code(mfut_rpc_get_stats(rpc, NULL), MFUT_ERR_ARG);
    assert_code(mfut_rpc_get_stats(NULL, &old), MFUT_ERR_ARG);
}
END_TEST

START_TEST(servers_in_shutdown_serve_a_client_that_goes_on)
{
    int wrong = 0;
    for (int i = 0; world_rank == 0 && i < 20; i++) {
        mfut_rref *rref = remote(i % world_size, "make", INT(i));
        wrong += int_from(call(right(), "relay", RELAYED(i, rref))) != i;
        mfut_rref_release(rref);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(shutdown_finishes_nested_calls_that_nobody_waits_for)
{
    mfut_rref *rref = own(5);
    mfut_release(call(right(), "relay", RELAYED(25, rref)));
    mfut_rref_release(remote(left(), "relay", RELAYED(25, rref)));
    mfut_rref_release(rref);
    ck_assert_uint_eq(shut_down().values_let_go, 0);
    ck_assert_int_eq(summed, 2);
}
END_TEST

START_TEST(shutdown_waits_for_the_handler_of_a_call_that_timed_out)
{
    mfut_future *timer;
    assert_code(finish(call_with(right(), "gated", NULL, CALL_OPTIONS(.timeout = 1e-3))),
                MFUT_ERR_TIMEOUT);
    meet();
    assert_ok(mfut_after(0.02, &timer));
    assert_ok(mfut_forward(gate, &timer));
    ck_assert_uint_eq(shut_down().calls_pending, 0);
    ck_assert_int_eq(echoed, 1);
}
END_TEST

START_TEST(shutdown_counts_and_lets_go_of_what_is_still_referenced)
{
    mfut_future *value;
    mfut_rref *mine = own(1);
    mfut_rref *passed = remote(left(), "make", INT(2));
    assert_ok(finish(call(right(), "keep", REFERENCE(passed))));
    mfut_rref_release(passed);
    mfut_rpc_stats last = shut_down();
    ck_assert_uint_eq(last.values_let_go, 2);
    ck_assert_uint_eq(last.handles_let_go, world_size > 2);
    ck_assert_int_eq(destroyed, 2);

    rpc = started_rpc(MPI_COMM_WORLD, NULL);
    assert_fails(mfut_rref_to_here(kept, &value), MFUT_ERR_STATE, "shut down");
    assert_fails(mfut_rref_local(mine, &value), MFUT_ERR_STATE, "shut down");
    assert_fails(mfut_rpc_async(rpc, 0, "sum", REFERENCE(kept), NULL, NULL), MFUT_ERR_STATE,
                 "shut down");
    ck_assert_int_eq(mfut_rref_owner(mine), world_rank);
    mfut_rref_release(mfut_rref_retain(mine));
    mfut_rref_release(mine);
    mfut_rref_release(kept);
}
END_TEST

START_TEST(values_in_a_cycle_stay_until_shutdown)
{
    mfut_rref *mine;
    mfut_future *value = new_promise();
    assert_ok(mfut_rref_create(rpc, value, &mine));
    mfut_rref *theirs = remote(right(), "echo", REFERENCE(mine));
    assert_ok(mfut_rpc_set_result(value, REFERENCE(theirs)));
    mfut_rref_release(mine);
    mfut_rref_release(theirs);
    mfut_release(value);
    ck_assert_uint_eq(shut_down().values_let_go, 2);
}
END_TEST

START_TEST(finalize_sends_every_call_that_the_callee_still_takes)
{
    enum { CALLS = 1000 };
    static char bytes[4000];
    const bool makes_values = _i;
    const int caller = world_size - 1;
    int code = 0;
    for (int i = 0; world_rank == caller && i < CALLS && !code; i++)
        code = makes_values
                   ? mfut_rpc_remote(rpc, 0, "echo", BYTES(bytes, sizeof bytes), NULL, NULL)
                   : mfut_rpc_async(rpc, 0, "echo", BYTES(bytes, sizeof bytes), NULL, NULL);
    assert_ok(code);
    if (world_rank == caller)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    meet();
    if (world_rank != caller)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    ck_assert_int_eq(echoed, world_rank == 0 ? CALLS : 0);
    rpc = NULL;
}
END_TEST

static int take_time(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    int milliseconds = *(const int *)call->args->data;
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
    return 0;
}

static int take_time_and_echo(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    mfut_future *reply;
    take_time(call, result, unused);
    int code = mfut_rpc_async(call->rpc, world_rank, "echo", NULL, NULL, &reply);
    return code ? code : mfut_forward(result, &reply);
}

static int pass_on(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    mfut_rpc_async(call->rpc, right(), "pass on", NULL, NULL, NULL);
    return 0;
}

static atomic_bool is_taking_turns;
static atomic_int failed_calls;

/* It takes longer than a rank first waits for the others without serving. */
static int take_slow_turn(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    if (!is_taking_turns)
        return 0;
    mfut_rpc_async(call->rpc, 0, "waiting turn", NULL, NULL, NULL);
    return nanosleep(&(struct timespec){.tv_nsec = 130000000}, NULL);
}

static int take_waiting_turn(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    for (int i = 0; i < 20 && !failed_calls; i++)
        failed_calls += mfut_rpc_sync(call->rpc, 1, "echo", NULL, NULL, NULL) != 0;
    return mfut_rpc_async(call->rpc, 1, "slow turn", NULL, NULL, NULL);
}

/* Making and freeing a window block, and a rank serves nobody meanwhile. */
START_TEST(collective_calls_leave_no_handler_waiting_for_a_late_rank)
{
    restart_with(OPTIONS(.timeout = 10));
    is_taking_turns = true;
    assert_ok(mfut_rpc_register(rpc, "slow turn", take_slow_turn, NULL, NULL));
    assert_ok(mfut_rpc_register(rpc, "waiting turn", take_waiting_turn, NULL, NULL));
    meet();
    if (world_rank == 1)
        mfut_release(call(1, "slow turn", NULL));
    for (int i = 0; i < 2; i++)
        assert_ok(mfut_rpc_shutdown(created_rpc(MPI_COMM_WORLD, NULL)));
    is_taking_turns = false;
    shut_down();
    ck_assert_int_eq(failed_calls, 0);
}
END_TEST

/* Collective. It leaves mfut running again, with no rpc. */
static int finalize_and_count_reports(void)
{
    static struct reports reports;
    reports.count = 0;
    collect_reports(&reports);
    assert_ok(mfut_finalize());
    collect_reports(NULL);
    assert_ok(mfut_init(NULL));
    rpc = NULL;
    meet();
    return reports.count;
}

/* Together the handlers take longer than finalizing allows a loop. */
START_TEST(finalize_does_not_take_a_run_of_slow_handlers_for_a_loop)
{
    enum { CALLS = 6 };
    assert_ok(mfut_rpc_register(rpc, "slow", take_time_and_echo, NULL, NULL));
    for (int i = 0; i < CALLS; i++)
        mfut_release(call(world_rank, "slow", INT(250)));
    ck_assert_int_eq(finalize_and_count_reports(), 0);
    ck_assert_int_eq(echoed, CALLS);
}
END_TEST

/* The handler takes longer than finalizing waits for another rank's answer. */
START_TEST(finalize_never_gives_up_on_its_own_rank)
{
    mfut_pool *pool;
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_rpc_register(rpc, "slow", take_time, NULL, pool));
    mfut_future *reply = call(world_rank, "slow", INT(3500));
    ck_assert_int_eq(finalize_and_count_reports(), 0);
    assert_ok(finish(reply));
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

START_TEST(finalize_ends_a_loop_of_handlers_and_reports_it)
{
    assert_ok(mfut_rpc_register(rpc, "pass on", pass_on, NULL, NULL));
    meet();
    mfut_release(call(right(), "pass on", NULL));
    int reports = finalize_and_count_reports();
    MPI_Allreduce(MPI_IN_PLACE, &reports, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    ck_assert_int_ge(reports, 1);
}
END_TEST

START_TEST(finalize_closes_an_rpc_without_waiting_for_other_ranks)
{
    mfut_future *value;
    mfut_rref *rref = remote(right(), "make", INT(5));
    mfut_future *unanswered = call(right(), "gated", REFERENCE(rref));
    serve_until(at_gate == 1);
    assert_ok(mfut_cancel(unanswered));
    meet();
    static struct reports reports;
    collect_reports(&reports);
    mfut_release(call(0, "gated", NULL));
    if (world_rank == 0)
        assert_ok(mfut_finalize());
    meet_without_serving();
    if (world_rank != 0) {
        assert_ok(mfut_finalize());
        ck_assert_int_ge(reports.count, 1);
    }
    collect_reports(NULL);
    meet_without_serving();
    assert_code(finish(unanswered), MFUT_ERR_CANCELLED);
    ck_assert_int_eq(destroyed, 1);
    assert_code(mfut_rref_to_here(rref, &value), MFUT_ERR_STATE);
    assert_code(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc), MFUT_ERR_STATE);
    mfut_rref_release(rref);

    /* What was still on its way must not reach the next one. */
    assert_ok(mfut_init(NULL));
    rpc = started_rpc(MPI_COMM_WORLD, NULL);
    ck_assert_int_eq(int_from(call(right(), "echo", INT(5))), 5);
    mfut_rpc_stats last = shut_down();
    ck_assert(last.calls_served == 1 && last.malformed == 0);
}
END_TEST

/* The last rpc takes the place in MPI's table of windows that the first has left, on all ranks but
 * one. The failure would be a hang in MPI_Finalize, after the tests. */
START_TEST(mpi_finalizes_with_rpcs_left_open_on_overlapping_communicators)
{
    MPI_Comm most;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0, 0, &most);
    mfut_rpc *first = world_rank == 0 ? NULL : started_rpc(most, NULL);
    MPI_Comm_free(&most);
    started_rpc(MPI_COMM_WORLD, NULL);
    if (first)
        assert_ok(mfut_rpc_shutdown(first));
    started_rpc(MPI_COMM_WORLD, NULL);
    ck_assert_int_eq(finalize_and_count_reports(), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, workers_are_found_by_their_given_or_default_names);
    tcase_add_test(tests, every_rank_has_a_name_that_leads_back_to_it);
    tcase_add_test(tests, mistake_of_one_rank_fails_creation_on_all);
    if (world_size > 1)
        tcase_add_test(tests, name_used_twice_fails_creation_on_all);
    tcase_add_test(tests, sub_communicator_has_its_own_ranks_and_may_be_freed);
    tcase_add_test(tests, instances_side_by_side_keep_apart);
    tcase_add_test(tests, collective_calls_serve_other_instances_while_they_wait);
    if (world_size == 2)
        tcase_add_test(tests, collective_calls_leave_no_handler_waiting_for_a_late_rank);
    tcase_add_test(tests, applications_communicator_is_left_as_it_was);
    if (world_size == 1)
        tcase_add_test(tests, shutdown_gives_its_communicator_back);
    tcase_add_test(tests, calls_need_a_start_which_happens_once);
    tcase_add_test(tests, refused_shutdown_changes_nothing);
    tcase_add_test(tests, statistics_fill_only_the_size_that_is_given);
    tcase_add_test(tests, servers_in_shutdown_serve_a_client_that_goes_on);
    tcase_add_test(tests, shutdown_finishes_nested_calls_that_nobody_waits_for);
    tcase_add_test(tests, shutdown_waits_for_the_handler_of_a_call_that_timed_out);
    tcase_add_test(tests, shutdown_counts_and_lets_go_of_what_is_still_referenced);
    tcase_add_test(tests, values_in_a_cycle_stay_until_shutdown);
    tcase_add_loop_test(tests, finalize_sends_every_call_that_the_callee_still_takes, 0, 2);
    tcase_add_test(tests, finalize_does_not_take_a_run_of_slow_handlers_for_a_loop);
    tcase_add_test(tests, finalize_never_gives_up_on_its_own_rank);
    tcase_add_test(tests, finalize_ends_a_loop_of_handlers_and_reports_it);
    tcase_add_test(tests, finalize_closes_an_rpc_without_waiting_for_other_ranks);
    tcase_add_test(tests, mpi_finalizes_with_rpcs_left_open_on_overlapping_communicators);
}
