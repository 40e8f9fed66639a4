/* The built-in operators against a reference in double precision, on inputs that are hard in float.
 * Each test runs on the cpu and on OpenCL, or on the one device that MFUT_TEST_DEVICE names. */
#include "../device/fixtures.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

const struct plan plan = {.name = "operators", .ranks = "1", .levels = "funneled"};

enum { WIDE = 128000, WIDEST = 1 << 21 };

static const char *names[] = {"cpu", "opencl"};
static float x[WIDEST], w[WIDEST], got[WIDEST];

static const float specials[] = {0,     -0.0F,  1,       -2,       FLT_MIN,  -FLT_MIN,  1e-30F,
                                 1e30F, -1e30F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
enum { SPECIALS = sizeof specials / sizeof *specials, TRIPLES = SPECIALS * SPECIALS * SPECIALS };

static void fill(float values[], int count, float value)
{
    for (int i = 0; i < count; i++)
        values[i] = value;
}

static void fill_randomly(float values[], int count, float least, float most)
{
    static uint64_t state = 1;
    for (int i = 0; i < count; i++)
        values[i] = least + (most - least) * (float)(next_random(&state) >> 40) * 0x1p-24F;
}

/* Every row of three special values. */
static void fill_with_triples(float values[])
{
    for (int i = 0; i < TRIPLES; i++) {
        *values++ = specials[i % SPECIALS];
        *values++ = specials[i / SPECIALS % SPECIALS];
        *values++ = specials[i / SPECIALS / SPECIALS];
    }
}

static mfut_tensor *tensor(const char *name, int ndim, const int64_t shape[], const float values[])
{
    mfut_tensor *t = NULL;
    assert_ok(mfut_tensor_create(device_named(name), FLOAT32, ndim, shape, values, &t));
    return t;
}

/* Releases the inputs. */
static void run(const char *op, mfut_tensor *const inputs[], size_t count, void *output,
                size_t size)
{
    mfut_tensor *y = NULL;
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_op(op, inputs, count, &y));
    assert_ok(mfut_tensor_read(y, &read));
    assert_ok(mfut_get(read, output, size));
    mfut_release(read);
    mfut_tensor_release(y);
    for (size_t i = 0; i < count; i++)
        mfut_tensor_release(inputs[i]);
}

/* A device may flush what is below FLT_MIN to zero. */
static void assert_close(const char *name, int place, double exact, double tolerance)
{
    float rounded = (float)exact;
    float value = got[place];
    bool close = isnan(exact) ? isnan(value)
                              : value == rounded ||
                                    (isfinite(exact) && fabs(value - exact) <= tolerance + FLT_MIN);
    if (!close)
        ck_abort_msg("element %d on %s is %.9g, not %.9g", place, name, value, exact);
}

static int place_of_largest(const float row[], int width)
{
    int best = 0;
    for (int i = 0; i < width; i++) {
        if (isnan(row[i]))
            return i;
        if (row[i] > row[best])
            best = i;
    }
    return best;
}

/* Of log_softmax and argmax, on x. */
static void check_rows(const char *name, int rows, int width)
{
    static int64_t places[TRIPLES];
    const int64_t shape[] = {rows, width};
    run("log_softmax", (mfut_tensor *[]){tensor(name, 2, shape, x)}, 1, got,
        sizeof *got * rows * width);
    run("argmax", (mfut_tensor *[]){tensor(name, 2, shape, x)}, 1, places, sizeof *places * rows);
    for (int row = 0, start = 0; row < rows; row++, start += width) {
        int best = place_of_largest(x + start, width);
        double largest = x[start + best];
        double sum = 0;
        ck_assert_int_eq(places[row], best);
        for (int i = 0; i < width; i++)
            sum += i == best ? expm1(x[start + i] - largest) : exp(x[start + i] - largest);
        double logarithm = log1p(sum);
        for (int i = 0; i < width; i++) {
            double exact = x[start + i] - largest - logarithm;
            assert_close(name, start + i, exact, 2e-6 * fabs(exact));
        }
    }
}

/* Of linear, on x and w. The bound is that of a sum in twice the precision, rounded once. */
static void check_linear(const char *name, int rows, int in, int out, const float b[])
{
    mfut_tensor *inputs[] = {tensor(name, 2, (int64_t[]){rows, in}, x),
                             tensor(name, 2, (int64_t[]){out, in}, w),
                             tensor(name, 1, (int64_t[]){out}, b)};
    run("linear", inputs, 3, got, sizeof *got * rows * out);
    for (int i = 0; i < rows * out; i++) {
        double exact = b[i % out];
        double size = fabs(exact);
        for (int k = 0; k < in; k++) {
            double term = (double)x[i / out * in + k] * w[i % out * in + k];
            exact += term;
            size += fabs(term);
        }
        assert_close(name, i, exact, FLT_EPSILON * (fabs(exact) + size * in * FLT_EPSILON));
    }
}

