/* Messages, loans and the program's own kernels as reads and writes. */
#include "rules.h"

#include <dirent.h>
#include <malloc.h>

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

static mfut_future *receive_into(mfut_tensor *t, int tag)
{
    mfut_future *f = NULL;
    assert_ok(mfut_tensor_irecv(t, 0, tag, MPI_COMM_SELF, &f));
    return f;
}

static mfut_future *send_of(mfut_tensor *t, int tag)
{
    mfut_future *f = NULL;
    assert_ok(mfut_tensor_isend(t, 0, tag, MPI_COMM_SELF, &f));
    return f;
}

static void release_tensors(mfut_tensor *tensors[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        mfut_tensor_release(tensors[i]);
}

#define RELEASE(...)                                                                               \
    release_tensors((mfut_tensor *[]){__VA_ARGS__},                                                \
                    sizeof((mfut_tensor *[]){__VA_ARGS__}) / sizeof(mfut_tensor *))

START_TEST(sends_to_one_rank_keep_their_order_and_a_failed_one_leaves_an_empty_message)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *usual = current_stream(device), *other = new_stream(device);
    mfut_tensor *a = ramp(device, 1), *b = ramp(device, 2), *bad = apply("broken", a, NULL);
    mfut_tensor *got[] = {ramp(device, 0), ramp(device, 0), ramp(device, 0)};
    mfut_future *received[3], *sent[3];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < 3; i++)
        assert_ok(mfut_tensor_irecv(got[i], 0, MPI_ANY_TAG, comm, &received[i]));
    hold(usual);
    assert_ok(mfut_tensor_isend(a, 0, 5, comm, &sent[0]));
    make_current(other);
    assert_ok(mfut_tensor_isend(bad, 0, 6, comm, &sent[1]) ||
              mfut_tensor_isend(b, 0, 7, comm, &sent[2]));
    MPI_Comm_free(&comm);
    let_others_run(device);
    let_go();
    assert_ok(finish(sent[0]) || finish(sent[2]) || finish(received[0]) || finish(received[2]));
    assert_fails(finish(sent[1]), BROKEN, "diverged");
    assert_fails(finish(received[1]), MFUT_ERR_TYPE, "sender's work has failed");
    ck_assert(holds_ramp(got[0], 1, 1) && holds_ramp(got[2], 2, 1));
    assert_code(code_of_read(got[1]), MFUT_ERR_TYPE);
    make_current(usual);
    mfut_stream_release(other);
    RELEASE(a, b, bad, got[0], got[1], got[2]);
}
END_TEST

START_TEST(receive_comes_between_earlier_readers_and_later_ones_and_holds_only_those)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *usual = current_stream(device), *other = new_stream(device);
    mfut_tensor *t = ramp(device, 1), *message = ramp(device, 500);
    assert_ok(synchronize(usual));
    make_current(other);
    hold(other);
    mfut_tensor *before = apply("relu", t, NULL);
    mfut_future *received = receive_into(t, 0);
    mfut_tensor *after = apply("relu", t, NULL);
    make_current(usual);
    assert_ok(finish(send_of(message, 0)));
    let_others_run(device);
    ck_assert(!mfut_done(received));
    let_go();
    ck_assert(holds_ramp(after, 500, 1) && holds_ramp(before, 1, 1));
    assert_ok(finish(received));
    mfut_stream_release(other);
    RELEASE(t, message, before, after);
}
END_TEST

START_TEST(stream_may_wait_for_a_receive_whose_tensor_it_then_uses)
{
    mfut_device *device = device_of_run(_i);
    mfut_tensor *t = ramp(device, 1), *message = ramp(device, 500);
    mfut_future *received = receive_into(t, 0), *sent = send_of(message, 0);
    assert_ok(mfut_stream_wait(current_stream(device), received));
    ck_assert(holds_ramp(t, 500, 1));
    assert_ok(finish(received) || finish(sent));
    RELEASE(t, message);
}
END_TEST

