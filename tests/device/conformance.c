/* What must hold on every device. MFUT_TEST_DEVICE names the one to test; the default is the cpu.
 */
#include "fixtures.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct plan plan = {.name = "conformance", .ranks = "1", .levels = THREADED_LEVELS};

enum { SLOTS = 32 };

static const char *device_name;
static mfut_device *device, *cpu;
static mfut_stream *usual; /* the default stream */

/* Streams */

START_TEST(consumer_on_another_stream_comes_second)
{
    const char *name = NULL;
    bool in_order = keeps_order(device, _i, &name);
    ck_assert_msg(in_order, "%s overtook the work that it depends on", name);
}
END_TEST

static void *look_at_current_stream(void *stream)
{
    (void)mfut_stream_current(device, stream);
    return NULL;
}

START_TEST(current_stream_belongs_to_its_thread)
{
    mfut_stream *own = new_stream(device);
    mfut_stream *seen = NULL;
    pthread_t thread;
    assert_ok(mfut_stream_set_current(own, &seen));
    ck_assert_ptr_eq(seen, usual);
    ck_assert_ptr_eq(current_stream(device), own);
    ck_assert_ptr_ne(mfut_stream_native(own), mfut_stream_native(usual));
    seen = NULL;
    assert_ok(pthread_create(&thread, NULL, look_at_current_stream, &seen));
    assert_ok(pthread_join(thread, NULL));
    ck_assert_ptr_eq(seen, usual);
    make_current(usual);
    mfut_stream_release(own);
}
END_TEST

START_TEST(work_goes_on_the_current_stream_and_outlives_its_handles)
{
    mfut_stream *held = new_stream(device);
    mfut_future *read = NULL;
    hold(held);
    make_current(held);
    mfut_tensor *x = ramp(device, 1);
    mfut_tensor *sum = apply("add", x, x);
    assert_ok(mfut_tensor_read(sum, &read));
    make_current(usual);
    mfut_tensor_release(x);
    mfut_tensor_release(sum);
    mfut_stream_release(held);
    assert_ok(synchronize(usual));
    let_others_run(device);
    ck_assert(!mfut_done(read));
    let_go();
    ck_assert(gives_ramp(read, 2, 2));
}
END_TEST

START_TEST(readers_do_not_wait_for_each_other)
{
    mfut_stream *held = new_stream(device);
    mfut_tensor *x = ramp(device, 3);
    hold(held);
    assert_ok(mfut_tensor_use_readonly(x, held, NULL));
    ck_assert(holds_ramp(x, 3, 1));
    let_go();
    mfut_tensor_release(x);
    mfut_stream_release(held);
}
END_TEST

enum { THREADS = 3, TURNS = 40 };

struct summer {
    pthread_t thread;
    mfut_tensor *step, *sum;
    int code;
};

/* Each sum is made on a new stream, from one that another stream may still be writing. */
static void *sum_up(void *arg)
{
    struct summer *summer = arg;
    for (int turn = 0; !summer->code && turn < TURNS; turn++) {
        mfut_tensor *inputs[] = {summer->sum, summer->step};
        mfut_stream *stream = NULL;
        summer->code = mfut_stream_create(device, &stream);
        if (!summer->code)
            summer->code = mfut_stream_set_current(stream, NULL);
        if (summer->code)
            break;
        summer->code = mfut_tensor_op("add", inputs, 2, &summer->sum);
        mfut_tensor_release(inputs[0]);
        (void)mfut_stream_set_current(usual, NULL);
        mfut_stream_release(stream);
    }
    return NULL;
}

static int await_summers(mfut_future *result, void *arg)
{
    (void)result;
    struct summer *summers = arg;
    int started = 0;
    while (started < THREADS &&
           pthread_create(&summers[started].thread, NULL, sum_up, &summers[started]) == 0)
        started++;
    for (int i = 0; i < started; i++)
        pthread_join(summers[i].thread, NULL);
    return started == THREADS ? 0 : MFUT_ERR_LIMIT;
}

