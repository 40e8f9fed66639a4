/* What the waits lead to in the end: the causes, as against the ranks that only wait for those. */
#ifndef MFUT_EXPLAIN_CAUSES_H
#define MFUT_EXPLAIN_CAUSES_H

#include "explain/graph.h"
#include "explain/messages.h"

/* The more telling comes first. */
enum cause_kind {
    WRONG_TAG,
    WRONG_COMM,
    MIXED_COLLECTIVES,
    NOT_DRIVING,
    FULL_THROTTLE,
    WRONG_SOURCE,
    WRONG_DESTINATION,
    UNSET_PROMISE,
    SKIPPED_COLLECTIVE,
    CYCLE,
    LEFT_EARLY,
    BUSY,
    NO_REPORT,
    OPAQUE_WAIT,
    LONG_COLLECTIVE
};

enum certainty {
    STUCK, /* nothing that the files show can end it */
    SLOW,  /* it may end by itself */
    ASIDE  /* it may well be in order, or follow from another cause */
};

/* One cause, and those like it. */
struct cause {
    enum cause_kind kind;
    enum certainty certainty;
    int rank;                 /* of the first; the rest of this paragraph is about that one */
    const struct wait *wait;  /* the rank's own, or NULL */
    const struct wait *other; /* the message that nearly matches, or a wait for the rank; or NULL */
    const struct group *group; /* or NULL */
    bool is_deadlock;

    rank_list ranks;    /* at fault, in all of them */
    rank_list involved; /* those, and the ranks without which they cannot be understood */
    int count;
};

typedef LIST(struct cause) cause_list;

/* Gives the likeliest first. Sets each rank's `shown` and `is_cause`. */
cause_list find_causes(const struct graph *graph, near_miss_list misses);

#endif
