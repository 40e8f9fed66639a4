#include "progress/wait.h"

#include "base/options.h"
#include "compose/pending_work.h"
#include "future/read.h"
#include "progress/blocked.h"
#include "progress/idle.h"
#include "progress/progress.h"

#include <sched.h>

/* A worker that other futures keep busy never sleeps, but is not serving its pool either. */
enum { BUSY_ROUNDS = 4096 };

/* A worker sleeps no longer, since its pool may come to have no other thread for an awaited task.
 */
#define LONGEST_SLEEP_OF_WORKER (20 * MILLISECOND)

THREAD_LOCAL const struct worker_hooks *mfi_worker_hooks;

static _Atomic size_t drivers; /* waits that may call MPI */

/* Eventcounts outlive every wait, since one is notified after its waiter may have left. Threads
 * that only sleep are spread over several, so that one's news does not wake them all. */
struct eventcount *mfi_eventcount_for_waiting(void)
{
    static struct eventcount eventcounts[] = {EVENTCOUNT_INITIALIZER, EVENTCOUNT_INITIALIZER,
                                              EVENTCOUNT_INITIALIZER, EVENTCOUNT_INITIALIZER,
                                              EVENTCOUNT_INITIALIZER, EVENTCOUNT_INITIALIZER,
                                              EVENTCOUNT_INITIALIZER, EVENTCOUNT_INITIALIZER};
    static _Atomic size_t handed_out;
    static THREAD_LOCAL struct eventcount *mine;
    if (may_run_callbacks() && current_phase() != PHASE_STOPPED)
        return &mfi_progress_events;
    if (!mine)
        mine = &eventcounts[atomic_fetch_add(&handed_out, 1) %
                            (sizeof eventcounts / sizeof *eventcounts)];
    return mine;
}

static void sleep_unless_news(const struct condition *condition, struct idler *idler, bool drives)
{
    unsigned ticket = mfi_eventcount_prepare_wait(condition->events);
    if (condition->holds(condition->arg) || (drives && atomic_load(&mfi_has_deferred)))
        mfi_eventcount_cancel_wait(condition->events);
    else if (drives)
        mfi_idle_nap(idler, ticket, condition->deadline, LONGEST_NAP);
    else
        mfi_idle_sleep(condition->events, ticket,
                       mfi_worker_hooks
                           ? earlier_of(condition->deadline, clock_now() + LONGEST_SLEEP_OF_WORKER)
                           : condition->deadline);
}

/* `aside` says whether a pool has been told that this thread is not serving it. */
static int block_until(const struct condition *condition, bool drives, bool *aside)
{
    struct pass pass = {condition->awaited, BUDGET_OF_CALL, .blocking = true,
                        .limit = condition->limit};
    struct idler idler = {0};
    for (unsigned rounds = 1;; rounds++) {
        bool active = drives && mfi_progress_pass(&pass);
        if (condition->holds(condition->arg))
            return 0;
        if (condition->deadline != NEVER && clock_now() >= condition->deadline)
            return MFUT_ERR_PENDING;
        bool sleepy =
            drives ? mfi_idle_after_pass(&idler, &pass, active) : mfi_idle_is_sleepy(&idler);
        if (unlikely(mfi_worker_hooks) && !*aside && (sleepy || rounds > BUSY_ROUNDS)) {
            *aside = mfi_worker_hooks->step_aside();
            if (!*aside)
                return MFUT_ERR_LIMIT;
        }
        if (sleepy && *aside && condition->help && mfi_worker_hooks->is_starved() &&
            condition->help(condition->arg))
            continue;
        if (sleepy)
            sleep_unless_news(condition, &idler, drives);
    }
}

int mfi_block_until(const struct condition *condition)
{
    bool aside = false;
    bool counted = condition->events == &mfi_progress_events;
    if (counted)
        counter_add(&drivers, 1);
    bool drives = counted && atomic_load(&mfi_runtime.phase) != PHASE_STOPPED;
    int code = block_until(condition, drives, &aside);
    if (counted)
        counter_add(&drivers, -1);
    if (aside)
        mfi_worker_hooks->come_back();
    return code;
}

void mfi_await_drivers(void)
{
    while (atomic_load(&drivers) && current_phase() == PHASE_STOPPED)
        sched_yield();
}