/* A pool joins the threads, since below MPI_THREAD_MULTIPLE this one must keep driving. */
START_TEST(threads_share_a_device_and_a_tensor)
{
    struct summer summers[THREADS];
    mfut_tensor *step = ramp(device, 0);
    mfut_pool *pool = NULL;
    mfut_future *joined = NULL;
    for (int i = 0; i < THREADS; i++)
        summers[i] = (struct summer){.step = step, .sum = ramp(device, (float)i)};
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_submit(pool, await_summers, summers, &joined));
    assert_ok(finish(joined));
    assert_ok(mfut_pool_destroy(pool));
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(summers[i].code, 0);
        ck_assert(holds_ramp(summers[i].sum, (float)i, TURNS + 1));
        mfut_tensor_release(summers[i].sum);
    }
    mfut_tensor_release(step);
}
END_TEST

/* Futures of tensors */

START_TEST(looking_at_a_future_synchronizes_nothing)
{
    mfut_stream *held = new_stream(device);
    mfut_tensor *x = ramp(device, 0);
    make_current(held);
    hold(held);
    mfut_future *f = future_of(x);
    make_current(usual);
    mfut_tensor *const *tensors = NULL;
    size_t count = 0;
    ck_assert(mfut_done(f));
    assert_ok(mfut_tensors(f, &tensors, &count));
    ck_assert_uint_eq(count, 1);
    ck_assert_ptr_eq(tensors[0], x);
    assert_ok(synchronize(usual));
    let_go();
    mfut_release(f);
    mfut_tensor_release(x);
    mfut_stream_release(held);
}
END_TEST

/* In the second turn it is the cpu's stream that is behind. */
START_TEST(request_completes_only_when_every_device_has_finished)
{
    mfut_tensor *tensors[] = {ramp(device, 0), ramp(cpu, 0)};
    mfut_future *f = NULL;
    MPI_Request request;
    int complete = 0;
    hold(current_stream(_i ? cpu : device));
    assert_ok(mfut_create(&f));
    assert_ok(mfut_set_tensors(f, tensors, 2));
    assert_ok(mfut_into_request(&f, &request));
    let_others_run(device);
    MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
    let_go();
    ck_assert(!complete);
    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    mfut_tensor_release(tensors[0]);
    mfut_tensor_release(tensors[1]);
}
END_TEST

/* Copies */

START_TEST(bytes_survive_copies_in_each_direction)
{
    enum { MOST = (1 << 20) + 3 };
    static const int64_t sizes[] = {0, 1, 257, MOST};
    static unsigned char sent[MOST];
    static unsigned char back[MOST];
    size_t size = (size_t)sizes[_i];
    uint64_t state = size;
    for (size_t i = 0; i < size; i++)
        back[i] = sent[i] = (unsigned char)next_random(&state);
    mfut_tensor *t = NULL;
    hold(usual);
    assert_ok(mfut_tensor_create(device, (DLDataType){kDLUInt, 8, 1}, 1, &sizes[_i], back, &t));
    memset(back, 0, size); /* it has been copied already */
    mfut_device *route[] = {device, cpu, device};
    for (int i = 0; i < 3; i++) {
        mfut_tensor *copy = NULL;
        assert_ok(mfut_tensor_to(t, route[i], &copy));
        ck_assert_ptr_eq(mfut_tensor_device(copy), route[i]);
        mfut_tensor_release(t);
        t = copy;
    }
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(t, &read));
    let_others_run(device);
    let_go();
    assert_ok(mfut_get(read, back, size));
    ck_assert(memcmp(sent, back, size) == 0);
    mfut_release(read);
    mfut_tensor_release(t);
}
END_TEST

static atomic_int deletions;
static DLManagedTensor *loan;

static void end_loan(DLManagedTensor *managed)
{
    (void)managed;
    loan->deleter(loan);
    deletions++;
}

