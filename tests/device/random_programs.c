/* Random programs on several streams and two devices, against the same steps made one by one. The
 * program's own kernels and its borrowers work on the cpu, where they can reach the elements. */
#include "rules.h"

#include <sched.h>
#include <string.h>

enum { PROGRAMS = 12, STEPS = 120, TENSORS = 6, STREAMS = 3 };

/* All of a tensor's elements are equal, and stay whole numbers that a float holds exactly. */
struct model {
    float value;
    bool failed;
};

struct kernel {
    const float *from; /* NULL for none */
    float *to;
    int dawdles;
    bool fails;
};

struct program {
    uint64_t random;
    mfut_device *devices[2]; /* the cpu, and the one under test */
    mfut_stream *streams[2][STREAMS];
    mfut_tensor *tensors[TENSORS];
    struct model models[TENSORS];
    struct kernel kernels[2 * STEPS];
    int kernel_count;
    struct expectation {
        mfut_future *future;
        struct model model;
        bool is_read;
    } expected[2 * STEPS + TENSORS];
    int expected_count;
    struct model in_transit[STEPS]; /* sent, and not yet received */
    int sent, received;
};

static int pick(struct program *program, int count)
{
    return (int)(next_random(&program->random) % (uint64_t)count);
}

static void expect(struct program *program, mfut_future *f, struct model model, bool is_read)
{
    program->expected[program->expected_count++] = (struct expectation){f, model, is_read};
}

static void replace(struct program *program, int index, mfut_tensor *t, struct model model)
{
    mfut_tensor_release(program->tensors[index]);
    program->tensors[index] = t;
    program->models[index] = model;
}

static void write_anew(struct program *program, int index)
{
    float values[LENGTH];
    program->models[index] = (struct model){(float)pick(program, 100), false};
    for (int i = 0; i < LENGTH; i++)
        values[i] = program->models[index].value;
    assert_ok(mfut_tensor_write(program->tensors[index], values));
}

static void read_tensor(struct program *program, int index)
{
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(program->tensors[index], &read));
    expect(program, read, program->models[index], true);
}

static void move_to(struct program *program, int index, mfut_device *device)
{
    mfut_tensor *copy = NULL;
    assert_ok(mfut_tensor_to(program->tensors[index], device, &copy));
    replace(program, index, copy, program->models[index]);
}

static void bring_to(struct program *program, int index, mfut_device *device)
{
    if (mfut_tensor_device(program->tensors[index]) != device)
        move_to(program, index, device);
}

static int run_kernel(void *arg)
{
    const struct kernel *kernel = arg;
    for (int i = 0; i < kernel->dawdles; i++)
        sched_yield();
    for (int i = 0; i < LENGTH; i++)
        kernel->to[i] = (kernel->from ? kernel->from[i] : kernel->to[i]) + 1;
    return kernel->fails ? broken_function(NULL) : 0;
}

static void enqueue_kernel(struct program *program, mfut_stream *stream, struct kernel kernel)
{
    kernel.dawdles = pick(program, 4) * 20;
    program->kernels[program->kernel_count] = kernel;
    assert_ok(mfut_stream_call(stream, run_kernel, &program->kernels[program->kernel_count++]));
}

/* A failure counts against all that is still declared on its stream, so such a kernel gets its own.
 */
static void own_kernel(struct program *program, int from, int to)
{
    bool fails = pick(program, 8) == 0;
    mfut_stream *stream =
        fails ? new_stream(program->devices[0]) : program->streams[0][pick(program, STREAMS)];
    DLTensor input, output;
    bring_to(program, from, program->devices[0]);
    bring_to(program, to, program->devices[0]);
    assert_ok(mfut_tensor_use_readonly(program->tensors[from], stream, &input) ||
              mfut_tensor_use(program->tensors[to], stream, &output));
    enqueue_kernel(program, stream, (struct kernel){input.data, output.data, .fails = fails});
    program->models[to].value = program->models[from].value + 1;
    program->models[to].failed |= fails || program->models[from].failed;
    if (fails)
        mfut_stream_release(stream);
}

/* The owner reads in the middle of the loan. A failure may or may not be known yet. */
static void lend(struct program *program, int index)
{
    mfut_stream *stream = program->streams[0][pick(program, STREAMS)];
    DLManagedTensor *loan = NULL;
    bring_to(program, index, program->devices[0]);
    if (mfut_tensor_to_dlpack(program->tensors[index], stream, &loan) != 0) {
        ck_assert(program->models[index].failed);
        return;
    }
    enqueue_kernel(program, stream, (struct kernel){.to = loan->dl_tensor.data});
    program->models[index].value++;
    mfut_tensor *copy = apply("relu", program->tensors[index], NULL);
    mfut_future *read = NULL;
    assert_ok(mfut_tensor_read(copy, &read));
    expect(program, read, program->models[index], true);
    mfut_tensor_release(copy);
    enqueue_kernel(program, stream, (struct kernel){.to = loan->dl_tensor.data});
    program->models[index].value++;
    loan->deleter(loan);
}

