/* The program's own OpenCL contexts, queues, events and buffers, and commands of its that fail. */
#include "../device/fixtures.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <sched.h>

const struct plan plan = {.name = "own_objects", .ranks = "1", .levels = THREADED_LEVELS};

/* PoCL locks two of its events in one order when it enqueues a command, and in the other when a
 * command fails. Only this suite makes commands fail. ThreadSanitizer calls this. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "deadlock:libpocl.so\n";
}

static cl_device_id id;
static cl_context context;
static cl_command_queue queue;

static cl_command_queue new_queue(cl_context owner, cl_command_queue_properties properties)
{
    cl_int error = CL_SUCCESS;
    cl_command_queue made = clCreateCommandQueue(owner, id, properties, &error);
    assert_ok(error);
    return made;
}

static cl_context context_of(mfut_stream *stream)
{
    cl_context found = NULL;
    assert_ok(clGetCommandQueueInfo(mfut_stream_native(stream), CL_QUEUE_CONTEXT,
                                    sizeof(cl_context), &found, NULL));
    return found;
}

static mfut_stream *adopt(cl_command_queue native)
{
    mfut_stream *stream = NULL;
    assert_ok(mfut_stream_adopt("opencl", native, &stream));
    return stream;
}

static cl_mem buffer_of_ramp(size_t size)
{
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = (float)i;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, values, NULL);
    ck_assert_ptr_nonnull(buffer);
    return buffer;
}

static DLManagedTensor describe(cl_mem buffer)
{
    static int64_t shape[] = {LENGTH};
    return (DLManagedTensor){
        .dl_tensor = {buffer, {kDLOpenCL, 0}, .ndim = 1, .dtype = FLOAT32, .shape = shape}};
}

static cl_uint references_to_queue(void)
{
    cl_uint count = 0;
    assert_ok(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static cl_uint references_to_context(void)
{
    cl_uint count = 0;
    assert_ok(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static cl_uint references_to_event(cl_event event)
{
    cl_uint count = 0;
    assert_ok(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

/* The driver's threads give up their own references some time after a command has finished. A
 * reference that is never given up makes the launch time out. */
#define wait_until(condition)                                                                      \
    while (!(condition))                                                                           \
    (void)mfut_progress(), sched_yield()

static void restart(void)
{
    assert_ok(mfut_finalize());
    assert_ok(mfut_init(NULL));
}

/* A command of the program's own, which writes zeros once its trigger is set, or fails with it. */
struct command {
    cl_event trigger, event;
};

static struct command enqueue_zeros(mfut_stream *stream, mfut_tensor *t)
{
    DLTensor view;
    struct command command = {.trigger = clCreateUserEvent(context_of(stream), NULL)};
    assert_ok(mfut_tensor_use(t, stream, &view));
    assert_ok(clEnqueueFillBuffer(mfut_stream_native(stream), view.data, &(float){0}, sizeof(float),
                                  0, BYTES, 1, &command.trigger, &command.event));
    return command;
}

static void trigger(struct command command, cl_int status)
{
    assert_ok(clSetUserEventStatus(command.trigger, status));
}

static void forget(struct command command)
{
    clReleaseEvent(command.trigger);
    clReleaseEvent(command.event);
}

static mfut_future *start_read(mfut_tensor *t, mfut_stream *stream)
{
    mfut_stream *previous = NULL;
    mfut_future *read = NULL;
    assert_ok(mfut_stream_set_current(stream, &previous));
    assert_ok(mfut_tensor_read(t, &read));
    make_current(previous);
    return read;
}

static mfut_tensor *finished_ramp(mfut_device *device)
{
    mfut_tensor *t = ramp(device, 1);
    assert_ok(drain(device));
    return t;
}

static void assert_usable(mfut_stream *stream)
{
    mfut_tensor *t = ramp(mfut_stream_device(stream), 5);
    ck_assert(gives_ramp(start_read(t, stream), 5, 1));
    assert_ok(synchronize(stream));
    mfut_tensor_release(t);
}

/* Queues */

