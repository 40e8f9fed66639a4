/* Checks on what callers pass in: size-prefixed structs, flags and times. */
#ifndef MFUT_BASE_OPTIONS_H
#define MFUT_BASE_OPTIONS_H

#include "base/error.h"

#include <inttypes.h>

/* Copies the caller's options, which may be NULL or of another version, into `ours`. What the
 * caller lacks is zero; what it has beyond ours must be zero. */
int mfi_read_options(const char *call, const void *theirs, void *ours, size_t our_size);

/* Copies `ours` into the caller's statistics, as far as they go, and zeroes what is beyond. */
int mfi_write_stats(const char *call, void *theirs, const void *ours, size_t our_size);

static inline int check_flags(const char *call, uint64_t flags, uint64_t known, const char *names)
{
    if (likely(!(flags & ~known)))
        return 0;
    return fail(MFUT_ERR_ARG, "%s: unknown flags 0x%" PRIx64 "; give 0 or %s", call, flags & ~known,
                names);
}

static inline int check_seconds(const char *call, double seconds)
{
    if (likely(seconds >= 0))
        return 0;
    return fail(MFUT_ERR_ARG, "%s: a time of %g seconds; give 0 or more, or INFINITY", call,
                seconds);
}

#endif
