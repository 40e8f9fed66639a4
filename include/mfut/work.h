/* The application's own work as futures. Include <mfut.h>. */
#ifndef MFUT_WORK_H
#define MFUT_WORK_H

#include <mfut/future.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Does some work, and ends result as a then function does. result is borrowed. */
typedef int mfut_task_fn(mfut_future *result, void *arg);

/** Make a future of an operation that has to be polled.
 *
 * Progress calls poll, as it does a callback and on one thread at a time, until it sets or links
 * result or returns anything but MFUT_ERR_PENDING. A poll runs to its own end, so one that might
 * never finish must look at mfut_cancel_requested(result), or mfut_finalize will wait for it. */
MFUT_API int mfut_from_poll(mfut_task_fn *poll, void *arg, mfut_future **f);

/** Make a future that succeeds when some time has passed.
 *
 * The time is on the monotonic clock, and the future ends in the first progress after it. It can be
 * cancelled. INFINITY gives a future that only a cancel ends. */
MFUT_API int mfut_after(double seconds, mfut_future **f);

/** Put a deadline on a future.
 *
 * At the deadline the source is cancelled. f ends when the source does, and as it does, except that
 * this cancellation is reported as MFUT_ERR_TIMEOUT. To walk away from work that cannot be stopped,
 * shield it first. A deadline that is met leaves nothing behind. If it passes while nothing
 * drives progress, what has arrived by then is taken in first. */
MFUT_API int mfut_with_timeout(mfut_future *source, double seconds, mfut_future **f);

/* Threads that run the application's functions. Those may call MPI only under MPI_THREAD_MULTIPLE.
 *
 * A task may wait for other work of its pool. Its thread runs the awaited task itself if that is
 * still queued, even if this takes longer than mfut_wait_for allows. Otherwise, and in
 * mfut_wait_any, a spare thread serves the queue for as long as the task waits. MPI's waits do the
 * same wherever they drive futures.
 *
 * If the system refuses a spare thread, an mfut wait gives MFUT_ERR_LIMIT, and MPI's wait asks
 * again. If it refuses the only thread that could serve the queue, the queued tasks are skipped and
 * fail with that code. */
typedef struct mfut_pool mfut_pool;

/* A pool has at most this many threads beyond those asked for. Past that, tasks stay queued until a
 * thread is free, or until a waiting task runs one that its wait depends on. */
#define MFUT_MAX_SPARE_THREADS 128

/** Start a pool of threads.
 *
 * 0 threads means one for each CPU that the caller may run on. The threads keep to those CPUs.
 * Tasks run with the signal mask that the caller has now, and processes that they start inherit it.
 * An idle thread sleeps, with all signals but faults blocked.
 *
 * Errors: MFUT_ERR_ARG for a negative count; MFUT_ERR_LIMIT if the system refuses a thread. */
MFUT_API int mfut_pool_create(int threads, mfut_pool **pool);

/** Finish a pool's queued work, stop its threads and free it.
 *
 * It drives progress meanwhile, as mfut_wait does, and also finishes what that work submits. It
 * does not wait for the parent of an mfut_then_on; such a function later gets a thread of its own.
 * A pool may be destroyed after mfut_finalize.
 *
 * Errors: MFUT_ERR_STATE from a callback or a task. */
MFUT_API int mfut_pool_destroy(mfut_pool *pool);

/** Give up a pool from anywhere, as a destructor must be able to.
 *
 * This is mfut_pool_destroy, except that in a callback or a task it returns at once. The pool then
 * finishes its queued work and frees itself. NULL does nothing. */
MFUT_API void mfut_pool_drop(mfut_pool *pool);

/** Run a function on a pool.
 *
 * Tasks start in the order submitted. Cancelling one that is still queued skips fn and ends its
 * future with MFUT_ERR_CANCELLED, so use mfut_defer to free arg. A running task can look at
 * mfut_cancel_requested(result).
 *
 * Below MPI_THREAD_MULTIPLE, tasks leave their futures' callbacks to the main thread. There,
 * outside a callback, this call runs those that are due, as do mfut_then_on and
 * mfut_throttle_submit. */
MFUT_API int mfut_submit(mfut_pool *pool, mfut_task_fn *fn, void *arg, mfut_future **f);

/** Run a then function on a pool.
 *
 * It is queued when parent ends, however that is, with no need for progress. A cancel skips fn
 * only if it comes while fn is queued; an earlier one goes to the parent. */
MFUT_API int mfut_then_on(mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn, void *arg,
                          mfut_future **child);

