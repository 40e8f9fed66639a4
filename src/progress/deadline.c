/* Futures of timers, and deadlines on other futures. */
#include "base/options.h"
#include "future/cancel.h"
#include "future/closing.h"
#include "progress/timer.h"

#include <stdio.h>

struct deadline {
    struct producer producer;
    struct timer timer; /* while armed or firing, it has a reference to the future */
    double seconds;
    atomic_bool expired;
};
FITS_IN_CELL(struct deadline);

static struct deadline *deadline_of(struct producer *producer)
{
    return container_of(producer, struct deadline, producer);
}

static void describe_deadline(const struct producer *producer, struct description *description)
{
    description->wait.kind = WAIT_TIME;
    (void)snprintf(description->detail, sizeof description->detail, " of %g seconds",
                   ((const struct deadline *)producer)->seconds);
}

static int make_deadline(const char *call, const struct producer_type *type, double seconds,
                         void (*fire)(struct timer *), struct deadline **made)
{
    int code = check_seconds(call, seconds);
    if (code)
        return code;
    struct deadline *deadline = producer_create(type, 0);
    if (!deadline || !mfi_timer_reserve()) {
        if (deadline)
            producer_discard(&deadline->producer);
        return fail_nomem(call);
    }
    deadline->timer = (struct timer){.fire = fire};
    deadline->seconds = seconds;
    store_relaxed(&deadline->expired, false);
    deadline->producer.future->refs = 1;
    *made = deadline;
    return 0;
}

static void end_timer(struct deadline *deadline, struct outcome outcome)
{
    mfut_future *f = deadline->producer.future;
    future_end_with(f, outcome);
    mfi_future_unref(f);
}

static void ring(struct timer *timer)
{
    end_timer(container_of(timer, struct deadline, timer), outcome_empty());
}

static void cancel_timer(struct producer *producer)
{
    if (mfi_timer_disarm(&deadline_of(producer)->timer))
        end_timer(deadline_of(producer), outcome_cancelled());
}

int mfut_after(double seconds, mfut_future **f)
{
    static const struct producer_type type = {.kind = "timer",
                                              .describe = describe_deadline,
                                              .cancel = cancel_timer,
                                              .dispose = mfi_producer_free};
    struct deadline *deadline = NULL;
    clear_output(f);
    int code = check_may_loop(__func__);
    if (!code)
        code = make_deadline(__func__, &type, seconds, ring, &deadline);
    if (code)
        return code;
    struct starting starting;
    start_future(&starting, deadline->producer.future, f);
    mfi_timer_arm(&deadline->timer, seconds);
    finish_starting(&starting);
    return 0;
}

static void expire(struct timer *timer)
{
    struct deadline *deadline = container_of(timer, struct deadline, timer);
    mfut_future *f = deadline->producer.future;
    atomic_store(&deadline->expired, !program_cancelled(f));
    mfi_cancel_upstream(f);
    mfi_future_unref(f);
}

static void end_as_source(struct watcher *watcher, mfut_future *source)
{
    mfut_future *f = container_of(watcher, mfut_future, own.watcher);
    struct deadline *deadline = deadline_of(f->producer);
    if (mfi_timer_disarm(&deadline->timer))
        mfi_future_unref(f);
    if (source->outcome.code == MFUT_ERR_CANCELLED && atomic_load(&deadline->expired))
        future_end_with(f, mfi_outcome_format(MFUT_ERR_TIMEOUT, "timed out after %g seconds",
                                              deadline->seconds));
    else
        future_end_with(f, future_share_outcome(source));
}

int mfut_with_timeout(mfut_future *source, double seconds, mfut_future **f)
{
    static const struct producer_type type = {
        .kind = "timeout", .describe = describe_deadline, .dispose = mfi_producer_free};
    static const struct watcher_type relay = {end_as_source, WATCHER_RELAY};
    struct deadline *deadline = NULL;
    clear_output(f);
    if (!source)
        return fail_null(__func__, "the source");
    int code = check_running(__func__);
    if (!code)
        code = make_deadline(__func__, &type, seconds, expire, &deadline);
    if (code)
        return code;
    mfut_future *limited = deadline->producer.future;
    deadline->timer.is_deadline = true;
    limited->upstream = source;
    limited->own.watcher.type = &relay;

    struct starting starting;
    start_future(&starting, limited, f);
    mfi_timer_arm(&deadline->timer, seconds);
    if (!future_watch_before(source, STATE_ENDED, &limited->own.watcher))
        end_as_source(&limited->own.watcher, source);
    finish_starting(&starting);
    return 0;
}
