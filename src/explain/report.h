/* One rank's state file. docs/diagnostics.md describes the format. All texts are `printable`, and
 * so can be compared as pointers. */
#ifndef MFUT_EXPLAIN_REPORT_H
#define MFUT_EXPLAIN_REPORT_H

#include "explain/memory.h"

#include <stdint.h>

enum { ANY = -1 }; /* as a peer or a tag */

/* Evenly spaced ranks. */
struct run {
    int first, count, step;
};

/* A communicator, as one rank knows it. */
struct comm_use {
    const char *key, *id, *name, *origin;
    int collectives; /* that this rank has entered */
    const char *last_collective;
    int sent_to, sent_tag;    /* of its last send, or ANY */
    LIST(struct run) members; /* empty if this rank does not tell */
    struct comm *comm;        /* the job's, once the rank has joined it */
};

enum wait_kind {
    RECEIVE,
    SEND,
    CALL,
    COLLECTIVE,
    MEETING, /* the last kind that has a communicator */
    PROMISE,
    RUNNING,
    THROTTLED,
    DRAIN,
    CALLBACKS,
    LOCAL,
    UNKNOWN
};

/* Something that is pending, or a message that has come and that no receive has taken. */
struct wait {
    enum wait_kind kind;
    int rank; /* whose it is; of a message that has come, the sender */
    int peer, tag, number;
    const char *what, *label;
    const struct comm_use *use;
    bool is_awaited, has_arrived;

    /* The analysis fills in the rest. */
    bool blocks;              /* the rank, or an answer that it owes, is held up by it */
    const struct wait *match; /* the other side of a message */
    struct group *group;      /* of a collective or a meeting, or whom a wildcard waits for */
};

struct report {
    const char *path; /* as given, and so not printable */
    const char *job, *program, *host;
    int size, rank;
    int64_t pid, watchdog, started, written;
    bool is_finalized, is_moving, is_driven, is_serving, has_threads, has_progress_thread, is_cut;

    const char *call; /* the main thread's if that is in one, or else another's, or NULL */
    bool call_is_main, call_drives, call_is_timed, call_is_in_callback;
    int calls_in_callbacks;

    LIST(struct comm_use) comms;
    LIST(struct wait) waits, arrivals;
    LIST(const char *) failures;
};

/* Gives NULL, after a message, for a file that cannot be used. It keeps `path`. */
struct report *read_report(const char *path);

#endif
