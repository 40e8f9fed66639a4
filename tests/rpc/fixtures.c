#include "fixtures.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

mfut_rpc *rpc;
mfut_future *gate;
atomic_int echoed, at_gate, made, destroyed, summed;
_Atomic(mfut_rref *) kept;

/* A prime, so that no two pieces of a transfer are alike. */
static size_t pattern_stride(size_t size)
{
    return size <= (size_t)64 * KIB ? 1 : 65521;
}

static unsigned char pattern_byte(size_t size, size_t index)
{
    return (unsigned char)(1 + (size + index) % 251);
}

unsigned char *new_pattern(size_t size)
{
    unsigned char *bytes = calloc(size ? size : 1, 1);
    if (!bytes)
        abort();
    for (size_t i = 0; i < size; i += pattern_stride(size))
        bytes[size - 1 - i] = pattern_byte(size, i);
    return bytes;
}

bool is_pattern(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i += pattern_stride(size))
        if (bytes[size - 1 - i] != pattern_byte(size, i))
            return false;
    return (uintptr_t)data % _Alignof(max_align_t) == 0;
}

int echo(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    echoed++;
    return mfut_rpc_set_result(result, call->args);
}

int check_pattern(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    if (!is_pattern(call->args->data, call->args->size))
        return APP_ERROR;
    return mfut_set_result(result, &call->args->size, sizeof(size_t));
}

static int complain(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)call, (void)arg;
    return mfut_set_error(result, APP_ERROR, "no good");
}

static void destroy_counted(void *pointer)
{
    free(pointer);
    destroyed++;
}

static int object(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)call, (void)arg;
    made++;
    return mfut_set_object(result, malloc(1), destroy_counted);
}

static int set_counted(mfut_future *f, int value)
{
    int *copy = malloc(sizeof *copy);
    if (!copy)
        return MFUT_ERR_NOMEM;
    *copy = value;
    made++;
    return mfut_set_result_owned(f, copy, sizeof *copy, destroy_counted);
}

static int make(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return set_counted(result, *(const int *)call->args->data);
}

static int echo_now(mfut_future *opened, mfut_future *result, void *call)
{
    return code_of(opened) ? code_of(opened) : echo(call, result, NULL);
}

static int make_now(mfut_future *opened, mfut_future *result, void *call)
{
    return code_of(opened) ? code_of(opened) : make(call, result, NULL);
}

static int behind_gate(const mfut_rpc_call *call, mfut_future *result, mfut_then_fn *fn)
{
    mfut_future *later;
    int code = mfut_then(gate, fn, (void *)call, &later);
    at_gate++;
    return code ? code : mfut_forward(result, &later);
}

static int gated(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return behind_gate(call, result, echo_now);
}

static int make_late(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    return behind_gate(call, result, make_now);
}

static int keep(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)result, (void)arg;
    kept = mfut_rref_retain(call->args->rrefs[0]);
    return 0;
}

static int add_inputs(mfut_future *all, mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *const *inputs;
    size_t count = 0;
    int total = 0;
    int code = mfut_inputs(all, &inputs, &count);
    for (size_t i = 0; !code && i < count; i++) {
        int value = 0;
        code = mfut_get(inputs[i], &value, sizeof value);
        total += value;
    }
    summed++;
    return code ? code : set_int(result, total);
}

static int sum(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    size_t count = call->args->rref_count;
    mfut_future **values = calloc(count + 1, sizeof(mfut_future *));
    if (!values)
        return MFUT_ERR_NOMEM;
    mfut_future *all = NULL;
    int code = 0;
    for (size_t i = 0; !code && i < count; i++)
        code = mfut_rref_to_here(call->args->rrefs[i], &values[i]);
    if (!code)
        code = mfut_collect_all(values, count, &all);
    if (!code)
        code = mfut_chain(&all, add_inputs, NULL);
    release_all(values, count);
    free(values);
    return code ? code : mfut_forward(result, &all);
}

static int relay(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    int hops = *(const int *)call->args->data;
    if (hops-- == 0)
        return sum(call, result, arg);
    mfut_rpc_message onward = *call->args;
    onward.data = &hops;
    mfut_future *reply;
    int code = mfut_rpc_async(call->rpc, right(), "relay", &onward, NULL, &reply);
    return code ? code : mfut_forward(result, &reply);
}

void (*prepare_rpc)(mfut_rpc *created);

mfut_rpc *created_rpc(MPI_Comm comm, const mfut_rpc_options *options)
{
    static const struct {
        const char *name;
        mfut_rpc_handler_fn *fn;
    } functions[] = {{"echo", echo},          {"gated", gated}, {"fail", complain},
                     {"object", object},      {"make", make},   {"make late", make_late},
                     {"keep", keep},          {"sum", sum},     {"relay", relay},
                     {"check", check_pattern}};
    mfut_rpc *created;
    assert_ok(mfut_rpc_create(comm, options, &created));
    for (size_t i = 0; i < COUNT(functions); i++)
        assert_ok(mfut_rpc_register(created, functions[i].name, functions[i].fn, NULL, NULL));
    if (prepare_rpc)
        prepare_rpc(created);
    return created;
}

