#include "future/scope.h"

#include "future/future.h"

THREAD_LOCAL struct scope *mfi_scope;
THREAD_LOCAL struct time_limit *mfi_time_limit;
struct bell mfi_progress_bell = BELL_INITIALIZER;

static spinlock backlog_lock; /* guards the backlog, changes to its flag, and stopping */
static struct agenda backlog;
atomic_bool mfi_backlog_waits;

static void agenda_add_job(struct agenda *agenda, struct job *job)
{
    job->next = NULL;
    if (agenda->first_job)
        agenda->last_job->next = job;
    else
        agenda->first_job = job;
    agenda->last_job = job;
}

static void agenda_move(struct agenda *to, struct agenda *from)
{
    if (from->first_future) {
        *(to->first_future ? &to->last_future->next_on_agenda : &to->first_future) =
            from->first_future;
        to->last_future = from->last_future;
        from->first_future = NULL;
    }
    if (from->first_job) {
        *(to->first_job ? &to->last_job->next : &to->first_job) = from->first_job;
        to->last_job = from->last_job;
        from->first_job = NULL;
    }
}

bool mfi_time_limit_allows_one_more(void)
{
    struct time_limit *limit = mfi_time_limit;
    for (const struct scope *scope = mfi_scope; scope != limit->base; scope = scope->outer)
        if (scope->notifying || scope->producing)
            return true;
    bool is_first = !limit->has_started_one;
    limit->has_started_one = true;
    return is_first || clock_now() < limit->deadline || current_phase() == PHASE_STOPPED;
}

void mfi_scope_run(struct scope *scope)
{
    struct agenda *agenda = &scope->agenda;
    for (;;) {
        if (agenda->first_future && !(agenda->first_job && agenda->first_job->frees_memory))
            mfi_future_run_agenda(scope);
        struct job *job = agenda->first_job;
        if (!job)
            return;
        agenda->first_job = job->next;
        if (!job->is_callback || (may_run_callbacks() && has_time_for_more()) ||
            !mfi_backlog_add_job(job))
            job->run(job);
        else
            mfi_backlog_add_rest_if_late();
    }
}

void mfi_scope_finish(struct scope *scope)
{
    if (likely(scope->depth <= MFUT_MAX_CALLBACK_DEPTH))
        mfi_scope_run(scope);
    else
        agenda_move(&scope->outer->agenda, &scope->agenda);
}

void mfi_scope_take_outer_work(struct scope *scope)
{
    for (struct scope *outer = scope->outer; outer; outer = outer->outer) {
        agenda_move(&scope->agenda, &outer->agenda);
        if (outer->notifying)
            mfi_future_run_relays(outer->notifying);
    }
}

bool mfi_inside_callback_of(const mfut_future *f)
{
    for (const struct scope *scope = mfi_scope; scope; scope = scope->outer)
        if (scope->notifying == f)
            return future_has_ended(f); /* a cancel handler runs before that */
    return false;
}

bool mfi_inside_function_of(const mfut_future *f)
{
    for (const struct scope *scope = mfi_scope; scope; scope = scope->outer)
        if (scope->producing == f)
            return true;
    return false;
}

void mfi_job_schedule(struct job *job)
{
    agenda_add_job(&mfi_scope->agenda, job);
}

void mfi_job_run(struct job *job)
{
    struct scope scope;
    scope_enter(&scope);
    agenda_add_job(&scope.agenda, job);
    scope_leave(&scope);
}

static bool backlog_add(struct agenda *work)
{
    spin_lock(&backlog_lock);
    bool open = current_phase() != PHASE_STOPPED;
    bool first = open && !load_relaxed(&mfi_backlog_waits);
    if (open)
        agenda_move(&backlog, work);
    if (first)
        atomic_store(&mfi_backlog_waits, true);
    spin_unlock(&backlog_lock);
    if (first)
        bell_ring(&mfi_progress_bell);
    return open;
}

bool mfi_backlog_add_job(struct job *job)
{
    struct agenda work = {0};
    agenda_add_job(&work, job);
    return backlog_add(&work);
}

bool mfi_backlog_add_future(mfut_future *f)
{
    struct agenda work = {0};
    agenda_add_future(&work, f);
    return backlog_add(&work);
}

void mfi_backlog_add_rest_if_late(void)
{
    if (may_run_callbacks() && scope_has_work(mfi_scope))
        backlog_add(&mfi_scope->agenda);
}

void mfi_scope_take_backlog(struct scope *scope)
{
    spin_lock(&backlog_lock);
    agenda_move(&scope->agenda, &backlog);
    store_relaxed(&mfi_backlog_waits, false);
    spin_unlock(&backlog_lock);
}

bool mfi_stop_if_no_backlog(void)
{
    spin_lock(&backlog_lock);
    bool empty = !load_relaxed(&mfi_backlog_waits);
    if (empty) {
        store_relaxed(&mfi_policy.callbacks_confined, false);
        atomic_store(&mfi_policy.phase, PHASE_STOPPED);
    }
    spin_unlock(&backlog_lock);
    return empty;
}
