/* The ways in which one stream comes to wait for another. */
#include "fixtures.h"

/* The writer is current and held back, and sum = x + x is behind the hold. A consumer either reads
 * the sum, or puts a probe on the stream that should be waiting. */
struct scene {
    mfut_device *device;
    mfut_stream *writer, *other;
    mfut_tensor *x, *sum;
    mfut_future *read;
    bool probe_came_second;
};

static int run_probe(void *arg)
{
    struct scene *scene = arg;
    scene->probe_came_second = !is_holding();
    return 0;
}

static void probe_other(struct scene *scene)
{
    assert_ok(mfut_stream_call(scene->other, run_probe, scene));
}

static void by_read(struct scene *scene)
{
    make_current(scene->other);
    assert_ok(mfut_tensor_read(scene->sum, &scene->read));
}

static void by_operator(struct scene *scene)
{
    make_current(scene->other);
    mfut_tensor *same = apply("relu", scene->sum, NULL);
    assert_ok(mfut_tensor_read(same, &scene->read));
    mfut_tensor_release(same);
}

static void by_copy(struct scene *scene)
{
    mfut_tensor *copy = NULL;
    make_current(scene->other);
    assert_ok(mfut_tensor_to(scene->sum, scene->device, &copy));
    assert_ok(mfut_tensor_read(copy, &scene->read));
    mfut_tensor_release(copy);
}

static void by_own_reader(struct scene *scene)
{
    assert_ok(mfut_tensor_use_readonly(scene->sum, scene->other, NULL));
    probe_other(scene);
}

static void by_overwriting_input(struct scene *scene)
{
    assert_ok(mfut_tensor_use(scene->x, scene->other, NULL));
    probe_other(scene);
}

static void after_own_writer(struct scene *scene)
{
    assert_ok(mfut_tensor_use(scene->x, scene->writer, NULL));
    assert_ok(mfut_tensor_use_readonly(scene->x, scene->other, NULL));
    probe_other(scene);
}

static void by_loan(struct scene *scene)
{
    DLManagedTensor *loan = NULL;
    assert_ok(mfut_tensor_to_dlpack(scene->sum, scene->other, &loan));
    probe_other(scene);
    loan->deleter(loan);
}

static void wait_on_other(struct scene *scene, mfut_future *f)
{
    make_current(scene->other);
    assert_ok(finish(f));
    probe_other(scene);
}

static void by_wait(struct scene *scene)
{
    wait_on_other(scene, future_of(scene->sum));
}

/* The tensor is ready, but the future stands for all that the setter's stream had. */
static void by_wait_for_setter(struct scene *scene)
{
    wait_on_other(scene, future_of(scene->x));
}

static void by_link(struct scene *scene)
{
    mfut_future *source = future_of(scene->sum);
    mfut_future *link = NULL;
    assert_ok(mfut_create(&link));
    assert_ok(mfut_forward(link, &source));
    wait_on_other(scene, link);
}

typedef int collect_fn(mfut_future *const futures[], size_t count, mfut_future **collected);

static mfut_future *wrap(mfut_future *input, collect_fn *collect)
{
    mfut_future *collected = NULL;
    assert_ok(collect(&input, 1, &collected));
    mfut_release(input);
    return collected;
}

static void by_getting_the_winner(struct scene *scene)
{
    mfut_future *any = wrap(future_of(scene->sum), mfut_collect_any);
    size_t winner = SIZE_MAX;
    make_current(scene->other);
    assert_ok(mfut_get(any, &winner, sizeof winner));
    probe_other(scene);
    mfut_release(any);
}

static void by_collections(struct scene *scene)
{
    wait_on_other(scene, wrap(wrap(future_of(scene->sum), mfut_collect_any), mfut_collect_all));
}

static void probe_current(mfut_future *f, void *arg)
{
    (void)f;
    struct scene *scene = arg;
    mfut_stream *stream = NULL;
    if (mfut_stream_current(scene->device, &stream) == 0 && stream != scene->writer)
        (void)mfut_stream_call(stream, run_probe, scene);
}

static int probe_in_then(mfut_future *parent, mfut_future *result, void *scene)
{
    (void)result;
    probe_current(parent, scene);
    return 0;
}

static void by_callback(struct scene *scene)
{
    mfut_future *f = future_of(scene->sum);
    assert_ok(mfut_add_done_callback(f, probe_current, scene));
    ck_assert_ptr_eq(current_stream(scene->device), scene->writer);
    mfut_release(f);
}

static void by_then_of_collection(struct scene *scene)
{
    mfut_future *f = wrap(future_of(scene->sum), mfut_collect_all);
    assert_ok(mfut_chain(&f, probe_in_then, scene));
    assert_ok(finish(f));
}

static const struct {
    const char *name;
    void (*consume)(struct scene *scene);
} orderings[] = {{"a read", by_read},
                 {"an operator", by_operator},
                 {"a copy", by_copy},
                 {"the program's own reader", by_own_reader},
                 {"a writer of the input", by_overwriting_input},
                 {"a reader after the program's own writer", after_own_writer},
                 {"a DLPack borrower", by_loan},
                 {"a wait", by_wait},
                 {"a wait for the setter's other work", by_wait_for_setter},
                 {"a wait for a link", by_link},
                 {"a wait for nested collections", by_collections},
                 {"mfut_get of a collection", by_getting_the_winner},
                 {"a callback", by_callback},
                 {"a then function of a collection", by_then_of_collection}};

const int ordering_count = sizeof orderings / sizeof *orderings;

bool keeps_order(mfut_device *device, int ordering, const char **name)
{
    /* Each scene has values of its own, so memory that an earlier one left cannot look right. */
    float first = (float)(1000 * (ordering + 1));
    struct scene scene = {.device = device,
                          .writer = new_stream(device),
                          .other = new_stream(device),
                          .x = ramp(device, first)};
    mfut_stream *before = current_stream(device);
    assert_ok(drain(device));
    make_current(scene.writer);
    hold(scene.writer);
    scene.sum = apply("add", scene.x, scene.x);

    *name = orderings[ordering].name;
    orderings[ordering].consume(&scene);
    let_others_run(device);
    let_go();
    assert_ok(drain(device));

    make_current(before);
    mfut_tensor_release(scene.x);
    mfut_tensor_release(scene.sum);
    mfut_stream_release(scene.writer);
    mfut_stream_release(scene.other);
    return scene.read ? gives_ramp(scene.read, 2 * first, 2) : scene.probe_came_second;
}