mfut_rpc *started_rpc(MPI_Comm comm, const mfut_rpc_options *options)
{
    mfut_rpc *started = created_rpc(comm, options);
    assert_ok(mfut_rpc_start(started));
    return started;
}

mfut_rpc_stats shut_down(void)
{
    mfut_rpc_stats last = {.struct_size = sizeof last};
    assert_ok(mfut_rpc_shutdown_with_stats(rpc, &last));
    rpc = NULL;
    return last;
}

void restart_with(const mfut_rpc_options *options)
{
    shut_down();
    rpc = started_rpc(MPI_COMM_WORLD, options);
}

void restart_with_shared_memory(const char *setting)
{
    const char *usual = getenv("MFUT_RPC_SHM");
    char before[16];
    snprintf(before, sizeof before, "%s", usual ? usual : "");
    setenv("MFUT_RPC_SHM", setting, true);
    restart_with(NULL);
    setenv("MFUT_RPC_SHM", before, true);
}

/* On one rank the harness goes on after a failure. But the failed test's rpc is still open, and a
 * hang would hide the report. */
static bool test_is_unfinished;

static void set_up(void)
{
    ck_assert_msg(!test_is_unfinished, "not run, after an earlier failure");
    test_is_unfinished = true;
    echoed = at_gate = made = destroyed = summed = 0;
    kept = NULL;
    gate = new_promise();
    rpc = started_rpc(MPI_COMM_WORLD, NULL);
}

static void tear_down(void)
{
    if (rpc) {
        mfut_rpc_stats last = shut_down();
        ck_assert_uint_eq(last.calls_pending, 0);
        ck_assert_uint_eq(last.malformed, 0);
        ck_assert_uint_eq(last.values_let_go, 0);
        ck_assert_uint_eq(last.handles_let_go, 0);
    }
    mfut_release(gate);
    if (!serves_only_when_driven())
        serve_until(destroyed >= made);
    ck_assert_int_eq(destroyed, made);
    test_is_unfinished = false;
}

void use_rpc_fixture(TCase *tests)
{
    const char *transport = getenv("TEST_TRANSPORT");
    if (transport && strcmp(transport, "mixed") == 0)
        setenv("MFUT_RPC_SHM", world_rank < 2 ? "on" : "off", true);
    else if (transport && strcmp(transport, "messages") == 0)
        setenv("MFUT_RPC_SHM", "off", true);
    tcase_add_checked_fixture(tests, set_up, tear_down);
}

mfut_rpc_stats stats(void)
{
    mfut_rpc_stats now = {.struct_size = sizeof now};
    if (mfut_rpc_get_stats(rpc, &now) != 0)
        abort();
    return now;
}

void open_gate(void)
{
    assert_ok(mfut_set_result(gate, NULL, 0));
}

int left(void)
{
    return (world_rank + world_size - 1) % world_size;
}

int right(void)
{
    return (world_rank + 1) % world_size;
}

void take_a_turn(void)
{
    (void)mfut_progress();
    sched_yield();
}

void meet(void)
{
    MPI_Request request;
    mfut_future *barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    assert_ok(mfut_from_request(&request, 0, &barrier));
    assert_ok(finish(barrier));
}

void meet_without_serving(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done; sched_yield())
        unbound.test(&request, &done, MPI_STATUS_IGNORE);
}

bool serves_only_when_driven(void)
{
    const char *mode = getenv("MFUT_PROGRESS");
    return !mode || strcmp(mode, "thread") != 0;
}

mfut_future *call_with(int rank, const char *function, const mfut_rpc_message *args,
                       const mfut_rpc_call_options *options)
{
    mfut_future *reply;
    assert_ok(mfut_rpc_async(rpc, rank, function, args, options, &reply));
    return reply;
}

mfut_future *call(int rank, const char *function, const mfut_rpc_message *args)
{
    return call_with(rank, function, args, NULL);
}

mfut_rref *remote(int rank, const char *function, const mfut_rpc_message *args)
{
    mfut_rref *rref;
    assert_ok(mfut_rpc_remote(rpc, rank, function, args, NULL, &rref));
    return rref;
}

mfut_future *fetch(mfut_rref *rref)
{
    mfut_future *value;
    assert_ok(mfut_rref_to_here(rref, &value));
    return value;
}

mfut_rref *own(int value)
{
    mfut_rref *rref;
    mfut_future *f = new_promise();
    assert_ok(set_counted(f, value));
    assert_ok(mfut_rref_create(rpc, f, &rref));
    mfut_release(f);
    return rref;
}

int finish(mfut_future *f)
{
    int code = mfut_wait(f);
    mfut_release(f);
    return code;
}

int int_from(mfut_future *f)
{
    int value = 0;
    int code = mfut_get(f, &value, sizeof value);
    mfut_release(f);
    return code ? -abs(code) : value;
}

bool pattern_from(mfut_future *f, size_t size)
{
    const void *data = NULL;
    size_t got = 0;
    bool is_right = mfut_wait(f) == 0 && mfut_value(f, &data, &got) == 0 && got == size &&
                    is_pattern(data, size);
    mfut_release(f);
    return is_right;
}
