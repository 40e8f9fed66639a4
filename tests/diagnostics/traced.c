/* Writes the traces that check_traces.py reads, each under its own prefix in FOLDER.
 *
 * usage: launch 2 traced FOLDER */
#include <limits.h>
#include <mfut.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#ifndef WITHOUT_RPC
#include <mfut/rpc.h>
#endif
#ifndef WITHOUT_DEVICE
#include <mfut/device.h>
#endif

static const char *folder;
static int rank;

static void check_at(int code, int line)
{
    if (code == 0)
        return;
    fprintf(stderr, "traced.c:%d: %d: %s\n", line, code, mfut_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}
#define check(call) check_at(call, __LINE__)

static void start(const char *name)
{
    char prefix[PATH_MAX];
    snprintf(prefix, sizeof prefix, "%s/%s", folder, name);
    setenv("MFUT_TRACE", prefix, 1);
    check(mfut_init(NULL));
}

static mfut_future *promise(const char *name)
{
    mfut_future *f;
    check(mfut_create(&f));
    check(mfut_set_name(f, name));
    return f;
}

static void end(mfut_future *f)
{
    check(mfut_set_result(f, NULL, 0));
    mfut_release(f);
}

static void finish(mfut_future *f)
{
    check(mfut_wait(f));
    mfut_release(f);
}

static int succeed(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    (void)result;
    (void)unused;
    return 0;
}

static int link_to(mfut_future *result, void *source)
{
    return mfut_set_from(result, source);
}

static void trace_a_graph(void)
{
    mfut_future *a = promise("a"), *b = promise("b"), *failed = promise("failed"), *f[2], *all;
    check(mfut_then(a, succeed, NULL, &f[0]));
    check(mfut_set_name(f[0], "child"));
    f[1] = b;
    check(mfut_collect_all(f, 2, &all));
    check(mfut_set_name(all, "all"));
    end(a);
    end(b);
    mfut_release(f[0]);
    finish(all);
    check(mfut_set_error(failed, 42, "on purpose"));
    check(mfut_wait(failed) != 42);
    mfut_release(failed);

    check(mfut_irecv(NULL, 0, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD, &f[0]));
    check(mfut_isend(NULL, 0, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD, &f[1]));
    finish(f[0]);
    finish(f[1]);
}

/* The pool's only thread takes the parent first, and so has recorded its ending by the child's
 * turn. */
static void trace_tasks(void)
{
    mfut_pool *pool;
    mfut_future *go = promise("go"), *first, *second;
    check(mfut_pool_create(1, &pool));
    check(mfut_then_on(pool, go, succeed, NULL, &first));
    check(mfut_then_on(pool, first, succeed, NULL, &second));
    check(mfut_set_name(first, "first task"));
    check(mfut_set_name(second, "second task"));
    end(go);
    finish(first);
    finish(second);
    check(mfut_pool_destroy(pool));
}

static void trace_a_throttle(void)
{
    mfut_throttle *t;
    mfut_throttle_options options = {.struct_size = sizeof options, .max_inflight = 1};
    mfut_future *work = promise("work"), *queued;
    check(mfut_throttle_create(&options, &t));
    check(mfut_throttle_submit(t, 0, link_to, work, NULL));
    check(mfut_throttle_submit(t, 0, link_to, work, &queued));
    check(mfut_set_name(queued, "queued"));
    check(mfut_set_result(work, NULL, 0));
    finish(queued);
    check(mfut_throttle_destroy(t));
    mfut_release(work);
}

#ifndef WITHOUT_RPC
static int greet(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)call;
    return succeed(NULL, result, unused);
}

static void trace_a_call(void)
{
    mfut_rpc *rpc;
    mfut_future *reply;
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_register(rpc, "greet", greet, NULL, NULL));
    check(mfut_rpc_start(rpc));
    check(mfut_rpc_async(rpc, 1 - rank, "greet", NULL, NULL, &reply));
    finish(reply);
    check(mfut_rpc_shutdown(rpc));
}
#endif

#ifndef WITHOUT_DEVICE
static int block_until_stalled(void *device)
{
    mfut_device_stats stats = {.struct_size = sizeof stats};
    while (mfut_device_get_stats(device, &stats) == 0 && stats.stalls == 0)
        sched_yield();
    return 0;
}

static void trace_device_work(void)
{
    mfut_device *cpu;
    mfut_stream *stream;
    mfut_tensor *t[3];
    mfut_future *read;
    check(mfut_device_get("cpu", &cpu));
    check(mfut_stream_current(cpu, &stream));
    check(mfut_tensor_create(cpu, (DLDataType){kDLFloat, 32, 1}, 1, (int64_t[]){1}, (float[]){1},
                             &t[0]));
    check(mfut_device_drain(cpu, &read));
    finish(read);
    check(mfut_stream_call(stream, block_until_stalled, cpu));
    check(mfut_tensor_op("relu", &t[0], 1, &t[1]));
    check(mfut_tensor_op("relu", &t[1], 1, &t[2]));
    check(mfut_tensor_read(t[2], &read));
    finish(read);
    for (int i = 0; i < 3; i++)
        mfut_tensor_release(t[i]);
}
#endif

static void trace_events(void)
{
    setenv("MFUT_MAX_INFLIGHT", "1", 1);
    start("events");
    trace_a_graph();
    trace_tasks();
    trace_a_throttle();
#ifndef WITHOUT_RPC
    trace_a_call();
#endif
#ifndef WITHOUT_DEVICE
    trace_device_work();
#endif
    mfut_future *kept = promise("kept past finalize");
    check(mfut_finalize());
    mfut_release(kept);
}

/* FOLDER/names has a name after another, each ended by a zero byte. */
static void trace_names(void)
{
    char path[PATH_MAX];
    char *name = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "%s/names", folder);
    FILE *file = fopen(path, "r");
    check(!file);
    start("names");
    while (getdelim(&name, &capacity, '\0', file) > 0)
        end(promise(name));
    check(mfut_finalize());
    free(name);
    fclose(file);
}

static void trace_twice(void)
{
    start("twice");
    mfut_future *old = promise("first run");
    check(mfut_init(NULL));
    check(mfut_finalize());
    end(promise("after an inner finalize"));
    check(mfut_finalize());
    start("twice");
    mfut_release(old);
    end(promise("second run"));
    check(mfut_finalize());
}

/* Some 3 MiB. */
static void flood(const char *name)
{
    char filler[1000] = "";
    memset(filler, 'x', sizeof filler - 1);
    start(name);
    for (int i = 0; i < 1000; i++)
        end(promise(filler));
    check(mfut_finalize());
}

static void trace_too_much(void)
{
    setenv("MFUT_TRACE_LIMIT", " 1 ", 1);
    flood("limited");
    flood("limited");
    unsetenv("MFUT_TRACE_LIMIT");

    struct rlimit before;
    check(getrlimit(RLIMIT_FSIZE, &before));
    signal(SIGXFSZ, SIG_IGN);
    check(setrlimit(RLIMIT_FSIZE, &(struct rlimit){200000, before.rlim_max}));
    flood("full");
    check(setrlimit(RLIMIT_FSIZE, &before));
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check(argc != 2);
    folder = argv[1];
    trace_events();
    if (rank == 0) {
        trace_names();
        trace_twice();
        trace_too_much();
    }
    start("unfinalized");
    end(promise("left to MPI_Finalize"));
    MPI_Finalize();
    puts("traced");
    return 0;
}
