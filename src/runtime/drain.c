#include "runtime/drain.h"

#include "future/cancel.h"
#include "future/set.h"
#include "progress/progress.h"
#include "progress/wait.h"

static void cancel_one(mfut_future *f, void *unused)
{
    (void)unused;
    mfi_cancel(f);
}

struct census {
    size_t waiting; /* pending, and only for other futures */
    size_t working; /* anything else that has not settled */
};

/* Under the lock. */
static bool only_waits(const mfut_future *f)
{
    enum state state = load_relaxed(&f->state);
    if (future_has_ended(f) || (state != STATE_AUTOMATIC && state != STATE_LINKED))
        return false;
    return f->upstream || (f->producer && f->producer->type->is_passive);
}

/* Callbacks are left to the scope, since one may wait for a promise that the sweep meets later. */
static void abandon_or_count(mfut_future *f, void *arg)
{
    struct census *census = arg;
    spin_lock(&f->lock);
    if (is_unset_promise(f) && !has_flag(f, FLAG_HANDLER_RUNNING)) {
        census->working++;
        f->outcome = outcome_of_literal(MFUT_ERR_ABANDONED,
                                        "abandoned: the promise was still unset at mfut_finalize");
        if (end_and_unlock(f))
            agenda_add_future(&mfi_scope->agenda, f);
        return;
    }
    if (only_waits(f))
        census->waiting++;
    else if (!future_is_settled(f))
        census->working++;
    spin_unlock(&f->lock);
}

/* For a callback of something cancelled, which may be waiting for an unset promise. */
static void abandon_early(void)
{
    mfi_future_visit_all(abandon_or_count, &(struct census){0});
}

static void break_link(mfut_future *f, void *unused)
{
    (void)unused;
    if (load_relaxed(&f->state) == STATE_LINKED)
        mfi_link_break(f, outcome_of_literal(MFUT_ERR_ABANDONED,
                                             "abandoned: the future was waiting for itself"));
}

static void visit_in_scope(void (*visit)(mfut_future *, void *), void *arg)
{
    struct scope scope;
    scope_enter(&scope);
    mfi_future_visit_all(visit, arg);
    scope_leave(&scope);
}

static bool all_settled(void *unused)
{
    (void)unused;
    return !mfi_any_future_unsettled() && !atomic_load(&mfi_backlog_waits);
}

/* Other threads may have got past the check of the phase, so the sweep is repeated. Every cycle
 * has a link in it; one shows as futures that keep waiting though nothing works for them. */
void mfi_drain_futures(void)
{
    size_t stuck_before = 0;
    if (all_settled(NULL)) /* a sweep visits every slot that was ever used */
        return;
    for (;;) {
        int64_t start = clock_now();
        struct census census = {0};
        mfi_on_nested_pass = abandon_early;
        visit_in_scope(cancel_one, NULL);
        if (atomic_load(&mfi_backlog_waits)) /* cancel handlers get their chance to set */
            mfi_run_backlog();
        mfi_on_nested_pass = NULL;
        visit_in_scope(abandon_or_count, &census);
        size_t stuck = census.working ? 0 : census.waiting;
        if (stuck && stuck == stuck_before)
            visit_in_scope(break_link, NULL);
        stuck_before = stuck;

        int64_t now = clock_now();
        int64_t until = now + 20 * (now - start) + 20 * MILLISECOND;
        if (!mfi_block_until(
                &(struct condition){all_settled, NULL, mfi_bell_for_waiting(), .deadline = until}))
            return;
    }
}
