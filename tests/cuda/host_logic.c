/* The CUDA backend's host logic, against the stand-in driver. Each test has a new context of the
 * program's own, so that it sees the backend start in one, and may break it. */
#include "../device/fixtures.h"
#include "stand_in.h"

const struct plan plan = {
    .name = "host_logic", .ranks = "1", .levels = "multiple", .own_init = true};

enum { GPU = 2 };

static CUcontext context;
static CUstream native;
static mfut_stream *stream; /* `native`, once adopted */
static mfut_device *device; /* of that stream */
static bool is_running;

#define assert_cuda(call) ck_assert_int_eq(call, CUDA_SUCCESS)

static CUcontext current_context(void)
{
    CUcontext current = NULL;
    assert_cuda(cuCtxGetCurrent(&current));
    return current;
}

static void pop_context(void)
{
    CUcontext popped = NULL;
    assert_cuda(cuCtxPopCurrent(&popped));
}

/* The tests leave no context current, so that the backend cannot lean on theirs. */
#define IN_CONTEXT(owner, call)                                                                    \
    do {                                                                                           \
        assert_cuda(cuCtxPushCurrent(owner));                                                      \
        assert_cuda(call);                                                                         \
        pop_context();                                                                             \
    } while (0)

static CUstream native_stream(CUcontext owner, unsigned flags)
{
    CUstream made = NULL;
    IN_CONTEXT(owner, cuStreamCreate(&made, flags));
    return made;
}

static mfut_stream *adopted(CUstream handle)
{
    mfut_stream *made = NULL;
    assert_ok(mfut_stream_adopt("cuda", handle, &made));
    return made;
}

static void adopt(void)
{
    stream = adopted(native);
    device = mfut_stream_device(stream);
}

