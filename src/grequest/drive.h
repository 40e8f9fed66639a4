/* Progress from inside MPI's calls: through a request's hooks, or through the wrappers. */
#ifndef MFUT_GREQUEST_DRIVE_H
#define MFUT_GREQUEST_DRIVE_H

#include "progress/progress.h"

/* What the wrappers do in this run of the library. The store of the phase publishes these. */
INTERNAL atomic_bool mfi_wrapped;       /* the program's MPI calls reach them */
INTERNAL atomic_bool mfi_wrappers_idle; /* they go straight to MPI, as while it is stopped */

/* Nonzero while this thread is in an MPI call whose own MPI calls may reach the wrappers. */
INTERNAL THREAD_LOCAL unsigned mfi_wrappers_bypassed;

enum need {
    DRIVE_NEVER,      /* nothing is pending, or this is mfut's own call */
    DRIVE_IF_BLOCKED, /* the call comes from a callback, or another thread may start something */
    DRIVE_ALWAYS
};

HOT_INLINE bool anything_is_pending(void)
{
    return (unlikely(!lone_tally_is_settled()) && mfi_any_future_unsettled()) ||
           load_relaxed(&mfi_servers) || load_relaxed(&mfi_backlog_waits);
}

HOT_INLINE bool is_testing_for_a_pass(void)
{
    return unlikely(mfi_scope) && mfi_testing_in == mfi_scope;
}

HOT_INLINE enum need need_to_drive(void)
{
    if (unlikely(current_phase() == PHASE_STOPPED || load_relaxed(&mfi_wrappers_idle) ||
                 mfi_wrappers_bypassed))
        return DRIVE_NEVER;
    if (unlikely(mfi_scope))
        return is_testing_for_a_pass() ? DRIVE_NEVER : DRIVE_IF_BLOCKED;
    if (anything_is_pending())
        return DRIVE_ALWAYS;
    return unlikely(load_relaxed(&mfi_newcomers)) ? DRIVE_IF_BLOCKED : DRIVE_NEVER;
}

/* One pass for a thread that is about to test `requests`, which may be NULL. Tells whether anything
 * happened. */
bool mfi_drive(int count, const MPI_Request requests[], bool blocking);

/* For a call that does not block. It never yields. */
HOT_INLINE void drive_for_test(int count, const MPI_Request requests[])
{
    enum need need = need_to_drive();
    if (need == DRIVE_ALWAYS || (need && mfi_scope))
        mfi_drive(count, requests, false);
}

/* A call that alternates passes and MPI's tests. All but `need` starts as zero. */
struct blocked_call {
    enum need need;
    unsigned long rounds;
    unsigned long last_activity; /* the round whose pass last got something done, or 0 */
};

void mfi_drive_blocked(struct blocked_call *call, int count, const MPI_Request requests[]);

/* Comes before each test. `requests` are those that may be futures'. With DRIVE_IF_BLOCKED the
 * first test comes first, so that a call which is over at once runs no other callbacks. */
HOT_INLINE void drive_before_test(struct blocked_call *call, int count,
                                  const MPI_Request requests[])
{
    if (call->rounds++ > 0 || call->need == DRIVE_ALWAYS)
        mfi_drive_blocked(call, count, requests);
}

/* MPICH runs the poll hook of each of our requests in an array, though the wrapper has just made a
 * pass for them all. */
INTERNAL THREAD_LOCAL unsigned mfi_hooks_muted;

HOT_INLINE int unmute_hooks(int error)
{
    mfi_hooks_muted--;
    return error;
}

#define WITHOUT_HOOKS(test) (mfi_hooks_muted++, unmute_hooks(test))

/* If set, the next request to be made clears it and calls it. */
INTERNAL _Atomic(void (*)(void)) mfi_on_next_request;

/* If the request is a future's and pending, completes it, so that MPI_Request_free does free it. */
void mfi_detach_freed_request(MPI_Request handle);

#endif
