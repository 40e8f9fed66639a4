#include "exec/pool.h"

#include "progress/idle.h"
#include "progress/progress.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>

/* Of its threads, those that have not stepped aside to wait are serving, and the pool keeps `size`
 * of them while there is work. One that serves is running a task, searching, or asleep. */
struct mfut_pool {
    spinlock lock; /* guards this group; the atomics may be peeked at */
    struct list queue;
    _Atomic size_t queued;
    size_t threads, aside, searching, asleep;
    size_t starting;        /* counted as searching, but the system may yet refuse them */
    atomic_bool closing;    /* threads leave when the queue is empty */
    struct bell *destroyer; /* to ring when the last has left */
    bool has_leaver;
    pthread_t leaver; /* the last to have left: each joins the one before */

    char apart[CACHE_LINE];
    _Atomic size_t references; /* the creator's, and each thread's, task's and handler's */
    sem_t wakeups;
    size_t size;
    pthread_attr_t attributes;
};

static THREAD_LOCAL mfut_pool *own_pool;
static THREAD_LOCAL unsigned steps_aside; /* waits nest, but the thread counts once */

void mfi_pool_retain(mfut_pool *pool)
{
    counter_add(&pool->references, 1);
}

void mfi_pool_release(mfut_pool *pool)
{
    if (counter_add(&pool->references, -1) != 0)
        return;
    if (pool->has_leaver) /* it ran a then function or a handler after mfut_pool_destroy */
        pthread_detach(pool->leaver);
    sem_destroy(&pool->wakeups);
    pthread_attr_destroy(&pool->attributes);
    free(pool);
}

void mfut_ext_pool_retain(mfut_pool *pool)
{
    mfi_pool_retain(pool);
}

void mfut_ext_pool_release(mfut_pool *pool)
{
    mfi_pool_release(pool);
}

static size_t serving(const mfut_pool *pool)
{
    return pool->threads - pool->aside;
}

static void *serve(void *arg);

/* Under the lock. */
static bool needs_searcher(const mfut_pool *pool)
{
    return load_relaxed(&pool->queued) > pool->searching;
}

/* Unlocks the pool, and wakes a thread if the queue needs one. */
static void unlock_and_wake(mfut_pool *pool)
{
    bool wakes = pool->asleep && needs_searcher(pool);
    pool->asleep -= wakes;
    pool->searching += wakes;
    spin_unlock(&pool->lock);
    if (wakes)
        sem_post(&pool->wakeups);
}

/* Unlocks the pool. Gives 0 or an errno. The thread counts from before it exists, so tasks may have
 * been queued for it by the time that it is refused. */
static int unlock_and_start(mfut_pool *pool)
{
    pthread_t thread;
    pool->threads++;
    pool->searching++;
    pool->starting++;
    spin_unlock(&pool->lock);
    mfi_pool_retain(pool);
    int error = mfi_start_thread(&thread, &pool->attributes, "mfut pool", serve, pool);
    if (error) {
        spin_lock(&pool->lock);
        pool->threads--;
        pool->searching--;
        pool->starting--;
        struct bell *destroyer = pool->destroyer;
        unlock_and_wake(pool);
        if (destroyer)
            bell_ring(destroyer);
        counter_add(&pool->references, -1);
    }
    return error;
}

/* Unlocks the pool, and finds one more thread if the queue needs it. False if that thread was
 * refused, after which none may be left to serve the queue. */
static bool unlock_and_recruit(mfut_pool *pool)
{
    if (needs_searcher(pool) && !pool->asleep && serving(pool) < pool->size)
        return unlock_and_start(pool) == 0;
    unlock_and_wake(pool);
    return true;
}

/* Under the lock. */
static void take(mfut_pool *pool, struct task *task)
{
    list_remove(&pool->queue, &task->node);
    store_relaxed(&pool->queued, load_relaxed(&pool->queued) - 1);
}

/* Under the lock. */
static bool has_stranded_tasks(const mfut_pool *pool)
{
    return pool->queue.first && serving(pool) == 0;
}

