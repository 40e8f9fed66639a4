/* Handlers on pools, and calls from other threads. */
#include "fixtures.h"

#include <sched.h>
#include <stdlib.h>

const struct plan plan = {"threads", "1 2 4", "funneled serialized multiple", false};

/* A pool of one thread that serves a function. Collective. */
static mfut_pool *pool_for(const char *name, mfut_rpc_handler_fn *fn, void *arg)
{
    mfut_pool *pool;
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_rpc_register(rpc, name, fn, arg, pool));
    meet();
    return pool;
}

static void end_with(mfut_pool *pool)
{
    ck_assert_uint_eq(shut_down().values_let_go, 0);
    assert_ok(mfut_pool_destroy(pool));
}

static int echo_when_let(const mfut_rpc_call *call, mfut_future *result, void *let)
{
    await_flag(let);
    return echo(call, result, NULL);
}

START_TEST(handler_on_a_pool_does_not_hold_up_others)
{
    static atomic_bool let;
    mfut_pool *pool = pool_for("slow", echo_when_let, &let);
    mfut_future *slow = call(right(), "slow", INT(1));
    ck_assert_int_eq(int_from(call(right(), "echo", INT(2))), 2);
    assert_pending(slow);
    meet();
    let = true;
    ck_assert_int_eq(int_from(slow), 1);
    end_with(pool);
}
END_TEST

static int wrap_in_reference(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *value = NULL;
    mfut_rref *rref = NULL;
    int code = mfut_create(&value);
    code = code ? code : mfut_rpc_set_result(value, call->args);
    code = code ? code : mfut_rref_create(call->rpc, value, &rref);
    code = code ? code : mfut_rpc_set_result(result, REFERENCE(rref));
    mfut_rref_release(rref);
    mfut_release(value);
    return code;
}

START_TEST(handler_on_a_pool_may_make_and_return_references)
{
    mfut_pool *pool = pool_for("wrap", wrap_in_reference, NULL);
    mfut_rpc_message result;
    mfut_future *reply = call(right(), "wrap", INT(5));
    assert_ok(mfut_wait(reply));
    assert_ok(mfut_rpc_result(reply, &result));
    ck_assert_int_eq(mfut_rref_owner(result.rrefs[0]), right());
    ck_assert_int_eq(int_from(fetch(result.rrefs[0])), 5);
    mfut_release(reply);
    end_with(pool);
}
END_TEST

static int release_reference(void *rref)
{
    mfut_rref_release(mfut_rref_retain(rref));
    int owner = mfut_rref_owner(rref);
    mfut_rref_release(rref);
    return owner;
}

static int set_gate(void *unused)
{
    (void)unused;
    return mfut_set_result(gate, NULL, 0);
}

START_TEST(any_thread_may_end_a_result_and_release_a_reference)
{
    mfut_rref *rref = remote(right(), "make", INT(5));
    mfut_future *reply = call(right(), "gated", INT(6));
    serve_until(at_gate == 1 && mfut_rref_confirmed(rref));
    assert_ok(on_other_thread(set_gate, NULL));
    ck_assert_int_eq(on_other_thread(release_reference, rref), right());
    ck_assert_int_eq(int_from(reply), 6);
    serve_until(destroyed == 1);
}
END_TEST

static int count_refused_sends(void *rref)
{
    return (mfut_rpc_async(rpc, 0, "echo", NULL, NULL, NULL) == MFUT_ERR_THREAD) +
           (mfut_rpc_sync(rpc, 0, "echo", NULL, NULL, NULL) == MFUT_ERR_THREAD) +
           (mfut_rpc_remote(rpc, 0, "echo", NULL, NULL, NULL) == MFUT_ERR_THREAD) +
           (mfut_rref_to_here(rref, NULL) == MFUT_ERR_THREAD);
}

START_TEST(only_the_main_thread_may_send)
{
    mfut_rref *rref = own(5);
    ck_assert_int_eq(on_other_thread(count_refused_sends, rref), 4);
    mfut_rref_release(rref);
}
END_TEST

static int send_echo(void *reply)
{
    return mfut_rpc_async(rpc, right(), "echo", INT(5), NULL, reply);
}

START_TEST(another_thread_may_send_in_its_turn)
{
    mfut_future *reply;
    assert_ok(on_other_thread(send_echo, &reply));
    ck_assert_int_eq(int_from(reply), 5);
}
END_TEST

static int count_refused_collectives(void *unused)
{
    (void)unused;
    mfut_rpc *none;
    return (mfut_rpc_create(MPI_COMM_WORLD, NULL, &none) == MFUT_ERR_THREAD) +
           (mfut_rpc_start(rpc) == MFUT_ERR_THREAD) + (mfut_rpc_shutdown(rpc) == MFUT_ERR_THREAD);
}

START_TEST(collective_calls_need_a_thread_that_can_drive)
{
    ck_assert_int_eq(on_other_thread(count_refused_collectives, NULL), 3);
}
END_TEST

static int try_shutdown(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return set_int(result, mfut_rpc_shutdown(call->rpc));
}

START_TEST(task_may_not_shut_down)
{
    mfut_pool *pool = pool_for("quit", try_shutdown, NULL);
    assert_code(int_from(call(right(), "quit", NULL)), MFUT_ERR_STATE);
    end_with(pool);
}
END_TEST

/* Its argument is how many more times the call is to cross. */
static int bounce(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *reply;
    int crossings = *(const int *)call->args->data;
    if (crossings == 0)
        return set_int(result, world_rank);
    int code = mfut_rpc_async(call->rpc, call->source, "bounce", INT(crossings - 1), NULL, &reply);
    return code ? code : mfut_forward(result, &reply);
}

