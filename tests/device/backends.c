/* What needs no particular device: the registry, plugins, guards, settings, misuse, and backends
 * that fail. */
#include "fixtures.h"
#include "mock.h"

#include <stdlib.h>
#include <unistd.h>

#define PLUGIN "tests/device/.libs/plugin.so"

const struct plan plan = {.name = "backends", .ranks = "1", .levels = "multiple"};

/* The list is read until it has been loaded once, so this test comes first. */
START_TEST(listed_plugin_that_cannot_load_is_named)
{
    mfut_device *device = NULL;
    setenv("MFUT_BACKENDS", ": ./no-such-plugin.so", 1);
    assert_fails(mfut_device_get("cpu", &device), MFUT_ERR_NOT_FOUND, "./no-such-plugin.so");
    assert_contains(mfut_last_error(), "in MFUT_BACKENDS: mfut_backend_load");
    unsetenv("MFUT_BACKENDS");
    assert_ok(mfut_device_get("cpu", &device));
}
END_TEST

START_TEST(library_that_is_no_plugin_is_refused)
{
    assert_fails(mfut_backend_load("libm.so.6"), MFUT_ERR_NOT_FOUND, "mfut_backend_plugin");
    assert_fails(mfut_backend_load(NULL), MFUT_ERR_ARG, "path");
}
END_TEST

START_TEST(plugin_may_be_loaded_twice)
{
    assert_ok(mfut_backend_load(PLUGIN));
    assert_ok(mfut_backend_load(PLUGIN));
    ck_assert_str_eq(mfut_device_name(device_named("plugin:1")), "plugin:1");
}
END_TEST

#define assert_table_refused(change, cause)                                                        \
    do {                                                                                           \
        mfut_backend table = mock_table("refused");                                                \
        table.change;                                                                              \
        assert_fails(mfut_backend_register(&table), MFUT_ERR_ARG, cause);                          \
    } while (0)

START_TEST(mismatched_tables_are_refused)
{
    int count = 0;
    assert_table_refused(struct_size = 16, "struct_size");
    assert_table_refused(abi++, "ABI");
    assert_table_refused(flags = 4, "flags");
    assert_table_refused(name = "a:b", "name");
    assert_table_refused(name = NULL, "name");
    assert_table_refused(stream_wait = NULL, "stream_wait");
    assert_table_refused(restore = NULL, "restore");
    assert_table_refused(free_host = NULL, "free_host");
    assert_table_refused(stream_call = NULL, "stream_gate");
    assert_fails(mfut_backend_register(NULL), MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_device_count("refused", &count), MFUT_ERR_NOT_FOUND, "refused");
    mfut_backend taken = mock_table("cpu");
    assert_fails(mfut_backend_register(&taken), MFUT_ERR_ALREADY_SET, "cpu");
}
END_TEST

START_TEST(larger_table_is_taken_only_if_the_rest_is_unused)
{
    struct {
        mfut_backend known;
        uint64_t unknown;
    } table = {mock_table("newer"), 1};
    table.known.struct_size = sizeof table;
    assert_code(mfut_backend_register(&table.known), MFUT_ERR_ARG);
    table.unknown = 0;
    assert_ok(mfut_backend_register(&table.known));
}
END_TEST

START_TEST(devices_open_once_and_on_first_use)
{
    mfut_backend table = mock_table("lazy");
    mfut_device *device = NULL;
    int count = 0;
    mock.counts = mock.opens = 0;
    assert_ok(mfut_backend_register(&table));
    device_named("cpu");
    ck_assert_int_eq(mock.counts, 0);
    assert_ok(mfut_device_count("lazy", &count));
    ck_assert_int_eq(count, 2);
    ck_assert_int_eq(mock.opens, 0);
    mock.failing = "open";
    assert_fails(mfut_device_get("lazy", &device), MFUT_ERR_DEVICE, "injected into open");
    device = device_named("lazy");
    ck_assert_ptr_eq(device_named("lazy:0"), device);
    ck_assert_int_eq(mock.opens, 2);
    ck_assert_int_eq(mock.counts, 1);
}
END_TEST

static int find_no_driver(int *count)
{
    *count = 0;
    return mfut_backend_fail(MFUT_ERR_NOT_FOUND, "the driver is missing");
}

START_TEST(backend_with_no_driver_says_so)
{
    mfut_backend table = mock_table("absent");
    mfut_device *device = NULL;
    int count = -1;
    table.device_count = find_no_driver;
    assert_ok(mfut_backend_register(&table));
    assert_ok(mfut_device_count("absent", &count));
    ck_assert_int_eq(count, 0);
    assert_fails(mfut_device_get("absent", &device), MFUT_ERR_NOT_FOUND, "the driver is missing");
}
END_TEST