static void receive(struct program *program, int index)
{
    mfut_future *f = NULL;
    assert_ok(mfut_tensor_irecv(program->tensors[index], 0, 0, MPI_COMM_SELF, &f));
    program->models[index] = program->in_transit[program->received++];
    expect(program, f, program->models[index], false);
}

static void send(struct program *program, int index)
{
    mfut_future *f = NULL;
    assert_ok(mfut_tensor_isend(program->tensors[index], 0, 0, MPI_COMM_SELF, &f));
    program->in_transit[program->sent++] = program->models[index];
    expect(program, f, program->models[index], false);
}

static void add(struct program *program, int a, int b, int to)
{
    struct model sum = {program->models[a].value + program->models[b].value,
                        program->models[a].failed || program->models[b].failed};
    bring_to(program, b, mfut_tensor_device(program->tensors[a]));
    if (sum.value < 1e6F)
        replace(program, to, apply("add", program->tensors[a], program->tensors[b]), sum);
}

enum step { WRITE, ADD, BREAK, MOVE, OWN_KERNEL, LEND, SEND, RECEIVE, READ, PROGRESS, KINDS };

static void take_step(struct program *program)
{
    int a = pick(program, TENSORS), b = pick(program, TENSORS);
    for (int i = 0; i < 2; i++)
        make_current(program->streams[i][pick(program, STREAMS)]);
    enum step step = (enum step)pick(program, KINDS);
    if (step == WRITE)
        write_anew(program, a);
    else if (step == ADD)
        add(program, a, b, pick(program, TENSORS));
    else if (step == BREAK && pick(program, 4) == 0)
        replace(program, b, apply("broken", program->tensors[a], NULL), (struct model){0, true});
    else if (step == MOVE)
        move_to(program, a, program->devices[b % 2]);
    else if (step == OWN_KERNEL)
        own_kernel(program, a, b);
    else if (step == LEND)
        lend(program, a);
    else if (step == SEND)
        send(program, a);
    else if (step == RECEIVE && program->received < program->sent)
        receive(program, a);
    else if (step == PROGRESS)
        (void)mfut_progress();
    else
        read_tensor(program, a);
}

static void check_results(const struct program *program, uint64_t seed)
{
    for (int i = 0; i < program->expected_count; i++) {
        const struct expectation *expected = &program->expected[i];
        int code = mfut_wait(expected->future);
        ck_assert_msg((code != 0) == expected->model.failed, "program %llu, result %d: code %d",
                      (unsigned long long)seed, i, code);
        if (code || !expected->is_read)
            mfut_release(expected->future);
        else
            ck_assert_msg(gives_ramp(expected->future, expected->model.value, 0),
                          "program %llu, result %d: other elements", (unsigned long long)seed, i);
    }
}

static void run_program(mfut_device *device, uint64_t seed)
{
    static struct program program;
    program = (struct program){seed, .devices = {device_named("cpu"), device}};
    mfut_stream *usual[] = {current_stream(program.devices[0]), current_stream(device)};
    for (int i = 0; i < 2 * STREAMS; i++)
        program.streams[i % 2][i / 2] = new_stream(program.devices[i % 2]);
    for (int i = 0; i < TENSORS; i++) {
        program.tensors[i] = ramp(program.devices[i % 2], 0);
        write_anew(&program, i);
    }
    for (int i = 0; i < STEPS; i++)
        take_step(&program);
    while (program.received < program.sent)
        receive(&program, pick(&program, TENSORS));
    for (int i = 0; i < TENSORS; i++) {
        read_tensor(&program, i);
        mfut_tensor_release(program.tensors[i]);
    }
    check_results(&program, seed);
    for (int i = 0; i < 2; i++) {
        (void)drain(program.devices[i]);
        make_current(usual[i]);
    }
    for (int i = 0; i < 2 * STREAMS; i++)
        mfut_stream_release(program.streams[i % 2][i / 2]);
}

START_TEST(each_result_is_that_of_the_steps_made_one_by_one)
{
    mfut_device *device = device_of_run(_i);
    uint64_t seed = test_seed();
    for (int i = 0; i < PROGRAMS; i++)
        run_program(device, seed + (uint64_t)i);
    assert_ok(mfut_finalize() || mfut_init(NULL));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, 0);
}
END_TEST

void add_random_programs(TCase *tests)
{
    add_on_each_device(tests, each_result_is_that_of_the_steps_made_one_by_one);
}
