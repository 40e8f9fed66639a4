/* The blocking calls that the process's threads are in. They are noted only while the watchdog
 * runs, which reads them from its own thread. */
#ifndef MFUT_PROGRESS_BLOCKED_H
#define MFUT_PROGRESS_BLOCKED_H

#include "future/dispatch.h"

/* Whether the watchdog runs. It orders nothing: a call that misses a change just goes unnoted. */
extern atomic_bool mfi_watching;

HOT_INLINE bool is_watching(void)
{
    return unlikely(load_relaxed(&mfi_watching));
}

/* A call, on its thread's stack. The caller fills in the fields up to `is_timed`. */
struct blocked {
    const char *name;
    /* Whether the second is over is not known while the call waits for the first. */
    struct peer_wait wait, later_wait;
    mfut_future *const *futures; /* `count` of these, or of the next; either may hold nulls */
    MPI_Request *requests;       /* a copy, which only mfi_blocked_strike changes */
    const MPI_Request *original; /* of that copy */
    size_t count;
    bool awaits_all; /* any pending future may be what it waits for */
    bool drives, is_timed;
    bool in_callback;
    struct blocked *outer;
};

void mfi_blocked_enter(struct blocked *call);
void mfi_blocked_leave(const struct blocked *call);

/* This thread's innermost call goes on to its later wait, if it has one. */
void mfi_blocked_advance(void);

/* If this thread's innermost call waits for that array, takes the request at `index` out of the
 * call's copy, and gives it. Otherwise gives MPI_REQUEST_NULL. */
MPI_Request mfi_blocked_strike(const MPI_Request *original, size_t index);

/* Makes the caller the thread that mfi_blocked_visit calls the main one. */
void mfi_blocked_note_main_thread(void);

/* Gives a number that changes whenever a call begins or returns, and tells whether any thread is in
 * one. It takes no spin lock. */
size_t mfi_blocked_changes(bool *any);

/* Visits each thread's innermost call, under a spin lock. */
void mfi_blocked_visit(void (*visit)(const struct blocked *call, bool on_main_thread, void *arg),
                       void *arg);

#endif