START_TEST(queue_that_is_null_or_out_of_order_is_refused)
{
    mfut_stream *stream = NULL;
    cl_command_queue unordered = new_queue(context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_uint before = references_to_context();
    assert_code(mfut_stream_adopt("opencl", NULL, &stream), MFUT_ERR_ARG);
    assert_fails(mfut_stream_adopt("opencl", unordered, &stream), MFUT_ERR_ARG, "out of order");
    ck_assert_ptr_null(stream);
    ck_assert_uint_eq(references_to_context(), before);
    clReleaseCommandQueue(unordered);
}
END_TEST

START_TEST(each_context_has_one_device)
{
    mfut_device *usual = device_named("opencl");
    cl_command_queue natives[] = {queue, new_queue(context, 0),
                                  new_queue(context_of(current_stream(usual)), 0)};
    mfut_stream *streams[] = {adopt(natives[0]), adopt(natives[1]), adopt(natives[2])};
    mfut_stream *further = new_stream(mfut_stream_device(streams[0]));
    ck_assert_ptr_ne(mfut_stream_device(streams[0]), usual);
    ck_assert_ptr_eq(mfut_stream_device(streams[1]), mfut_stream_device(streams[0]));
    ck_assert_ptr_eq(mfut_stream_device(streams[2]), usual);
    ck_assert_ptr_eq(context_of(further), context);
    for (int i = 0; i < 3; i++) {
        ck_assert_ptr_eq(mfut_stream_native(streams[i]), natives[i]);
        assert_usable(streams[i]);
        mfut_stream_release(streams[i]);
    }
    mfut_stream_release(further);
    clReleaseCommandQueue(natives[1]);
    clReleaseCommandQueue(natives[2]);
}
END_TEST

START_TEST(queue_is_kept_until_its_last_release)
{
    mfut_stream *stream = adopt(queue);
    ck_assert_uint_eq(references_to_queue(), 2);
    ck_assert_ptr_eq(adopt(queue), stream);
    ck_assert_uint_eq(references_to_queue(), 2);
    mfut_stream_release(stream);
    assert_usable(stream);
    /* On PoCL a buffer keeps the queue that used it last. */
    assert_ok(mfut_device_empty_cache(mfut_stream_device(stream)));
    mfut_stream_release(stream);
    wait_until(references_to_queue() == 1);
}
END_TEST

START_TEST(queue_may_be_released_while_its_work_goes_on)
{
    cl_command_queue native = new_queue(context, 0);
    mfut_stream *stream = adopt(native);
    mfut_tensor *t = finished_ramp(mfut_stream_device(stream));
    struct command zeros = enqueue_zeros(stream, t);
    mfut_future *read = start_read(t, stream);
    mfut_stream_release(stream);
    clReleaseCommandQueue(native);
    trigger(zeros, CL_COMPLETE);
    ck_assert(gives_ramp(read, 0, 0));
    forget(zeros);
    mfut_tensor_release(t);
}
END_TEST

START_TEST(finalize_lets_go_of_queue_and_context)
{
    cl_uint before = references_to_context();
    for (int round = 0; round < 2; round++) {
        mfut_tensor *x = ramp(mfut_stream_device(adopt(queue)), 1);
        mfut_tensor *sum = apply("add", x, x);
        ck_assert(holds_ramp(sum, 2, 2));
        mfut_tensor_release(x);
        mfut_tensor_release(sum);
        restart();
        wait_until(references_to_queue() == 1 && references_to_context() == before);
    }
}
END_TEST

/* Buffers */

START_TEST(buffer_becomes_a_tensor_on_a_queue_of_its_context)
{
    mfut_stream *stream = adopt(queue);
    cl_mem buffer = buffer_of_ramp(BYTES);
    DLManagedTensor managed = describe(buffer);
    mfut_tensor *t = NULL;
    assert_fails(mfut_tensor_from_dlpack(&managed, current_stream(device_named("opencl")), &t),
                 MFUT_ERR_ARG, "another context");
    assert_ok(mfut_tensor_from_dlpack(&managed, stream, &t));
    ck_assert(holds_ramp(t, 0, 1));
    mfut_tensor_release(t);
    restart();
    clReleaseMemObject(buffer);
}
END_TEST

START_TEST(buffer_that_is_too_small_is_refused)
{
    mfut_stream *stream = adopt(queue);
    cl_mem buffer = buffer_of_ramp(BYTES - 1);
    DLManagedTensor managed = describe(buffer);
    mfut_tensor *t = NULL;
    assert_fails(mfut_tensor_from_dlpack(&managed, stream, &t), MFUT_ERR_ARG, "1023 bytes");
    mfut_stream_release(stream);
    clReleaseMemObject(buffer);
}
END_TEST

/* Events */

START_TEST(future_ends_as_its_event_does_and_gives_it_back)
{
    bool fails = _i & 1;
    bool has_ended = _i & 2;
    cl_event event = clCreateUserEvent(context, NULL);
    mfut_future *f = NULL;
    if (has_ended)
        assert_ok(clSetUserEventStatus(event, fails ? -5 : CL_COMPLETE));
    assert_ok(mfut_from_event("opencl", event, &f));
    if (!has_ended) {
        mfut_progress();
        ck_assert(!mfut_done(f));
        ck_assert_uint_eq(references_to_event(event), 2);
        assert_ok(clSetUserEventStatus(event, fails ? -5 : CL_COMPLETE));
    }
    assert_code(finish(f), fails ? MFUT_ERR_DEVICE : 0);
    if (fails)
        assert_contains(mfut_last_error(), "status -5");
    ck_assert_uint_eq(references_to_event(event), 1);
    clReleaseEvent(event);
}
END_TEST

START_TEST(event_of_a_command_may_be_released_at_once)
{
    struct command marker = {.trigger = clCreateUserEvent(context, NULL)};
    mfut_future *f = NULL;
    assert_ok(clEnqueueMarkerWithWaitList(queue, 1, &marker.trigger, &marker.event));
    assert_ok(mfut_from_event("opencl", marker.event, &f));
    clReleaseEvent(marker.event);
    trigger(marker, CL_COMPLETE);
    assert_ok(finish(f));
    clReleaseEvent(marker.trigger);
    wait_until(references_to_queue() == 1);
}
END_TEST

/* Failures */

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

START_TEST(failed_command_fails_the_reads_behind_it_and_the_stream)
{
    mfut_stream *stream = adopt(queue);
    mfut_stream *other = new_stream(mfut_stream_device(stream));
    mfut_tensor *t = finished_ramp(mfut_stream_device(stream));
    mfut_future *futures[4];
    struct command zeros = enqueue_zeros(stream, t);
    futures[0] = start_read(t, stream);
    futures[1] = start_read(t, other);
    assert_ok(mfut_stream_call(stream, do_nothing, NULL));
    assert_ok(mfut_stream_future(stream, &futures[2]));
    trigger(zeros, -5);
    futures[3] = start_read(t, other); /* before the library has seen the failure */
    for (int i = 0; i < 4; i++)
        assert_fails(finish(futures[i]), MFUT_ERR_DEVICE, "OpenCL status");
    assert_code(synchronize(other), MFUT_ERR_DEVICE);
    assert_usable(stream);
    assert_usable(other);
    forget(zeros);
    mfut_tensor_release(t);
    mfut_stream_release(other);
    restart();
    wait_until(references_to_queue() == 1);
}
END_TEST

/* The wait is terminated, and PoCL has forgotten that when the stream's future is made. */
START_TEST(failed_command_fails_a_stream_that_waited_for_it)
{
    mfut_stream *stream = adopt(queue);
    mfut_stream *other = new_stream(mfut_stream_device(stream));
    mfut_tensor *t = finished_ramp(mfut_stream_device(stream));
    struct command zeros = enqueue_zeros(stream, t);
    assert_ok(mfut_tensor_use_readonly(t, other, NULL));
    trigger(zeros, -5);
    assert_code(synchronize(other), MFUT_ERR_DEVICE);
    assert_code(synchronize(stream), MFUT_ERR_DEVICE);
    forget(zeros);
    mfut_tensor_release(t);
    mfut_stream_release(other);
}
END_TEST

/* With nothing behind the command, PoCL shows its failure only in its own event. */
START_TEST(command_that_has_failed_already_is_reported_through_its_event)
{
    mfut_stream *stream = adopt(queue);
    mfut_tensor *t = finished_ramp(mfut_stream_device(stream));
    mfut_future *f = NULL;
    struct command zeros = enqueue_zeros(stream, t);
    trigger(zeros, -5);
    assert_ok(mfut_from_event("opencl", zeros.event, &f));
    assert_ok(mfut_stream_wait(stream, f));
    mfut_release(f);
    assert_fails(finish(start_read(t, stream)), MFUT_ERR_DEVICE, "OpenCL status");
    assert_code(synchronize(stream), MFUT_ERR_DEVICE);
    assert_usable(stream);
    forget(zeros);
    mfut_tensor_release(t);
}
END_TEST

/* The same with no help from the program, on its own queue and on the library's, and with good
 * commands after the failure. */
START_TEST(command_that_has_failed_already_fails_later_reads_and_the_stream)
{
    mfut_stream *stream = _i ? adopt(queue) : new_stream(device_named("opencl"));
    mfut_tensor *t = finished_ramp(mfut_stream_device(stream));
    cl_mem scratch = clCreateBuffer(context_of(stream), CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    struct command zeros = enqueue_zeros(stream, t);
    trigger(zeros, -5);
    forget(zeros);
    for (int i = 0; i < 3; i++)
        assert_ok(clEnqueueFillBuffer(mfut_stream_native(stream), scratch, &(float){1},
                                      sizeof(float), 0, BYTES, 0, NULL, NULL));
    assert_ok(clFinish(mfut_stream_native(stream)));
    assert_fails(finish(start_read(t, stream)), MFUT_ERR_DEVICE, "OpenCL status");
    assert_code(synchronize(stream), MFUT_ERR_DEVICE);
    assert_usable(stream);
    clReleaseMemObject(scratch);
    mfut_tensor_release(t);
    mfut_stream_release(stream);
}
END_TEST

static _Thread_local void (*before_next_flush)(cl_command_queue flushed);

/* The library flushes a queue when it has put its own command there. */
cl_int clFlush(cl_command_queue command_queue)
{
    cl_int (*flush)(cl_command_queue) = NULL;
    void *symbol = dlsym(RTLD_NEXT, "clFlush");
    memcpy(&flush, &symbol, sizeof flush);
    void (*hook)(cl_command_queue) = before_next_flush;
    before_next_flush = NULL;
    if (hook)
        hook(command_queue);
    return flush(command_queue);
}

static cl_mem late_buffer;
static struct command late;

/* PoCL 3 aborts if one event that a command waits for fails just as another completes. */
static void enqueue_late(cl_command_queue flushed)
{
    assert_ok(clFinish(flushed));
    late.trigger = clCreateUserEvent(context, NULL);
    assert_ok(clEnqueueFillBuffer(flushed, late_buffer, &(float){0}, sizeof(float), 0, BYTES, 1,
                                  &late.trigger, &late.event));
}

/* As when another thread enqueues it: it is behind the library's command, which it cannot fail. */
START_TEST(command_that_is_enqueued_during_a_call_of_the_library_fails_the_stream_once)
{
    mfut_stream *stream = adopt(queue);
    mfut_future *f = NULL;
    late_buffer = buffer_of_ramp(BYTES);
    before_next_flush = enqueue_late;
    assert_ok(mfut_stream_future(stream, &f));
    ck_assert_ptr_nonnull(late.event);
    trigger(late, -5);
    int codes[] = {finish(f), 0};
    codes[1] = synchronize(stream);
    assert_code(codes[0] + codes[1], MFUT_ERR_DEVICE);
    assert_usable(stream);
    forget(late);
    clReleaseMemObject(late_buffer);
    mfut_stream_release(stream);
}
END_TEST

static void set_up(void)
{
    cl_command_queue usual = mfut_stream_native(current_stream(device_named("opencl")));
    assert_ok(clGetCommandQueueInfo(usual, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL));
    context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    queue = new_queue(context, 0);
}

static void tear_down(void)
{
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, queue_that_is_null_or_out_of_order_is_refused);
    tcase_add_test(tests, each_context_has_one_device);
    tcase_add_test(tests, queue_is_kept_until_its_last_release);
    tcase_add_test(tests, queue_may_be_released_while_its_work_goes_on);
    tcase_add_test(tests, finalize_lets_go_of_queue_and_context);
    tcase_add_test(tests, buffer_becomes_a_tensor_on_a_queue_of_its_context);
    tcase_add_test(tests, buffer_that_is_too_small_is_refused);
    tcase_add_loop_test(tests, future_ends_as_its_event_does_and_gives_it_back, 0, 4);
    tcase_add_test(tests, event_of_a_command_may_be_released_at_once);
    tcase_add_test(tests, failed_command_fails_the_reads_behind_it_and_the_stream);
    tcase_add_test(tests, failed_command_fails_a_stream_that_waited_for_it);
    tcase_add_test(tests, command_that_has_failed_already_is_reported_through_its_event);
    if (getenv("MFUT_INTERCEPT"))
        return;
    tcase_add_loop_test(tests, command_that_has_failed_already_fails_later_reads_and_the_stream, 0,
                        2);
    tcase_add_test(tests,
                   command_that_is_enqueued_during_a_call_of_the_library_fails_the_stream_once);
}
