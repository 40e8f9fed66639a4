/* A copy of the blocking calls that the threads are in, and of what those wait for. */
#ifndef MFUT_DIAGNOSTICS_CALLS_H
#define MFUT_DIAGNOSTICS_CALLS_H

#include "progress/blocked.h"

enum { MOST_CALLS = 16, MOST_AWAITED = 512 };

/* Either a future, which has no reference and may be gone, or something of MPI's. */
struct awaited_item {
    const mfut_future *future;
    struct peer_wait wait;
    MPI_Request request; /* while the copy is being made */
};

struct call_seen {
    const char *name;
    bool on_main_thread, drives, is_timed, in_callback;
    size_t first, count; /* of the items */
};

struct calls_seen {
    size_t count, item_count;
    bool awaits_all; /* of one of the calls */
    bool is_cut;     /* there were more calls or items */
    struct call_seen of[MOST_CALLS];
    struct awaited_item items[MOST_AWAITED];
};

/* The main thread's call comes first. */
void mfi_calls_copy(struct calls_seen *calls);

#endif
