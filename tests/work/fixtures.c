#include "fixtures.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

mfut_future *after(double seconds)
{
    mfut_future *f;
    assert_ok(mfut_after(seconds, &f));
    return f;
}

mfut_future *with_timeout(mfut_future *source, double seconds)
{
    mfut_future *f;
    assert_ok(mfut_with_timeout(source, seconds, &f));
    return f;
}

mfut_pool *new_pool(int threads)
{
    mfut_pool *pool;
    assert_ok(mfut_pool_create(threads, &pool));
    return pool;
}

mfut_future *submitted(mfut_pool *pool, mfut_task_fn *fn, void *arg)
{
    mfut_future *f;
    assert_ok(mfut_submit(pool, fn, arg, &f));
    return f;
}

mfut_future *then_on(mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn, void *arg)
{
    mfut_future *child;
    assert_ok(mfut_then_on(pool, parent, fn, arg, &child));
    return child;
}

mfut_throttle *new_throttle(size_t max_inflight, size_t max_bytes, size_t max_queued)
{
    mfut_throttle_options options = {sizeof options, max_inflight, max_bytes, max_queued};
    mfut_throttle *t;
    assert_ok(mfut_throttle_create(&options, &t));
    return t;
}

mfut_future *throttled(mfut_throttle *t, size_t bytes, mfut_task_fn *launch, void *arg)
{
    mfut_future *f;
    assert_ok(mfut_throttle_submit(t, bytes, launch, arg, &f));
    return f;
}

mfut_future *ready_of(mfut_throttle *t)
{
    mfut_future *f;
    assert_ok(mfut_throttle_ready(t, &f));
    return f;
}

mfut_future *drain_of(mfut_throttle *t)
{
    mfut_future *f;
    assert_ok(mfut_throttle_drain(t, &f));
    return f;
}

mfut_throttle_stats stats_of(mfut_throttle *t)
{
    mfut_throttle_stats stats = {.struct_size = sizeof stats};
    assert_ok(mfut_throttle_get_stats(t, &stats));
    return stats;
}

int give_one(mfut_future *result, void *witness)
{
    witness_destroy(witness);
    return set_int(result, 1);
}

int give_app_error(mfut_future *result, void *message)
{
    return mfut_set_error(result, APP_ERROR, "%s", (const char *)message);
}

int link_task(mfut_future *result, void *source)
{
    return mfut_set_from(result, source);
}

int wait_task(mfut_future *result, void *awaited)
{
    (void)result;
    return mfut_wait(awaited);
}

int mark_task(mfut_future *result, void *mark)
{
    (void)result;
    mark_destroy(mark);
    return 0;
}

int run_until_cancelled(mfut_future *result, void *started_flag)
{
    *(atomic_bool *)started_flag = true;
    while (!mfut_cancel_requested(result))
        sched_yield();
    return MFUT_ERR_CANCELLED;
}

int pass_gate(mfut_future *result, void *gate)
{
    struct gate *own = gate;
    own->entered = true;
    await_flag(&own->open);
    return set_int(result, 1);
}

void occupy(mfut_pool *pool, struct gate *gate)
{
    assert_ok(mfut_submit(pool, pass_gate, gate, NULL));
    await_flag(&gate->entered);
}

void await_done(const mfut_future *f)
{
    while (!mfut_done(f))
        sched_yield();
}

int thread_state(int thread_id)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread_id);
    FILE *file = fopen(text, "r");
    if (!file)
        return 0;
    const char *end_of_name = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return end_of_name ? end_of_name[2] : 0;
}

bool reaches_state(int thread_id, int state)
{
    for (double give_up = seconds_now() + 60; seconds_now() < give_up; sched_yield())
        if (thread_state(thread_id) == state)
            return true;
    return false;
}
