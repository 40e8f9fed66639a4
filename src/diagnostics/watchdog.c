/* The watchdog only reads counters until a stall is half over, and then locks as a guest. So a
 * program with one thread keeps its biased locks. Its thread never calls MPI. */
#include "diagnostics/watchdog.h"

#include "base/notice.h"
#include "base/thread.h"
#include "diagnostics/dump.h"
#include "diagnostics/state_file.h"
#include "diagnostics/timeline.h"
#include "grequest/request.h"
#include "mpi/comm_info.h"
#include "progress/progress.h"
#include "progress/thread.h"

enum { LOOKS_PER_PATIENCE = 10 };

static pthread_t thread;
static bool runs;
static double patience; /* in seconds; this and the next are fixed while the thread runs */
static int level;       /* of thread support */
static atomic_bool wanted;
static struct eventcount stop_events = EVENTCOUNT_INITIALIZER;

struct stall {
    int64_t since; /* the first look that found it so, or 0 while there is none */
    size_t count;  /* of the events that end it */
    bool reported;
};

/* The thread's own. Times are those of looks. */
static struct watch {
    struct stall futures; /* some are pending, and none ends */
    struct stall calls;   /* a thread is in a blocking call, and none begins or returns */
    struct stall service; /* an rpc is serving, and nothing drives progress */
    int64_t last_pass, last_change, last_question, last_write;
    struct rank_state written; /* what the file was last told; its pointers mean nothing */
    struct arrivals arrivals;
    struct calls_seen calls_seen;
} seen;

static int decimals_of(double seconds)
{
    return seconds < 1 ? 3 : 1;
}

static bool has_passed(int64_t since, int64_t now, double patiences)
{
    return (double)(now - since) >= patiences * patience * SECOND;
}

static bool has_lasted(const struct stall *stall, int64_t now, double patiences)
{
    return stall->since && has_passed(stall->since, now, patiences);
}

static bool any_has_lasted(int64_t now, double patiences)
{
    return has_lasted(&seen.futures, now, patiences) || has_lasted(&seen.calls, now, patiences) ||
           has_lasted(&seen.service, now, patiences);
}

static bool is_in_undriven_collective(const struct calls_seen *calls)
{
    for (const struct call_seen *call = calls->of; call < calls->of + calls->count; call++)
        if (!call->drives && call->count && calls->items[call->first].wait.kind == WAIT_COLLECTIVE)
            return true;
    return false;
}

static void name_cures(char *text, size_t size, double undriven)
{
    (void)snprintf(
        text, size,
        "nothing has driven progress for %.*f seconds, so no operation was tested and no callback "
        "could run. Unless the program is just busy, or is blocked inside a callback, do one of "
        "these:\n"
        "%s"
        "- wait with mfut_wait, or give MPI's wait a request from mfut_request\n"
        "- call mfut_progress now and then%s\n"
        "%s"
        "- %sset MFUT_PROGRESS=thread, which also works in collectives\n",
        decimals_of(undriven), undriven,
        is_in_undriven_collective(&seen.calls_seen)
            ? "- have every rank call mfut_drive_collectives on that collective's communicator\n"
            : "",
        level < MPI_THREAD_MULTIPLE ? ", on MPI's main thread" : "",
        load_relaxed(&mfi_wrapped) ? ""
                                   : "- unset MFUT_INTERCEPT or link mfut-pmpi, so that MPI's "
                                     "receives and other waits drive futures\n",
        level < MPI_THREAD_MULTIPLE ? "ask MPI_Init_thread for MPI_THREAD_MULTIPLE, and " : "");
}

static void report(const struct stall *stall, int64_t now)
{
    char heading[192];
    char cures[768] = "";
    double stalled = (double)(now - stall->since) / SECOND;
    (void)snprintf(heading, sizeof heading, "watchdog: %s for %.*f seconds%s",
                   stall == &seen.futures ? "no future has ended"
                   : stall == &seen.calls ? "no blocking call has returned"
                                          : "no remote call could be served",
                   decimals_of(stalled), stalled,
                   current_phase() == PHASE_CLOSING
                       ? ", and mfut is finalizing: it waits for what a cancel does not stop"
                       : "");
    if ((seen.futures.since || seen.service.since) && has_passed(seen.last_pass, now, 0.5) &&
        !mfi_progress_thread_runs())
        name_cures(cures, sizeof cures, (double)(now - seen.last_pass) / SECOND);
    mfi_timeline_flush(); /* the job is likely to be killed next */
    struct stall_report lines = {heading, cures, &seen.calls_seen, &seen.arrivals};
    if (mfi_dump(stderr, &lines) == MFUT_ERR_NOMEM)
        notice("%s, and there is no memory to say more", heading);
    seen.futures.reported |= stall == &seen.futures;
    seen.calls.reported = seen.service.reported = true;
}