#define UNDECIDED SIZE_MAX

struct waker {
    struct watcher watcher;
    struct wait *wait;
    mfut_future *future; /* with a reference, since a callback may release the caller's handle */
};

struct wait {
    _Atomic size_t outstanding; /* wakers that may still touch this */
    _Atomic size_t decider;     /* the first to fail or, for `any`, to end */
    bool any;
    struct eventcount *events;
    struct waker *wakers;
    size_t count;
    bool
        inside_handler; /* the cancel handler of one of the futures may be on this thread's stack */
};

static void wake(struct watcher *watcher, mfut_future *f)
{
    struct waker *waker = container_of(watcher, struct waker, watcher);
    struct wait *wait = waker->wait;
    struct eventcount *events = wait->events;
    size_t undecided = UNDECIDED;
    bool decides =
        (wait->any || f->outcome.code) &&
        atomic_compare_exchange_strong(&wait->decider, &undecided, (size_t)(waker - wait->wakers));
    if (counter_add(&wait->outstanding, -1) == 0 || decides)
        eventcount_notify(events);
}

/* A promise's watchers run only after its cancel handler has returned. */
static void wake_inside_handler(struct wait *wait)
{
    for (size_t i = 0; i < wait->count; i++) {
        struct waker *waker = &wait->wakers[i];
        if (waker->future && mfi_inside_callback_of(waker->future) &&
            mfi_future_unwatch(waker->future, &waker->watcher))
            wake(&waker->watcher, waker->future);
    }
}

static bool wait_is_over(void *arg)
{
    struct wait *wait = arg;
    if (unlikely(wait->inside_handler))
        wake_inside_handler(wait);
    return atomic_load(&wait->outstanding) == 0 || atomic_load(&wait->decider) != UNDECIDED;
}

HOT_INLINE bool needs_no_wait(const mfut_future *f)
{
    return future_is_settled(f) || (mfi_frame && mfi_inside_callback_of(f));
}

static void attach_wakers(struct wait *wait, mfut_future *const futures[])
{
    static const struct watcher_type type = {wake, WATCHER_WAKER};
    for (size_t i = 0; i < wait->count; i++) {
        mfut_future *f = futures[i];
        struct waker *waker = &wait->wakers[i];
        *waker = (struct waker){.watcher.type = &type, .wait = wait, .future = f};
        if (!f) {
            counter_add(&wait->outstanding, -1);
            continue;
        }
        future_ref(f);
        wait->inside_handler |= mfi_frame && has_flag(f, FLAG_HANDLER_RUNNING);
        if (needs_no_wait(f) || !future_watch_before(f, STATE_SETTLED, &waker->watcher))
            wake(&waker->watcher, f);
    }
}

/* A waker that another thread has already taken off its future is about to run. */
static void detach_wakers(struct wait *wait)
{
    for (size_t i = 0; i < wait->count && atomic_load(&wait->outstanding); i++) {
        struct waker *waker = &wait->wakers[i];
        if (waker->future && mfi_future_unwatch(waker->future, &waker->watcher))
            counter_add(&wait->outstanding, -1);
    }
    while (atomic_load(&wait->outstanding))
        sched_yield();
}

/* What a wait gives for an ended future. */
HOT_INLINE int receive_outcome(const mfut_future *f)
{
    if (has_pending_work(f))
        mfi_pending_work_order_waiter(f);
    return outcome_report(&f->outcome);
}

/* What to wait for, and then what came of it. */
struct waiting {
    const char *call;
    mfut_future *const *futures;
    size_t count;
    bool any;
    int64_t deadline;
    size_t decider;
};

static int check_can_end(const struct waiting *waiting)
{
    size_t candidates = 0;
    size_t stuck = 0;
    for (size_t i = 0; mfi_frame && i < waiting->count; i++)
        if (waiting->futures[i]) {
            candidates++;
            stuck += mfi_inside_function_of(waiting->futures[i]);
        }
    if (stuck && waiting->deadline == NEVER && (!waiting->any || stuck == candidates))
        return fail(MFUT_ERR_STATE,
                    "%s: the future is the result of a function that this thread is running, and "
                    "ends only when that returns",
                    waiting->call);
    return check_wait_depth(waiting->call);
}

