#include "runtime/diagnostics.h"

#include "base/notice.h"
#include "future/trace.h"
#include "runtime/watchdog.h"

#include <errno.h>
#include <limits.h>

static int start_trace(struct text prefix, size_t most_bytes)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%.*s.%d.json", prefix.length, prefix.start,
                          load_relaxed(&mfi_world_rank));
    int error = (size_t)length < sizeof path ? mfi_timeline_open(path, most_bytes) : ENAMETOOLONG;
    if (!error)
        return 0;
    return fail(error == ENOMEM ? MFUT_ERR_NOMEM : MFUT_ERR_ARG,
                "mfut_init: MFUT_TRACE is \"%.*s\", but %s cannot be written (%s); set it to the "
                "start of a file's name, in a directory that exists and is writable",
                prefix.length, prefix.start, path, strerror(error));
}

int mfi_diagnostics_start(const struct settings *settings)
{
    int code = settings->trace.length ? start_trace(settings->trace, settings->trace_bytes) : 0;
    int error = !code && settings->watchdog > 0 ? mfi_watchdog_start(settings->watchdog) : 0;
    if (!error)
        return code;
    mfi_timeline_close();
    return mfi_fail_thread("mfut_init", "the thread of MFUT_WATCHDOG", error);
}

void mfi_diagnostics_stop(void)
{
    mfi_watchdog_stop();
    mfi_trace_stop();
}
