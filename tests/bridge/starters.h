/* Every bridge call that starts work, behind one signature, for tests of when they are refused. */
#ifndef TESTS_BRIDGE_STARTERS_H
#define TESTS_BRIDGE_STARTERS_H

#include "peers.h"

enum starter {
    ISEND,
    IRECV,
    FROM_REQUEST,
    START_PERSISTENT,
    REQUEST,
    INTO_REQUEST,
    PROBE_RECV,
    STARTER_COUNT
};

/* One call that should be refused. Only try_start may run in a callback or on another thread. */
struct attempt {
    enum starter starter;
    mfut_future *subject, *output;
    MPI_Request receive, persistent, request;
    int buffers[3];
    int code;
    char message[512];
};

/* subject is what a request is asked for, and is borrowed. */
void prepare_attempt(struct attempt *attempt, enum starter starter, mfut_future *subject);
/* arg is the attempt. */
int try_start(void *arg);
/* The call gave the code, named itself and the cause, and changed nothing. Cleans up. */
void assert_refused(struct attempt *attempt, int code, const char *cause);

#endif
