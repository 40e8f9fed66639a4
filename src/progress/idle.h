/* What a waiting thread does while nothing happens: it spins, then yields, then sleeps. */
#ifndef MFUT_PROGRESS_IDLE_H
#define MFUT_PROGRESS_IDLE_H

#include "progress/nap.h"
#include "progress/progress.h"

/* MFUT_WAIT=spin. The mfut_init that starts the library writes it. */
INTERNAL atomic_bool mfi_waits_never_sleep;

/* Zero it at the start of a wait, and whenever something has happened. */
struct idler {
    unsigned rounds, naps;
    int64_t since;
    int64_t awake_until;
};

/* Counts a round, unless the time for spinning is over. */
bool mfi_idle_may_spin(struct idler *idler);

/* Spins or yields once. Gives true instead when it is time to sleep. */
bool mfi_idle_is_sleepy(struct idler *idler);

/* The same after a pass, which may have been `active`. It has one pass look at everything before
 * each sleep, by changing the budget. */
bool mfi_idle_after_pass(struct idler *idler, struct pass *pass, bool active);

/* For a thread that drives progress and holds a ticket of the progress eventcount: sleeps a little,
 * or gives the ticket back if it has to stay awake. */
void mfi_idle_nap(struct idler *idler, unsigned ticket, int64_t deadline, int64_t longest);

/* For a wait that drives no progress: mfi_eventcount_wait, unless waits never sleep. */
void mfi_idle_sleep(struct eventcount *events, unsigned ticket, int64_t until);

#endif
