/* The monotonic clock, in nanoseconds. */
#ifndef MFUT_BASE_CLOCK_H
#define MFUT_BASE_CLOCK_H

#include "base/compiler.h"

#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* This lags by up to COARSE_TICK, and costs a quarter of the exact clock. */
#define COARSE_TICK (10 * MILLISECOND)
static inline int64_t coarse_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Never rounded down. Past a century it is NEVER. */
static inline int64_t time_after(int64_t start, double seconds)
{
    return seconds > 3e9 ? NEVER : start + (int64_t)(seconds * 1e9 + 0.999);
}

static inline int64_t clock_after(double seconds)
{
    return time_after(clock_now(), seconds);
}

static inline int64_t earlier_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

#endif