static struct task *take_stranded(mfut_pool *pool)
{
    struct task *task = NULL;
    spin_lock(&pool->lock);
    if (has_stranded_tasks(pool)) {
        task = container_of(pool->queue.first, struct task, node);
        take(pool, task);
    }
    spin_unlock(&pool->lock);
    return task;
}

/* The task may run, and be freed, as soon as the lock is let go. A hold keeps it, and with it
 * the pool. */
void mfi_pool_enqueue(struct task *task)
{
    mfut_pool *pool = task->pool;
    mfut_future *f = task->producer.future;
    future_hold(f);
    spin_lock(&pool->lock);
    list_append(&pool->queue, &task->node);
    store_relaxed(&pool->queued, load_relaxed(&pool->queued) + 1);
    if (!unlock_and_recruit(pool))
        while ((task = take_stranded(pool)))
            mfi_task_refuse(task);
    mfi_future_unhold(f);
}

bool mfi_pool_dequeue(struct task *task, bool to_cancel)
{
    mfut_pool *pool = task->pool;
    spin_lock(&pool->lock);
    bool taken = node_is_listed(&task->node) && !(to_cancel && task->must_run);
    if (taken)
        take(pool, task);
    spin_unlock(&pool->lock);
    return taken;
}

static bool help(mfut_future *f)
{
    return mfi_task_help(own_pool, f);
}

static void come_back(void)
{
    if (--steps_aside > 0)
        return;
    spin_lock(&own_pool->lock);
    own_pool->aside--;
    spin_unlock(&own_pool->lock);
}

static bool step_aside(void)
{
    if (steps_aside++ > 0)
        return true;
    spin_lock(&own_pool->lock);
    own_pool->aside++;
    if (unlock_and_recruit(own_pool))
        return true;
    spin_lock(&own_pool->lock);
    bool needed = has_stranded_tasks(own_pool);
    own_pool->aside -= needed;
    steps_aside -= needed;
    spin_unlock(&own_pool->lock);
    return !needed;
}

/* Takes the lock and keeps it. Gives true if the thread has looked for long enough to sleep. */
static bool search_and_lock(mfut_pool *pool)
{
    struct idler idler = {0};
    bool sleepy = false;
    while (!sleepy && !load_relaxed(&pool->queued) && !load_relaxed(&pool->closing))
        sleepy = mfi_idle_is_sleepy(&idler);
    spin_lock(&pool->lock);
    return sleepy;
}

static void sleep_and_lock(mfut_pool *pool)
{
    pool->searching--;
    pool->asleep++; /* whoever wakes it turns this back */
    spin_unlock(&pool->lock);
    while (sem_wait(&pool->wakeups) != 0 && errno == EINTR)
        continue;
    spin_lock(&pool->lock);
}

/* For a locked pool and a thread that counts as searching. Gives a task and unlocks, or gives NULL
 * and keeps the lock, if the thread is to leave. */
static struct task *next_task(mfut_pool *pool)
{
    for (bool sleepy = false;;) {
        if (serving(pool) - pool->starting > pool->size)
            return NULL;
        if (pool->queue.first) {
            struct task *task = container_of(pool->queue.first, struct task, node);
            take(pool, task);
            pool->searching--;
            spin_unlock(&pool->lock);
            return task;
        }
        if (load_relaxed(&pool->closing))
            return NULL;
        if (sleepy) {
            sleep_and_lock(pool);
            sleepy = false;
        } else {
            spin_unlock(&pool->lock);
            sleepy = search_and_lock(pool);
        }
    }
}

/* A spare thread may leave tasks behind that were counting on it. Enough others serve, but they may
 * be asleep. */
static void leave_and_unlock(mfut_pool *pool)
{
    bool joins = pool->has_leaver;
    pthread_t before = pool->leaver;
    pool->has_leaver = true;
    pool->leaver = pthread_self();
    pool->searching--;
    struct bell *destroyer = --pool->threads == 0 ? pool->destroyer : NULL;
    unlock_and_wake(pool);
    if (destroyer)
        bell_ring(destroyer);
    if (joins)
        pthread_join(before, NULL);
}

