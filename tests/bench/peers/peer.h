/* What the program of a peer hands to the benchmark. C++ can include this without MPI's headers. */
#ifndef TESTS_BENCH_PEERS_PEER_H
#define TESTS_BENCH_PEERS_PEER_H

#ifdef __cplusplus
extern "C" {
#endif

#include "../resident.h"

/* Each function does what its namesake in ../local.c does. */
struct peer {
    const char *name, *version;
    void (*promises)(int items);
    void (*chain)(int links);
    void (*collection)(int inputs);
    double (*bytes_per_promise)(int promises);
};

/* Both start and finalize MPI, and run the rows that have the filter's text in their name. */

void compare_futures(const struct peer *peer, const char *filter);

/* On two ranks. Rank 0 makes the calls, `window` at a time, while rank 1 serves them. */
void compare_calls(const char *name, const char *version, void (*call)(int calls, int window),
                   const char *filter);

void wrong_answer(void);

#ifdef __cplusplus
}
#endif

#endif
