#include "progress/progress.h"

#include "progress/budget.h"
#include "progress/poll.h"
#include "progress/pollable.h"
#include "progress/thread.h"
#include "progress/timer.h"

THREAD_LOCAL unsigned mfi_wait_depth;
THREAD_LOCAL const struct scope *mfi_testing_in;
THREAD_LOCAL void (*mfi_on_nested_pass)(void);
void (*mfi_nudge_mpi)(void);
_Atomic size_t mfi_live_requests;
atomic_bool mfi_pass_is_awaited;

static pthread_mutex_t sources_mutex = PTHREAD_MUTEX_INITIALIZER; /* for adding */
static _Atomic(mfut_ext_source *) sources;

void mfut_ext_add_source(mfut_ext_source *source)
{
    pthread_mutex_lock(&sources_mutex);
    mfut_ext_source *known = atomic_load(&sources);
    while (known && known != source)
        known = known->next;
    if (!known) {
        source->next = atomic_load(&sources);
        atomic_store(&sources, source);
    }
    pthread_mutex_unlock(&sources_mutex);
}

_Atomic size_t mfi_servers;
_Atomic size_t mfi_servers_testing_mpi;

void mfut_ext_count_server(int change, bool tests_mpi)
{
    if (tests_mpi)
        atomic_fetch_add(&mfi_servers_testing_mpi, (size_t)change);
    atomic_fetch_add(&mfi_servers, (size_t)change);
    bell_ring(&mfi_progress_bell);
}

bool mfi_drain_sources(void)
{
    bool busy = false;
    for (mfut_ext_source *source = atomic_load(&sources); source; source = source->next)
        busy |= source->drain && source->drain(source);
    return busy;
}

void mfi_finalize_sources(void)
{
    for (mfut_ext_source *source = atomic_load(&sources); source; source = source->next)
        source->finalize(source);
}

HOT_INLINE size_t poll_sources(void)
{
    size_t active = 0;
    for (mfut_ext_source *source = atomic_load(&sources); source; source = source->next)
        active += source->poll(source);
    return active;
}

/* Gives true if there was something to run. */
HOT_INLINE bool run_waiting_callbacks(struct scope *scope)
{
    if (unlikely(scope->outer))
        mfi_scope_take_outer_work(scope);
    if (unlikely(load_relaxed(&mfi_backlog_waits)))
        mfi_scope_take_backlog(scope);
    if (likely(!scope_has_work(scope)))
        return false;
    mfi_scope_run(scope);
    return true;
}

HOT_INLINE size_t poll_work(struct scope *scope, const struct pass *pass)
{
    size_t events = 0;
    if (queue_has_work(QUEUE_REQUESTS))
        events += mfi_queue_poll(scope, QUEUE_REQUESTS, pass->budget);
    if (unlikely(queue_has_work(QUEUE_PROBES)))
        events += mfi_queue_poll(scope, QUEUE_PROBES, pass->budget);
    if (unlikely(queue_has_work(QUEUE_POLLS)))
        events += mfi_poll_functions(scope, pass);
    return events + poll_sources();
}

/* Polls for as long as a deadline that was due at `due` is still armed, up to `end`. MPI takes in
 * only a few messages for each test, and cannot be asked whether more are waiting. */
static COLD size_t take_in_arrivals(struct scope *scope, const struct pass *pass, int64_t due,
                                    int64_t end)
{
    size_t events = mfi_fire_timers(scope, due, false);
    for (bool in_time = true; in_time && next_deadline() <= due; in_time = clock_now() < end) {
        mfi_nudge_mpi();
        events += run_waiting_callbacks(scope);
        events += poll_work(scope, pass);
        events += mfi_fire_timers(scope, due, false);
    }
    mfi_timers_note_look(clock_now());
    return events;
}

/* A deadline that passed while nobody looked does not beat what arrived meanwhile. Taking that in
 * gets a share of the time for which nobody looked. */
static NOINLINE size_t fire_timers(struct scope *scope, const struct pass *pass)
{
    enum { SHARE = 4 };
    static const int64_t shortest_intake = 25 * MICROSECOND;
    static const int64_t longest_intake = 20 * MILLISECOND;
    int64_t now = clock_now();
    int64_t intake = mfi_timers_note_look(now) / SHARE;
    if (next_deadline() > now)
        return 0;
    size_t events = 0;
    if (intake >= shortest_intake)
        events = take_in_arrivals(scope, pass, now,
                                  now + (intake < longest_intake ? intake : longest_intake));
    return events + mfi_fire_timers(scope, now, true);
}

HOT_INLINE size_t poll_everything(struct scope *scope, const struct pass *pass)
{
    size_t events = run_waiting_callbacks(scope);
    if (unlikely(scope->outer) && mfi_on_nested_pass)
        mfi_on_nested_pass();
    events += poll_work(scope, pass);
    /* Last, so that work which is over meets its deadline. */
    if (unlikely(next_deadline() != NEVER))
        events += fire_timers(scope, pass);
    return events;
}

bool mfi_progress_pass(const struct pass *pass)
{
    struct scope scope;
    scope_enter(&scope);
    struct time_limit *outer_limit = mfi_time_limit;
    mfi_time_limit = pass->limit;
    mfi_wait_depth++;
    note_who_drives();
    if (unlikely(load_relaxed(&mfi_pass_is_awaited)))
        store_relaxed(&mfi_pass_is_awaited, false);

    /* MPICH makes no progress of its own while it waits for a request of ours. Testing an operation
     * would, but a nested pass may have been called from inside the test of the only one. */
    bool nested = scope.outer != NULL;
    if (!passes_test_mpi() || unlikely(nested))
        mfi_nudge_mpi();

    /* Any other callback that a nested pass runs may wait as well, one level deeper. So if what it
     * waits for is over, it runs no others. */
    bool active = pass->awaited && unlikely(nested || pass_would_sample(pass->budget)) &&
                  mfi_poll_work_behind(&scope, pass->awaited);
    if (likely(!(active && nested) && !pass->narrow))
        active |= poll_everything(&scope, pass) != 0;

    if (unlikely(scope_has_work(&scope)))
        mfi_scope_run(&scope);
    mfi_wait_depth--;
    scope_leave(&scope);
    mfi_time_limit = outer_limit;
    return active;
}

void mfi_run_backlog(void)
{
    struct scope scope;
    scope_enter(&scope);
    mfi_scope_take_backlog(&scope);
    scope_leave(&scope);
}

int mfut_progress(void)
{
    int code = check_not_stopped(__func__);
    if (!code && !may_run_callbacks())
        code = fail_wrong_thread(__func__);
    if (!code)
        code = check_wait_depth(__func__);
    if (!code)
        mfi_progress_pass(&(struct pass){.budget = BUDGET_OF_CALL});
    return code;
}
