#include "fixtures.h"

#include <pthread.h>
#include <string.h>

mfut_device *device_named(const char *name)
{
    mfut_device *device = NULL;
    assert_ok(mfut_device_get(name, &device));
    return device;
}

mfut_device_stats stats_of(mfut_device *device)
{
    mfut_device_stats stats = {.struct_size = sizeof stats};
    assert_ok(mfut_device_get_stats(device, &stats));
    return stats;
}

mfut_stream *new_stream(mfut_device *device)
{
    mfut_stream *stream = NULL;
    assert_ok(mfut_stream_create(device, &stream));
    return stream;
}

mfut_stream *current_stream(mfut_device *device)
{
    mfut_stream *stream = NULL;
    assert_ok(mfut_stream_current(device, &stream));
    return stream;
}

void make_current(mfut_stream *stream)
{
    assert_ok(mfut_stream_set_current(stream, NULL));
}

int finish(mfut_future *f)
{
    int code = mfut_wait(f);
    mfut_release(f);
    return code;
}

int synchronize(mfut_stream *stream)
{
    mfut_future *f = NULL;
    int code = mfut_stream_future(stream, &f);
    return code ? code : finish(f);
}

int drain(mfut_device *device)
{
    mfut_future *f = NULL;
    int code = mfut_device_drain(device, &f);
    return code ? code : finish(f);
}

mfut_tensor *ramp(mfut_device *device, float first)
{
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = first + (float)i;
    mfut_tensor *t = NULL;
    assert_ok(mfut_tensor_create(device, FLOAT32, 1, (int64_t[]){LENGTH}, values, &t));
    return t;
}

mfut_tensor *apply(const char *op, mfut_tensor *a, mfut_tensor *b)
{
    mfut_tensor *inputs[] = {a, b};
    mfut_tensor *output = NULL;
    assert_ok(mfut_tensor_op(op, inputs, b ? 2 : 1, &output));
    return output;
}

mfut_future *future_of(mfut_tensor *t)
{
    mfut_future *f = NULL;
    assert_ok(mfut_create(&f));
    assert_ok(mfut_set_tensors(f, &t, 1));
    return f;
}

bool gives_ramp(mfut_future *read, float first, float step)
{
    float values[LENGTH];
    assert_ok(mfut_get(read, values, sizeof values));
    mfut_release(read);
    for (int i = 0; i < LENGTH; i++)
        if (values[i] != first + (float)i * step)
            return false;
    return true;
}

bool holds_ramp(mfut_tensor *t, float first, float step)
{
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(t, &read));
    return gives_ramp(read, first, step);
}

int code_of_read(mfut_tensor *t)
{
    mfut_future *read = NULL;
    int code = mfut_tensor_read(t, &read);
    return code ? code : finish(read);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool holding; /* guarded by the mutex */

static void set_holding(bool value)
{
    pthread_mutex_lock(&mutex);
    holding = value;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
}

void begin_holding(void)
{
    set_holding(true);
}

void let_go(void)
{
    set_holding(false);
}

bool is_holding(void)
{
    pthread_mutex_lock(&mutex);
    bool value = holding;
    pthread_mutex_unlock(&mutex);
    return value;
}

int block_while_holding(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&mutex);
    while (holding)
        pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
    return 0;
}

void hold(mfut_stream *stream)
{
    begin_holding();
    assert_ok(mfut_stream_call(stream, block_while_holding, NULL));
}

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

void let_others_run(mfut_device *device)
{
    mfut_stream *stream = new_stream(device);
    for (int trip = 0; trip < 4; trip++) {
        assert_ok(mfut_stream_call(stream, do_nothing, NULL));
        assert_ok(synchronize(stream));
    }
    mfut_stream_release(stream);
}

int same_shape(const DLTensor inputs[], size_t count, DLTensor *output, void *unused)
{
    (void)count;
    (void)unused;
    output->dtype = inputs->dtype;
    output->ndim = inputs->ndim;
    memcpy(output->shape, inputs->shape, (size_t)inputs->ndim * sizeof *inputs->shape);
    return 0;
}