START_TEST(guards_nest_and_the_library_restores_the_device)
{
    mfut_device *first = device_named("mock:0");
    mfut_device *second = device_named("mock:1");
    mfut_device_guard outer;
    mfut_device_guard inner;
    assert_ok(mfut_device_enter(first, &outer));
    assert_ok(mfut_device_enter(second, &inner));
    ck_assert(mfut_device_current() == second && mock_current() == 1);
    mfut_device_leave(&inner);
    mfut_tensor_release(ramp(second, 0));
    assert_ok(drain(second));
    mock.refuses_activation = true;
    assert_fails(mfut_device_enter(second, &inner), MFUT_ERR_DEVICE, "injected into activate");
    mock.refuses_activation = false;
    mfut_device_leave(&inner);
    ck_assert(mfut_device_current() == first && mock_current() == 0);
    mfut_device_leave(&outer);
    ck_assert(mfut_device_current() == NULL && mock_current() == -1);
}
END_TEST

static int launch_nothing(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    return 0;
}

START_TEST(environment_sets_the_slots)
{
    static const char *const bad[] = {"0", "-3", "many", "4x", "99999999999999999999"};
    mfut_device *device = NULL;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        setenv("MFUT_MAX_INFLIGHT", bad[i], 1);
        assert_fails(mfut_device_get("cpu", &device), MFUT_ERR_ARG, "MFUT_MAX_INFLIGHT");
    }
    setenv("MFUT_MAX_INFLIGHT", "3", 1);
    device = device_named("cpu");
    unsetenv("MFUT_MAX_INFLIGHT");
    hold(current_stream(device));
    for (int i = 0; i < 5; i++)
        assert_ok(mfut_device_submit(device, 0, launch_nothing, NULL, NULL));
    mfut_device_stats stats = stats_of(device);
    let_go();
    ck_assert_uint_eq(stats.inflight, 3);
    ck_assert_uint_eq(stats.queued, 2);
}
END_TEST

/* Misuse */

START_TEST(unknown_devices_are_named)
{
    static const char *const names[] = {"abacus", "cp", "cpu:1", "cpu:", "cpu:-1", "cpu:0x"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        mfut_device *device = device_named("cpu");
        assert_fails(mfut_device_get(names[i], &device), MFUT_ERR_NOT_FOUND, names[i]);
        ck_assert_ptr_null(device);
    }
}
END_TEST

START_TEST(ranks_of_a_node_take_its_devices_in_turn)
{
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", "5", 1);
    ck_assert_ptr_eq(device_named("mock:local"), device_named("mock:1"));
    ck_assert_ptr_eq(device_named("cpu:local"), device_named("cpu"));
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", "2", 1);
    ck_assert_ptr_eq(device_named("mock:local"), device_named("mock:0"));
    unsetenv("OMPI_COMM_WORLD_LOCAL_RANK");
    ck_assert_ptr_eq(device_named("mock:local"), device_named("mock:0"));
}
END_TEST

static void assert_creation_refused(DLDataType type, int ndim, const int64_t shape[],
                                    const char *cause)
{
    mfut_tensor *t = NULL;
    assert_fails(mfut_tensor_create(device_named("cpu"), type, ndim, shape, NULL, &t), MFUT_ERR_ARG,
                 cause);
}

START_TEST(impossible_tensors_are_refused)
{
    const int64_t large[MFUT_MAX_DIMS + 1] = {INT64_C(1) << 32, INT64_C(1) << 32};
    assert_creation_refused(FLOAT32, 2, large, "overflows");
    assert_creation_refused(FLOAT32, MFUT_MAX_DIMS + 1, large, "9 dimensions");
    assert_creation_refused(FLOAT32, 1, (int64_t[]){-5}, "-5");
    assert_creation_refused(FLOAT32, 1, NULL, "shape");
    assert_creation_refused((DLDataType){kDLInt, 4, 1}, 0, NULL, "4 bits");
}
END_TEST

#define assert_op_refused(code, cause, op, ...)                                                    \
    do {                                                                                           \
        mfut_tensor *inputs[] = {__VA_ARGS__};                                                     \
        mfut_tensor *output = inputs[0];                                                           \
        assert_fails(mfut_tensor_op(op, inputs, sizeof inputs / sizeof(void *), &output), code,    \
                     cause);                                                                       \
        ck_assert_ptr_null(output);                                                                \
    } while (0)

