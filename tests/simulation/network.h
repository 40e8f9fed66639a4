/* A transport that joins many ranks in one process. Nothing moves by itself: whatever is sent
 * becomes an event in flight, and the test chooses which one happens next. */
#ifndef TESTS_SIMULATION_NETWORK_H
#define TESTS_SIMULATION_NETWORK_H

#undef fail /* Check has a macro of this name too */
#include "rpc/endpoint.h"

enum { MOST_RANKS = 64 };

/* Chances are in percent. Zero is a network that only splits packets into their frames. */
struct weather {
    unsigned whole;     /* a packet is not split */
    unsigned repeated;  /* a note is delivered once more */
    unsigned refused;   /* a send fails, but never so often in a row that its sender pauses */
    unsigned busy;      /* a send, or the start of a receive, must be tried again */
    bool down;          /* every send fails */
    bool cut_transfers; /* they fail at both ends */
};

enum event_kind { EVENT_FRAMES, EVENT_BYTES_SENT, EVENT_BYTES_RECEIVED, EVENT_CENSUS };

struct event {
    enum event_kind kind;
    int from, to;
    struct frame frame; /* the first; its pointers are not to be used */
    struct flow *flow;
    struct census sum;
    STAILQ_ENTRY(event) link;
    size_t size, taken;
    unsigned char bytes[];
};

extern struct network {
    int ranks;
    mfut_rpc *rpc[MOST_RANKS]; /* NULL once closed */
    struct weather weather;
    struct event **flight; /* oldest first */
    size_t in_flight;
    size_t notes_repeated, sends_refused; /* ever */
} network;

/* Notes the first thing that goes wrong. Unlike an assertion it does not jump, so callbacks can use
 * it, and it is cheap enough for a million runs. */
#define expect(condition, what) ((condition) ? true : (note_problem(what, #condition), false))
void note_problem(const char *what, const char *condition);

/* Gives that first thing, or NULL, and forgets it. */
const char *take_problem(void);

/* A number below `bound`, from the seed. */
size_t draw(size_t bound);
bool chance(unsigned percent);
void seed_draws(uint64_t seed);

/* The ranks serve at once. Their calls time out only if their options say so. */
void open_network(int ranks, size_t max_message);

/* `stats` may be NULL. */
void close_rank(int rank, mfut_rpc_stats *stats);
void close_network(void);

/* One pass of progress on one rank. */
void poll_rank(int rank);

/* Puts bytes in flight as if `from` had sent them. */
void inject(int from, int to, const void *bytes, size_t size);
void repeat_event(size_t index);

/* Hands an event to its rank, which sees it at its next poll. Gives the rank. */
int hand_over(size_t index);
void deliver(size_t index);

/* Polls the ranks that have something to send or to try again. False if there are none. */
bool poll_waiting_ranks(void);

/* Delivers, oldest first, until nothing is left but the events that `held`, if not NULL, picks. */
void settle_except(bool (*held)(const struct event *event));
void settle(void);

/* The first half of mfut_rpc_shutdown. The future ends when all ranks are quiet. */
mfut_future *begin_shutdown(int rank);

mfut_rpc_stats stats_of(int rank);

/* No rank has a call, a value, a fork or a handle, or remembers a note. */
void expect_empty_tables(void);

#endif
