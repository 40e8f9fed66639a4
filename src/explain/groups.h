/* Waits for many ranks at once: collectives, meetings such as a fence, and wildcards. With a node
 * for each such group, the graph of waits grows with the number of ranks and not with its square.
 */
#ifndef MFUT_EXPLAIN_GROUPS_H
#define MFUT_EXPLAIN_GROUPS_H

#include "explain/job.h"

struct group {
    int node;                /* in the graph, after the ranks */
    const struct comm *comm; /* NULL for all ranks */
    const struct wait *wait; /* one of its waits; NULL for a wildcard */
    rank_list waiters;

    rank_list absent; /* have not entered it; of a wildcard, those of which one would do */
    const struct group *earlier; /* a collective before it that has absent ranks too, or NULL */
    rank_list slow;              /* if all have entered: those that keep it from going on */

    rank_list odd; /* have made another call in its place than most */
    const char *usual_call, *odd_call;
};

typedef LIST(struct group *) group_list;

/* Sets each wait's `group`. The first group is a wildcard for all ranks. */
group_list find_groups(const struct job *job);

#endif
