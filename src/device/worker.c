#include "device/worker.h"

#include "base/thread.h"
#include "device/device.h"

struct worker {
    pthread_mutex_t mutex; /* guards the next two */
    STAILQ_HEAD(, worker_task) tasks;
    bool closing;
    pthread_cond_t changed;
    pthread_t thread;
};

static struct worker_task *next_task(struct worker *worker)
{
    pthread_mutex_lock(&worker->mutex);
    while (STAILQ_EMPTY(&worker->tasks) && !worker->closing)
        pthread_cond_wait(&worker->changed, &worker->mutex);
    struct worker_task *task = STAILQ_FIRST(&worker->tasks);
    if (task)
        STAILQ_REMOVE_HEAD(&worker->tasks, link);
    pthread_mutex_unlock(&worker->mutex);
    return task;
}

static void *run_tasks(void *worker)
{
    for (struct worker_task *task; (task = next_task(worker));)
        task->run(task);
    return NULL;
}

int mfi_worker_create(struct worker **worker)
{
    struct worker *made = malloc(sizeof *made);
    if (!made)
        return MFUT_ERR_NOMEM;
    *made =
        (struct worker){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&made->tasks);
    int error = mfi_start_thread(&made->thread, NULL, "mfut stream", run_tasks, made);
    if (error) {
        free(made);
        return mfut_backend_fail(MFUT_ERR_LIMIT, "the system refused a thread: %s",
                                 strerror(error));
    }
    *worker = made;
    return 0;
}

void mfi_worker_add(struct worker *worker, struct worker_task *task)
{
    pthread_mutex_lock(&worker->mutex);
    STAILQ_INSERT_TAIL(&worker->tasks, task, link);
    pthread_mutex_unlock(&worker->mutex);
    pthread_cond_signal(&worker->changed);
}

void mfi_worker_destroy(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->mutex);
    worker->closing = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->mutex);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->mutex);
    free(worker);
}
