/* A number that goes back and forth between two threads, through a new promise each way. */
#ifndef TESTS_BENCH_HANDOFF_H
#define TESTS_BENCH_HANDOFF_H

struct handoff {
    void (*create)(int trips); /* all the promises */
    long (*ask)(int trips);    /* starts with 0, passes each answer on, and gives the last */
    void (*answer)(int trips); /* on the other thread: adds one */
    void (*release)(int trips);
};

#endif
