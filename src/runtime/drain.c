/* Finalizing looks at all futures in rounds, and drives progress in between.
 *
 * With no accepted work pending, every round is a sweep: it asks whatever is under way to cancel,
 * and abandons the promises that an earlier one asked. Accepted work may need its receives, timers
 * and promises, so while there is some, sweeps are far apart, and each spares what is fresh. When
 * a sweep's requests are heeded, the wait before it was in vain, and the next waits are shorter. */
#include "runtime/drain.h"

#include "compose/collect.h"
#include "diagnostics/debug_info.h"
#include "diagnostics/unseen.h"
#include "future/cancel.h"
#include "future/closing.h"
#include "future/set.h"
#include "future/walk.h"
#include "progress/source.h"
#include "progress/wait.h"

#define SHORTEST_PAUSE (20 * MILLISECOND)

struct census {
    size_t accepted;
    size_t asked;   /* pending, with finalizing's request to cancel */
    size_t waiting; /* pending, and only for other futures */
    size_t working; /* anything else that has not settled */
};

/* Only the finalizing thread uses this. */
static struct drain {
    int64_t next_round, next_sweep;
    int64_t patience;    /* between sweeps, while accepted work is pending */
    int64_t judge_at;    /* when to see whether the last sweep was heeded, or NEVER */
    size_t asked_before; /* how many had been asked after that sweep */
    size_t stuck_before;
    bool is_first_round;
} drain;

static THREAD_LOCAL bool is_finalizing_thread;

/* The next three are called under the lock of a pending future. */

static bool is_accepted(const mfut_future *f)
{
    return f->producer && f->producer->type->is_accepted;
}

static bool only_waits(const mfut_future *f)
{
    enum state state = load_relaxed(&f->state);
    return state == STATE_LINKED ||
           (state == STATE_AUTOMATIC &&
            (f->upstream || (f->producer && f->producer->type->is_passive)));
}

/* Whether it has begun, and could take notice of a request to cancel. */
static bool is_under_way(const mfut_future *f)
{
    return has_flag(f, FLAG_PROMISE) ||
           !(only_waits(f) || (is_accepted(f) && load_relaxed(&f->state) == STATE_AUTOMATIC));
}

/* Callbacks are left to the frame, since one may wait for a promise that the round meets later. */
static void abandon_or_count(mfut_future *f, void *arg)
{
    struct census *census = arg;
    spin_lock(&f->lock);
    if (is_unset_promise(f) && has_flag(f, FLAG_CLOSING_MET) &&
        has_flag(f, FLAG_CANCEL_REQUESTED) && !has_flag(f, FLAG_HANDLER_RUNNING)) {
        census->working++;
        f->outcome = outcome_of_literal(MFUT_ERR_ABANDONED,
                                        "abandoned: the promise was still unset at mfut_finalize");
        if (end_and_unlock(f))
            ready_add_future(&mfi_frame->ready, f);
        return;
    }
    if (future_has_ended(f)) {
        census->working += !future_is_settled(f);
    } else {
        change_flags(f, FLAG_CLOSING_MET, 0);
        census->accepted += is_accepted(f);
        census->asked += has_flag(f, FLAG_CLOSING_ASKED);
        *(only_waits(f) ? &census->waiting : &census->working) += 1;
    }
    spin_unlock(&f->lock);
}

static size_t count_changes(void)
{
    return mfi_tally_total(TALLY_CREATED) + mfi_tally_total(TALLY_SETTLED);
}

/* Work on another thread can pass from a future that has yet to be counted to one that has been. So
 * a census during which futures came or went assumes that it missed some accepted work. */
static struct census take_census(void)
{
    struct census census = {0};
    size_t changes = count_changes();
    mfi_future_visit_all(abandon_or_count, &census);
    if (count_changes() != changes) {
        census.accepted++;
        census.working++;
    }
    return census;
}

static bool make_fresh(struct producer *producer, void *unused)
{
    (void)unused;
    spin_lock(&producer->future->lock);
    change_flags(producer->future, FLAG_CLOSING_FRESH, 0);
    spin_unlock(&producer->future->lock);
    return false;
}

/* Under the lock. A thread that waits was the last to attach, as a rule. */
static bool has_waiter(const mfut_future *f)
{
    const struct node *first = f->watchers.first;
    return first &&
           container_of(first->previous, struct watcher, node)->type->class == WATCHER_WAKER;
}

/* Before the first sweep. A running task is asked at once, but may go on as a fresh one does. */
static void spare_what_work_may_need(mfut_future *f, void *unused)
{
    (void)unused;
    spin_lock(&f->lock);
    bool pending = !future_has_ended(f);
    bool needed = pending && (is_accepted(f) || has_waiter(f));
    if (pending && is_accepted(f) && is_under_way(f) && !has_flag(f, FLAG_CANCEL_REQUESTED))
        mfi_ask_to_end(f);
    if (needed || has_flag(f, FLAG_PROMISE))
        change_flags(f, FLAG_CLOSING_FRESH, 0);
    spin_unlock(&f->lock);
    if (needed)
        mfi_walk_dependencies(f, &(struct walk){make_fresh, NULL, .widest = SIZE_MAX});
}