START_TEST(operators_name_what_does_not_fit)
{
    mfut_device *cpu = device_named("cpu");
    mfut_tensor *x = ramp(cpu, 0);
    mfut_tensor *far = ramp(device_named("mock"), 0);
    mfut_tensor *matrix = NULL;
    mfut_tensor *scalar = NULL;
    assert_ok(mfut_tensor_create(cpu, FLOAT32, 2, (int64_t[]){2, 3}, NULL, &matrix));
    assert_ok(mfut_tensor_create(cpu, FLOAT32, 0, NULL, NULL, &scalar));
    mfut_tensor *integer = apply("argmax", x, NULL);
    assert_ok(mfut_op_define("bare", same_shape, NULL));

    assert_op_refused(MFUT_ERR_NOT_FOUND, "frobnicate", "frobnicate", x);
    assert_op_refused(MFUT_ERR_NOT_FOUND, "bare has no kernel", "bare", x);
    assert_op_refused(MFUT_ERR_ARG, "add: the shapes [256] and [2, 3]", "add", x, matrix);
    assert_op_refused(MFUT_ERR_ARG, "linear: the shapes", "linear", matrix, matrix, x);
    assert_op_refused(MFUT_ERR_ARG, "argmax: the shape is []", "argmax", scalar);
    assert_op_refused(MFUT_ERR_ARG, "takes 2 inputs", "add", x);
    assert_op_refused(MFUT_ERR_ARG, "input 1 on mock:0", "add", x, far);
    assert_op_refused(MFUT_ERR_ARG, "NULL", "add", x, NULL);
    assert_op_refused(MFUT_ERR_TYPE, "float32", "relu", integer);
    assert_fails(mfut_op_define("add", same_shape, NULL), MFUT_ERR_ALREADY_SET, "add");
    assert_fails(mfut_tensor_use(far, current_stream(cpu), NULL), MFUT_ERR_ARG, "mock:0");
    assert_ok(drain(cpu));
    mfut_tensor *all[] = {x, far, matrix, scalar, integer};
    for (int i = 0; i < 5; i++)
        mfut_tensor_release(all[i]);
}
END_TEST

START_TEST(dlpack_import_checks_device_strides_and_offset)
{
    static float values[1 + LENGTH];
    for (int i = 0; i <= LENGTH; i++)
        values[i] = (float)i;
    mfut_stream *on_cpu = current_stream(device_named("cpu"));
    mfut_stream *on_mock = current_stream(device_named("mock"));
    static DLManagedTensor managed;
    managed.dl_tensor = (DLTensor){values,         {kDLExtDev, 0}, 1, FLOAT32, (int64_t[]){LENGTH},
                                   (int64_t[]){1}, sizeof(float)};
    mfut_tensor *t = NULL;
    assert_fails(mfut_tensor_from_dlpack(&managed, on_mock, &t), MFUT_ERR_ARG, "byte_offset");
    assert_fails(mfut_tensor_from_dlpack(&managed, on_cpu, &t), MFUT_ERR_ARG, "DLPack device");
    managed.dl_tensor.device.device_type = kDLCPU;
    managed.dl_tensor.strides[0] = 2;
    assert_fails(mfut_tensor_from_dlpack(&managed, on_cpu, &t), MFUT_ERR_ARG, "contiguous");
    managed.dl_tensor.strides[0] = 1;
    assert_ok(mfut_tensor_from_dlpack(&managed, on_cpu, &t));
    ck_assert(holds_ramp(t, 1, 1));
    mfut_tensor_release(t);
}
END_TEST

START_TEST(tensors_and_bytes_are_different_kinds)
{
    mfut_tensor *x = ramp(device_named("cpu"), 0);
    mfut_future *tensors = future_of(x);
    mfut_future *bytes = NULL;
    assert_ok(mfut_create(&bytes));
    assert_code(mfut_tensors(bytes, NULL, NULL), MFUT_ERR_PENDING);
    assert_ok(mfut_set_result(bytes, "", 1));
    assert_fails(mfut_tensors(bytes, NULL, NULL), MFUT_ERR_TYPE, "no tensors");
    assert_code(mfut_set_tensors(bytes, &x, 1), MFUT_ERR_ALREADY_SET);
    assert_fails(mfut_get(tensors, &(char){0}, 1), MFUT_ERR_TYPE, "tensors");
    mfut_release(tensors);
    mfut_release(bytes);
    mfut_tensor_release(x);
}
END_TEST

/* Backends that fail */

