/* Tensors on the cpu: operators on two streams, throttled launches, and messages. */
#include "soak.h"

#include <mfut/device.h>

enum { MAX_ELEMENTS = 4096 };

/* Small whole numbers, on which float arithmetic is exact. */
struct vector {
    uint64_t key;
    int64_t length;
};

static mfut_device *cpu;
static mfut_stream *side_stream;

static float element(const struct vector *x, int64_t index)
{
    return (float)((x->key + 7 * (uint64_t)index) % 201) - 100;
}

static mfut_tensor *new_tensor(int64_t length, const float *elements)
{
    mfut_tensor *t;
    must(mfut_tensor_create(cpu, (DLDataType){kDLFloat, 32, 1}, 1, &length, elements, &t));
    return t;
}

/* Enqueues relu(x + x). */
static mfut_tensor *compute(const struct vector *x)
{
    float elements[MAX_ELEMENTS];
    for (int64_t i = 0; i < x->length; i++)
        elements[i] = element(x, i);
    mfut_tensor *input = new_tensor(x->length, elements), *sum, *output;
    must(mfut_tensor_op("add", (mfut_tensor *[]){input, input}, 2, &sum));
    must(mfut_tensor_op("relu", &sum, 1, &output));
    mfut_tensor_release(input);
    mfut_tensor_release(sum);
    return output;
}

static int count_right_elements(mfut_future *bytes, mfut_future *result, void *arg)
{
    const struct vector *x = arg;
    const void *data;
    size_t size;
    uint64_t right = 0;
    must(mfut_value(bytes, &data, &size));
    require(size == (size_t)x->length * sizeof(float));
    for (int64_t i = 0; i < x->length; i++)
        right += ((const float *)data)[i] == (element(x, i) > 0 ? 2 * element(x, i) : 0);
    return set_word(result, right);
}

static void expect_computed(const char *what, mfut_future *bytes, struct vector *x)
{
    must(mfut_chain(&bytes, count_right_elements, x));
    expect_word(what, bytes, (uint64_t)x->length);
}

static int read_and_release(mfut_future *parent, mfut_future *result, void *tensor)
{
    (void)parent;
    mfut_future *bytes;
    must(mfut_tensor_read(tensor, &bytes));
    mfut_tensor_release(tensor);
    return mfut_forward(result, &bytes);
}

static int read_value(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)unused;
    mfut_tensor *const *tensors;
    size_t count;
    must(mfut_tensors(parent, &tensors, &count));
    require(count == 1);
    return read_and_release(parent, result, mfut_tensor_retain(tensors[0]));
}

static int launch(mfut_future *result, void *x)
{
    mfut_tensor *output = compute(x);
    int code = mfut_set_tensors(result, &output, 1);
    mfut_tensor_release(output);
    return code;
}

static struct vector draw_vector(void)
{
    uint64_t key = draw() >> 1;
    return (struct vector){.key = key, .length = (int64_t)draw_size(MAX_ELEMENTS)};
}

static void launch_through_throttle(void)
{
    static struct vector x;
    mfut_future *f;
    x = draw_vector();
    must(mfut_device_submit(cpu, 3 * (size_t)x.length * sizeof(float), launch, &x, &f));
    must(mfut_chain(&f, read_value, NULL));
    expect_computed("a launch on a device", f, &x);
}

static void exchange_tensors(void)
{
    static struct vector theirs;
    struct neighbours ranks = draw_neighbours();
    struct vector ours = theirs = draw_vector();
    ours.key += world_rank;
    theirs.key += ranks.from;

    mfut_future *f;
    mfut_tensor *incoming = new_tensor(theirs.length, NULL);
    must(mfut_tensor_irecv(incoming, ranks.from, TAG_TENSOR, MPI_COMM_WORLD, &f));
    must(mfut_chain(&f, read_and_release, incoming));
    expect_computed("a tensor from another rank", f, &theirs);

    mfut_stream *previous;
    must(mfut_stream_set_current(side_stream, &previous));
    mfut_tensor *outgoing = compute(&ours);
    must(mfut_stream_set_current(previous, NULL));
    must(mfut_tensor_isend(outgoing, ranks.to, TAG_TENSOR, MPI_COMM_WORLD, &f));
    mfut_tensor_release(outgoing);
    expect_empty("a tensor's send", f);
}

static void open_device(void)
{
    must(mfut_device_get("cpu", &cpu));
    must(mfut_stream_create(cpu, &side_stream));
}

static void start(void)
{
    mfut_future *drain;
    launch_through_throttle();
    exchange_tensors();
    must(mfut_device_drain(cpu, &drain));
    expect_empty("a device's drain", drain);
}

static void count_memory(void)
{
    mfut_device_stats stats = {.struct_size = sizeof stats};
    must(mfut_device_get_stats(cpu, &stats));
    count_alive("device launches", stats.inflight + stats.queued);
    count_alive("device bytes", stats.bytes_in_use);
}

static void forget_tensor(void)
{
    new_tensor(1, NULL);
}

static void empty_cache(void)
{
    must(mfut_device_empty_cache(cpu));
}

static void close_device(void)
{
    mfut_stream_release(side_stream);
}

const struct activity device_work = {.open = open_device,
                                     .start = start,
                                     .count = count_memory,
                                     .forget = forget_tensor,
                                     .trim = empty_cache,
                                     .close = close_device};
