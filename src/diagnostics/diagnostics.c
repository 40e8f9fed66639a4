#include "diagnostics/diagnostics.h"

#include "base/notice.h"
#include "base/thread.h"
#include "diagnostics/state_file.h"
#include "diagnostics/trace.h"
#include "diagnostics/unseen.h"
#include "diagnostics/watchdog.h"

#include <errno.h>
#include <limits.h>

static int start_trace(const char *prefix, int prefix_length, size_t most_bytes)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%.*s.%d.json", prefix_length, prefix,
                          load_relaxed(&mfi_world_rank));
    int error = (size_t)length < sizeof path ? mfi_timeline_open(path, most_bytes) : ENAMETOOLONG;
    if (!error)
        return 0;
    return fail(error == ENOMEM ? MFUT_ERR_NOMEM : MFUT_ERR_ARG,
                "mfut_init: MFUT_TRACE is \"%.*s\", but %s cannot be written (%s); set it to the "
                "start of a file's name, in a directory that exists and is writable",
                prefix_length, prefix, path, strerror(error));
}

static void note_freed(mfut_future *f)
{
    if (has_flag(f, FLAG_CLOSING_MET))
        mfi_report_if_cut_short(f);
    if (load_relaxed(&f->observer_index))
        mfi_debug_info_close(f, mfi_trace_life);
}

static void note_loop_cut_short(void)
{
    mfi_report_loss(MFUT_ERR_STATE, "", "mfut_finalize cut short a loop that kept starting work");
}

int mfi_diagnostics_start(const struct diagnostics_settings *settings)
{
    static const struct observer observer = {.created = mfi_trace_creation,
                                             .ended = mfi_trace_ending,
                                             .ran = mfi_trace_run,
                                             .left_queue = mfi_trace_queueing,
                                             .freed = note_freed,
                                             .failed = mfi_track_failure,
                                             .failure_dropped = mfi_untrack_failure,
                                             .failure_unseen = mfi_report_unseen,
                                             .loop_cut_short = note_loop_cut_short};
    if (!mfi_observer) /* threads may be reading it, from an earlier run */
        mfi_observer = &observer;
    int code = settings->trace_length
                   ? start_trace(settings->trace, settings->trace_length, settings->trace_bytes)
                   : 0;
    if (code)
        return code;
    mfi_state_file_forget();
    if (settings->watchdog > 0 && settings->state_length)
        code = mfi_state_file_open(settings->state, settings->state_length, settings->watchdog);
    int error = !code && settings->watchdog > 0
                    ? mfi_watchdog_start(settings->watchdog, settings->thread_level)
                    : 0;
    if (!code && !error)
        return 0;
    mfi_state_file_close();
    mfi_timeline_close();
    return code ? code : mfi_fail_thread("mfut_init", "the thread of MFUT_WATCHDOG", error);
}

void mfi_diagnostics_stop(void)
{
    mfi_watchdog_stop();
    mfi_state_file_close();
    mfi_trace_stop();
}