START_TEST(dlpack_shares_memory_until_the_last_use)
{
    mfut_tensor *x = ramp(device, 5);
    assert_ok(mfut_tensor_to_dlpack(x, usual, &loan));
    mfut_tensor_release(x);
    ck_assert_int_eq(loan->dl_tensor.ndim, 1);
    ck_assert_int_eq(loan->dl_tensor.shape[0], LENGTH);

    DLManagedTensor foreign = {.dl_tensor = loan->dl_tensor, .deleter = end_loan};
    DLTensor view;
    mfut_future *read = NULL;
    deletions = 0;
    hold(usual);
    assert_ok(mfut_tensor_from_dlpack(&foreign, usual, &x));
    assert_ok(mfut_tensor_use_readonly(x, usual, &view));
    ck_assert_ptr_eq(view.data, foreign.dl_tensor.data);
    assert_ok(mfut_tensor_read(x, &read));
    mfut_tensor_release(x);
    let_others_run(device);
    ck_assert_int_eq(deletions, 0);
    let_go();
    ck_assert(gives_ramp(read, 5, 1));
    while (stats_of(device).bytes_in_use > 0 || deletions == 0)
        mfut_progress();
    ck_assert_int_eq(deletions, 1);
}
END_TEST

/* The allocator */

START_TEST(freed_memory_is_cached_and_used_again)
{
    mfut_device_stats before = stats_of(device);
    for (int i = 0; i < 5; i++) {
        mfut_tensor *x = ramp(device, 0);
        ck_assert_uint_eq(stats_of(device).bytes_in_use, BYTES);
        mfut_tensor_release(x);
        assert_ok(drain(device));
    }
    mfut_device_stats after = stats_of(device);
    ck_assert_uint_eq(after.allocations - before.allocations, 1);
    ck_assert_uint_eq(after.cache_hits - before.cache_hits, 4);
    ck_assert_uint_eq(after.bytes_in_use, 0);
    ck_assert_uint_eq(after.bytes_cached, BYTES);
    ck_assert_uint_ge(after.peak_bytes_in_use, BYTES);
    assert_ok(mfut_device_empty_cache(device));
    ck_assert_uint_eq(stats_of(device).bytes_cached, 0);
}
END_TEST

/* A read of the released tensor is held back on the operator's stream, and in the second turn on
 * another. */
START_TEST(operator_takes_over_memory_that_only_its_own_stream_uses)
{
    mfut_stream *reader = _i ? new_stream(device) : usual;
    mfut_tensor *x = ramp(device, 1);
    mfut_tensor *old = apply("add", x, x);
    mfut_future *read = NULL;
    hold(reader);
    make_current(reader);
    assert_ok(mfut_tensor_read(old, &read));
    make_current(usual);
    mfut_tensor_release(old);

    mfut_tensor *next = apply("relu", x, NULL);
    ck_assert_uint_eq(stats_of(device).bytes_in_use, (_i ? 3 : 2) * (size_t)BYTES);
    let_others_run(device);
    let_go();
    ck_assert(gives_ramp(read, 2, 2));
    ck_assert(holds_ramp(next, 1, 1));
    mfut_tensor_release(x);
    mfut_tensor_release(next);
    mfut_stream_release(_i ? reader : NULL);
}
END_TEST

/* The stream's use is a read, and in the second turn a kernel of the program's. */
START_TEST(memory_is_not_reused_while_a_stream_uses_it)
{
    mfut_stream *held = new_stream(device);
    mfut_tensor *x = ramp(device, 7);
    mfut_future *read = NULL;
    assert_ok(drain(device));
    make_current(held);
    assert_ok(_i ? mfut_tensor_use(x, held, NULL) : 0);
    hold(held);
    assert_ok(_i ? 0 : mfut_tensor_read(x, &read));
    make_current(usual);
    mfut_tensor_release(x);

    mfut_tensor *next = ramp(device, -7);
    assert_ok(synchronize(usual));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, 2 * (size_t)BYTES);
    let_go();
    ck_assert(!read || gives_ramp(read, 7, 1));
    assert_ok(drain(device));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, BYTES);
    mfut_tensor_release(next);
    mfut_stream_release(held);
}
END_TEST

