/* Device work in dumps, and in reports of unseen failures. */
#include "reports.h"

#include <mfut/device.h>

static mfut_device *cpu;
static mfut_stream *stream;

static mfut_tensor *new_tensor(void)
{
    mfut_tensor *t;
    assert_ok(mfut_device_get("cpu", &cpu));
    assert_ok(mfut_stream_current(cpu, &stream));
    assert_ok(mfut_tensor_create(cpu, (DLDataType){kDLFloat, 32, 1}, 1, (int64_t[]){2},
                                 (float[]){1, -1}, &t));
    return t;
}

static int wait_for_flag(void *flag)
{
    await_flag(flag);
    return 0;
}

START_TEST(device_work_is_shown_with_its_call_and_its_device)
{
    static atomic_bool open;
    mfut_tensor *t = new_tensor();
    mfut_future *read, *sent, *received;
    assert_ok(mfut_stream_call(stream, wait_for_flag, &open));
    assert_ok(mfut_tensor_read(t, &read));
    assert_ok(mfut_tensor_isend(t, 0, 3, MPI_COMM_SELF, &sent));
    mfut_tensor *inbox = new_tensor();
    assert_ok(mfut_tensor_irecv(inbox, 0, 3, MPI_COMM_SELF, &received));
    const char *text = dumped();
    open = true;
    assert_contains(text, "\n  device work of mfut_tensor_read on cpu:0\n");
    assert_contains(text, "  device work of mfut_tensor_isend on cpu:0\n");
    assert_contains(text, "  receive from rank 0, tag 3, on MPI_COMM_SELF\n");
    assert_ok(mfut_wait_all(FUTURES(read, sent, received)));
    RELEASE(read, sent, received);
    mfut_tensor_release(t);
    mfut_tensor_release(inbox);
}
END_TEST

static int crash(void *unused)
{
    (void)unused;
    return mfut_backend_fail(MFUT_ERR_DEVICE, "the kernel crashed");
}

static mfut_tensor *spoilt_tensor(void)
{
    mfut_tensor *t = new_tensor();
    assert_ok(mfut_tensor_use(t, stream, NULL));
    assert_ok(mfut_stream_call(stream, crash, NULL));
    return t;
}

/* The library has futures of its own for the value's events, the send and the throttle's slots.
 * Those neither add reports nor count as a look. */
START_TEST(a_device_failure_is_reported_once_unless_a_future_that_it_reached_was_looked_at)
{
    mfut_tensor *t = spoilt_tensor(), *output;
    mfut_future *value = new_promise(), *reached[3];
    assert_ok(mfut_tensor_op("relu", &t, 1, &output));
    assert_ok(mfut_set_tensors(value, &output, 1));
    assert_ok(mfut_stream_future(stream, &reached[0]));
    assert_ok(mfut_tensor_isend(output, MPI_PROC_NULL, 0, MPI_COMM_SELF, &reached[1]));
    assert_ok(mfut_device_drain(cpu, &reached[2]));
    bool looks = _i < 3;
    if (looks)
        assert_code(mfut_wait(reached[_i]), MFUT_ERR_DEVICE);
    RELEASE(value, reached[0], reached[1], reached[2]);
    mfut_tensor_release(t);
    mfut_tensor_release(output);
    const char *text = unseen();
    ck_assert_msg(occurrences(text, "\n") == (looks ? 0 : 1), "the reports are: %s", text);
    ck_assert(looks || (strstr(text, ":-30014:") && strstr(text, "the kernel crashed")));
}
END_TEST

static int fail_launch(mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_error(result, APP_ERROR, "no launch");
}

START_TEST(a_failed_launch_is_reported_once_unless_it_or_a_drain_was_looked_at)
{
    mfut_future *f = NULL;
    assert_ok(mfut_device_get("cpu", &cpu));
    assert_ok(mfut_device_submit(cpu, 0, fail_launch, NULL, _i == 1 ? &f : NULL));
    if (_i == 2)
        assert_ok(mfut_device_drain(cpu, &f));
    if (f)
        assert_code(mfut_wait(f), APP_ERROR);
    mfut_release(f);
    ck_assert_str_eq(unseen(), _i ? "" : ":42:no launch\n");
}
END_TEST

START_TEST(a_refused_receive_of_a_tensor_leaves_no_report)
{
    mfut_tensor *t = new_tensor();
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert_code(mfut_tensor_irecv(t, 5, 0, comm, NULL), MFUT_ERR_MPI);
    assert_ok(mfut_tensor_irecv(t, 0, 0, comm, NULL)); /* which finalizing cancels */
    mfut_tensor_release(t);
    ck_assert_str_eq(unseen(), "");
    MPI_Comm_free(&comm);
}
END_TEST

void add_device_tests(TCase *tests)
{
    tcase_add_test(tests, device_work_is_shown_with_its_call_and_its_device);
    tcase_add_loop_test(
        tests, a_device_failure_is_reported_once_unless_a_future_that_it_reached_was_looked_at, 0,
        4);
    tcase_add_loop_test(tests, a_failed_launch_is_reported_once_unless_it_or_a_drain_was_looked_at,
                        0, 3);
    tcase_add_test(tests, a_refused_receive_of_a_tensor_leaves_no_report);
}
