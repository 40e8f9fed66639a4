/* A 784-256-64-10 network whose layers are dealt out to the ranks. Batches flow through them as
 * through a pipeline: each is sent on when its own kernels have finished, and no rank ever waits
 * for its whole device. The last rank compares the answers with plain C.
 *
 * usage: mpiexec -n 3 mlp [DEVICE], such as cpu, opencl or cuda:1 */
#include <math.h>
#include <mfut/device.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 3, PIXELS = 784, CLASSES = 10, BATCHES = 8, BATCH_SIZE = 16 };

static const int widths[LAYERS + 1] = {PIXELS, 256, 64, CLASSES};
static const DLDataType float32 = {kDLFloat, 32, 1};

static struct layer {
    float *weights, *biases;
    mfut_tensor *device_weights, *device_biases; /* only on the rank that runs it */
} layers[LAYERS];

static struct batch {
    int number;
    float images[BATCH_SIZE][PIXELS];
    mfut_tensor *input;
} batches[BATCHES];

static int rank, ranks, first_layer, end_layer;
static mfut_device *device;

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "mlp: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

/* Every rank generates the same numbers, between -scale and scale. */
static void generate(float values[], size_t count, float scale)
{
    static uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525U + 1013904223U;
        values[i] = scale * ((float)(state >> 8) / (1 << 23) - 1);
    }
}

static void generate_model_and_images(void)
{
    for (int i = 0; i < LAYERS; i++) {
        size_t inputs = (size_t)widths[i], outputs = (size_t)widths[i + 1];
        layers[i].weights = malloc(outputs * inputs * sizeof(float));
        layers[i].biases = malloc(outputs * sizeof(float));
        if (!layers[i].weights || !layers[i].biases)
            die("out of memory");
        generate(layers[i].weights, outputs * inputs, sqrtf(6.0F / (float)inputs));
        generate(layers[i].biases, outputs, 0.5F);
    }
    for (int i = 0; i < BATCHES; i++) {
        batches[i].number = i;
        for (int image = 0; image < BATCH_SIZE; image++)
            generate(batches[i].images[image], PIXELS, 1);
    }
}

static void move_layers_to_device(void)
{
    for (int i = first_layer; i < end_layer; i++) {
        const int64_t shape[] = {widths[i + 1], widths[i]};
        struct layer *layer = &layers[i];
        check(
            mfut_tensor_create(device, float32, 2, shape, layer->weights, &layer->device_weights));
        check(mfut_tensor_create(device, float32, 1, shape, layer->biases, &layer->device_biases));
    }
}

static void classify_in_plain_c(const float image[PIXELS], double scores[CLASSES])
{
    double x[PIXELS], y[PIXELS] = {0}, total = 0;
    for (int k = 0; k < PIXELS; k++)
        x[k] = image[k];
    for (int i = 0; i < LAYERS; i++) {
        for (int j = 0; j < widths[i + 1]; j++) {
            y[j] = layers[i].biases[j];
            for (int k = 0; k < widths[i]; k++)
                y[j] += x[k] * layers[i].weights[j * widths[i] + k];
        }
        for (int j = 0; j < widths[i + 1]; j++)
            x[j] = fmax(y[j], 0);
    }
    for (int j = 0; j < CLASSES; j++)
        total += exp(y[j]);
    for (int j = 0; j < CLASSES; j++)
        scores[j] = y[j] - log(total);
}

static void compare_with_plain_c(const struct batch *batch, mfut_future *read)
{
    float scores[BATCH_SIZE][CLASSES];
    check(mfut_get(read, scores, sizeof scores));
    for (int image = 0; image < BATCH_SIZE; image++) {
        double expected[CLASSES];
        classify_in_plain_c(batch->images[image], expected);
        for (int j = 0; j < CLASSES; j++)
            if (!(fabs(scores[image][j] - expected[j]) < 1e-3)) /* which a NaN fails too */
                die("the device and plain C disagree");
    }
}

/* Replaces *x with the operator's output. The work that reads the old one keeps it alive. */
static void apply(const char *op, mfut_tensor **x, const struct layer *layer)
{
    mfut_tensor *inputs[] = {*x, layer ? layer->device_weights : NULL,
                             layer ? layer->device_biases : NULL};
    check(mfut_tensor_op(op, inputs, layer ? 3 : 1, x));
    mfut_tensor_release(inputs[0]);
}

/* Nothing here waits. result ends when the batch has been sent on or, on the last rank, read. */
static int run_layers(struct batch *batch, mfut_future *result)
{
    mfut_tensor *x = batch->input;
    mfut_future *passed_on;
    for (int i = first_layer; i < end_layer; i++) {
        apply("linear", &x, &layers[i]);
        apply(i < LAYERS - 1 ? "relu" : "log_softmax", &x, NULL);
    }
    if (rank < ranks - 1)
        check(mfut_tensor_isend(x, rank + 1, batch->number, MPI_COMM_WORLD, &passed_on));
    else
        check(mfut_tensor_read(x, &passed_on));
    mfut_tensor_release(x);
    return mfut_forward(result, &passed_on);
}

static int upload_and_run(mfut_future *result, void *arg)
{
    struct batch *batch = arg;
    check(mfut_tensor_create(device, float32, 2, (int64_t[]){BATCH_SIZE, PIXELS}, batch->images,
                             &batch->input));
    return run_layers(batch, result);
}

static int run_received(mfut_future *received, mfut_future *result, void *batch)
{
    check(mfut_value(received, NULL, NULL));
    return run_layers(batch, result);
}

static mfut_future *start(struct batch *batch)
{
    mfut_future *f;
    if (rank == 0) {
        check(mfut_device_submit(device, sizeof batch->images, upload_and_run, batch, &f));
        return f;
    }
    check(mfut_tensor_create(device, float32, 2, (int64_t[]){BATCH_SIZE, widths[first_layer]}, NULL,
                             &batch->input));
    check(mfut_tensor_irecv(batch->input, rank - 1, batch->number, MPI_COMM_WORLD, &f));
    check(mfut_chain(&f, run_received, batch));
    return f;
}

static void report(void)
{
    mfut_device_stats stats = {.struct_size = sizeof stats};
    check(mfut_device_get_stats(device, &stats));
    unsigned long mine[] = {stats.operators, stats.fallbacks}, all[2];
    MPI_Reduce(mine, all, 2, MPI_UNSIGNED_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("mlp: ok on %d rank%s: %lu operators on %s, %lu of them by fallback\n", ranks,
               ranks == 1 ? "" : "s", all[0], mfut_device_name(device), all[1]);
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 2)
        die("usage: mlp [DEVICE]");
    check(mfut_init(NULL));
    check(mfut_device_get(argc == 2 ? argv[1] : "cpu", &device));

    /* With more ranks than layers, some only pass the batches on. */
    first_layer = rank * LAYERS / ranks;
    end_layer = (rank + 1) * LAYERS / ranks;
    generate_model_and_images();
    move_layers_to_device();

    mfut_future *finished[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        finished[i] = start(&batches[i]);
    for (int i = 0; i < BATCHES; i++) {
        check(mfut_wait(finished[i]));
        if (rank == ranks - 1)
            compare_with_plain_c(&batches[i], finished[i]);
        mfut_release(finished[i]);
    }
    report();

    for (int i = 0; i < LAYERS; i++) {
        mfut_tensor_release(layers[i].device_weights);
        mfut_tensor_release(layers[i].device_biases);
        free(layers[i].weights);
        free(layers[i].biases);
    }
    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