static int let_go_in_progress(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    let_go();
    return 0;
}

START_TEST(exhaustion_frees_the_cache_and_waits_before_it_fails)
{
    const int64_t twice[] = {2 * (int64_t)LENGTH};
    mfut_tensor *large = NULL;
    mfut_tensor *refused = NULL;
    assert_ok(mfut_device_limit_memory(device, 2 * (size_t)BYTES));
    mfut_tensor *busy = ramp(device, 0);
    mfut_tensor_release(ramp(device, 0));
    assert_ok(drain(device));
    assert_ok(mfut_tensor_use(busy, usual, NULL));
    hold(usual);
    mfut_tensor_release(busy);

    assert_ok(mfut_from_poll(let_go_in_progress, NULL, NULL));
    assert_ok(mfut_tensor_create(device, FLOAT32, 1, twice, NULL, &large));
    ck_assert(!is_holding());
    ck_assert_uint_eq(stats_of(device).bytes_cached, 0);
    assert_fails(mfut_tensor_create(device, FLOAT32, 1, twice, NULL, &refused), MFUT_ERR_NOMEM,
                 mfut_device_name(device));
    ck_assert_ptr_null(refused);
    mfut_tensor_release(large);
}
END_TEST

START_TEST(more_than_the_device_has_is_refused)
{
    mfut_tensor *t = NULL;
    assert_fails(mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){INT64_C(1) << 56}, NULL, &t),
                 MFUT_ERR_NOMEM, mfut_device_name(device));
    t = ramp(device, 1);
    ck_assert(holds_ramp(t, 1, 1));
    mfut_tensor_release(t);
}
END_TEST

/* Operators. No extent is a multiple of a likely group size. */

enum { ROWS = 67, IN = 19, OUT = 11 };

static mfut_tensor *matrix(int64_t rows, int64_t columns, const void *values)
{
    mfut_tensor *t = NULL;
    assert_ok(mfut_tensor_create(device, FLOAT32, 2, (int64_t[]){rows, columns}, values, &t));
    return t;
}

static void fill_randomly(float values[], size_t count, uint64_t state)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(next_random(&state) % 2001) / 500 - 2;
}

/* Releases the tensor. */
static void take_elements(mfut_tensor *t, void *elements, size_t size)
{
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(t, &read));
    assert_ok(mfut_get(read, elements, size));
    mfut_release(read);
    mfut_tensor_release(t);
}

START_TEST(add_and_relu_match_the_reference)
{
    float values[2][ROWS * IN];
    float got[ROWS * IN];
    fill_randomly(values[0], sizeof got / sizeof *got, 1);
    fill_randomly(values[1], sizeof got / sizeof *got, 2);
    mfut_tensor *a = matrix(ROWS, IN, values[0]);
    mfut_tensor *b = matrix(ROWS, IN, values[1]);
    take_elements(apply("add", a, b), got, sizeof got);
    for (int i = 0; i < ROWS * IN; i++)
        ck_assert_float_eq(got[i], values[0][i] + values[1][i]);
    take_elements(apply("relu", a, NULL), got, sizeof got);
    for (int i = 0; i < ROWS * IN; i++)
        ck_assert_float_eq(got[i], fmaxf(values[0][i], 0));
    mfut_tensor_release(a);
    mfut_tensor_release(b);
}
END_TEST

