/* The reports of one job, by rank, and the communicators that they share. */
#ifndef MFUT_EXPLAIN_JOB_H
#define MFUT_EXPLAIN_JOB_H

#include "explain/report.h"

typedef LIST(struct report *) report_list;
typedef LIST(int) rank_list;

struct comm {
    int index; /* for sorting */
    const char *name, *origin;
    const struct comm_use *with_members; /* or NULL */
};

enum activity {
    SILENT,    /* it wrote no report */
    FINALIZED, /* mfut has stopped */
    COMPUTING, /* in no blocking call */
    CALLED,    /* it runs a task, a callback or a handler that does not return */
    POLLING,   /* in no blocking call, but it drives progress */
    BLOCKED
};

struct rank {
    struct report *report; /* NULL if it is silent */
    enum activity activity;
    const struct wait *shown; /* the one that best says what it waits for, or NULL */
    bool is_cause;
};

struct job {
    int size, reports;
    struct rank *ranks;
    const struct report *newest;
};

/* Picks one job's reports from at least one, and gives a message for each of the others. */
struct job join_reports(report_list reports);

/* In the order of their own ranks. Empty if no report tells. */
rank_list members_of(const struct comm *comm);

/* What a rank knows of a communicator, or NULL. */
const struct comm_use *use_of(const struct report *report, const struct comm *comm);

/* The report may be NULL. */
#define FOR_EACH_WAIT(each, report)                                                                \
    for (struct wait * (each) = (report) ? (report)->waits.of : NULL;                              \
         (each) && (each) < (report)->waits.of + (report)->waits.count; (each)++)

#endif
