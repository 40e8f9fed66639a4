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

/* Spins or yields once. Gives true instead when it is time to sleep. */
bool mfi_idle_is_sleepy(struct idler *idler);

/* The same after a pass, which may have been `active`. It has one pass look at everything before
 * each sleep, by changing the budget. */
bool mfi_idle_after_pass(struct idler *idler, struct pass *pass, bool active);

/* For a thread that drives progress and holds a ticket of the progress bell: sleeps a little, or
 * gives the ticket back if it has to stay awake. */
void mfi_idle_nap(struct idler *idler, unsigned ticket, int64_t deadline, int64_t longest);

/* For a wait that drives no progress: mfi_bell_sleep, unless waits never sleep. */
void mfi_idle_sleep(struct bell *bell, unsigned ticket, int64_t until);

/* For loops that may not sleep, and that keep no state: call it after each pass. */
void mfi_idle_politely(bool active);

#endif