/* With no columns the answer is the bias, and with no rows it is empty. */
START_TEST(linear_matches_the_reference)
{
    int in = _i == 1 ? 0 : IN;
    int rows = _i == 2 ? 0 : ROWS;
    float x[ROWS * IN];
    float w[OUT * IN];
    float b[OUT];
    float got[ROWS][OUT];
    fill_randomly(x, sizeof x / sizeof *x, 3);
    fill_randomly(w, sizeof w / sizeof *w, 4);
    fill_randomly(b, OUT, 5);
    mfut_tensor *inputs[3] = {matrix(rows, in, x), matrix(OUT, in, w)};
    mfut_tensor *y = NULL;
    DLTensor description;
    assert_ok(mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){OUT}, b, &inputs[2]));
    assert_ok(mfut_tensor_op("linear", inputs, 3, &y));
    assert_ok(mfut_tensor_describe(y, &description));
    ck_assert(description.ndim == 2 && description.shape[0] == rows && description.shape[1] == OUT);
    take_elements(y, got, (size_t)rows * sizeof *got);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < OUT; column++) {
            double sum = b[column];
            for (int k = 0; k < in; k++)
                sum += (double)x[row * in + k] * w[column * in + k];
            ck_assert_double_eq_tol(got[row][column], sum, 1e-4);
        }
    for (int i = 0; i < 3; i++)
        mfut_tensor_release(inputs[i]);
}
END_TEST

START_TEST(log_softmax_and_argmax_match_the_reference)
{
    float x[ROWS][IN];
    float got[ROWS][IN];
    int64_t places[ROWS];
    for (int row = 0; row < ROWS; row++)
        fill_randomly(x[row], IN, (uint64_t)row);
    x[0][3] = 200;          /* its exponential overflows a float */
    x[1][4] = x[1][9] = 10; /* the first of equals wins */
    mfut_tensor *t = matrix(ROWS, IN, x);
    take_elements(apply("log_softmax", t, NULL), got, sizeof got);
    take_elements(apply("argmax", t, NULL), places, sizeof places);
    for (int row = 0; row < ROWS; row++) {
        double sum = 0;
        int best = 0;
        for (int k = 0; k < IN; k++) {
            sum += exp((double)x[row][k]);
            best = x[row][k] > x[row][best] ? k : best;
        }
        ck_assert_int_eq(places[row], best);
        for (int k = 0; k < IN; k++)
            ck_assert_double_eq_tol(got[row][k], x[row][k] - log(sum), 1e-4);
    }
    mfut_tensor_release(t);
}
END_TEST

static int negate(const mfut_kernel_call *call, void *unused)
{
    (void)unused;
    for (int i = 0; i < LENGTH; i++)
        ((float *)call->output->data)[i] = -((const float *)call->inputs->data)[i];
    return 0;
}

START_TEST(missing_kernel_falls_back_to_the_cpu_and_is_counted)
{
    mfut_tensor *x = ramp(device, 1);
    mfut_future *read = NULL;
    hold(usual);
    mfut_tensor *sum = apply("add", x, x);
    mfut_device_stats before = stats_of(device);
    mfut_tensor *negated = apply("negate", sum, NULL);
    mfut_device_stats after = stats_of(device);
    assert_ok(mfut_tensor_read(negated, &read));
    let_others_run(device);
    let_go();
    ck_assert(gives_ramp(read, -2, -2));
    ck_assert_ptr_eq(mfut_tensor_device(negated), device);
    ck_assert_uint_eq(after.operators - before.operators, 1);
    ck_assert_uint_eq(after.fallbacks - before.fallbacks, device != cpu);
    mfut_tensor_release(x);
    mfut_tensor_release(sum);
    mfut_tensor_release(negated);
}
END_TEST

/* Failures */

enum { BROKEN = 4711 };

static int break_down(void *unused)
{
    (void)unused;
    return mfut_backend_fail(BROKEN, "it broke down");
}

static int broken_kernel(const mfut_kernel_call *call, void *arg)
{
    (void)call;
    return break_down(arg);
}

static int read_code(mfut_tensor *t)
{
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(t, &read));
    return finish(read);
}

