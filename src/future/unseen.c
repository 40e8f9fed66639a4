#include "future/unseen.h"

#include "base/notice.h"
#include "future/dossier.h"

#include <mfut/diagnostics.h>
#include <pthread.h>

/* It guards the next four. A spin lock, if taken before mfut_init, would leave no soloist. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static mfut_unseen_fn *handler;
static void *handler_arg;
static struct list tracked;
static size_t untrackable; /* failures that had no memory for a box */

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
    copy_printable(name, sizeof name, failure->name);
    copy_printable(message, sizeof message, failure->message);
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
        fn(&failure, arg);
    else
        print_failure(&failure);
}

void mfi_report_unseen(const struct box *box)
{
    report(box->failure, box->name, box->data);
}

void mfi_track_failure(struct box *box, int code)
{
    pthread_mutex_lock(&mutex);
    if (box) {
        box->failure = code;
        list_append(&tracked, &box->tracked);
    } else {
        untrackable++;
    }
    pthread_mutex_unlock(&mutex);
}

void mfi_untrack_failure(struct box *box)
{
    pthread_mutex_lock(&mutex);
    if (node_is_listed(&box->tracked))
        list_remove(&tracked, &box->tracked);
    pthread_mutex_unlock(&mutex);
}

/* False if another thread has just let go of the box, and will report it itself. */
static bool try_to_retain(struct box *box)
{
    size_t references = atomic_load(&box->references);
    while (references &&
           !atomic_compare_exchange_weak(&box->references, &references, references + 1))
        continue;
    return references != 0;
}

/* With a reference, or NULL if none is left. */
static struct box *take_tracked(void)
{
    struct node *node = NULL;
    pthread_mutex_lock(&mutex);
    while ((node = list_pop(&tracked)) && !try_to_retain(container_of(node, struct box, tracked)))
        continue;
    pthread_mutex_unlock(&mutex);
    return node ? container_of(node, struct box, tracked) : NULL;
}

void mfi_report_held_failures(void)
{
    for (struct box *box; (box = take_tracked()); box_release(box)) {
        mfi_dossiers_lock();
        const char *name = box->name;
        mfi_dossiers_unlock();
        if (!atomic_exchange(&box->seen, true))
            report(box->failure, name, box->data);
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
    struct box *box = message ? mfi_box_of_copy(message, strlen(message) + 1) : NULL;
    free(message);
    if (box && name[0])
        box->name = strdup(name);
    mfi_track_failure(box, code);
    if (box)
        box_release(box);
}
