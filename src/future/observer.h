/* What an observer, such as the diagnostics, may learn of futures. The first mfut_init sets it. */
#ifndef MFUT_FUTURE_OBSERVER_H
#define MFUT_FUTURE_OBSERVER_H

#include "base/clock.h"

#include <mfut/future.h>

struct producer;
struct shared_value;

struct observer {
    /* These four are called only while `mfi_tracing`, and under no lock. */
    void (*created)(mfut_future *f);
    void (*ended)(const mfut_future *f, const mfut_future *upstream, struct producer *producer);
    /* A function of f has run, which the ending of `cause`, or NULL, set off. */
    void (*ran)(const char *category, const mfut_future *f, const mfut_future *cause,
                int64_t start);
    void (*left_queue)(const char *category, const mfut_future *f);

    /* For a future that has an `observer_index` or FLAG_CLOSING_MET. */
    void (*freed)(mfut_future *f);

    /* A failure has been made, in `shared` or, with no memory, in NULL; its last reference has
     * gone; and nobody had looked at it. The third runs as a callback does. */
    void (*failed)(struct shared_value *shared, int code);
    void (*failure_dropped)(struct shared_value *shared);
    void (*failure_unseen)(const struct shared_value *shared);

    /* Finalizing has ended a loop that kept starting work. */
    void (*loop_cut_short)(void);
};

extern const struct observer *mfi_observer;
extern atomic_bool mfi_tracing;

HOT_INLINE bool is_tracing(void)
{
    return unlikely(load_relaxed(&mfi_tracing));
}

/* The start of something that may be traced, or 0 if it will not be. */
HOT_INLINE int64_t trace_time(void)
{
    return is_tracing() ? clock_now() : 0;
}

HOT_INLINE void trace_run(const char *category, const mfut_future *f, const mfut_future *cause,
                          int64_t start)
{
    if (unlikely(start))
        mfi_observer->ran(category, f, cause, start);
}

#endif