/* In the second turn the kernel has failed before its dependants are enqueued. */
START_TEST(failed_kernel_fails_what_depends_on_it_and_nothing_else)
{
    mfut_stream *other = new_stream(device);
    mfut_tensor *x = ramp(device, 1);
    mfut_tensor *copy = NULL;
    if (_i == 0)
        hold(usual);
    mfut_tensor *bad = apply("broken", x, NULL);
    if (_i == 1)
        assert_code(read_code(bad), BROKEN);
    make_current(other);
    mfut_tensor *worse = apply("add", x, bad);
    assert_ok(mfut_tensor_to(worse, cpu, &copy));
    make_current(usual);
    let_go();
    assert_fails(read_code(copy), BROKEN, "it broke down");
    assert_fails(read_code(worse), BROKEN, "broken failed on");
    ck_assert(holds_ramp(x, 1, 1));
    assert_fails(synchronize(usual), BROKEN, "it broke down");
    assert_ok(synchronize(usual));
    assert_fails(drain(device), BROKEN, "it broke down");
    assert_ok(drain(device));
    mfut_tensor *all[] = {x, bad, worse, copy};
    for (int i = 0; i < 4; i++)
        mfut_tensor_release(all[i]);
    mfut_stream_release(other);
}
END_TEST

START_TEST(failure_of_own_kernel_fails_the_request)
{
    mfut_tensor *x = ramp(device, 1);
    MPI_Request request;
    assert_ok(mfut_tensor_use(x, usual, NULL));
    assert_ok(mfut_stream_call(usual, break_down, NULL));
    mfut_future *f = future_of(x);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    assert_ok(mfut_into_request(&f, &request));
    int error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    ck_assert_int_ne(error, MPI_SUCCESS);
    assert_fails(read_code(x), BROKEN, "it broke down");
    mfut_tensor_release(x);
}
END_TEST

/* Back-pressure */

static int let_go_at_first_stall(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    mfut_device_stats stats = {.struct_size = sizeof stats};
    if (mfut_device_get_stats(device, &stats) == 0 && stats.stalls == 0)
        return MFUT_ERR_PENDING;
    let_go();
    return 0;
}

START_TEST(ten_thousand_operators_keep_memory_within_the_limit)
{
    enum { OPERATORS = 10000 };
    mfut_tensor *step = ramp(device, 0);
    mfut_tensor *sum = ramp(device, 0);
    hold(usual);
    assert_ok(mfut_from_poll(let_go_at_first_stall, NULL, NULL));
    for (int i = 0; i < OPERATORS; i++) {
        mfut_tensor *next = apply("add", sum, step);
        mfut_tensor_release(sum);
        sum = next;
    }
    ck_assert(holds_ramp(sum, 0, OPERATORS + 1));
    mfut_device_stats stats = stats_of(device);
    ck_assert_uint_eq(stats.peak_inflight, SLOTS);
    ck_assert_uint_gt(stats.stalls, 0);
    ck_assert_double_gt(stats.stall_seconds, 0);
    /* Nothing has emptied the cache, so this is all that was ever taken: the step, and two sums
     * that take turns. */
    ck_assert_uint_le(stats.bytes_in_use + stats.bytes_cached, 3 * (size_t)BYTES);
    mfut_tensor_release(step);
    mfut_tensor_release(sum);
}
END_TEST

static atomic_int launches;

/* Its operators share its slot, so they do not wait although the throttle fills. */
static int launch_operators(mfut_future *result, void *arg)
{
    (void)result;
    mfut_tensor *x = arg;
    int code = 0;
    for (int i = 0; !code && i < 2; i++) {
        mfut_tensor *y = NULL;
        code = mfut_tensor_op("relu", &x, 1, &y);
        mfut_tensor_release(y);
    }
    launches++;
    return code;
}

