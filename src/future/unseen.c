#include "future/unseen.h"

#include "base/notice.h"

#include <mfut/diagnostics.h>

static spinlock lock; /* guards the next two */
static mfut_unseen_fn *handler;
static void *handler_arg;

void mfut_set_unseen_handler(mfut_unseen_fn *fn, void *arg)
{
    spin_lock(&lock);
    handler = fn;
    handler_arg = arg;
    spin_unlock(&lock);
}

/* A loop that drops a failure in each turn must not fill the job's log. */
static void print_failure(const mfut_unseen_failure *failure)
{
    enum { ALL_UP_TO = 100, THEN_ONE_IN = 1000 };
    static _Atomic size_t count;
    size_t number = atomic_fetch_add(&count, 1) + 1;
    char remark[96] = "";
    if (number > ALL_UP_TO && number % THEN_ONE_IN != 0)
        return;
    if (number >= ALL_UP_TO)
        (void)snprintf(remark, sizeof remark, " (%zu so far; one in %d is printed from here on)",
                       number, THEN_ONE_IN);
    bool named = failure->name[0];
    notice("%s%s%s failed with code %d, and nobody looked: %s%s",
           named ? "the future \"" : "a future", failure->name, named ? "\"" : "", failure->code,
           failure->message, remark);
}

void mfi_report_unseen(const struct box *box)
{
    mfut_unseen_failure failure = {box->data, box->name ? box->name : "", box->failure};
    spin_lock(&lock);
    mfut_unseen_fn *fn = handler;
    void *arg = handler_arg;
    spin_unlock(&lock);
    if (fn)
        fn(&failure, arg);
    else
        print_failure(&failure);
}
