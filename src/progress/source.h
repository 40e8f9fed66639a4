/* Sources of progress: whatever has to be polled before its futures can end. MPI operations,
 * probes, poll functions, timers, remote calls and devices are each one. */
#ifndef MFUT_PROGRESS_SOURCE_H
#define MFUT_PROGRESS_SOURCE_H

#include "future/dispatch.h"

/* Roughly how many of its pending items each source looks at in a pass. */
enum {
    BUDGET_OF_GLANCE = 1, /* for a call that is about something else, or knows what it waits for */
    BUDGET_OF_HOOK = 8,   /* for MPI's calls, each of which may make very many passes */
    BUDGET_OF_CALL = 64
};

/* What a caller asks of a pass. */
struct pass {
    mfut_future *awaited;     /* polled first; with a reference, or NULL */
    size_t budget;            /* 0 to poll nothing else, and run no other callback */
    bool blocking;            /* the caller will not return until something has happened */
    bool caller_tests_mpi;    /* so the pass need not let MPI progress */
    bool is_aside;            /* the caller is not waiting, and will go on with its own work */
    struct time_limit *limit; /* NULL for none */
};

/* How soon a source with pending work has to be polled again, and so how long a waiter may sleep.
 */
enum urgency {
    POLL_WHEN_DUE,   /* not before `due` */
    POLL_AT_LEISURE, /* now and then */
    POLL_FOR_MESSAGE,
    POLL_IN_MPI /* likewise, and its poll lets MPI progress */
};

struct progress_source {
    /* Runs in the pass's frame, the innermost, and may be re-entered and run on several threads.
     * Tells whether it got anything done. */
    bool (*poll)(struct progress_source *source, const struct pass *pass, size_t budget);
    /* These two are for the last mfut_finalize, and may be NULL. It goes on while the first gives
     * true, and calls the second once every future has ended. */
    bool (*drain)(struct progress_source *source);
    void (*close)(struct progress_source *source);
    enum urgency urgency;

    spinlock lock;          /* guards changes of the next two, which may be peeked at */
    _Atomic size_t pending; /* a pass skips a source that has nothing */
    _Atomic int64_t due;    /* only for POLL_WHEN_DUE */
    struct progress_source *next;
};

/* The newest first. */
INTERNAL _Atomic(struct progress_source *) mfi_sources;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define FOR_EACH_SOURCE(source)                                                                    \
    for (struct progress_source *source = load_acquire(&mfi_sources); source; source = source->next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Its memory must last for the life of the process. Adding it again does nothing. */
void mfi_source_add(struct progress_source *added);

/* For a source that needs polling even while no future is pending, such as a server. */
void mfi_source_start(struct progress_source *source);
void mfi_source_stop(struct progress_source *source);
INTERNAL _Atomic size_t mfi_started_sources;

/* What the sources with pending work need, taken together. */
struct needs {
    enum urgency urgency;
    int64_t due;  /* the earliest */
    size_t items; /* pending in the others */
};

HOT_INLINE struct needs needs_of_sources(void)
{
    struct needs needs = {POLL_WHEN_DUE, NEVER, 0};
    FOR_EACH_SOURCE(source) {
        size_t pending = load_relaxed(&source->pending);
        if (!pending)
            continue;
        needs.urgency = source->urgency > needs.urgency ? source->urgency : needs.urgency;
        if (source->urgency == POLL_WHEN_DUE)
            needs.due = earlier_of(needs.due, load_relaxed(&source->due));
        else
            needs.items += pending;
    }
    return needs;
}

/* The same for a thread that has prepared to wait on mfi_progress_events: it misses no work whose
 * notification it would miss. */
struct needs mfi_needs_before_sleep(void);

/* Lets MPI progress, and tells whether it called MPI. Set before the library first runs. */
INTERNAL bool (*mfi_nudge_mpi)(void);

/* Polls the sources that come before `end`, or all. Tells whether anything happened. */
HOT_INLINE bool poll_sources(const struct pass *pass, size_t budget,
                             const struct progress_source *end)
{
    bool active = false;
    /* MPICH makes no progress of its own while it waits for a request of ours. Testing an operation
     * would, but a nested pass may have been called from inside the test of the only one. */
    bool mpi_was_tested = false;
    for (struct progress_source *source = load_acquire(&mfi_sources); source != end;
         source = source->next) {
        if (!load_relaxed(&source->pending))
            continue;
        mpi_was_tested |= source->urgency == POLL_IN_MPI;
        active |= NO_UNWIND_VALUE("an MPI error handler", source->poll(source, pass, budget));
    }
    if (!pass->caller_tests_mpi && (!mpi_was_tested || unlikely(mfi_frame->outer)))
        mfi_nudge_mpi();
    return active;
}

/* Runs the callbacks that are waiting for a pass. Tells whether there were any. */
HOT_INLINE bool run_waiting_callbacks(struct dispatch_frame *frame)
{
    if (unlikely(frame->outer || load_relaxed(&mfi_has_deferred)))
        mfi_frame_take_waiting_work(frame);
    if (likely(!frame_has_work(frame)))
        return false;
    mfi_frame_run(frame);
    return true;
}

#endif
