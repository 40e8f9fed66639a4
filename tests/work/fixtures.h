/* Timers, pools, throttles and tasks that the suites of this folder share. */
#ifndef TESTS_WORK_FIXTURES_H
#define TESTS_WORK_FIXTURES_H

#include "../core/common.h"

/* A time that no test lasts, and one that a test can afford to wait. */
#define AN_HOUR 3600.0
#define A_MOMENT 0.01

/* These assert that they succeed. */
mfut_future *after(double seconds);
mfut_future *with_timeout(mfut_future *source, double seconds);
mfut_pool *new_pool(int threads);
mfut_future *submitted(mfut_pool *pool, mfut_task_fn *fn, void *arg);
mfut_future *then_on(mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn, void *arg);
mfut_throttle *new_throttle(size_t max_inflight, size_t max_bytes, size_t max_queued);
mfut_future *throttled(mfut_throttle *t, size_t bytes, mfut_task_fn *launch, void *arg);
mfut_future *ready_of(mfut_throttle *t);
mfut_future *drain_of(mfut_throttle *t);
mfut_throttle_stats stats_of(mfut_throttle *t);

#define assert_load(t, in_flight, waiting)                                                         \
    do {                                                                                           \
        ck_assert_uint_eq(stats_of(t).inflight, in_flight);                                        \
        ck_assert_uint_eq(stats_of(t).queued, waiting);                                            \
    } while (0)

/* Tasks, or launches. The first gives the int 1, and its witness may be NULL. */
int give_one(mfut_future *result, void *witness);
int give_app_error(mfut_future *result, void *message);
int link_task(mfut_future *result, void *source);
int wait_task(mfut_future *result, void *awaited);
int mark_task(mfut_future *result, void *mark);
int run_until_cancelled(mfut_future *result, void *started_flag);

/* Keeps a pool's thread busy, without the pool knowing that it waits. */
struct gate {
    atomic_bool entered, open;
};

int pass_gate(mfut_future *result, void *gate);
/* Returns when a task is inside the gate. Its future is declined. */
void occupy(mfut_pool *pool, struct gate *gate);

/* Yields, and makes no progress, until another thread has ended f. */
void await_done(const mfut_future *f);

/* The kernel's letter for what a thread is doing, or 0 if there is no such thread. */
int thread_state(int thread_id);
/* Waits up to a minute for that. */
bool reaches_state(int thread_id, int state);

#endif