static void age(mfut_future *f, void *unused)
{
    (void)unused;
    spin_lock(&f->lock);
    bool under_way = !future_has_ended(f) && is_under_way(f);
    change_flags(f, under_way ? 0 : FLAG_CLOSING_FRESH, under_way ? FLAG_CLOSING_FRESH : 0);
    spin_unlock(&f->lock);
}

struct sweep {
    bool spares_fresh, spares_queued;
    size_t asked;
};

static void ask(mfut_future *f, void *arg)
{
    struct sweep *sweep = arg;
    spin_lock(&f->lock);
    if (!future_has_ended(f) && !has_flag(f, FLAG_CANCEL_REQUESTED) &&
        !(sweep->spares_fresh && has_flag(f, FLAG_CLOSING_FRESH)) &&
        (is_under_way(f) || (is_accepted(f) && !sweep->spares_queued))) {
        mfi_ask_to_end(f);
        sweep->asked++;
    }
    spin_unlock(&f->lock);
}

/* Gives how many futures it asked to cancel. */
static size_t sweep_if_due(const struct census *census, int64_t now)
{
    if (now >= drain.judge_at) {
        drain.patience /= census->asked < drain.asked_before ? 4 : 1;
        drain.next_sweep = now + drain.patience;
        drain.judge_at = NEVER;
    }
    bool impatient = drain.patience < SHORTEST_PAUSE;
    struct sweep sweep = {.spares_fresh = census->accepted && !impatient,
                          .spares_queued = !impatient};
    if (impatient)
        mfi_lose_closing_patience();
    if (sweep.spares_fresh && now < drain.next_sweep)
        return 0;
    if (sweep.spares_fresh && drain.is_first_round)
        mfi_future_visit_all(spare_what_work_may_need, NULL);
    mfi_future_visit_all(ask, &sweep);
    if (!sweep.spares_fresh)
        return sweep.asked;
    mfi_future_visit_all(age, NULL);
    drain.next_sweep = now + drain.patience;
    if (sweep.asked && !drain.is_first_round) {
        drain.asked_before = census->asked + sweep.asked;
        drain.judge_at = now + SHORTEST_PAUSE;
    }
    return sweep.asked;
}

static void break_link(mfut_future *f, void *unused)
{
    (void)unused;
    if (load_relaxed(&f->state) == STATE_LINKED)
        mfi_link_break(f, outcome_of_literal(MFUT_ERR_ABANDONED,
                                             "abandoned: the future was waiting for itself"));
}

/* Runs no callback, but leaves them to the innermost frame. Every cycle has a link in it; one shows
 * as futures that keep waiting though nothing works for them. */
static void make_round_if_due(void)
{
    int64_t start = clock_now();
    if (start < drain.next_round)
        return;
    struct census census = take_census();
    size_t asked = sweep_if_due(&census, start);
    size_t stuck = census.working ? 0 : census.waiting;
    if (stuck && stuck == drain.stuck_before)
        mfi_future_visit_all(break_link, NULL);
    drain.stuck_before = stuck;
    drain.is_first_round = false;

    int64_t now = clock_now();
    drain.next_round = now + (asked ? 0 : 20 * (now - start) + SHORTEST_PAUSE);
}

static bool any_source_is_draining(void)
{
    bool busy = false;
    FOR_EACH_SOURCE(source)
        busy |= source->drain && source->drain(source);
    return busy;
}

/* Rounds are part of every pass, since a callback may be waiting for what only a round would end.
 */
static bool poll_drain(struct progress_source *source, const struct pass *pass, size_t budget)
{
    (void)source, (void)pass, (void)budget;
    if (!is_finalizing_thread)
        return false;
    any_source_is_draining();
    if (mfi_any_future_unsettled()) /* a round visits every slot that may be in use */
        make_round_if_due();
    return false;
}

static bool all_settled(void *unused)
{
    (void)unused;
    return !mfi_any_future_unsettled() && !atomic_load(&mfi_has_deferred);
}

static bool all_is_over(void *unused)
{
    return all_settled(unused) && !any_source_is_draining();
}

/* Other threads may have got past the check of the phase, so even sweeps are repeated. */
void mfi_drain_futures(void)
{
    static struct progress_source rounds = {poll_drain, .urgency = POLL_AT_LEISURE};
    if (all_is_over(NULL))
        return;
    drain = (struct drain){.patience = CLOSING_PATIENCE, .judge_at = NEVER, .is_first_round = true};
    is_finalizing_thread = true;
    mfi_source_add(&rounds);
    mfi_source_start(&rounds);
    mfi_block_in(
        "mfut_finalize",
        &(struct condition){all_is_over, NULL, mfi_eventcount_for_waiting(), .deadline = NEVER});
    mfi_source_stop(&rounds);
    is_finalizing_thread = false;
}

static void prepare_reports(mfut_future *f, void *unused)
{
    (void)unused;
    if (!future_has_ended(f))
        return;
    mfi_note_inputs_seen(f);
    mfi_name_failure(f);
    if (has_flag(f, FLAG_CLOSING_MET))
        mfi_report_if_cut_short(f);
}

void mfi_report_losses(void)
{
    struct dispatch_frame frame;
    frame_enter(&frame);
    if (mfi_live_futures())
        mfi_future_visit_all(prepare_reports, NULL);
    mfi_report_held_failures();
    frame_leave(&frame);
}