START_TEST(submissions_queue_until_device_work_has_finished)
{
    mfut_tensor *x = ramp(device, 0);
    assert_ok(drain(device));
    launches = 0;
    hold(usual);
    for (int i = 0; i < SLOTS + 8; i++)
        assert_ok(mfut_device_submit(device, BYTES, launch_operators, x, NULL));
    let_others_run(device);
    mfut_device_stats stats = stats_of(device);
    ck_assert_int_eq(launches, SLOTS);
    ck_assert_uint_eq(stats.inflight, SLOTS);
    ck_assert_uint_eq(stats.queued, 8);
    let_go();
    assert_ok(drain(device));
    ck_assert_int_eq(launches, SLOTS + 8);
    stats = stats_of(device);
    ck_assert_uint_eq(stats.peak_inflight, SLOTS);
    ck_assert_uint_eq(stats.inflight, 0);
    ck_assert_uint_eq(stats.stalls, 8);
    mfut_tensor_release(x);
}
END_TEST

static int launch_host_function(mfut_future *result, void *stream)
{
    (void)result;
    return mfut_stream_call(stream, block_while_holding, NULL);
}

static int launch_own_kernel(mfut_future *result, void *stream)
{
    (void)result;
    return mfut_stream_native(stream) ? 0 : MFUT_ERR_DEVICE;
}

START_TEST(slot_is_held_for_work_on_a_stream_that_is_not_current)
{
    mfut_stream *other = new_stream(device);
    mfut_future *launched = NULL;
    hold(other);
    assert_ok(mfut_device_submit(device, 0, _i ? launch_own_kernel : launch_host_function, other,
                                 &launched));
    assert_ok(finish(launched));
    assert_ok(synchronize(usual));
    let_others_run(device);
    ck_assert_uint_eq(stats_of(device).inflight, 1);
    let_go();
    mfut_stream_release(other);
}
END_TEST

static int launch_tensor(mfut_future *result, void *arg)
{
    mfut_tensor *x = arg;
    launches++;
    return mfut_set_tensors(result, &x, 1);
}

START_TEST(any_throttle_holds_its_slot_for_device_work)
{
    const mfut_throttle_options options = {.struct_size = sizeof options, .max_inflight = 1};
    mfut_throttle *throttle = NULL;
    mfut_future *first = NULL;
    mfut_tensor *x = ramp(device, 0);
    launches = 0;
    hold(usual);
    assert_ok(mfut_throttle_create(&options, &throttle));
    assert_ok(mfut_throttle_submit(throttle, 0, launch_tensor, x, &first));
    assert_ok(mfut_throttle_submit(throttle, 0, launch_tensor, x, NULL));
    assert_ok(finish(first));
    let_others_run(device);
    ck_assert_int_eq(launches, 1);
    let_go();
    assert_ok(mfut_throttle_destroy(throttle));
    ck_assert_int_eq(launches, 2);
    mfut_tensor_release(x);
}
END_TEST

/* Stopping */

static void let_go_when_ended(mfut_future *f, void *unused)
{
    (void)f;
    (void)unused;
    let_go();
}

START_TEST(finalize_waits_for_work_and_tensors_survive_a_restart)
{
    mfut_stream *own = new_stream(device);
    mfut_tensor *x = ramp(device, 1);
    mfut_tensor *refused = NULL;
    mfut_future *read = NULL;
    mfut_future *abandoned = NULL;
    hold(usual);
    mfut_tensor *sum = apply("add", x, x);
    assert_ok(mfut_tensor_read(sum, &read));
    assert_ok(mfut_create(&abandoned));
    assert_ok(mfut_add_done_callback(abandoned, let_go_when_ended, NULL));
    assert_ok(mfut_finalize());

    ck_assert(mfut_done(read));
    ck_assert(gives_ramp(read, 2, 2));
    assert_code(mfut_tensor_op("relu", &x, 1, &refused), MFUT_ERR_STATE);
    mfut_release(abandoned);
    mfut_tensor_release(x);
    ck_assert_uint_eq(stats_of(device).bytes_cached, 0);
    ck_assert_uint_eq(stats_of(device).bytes_in_use, BYTES);

    assert_ok(mfut_init(NULL));
    make_current(own);
    ck_assert(holds_ramp(sum, 2, 2));
    make_current(usual);
    mfut_tensor_release(sum);
    mfut_stream_release(own);
}
END_TEST

