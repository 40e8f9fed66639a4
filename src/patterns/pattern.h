/* What the patterns share. Each is one future for many MPI operations, which it polls itself. */
#ifndef MFUT_PATTERNS_PATTERN_H
#define MFUT_PATTERNS_PATTERN_H

#include "future/result.h"
#include "progress/pollable.h"

#include <mfut/bridge.h>

struct pattern;
struct pattern_type {
    struct pollable_type pollable;         /* from PATTERN_TYPE */
    bool (*poll)(struct pattern *pattern); /* as a queue's is, but the outcome is in the pattern */
};

struct pattern {
    struct pollable pollable;
    struct outcome outcome; /* empty until the first failure */
};

INTERNAL struct queue mfi_patterns;

#define PATTERN_TYPE(...)                                                                          \
    {                                                                                              \
        {__VA_ARGS__, .is_polled = true}, &mfi_patterns                                            \
    }

/* Gives the pattern an unpublished future. False if there is no memory. */
HOT_INLINE bool pattern_open(struct pattern *pattern, const struct pattern_type *type)
{
    mfut_future *f = future_alloc(FLAG_WATCHER_SPARE);
    if (likely(f))
        future_set_producer(f, &pattern->pollable.producer, &type->pollable.producer);
    pattern->outcome = outcome_empty();
    return f != NULL;
}

/* These keep the first failure. A cancel gives way to any other. */
COLD void mfi_pattern_fail_with_code(struct pattern *pattern, int code, unsigned errors_before);
COLD void mfi_pattern_fail_in_mpi(struct pattern *pattern, const char *what,
                                  const MPI_Status *status);
COLD void mfi_pattern_fail_with_error(struct pattern *pattern, const char *what, int error);
COLD void mfi_pattern_note_cancelled(struct pattern *pattern);

/* Around a function of the application's, which runs as the function of the pattern's future does.
 */
HOT_INLINE unsigned pattern_begin_callback(struct pattern *pattern)
{
    mfi_frame->producing = pattern->pollable.producer.future;
    mfi_frame->has_worked = true;
    return mfi_last_error.serial;
}

HOT_INLINE void pattern_end_callback(struct pattern *pattern, int code, unsigned errors_before)
{
    mfi_frame->producing = NULL;
    if (unlikely(code))
        mfi_pattern_fail_with_code(pattern, code, errors_before);
}

#endif
