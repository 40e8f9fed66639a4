/* How long a wait may sleep while it expects a message, for which MPI cannot wake it. */
#ifndef MFUT_PROGRESS_NAP_H
#define MFUT_PROGRESS_NAP_H

#include "base/clock.h"

/* No wait that drives progress sleeps longer at a time. */
#define LONGEST_NAP MILLISECOND

/* What is allowed for the kernel to wake a thread, and for the first pass with its cold caches. */
#define WAKE_UP_TIME (100 * MICROSECOND)

/* A shorter sleep would take as much CPU time as it saves. */
#define SHORTEST_NAP (20 * MICROSECOND)

/* A message may be noticed late by 2% of the time waited, up to LONGEST_NAP, and waking up counts
 * towards that. Gives 0 if that leaves no time to sleep. */
static inline int64_t nap_before_message(int64_t waited)
{
    int64_t nap = earlier_of(waited / 50, LONGEST_NAP) - WAKE_UP_TIME;
    return nap < SHORTEST_NAP ? 0 : nap;
}

#endif