static CUevent recorded_event(CUstream on)
{
    CUevent event = NULL;
    IN_CONTEXT(context, cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    IN_CONTEXT(context, cuEventRecord(event, on));
    return event;
}

/* Gives the promise that lets the stream go on. */
static mfut_future *hold_for_promise(mfut_stream *held)
{
    mfut_future *promise = NULL;
    assert_ok(mfut_create(&promise));
    assert_ok(mfut_stream_wait(held, promise));
    return promise;
}

static void keep(mfut_future *promise)
{
    assert_ok(mfut_set_result(promise, NULL, 0));
    mfut_release(promise);
}

static void stop(void)
{
    mfut_stream_release(stream);
    stream = NULL;
    if (is_running)
        mfut_finalize();
    is_running = false;
}

static void set_up(void)
{
    assert_ok(mfut_init(NULL));
    is_running = true;
    context = stand_in_create_context(GPU);
    native = native_stream(context, CU_STREAM_NON_BLOCKING);
}

static void tear_down(void)
{
    let_go();
    stand_in_fail(NULL, 0, CUDA_SUCCESS);
    stand_in_pause(false);
    stand_in_share_queue(false);
    stop();
    ck_assert_ptr_null(current_context());
    assert_cuda(cuCtxDestroy(context));
}

/* Kernels and events */

START_TEST(kernels_that_cannot_be_loaded_fail_only_the_operators)
{
    stand_in_fail(_i ? "cuModuleGetFunction" : "cuModuleLoadData", _i,
                  CUDA_ERROR_NO_BINARY_FOR_GPU);
    adopt();
    mfut_tensor *x = ramp(device, 1);
    mfut_tensor *y = NULL;
    assert_fails(mfut_tensor_op("relu", &x, 1, &y), MFUT_ERR_DEVICE, "could not be loaded");
    assert_contains(mfut_last_error(), "no code suits this GPU");
    ck_assert(holds_ramp(x, 1, 1));
    mfut_tensor_release(x);
    stop();
    ck_assert_int_eq(stand_in_objects(context), 1);
}
END_TEST

START_TEST(first_operator_loads_nothing_behind_a_held_stream)
{
    adopt();
    mfut_tensor *x = ramp(device, 1);
    long loads = stand_in_calls("cuModuleLoadData") + stand_in_calls("cuModuleGetFunction");
    mfut_future *promise = hold_for_promise(stream);
    mfut_tensor *sum = apply("add", x, x);
    keep(promise);
    ck_assert(holds_ramp(sum, 2, 2));
    ck_assert_int_eq(stand_in_calls("cuModuleLoadData") + stand_in_calls("cuModuleGetFunction"),
                     loads);
    mfut_tensor_release(x);
    mfut_tensor_release(sum);
}
END_TEST

START_TEST(events_are_reused)
{
    adopt();
    long created = stand_in_calls("cuEventCreate");
    for (int i = 0; i < 50; i++)
        assert_ok(synchronize(stream));
    ck_assert_int_le(stand_in_calls("cuEventCreate") - created, 4);
}
END_TEST

/* The other stream's wait is stuck behind its gate while the awaited event is recorded again,
 * behind a gate that opens last. */
START_TEST(reusing_an_event_does_not_move_a_wait_for_it)
{
    adopt();
    mfut_stream *other = new_stream(device);
    mfut_future *read = NULL;
    stand_in_pause(true);
    mfut_tensor *x = ramp(device, 1);
    mfut_future *first = hold_for_promise(other);
    assert_ok(mfut_tensor_use_readonly(x, other, NULL));
    assert_ok(mfut_stream_future(other, &read));
    stand_in_pause(false);
    assert_ok(synchronize(current_stream(device)));
    mfut_tensor_release(x);

    mfut_future *last = hold_for_promise(stream);
    for (int i = 0; i < 8; i++)
        assert_ok(mfut_stream_future(stream, NULL));
    keep(first);
    assert_ok(finish(read));
    keep(last);
    mfut_stream_release(other);
}
END_TEST

/* Adopting */

START_TEST(stream_of_the_primary_context_is_on_the_usual_device)
{
    CUdevice gpu = 0;
    CUcontext primary = NULL;
    assert_cuda(cuDeviceGet(&gpu, 1));
    assert_cuda(cuDevicePrimaryCtxRetain(&primary, gpu));
    native = native_stream(primary, CU_STREAM_DEFAULT);
    adopt();
    ck_assert_ptr_eq(device, device_named("cuda:1"));
    ck_assert_ptr_eq(mfut_stream_native(stream), native);
    assert_cuda(cuDevicePrimaryCtxRelease(gpu));
    keep(hold_for_promise(stream));
    assert_ok(synchronize(stream));

    mfut_stream *own = adopted(native_stream(stand_in_create_context(1), CU_STREAM_DEFAULT));
    ck_assert_ptr_ne(mfut_stream_device(own), device);
    mfut_stream_release(own);
}
END_TEST

START_TEST(own_context_has_one_device_and_keeps_only_its_own_objects)
{
    long retains = stand_in_calls("cuDevicePrimaryCtxRetain");
    adopt();
    mfut_stream *second = adopted(native_stream(context, CU_STREAM_DEFAULT));
    ck_assert_ptr_eq(mfut_stream_device(second), device);
    assert_contains(mfut_device_name(device), "cuda:2");
    ck_assert_int_eq(stand_in_calls("cuDevicePrimaryCtxRetain"), retains);
    mfut_tensor *x = ramp(device, 1);
    mfut_tensor *sum = apply("add", x, x);
    ck_assert(holds_ramp(sum, 2, 2));
    mfut_tensor_release(x);
    mfut_tensor_release(sum);
    mfut_stream_release(second);
    stop();
    ck_assert_int_eq(stand_in_objects(context), 2);
}
END_TEST

START_TEST(context_of_the_program_stays_current)
{
    CUcontext other = stand_in_create_context(0);
    assert_cuda(cuCtxPushCurrent(other));
    adopt();
    mfut_tensor_release(ramp(device, 1));
    assert_ok(drain(device));
    stop();
    ck_assert_ptr_eq(current_context(), other);
    ck_assert_int_eq(stand_in_objects(other), 0);
    pop_context();
}
END_TEST

START_TEST(released_stream_may_be_destroyed_while_it_is_held)
{
    adopt();
    mfut_future *promise = hold_for_promise(stream);
    mfut_stream_release(stream);
    stream = NULL;
    IN_CONTEXT(context, cuStreamDestroy(native));
    keep(promise);
    assert_ok(drain(device));
    stop();
    ck_assert_int_eq(stand_in_objects(context), 0);
}
END_TEST

START_TEST(streams_that_cannot_serve_are_refused)
{
    assert_fails(mfut_stream_adopt("cuda", CU_STREAM_PER_THREAD, &stream), MFUT_ERR_ARG,
                 "another stream on each thread");
    assert_fails(mfut_stream_adopt("cuda", CU_STREAM_LEGACY, &stream), MFUT_ERR_ARG, "no context");
    IN_CONTEXT(context, cuStreamBeginCapture(native, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_fails(mfut_stream_adopt("cuda", native, &stream), MFUT_ERR_ARG, "capturing");
    stop();
    ck_assert_int_eq(stand_in_objects(context), 1);
}
END_TEST

START_TEST(legacy_stream_is_adopted_but_not_held)
{
    native = _i ? CU_STREAM_LEGACY : NULL;
    assert_cuda(cuCtxPushCurrent(context));
    adopt();
    pop_context();
    mfut_future *promise = NULL;
    assert_ok(mfut_create(&promise));
    assert_fails(mfut_stream_wait(stream, promise), MFUT_ERR_DEVICE, "legacy default stream");
    keep(promise);
    assert_ok(synchronize(stream));
}
END_TEST

START_TEST(future_of_an_event_ends_with_it_and_leaves_it_to_the_program)
{
    mfut_future *f = NULL;
    stand_in_pause(true);
    CUevent event = recorded_event(native);
    assert_ok(mfut_from_event("cuda", event, &f));
    mfut_progress();
    ck_assert(!mfut_done(f));
    if (_i)
        stand_in_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS);
    stand_in_pause(false);
    assert_code(finish(f), _i ? MFUT_ERR_DEVICE : 0);
    ck_assert_int_eq(stand_in_objects(context), 2);

    stand_in_fail("cuEventQuery", 0, CUDA_ERROR_CAPTURED_EVENT);
    assert_fails(mfut_from_event("cuda", event, &f), MFUT_ERR_ARG, "cannot be queried");
}
END_TEST

static int borrow(CUdeviceptr address)
{
    static int64_t shape[] = {LENGTH};
    static DLManagedTensor managed;
    managed.dl_tensor = (DLTensor){.data = (void *)(uintptr_t)address,
                                   .device = {kDLCUDA, GPU},
                                   .ndim = 1,
                                   .dtype = FLOAT32,
                                   .shape = shape};
    mfut_tensor *t = NULL;
    int code = mfut_tensor_from_dlpack(&managed, stream, &t);
    mfut_tensor_release(t);
    return code;
}

START_TEST(memory_that_the_context_cannot_use_is_refused)
{
    adopt();
    float on_host[LENGTH];
    CUdeviceptr own = 0;
    CUdeviceptr foreign = 0;
    CUcontext other = stand_in_create_context(GPU);
    IN_CONTEXT(context, cuMemAlloc(&own, BYTES + sizeof(float)));
    IN_CONTEXT(other, cuMemAlloc(&foreign, BYTES));
    assert_fails(borrow((uintptr_t)on_host), MFUT_ERR_ARG, "can reach");
    assert_fails(borrow(foreign), MFUT_ERR_ARG, "can reach");
    assert_fails(borrow(own + 2 * sizeof(float)), MFUT_ERR_ARG, "ends after 1020");
    stand_in_fail("cuPointerGetAttribute", 0, CUDA_ERROR_UNKNOWN);
    assert_fails(borrow(own), MFUT_ERR_DEVICE, "cuPointerGetAttribute");
    assert_ok(borrow(own + sizeof(float)));
}
END_TEST

/* Holding */

START_TEST(held_stream_holds_back_only_its_own_work)
{
    adopt();
    mfut_future *promise = hold_for_promise(stream);
    CUevent behind = recorded_event(native);
    let_others_run(device);
    ck_assert_int_eq(cuEventQuery(behind), CUDA_ERROR_NOT_READY);
    keep(promise);
    assert_ok(synchronize(stream));
    assert_cuda(cuEventQuery(behind));
}
END_TEST

START_TEST(more_gates_are_closed_than_one_page_has)
{
    enum { HOLDS = 1100 };
    adopt();
    mfut_stream *other = new_stream(device);
    mfut_future *promise = NULL;
    stand_in_pause(true);
    assert_ok(mfut_create(&promise));
    for (int i = 0; i < HOLDS; i++)
        assert_ok(mfut_stream_wait(other, promise));
    mfut_future *last = hold_for_promise(stream);
    CUevent behind = recorded_event(native);
    keep(promise);
    stand_in_pause(false);
    assert_ok(synchronize(other));
    ck_assert_int_eq(cuEventQuery(behind), CUDA_ERROR_NOT_READY);
    keep(last);
    mfut_stream_release(other);
}
END_TEST

START_TEST(gate_is_used_again_before_its_last_stream_has_passed_it)
{
    adopt();
    mfut_stream *other = new_stream(device);
    stand_in_pause(true);
    keep(hold_for_promise(other));
    mfut_future *promise = hold_for_promise(stream);
    CUevent behind = recorded_event(native);
    stand_in_pause(false);
    assert_ok(synchronize(other));
    ck_assert_int_eq(cuEventQuery(behind), CUDA_ERROR_NOT_READY);
    keep(promise);
    mfut_stream_release(other);
}
END_TEST

/* The hold is a future's, and in the second turn a host function's. */
START_TEST(nothing_is_freed_while_a_stream_is_held)
{
    adopt();
    mfut_tensor_release(ramp(device, 1));
    assert_ok(drain(device));
    long frees = stand_in_calls("cuMemFree") + stand_in_calls("cuMemFreeHost");
    mfut_future *promise = _i ? NULL : hold_for_promise(stream);
    if (_i)
        hold(stream);
    assert_code(mfut_device_empty_cache(device), MFUT_ERR_STATE);
    let_others_run(device);
    ck_assert_int_eq(stand_in_calls("cuMemFree") + stand_in_calls("cuMemFreeHost"), frees);
    if (promise)
        keep(promise);
    let_go();
    assert_ok(drain(device));
    assert_ok(mfut_device_empty_cache(device));
    ck_assert_int_eq(stand_in_calls("cuMemFree") + stand_in_calls("cuMemFreeHost"), frees + 2);
}
END_TEST

static int let_go_in_progress(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    let_go();
    return 0;
}

/* The cached block is of another size, so it has to be freed first. */
START_TEST(allocation_at_the_limit_waits_until_the_cache_may_be_freed)
{
    adopt();
    mfut_tensor *large = NULL;
    assert_ok(mfut_device_limit_memory(device, 2 * (size_t)BYTES));
    mfut_tensor_release(ramp(device, 1));
    assert_ok(drain(device));
    long frees = stand_in_calls("cuMemFree");
    hold(stream);
    assert_ok(mfut_from_poll(let_go_in_progress, NULL, NULL));
    assert_ok(
        mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){2 * (int64_t)LENGTH}, NULL, &large));
    ck_assert_int_eq(stand_in_calls("cuMemFree"), frees + 1);
    mfut_tensor_release(large);
    assert_ok(mfut_device_limit_memory(device, MFUT_UNLIMITED));
}
END_TEST

