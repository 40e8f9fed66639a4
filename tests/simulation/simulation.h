/* What runs on the simulated network. Whatever goes wrong is left for take_problem. */
#ifndef TESTS_SIMULATION_SIMULATION_H
#define TESTS_SIMULATION_SIMULATION_H

#include "network.h"

#define FREED_EARLY "a value was freed early"

#define expect_ok(call) expect((call) == 0, mfut_last_error())

#define assert_no_problem()                                                                        \
    do {                                                                                           \
        const char *found = take_problem();                                                        \
        ck_assert_msg(!found, "%s", found);                                                        \
    } while (0)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { SANITIZED = true };
#else
enum { SANITIZED = false };
#endif

/* program.c */

enum { FEW_SEEDS = 2000, USUAL_SEEDS = SANITIZED ? FEW_SEEDS : 10000 };

/* What all programs so far have done. */
extern struct totals {
    size_t handlers, fetches, cancelled, references_passed, values_freed, values_let_go;
    int most_ranks;
} totals;

/* Runs the program, and the weather, that follow from a seed. */
void run_program(uint64_t seed);

/* scene.c: three ranks and one value, which B owns. Each rank serves these functions:
 *
 *   make         gives the value
 *   make_later   gives what scene.later ends with
 *   keep         puts the reference among its arguments into scene.held
 *   echo         gives its arguments */
enum { A, B, C, SCENE_RANKS, SCENE_VALUE = 271828, SCENE_MAX_MESSAGE = 1 << 20 };

extern struct scene {
    mfut_rref *held[SCENE_RANKS];
    mfut_future *later;
    int users; /* handles that are held, or on their way */
    int made, freed;
    int handlers_run;
} scene;

void open_scene_with(size_t max_queued_bytes);
void open_scene(void); /* with ample credit */
void set_scene_value(mfut_future *f);
void make_remotely(const char *function, double timeout); /* by A */
void pass(int from, int to);
void drop(int rank);
mfut_future *fetch(int rank);
void expect_scene_value(mfut_future *f); /* and releases f */

/* Drops what is held. The value must then be freed, once, and the tables be empty. */
void finish_scene(void);

/* explore.c */

struct variant {
    bool owner_creates; /* B gives it to A; otherwise A makes it with a remote call */
    bool fetches;       /* C does, before it drops its handle */
    bool repeats;       /* the fork request comes twice */
};

/* A passes a reference to C, and both drop it, in every order of messages and drops. Stops at the
 * first problem, which it gives. */
const char *explore(struct variant variant, size_t *orders);

#endif
