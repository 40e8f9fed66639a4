/* Progress from inside MPI's calls: through a request's hooks, or through the wrappers. */
#ifndef MFUT_GREQUEST_DRIVE_H
#define MFUT_GREQUEST_DRIVE_H

#include "grequest/request.h"
#include "progress/blocked.h"
#include "progress/progress.h"

/* With this the wrappers go straight to MPI. The store of the phase publishes it. */
INTERNAL atomic_bool mfi_wrappers_idle;

/* MPICH's further hooks of a request: the first makes one pass, and the second returns once the
 * request is complete. */
void mfi_request_poll(void *state);
void mfi_request_wait(void *state);

/* Nonzero while this thread is in an MPI call whose own MPI calls may reach the wrappers. */
INTERNAL THREAD_LOCAL unsigned mfi_wrappers_bypassed;

enum need {
    DRIVE_NEVER,      /* nothing is pending, or this is mfut's own call */
    DRIVE_IF_BLOCKED, /* the call comes from a callback, or another thread, such as the watchdog,
                         may start something */
    DRIVE_ALWAYS
};

HOT_INLINE bool anything_is_pending(void)
{
    return any_future_unsettled() || load_relaxed(&mfi_started_sources) ||
           load_relaxed(&mfi_has_deferred);
}

HOT_INLINE bool is_testing_for_a_pass(void)
{
    return unlikely(mfi_frame) && mfi_frame->is_polling;
}

HOT_INLINE enum need need_to_drive(void)
{
    if (unlikely(current_phase() == PHASE_STOPPED || load_relaxed(&mfi_wrappers_idle) ||
                 mfi_wrappers_bypassed))
        return DRIVE_NEVER;
    if (unlikely(mfi_frame))
        return is_testing_for_a_pass() ? DRIVE_NEVER : DRIVE_IF_BLOCKED;
    if (anything_is_pending())
        return DRIVE_ALWAYS;
    return unlikely(load_relaxed(&mfi_other_threads)) || is_watching() ? DRIVE_IF_BLOCKED
                                                                       : DRIVE_NEVER;
}

/* One pass for a call that is about to test `requests`, which may be NULL, and does not block. */
void mfi_drive_once(int count, const MPI_Request requests[]);

/* For a call that does not block. It never yields. */
HOT_INLINE void drive_for_test(int count, const MPI_Request requests[])
{
    enum need need = need_to_drive();
    if (need == DRIVE_ALWAYS || (need && mfi_frame))
        mfi_drive_once(count, requests);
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

/* If the request is a future's and pending, drives futures until it is complete, and gives true. */
bool mfi_drive_until_complete(MPI_Request handle);

/* If the request is a future's and pending, completes it, so that MPI_Request_free does free it. */
void mfi_detach_freed_request(MPI_Request handle);

#endif
