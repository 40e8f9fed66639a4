#include "diagnostics/unseen.h"

#include "base/notice.h"
#include "diagnostics/debug_info.h"
#include "diagnostics/describe.h"

#include <mfut/diagnostics.h>
#include <pthread.h>

/* It guards the next four. A spin lock, if taken before mfut_init, would keep locks from being
 * biased. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static mfut_unseen_fn *handler;
static void *handler_arg;
static struct list tracked;
static size_t untrackable; /* failures that had no memory for a shared value */

void mfut_set_unseen_handler(mfut_unseen_fn *fn, void *arg)
{
    pthread_mutex_lock(&mutex);
    handler = fn;
    handler_arg = arg;
    pthread_mutex_unlock(&mutex);
}

/* A loop that drops a failure in each turn must not fill the job's log. */
static void print_failure(const mfut_unseen_failure *failure)
{
    enum { ALL_UP_TO = 100, THEN_ONE_IN = 1000, MESSAGE_SHOWN = 1024 };
    static _Atomic size_t count;
    size_t number = atomic_fetch_add(&count, 1) + 1;
    char remark[96] = "";
    if (number > ALL_UP_TO && number % THEN_ONE_IN != 0)
        return;
    if (number >= ALL_UP_TO)
        (void)snprintf(remark, sizeof remark, " (%zu so far; one in %d is printed from here on)",
                       number, THEN_ONE_IN);
    char name[NAME_SHOWN];
    char message[MESSAGE_SHOWN];
    mfi_copy_printable(name, sizeof name, failure->name);
    mfi_copy_printable(message, sizeof message, failure->message);
    bool named = name[0];
    notice("%s%s%s failed with code %d, and nobody looked: %s%s",
           named ? "the future \"" : "a future", name, named ? "\"" : "", failure->code, message,
           remark);
}

static void report(int code, const char *name, const char *message)
{
    mfut_unseen_failure failure = {
        .struct_size = sizeof failure, .message = message, .name = name ? name : "", .code = code};
    pthread_mutex_lock(&mutex);
    mfut_unseen_fn *fn = handler;
    void *arg = handler_arg;
    pthread_mutex_unlock(&mutex);
    if (fn)
        NO_UNWIND("the handler of unseen failures", fn(&failure, arg));
    else
        print_failure(&failure);
}

void mfi_report_unseen(const struct shared_value *shared)
{
    report(shared->failure, shared->name, shared->data);
}

void mfi_track_failure(struct shared_value *shared, int code)
{
    pthread_mutex_lock(&mutex);
    if (shared) {
        shared->failure = code;
        list_append(&tracked, &shared->tracked);
    } else {
        untrackable++;
    }
    pthread_mutex_unlock(&mutex);
}

void mfi_untrack_failure(struct shared_value *shared)
{
    pthread_mutex_lock(&mutex);
    if (node_is_listed(&shared->tracked))
        list_remove(&tracked, &shared->tracked);
    pthread_mutex_unlock(&mutex);
}

/* False if another thread has just let go of the shared value, and will report it itself. */
static bool try_to_retain(struct shared_value *shared)
{
    size_t references = atomic_load(&shared->references);
    while (references &&
           !atomic_compare_exchange_weak(&shared->references, &references, references + 1))
        continue;
    return references != 0;
}

/* With a reference, or NULL if none is left. */
static struct shared_value *take_tracked(void)
{
    struct node *node = NULL;
    pthread_mutex_lock(&mutex);
    while ((node = list_pop(&tracked)) &&
           !try_to_retain(container_of(node, struct shared_value, tracked)))
        continue;
    pthread_mutex_unlock(&mutex);
    return node ? container_of(node, struct shared_value, tracked) : NULL;
}

void mfi_report_held_failures(void)
{
    for (struct shared_value *shared; (shared = take_tracked()); shared_release(shared)) {
        mfi_debug_info_lock();
        const char *name = shared->name;
        mfi_debug_info_unlock();
        if (!atomic_exchange(&shared->seen, true))
            report(shared->failure, name, shared->data);
    }
    pthread_mutex_lock(&mutex);
    size_t count = untrackable;
    untrackable = 0;
    pthread_mutex_unlock(&mutex);
    char message[128];
    (void)snprintf(message, sizeof message,
                   "%zu futures failed while there was no memory to note whether anybody looked",
                   count);
    if (count)
        report(MFUT_ERR_NOMEM, NULL, message);
}

void mfi_report_loss(int code, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = mfi_vformat(format, arguments);
    va_end(arguments);
    struct shared_value *shared = message ? mfi_shared_of_copy(message, strlen(message) + 1) : NULL;
    free(message);
    if (shared && name[0])
        shared->name = strdup(name);
    mfi_track_failure(shared, code);
    if (shared)
        shared_release(shared);
}

void mfi_report_if_cut_short(mfut_future *f)
{
    int code = f->outcome.code;
    spin_lock(&f->lock);
    bool reports = has_flag(f, FLAG_CLOSING_MET) && f->producer && f->producer->type->is_accepted &&
                   !program_cancelled(f) &&
                   (code == MFUT_ERR_CANCELLED || code == MFUT_ERR_ABANDONED);
    change_flags(f, 0, FLAG_CLOSING_MET);
    spin_unlock(&f->lock);
    if (!reports)
        return;
    struct description description;
    char name[MFUT_MAX_NAME + 1] = "";
    mfi_describe(f, &description);
    mfi_copy_name(f, name, sizeof name);
    mfi_report_loss(code, name, "mfut_finalize cut short a %s%s: %s", description.kind,
                    description.detail, mfi_outcome_message(&f->outcome));
}
