#include "exec/pool.h"

#include "base/thread.h"
#include "progress/idle.h"
#include "progress/thread.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>

/* Of its threads, those that do not wait are serving, and the pool keeps `size` of them while there
 * is work, up to MFUT_MAX_SPARE_THREADS more in all. One that serves is running a task, searching,
 * or asleep.
 *
 * A thread in an mfut wait steps aside and comes back. But MPI does not say when one of its waits
 * is over, so a thread in such a wait counts only for the current term. Starting a task may begin a
 * new term, and the threads that still wait then count themselves again. */
struct mfut_pool {
    spinlock lock; /* guards this group; the atomics may be peeked at */
    struct list queue;
    _Atomic size_t queued;
    size_t threads, aside, searching, asleep;
    size_t in_mpi;       /* have said in this term that they wait in MPI; never also aside */
    uint64_t term;       /* from 1 */
    int64_t term_began;  /* on the monotonic clock */
    bool refusing;       /* `refusal` is scheduled, with a reference */
    size_t starting;     /* counted as searching, but the system may yet refuse them */
    atomic_bool closing; /* threads leave when the queue is empty */
    struct eventcount *destroyer; /* to notify when the last has left */
    bool has_leaver;
    pthread_t leaver; /* the last to have left: each joins the one before */

    char apart[CACHE_LINE];
    _Atomic size_t references; /* the creator's, and each thread's, task's and handler's */
    sem_t wakeups;
    size_t size;
    const struct task_functions *tasks;
    pthread_attr_t attributes;
    sigset_t signal_mask; /* for tasks */
    struct deferred_call refusal;
};

/* Terms last at least this long, so that short tasks do not each need a new spare thread. */
#define SHORTEST_TERM MILLISECOND

/* A task that has polled this often from MPI's calls is taken to be waiting. */
enum { POLLS_OF_A_WAIT = 256 };

/* What a pool's thread knows of itself. */
static THREAD_LOCAL struct worker {
    mfut_pool *pool;
    uint64_t term_in_mpi; /* in which this thread was counted in `in_mpi`, or 0 */
    unsigned steps_aside; /* waits nest, but the thread counts once */
    unsigned mpi_polls;
    bool has_task_signal_mask;
} worker;

void mfi_pool_retain(mfut_pool *pool)
{
    counter_add(&pool->references, 1);
}

void mfi_pool_release(mfut_pool *pool)
{
    if (counter_add(&pool->references, -1) != 0)
        return;
    if (pool->has_leaver) /* nobody was waiting to join it */
        pthread_detach(pool->leaver);
    sem_destroy(&pool->wakeups);
    pthread_attr_destroy(&pool->attributes);
    free(pool);
}

static size_t serving(const mfut_pool *pool)
{
    return pool->threads - pool->aside - pool->in_mpi;
}

static bool is_at_thread_limit(const mfut_pool *pool)
{
    return pool->threads >= pool->size + MFUT_MAX_SPARE_THREADS;
}

bool mfi_pool_is_free(mfut_pool *pool)
{
    spin_lock(&pool->lock);
    bool is_free =
        !pool->queue.first && (pool->asleep || pool->searching ||
                               (serving(pool) < pool->size && !is_at_thread_limit(pool)));
    spin_unlock(&pool->lock);
    return is_free;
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
        struct eventcount *destroyer = pool->destroyer;
        unlock_and_wake(pool);
        if (destroyer)
            eventcount_notify(destroyer);
        counter_add(&pool->references, -1);
    }
    return error;
}

/* Unlocks the pool, and finds one more thread if the queue needs it. False if that thread was
 * refused, after which none may be left to serve the queue. */