START_TEST(orderings_break_without_event_waits)
{
    const char *name = NULL;
    mock.skips_waits = true;
    bool in_order = keeps_order(device_named("mock"), _i, &name);
    mock.skips_waits = false;
    ck_assert_msg(!in_order, "the test of %s passes on a backend that does not wait", name);
}
END_TEST

static int refuse_kernel(const mfut_kernel_call *call, void *unused)
{
    (void)call;
    (void)unused;
    return mfut_backend_fail(MFUT_ERR_DEVICE, "the grid is too large");
}

START_TEST(kernel_that_cannot_be_enqueued_fails_only_its_call)
{
    mfut_device *device = device_named("mock");
    mfut_tensor *x = ramp(device, 0);
    assert_fails(mfut_kernel_register("refuse", "mock", refuse_kernel, NULL), MFUT_ERR_NOT_FOUND,
                 "refuse");
    assert_ok(mfut_op_define("refuse", same_shape, NULL));
    assert_ok(mfut_kernel_register("refuse", "mock", refuse_kernel, NULL));
    assert_op_refused(MFUT_ERR_DEVICE, "refuse failed on mock:0: the grid", "refuse", x);
    assert_ok(drain(device));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, BYTES);
    mfut_tensor_release(x);
}
END_TEST

/* Uploads, adds on another stream, copies within the device and to a second, and reads. */
static int run_pipeline(mfut_device *first, mfut_device *second, float *value)
{
    mfut_stream *before = current_stream(first);
    mfut_stream *own = NULL;
    mfut_tensor *t[4] = {0};
    mfut_future *read = NULL;
    int code = mfut_tensor_create(first, FLOAT32, 0, NULL, value, &t[0]);
    if (!code)
        code = mfut_stream_create(first, &own);
    if (!code)
        code = mfut_stream_set_current(own, NULL);
    if (!code)
        code = mfut_tensor_op("add", (mfut_tensor *[]){t[0], t[0]}, 2, &t[1]);
    if (!code)
        code = mfut_tensor_to(t[1], first, &t[2]);
    if (!code)
        code = mfut_tensor_to(t[2], second, &t[3]);
    if (!code)
        code = mfut_tensor_read(t[3], &read);
    if (!code)
        code = mfut_get(read, value, sizeof *value);
    if (code)
        assert_contains(mfut_last_error(), "injected into");
    mock.fail_in = 0;
    make_current(before);
    mfut_release(read);
    for (int i = 0; i < 4; i++)
        mfut_tensor_release(t[i]);
    mfut_stream_release(own);
    return code;
}

/* Doubles a tensor whose receive is pending, and then sends the message. */
static int run_exchange(mfut_device *first, mfut_device *second, float *value)
{
    mfut_tensor *t[3] = {0};
    mfut_future *received = NULL, *read = NULL;
    int code = mfut_tensor_create(first, FLOAT32, 0, NULL, NULL, &t[0]);
    if (!code)
        code = mfut_tensor_create(second, FLOAT32, 0, NULL, NULL, &t[1]);
    if (!code)
        code = mfut_tensor_write(t[1], value);
    if (!code)
        code = mfut_tensor_irecv(t[0], 0, 0, MPI_COMM_SELF, &received);
    if (!code)
        code = mfut_tensor_op("add", (mfut_tensor *[]){t[0], t[0]}, 2, &t[2]);
    if (!code)
        code = mfut_tensor_read(t[2], &read);
    if (!code)
        code = mfut_tensor_isend(t[1], 0, 0, MPI_COMM_SELF, NULL);
    if (!code)
        code = mfut_get(read, value, sizeof *value);
    mock.fail_in = 0;
    mfut_release(read);
    mfut_release(received);
    for (int i = 0; i < 3; i++)
        mfut_tensor_release(t[i]);
    return code == MFUT_ERR_TYPE ? MFUT_ERR_DEVICE : code; /* the send's work failed */
}

START_TEST(each_call_of_a_backend_may_fail)
{
    mfut_device *first = device_named("mock:0");
    mfut_device *second = device_named("mock:1");
    int code = MFUT_ERR_DEVICE;
    int turn = 0;
    while (code == MFUT_ERR_DEVICE) {
        float value = 21;
        mock.fail_in = ++turn;
        code = (_i ? run_exchange : run_pipeline)(first, second, &value);
        ck_assert(code || value == 42);
        assert_ok(mfut_finalize());
        ck_assert_msg(mock.blocks == 0 && mock.streams == 0 && mock.events == 0,
                      "a failure of call %d leaks", turn);
        assert_ok(mfut_init(NULL));
    }
    ck_assert_int_eq(code, 0);
    ck_assert_int_gt(turn, 30);
    ck_assert_int_eq(mock.unguarded, 0);
}
END_TEST

