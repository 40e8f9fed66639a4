#include "future/unseen.h"

#include "base/notice.h"

#include <mfut/diagnostics.h>
#include <pthread.h>

/* It guards the next two. A spin lock, if taken before mfut_init, would leave no soloist. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static mfut_unseen_fn *handler;
static void *handler_arg;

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

void mfi_report_unseen(const struct box *box)
{
    mfut_unseen_failure failure = {.struct_size = sizeof failure,
                                   .message = box->data,
                                   .name = box->name ? box->name : "",
                                   .code = box->failure};
    pthread_mutex_lock(&mutex);
    mfut_unseen_fn *fn = handler;
    void *arg = handler_arg;
    pthread_mutex_unlock(&mutex);
    if (fn)
        fn(&failure, arg);
    else
        print_failure(&failure);
}