static bool unlock_and_recruit(mfut_pool *pool)
{
    if (needs_searcher(pool) && !pool->asleep && serving(pool) < pool->size &&
        !is_at_thread_limit(pool))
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

/* Under the lock. A thread that waits in MPI keeps asking for a spare, so it strands nothing. */
static bool has_stranded_tasks(const mfut_pool *pool)
{
    return pool->queue.first && pool->threads == pool->aside;
}

/* Fails one stranded task. That runs callbacks and destructors, which may wait for a later task. So
 * the call is scheduled again first, where such a wait finds it. */
static void refuse_next_task(struct deferred_call *deferred)
{
    mfut_pool *pool = container_of(deferred, mfut_pool, refusal);
    struct task *task = NULL;
    spin_lock(&pool->lock);
    if (has_stranded_tasks(pool)) {
        task = container_of(pool->queue.first, struct task, node);
        take(pool, task);
    }
    pool->refusing = task != NULL;
    spin_unlock(&pool->lock);
    if (task) {
        mfi_call_soon(deferred);
        pool->tasks->refuse(task);
    } else {
        mfi_pool_release(pool);
    }
}

static void schedule_refusal(mfut_pool *pool)
{
    spin_lock(&pool->lock);
    bool scheduled = pool->refusing;
    pool->refusing = true;
    spin_unlock(&pool->lock);
    if (scheduled)
        return;
    mfi_pool_retain(pool);
    pool->refusal = (struct deferred_call){.run = refuse_next_task};
    mfi_call_soon(&pool->refusal);
}

/* The task may run and be freed, with its reference to the pool, as soon as the lock is let go. */
void mfi_pool_enqueue(struct task *task)
{
    mfut_pool *pool = task->pool;
    mfi_pool_retain(pool);
    spin_lock(&pool->lock);
    list_append(&pool->queue, &task->node);
    store_relaxed(&pool->queued, load_relaxed(&pool->queued) + 1);
    if (!unlock_and_recruit(pool))
        schedule_refusal(pool);
    mfi_pool_release(pool);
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

static bool is_starved(void)
{
    if (!load_relaxed(&worker.pool->queued))
        return false;
    spin_lock(&worker.pool->lock);
    bool starved = is_at_thread_limit(worker.pool) && serving(worker.pool) == 0;
    spin_unlock(&worker.pool->lock);
    return starved;
}

static bool help(mfut_future *f)
{
    return worker.pool->tasks->help(worker.pool, f, true) ||
           (is_starved() && worker.pool->tasks->help(worker.pool, f, false));
}

/* Under the lock. */
static void stop_counting_in_mpi(mfut_pool *pool)
{
    if (worker.term_in_mpi == pool->term)
        pool->in_mpi--;
    worker.term_in_mpi = 0;
}

/* Under the lock. */
static void end_term_if_due(mfut_pool *pool)
{
    int64_t now = clock_now();
    if (now - pool->term_began < SHORTEST_TERM)
        return;
    pool->term_began = now;
    pool->in_mpi = 0;
    pool->term++;
}

/* MPI's wait cannot fail, so a spare thread that the system refuses is asked for again. */
static void note_mpi_poll(void)
{
    mfut_pool *pool = worker.pool;
    if (++worker.mpi_polls % POLLS_OF_A_WAIT != 0 || worker.steps_aside > 0 ||
        !load_relaxed(&pool->queued))
        return;
    spin_lock(&pool->lock);
    stop_counting_in_mpi(pool);
    worker.term_in_mpi = pool->term;
    pool->in_mpi++;
    (void)unlock_and_recruit(pool);
}

static void come_back(void)
{
    if (--worker.steps_aside > 0)
        return;
    spin_lock(&worker.pool->lock);
    worker.pool->aside--;
    spin_unlock(&worker.pool->lock);
}

static bool step_aside(void)
{
    if (worker.steps_aside++ > 0)
        return true;
    spin_lock(&worker.pool->lock);
    stop_counting_in_mpi(worker.pool);
    worker.pool->aside++;
    if (unlock_and_recruit(worker.pool))
        return true;
    spin_lock(&worker.pool->lock);
    bool needed = has_stranded_tasks(worker.pool);
    worker.pool->aside -= needed;
    worker.steps_aside -= needed;
    spin_unlock(&worker.pool->lock);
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

/* A process inherits the signal mask of the thread that starts it, so tasks run with the program's.
 * An idle thread blocks signals, and leaves them to the program's own threads. Changing the mask
 * only around sleeps saves two system calls for each task. */
static void use_task_signal_mask(const mfut_pool *pool)
{
    if (!worker.has_task_signal_mask)
        pthread_sigmask(SIG_SETMASK, &pool->signal_mask, NULL);
    worker.has_task_signal_mask = true;
}

static void sleep_and_lock(mfut_pool *pool)
{
    pool->searching--;
    pool->asleep++; /* whoever wakes it turns this back */
    spin_unlock(&pool->lock);
    mfi_block_signals(NULL);
    worker.has_task_signal_mask = false;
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
            if (unlikely(pool->in_mpi))
                end_term_if_due(pool);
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
    struct eventcount *destroyer = --pool->threads == 0 ? pool->destroyer : NULL;
    unlock_and_wake(pool);
    if (destroyer)
        eventcount_notify(destroyer);
    if (joins)
        pthread_join(before, NULL);
}

static void *serve(void *arg)
{
    static const struct worker_hooks hooks = {help, is_starved, step_aside, come_back,
                                              note_mpi_poll};
    mfut_pool *pool = arg;
    worker.pool = pool;
    mfi_worker_hooks = &hooks;
    spin_lock(&pool->lock);
    pool->starting--;
    for (struct task *task = next_task(pool); task; task = next_task(pool)) {
        use_task_signal_mask(pool);
        worker.mpi_polls = 0;
        pool->tasks->run(task);
        spin_lock(&pool->lock);
        stop_counting_in_mpi(pool);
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
static void await_threads(mfut_pool *pool, struct eventcount *events)
{
    for (;;) {
        while (!all_have_left(pool))
            mfi_block_in("mfut_pool_destroy",
                         &(struct condition){all_have_left, pool, events, .deadline = NEVER});
        if (!join_leaver(pool))
            return;
        if (may_run_callbacks())
            mfi_run_deferred();
    }
}

/* Tells the threads to leave once the queue is empty. `events` may be NULL. */
static void begin_closing(mfut_pool *pool, struct eventcount *events)
{
    spin_lock(&pool->lock);
    store_relaxed(&pool->closing, true);
    pool->destroyer = events;
    size_t sleepers = pool->asleep;
    pool->searching += sleepers;
    pool->asleep = 0;
    spin_unlock(&pool->lock);
    while (sleepers--)
        sem_post(&pool->wakeups);
}

static void close_and_release(mfut_pool *pool)
{
    struct eventcount *events = mfi_eventcount_for_waiting();
    begin_closing(pool, events);
    await_threads(pool, events);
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

void mfut_pool_drop(mfut_pool *pool)
{
    if (pool && mfi_frame) {
        begin_closing(pool, NULL);
        mfi_pool_release(pool);
    } else if (pool) {
        close_and_release(pool);
    }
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

int mfi_pool_create(const char *call, int threads, const struct task_functions *tasks,
                    mfut_pool **pool)
{
    if (!pool)
        return fail_null(call, "the place for the new pool");
    *pool = NULL;
    if (threads < 0)
        return fail(MFUT_ERR_ARG,
                    "%s: %d threads; give a positive count, or 0 for one for each CPU", call,
                    threads);
    int code = check_running(call);
    if (code)
        return code;
    mfut_pool *made = heap_alloc(sizeof *made);
    if (!made)
        return fail_nomem(call);
    *made = (mfut_pool){.references = 1, .term = 1, .tasks = tasks};
    mfi_get_program_signal_mask(&made->signal_mask);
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
                        "%s: the system refused thread %zu: %s", call, started + 1,
                        strerror(error));
        }
    }
    atomic_fetch_add(&mfi_other_threads, 1); /* its threads may be yet to take their first lock */
    *pool = made;
    return 0;
}