START_TEST(add_and_relu_keep_special_values)
{
    const int64_t count = (int64_t)SPECIALS * SPECIALS;
    for (int i = 0; i < count; i++) {
        x[i] = specials[i % SPECIALS];
        w[i] = specials[i / SPECIALS];
    }
    mfut_tensor *inputs[] = {tensor(names[_i], 1, &count, x), tensor(names[_i], 1, &count, w)};
    run("add", inputs, 2, got, sizeof *got * count);
    for (int i = 0; i < count; i++)
        assert_close(names[_i], i, (double)x[i] + w[i], 0);
    run("relu", (mfut_tensor *[]){tensor(names[_i], 1, &count, x)}, 1, got, sizeof *got * count);
    for (int i = 0; i < count; i++)
        assert_close(names[_i], i, isnan(x[i]) ? NAN : fmaxf(x[i], 0), 0);
}
END_TEST

START_TEST(wide_rows_lose_no_small_terms)
{
    fill(x, WIDEST, 0);
    x[0] = 17;
    x[2 * WIDE - 1] = 40;
    check_rows(names[_i], 3, WIDE);
    check_rows(names[_i], 1, WIDEST);
    fill_randomly(x, 2 * WIDE, -10, 10);
    check_rows(names[_i], 2, WIDE);
}
END_TEST

START_TEST(rows_may_be_short_tiny_or_not_finite)
{
    fill_with_triples(x);
    check_rows(names[_i], TRIPLES, 3);
    check_rows(names[_i], TRIPLES, 1);
    fill(x, WIDE, -INFINITY); /* as behind a mask */
    x[7] = x[WIDE - 1] = 3;
    check_rows(names[_i], 1, WIDE);
}
END_TEST

START_TEST(long_sums_of_linear_lose_no_small_terms)
{
    const float b[] = {1, -1e4F, 0};
    fill(x, WIDEST, 0.1F);
    fill(w, WIDEST, 0.3F);
    check_linear(names[_i], 1, WIDEST, 1, b);
    x[0] = 1e8F;
    x[WIDE - 1] = -1e8F;
    check_linear(names[_i], 2, WIDE, 3, b);
    fill_randomly(x, 2 * WIDE, -1, 1);
    fill_randomly(w, 3 * WIDE, -1e-20F, 1e-20F);
    check_linear(names[_i], 2, WIDE, 3, (float[3]){0});
}
END_TEST

/* The cpu's tiles have 256 elements a side. */
START_TEST(linear_takes_any_shape)
{
    static const int shapes[][3] = {
        {1, 1, 1}, {2, 0, 3}, {259, 3, 513}, {3, 515, 258}, {257, 257, 2}};
    float b[513];
    fill_randomly(x, WIDE * 2, -1, 1);
    fill_randomly(w, WIDE * 2, -1, 1);
    fill_randomly(b, 513, -1, 1);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        check_linear(names[_i], shapes[i][0], shapes[i][1], shapes[i][2], b);
}
END_TEST

START_TEST(linear_overflows_only_if_its_result_does)
{
    float b[2 * SPECIALS];
    fill_with_triples(x);
    for (size_t i = 0; i < SPECIALS; i++) {
        fill(w + 3 * i, 3, specials[i]);
        fill(w + 3 * (SPECIALS + i), 3, 1);
        b[i] = 1;
        b[SPECIALS + i] = specials[i];
    }
    check_linear(names[_i], TRIPLES, 3, 2 * SPECIALS, b);
}
END_TEST

static bool has_devices(const char *backend)
{
    int count = 0;
    if (mfut_init(NULL) != 0)
        return false;
    (void)mfut_device_count(backend, &count);
    mfut_finalize();
    return count > 0;
}

void add_tests(TCase *tests)
{
    const char *chosen = getenv("MFUT_TEST_DEVICE");
    int count = !chosen && has_devices("opencl") ? 2 : 1;
    if (chosen)
        names[0] = chosen;
    tcase_add_loop_test(tests, add_and_relu_keep_special_values, 0, count);
    tcase_add_loop_test(tests, wide_rows_lose_no_small_terms, 0, count);
    tcase_add_loop_test(tests, rows_may_be_short_tiny_or_not_finite, 0, count);
    tcase_add_loop_test(tests, long_sums_of_linear_lose_no_small_terms, 0, count);
    tcase_add_loop_test(tests, linear_takes_any_shape, 0, count);
    tcase_add_loop_test(tests, linear_overflows_only_if_its_result_does, 0, count);
}
