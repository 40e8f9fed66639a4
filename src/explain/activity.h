/* What each rank is doing, and which of its waits hold it up. */
#ifndef MFUT_EXPLAIN_ACTIVITY_H
#define MFUT_EXPLAIN_ACTIVITY_H

#include "explain/job.h"

/* Sets each rank's activity, and each wait's `blocks`. */
void find_activities(struct job *job);

/* Whether something that the files do not show could make the rank go on. */
bool may_act_by_itself(const struct rank *rank);

/* Whether the end of a wait would be noticed. */
bool is_attended(const struct job *job, const struct wait *wait);

/* The first that blocks and has this kind, or NULL. */
const struct wait *blocking_wait(const struct rank *rank, enum wait_kind kind);

#endif
