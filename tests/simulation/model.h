/* What a random program has done, and so who refers to what. */
#ifndef TESTS_SIMULATION_MODEL_H
#define TESTS_SIMULATION_MODEL_H

#include "simulation.h"

enum {
    MOST_RANKS = 64,
    MOST_ACTIONS = 60,
    MOST_JOBS = 128,
    MOST_VALUES = MOST_JOBS,
    MOST_HANDLES = 24,
    MOST_REFERENCES = 3,
    LARGE = WIRE_INLINE + 64,
    MOST_STEPS = 200000,
    NO_VALUE = -1,
    APP_ERROR = 77
};

struct label {
    int job;
    int values[MOST_REFERENCES];
    int count;
    size_t size;
};

/* The last byte of a message is its job's too, so that a short copy shows. */
union letter {
    struct label label;
    unsigned char bytes[LARGE];
};

enum sort_of_value { VALUE_BYTES, VALUE_OBJECT, VALUE_NESTED, VALUE_ERROR, VALUE_KINDS };

struct value {
    enum sort_of_value kind;
    int owner, job;
    int made, freed;
    struct label label; /* of a nested value: what it refers to */
    union letter *letter;
};

struct handle {
    int rank, value;
    mfut_rref *rref;
};

enum job_kind { JOB_CALL, JOB_REMOTE, JOB_CREATE, JOB_FETCH };

struct job {
    enum job_kind kind;
    int from, to;
    int value; /* that it makes or fetches */
    int runs, answers;
    bool dropped, cancelled;
    union letter *lent;
    mfut_future *reply;        /* while it is pending */
    mfut_future *promise;      /* of a deferred result, until that is set */
    const mfut_rpc_call *call; /* of a deferred handler */
};

extern struct world {
    int value_count, job_count, handle_count;
    mfut_future *shutdowns[MOST_RANKS];
    bool closing;
    struct value values[MOST_VALUES];
    struct handle handles[MOST_HANDLES];
    struct job jobs[MOST_JOBS];
} world;

/* Gives the number of values that must be alive. All others must have been freed. */
size_t check_values(void);

/* When the first rank is told that all is quiet, that must be so. Gives the values then alive. */
size_t check_quiet(void);

#endif
