#include "progress/blocked.h"

#include "base/thread_exit.h"

#include <pthread.h>

atomic_bool mfi_watching;

struct watched_thread {
    struct node node;
    pthread_t id;
    spinlock lock; /* guards changes of `innermost`, and of what that waits for */
    _Atomic(struct blocked *) innermost;
    _Atomic size_t changes; /* written by its thread alone */
    struct exit_hook exit_hook;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static struct list threads;
static size_t changes_of_exited;
static pthread_t main_thread;

static THREAD_LOCAL struct watched_thread *mine;

static void remove_thread(void)
{
    pthread_mutex_lock(&mutex);
    list_remove(&threads, &mine->node);
    changes_of_exited += load_relaxed(&mine->changes);
    pthread_mutex_unlock(&mutex);
    free(mine);
    mine = NULL;
}

/* With no memory, this thread's calls go unnoted. */
static COLD void add_thread(void)
{
    mine = heap_alloc(sizeof *mine);
    if (!mine)
        return;
    *mine = (struct watched_thread){.id = pthread_self()};
    pthread_mutex_lock(&mutex);
    list_append(&threads, &mine->node);
    pthread_mutex_unlock(&mutex);
    (void)mfi_at_thread_exit(&mine->exit_hook, remove_thread);
}

HOT_INLINE void set_innermost(struct watched_thread *thread, struct blocked *call)
{
    spin_lock(&thread->lock);
    store_relaxed(&thread->innermost, call);
    spin_unlock(&thread->lock);
    store_relaxed(&thread->changes, load_relaxed(&thread->changes) + 1);
}

void mfi_blocked_enter(struct blocked *call)
{
    if (unlikely(!mine))
        add_thread();
    call->in_callback = mfi_frame != NULL;
    call->outer = mine ? load_relaxed(&mine->innermost) : NULL;
    if (mine)
        set_innermost(mine, call);
}

void mfi_blocked_leave(const struct blocked *call)
{
    if (mine)
        set_innermost(mine, call->outer);
}

void mfi_blocked_advance(void)
{
    struct blocked *call = mine ? load_relaxed(&mine->innermost) : NULL;
    if (!call || call->later_wait.kind == WAIT_NONE)
        return;
    spin_lock(&mine->lock);
    call->wait = call->later_wait;
    spin_unlock(&mine->lock);
    store_relaxed(&mine->changes, load_relaxed(&mine->changes) + 1);
}

MPI_Request mfi_blocked_strike(const MPI_Request *original, size_t index)
{
    struct blocked *call = mine ? load_relaxed(&mine->innermost) : NULL;
    if (!call || !call->requests || call->original != original || index >= call->count)
        return MPI_REQUEST_NULL;
    MPI_Request request = call->requests[index];
    spin_lock(&mine->lock);
    call->requests[index] = MPI_REQUEST_NULL;
    spin_unlock(&mine->lock);
    if (request != MPI_REQUEST_NULL)
        store_relaxed(&mine->changes, load_relaxed(&mine->changes) + 1);
    return request;
}

void mfi_blocked_note_main_thread(void)
{
    pthread_mutex_lock(&mutex);
    main_thread = pthread_self();
    pthread_mutex_unlock(&mutex);
}

size_t mfi_blocked_changes(bool *any)
{
    *any = false;
    pthread_mutex_lock(&mutex);
    size_t changes = changes_of_exited;
    for (struct node *node = threads.first; node; node = list_next(&threads, node)) {
        const struct watched_thread *thread = container_of(node, struct watched_thread, node);
        changes += load_relaxed(&thread->changes);
        *any |= load_relaxed(&thread->innermost) != NULL;
    }
    pthread_mutex_unlock(&mutex);
    return changes;
}

void mfi_blocked_visit(void (*visit)(const struct blocked *call, bool on_main_thread, void *arg),
                       void *arg)
{
    pthread_mutex_lock(&mutex);
    for (struct node *node = threads.first; node; node = list_next(&threads, node)) {
        struct watched_thread *thread = container_of(node, struct watched_thread, node);
        spin_lock(&thread->lock);
        const struct blocked *call = load_relaxed(&thread->innermost);
        if (call)
            visit(call, pthread_equal(thread->id, main_thread), arg);
        spin_unlock(&thread->lock);
    }
    pthread_mutex_unlock(&mutex);
}
