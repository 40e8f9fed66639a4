/* Flow control on the callee's side: the bound on calls whose handlers have not begun.
 *
 * Half of the bound is standing credit. The other half is a reserve, from which calls that lack
 * credit are granted room in the order in which they asked; one that is larger gets all of it. The
 * calls that fill the reserve may be stuck behind a handler that waits for a later call. So there
 * is an escape: an executor with no grant of its own gets one out of turn. */
#ifndef MFUT_RPC_CHANNEL_ADMISSION_H
#define MFUT_RPC_CHANNEL_ADMISSION_H

#include "rpc/channel/channel.h"

/* What runs handlers: a pool, or with NULL the threads that make progress. */
struct executor {
    mfut_pool *pool;
    struct node node;    /* in the admission's `asking` */
    struct list waiting; /* tickets */
    size_t admitted;     /* tickets with room, whose handlers have not begun */
    size_t overtaken; /* the cost of calls on credit that have begun since its tickets last moved */
};

/* The room of one call that had no credit, from its ask until its handler begins. */
struct ticket {
    struct keyed keyed; /* by the caller and its number */
    enum { TICKET_WAITING, TICKET_GRANTED, TICKET_LAPSED, TICKET_USED } state;
    bool is_escape, is_counted;
    struct node node;        /* in `waiting` or `unused` */
    struct node of_executor; /* while it is waiting */
    struct peer *peer;
    struct executor *executor;
    size_t cost;
    int64_t lapses_at;
    void
        *call; /* the owner's: one that has come, and whose bulk transfer waits for room; or NULL */
};

struct admission {
    size_t reserve, granted;
    size_t credit_batch; /* how much credit is worth a frame */
    size_t pool_escapes;
    struct table tickets;
    struct list waiting, unused, asking;
};

void mfi_admission_open(struct admission *admission, const struct channel *channel);

/* Handles FRAME_ASK. False if there is no memory. */
bool mfi_admission_ask(struct admission *admission, struct peer *peer, struct executor *executor,
                       const struct frame *ask);

/* The ticket that a call or FRAME_DECLINE names, if that has been granted and not used; or NULL. */
struct ticket *mfi_admission_find(struct admission *admission, int caller, uint64_t number);

/* The `call` of a ticket that is waiting, or NULL. */
void *mfi_admission_waiting_call(struct admission *admission, int caller, uint64_t number);

/* The ticket's call has come. Gives true if it has room. Otherwise its grant had lapsed, and it
 * waits again, with `call`; unless that is NULL, for a call whose bytes are here already. */
bool mfi_admission_redeem(struct admission *admission, struct ticket *ticket, void *call);

/* The next ticket that may have room, or NULL. Once its caller has been told, or its call's
 * transfer has begun, the second function gives it that. */
struct ticket *mfi_admission_next(struct admission *admission);
void mfi_admission_grant(struct admission *admission, struct ticket *ticket);

/* The ticket was declined, or its call has begun or is gone. */
void mfi_admission_release(struct admission *admission, struct ticket *ticket);

void mfi_admission_send_credit(struct channel *channel, struct peer *peer);

/* The same for a call that came on credit. It calls no MPI. */
HOT_INLINE void admission_return_credit(const struct admission *admission, struct channel *channel,
                                        struct peer *peer, size_t cost)
{
    peer->owed += cost;
    if (unlikely(peer->owed >= admission->credit_batch))
        mfi_admission_send_credit(channel, peer);
}

/* Frees every ticket. */
void mfi_admission_close(struct admission *admission);

#endif