/* The stall that is due a report, or NULL. One report tells of all that begin at about one time. */
static const struct stall *unreported(int64_t now)
{
    if (!seen.futures.reported && has_lasted(&seen.futures, now, 0.5))
        return has_lasted(&seen.futures, now, 1) ? &seen.futures : NULL;
    if (!seen.calls.reported && has_lasted(&seen.calls, now, 1))
        return &seen.calls;
    return !seen.service.reported && has_lasted(&seen.service, now, 1) ? &seen.service : NULL;
}

static void follow(struct stall *stall, bool holds, size_t count, int64_t now)
{
    if (count != stall->count)
        seen.last_change = now;
    if (!holds || !stall->since || count != stall->count)
        *stall = (struct stall){holds ? now : 0, count, false};
}

/* In this order, neither a stall nor a time without passes is taken for longer than it was, however
 * late a look comes. Nor does a pass from before a stall count as one within it. */
static void count_events(void)
{
    bool is_in_call = false;
    size_t settled = mfi_tally_total(TALLY_SETTLED);
    bool pending = mfi_any_future_unsettled();
    size_t changes = mfi_blocked_changes(&is_in_call);
    bool driven = !atomic_exchange(&mfi_no_pass_since.for_watchdog, true);
    int64_t now = clock_now();
    if (driven)
        seen.last_pass = now;
    follow(&seen.futures, pending, settled, now);
    follow(&seen.calls, is_in_call, changes, now);
    follow(&seen.service, !driven && load_relaxed(&mfi_started_sources), 0, now);
}

/* The file must be true of the present, so a change is written at once. Only a walk of the futures
 * shows others, and that is made once in the watchdog's time. */
static void tell_of_stall(int64_t now)
{
    size_t known = seen.arrivals.count;
    mfi_arrivals_read(seen.last_change, &seen.arrivals);
    const struct stall *stall = unreported(now);
    struct rank_state state = {&seen.calls_seen,
                               &seen.arrivals,
                               .is_moving = !has_passed(seen.last_change, now, 1),
                               .is_driven = !has_passed(seen.last_pass, now, 0.5),
                               .is_serving = load_relaxed(&mfi_started_sources) != 0,
                               .has_threads = level >= MPI_THREAD_SERIALIZED,
                               .has_progress_thread = mfi_progress_thread_runs()};
    bool is_due = !seen.last_write || has_passed(seen.last_write, now, 1) ||
                  state.is_moving != seen.written.is_moving ||
                  state.is_driven != seen.written.is_driven || known != seen.arrivals.count;
    if (!stall && !(is_due && mfi_state_file_is_open()))
        return;
    mfi_guest_enter();
    mfi_calls_copy(&seen.calls_seen);
    mfi_state_file_write(&state);
    if (stall)
        report(stall, now);
    mfi_guest_leave();
    seen.written = state;
    seen.last_write = now;
}

/* The question also makes a pass happen in a call that drives but has nothing pending. It is asked
 * often enough for such a call to count as driving. */
static void look(void)
{
    int64_t before = clock_now();
    count_events();
    bool is_wanted = mfi_state_file_is_open() || (seen.futures.since && !seen.futures.reported) ||
                     (seen.calls.since && !seen.calls.reported);
    if (is_wanted && any_has_lasted(before, 0.5) && has_passed(seen.last_change, before, 0.25) &&
        has_passed(seen.last_question, before, 0.25)) {
        seen.last_question = before;
        mfi_guest_enter();
        mfi_arrivals_ask();
        mfi_guest_leave();
    }
    if (any_has_lasted(before, 1)) {
        tell_of_stall(before);
    } else {
        mfi_state_file_remove();
        seen.last_write = 0;
    }
}

static void *watch(void *unused)
{
    (void)unused;
    double pause = patience / LOOKS_PER_PATIENCE;
    pause = pause < 0.001 ? 0.001 : pause > 1 ? 1 : pause;
    memset(&seen, 0, sizeof seen);
    seen.last_pass = seen.last_change = clock_now();
    for (;;) {
        unsigned ticket = mfi_eventcount_prepare_wait(&stop_events);
        mfi_eventcount_wait(&stop_events, ticket, atomic_load(&wanted) ? clock_after(pause) : 0);
        if (!atomic_load(&wanted))
            return NULL;
        look();
    }
}

int mfi_watchdog_start(double seconds, int thread_level)
{
    patience = seconds;
    level = thread_level;
    mfi_blocked_note_main_thread();
    mfi_comm_note(MPI_COMM_WORLD);
    mfi_comm_note(MPI_COMM_SELF);
    atomic_store(&wanted, true);
    int error = mfi_start_thread(&thread, NULL, "mfut watchdog", watch, NULL);
    runs = !error;
    store_relaxed(&mfi_watching, runs);
    return error;
}

void mfi_watchdog_stop(void)
{
    if (!runs)
        return;
    runs = false;
    store_relaxed(&mfi_watching, false);
    atomic_store(&wanted, false);
    eventcount_notify(&stop_events);
    pthread_join(thread, NULL);
}