START_TEST(cancelled_receive_fails_those_that_waited_and_a_write_mends_the_tensor)
{
    mfut_device *device = device_of_run(_i);
    static const float zeros[LENGTH];
    mfut_tensor *t = ramp(device, 1);
    mfut_future *received = NULL;
    assert_ok(mfut_tensor_irecv(t, MPI_PROC_NULL, 0, MPI_COMM_SELF, &received));
    ck_assert(holds_ramp(t, 1, 1));
    assert_ok(finish(received));
    received = receive_into(t, 0);
    mfut_tensor *after = apply("relu", t, NULL);
    assert_ok(mfut_cancel(received));
    assert_code(finish(received), MFUT_ERR_CANCELLED);
    assert_code(code_of_read(after), MFUT_ERR_CANCELLED);
    assert_fails(mfut_tensor_write(t, NULL), MFUT_ERR_ARG, "data");
    assert_ok(mfut_tensor_write(t, zeros));
    ck_assert(holds_ramp(t, 0, 0));
    RELEASE(t, after);
}
END_TEST

START_TEST(borrower_comes_after_a_receive_that_is_pending)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *borrower = new_stream(device);
    mfut_tensor *t = ramp(device, 1), *message = ramp(device, 500);
    mfut_future *borrowers_work = NULL;
    DLManagedTensor *loan = NULL;
    assert_ok(mfut_tensor_to_dlpack(t, borrower, &loan));
    mfut_future *received = receive_into(t, 0);
    assert_ok(mfut_stream_future(borrower, &borrowers_work));
    let_others_run(device);
    bool was_early = mfut_done(borrowers_work);
    assert_ok(finish(send_of(message, 0)) || finish(borrowers_work) || finish(received));
    ck_assert(!was_early);
    loan->deleter(loan);
    mfut_stream_release(borrower);
    RELEASE(t, message);
}
END_TEST

/* The earlier reader keeps the receive's copy from finishing. */
START_TEST(tensor_is_not_lent_once_its_receive_has_failed)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    mfut_tensor *t = ramp(device, 1);
    DLManagedTensor *loan = NULL;
    hold(stream);
    mfut_tensor *before = apply("relu", t, NULL);
    mfut_future *received = receive_into(t, 0);
    mfut_tensor *after = apply("relu", t, NULL);
    MPI_Send(NULL, 0, MPI_FLOAT, 0, 0, MPI_COMM_SELF);
    assert_code(finish(received), MFUT_ERR_TYPE);
    assert_fails(mfut_tensor_to_dlpack(t, stream, &loan), MFUT_ERR_TYPE, "shorter");
    let_go();
    assert_code(drain(device), MFUT_ERR_TYPE);
    RELEASE(t, before, after);
}
END_TEST

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (tasks && readdir(tasks))
        count++;
    if (tasks)
        closedir(tasks);
    return count;
}

/* A stream of the cpu is a thread. */
START_TEST(receives_into_one_tensor_share_a_stream)
{
    enum { STEPS = 64 };
    mfut_device *device = device_named("cpu");
    mfut_tensor *t = ramp(device, 0);
    mfut_future *received[STEPS], *reads[STEPS];
    int threads = count_threads();
    for (int i = 0; i < STEPS; i++) {
        received[i] = receive_into(t, 0);
        assert_ok(mfut_tensor_read(t, &reads[i]));
    }
    threads = count_threads() - threads;
    for (int i = 0; i < STEPS; i++) {
        float message[LENGTH];
        for (int j = 0; j < LENGTH; j++)
            message[j] = (float)(i + j);
        MPI_Send(message, LENGTH, MPI_FLOAT, 0, 0, MPI_COMM_SELF);
        assert_ok(finish(received[i]));
        ck_assert(gives_ramp(reads[i], (float)i, 1));
    }
    ck_assert_int_lt(threads, 8);
    RELEASE(t);
}
END_TEST