static bool help_pool(void *arg)
{
    struct wait *wait = arg;
    bool helped = false;
    for (size_t i = 0; i < wait->count; i++)
        while (!wait_is_over(wait) && mfi_worker_hooks->help(wait->wakers[i].future))
            helped = true;
    return helped;
}

static int block_on(struct waiting *waiting, struct waker *wakers)
{
    struct wait wait = {.outstanding = waiting->count,
                        .decider = UNDECIDED,
                        .any = waiting->any,
                        .events = mfi_eventcount_for_waiting(),
                        .wakers = wakers,
                        .count = waiting->count};
    /* A wait of no time is a test, and makes one whole pass. */
    struct time_limit limit = {waiting->deadline, mfi_frame, false};
    struct time_limit *outer_limit = mfi_time_limit;
    attach_wakers(&wait, waiting->futures);
    mfi_time_limit = waiting->deadline != NEVER && waiting->deadline != 0 ? &limit : NULL;
    if (unlikely(mfi_worker_hooks) && (!wait.any || waiting->count == 1))
        help_pool(&wait);
    int code = wait_is_over(&wait)
                   ? 0
                   : mfi_block_until(&(struct condition){wait_is_over, &wait, wait.events,
                                                         wakers[0].future, waiting->deadline,
                                                         help_pool, mfi_time_limit});
    detach_wakers(&wait);
    /* A link or a collection ends without waiting for callbacks that another thread had to leave
     * behind. The thread that can run them does so before it acts on that ending. */
    run_deferred_if_allowed();
    mfi_time_limit = outer_limit;

    waiting->decider = atomic_load(&wait.decider);
    if (waiting->decider != UNDECIDED)
        code = receive_outcome(wakers[waiting->decider].future);
    else if (code == MFUT_ERR_PENDING)
        fail_quickly(code, "mfut_wait_for: the future is still pending");
    else if (code)
        mfi_record_error(code, "%s: no spare thread could be started for this task's pool",
                         waiting->call);
    for (size_t i = 0; i < waiting->count; i++) {
        if (code == 0 && !waiting->any)
            receive_outcome(wakers[i].future);
        if (wakers[i].future)
            future_unref(wakers[i].future);
    }
    return code;
}

void mfi_block_in(const char *call, const struct condition *condition)
{
    struct blocked blocked = {call, .drives = may_run_callbacks(), .awaits_all = true};
    bool is_watched = is_watching();
    if (is_watched)
        mfi_blocked_enter(&blocked);
    mfi_block_until(condition);
    if (is_watched)
        mfi_blocked_leave(&blocked);
}

static NOINLINE int block_watched(struct waiting *waiting, struct waker *wakers)
{
    struct blocked call = {waiting->call, .futures = waiting->futures, .count = waiting->count,
                           .drives = may_run_callbacks(), .is_timed = waiting->deadline != NEVER};
    mfi_blocked_enter(&call);
    int code = block_on(waiting, wakers);
    mfi_blocked_leave(&call);
    return code;
}

static int wait_slowly(struct waiting *waiting)
{
    enum { ON_STACK = 4 };
    struct waker few[ON_STACK];
    int code = check_can_end(waiting);
    if (code)
        return code;
    struct waker *wakers =
        waiting->count <= ON_STACK ? few : heap_alloc_array(0, waiting->count, sizeof *wakers);
    if (!wakers)
        return fail_nomem(waiting->call);
    code = is_watching() ? block_watched(waiting, wakers) : block_on(waiting, wakers);
    if (wakers != few)
        free(wakers);
    return code;
}

/* While callbacks are deferred even an ended future takes the slow way, which runs those first. */
HOT_INLINE bool can_answer_at_once(void)
{
    return likely(!load_relaxed(&mfi_has_deferred)) || mfi_frame || !may_run_callbacks();
}

/* Most waits are over before they would yield, and those need no waker. Tells whether f settled. */
static bool spin_until_settled(mfut_future *f)
{
    enum { MOST_PASSES = 1024 };
    struct pass pass = {f, BUDGET_OF_CALL, .blocking = true};
    struct idler idler = {0};
    counter_add(&drivers, 1);
    for (int i = 0; i < MOST_PASSES && atomic_load(&mfi_runtime.phase) != PHASE_STOPPED; i++) {
        bool active = mfi_progress_pass(&pass);
        if (future_is_settled(f) || !(active || mfi_idle_may_spin(&idler)))
            break;
    }
    counter_add(&drivers, -1);
    return future_is_settled(f);
}