/* A halo exchange. The receive is posted first, but its user comes after the send. */
START_TEST(exchange_that_keeps_the_rule_ends_on_one_hardware_queue)
{
    stand_in_share_queue(true);
    adopt();
    mfut_tensor *edge = ramp(device, 1);
    mfut_tensor *halo = ramp(device, 0);
    mfut_future *sent = NULL;
    mfut_future *received = NULL;
    assert_ok(mfut_tensor_irecv(halo, 0, 0, MPI_COMM_SELF, &received));
    mfut_tensor *packed = apply("add", edge, edge);
    assert_ok(mfut_tensor_isend(packed, 0, 0, MPI_COMM_SELF, &sent));
    assert_ok(mfut_stream_wait(stream, sent));
    mfut_tensor *sum = apply("add", halo, edge);
    ck_assert(holds_ramp(sum, 3, 3));
    assert_ok(finish(sent));
    assert_ok(finish(received));
    mfut_tensor *tensors[] = {edge, halo, packed, sum};
    for (size_t i = 0; i < 4; i++)
        mfut_tensor_release(tensors[i]);
}
END_TEST

static int pass_on(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_from(result, parent);
}

/* A future that depends on f from as far away as docs/cuda.md allows. */
static mfut_future *far_behind(mfut_future *f)
{
    enum { STEPS = 12, COLLECTIONS = 4 };
    mfut_retain(f);
    for (int i = 0; i < STEPS; i++)
        assert_ok(mfut_chain(&f, pass_on, NULL));
    for (int i = 0; i < COLLECTIONS; i++) {
        mfut_future *inner = f;
        assert_ok(mfut_collect_all(&inner, 1, &f));
        mfut_release(inner);
    }
    return f;
}

