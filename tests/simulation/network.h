/* A network that joins many ranks in one process. Nothing moves by itself: whatever is sent becomes
 * an event in flight, and the test chooses which one happens next. The coarse clock of src/rpc is
 * the test's too. Only ranks that have talked cost memory as a pair. */
#ifndef TESTS_SIMULATION_NETWORK_H
#define TESTS_SIMULATION_NETWORK_H

#include "chance.h"

#undef fail /* Check has a macro of this name too */
#include "rpc/endpoint.h"

/* Chances are in percent. Zero is a network that only splits packets into their frames. */
struct weather {
    unsigned whole;     /* a packet is not split */
    unsigned repeated;  /* a control message is delivered once more */
    unsigned busy;      /* a route has no room after all, or a transfer cannot begin */
    unsigned room;      /* the most events on a route that have not been consumed; 0 for any */
    bool in_order;      /* every route keeps its order, as a real one does */
    bool cut_transfers; /* they fail at both ends */
};

/* One that follows from the seed. */
struct weather some_weather(void);

enum event_kind { EVENT_FRAMES, EVENT_TRANSFER, EVENT_WAVE };

struct event {
    enum event_kind kind;
    int from, to;
    struct frame frame; /* the first, as it was sent */
    size_t size;

    /* The network's own. */
    struct node node;
    struct link *link;
    bool is_ordered, was_shown;
    struct transfer_end *end;

    _Alignas(max_align_t) unsigned char bytes[];
};

extern struct simulated_network {
    int ranks;
    mfut_rpc **rpc; /* of each rank; NULL once closed */
    struct weather weather;
    int64_t now; /* the coarse clock, which only the test moves */

    /* What can happen next: oldest first, until draw_event is used. A frame that must keep its
     * order comes here only once the one before it has been handed over. */
    struct event **flight;
    size_t in_flight;

    /* Each may be NULL. The first is told when a rank is shown the frames from `at` on, and when it
     * has to put those back for a later poll. The second is told when a rank begins to receive a
     * bulk transfer into its memory. */
    void (*on_frames)(const struct event *event, size_t at, bool is_put_back);
    void (*on_bulk)(const struct transfer *sent);

    /* If set, the next opening of the network calls it for each rank that is about to serve. */
    void (*before_serving)(int rank);

    size_t controls_repeated, sends_refused; /* ever */
} network;

/* network.c */

/* The ranks serve at once. Their calls time out only if their options say so. `limits` has one for
 * each rank if they `differ`, and otherwise one for all. */
void open_network_with(int ranks, const struct limits limits[], bool differ);
void open_network(int ranks, size_t max_message); /* with ample credit */

/* `stats` may be NULL. */
void close_rank(int rank, mfut_rpc_stats *stats);
void close_network(void);

/* Puts bytes in flight as if `from` had sent them. */
void inject(int from, int to, const void *bytes, size_t size);
void inject_frame(int from, int to, const struct frame *frame, const struct fork forks[]);
void repeat_event(size_t index);

/* Moves an event, chosen at random, to index 0. */
struct event *draw_event(void);

/* Hands an event to its rank, which sees it at its next poll. Gives the rank. It takes time in
 * proportion to the index. */
int hand_over(size_t index);

/* Whether something has been handed over that the rank has not taken. */
bool has_arrivals(int rank);

/* Ranks that may have something to do wait in a queue. The network adds those that it hands an
 * event, or refuses room. The second function gives the next, or -1. */
void wake_rank(int rank);
int next_woken_rank(void);

/* ranks.c */

/* One pass of progress on one rank. */
void poll_rank(int rank);
void deliver(size_t index);

/* Whether a poll of the rank would have something to take, to send or to try again. */
bool has_work(int rank);

/* Polls the next rank that has been woken and has work. False if there is none. */
bool poll_woken_rank(void);

/* Polls every rank that has work, and so is for a network at rest. False if there is none. */
bool poll_waiting_ranks(void);

/* Delivers, oldest first, until nothing is left but the events that `held`, if not NULL, picks. */
void settle_except(bool (*held)(const struct event *event));
void settle(void);

/* A post by a rank's program. It gives MFUT_ERR_PENDING, with nothing posted, where it would wait
 * for room, and any pass that it makes polls only that rank. */
int try_post(mfut_rpc_mailbox *mailbox, int to, const void *item, size_t size);

/* Polls every rank, delivers what is then in flight, and lets a quarter of a second pass. */
void run_round(void);

/* The first half of mfut_rpc_shutdown. The future ends when all ranks are quiet. */
mfut_future *begin_shutdown(int rank);

/* Shuts all ranks down as the clock runs, without closing them. Gives the code that all ended with,
 * or MFUT_ERR_PENDING if they have not after a minute. */
int await_shutdown(void);

mfut_rpc_stats stats_of(int rank);

/* No rank has a call, a value, a fork, a handle or a ticket, or remembers a control message. Unless
 * a frame was malformed, all credit is back or owed. */
void expect_empty_tables(void);

/* pools.c: what src/rpc takes for a pool is one of these, with one thread. Zero is an idle one. */

struct simulated_pool {
    struct list tasks;
    bool is_stuck; /* its thread is held by a handler; the test sets and clears this */
    int references;
};

static inline mfut_pool *as_pool(struct simulated_pool *pool)
{
    return (mfut_pool *)pool;
}

/* False if it has none, or is stuck. */
bool run_next_task(struct simulated_pool *pool);

#endif