static NOINLINE int wait_for_pending(const char *call, mfut_future *f, int64_t deadline)
{
    bool looks_first = deadline == NEVER && !mfi_frame && may_run_callbacks();
    future_ref(f); /* a callback may release the caller's handle */
    int code = looks_first && spin_until_settled(f) && can_answer_at_once()
                   ? receive_outcome(f)
                   : wait_slowly(&(struct waiting){call, &f, 1, false, deadline, UNDECIDED});
    future_unref(f);
    return code;
}

HOT_INLINE int wait_for_one(const char *call, mfut_future *f, int64_t deadline)
{
    if (unlikely(!f))
        return fail_null(call, "the future");
    if (needs_no_wait(f) && can_answer_at_once())
        return receive_outcome(f);
    return wait_for_pending(call, f, deadline);
}

int mfut_wait(mfut_future *f)
{
    return wait_for_one(__func__, f, NEVER);
}

int mfut_wait_for(mfut_future *f, double seconds)
{
    int code = check_seconds(__func__, seconds);
    return code ? code : wait_for_one(__func__, f, seconds > 0 ? clock_after(seconds) : 0);
}

int mfut_wait_all(mfut_future *const futures[], size_t count)
{
    if (count && !futures)
        return fail_null(__func__, "the list of futures");
    const mfut_future *failed = NULL;
    size_t ready = 0;
    for (size_t i = 0; i < count; i++) {
        if (!futures[i])
            return fail(MFUT_ERR_ARG, "%s: future %zu of %zu is NULL", __func__, i, count);
        if (!needs_no_wait(futures[i]))
            continue;
        ready++;
        if (!failed && futures[i]->outcome.code)
            failed = futures[i];
    }
    if (count > 0 && !((failed || ready == count) && can_answer_at_once()))
        return wait_slowly(&(struct waiting){__func__, futures, count, false, NEVER, UNDECIDED});
    for (size_t i = 0; !failed && i < count; i++)
        receive_outcome(futures[i]);
    return failed ? outcome_report(&failed->outcome) : 0;
}

int mfut_wait_any(mfut_future *const futures[], size_t count, size_t *index)
{
    size_t ignored = 0;
    if (!index)
        index = &ignored;
    *index = UNDECIDED;
    if (count && !futures)
        return fail_null(__func__, "the list of futures");
    bool some = false;
    for (size_t i = 0; i < count; i++) {
        if (futures[i] && needs_no_wait(futures[i]) && can_answer_at_once()) {
            *index = i;
            return receive_outcome(futures[i]);
        }
        some = some || futures[i];
    }
    if (!some)
        return fail(MFUT_ERR_ARG, "%s: nothing to wait for, as the list is empty or all NULL",
                    __func__);
    struct waiting waiting = {__func__, futures, count, true, NEVER, UNDECIDED};
    int code = wait_slowly(&waiting);
    *index = waiting.decider;
    return code;
}

static int copy_value(const char *call, const mfut_future *f, void *out, size_t size)
{
    if (likely(f->outcome.form == FORM_INLINE && f->outcome.size == size)) {
        copy_small(out, f->outcome.bytes, size);
        return 0;
    }
    const void *data = NULL;
    size_t actual = 0;
    int code = mfi_read_bytes(call, f, &data, &actual);
    if (code)
        return code;
    if (actual != size)
        return fail(MFUT_ERR_TYPE, "%s: the value has %zu bytes, but size is %zu%s", call, actual,
                    size, actual ? "" : "; a receive's data is in its buffer, not its value");
    if (size)
        memcpy(out, data, size);
    return 0;
}

int mfut_get(mfut_future *f, void *out, size_t size)
{
    if (unlikely(!f || (!out && size)))
        return fail_null(__func__, f ? "the place for the value" : "the future");
    if (needs_no_wait(f) && can_answer_at_once() && !has_pending_work(f))
        return copy_value(__func__, f, out, size);
    future_ref(f);
    int code = wait_for_one(__func__, f, NEVER);
    if (!code)
        code = copy_value(__func__, f, out, size);
    mfi_future_unref(f);
    return code;
}
