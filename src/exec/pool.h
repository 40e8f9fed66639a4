/* A queue of tasks, and the threads that serve it. */
#ifndef MFUT_EXEC_POOL_H
#define MFUT_EXEC_POOL_H

#include "progress/wait.h"

/* fn and arg are in the future's own continuation. */
struct task {
    struct producer producer;
    struct node node;    /* guarded by the pool's lock */
    mfut_pool *pool;     /* with a reference */
    mfut_future *parent; /* of a then function, with a reference while it is queued or running */
    mfut_destroy_fn *skipped; /* runs if the function never does; may be NULL */
    bool must_run;            /* the request to cancel came before it was queued */
};

/* What a pool does with its tasks. */
struct task_functions {
    /* For a task that has left the queue: runs it, or fails it for want of a thread. */
    void (*run)(struct task *task);
    void (*refuse)(struct task *task);
    /* Runs the queued tasks of `pool` that f waits for; with `essential`, only those that it cannot
     * end without. Tells whether there were any. */
    bool (*help)(mfut_pool *pool, mfut_future *f, bool essential);
};

int mfi_pool_create(const char *call, int threads, const struct task_functions *tasks,
                    mfut_pool **pool);

/* A reference keeps a pool fit for tasks even after mfut_pool_destroy. It then starts threads on
 * demand. */
void mfi_pool_retain(mfut_pool *pool);
void mfi_pool_release(mfut_pool *pool);

/* Whether a task would begin at once. */
bool mfi_pool_is_free(mfut_pool *pool);

/* Needs a frame. If the pool has no thread to run the task, and the system refuses one, a deferred
 * call of that frame fails every queued task. */
void mfi_pool_enqueue(struct task *task);

/* Takes a task out of the queue. False if it is not there, or must stay there for a cancel. */
bool mfi_pool_dequeue(struct task *task, bool to_cancel);

#endif