static size_t bytes_from_malloc(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

START_TEST(declaring_the_same_tensors_for_ever_takes_no_more_memory)
{
    enum { ROUNDS = 100000 };
    mfut_device *device = device_named("cpu");
    mfut_stream *stream = current_stream(device);
    mfut_tensor *x = ramp(device, 1);
    hold(stream);
    mfut_tensor *in = apply("relu", x, NULL), *out = apply("relu", x, NULL);
    size_t before = bytes_from_malloc();
    int code = 0;
    for (int i = 0; i < ROUNDS && !code; i++)
        code = mfut_tensor_use_readonly(in, stream, NULL) || mfut_tensor_use(out, stream, NULL);
    assert_ok(code);
    ck_assert_uint_lt(bytes_from_malloc(), before + ROUNDS);
    RELEASE(x, in, out);
}
END_TEST

static int follow_promise(mfut_future *result, void *promise)
{
    return mfut_set_from(result, promise);
}

START_TEST(drain_ends_the_declarations_when_it_is_called_and_not_when_its_launches_end)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    mfut_tensor *good = ramp(device, 1), *out = ramp(device, 2), *bad = apply("broken", good, NULL);
    mfut_future *promise = NULL, *drained = NULL;
    assert_ok(mfut_tensor_use_readonly(bad, stream, NULL));
    assert_code(drain(device), BROKEN);
    assert_ok(mfut_tensor_use(good, stream, NULL));
    ck_assert(holds_ramp(good, 1, 1));

    assert_ok(mfut_create(&promise) ||
              mfut_device_submit(device, 0, follow_promise, promise, NULL));
    assert_ok(mfut_device_drain(device, &drained) || mfut_tensor_use_readonly(bad, stream, NULL));
    assert_ok(mfut_set_result(promise, NULL, 0));
    (void)finish(drained);
    assert_ok(mfut_tensor_use(out, stream, NULL));
    assert_fails(code_of_read(out), BROKEN, "diverged");
    mfut_release(promise);
    RELEASE(good, out, bad);
}
END_TEST

/* The kernels are native ones, of which the library sees only the declarations. */
START_TEST(own_kernel_inherits_the_failures_of_its_own_inputs_only)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    mfut_tensor *x = ramp(device, 1), *first = ramp(device, 2), *second = ramp(device, 3);
    mfut_tensor *apart = ramp(device, 4);
    hold(stream);
    mfut_tensor *bad = apply("broken", x, NULL);
    assert_ok(mfut_tensor_use(first, stream, NULL) || mfut_tensor_use_readonly(bad, stream, NULL) ||
              mfut_tensor_use(second, stream, NULL));
    let_go();
    assert_fails(code_of_read(first), BROKEN, "diverged");
    assert_ok(mfut_tensor_use_readonly(x, stream, NULL) || mfut_tensor_use(apart, stream, NULL));
    mfut_tensor_release(apply("broken", x, NULL));
    assert_code(code_of_read(second), BROKEN);
    ck_assert(holds_ramp(apart, 4, 1) && holds_ramp(x, 1, 1));
    RELEASE(x, first, second, apart, bad);
}
END_TEST

START_TEST(borrowers_work_is_ordered_until_its_deleter_runs)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *borrower = new_stream(device);
    mfut_tensor *t = ramp(device, 1);
    mfut_future *read = NULL;
    DLManagedTensor *loan = NULL;
    assert_ok(mfut_tensor_to_dlpack(t, borrower, &loan));
    ck_assert(holds_ramp(t, 1, 1));
    hold(borrower);
    loan->deleter(loan);
    assert_ok(mfut_tensor_read(t, &read));
    let_others_run(device);
    ck_assert(!mfut_done(read));
    let_go();
    ck_assert(gives_ramp(read, 1, 1));
    hold(borrower);
    ck_assert(holds_ramp(t, 1, 1));
    let_go();
    mfut_tensor_release(t);
    mfut_stream_release(borrower);
}
END_TEST

static int let_go_soon(mfut_future *timer, mfut_future *result, void *unused)
{
    (void)timer, (void)result, (void)unused;
    let_go();
    return 0;
}