static void block_stream(void *unused)
{
    (void)block_while_holding(unused);
}

/* The stream is held behind the library's back, so that the copy is its oldest work. */
START_TEST(copy_whose_event_fails_keeps_its_memory)
{
    mfut_device *device = device_named("mock");
    mfut_tensor *x = ramp(device, 0);
    mfut_tensor *copy = NULL;
    assert_ok(drain(device));
    begin_holding();
    assert_ok(mock_enqueue(mfut_stream_native(current_stream(device)), block_stream));
    mock.failing = "event_record";
    assert_fails(mfut_tensor_to(x, device, &copy), MFUT_ERR_DEVICE, "recording an event");
    mfut_tensor_release(x);
    let_others_run(device);
    size_t in_use = stats_of(device).bytes_in_use;
    let_go();
    ck_assert_uint_eq(in_use, 2 * (size_t)BYTES);
    assert_ok(drain(device));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, 0);
}
END_TEST

static int launch_link(mfut_future *result, void *source)
{
    return mfut_set_from(result, source);
}

static int apply_relu(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    (void)result;
    mfut_tensor *x = arg;
    mfut_tensor *y = NULL;
    int code = mfut_tensor_op("relu", &x, 1, &y);
    mfut_tensor_release(y);
    return code;
}

START_TEST(callback_goes_over_the_limit_if_the_slots_wait_for_it)
{
    setenv("MFUT_MAX_INFLIGHT", "1", 1);
    mfut_device *device = device_named("cpu");
    unsetenv("MFUT_MAX_INFLIGHT");
    mfut_tensor *x = ramp(device, 0);
    mfut_future *start = NULL;
    mfut_future *applied = NULL;
    assert_ok(mfut_create(&start));
    assert_ok(mfut_then(start, apply_relu, x, &applied));
    assert_ok(mfut_device_submit(device, 0, launch_link, applied, NULL));
    assert_ok(mfut_set_result(start, NULL, 0));
    assert_ok(finish(applied));
    assert_ok(drain(device));
    ck_assert_uint_eq(stats_of(device).peak_inflight, 2);
    mfut_release(start);
    mfut_tensor_release(x);
}
END_TEST

#define assert_not_activated(call) assert_fails(call, MFUT_ERR_DEVICE, "injected into activate")

static void stop_refusing(void)
{
    mock.refuses_activation = false;
}

START_TEST(device_that_cannot_be_activated_fails_each_call_and_then_recovers)
{
    mfut_device *device = device_named("mock");
    mfut_stream *stream = NULL;
    mfut_tensor *x = ramp(device, 3);
    mfut_tensor *y = NULL;
    mfut_future *f = NULL;
    assert_ok(drain(device));

    mock.refuses_activation = true;
    assert_not_activated(mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){1}, NULL, &y));
    assert_not_activated(mfut_tensor_to(x, device, &y));
    assert_not_activated(mfut_tensor_op("relu", &x, 1, &y));
    assert_not_activated(mfut_tensor_read(x, &f));
    assert_not_activated(mfut_tensor_isend(x, 0, 0, MPI_COMM_SELF, &f));
    assert_not_activated(mfut_stream_create(device, &stream));
    stop_refusing();
    mock.unguarded = 0; /* events are recorded regardless */
    ck_assert(!y && !f && !stream);
    ck_assert(mfut_device_current() == NULL && mock_current() == -1);

    assert_ok(drain(device));
    ck_assert(holds_ramp(x, 3, 1));
    mfut_tensor_release(x);
    assert_ok(mfut_finalize());
    ck_assert(mock.blocks == 0 && mock.streams == 0 && mock.events == 0);
    ck_assert_int_eq(mock.unguarded, 0);
    assert_ok(mfut_init(NULL));
}
END_TEST

#define assert_null_named(call, what) assert_fails(call, MFUT_ERR_ARG, what " is NULL")