/* The stream waits for the receive's future, for a collection that has it, or for a future far
 * behind it. Another receive, which nothing waits for, must not hold the queue. */
START_TEST(wait_for_a_receive_ends_on_one_hardware_queue)
{
    stand_in_share_queue(true);
    adopt();
    mfut_tensor *edge = ramp(device, 1);
    mfut_tensor *halos[] = {ramp(device, 0), ramp(device, 0)};
    mfut_future *messages[2];
    mfut_future *unmatched = NULL;
    mfut_future *awaited = NULL;
    assert_ok(mfut_tensor_irecv(halos[1], 0, 1, MPI_COMM_SELF, &unmatched));
    assert_ok(mfut_tensor_isend(edge, 0, 0, MPI_COMM_SELF, &messages[0]));
    assert_ok(mfut_tensor_irecv(halos[0], 0, 0, MPI_COMM_SELF, &messages[1]));
    if (_i == 1)
        assert_ok(mfut_collect_all(messages, 2, &awaited));
    if (_i == 2)
        awaited = far_behind(messages[1]);
    assert_ok(mfut_stream_wait(stream, _i ? awaited : messages[1]));
    mfut_release(awaited);
    mfut_future *passed = NULL;
    assert_ok(mfut_stream_future(stream, &passed));
    assert_ok(mfut_wait_for(passed, 20));
    assert_ok(finish(passed) || finish(messages[0]) || finish(messages[1]));
    ck_assert(holds_ramp(halos[0], 1, 1));
    assert_ok(mfut_cancel(unmatched));
    assert_code(finish(unmatched), MFUT_ERR_CANCELLED);
    ck_assert(holds_ramp(halos[1], 0, 1));
    mfut_tensor_release(edge);
    mfut_tensor_release(halos[0]);
    mfut_tensor_release(halos[1]);
}
END_TEST

