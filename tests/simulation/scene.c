#include "simulation.h"

struct scene scene;

static void note_freed(void *value)
{
    expect(scene.users == 0, FREED_EARLY);
    scene.freed++;
    *(int *)value = 0;
}

void set_scene_value(mfut_future *f)
{
    static int value;
    value = SCENE_VALUE;
    scene.made++;
    expect_ok(mfut_set_result_owned(f, &value, sizeof value, note_freed));
}

static int make(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    scene.handlers_run++;
    set_scene_value(result);
    return 0;
}

static int make_later(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    (void)unused;
    scene.handlers_run++;
    int code = mfut_create(&scene.later);
    return code ? code : mfut_set_from(result, scene.later);
}

static int keep(const mfut_rpc_call *call, mfut_future *result, void *place)
{
    (void)result;
    scene.handlers_run++;
    expect(mfut_rref_confirmed(call->args->rrefs[0]), "a handler ran before its fork was known");
    *(mfut_rref **)place = mfut_rref_retain(call->args->rrefs[0]);
    return 0;
}

static int echo(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    scene.handlers_run++;
    return mfut_rpc_set_result(result, call->args);
}

void open_scene_with(size_t max_queued_bytes)
{
    scene = (struct scene){0};
    open_network_with(SCENE_RANKS, &(struct limits){SCENE_MAX_MESSAGE, max_queued_bytes}, false);
    for (int rank = 0; rank < SCENE_RANKS; rank++) {
        mfut_rpc *rpc = network.rpc[rank];
        expect_ok(mfut_rpc_register(rpc, "make", make, NULL, NULL));
        expect_ok(mfut_rpc_register(rpc, "make_later", make_later, NULL, NULL));
        expect_ok(mfut_rpc_register(rpc, "keep", keep, &scene.held[rank], NULL));
        expect_ok(mfut_rpc_register(rpc, "echo", echo, NULL, NULL));
    }
}

void open_scene(void)
{
    open_scene_with(PTRDIFF_MAX);
}

void make_remotely(const char *function, double timeout)
{
    mfut_rpc_call_options options = {.struct_size = sizeof options, .timeout = timeout};
    scene.users++;
    expect_ok(mfut_rpc_remote(network.rpc[A], B, function, NULL, &options, &scene.held[A]));
}

void pass(int from, int to)
{
    mfut_rpc_message args = {.rrefs = &scene.held[from], .rref_count = 1};
    scene.users++;
    expect_ok(mfut_rpc_async(network.rpc[from], to, "keep", &args, NULL, NULL));
}

void drop(int rank)
{
    mfut_rref *rref = scene.held[rank];
    scene.held[rank] = NULL;
    scene.users -= rref != NULL;
    mfut_rref_release(rref);
}

mfut_future *fetch(int rank)
{
    mfut_future *value = NULL;
    expect_ok(mfut_rref_to_here(scene.held[rank], &value));
    return value;
}

void expect_scene_value(mfut_future *f)
{
    const void *data = NULL;
    if (expect_ok(mfut_value(f, &data, NULL)))
        expect(*(const int *)data == SCENE_VALUE, "a reader saw another value");
    mfut_release(f);
}

void finish_scene(void)
{
    settle();
    for (int rank = 0; rank < SCENE_RANKS; rank++)
        drop(rank);
    settle();
    expect(scene.made <= 1, "a handler ran twice");
    expect(scene.freed == scene.made, "a value was not freed exactly once");
    expect_empty_tables();
    close_network();
}
