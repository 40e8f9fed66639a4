/* Random programs of several phases, with posts, calls and fences. */
#ifndef TESTS_SIMULATION_PHASES_H
#define TESTS_SIMULATION_PHASES_H

#include "simulation.h"

#define ENDED_EARLY "a fence or a shutdown ended early"

enum { PHASE_RANKS = 6, MOST_FENCES = 4, MAILBOXES = 3 };

/* phases.c */

/* What all such programs so far have done. */
extern struct phase_totals {
    size_t items, calls, fences, failed_fences, stray_fences, waits_for_room, late_calls;
    size_t put_off; /* posts that were handled in a later phase than their rank was in */
    size_t held;    /* polls of ranks that had posts of a phase which they had not resumed */
} phase_totals;

/* Runs the program, and the weather, that follow from a seed. */
void run_phases(uint64_t seed);

/* traffic.c: the posts and calls, each of which checks when it is handled, and may make more. */

/* The phases in which something may be handled. The last one of a program is ended by shutdown. */
struct span {
    int first, last;
};

extern struct phase_rank {
    mfut_future *ends[MOST_FENCES + 1]; /* of each phase: its fence, or the shutdown */
    int ends_made;
    int resumed;                   /* the latest phase for which it has posted or resumed */
    int failures[MOST_FENCES + 1]; /* the first of its functions' in each phase, or 0 */
    struct simulated_pool pool;
} phase_ranks[PHASE_RANKS];

/* How many of a rank's `ends` have ended. */
int phase_of(int rank);

/* The first comes before the network opens, and the second for each rank before it serves. */
void reset_traffic(void);
void open_traffic(int rank);

enum poster { PROGRAM, CALLBACK, HANDLER };

/* False if a program's post would wait for room. */
bool make_post(int from, struct span span, enum poster poster);
void make_call(int from, struct span span);
void cancel_some_call(void);

/* Has the handler that has waited longest give its result, if there is one. */
void finish_deferred_call(void);

/* Everything has been handled. */
void check_traffic(void);

/* For a network that has closed. */
void close_traffic(void);

#endif