START_TEST(driver_without_stream_memory_operations_refuses_only_holds)
{
    adopt();
    mfut_future *promise = NULL;
    assert_ok(mfut_create(&promise));
    stand_in_fail("cuStreamWaitValue32", 0, CUDA_ERROR_NOT_SUPPORTED);
    assert_fails(mfut_stream_wait(stream, promise), MFUT_ERR_DEVICE, "cannot hold a stream");
    assert_ok(synchronize(stream));
    keep(promise);
}
END_TEST

/* Errors */

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

/* Uses each function of the driver that may fail, and stops at the first failure. */
static int run_program(void)
{
    static const float values[LENGTH];
    mfut_tensor *tensors[3] = {NULL};
    mfut_future *read = NULL;
    int code = mfut_stream_adopt("cuda", native, &stream);
    device = mfut_stream_device(stream);
    stand_in_pause(true); /* so that one stream has to wait for the other */
    if (!code)
        code = mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){LENGTH}, values, &tensors[0]);
    if (!code)
        code = mfut_tensor_use_readonly(tensors[0], stream, NULL);
    stand_in_pause(false);
    if (!code)
        code = mfut_stream_call(stream, do_nothing, NULL);
    if (!code)
        code = mfut_tensor_op("relu", tensors, 1, &tensors[1]);
    if (!code)
        code = mfut_tensor_to(tensors[1], device, &tensors[2]);
    if (!code)
        code = mfut_tensor_read(tensors[2], &read);
    if (!code)
        code = finish(read);
    for (size_t i = 0; i < 3; i++)
        mfut_tensor_release(tensors[i]);
    return code;
}

static const char *const fallible[] = {
    "cuCtxPushCurrent",           "cuCtxGetDevice",      "cuDeviceGet",
    "cuDevicePrimaryCtxGetState", "cuMemHostAlloc",      "cuMemHostGetDevicePointer",
    "cuStreamIsCapturing",        "cuStreamCreate",      "cuMemAlloc",
    "cuMemcpyHtoDAsync",          "cuEventCreate",       "cuEventRecord",
    "cuStreamWaitEvent",          "cuStreamWaitValue32", "cuLaunchKernel",
    "cuMemcpyDtoDAsync",          "cuMemcpyDtoHAsync"};