START_TEST(thousand_calls_there_and_back_need_one_handler_thread)
{
    mfut_pool *pool = pool_for("bounce", bounce, NULL);
    mfut_future *replies[1000];
    int wrong = 0;
    for (size_t i = 0; i < COUNT(replies); i++)
        replies[i] = call(right(), "bounce", INT(1));
    for (size_t i = 0; i < COUNT(replies); i++)
        wrong += int_from(replies[i]) != world_rank;
    ck_assert_int_eq(wrong, 0);
    end_with(pool);
}
END_TEST

enum { THREADS = 6, ROUNDS = 5, WINDOW = 20, LARGE = 10 * KIB };

/* Gives how many answers were wrong. */
static int call_a_lot(void *shared)
{
    unsigned char *large = new_pattern(LARGE);
    int wrong = 0;
    for (int round = 0; round < ROUNDS; round++) {
        mfut_future *sums[WINDOW];
        mfut_future *echoes[WINDOW];
        for (int i = 0; i < WINDOW; i++) {
            mfut_rref *both[] = {shared, NULL};
            mfut_future *unwanted;
            (void)mfut_rpc_remote(rpc, i % world_size, "make", INT(i), NULL, &both[1]);
            (void)mfut_rpc_async(rpc, right(), "sum", REFERENCES(both, 2), NULL, &sums[i]);
            (void)mfut_rpc_async(rpc, left(), "echo", BYTES(large, LARGE), NULL, &echoes[i]);
            (void)mfut_rref_to_here(both[1], &unwanted);
            mfut_rref_release(both[1]);
            wrong += mfut_cancel(unwanted) != 0;
            mfut_release(unwanted);
        }
        for (int i = 0; i < WINDOW; i++)
            wrong += (int_from(sums[i]) != 100 + i) + !pattern_from(echoes[i], LARGE);
    }
    free(large);
    return wrong;
}

START_TEST(many_threads_call_at_once)
{
    struct thread threads[THREADS];
    mfut_rref *shared = remote(left(), "make", INT(100));
    int wrong = 0;
    for (int i = 0; i < THREADS; i++)
        start_thread(&threads[i], call_a_lot, shared);
    for (int i = 0; i < THREADS; i++)
        wrong += join_thread(&threads[i]);
    ck_assert_int_eq(wrong, 0);
    mfut_rref_release(shared);
    ck_assert_uint_eq(shut_down().values_let_go, 0);
    ck_assert_int_eq(echoed, (intmax_t)THREADS * ROUNDS * WINDOW);
}
END_TEST

static int live_on(void *comm)
{
    int code = 0;
    for (int i = 0; i < 3 && !code; i++) {
        mfut_rpc *brief;
        code = mfut_rpc_create(*(MPI_Comm *)comm, NULL, &brief);
        code = code ? code : mfut_rpc_register(brief, "echo", echo, NULL, NULL);
        code = code ? code : mfut_rpc_start(brief);
        code = code ? code : mfut_rpc_sync(brief, right(), "echo", NULL, NULL, NULL);
        code = code ? code : mfut_rpc_shutdown(brief);
    }
    return code;
}

START_TEST(threads_create_and_end_instances_at_once)
{
    MPI_Comm comms[2];
    struct thread threads[2];
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < 2; i++)
        start_thread(&threads[i], live_on, &comms[i]);
    int codes[] = {join_thread(&threads[0]), join_thread(&threads[1])};
    for (int i = 0; i < 2; i++) {
        assert_ok(codes[i]);
        MPI_Comm_free(&comms[i]);
    }
    ck_assert_int_eq(echoed, 6);
}
END_TEST

START_TEST(progress_thread_serves_while_the_program_does_not)
{
    mfut_future *reply = call(right(), "relay", INT(world_size));
    meet_without_serving();
    while (!mfut_done(reply))
        sched_yield();
    ck_assert_int_eq(int_from(reply), 0);
}
END_TEST

static int tell_thread(const mfut_rpc_call *call, mfut_future *result, void *main_thread)
{
    (void)call;
    int is_main = pthread_equal(pthread_self(), *(pthread_t *)main_thread) != 0;
    return mfut_set_result(result, &is_main, sizeof is_main);
}

START_TEST(handler_outlives_the_destruction_of_its_pool)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    mfut_pool *pool = pool_for("where", tell_thread, &main_thread);
    assert_code(mfut_rpc_register(rpc, "where", echo, NULL, pool), MFUT_ERR_ALREADY_SET);
    assert_ok(mfut_pool_destroy(pool));
    meet();
    for (int i = 0; i < 10; i++)
        ck_assert_int_eq(int_from(call(right(), "where", NULL)), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, handler_on_a_pool_does_not_hold_up_others);
    tcase_add_test(tests, handler_on_a_pool_may_make_and_return_references);
    tcase_add_test(tests, handler_outlives_the_destruction_of_its_pool);
    tcase_add_test(tests, any_thread_may_end_a_result_and_release_a_reference);
    tcase_add_test(tests, thread_level == MPI_THREAD_FUNNELED
                              ? only_the_main_thread_may_send
                              : another_thread_may_send_in_its_turn);
    if (thread_level < MPI_THREAD_MULTIPLE) {
        tcase_add_test(tests, collective_calls_need_a_thread_that_can_drive);
        return;
    }
    tcase_add_test(tests, task_may_not_shut_down);
    tcase_add_test(tests, thousand_calls_there_and_back_need_one_handler_thread);
    tcase_add_test(tests, many_threads_call_at_once);
    tcase_add_test(tests, threads_create_and_end_instances_at_once);
    if (!serves_only_when_driven())
        tcase_add_test(tests, progress_thread_serves_while_the_program_does_not);
}
