#include "progress/progress.h"

#include "progress/poll.h"
#include "progress/timer.h"

THREAD_LOCAL unsigned mfi_wait_depth;
THREAD_LOCAL bool mfi_is_progress_thread;
struct pass_flags mfi_no_pass_since;

HOT_INLINE void note_pass(void)
{
    if (unlikely(load_relaxed(&mfi_no_pass_since.for_progress_thread)) && !mfi_is_progress_thread)
        store_relaxed(&mfi_no_pass_since.for_progress_thread, false);
    if (unlikely(load_relaxed(&mfi_no_pass_since.for_watchdog)))
        store_relaxed(&mfi_no_pass_since.for_watchdog, false);
}

/* What is left of a pass's budget once it has polled what is awaited. A wait that knows its
 * operations spends little on others, except in every few passes, so that none starves. Any
 * callback that a nested pass runs may wait as well, one level deeper, so that one runs no more
 * than it must. */
static size_t budget_for_others(const struct pass *pass, enum awaited awaited, bool is_nested)
{
    enum { PASSES_PER_WHOLE_BUDGET = 16 };
    static THREAD_LOCAL unsigned passes;
    if (is_nested && awaited == AWAITED_OVER)
        return 0;
    if (awaited == AWAITED_NOT_FOUND || !pass->blocking || pass->budget > BUDGET_OF_CALL ||
        pass->budget == 0 || ++passes % PASSES_PER_WHOLE_BUDGET == 0)
        return pass->budget;
    return awaited == AWAITED_OVER ? 0 : BUDGET_OF_GLANCE;
}

bool mfi_progress_pass(const struct pass *pass)
{
    struct dispatch_frame frame;
    struct time_limit *outer_limit = mfi_time_limit;
    invariant(may_run_callbacks() || current_phase() == PHASE_STOPPED);
    frame_enter(&frame);
    mfi_time_limit = pass->limit;
    mfi_wait_depth++;
    note_pass();

    /* 1. What the caller waits for. Finding it pays only if there is anything else to poll. */
    bool active = false;
    size_t budget = pass->budget;
    if (pass->awaited && (frame.outer || needs_of_sources().items > 1)) {
        enum awaited awaited = mfi_poll_dependencies(pass->awaited);
        active = awaited == AWAITED_OVER;
        budget = budget_for_others(pass, awaited, frame.outer != NULL);
    }
    if (likely(budget)) {
        /* 2. Callbacks that other threads, or the frames outside this one, have left. */
        active |= run_waiting_callbacks(&frame);
        /* 3. Each source that has something pending, and the timers last. */
        active |= poll_sources(pass, budget, NULL);
    } else if (!active) {
        mfi_nudge_mpi();
    }
    /* 4. Callbacks that the sources have left. */
    if (unlikely(frame_has_work(&frame)))
        mfi_frame_run(&frame);

    mfi_wait_depth--;
    mfi_time_limit = outer_limit;
    frame_leave(&frame);
    return active || frame.has_worked;
}

void mfi_progress_start(void)
{
    mfi_source_add(&mfi_timers);
    mfi_source_add(&mfi_poll_functions.source);
}

int mfut_progress(void)
{
    int code = check_not_stopped(__func__);
    if (!code && !may_run_callbacks())
        code = fail_wrong_thread(__func__);
    if (!code)
        code = check_wait_depth(__func__);
    if (!code)
        mfi_progress_pass(&(struct pass){.budget = BUDGET_OF_CALL});
    return code;
}