START_TEST(failed_call_is_named_and_leaves_nothing_behind)
{
    stand_in_fail(fallible[_i], 0, CUDA_ERROR_UNKNOWN);
    assert_fails(run_program(), MFUT_ERR_DEVICE, fallible[_i]);
    mfut_stream_release(stream);
    assert_ok(run_program());
    stop();
    ck_assert_int_eq(stand_in_objects(context), 1);
}
END_TEST

START_TEST(device_that_fails_to_start_releases_its_context_and_can_start_later)
{
    CUdevice gpu = 0;
    unsigned flags = 0;
    int active = 1;
    stand_in_fail("cuMemHostAlloc", 0, CUDA_ERROR_OUT_OF_MEMORY);
    assert_fails(mfut_device_get("cuda", &device), MFUT_ERR_NOMEM, "no memory is left");
    assert_cuda(cuDeviceGet(&gpu, 0));
    assert_cuda(cuDevicePrimaryCtxGetState(gpu, &flags, &active));
    ck_assert(!active);
    assert_ok(drain(device_named("cuda")));
}
END_TEST

START_TEST(sticky_error_fails_all_work_of_its_context_and_finalize_returns)
{
    adopt();
    mfut_tensor *x = ramp(device, 1);
    mfut_future *read = NULL;
    mfut_future *promise = hold_for_promise(current_stream(device));
    assert_ok(mfut_tensor_read(x, &read));
    stand_in_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS);
    keep(promise);
    assert_fails(finish(read), MFUT_ERR_DEVICE, "a kernel used a bad address");
    assert_fails(synchronize(stream), MFUT_ERR_DEVICE, "a kernel used a bad address");
    mfut_tensor_release(x);

    x = ramp(device_named("cuda:1"), 1);
    ck_assert(holds_ramp(x, 1, 1));
    mfut_tensor_release(x);
}
END_TEST

void add_tests(TCase *tests)
{
    cuInit(0);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, kernels_that_cannot_be_loaded_fail_only_the_operators, 0, 2);
    tcase_add_test(tests, first_operator_loads_nothing_behind_a_held_stream);
    tcase_add_test(tests, events_are_reused);
    tcase_add_test(tests, reusing_an_event_does_not_move_a_wait_for_it);
    tcase_add_test(tests, stream_of_the_primary_context_is_on_the_usual_device);
    tcase_add_test(tests, own_context_has_one_device_and_keeps_only_its_own_objects);
    tcase_add_test(tests, context_of_the_program_stays_current);
    tcase_add_test(tests, released_stream_may_be_destroyed_while_it_is_held);
    tcase_add_test(tests, streams_that_cannot_serve_are_refused);
    tcase_add_loop_test(tests, legacy_stream_is_adopted_but_not_held, 0, 2);
    tcase_add_loop_test(tests, future_of_an_event_ends_with_it_and_leaves_it_to_the_program, 0, 2);
    tcase_add_test(tests, memory_that_the_context_cannot_use_is_refused);
    tcase_add_test(tests, held_stream_holds_back_only_its_own_work);
    tcase_add_test(tests, more_gates_are_closed_than_one_page_has);
    tcase_add_test(tests, gate_is_used_again_before_its_last_stream_has_passed_it);
    tcase_add_loop_test(tests, nothing_is_freed_while_a_stream_is_held, 0, 2);
    tcase_add_test(tests, allocation_at_the_limit_waits_until_the_cache_may_be_freed);
    tcase_add_test(tests, exchange_that_keeps_the_rule_ends_on_one_hardware_queue);
    tcase_add_loop_test(tests, wait_for_a_receive_ends_on_one_hardware_queue, 0, 3);
    tcase_add_test(tests, driver_without_stream_memory_operations_refuses_only_holds);
    tcase_add_loop_test(tests, failed_call_is_named_and_leaves_nothing_behind, 0,
                        sizeof fallible / sizeof *fallible);
    tcase_add_test(tests, device_that_fails_to_start_releases_its_context_and_can_start_later);
    tcase_add_test(tests, sticky_error_fails_all_work_of_its_context_and_finalize_returns);
}