START_TEST(null_arguments_of_devices_and_streams_are_named)
{
    mfut_device *device = device_named("cpu");
    mfut_stream *stream = current_stream(device);
    mfut_stream *none = NULL;
    mfut_device_guard guard;
    assert_null_named(mfut_device_get(NULL, &(mfut_device *){0}), "the name");
    assert_null_named(mfut_device_count("cpu", NULL), "the place for the count");
    assert_null_named(mfut_device_enter(NULL, &guard), "the device");
    assert_null_named(mfut_device_submit(device, 0, NULL, NULL, NULL), "the launch function");
    assert_null_named(mfut_device_drain(NULL, NULL), "the device");
    assert_null_named(mfut_device_limit_memory(NULL, 1), "the device");
    assert_null_named(mfut_device_empty_cache(NULL), "the device");
    assert_null_named(mfut_device_get_stats(NULL, NULL), "the device");
    assert_null_named(mfut_stream_create(NULL, &none), "the device");
    assert_null_named(mfut_stream_current(device, NULL), "the place for the stream");
    assert_null_named(mfut_stream_set_current(NULL, NULL), "the stream");
    assert_null_named(mfut_stream_future(NULL, NULL), "the stream");
    assert_null_named(mfut_stream_call(stream, NULL, NULL), "the function");
    assert_null_named(mfut_op_define("shapeless", NULL, NULL), "the shape function");
    assert_null_named(mfut_kernel_register(NULL, "cpu", NULL, NULL), "the operator's name");
}
END_TEST

START_TEST(null_arguments_of_tensors_are_named)
{
    mfut_device *device = device_named("cpu");
    mfut_stream *stream = current_stream(device);
    mfut_tensor *x = ramp(device, 0);
    mfut_tensor *out = x;
    DLManagedTensor *managed = NULL;
    mfut_future *promise = NULL;
    assert_ok(mfut_create(&promise));
    assert_null_named(mfut_tensor_to(NULL, device, &out), "the tensor");
    ck_assert_ptr_null(out);
    assert_null_named(mfut_tensor_create(NULL, FLOAT32, 0, NULL, NULL, &out), "the device");
    assert_null_named(mfut_tensor_describe(x, NULL), "the place for the description");
    assert_null_named(mfut_tensor_read(NULL, NULL), "the tensor");
    assert_null_named(mfut_tensor_use(x, NULL, NULL), "the stream");
    assert_null_named(mfut_tensor_op("relu", &x, 1, NULL), "the place for the output");
    assert_null_named(mfut_tensor_to_dlpack(NULL, stream, &managed), "the tensor");
    assert_null_named(mfut_tensor_to_dlpack(x, stream, NULL), "the place for the DLPack tensor");
    assert_null_named(mfut_tensor_from_dlpack(NULL, stream, &out), "the DLPack tensor");
    assert_null_named(mfut_tensors(NULL, NULL, NULL), "the future");
    assert_null_named(mfut_set_tensors(promise, NULL, 1), "the list of tensors");
    assert_null_named(mfut_set_tensors(promise, (mfut_tensor *[]){x, NULL}, 2), "tensor 1 of 2");
    ck_assert(!mfut_done(promise));
    mfut_release(promise);
    mfut_tensor_release(x);
}
END_TEST

START_TEST(refused_set_keeps_no_tensor_alive)
{
    mfut_device *device = device_named("cpu");
    mfut_tensor *x = ramp(device, 0);
    mfut_future *ended = NULL;
    assert_ok(mfut_create(&ended));
    assert_ok(mfut_set_result(ended, NULL, 0));
    assert_code(mfut_set_tensors(ended, &x, 1), MFUT_ERR_ALREADY_SET);
    mfut_tensor_release(x);
    assert_ok(drain(device));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, 0);
    mfut_release(ended);
}
END_TEST

START_TEST(lowering_the_memory_limit_empties_a_cache_that_is_over_it)
{
    mfut_device *device = device_named("mock");
    mfut_tensor_release(ramp(device, 0));
    assert_ok(drain(device));
    assert_ok(mfut_device_limit_memory(device, BYTES));
    size_t cached_within_limit = stats_of(device).bytes_cached;
    assert_ok(mfut_device_limit_memory(device, BYTES - 1));
    size_t cached_over_limit = stats_of(device).bytes_cached;
    assert_ok(mfut_device_limit_memory(device, MFUT_UNLIMITED));
    ck_assert_uint_eq(cached_within_limit, BYTES);
    ck_assert_uint_eq(cached_over_limit, 0);
}
END_TEST

static int fail_when_let_go(void *unused)
{
    (void)block_while_holding(unused);
    return mfut_backend_fail(MFUT_ERR_DEVICE, "the kernel failed");
}

