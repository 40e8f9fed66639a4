/* Where callbacks wait their turn, so that they need no deep stack.
 *
 * A call that may end futures opens a scope. Futures that end inside it are put on its agenda, and
 * leaving the scope works the agenda off in a loop. A scope nested too deep hands its agenda to the
 * one outside it. What needs MPI, on a thread that may not call it, goes to the backlog, which the
 * next progress takes. */
#ifndef MFUT_FUTURE_SCOPE_H
#define MFUT_FUTURE_SCOPE_H

#include "base/bell.h"
#include "future/policy.h"

#include <mfut/future.h>

/* Work other than a future's callbacks: a destructor, a step of cancelling. */
struct job {
    struct job *next;
    void (*run)(struct job *job);
    bool is_callback;  /* it may call MPI or the application */
    bool frees_memory; /* it does not wait for the futures on its agenda, which may never run out */
};

struct agenda {
    mfut_future *first_future, *last_future; /* ended, with watchers; each `last` is valid only */
    struct job *first_job, *last_job;        /* while its `first` is not NULL */
};

struct scope {
    struct scope *outer;
    struct agenda agenda;
    mfut_future *notifying; /* one of its callbacks is running */
    mfut_future *producing; /* its function is running */
    unsigned depth;
};

INTERNAL THREAD_LOCAL struct scope *mfi_scope;
INTERNAL atomic_bool mfi_backlog_waits;

/* A timed wait's limit on the callbacks and jobs that it starts; the rest go to the backlog. It
 * does not hold for what a callback sets off by calls of its own. */
struct time_limit {
    int64_t deadline;
    const struct scope *base; /* in which the wait was called */
    bool has_started_one;     /* so that even the shortest waits get on */
};

INTERNAL THREAD_LOCAL struct time_limit *mfi_time_limit; /* NULL for none */

COLD bool mfi_time_limit_allows_one_more(void);

/* Asked before each piece of the application's work. */
HOT_INLINE bool has_time_for_more(void)
{
    return likely(!mfi_time_limit) || mfi_time_limit_allows_one_more();
}

/* Rung when there is something new for the threads that drive progress. */
INTERNAL struct bell mfi_progress_bell;

HOT_INLINE void scope_enter(struct scope *scope)
{
    scope->outer = mfi_scope;
    scope->agenda.first_future = NULL;
    scope->agenda.first_job = NULL;
    scope->notifying = scope->producing = NULL;
    scope->depth = unlikely(scope->outer) ? scope->outer->depth + 1 : 1;
    mfi_scope = scope;
}

HOT_INLINE bool scope_has_work(const struct scope *scope)
{
    return (uintptr_t)scope->agenda.first_future |
           (uintptr_t)scope->agenda.first_job; /* one branch */
}

/* Works off the agenda of the innermost scope, however deep it is. */
void mfi_scope_run(struct scope *scope);
void mfi_scope_finish(struct scope *scope);

HOT_INLINE void scope_leave(struct scope *scope)
{
    if (unlikely(scope_has_work(scope)))
        mfi_scope_finish(scope);
    mfi_scope = scope->outer;
}

/* For a scope that waits: takes over what the scopes outside it cannot get to meanwhile. */
void mfi_scope_take_outer_work(struct scope *scope);
void mfi_scope_take_backlog(struct scope *scope);

/* Whether this thread is inside a callback of f, or inside the function that produces f. */
bool mfi_inside_callback_of(const mfut_future *f);
bool mfi_inside_function_of(const mfut_future *f);

/* For calls that wait for all work of some kind, which may include the caller's. */
static inline int check_not_in_callback(const char *call)
{
    if (!mfi_scope)
        return 0;
    return fail(MFUT_ERR_STATE,
                "%s: called from a callback or a task, which it might have to wait for", call);
}

/* Runs a job as a callback runs: before returning, unless that is too deep or the wrong thread. */
void mfi_job_run(struct job *job);

/* Adds a job to the innermost scope, which must exist. */
void mfi_job_schedule(struct job *job);

/* Leaves a job, or an ended future's callbacks, for the next progress. Gives false, and does
 * nothing, if the library is stopped. */
bool mfi_backlog_add_job(struct job *job);
bool mfi_backlog_add_future(mfut_future *f);

/* After one of those: if time is up, the innermost scope's agenda follows in one piece. */
void mfi_backlog_add_rest_if_late(void);

/* Stops the library, unless the backlog still holds something. */
bool mfi_stop_if_no_backlog(void);

#endif
