/* The watchdog only reads counters until it has a stall to report, and then locks as a guest. So a
 * program with one thread keeps its biased locks. It never calls MPI. */
#include "diagnostics/watchdog.h"

#include "base/notice.h"
#include "base/thread.h"
#include "diagnostics/dump.h"
#include "diagnostics/timeline.h"
#include "grequest/request.h"
#include "progress/progress.h"
#include "progress/thread.h"

enum { LOOKS_PER_PATIENCE = 10 };

static pthread_t thread;
static bool runs;
static double patience; /* in seconds; fixed while the thread runs */
static atomic_bool wanted;
static struct eventcount stop_events = EVENTCOUNT_INITIALIZER;

struct stall {
    int64_t since;     /* the first look that found it so, or 0 while nothing is pending */
    int64_t last_pass; /* the last look that found a pass made */
    size_t settled;
    bool reported;
};

static int decimals_of(double seconds)
{
    return seconds < 1 ? 3 : 1;
}

static void name_cures(char *text, size_t size, double undriven)
{
    (void)snprintf(
        text, size,
        "nothing has driven progress for %.*f seconds, so no operation was tested and no callback "
        "could run. Unless the program is just busy, or is blocked inside a callback, do one of "
        "these:\n"
        "- wait with mfut_wait, or give MPI's wait a request from mfut_request\n"
        "- call mfut_progress now and then\n"
        "%s"
        "- set MFUT_PROGRESS=thread, under MPI_THREAD_MULTIPLE, which also works in collectives\n",
        decimals_of(undriven), undriven,
        load_relaxed(&mfi_wrapped) ? ""
                                   : "- unset MFUT_INTERCEPT or link mfut-pmpi, so that MPI's "
                                     "receives and other waits drive futures\n");
}

static void report(const struct stall *stall, int64_t now)
{
    char heading[192];
    char cures[768] = "";
    double stalled = (double)(now - stall->since) / SECOND;
    double undriven = (double)(now - stall->last_pass) / SECOND;
    (void)snprintf(heading, sizeof heading, "watchdog: no future has ended for %.*f seconds%s",
                   decimals_of(stalled), stalled,
                   current_phase() == PHASE_CLOSING
                       ? ", and mfut is finalizing: it waits for what a cancel does not stop"
                       : "");
    if (undriven >= patience / 2 && !mfi_progress_thread_runs())
        name_cures(cures, sizeof cures, undriven);
    mfi_timeline_flush(); /* the job is likely to be killed next */
    if (mfi_dump(stderr, &(struct stall_report){heading, cures}) == MFUT_ERR_NOMEM)
        notice("%s, and there is no memory to say more", heading);
}

/* In this order, neither a stall nor a time without passes is taken for longer than it was, however
 * late a look comes. Nor does a pass from before a stall count as one within it. */
static void look(struct stall *stall)
{
    int64_t before = clock_now();
    size_t settled = mfi_tally_total(TALLY_SETTLED);
    bool pending = mfi_any_future_unsettled();
    bool driven = !atomic_exchange(&mfi_no_pass_since.for_watchdog, true);
    int64_t now = clock_now();
    if (driven)
        stall->last_pass = now;
    if (!pending || !stall->since || settled != stall->settled) {
        *stall = (struct stall){
            .since = pending ? now : 0, .last_pass = stall->last_pass, .settled = settled};
    } else if (!stall->reported && (double)(before - stall->since) >= patience * SECOND) {
        stall->reported = true;
        mfi_guest_enter();
        report(stall, before);
        mfi_guest_leave();
    }
}

static void *watch(void *unused)
{
    (void)unused;
    double pause = patience / LOOKS_PER_PATIENCE;
    pause = pause < 0.001 ? 0.001 : pause > 1 ? 1 : pause;
    struct stall stall = {.last_pass = clock_now()};
    for (;;) {
        unsigned ticket = mfi_eventcount_prepare_wait(&stop_events);
        mfi_eventcount_wait(&stop_events, ticket, atomic_load(&wanted) ? clock_after(pause) : 0);
        if (!atomic_load(&wanted))
            return NULL;
        look(&stall);
    }
}

int mfi_watchdog_start(double seconds)
{
    patience = seconds;
    atomic_store(&wanted, true);
    int error = mfi_start_thread(&thread, NULL, "mfut watchdog", watch, NULL);
    runs = !error;
    return error;
}

void mfi_watchdog_stop(void)
{
    if (!runs)
        return;
    runs = false;
    atomic_store(&wanted, false);
    eventcount_notify(&stop_events);
    pthread_join(thread, NULL);
}
