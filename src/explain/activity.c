#include "explain/activity.h"

#include <string.h>

/* A function that is itself in a blocking call does not count as running. */
static bool runs_functions(const struct report *report)
{
    int running = 0;
    FOR_EACH_WAIT(wait, report)
        running += wait->kind == RUNNING;
    return running > report->calls_in_callbacks;
}

/* One that a call or a caller waits for, or that keeps a call from driving progress. */
static const struct wait *function_in_the_way(const struct report *report)
{
    bool holds_up_call = report->call_drives && !report->is_driven;
    FOR_EACH_WAIT(wait, report)
        if (wait->kind == RUNNING &&
            (wait->is_awaited || holds_up_call || strncmp(wait->what, "handler", 7) == 0))
            return runs_functions(report) ? wait : NULL;
    return NULL;
}

static enum activity activity_of(const struct report *report)
{
    if (report->is_finalized)
        return FINALIZED;
    if (function_in_the_way(report))
        return CALLED;
    if (report->call)
        return BLOCKED;
    return report->is_driven && !report->has_progress_thread && !report->is_moving ? POLLING
                                                                                   : COMPUTING;
}

/* The files do not tell what a throttle or a handler waits for, only what else is pending. */
static void mark_blocking_waits(struct rank *rank, bool owes_answer)
{
    bool all = rank->activity == POLLING || (owes_answer && rank->report->is_driven);
    FOR_EACH_WAIT(wait, rank->report)
        all |= wait->is_awaited && (wait->kind == THROTTLED || wait->kind == DRAIN);
    FOR_EACH_WAIT(wait, rank->report)
        wait->blocks = rank->activity >= POLLING && (all || wait->is_awaited);
}

void find_activities(struct job *job)
{
    bool *owes_answer = ALLOCATE(job->size, bool);
    for (int i = 0; i < job->size; i++)
        FOR_EACH_WAIT(wait, job->ranks[i].report)
            if (wait->kind == CALL && wait->peer != ANY)
                owes_answer[wait->peer] = true;
    for (int i = 0; i < job->size; i++) {
        struct rank *rank = &job->ranks[i];
        if (!rank->report)
            continue;
        rank->activity = activity_of(rank->report);
        rank->shown = rank->activity == CALLED ? function_in_the_way(rank->report) : NULL;
        mark_blocking_waits(rank, owes_answer[i]);
    }
}

bool is_attended(const struct job *job, const struct wait *wait)
{
    const struct report *report = job->ranks[wait->rank].report;
    return report && (report->is_driven || wait->is_awaited);
}

bool may_act_by_itself(const struct rank *rank)
{
    const struct report *report = rank->report;
    if (rank->activity != BLOCKED)
        return rank->activity != FINALIZED;
    bool waits = false;
    FOR_EACH_WAIT(wait, report) {
        if (wait->kind >= LOCAL && (wait->is_awaited || report->is_driven))
            return true;
        waits |= wait->blocks && (wait->kind <= MEETING || wait->kind == PROMISE);
    }
    return !waits || !report->call_is_main || report->call_is_timed || report->is_moving ||
           report->is_cut || runs_functions(report);
}

const struct wait *blocking_wait(const struct rank *rank, enum wait_kind kind)
{
    FOR_EACH_WAIT(wait, rank->report)
        if (wait->blocks && wait->kind == kind)
            return wait;
    return NULL;
}
