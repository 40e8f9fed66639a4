/* The linker sends src/rpc's use of pools here. A task is a then function of a promise. */
#include "network.h"

struct simulated_task {
    struct node node;
    mfut_future *start;
    mfut_task_fn *fn;
    void *arg;
};

int __wrap_mfut_submit(mfut_pool *pool, mfut_task_fn *fn, void *arg, mfut_future **f);
bool __wrap_mfi_pool_is_free(mfut_pool *pool);
void __wrap_mfi_pool_retain(mfut_pool *pool);
void __wrap_mfi_pool_release(mfut_pool *pool);

static struct simulated_pool *simulated(mfut_pool *pool)
{
    return (struct simulated_pool *)pool;
}

static int run_task(mfut_future *start, mfut_future *result, void *arg)
{
    (void)start;
    struct simulated_task task = *(struct simulated_task *)arg;
    free(arg);
    return task.fn(result, task.arg);
}

int __wrap_mfut_submit(mfut_pool *pool, mfut_task_fn *fn, void *arg, mfut_future **f)
{
    struct simulated_task *task = resize(NULL, sizeof *task);
    *task = (struct simulated_task){.fn = fn, .arg = arg};
    int code = mfut_create(&task->start);
    if (!code)
        code = mfut_then(task->start, run_task, task, f);
    if (code) {
        mfut_release(task->start);
        free(task);
    } else {
        list_append(&simulated(pool)->tasks, &task->node);
    }
    return code;
}

bool __wrap_mfi_pool_is_free(mfut_pool *pool)
{
    return !simulated(pool)->tasks.first && !simulated(pool)->is_stuck;
}

void __wrap_mfi_pool_retain(mfut_pool *pool)
{
    simulated(pool)->references++;
}

void __wrap_mfi_pool_release(mfut_pool *pool)
{
    simulated(pool)->references--;
}

bool run_next_task(struct simulated_pool *pool)
{
    struct node *node = pool->is_stuck ? NULL : list_pop(&pool->tasks);
    if (!node)
        return false;
    mfut_future *start = container_of(node, struct simulated_task, node)->start;
    expect(mfut_set_result(start, NULL, 0) == 0, mfut_last_error());
    mfut_release(start);
    return true;
}