START_TEST(quiet_request_waits_for_device_work_and_succeeds_though_that_fails)
{
    mfut_device *device = device_named("cpu");
    mfut_stream *stream = current_stream(device);
    mfut_tensor *x = ramp(device, 0);
    MPI_Request request;
    int done = 0;
    begin_holding();
    assert_ok(mfut_tensor_use(x, stream, NULL));
    assert_ok(mfut_stream_call(stream, fail_when_let_go, NULL));
    mfut_future *f = future_of(x);
    assert_ok(mfut_request(f, MFUT_REQUEST_QUIET, &request));
    let_others_run(device);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    ck_assert(!done);
    let_go();
    ck_assert_int_eq(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    assert_fails(drain(device), MFUT_ERR_DEVICE, "the kernel failed");
    mfut_release(f);
    mfut_tensor_release(x);
}
END_TEST

START_TEST(work_in_flight_keeps_its_memory_while_activation_fails)
{
    mfut_device *device = device_named("mock");
    mfut_tensor *x = ramp(device, 0);
    mfut_tensor *copy = NULL;
    assert_ok(drain(device));
    begin_holding();
    assert_ok(mock_enqueue(mfut_stream_native(current_stream(device)), block_stream));
    assert_ok(mfut_tensor_to(x, device, &copy));
    mfut_tensor_release(x);
    mfut_tensor_release(copy);
    mock.refuses_activation = true;
    for (int i = 0; i < 100; i++)
        assert_ok(mfut_progress());
    stop_refusing();
    size_t in_use = stats_of(device).bytes_in_use;
    let_go();
    (void)drain(device);
    ck_assert_uint_eq(in_use, 2 * (size_t)BYTES);
}
END_TEST

START_TEST(cache_emptied_while_activation_fails_loses_no_block)
{
    mfut_device *device = device_named("mock");
    mfut_tensor_release(ramp(device, 0));
    assert_ok(drain(device));
    mock.refuses_activation = true;
    (void)mfut_device_empty_cache(device);
    stop_refusing();
    assert_ok(mfut_finalize());
    int blocks = mock.blocks;
    assert_ok(mfut_init(NULL));
    ck_assert_int_eq(blocks, 0);
}
END_TEST

static int locate_stream(void *stream, int *index, void **device)
{
    (void)stream;
    *index = 0;
    *device = NULL;
    return 0;
}

static int attach_stream(void *device, void *stream)
{
    (void)device, (void)stream;
    return 0;
}

static void detach_stream(void *device, void *stream)
{
    (void)device, (void)stream;
}

static void close_device(void *device)
{
    (void)device;
}

/* To the backend "adopter", a stream of the mock is one of the program's own. */
static mfut_stream *adopt(mfut_stream *own)
{
    mfut_stream *adopted = NULL;
    assert_ok(mfut_stream_adopt("adopter", mfut_stream_native(own), &adopted));
    return adopted;
}

/* Waits for its last work too, without taking a failure. */
static void give_back(mfut_stream *adopted, mfut_stream *own)
{
    mfut_device *device = mfut_stream_device(adopted);
    mfut_stream_release(adopted);
    assert_ok(synchronize(own) || mfut_device_empty_cache(device));
}

START_TEST(stream_that_was_given_back_does_not_make_the_next_adopted_one_current)
{
    mfut_stream *own[] = {new_stream(device_named("mock")), new_stream(device_named("mock"))};
    mfut_device *device = device_named("adopter");
    mfut_stream *usual = current_stream(device), *adopted = adopt(own[0]);
    make_current(adopted);
    give_back(adopted, own[0]);
    adopted = adopt(own[1]);
    ck_assert_ptr_eq(current_stream(device), usual);
    make_current(adopted);
    ck_assert_ptr_eq(current_stream(device), adopted);
    give_back(adopted, own[1]);
    mfut_stream_release(own[0]);
    mfut_stream_release(own[1]);
}
END_TEST

static int fail_on_stream(void *unused)
{
    (void)unused;
    return MFUT_ERR_DEVICE;
}

START_TEST(failure_on_a_stream_that_was_given_back_fails_the_next_drain_only)
{
    mfut_stream *own = new_stream(device_named("mock"));
    mfut_device *device = device_named("adopter");
    for (int adopts_again = 0; adopts_again < 2; adopts_again++) {
        mfut_stream *adopted = adopt(own);
        assert_ok(mfut_stream_call(adopted, fail_on_stream, NULL));
        give_back(adopted, own);
        if (adopts_again) {
            adopted = adopt(own);
            assert_ok(synchronize(adopted));
            give_back(adopted, own);
        }
        assert_code(drain(device), MFUT_ERR_DEVICE);
        assert_ok(drain(device));
    }
    mfut_stream_release(own);
}
END_TEST

/* The stream that waits is on the backend's other device. One of the cpu is no obstacle. */
START_TEST(backend_whose_frees_wait_frees_nothing_while_a_stream_waits_for_the_host)
{
    mfut_device *device = device_named("synchronous:0");
    mfut_stream *other = current_stream(device_named("synchronous:1"));
    mfut_stream *on_cpu = current_stream(device_named("cpu"));
    mfut_future *promise = NULL, *later = NULL;
    mfut_tensor *t = NULL;
    assert_ok(mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){LENGTH}, NULL, &t));
    mfut_tensor_release(t);
    int blocks = mock.blocks;
    assert_ok(mfut_create(&promise) || mfut_create(&later) || mfut_stream_wait(on_cpu, later));
    if (_i)
        hold(other);
    else
        assert_ok(mfut_stream_wait(other, promise));
    assert_fails(mfut_device_empty_cache(device), MFUT_ERR_STATE, "a stream that is held");
    ck_assert_int_eq(mock.blocks, blocks);
    ck_assert_uint_eq(stats_of(device).bytes_cached, BYTES);

    let_go();
    assert_ok(mfut_set_result(promise, NULL, 0) || finish(promise) || synchronize(other));
    assert_ok(mfut_device_empty_cache(device));
    ck_assert_int_eq(mock.blocks, blocks - 1);
    assert_ok(mfut_set_result(later, NULL, 0) || finish(later) || synchronize(on_cpu));
}
END_TEST

