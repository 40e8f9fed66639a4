/* Random floods of calls under a small max_queued_bytes. */
#ifndef TESTS_SIMULATION_FLOOD_H
#define TESTS_SIMULATION_FLOOD_H

#include "simulation.h"

#define OVER_BOUND "a callee holds more than its bound"
#define DEADLOCK "calls are left, and nothing can happen"

enum { FLOOD_RANKS = 5, EXECUTORS = 4 }; /* the most; executor 0 is the callbacks */

/* flood.c */

/* What all floods so far have done. */
extern struct flood_totals {
    size_t handlers, streamed, dropped, timeouts, stuck_pools;
    size_t grants, declines, fragments;
    size_t late;     /* calls whose grants had lapsed */
    size_t at_bound; /* arrivals that needed the one call beyond it */
} flood_totals;

/* Runs the flood, and the weather, that follow from a seed. */
void run_flood(uint64_t seed);

/* watch.c */

struct watched_call {
    struct node node; /* listed from its arrival until its handler begins */
    size_t cost;
    int executor;
};

/* The first bytes of every message. */
struct label {
    struct watched_call *call; /* NULL in a reply */
};

/* Checks each arrival on the open network against its rank's limit. */
void watch_bound(const struct limits limits[]);
void stop_counting(struct watched_call *call, int rank);

#endif