static void *serve(void *arg)
{
    static const struct worker_hooks hooks = {help, step_aside, come_back};
    mfut_pool *pool = arg;
    own_pool = pool;
    mfi_worker_hooks = &hooks;
    spin_lock(&pool->lock);
    pool->starting--;
    for (struct task *task = next_task(pool); task; task = next_task(pool)) {
        mfi_task_run(task);
        spin_lock(&pool->lock);
        pool->searching++;
    }
    mfi_worker_hooks = NULL;
    leave_and_unlock(pool);
    mfi_pool_release(pool);
    return NULL;
}

static bool all_have_left(void *arg)
{
    mfut_pool *pool = arg;
    spin_lock(&pool->lock);
    bool left = pool->threads == 0;
    spin_unlock(&pool->lock);
    return left;
}

/* Joining the last thread to have left joins them all. False if there was none. */
static bool join_leaver(mfut_pool *pool)
{
    spin_lock(&pool->lock);
    bool joins = pool->has_leaver;
    pthread_t last = pool->leaver;
    pool->has_leaver = false;
    spin_unlock(&pool->lock);
    if (joins)
        pthread_join(last, NULL);
    return joins;
}

/* Threads may have left callbacks behind, and those may submit more, which starts a new one. */
static void await_threads(mfut_pool *pool, struct bell *bell)
{
    for (;;) {
        while (!all_have_left(pool))
            mfi_block_until(&(struct condition){all_have_left, pool, bell, NULL, NEVER});
        if (!join_leaver(pool))
            return;
        if (may_run_callbacks())
            mfi_run_backlog();
    }
}

static void close_and_release(mfut_pool *pool)
{
    struct bell *bell = mfi_bell_for_waiting();
    spin_lock(&pool->lock);
    store_relaxed(&pool->closing, true);
    pool->destroyer = bell;
    size_t sleepers = pool->asleep;
    pool->searching += sleepers;
    pool->asleep = 0;
    spin_unlock(&pool->lock);
    while (sleepers--)
        sem_post(&pool->wakeups);
    await_threads(pool, bell);
    mfi_pool_release(pool);
}

int mfut_pool_destroy(mfut_pool *pool)
{
    if (!pool)
        return fail_null(__func__, "the pool");
    int code = check_not_in_callback(__func__);
    if (!code)
        close_and_release(pool);
    return code;
}

/* Spare threads are started by whichever thread needs one, so the creator's CPUs are kept. Gives
 * how many there are. */
static size_t bind_as_caller(pthread_attr_t *attributes)
{
    enum { MOST_CPUS = 16384 };
    cpu_set_t cpus[MOST_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof cpus, cpus) != 0)
        return 1;
    (void)pthread_attr_setaffinity_np(attributes, sizeof cpus, cpus);
    return (size_t)CPU_COUNT_S(sizeof cpus, cpus);
}

int mfut_pool_create(int threads, mfut_pool **pool)
{
    if (!pool)
        return fail_null(__func__, "the place for the new pool");
    *pool = NULL;
    if (threads < 0)
        return fail(MFUT_ERR_ARG,
                    "%s: %d threads; give a positive count, or 0 for one for each CPU", __func__,
                    threads);
    int code = check_running(__func__);
    if (code)
        return code;
    mfut_pool *made = heap_alloc(sizeof *made);
    if (!made)
        return fail_nomem(__func__);
    *made = (mfut_pool){.references = 1};
    sem_init(&made->wakeups, 0, 0);
    pthread_attr_init(&made->attributes);
    size_t cpus = bind_as_caller(&made->attributes);
    made->size = threads ? (size_t)threads : cpus;

    for (size_t started = 0; started < made->size; started++) {
        spin_lock(&made->lock);
        int error = unlock_and_start(made);
        if (error) {
            close_and_release(made);
            return fail(error == ENOMEM ? MFUT_ERR_NOMEM : MFUT_ERR_LIMIT,
                        "%s: the system refused thread %zu: %s", __func__, started + 1,
                        strerror(error));
        }
    }
    *pool = made;
    return 0;
}