/* This also undoes what a failed test has left. */
static void set_up(void)
{
    device = device_named(device_name);
    cpu = device_named("cpu");
    if (!usual)
        usual = current_stream(device);
    make_current(usual);
    assert_ok(mfut_device_limit_memory(device, MFUT_UNLIMITED));
}

/* Only a backend that is there and finds no hardware is a reason to skip. */
static void skip_without_hardware(void)
{
    int count = -1;
    if (mfut_init(NULL) != 0)
        return;
    bool absent = mfut_device_count(device_name, &count) == 0 && count == 0 &&
                  mfut_device_get(device_name, &device) != 0;
    if (absent)
        puts(mfut_last_error());
    mfut_finalize();
    if (absent) {
        MPI_Finalize();
        exit(77);
    }
}

void add_tests(TCase *tests)
{
    device_name = getenv("MFUT_TEST_DEVICE");
    if (!device_name)
        device_name = "cpu";
    unsetenv("MFUT_MAX_INFLIGHT");
    skip_without_hardware();
    mfut_op_define("negate", same_shape, NULL);
    mfut_kernel_register("negate", "cpu", negate, NULL);
    mfut_op_define("broken", same_shape, NULL);
    mfut_kernel_register("broken", "cpu", broken_kernel, NULL);

    tcase_add_checked_fixture(tests, set_up, let_go);
    tcase_add_loop_test(tests, consumer_on_another_stream_comes_second, 0, ordering_count);
    tcase_add_test(tests, current_stream_belongs_to_its_thread);
    tcase_add_test(tests, work_goes_on_the_current_stream_and_outlives_its_handles);
    tcase_add_test(tests, readers_do_not_wait_for_each_other);
    tcase_add_test(tests, threads_share_a_device_and_a_tensor);
    tcase_add_test(tests, looking_at_a_future_synchronizes_nothing);
    tcase_add_loop_test(tests, request_completes_only_when_every_device_has_finished, 0, 2);
    tcase_add_loop_test(tests, bytes_survive_copies_in_each_direction, 0, 4);
    tcase_add_test(tests, dlpack_shares_memory_until_the_last_use);
    tcase_add_test(tests, freed_memory_is_cached_and_used_again);
    tcase_add_loop_test(tests, operator_takes_over_memory_that_only_its_own_stream_uses, 0, 2);
    tcase_add_loop_test(tests, memory_is_not_reused_while_a_stream_uses_it, 0, 2);
    tcase_add_test(tests, exhaustion_frees_the_cache_and_waits_before_it_fails);
    tcase_add_test(tests, more_than_the_device_has_is_refused);
    tcase_add_test(tests, add_and_relu_match_the_reference);
    tcase_add_loop_test(tests, linear_matches_the_reference, 0, 3);
    tcase_add_test(tests, log_softmax_and_argmax_match_the_reference);
    tcase_add_test(tests, missing_kernel_falls_back_to_the_cpu_and_is_counted);
    tcase_add_loop_test(tests, failed_kernel_fails_what_depends_on_it_and_nothing_else, 0, 2);
    tcase_add_test(tests, failure_of_own_kernel_fails_the_request);
    tcase_add_test(tests, ten_thousand_operators_keep_memory_within_the_limit);
    tcase_add_test(tests, submissions_queue_until_device_work_has_finished);
    tcase_add_loop_test(tests, slot_is_held_for_work_on_a_stream_that_is_not_current, 0, 2);
    tcase_add_test(tests, any_throttle_holds_its_slot_for_device_work);
    tcase_add_test(tests, finalize_waits_for_work_and_tensors_survive_a_restart);
}