/** Run a function on a pool, or another if that is skipped.
 *
 * This is mfut_submit, but skipped(arg) runs as a callback if fn never will. So the two can free
 * arg with no mfut_defer, which would keep every round of a loop that links each task to the next.
 * If the call fails, neither runs. */
MFUT_API int mfut_submit_or_else(mfut_pool *pool, mfut_task_fn *fn, mfut_destroy_fn *skipped,
                                 void *arg, mfut_future **f);

/** Run a then function on a pool, or another if that is skipped.
 *
 * This is to mfut_then_on what mfut_submit_or_else is to mfut_submit. */
MFUT_API int mfut_then_on_or_else(mfut_pool *pool, mfut_future *parent, mfut_then_fn *fn,
                                  mfut_destroy_fn *skipped, void *arg, mfut_future **child);

/** Replace a handle by that of a child that runs a function on a pool, on success.
 *
 * This is to mfut_then_on what mfut_chain is to mfut_then: a failed or cancelled parent skips fn
 * and fails the child, and if the call fails, *f is unchanged but has lost a step. */
MFUT_API int mfut_chain_on(mfut_pool *pool, mfut_future **f, mfut_then_fn *fn, void *arg);

/* A bound on the work in flight, by count and by bytes, that never blocks. */
typedef struct mfut_throttle mfut_throttle;

typedef struct {
    size_t struct_size;
    size_t max_inflight; /* default 32 */
    size_t max_bytes;    /* of the items in flight; default MFUT_UNLIMITED */
    size_t max_queued;   /* items waiting for a slot; default MFUT_UNLIMITED */
} mfut_throttle_options;

/** Create a throttle. */
MFUT_API int mfut_throttle_create(const mfut_throttle_options *options, mfut_throttle **t);

/** Wait for all of a throttle's work, and free it.
 *
 * Returns what a drain would, and frees the throttle whatever that is. It drives progress as
 * mfut_wait does. A throttle may be destroyed after mfut_finalize.
 *
 * Errors: MFUT_ERR_STATE from a callback or a task, which frees nothing. */
MFUT_API int mfut_throttle_destroy(mfut_throttle *t);

/** Give up a throttle from anywhere, as a destructor must be able to.
 *
 * It waits as mfut_throttle_destroy does, except in a callback or a task. There the throttle goes
 * on launching, and frees itself after its last item. An item's failure does not count as looked
 * at. NULL does nothing. */
MFUT_API void mfut_throttle_drop(mfut_throttle *t);

/** Launch some work once a throttle has room for it.
 *
 * launch runs as a callback does, when a slot and the bytes are granted: at once, if they are free.
 * So that is where the work allocates. It usually starts something and links result to it. Slot and
 * bytes are held until the future has ended, and any device work behind its value has finished.
 * Work larger than max_bytes runs alone.
 *
 * Launches run in the order submitted and one at a time, so one should not block. Cancelling an
 * item that has not been launched skips launch and ends it with MFUT_ERR_CANCELLED; use mfut_defer
 * to free arg.
 *
 * Errors: MFUT_ERR_LIMIT if the item would have to wait, and max_queued already do. */
MFUT_API int mfut_throttle_submit(mfut_throttle *t, size_t bytes, mfut_task_fn *launch, void *arg,
                                  mfut_future **f);

/** Make a future that ends when nothing is queued on a throttle and a slot is free.
 *
 * A producer that waits for this before each submission keeps the queue short. It reserves
 * nothing. Cancelling it ends it alone. */
MFUT_API int mfut_throttle_ready(mfut_throttle *t, mfut_future **f);

/** Make a future that ends when all that was submitted to a throttle so far has ended.
 *
 * Among the items submitted since the last drain was made, it fails as the first to fail did;
 * cancellations do not count. Cancelling it cancels the items that it waits for. */
MFUT_API int mfut_throttle_drain(mfut_throttle *t, mfut_future **f);

typedef struct {
    size_t struct_size;
    size_t inflight, peak_inflight; /* items that hold a slot */
    size_t bytes, peak_bytes;       /* theirs */
    size_t queued, peak_queued;     /* items that wait for one */
    size_t submitted;               /* all that were accepted */
    size_t stalled;                 /* those of them that had to wait */
    double wait_seconds;            /* the sum of their waits so far */
} mfut_throttle_stats;

/** Read a throttle's counters.
 *
 * Set stats->struct_size first. */
MFUT_API int mfut_throttle_get_stats(mfut_throttle *t, mfut_throttle_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
