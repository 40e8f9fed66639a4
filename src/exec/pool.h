/* A queue of tasks, and the threads that serve it. */
#ifndef MFUT_EXEC_POOL_H
#define MFUT_EXEC_POOL_H

#include "progress/wait.h"

/* fn and arg are in the future's own continuation. */
struct task {
    struct producer producer;
    struct node node;    /* guarded by the pool's lock */
    mfut_pool *pool;     /* with a reference */
    mfut_future *parent; /* of a then function, with a hold while it is queued or running */
    bool must_run;       /* the request to cancel came before it was queued */
};

void mfi_pool_retain(mfut_pool *pool);
void mfi_pool_release(mfut_pool *pool);

/* Needs a scope. If the pool has no thread to run the task, and the system refuses one, a job of
 * that scope fails every queued task. */
void mfi_pool_enqueue(struct task *task);

/* Takes a task out of the queue. False if it is not there, or must stay there for a cancel. */
bool mfi_pool_dequeue(struct task *task, bool to_cancel);

/* Runs a task that has left the queue, and what its ending sets off. */
void mfi_task_run(struct task *task);

/* Fails a task that has left the queue for want of a thread. */
void mfi_task_refuse(struct task *task);

/* Runs the queued tasks of `pool` that f waits for; with `essential`, only those that it cannot end
 * without. Tells whether there were any. */
bool mfi_task_help(mfut_pool *pool, mfut_future *f, bool essential);

#endif