void add_tests(TCase *tests)
{
    mfut_backend table = mock_table("mock");
    mfut_backend_register(&table);
    table.name = "adopter";
    table.stream_locate = locate_stream;
    table.stream_attach = attach_stream;
    table.stream_detach = detach_stream;
    table.close = close_device;
    mfut_backend_register(&table);
    table = mock_table("synchronous");
    table.flags = MFUT_BACKEND_FREE_WAITS;
    mfut_backend_register(&table);
    unsetenv("MFUT_MAX_INFLIGHT");

    tcase_add_checked_fixture(tests, NULL, let_go);
    tcase_add_checked_fixture(tests, NULL, stop_refusing);
    tcase_add_test(tests, listed_plugin_that_cannot_load_is_named);
    tcase_add_test(tests, library_that_is_no_plugin_is_refused);
    if (access(PLUGIN, F_OK) == 0) /* a static build has none */
        tcase_add_test(tests, plugin_may_be_loaded_twice);
    tcase_add_test(tests, mismatched_tables_are_refused);
    tcase_add_test(tests, larger_table_is_taken_only_if_the_rest_is_unused);
    tcase_add_test(tests, devices_open_once_and_on_first_use);
    tcase_add_test(tests, backend_with_no_driver_says_so);
    tcase_add_test(tests, guards_nest_and_the_library_restores_the_device);
    tcase_add_test(tests, environment_sets_the_slots);
    tcase_add_test(tests, unknown_devices_are_named);
    tcase_add_test(tests, impossible_tensors_are_refused);
    tcase_add_test(tests, operators_name_what_does_not_fit);
    tcase_add_test(tests, dlpack_import_checks_device_strides_and_offset);
    tcase_add_test(tests, tensors_and_bytes_are_different_kinds);
    tcase_add_loop_test(tests, orderings_break_without_event_waits, 0, ordering_count);
    tcase_add_test(tests, kernel_that_cannot_be_enqueued_fails_only_its_call);
    tcase_add_loop_test(tests, each_call_of_a_backend_may_fail, 0, 2);
    tcase_add_test(tests, ranks_of_a_node_take_its_devices_in_turn);
    tcase_add_test(tests, copy_whose_event_fails_keeps_its_memory);
    tcase_add_test(tests, callback_goes_over_the_limit_if_the_slots_wait_for_it);
    tcase_add_test(tests, device_that_cannot_be_activated_fails_each_call_and_then_recovers);
    tcase_add_test(tests, null_arguments_of_devices_and_streams_are_named);
    tcase_add_test(tests, null_arguments_of_tensors_are_named);
    tcase_add_test(tests, refused_set_keeps_no_tensor_alive);
    tcase_add_test(tests, lowering_the_memory_limit_empties_a_cache_that_is_over_it);
    tcase_add_test(tests, quiet_request_waits_for_device_work_and_succeeds_though_that_fails);
    tcase_add_test(tests, work_in_flight_keeps_its_memory_while_activation_fails);
    tcase_add_test(tests, cache_emptied_while_activation_fails_loses_no_block);
    tcase_add_test(tests, stream_that_was_given_back_does_not_make_the_next_adopted_one_current);
    tcase_add_test(tests, failure_on_a_stream_that_was_given_back_fails_the_next_drain_only);
    tcase_add_loop_test(
        tests, backend_whose_frees_wait_frees_nothing_while_a_stream_waits_for_the_host, 0, 2);
}
