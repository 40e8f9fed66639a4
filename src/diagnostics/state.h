/* What a stalled rank waits for, as the JSON that mfut-explain reads. docs/diagnostics.md lists the
 * fields. */
#ifndef MFUT_DIAGNOSTICS_STATE_H
#define MFUT_DIAGNOSTICS_STATE_H

#include "diagnostics/arrivals.h"
#include "diagnostics/calls.h"

struct rank_state {
    const struct calls_seen *calls; /* this and the next: NULL once mfut has been finalized */
    const struct arrivals *arrivals;
    bool is_moving;   /* a future has ended, or a call has returned, within the watchdog's time */
    bool is_driven;   /* passes of progress are being made */
    bool is_serving;  /* an rpc is */
    bool has_threads; /* other threads of the program may call MPI */
    bool has_progress_thread;
};

/* Gives an object's members, without the braces, for the caller to free; or NULL if there is no
 * memory. */
char *mfi_state_compose(const struct rank_state *state);

#endif