START_TEST(loan_with_no_stream_waits_and_a_failed_tensor_is_not_lent)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    mfut_tensor *x = ramp(device, 1), *own = ramp(device, 1);
    mfut_future *timer = NULL;
    DLManagedTensor *loan = NULL;
    hold(stream);
    mfut_tensor *sum = apply("add", x, x), *bad = apply("broken", x, NULL);
    assert_ok(mfut_after(0.005, &timer) || mfut_chain(&timer, let_go_soon, NULL));
    assert_ok(mfut_tensor_to_dlpack(sum, NULL, &loan));
    ck_assert(!is_holding());
    loan->deleter(loan);
    assert_fails(mfut_tensor_to_dlpack(bad, NULL, &loan), BROKEN, "diverged");
    assert_fails(mfut_tensor_to_dlpack(bad, stream, &loan), BROKEN, "diverged");
    assert_ok(mfut_tensor_use_readonly(bad, stream, NULL) || mfut_tensor_use(own, stream, NULL) ||
              mfut_stream_call(stream, do_nothing, NULL));
    assert_code(mfut_tensor_to_dlpack(own, stream, &loan), BROKEN);
    ck_assert_ptr_null(loan);
    assert_ok(finish(timer));
    RELEASE(x, own, sum, bad);
}
END_TEST

START_TEST(versioned_tensor_carries_its_read_only_flag)
{
    mfut_device *device = device_of_run(_i);
    mfut_stream *stream = current_stream(device);
    mfut_tensor *t = ramp(device, 1), *view = NULL;
    struct DLManagedTensorVersioned *loan = NULL;
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
    DLManagedTensor *plain = NULL;
    assert_fails(mfut_tensor_to_dlpack_versioned(t, stream, 64, &loan), MFUT_ERR_ARG, "flags");
    assert_ok(mfut_tensor_to_dlpack_versioned(t, stream, DLPACK_FLAG_BITMASK_READ_ONLY, &loan));
    loan->version.major = 2;
    assert_fails(mfut_tensor_from_dlpack_versioned(loan, stream, &view), MFUT_ERR_ARG, "DLPack 2");
    loan->version.major = 1;
    assert_ok(mfut_tensor_from_dlpack_versioned(loan, stream, &view));
    ck_assert(holds_ramp(view, 1, 1));
    assert_fails(mfut_tensor_use(view, stream, NULL), MFUT_ERR_STATE, "read-only");
    assert_fails(mfut_tensor_write(view, (float[LENGTH]){0}), MFUT_ERR_STATE, "read-only");
    assert_fails(mfut_tensor_irecv(view, 0, 0, MPI_COMM_SELF, NULL), MFUT_ERR_STATE, "read-only");
    assert_fails(mfut_tensor_to_dlpack(view, stream, &plain), MFUT_ERR_STATE, "read-only");
    assert_ok(mfut_tensor_to_dlpack_versioned(view, NULL, 0, &loan));
    ck_assert_uint_eq(loan->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    loan->deleter(loan);
#else
    assert_fails(mfut_tensor_to_dlpack_versioned(t, stream, 0, &loan), MFUT_ERR_STATE,
                 "DLPack 1.0");
#endif
    RELEASE(t, view);
}
END_TEST

void add_tests_of_tensors(TCase *tests)
{
    add_on_each_device(tests,
                       sends_to_one_rank_keep_their_order_and_a_failed_one_leaves_an_empty_message);
    add_on_each_device(tests,
                       receive_comes_between_earlier_readers_and_later_ones_and_holds_only_those);
    add_on_each_device(tests, stream_may_wait_for_a_receive_whose_tensor_it_then_uses);
    add_on_each_device(tests,
                       cancelled_receive_fails_those_that_waited_and_a_write_mends_the_tensor);
    add_on_each_device(tests, borrower_comes_after_a_receive_that_is_pending);
    add_on_each_device(tests, tensor_is_not_lent_once_its_receive_has_failed);
    tcase_add_test(tests, receives_into_one_tensor_share_a_stream);
    tcase_add_test(tests, declaring_the_same_tensors_for_ever_takes_no_more_memory);
    add_on_each_device(tests,
                       drain_ends_the_declarations_when_it_is_called_and_not_when_its_launches_end);
    add_on_each_device(tests, own_kernel_inherits_the_failures_of_its_own_inputs_only);
    add_on_each_device(tests, borrowers_work_is_ordered_until_its_deleter_runs);
    add_on_each_device(tests, loan_with_no_stream_waits_and_a_failed_tensor_is_not_lent);
    add_on_each_device(tests, versioned_tensor_carries_its_read_only_flag);
}
