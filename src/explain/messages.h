/* Sends matched to receives, and those that nearly match. */
#ifndef MFUT_EXPLAIN_MESSAGES_H
#define MFUT_EXPLAIN_MESSAGES_H

#include "explain/job.h"

/* What alone keeps a message from a receive. The likeliest mistake comes first. */
enum miss { MISS_TAG, MISS_COMM, MISS_SOURCE, MISS_DESTINATION, MISS_NONE };

struct near_miss {
    enum miss miss;
    const struct wait *receive, *message;
};

typedef LIST(struct near_miss) near_miss_list;

/* Sets each wait's `match`. Gives, for each rank that has one, the best near miss of its receives
 * in which one side or the other blocks. */
near_miss_list match_messages(const struct job *job);

#endif
