/* Messages that have come and that no receive has matched. Only MPI knows of them, and the watchdog
 * may not call it. So it leaves a deferred call, and the next pass of progress probes for them. */
#ifndef MFUT_DIAGNOSTICS_ARRIVALS_H
#define MFUT_DIAGNOSTICS_ARRIVALS_H

#include "future/dispatch.h"

enum { MOST_ARRIVALS = 32 };

/* Of each sender on each communicator, only the oldest message can be seen. */
struct arrivals {
    size_t count;
    struct peer_wait of[MOST_ARRIVALS];
};

/* For a guest. It does nothing while an earlier request is unanswered. */
void mfi_arrivals_ask(void);

/* Gives none unless they were found at or after `since`. */
void mfi_arrivals_read(int64_t since, struct arrivals *arrivals);

#endif
