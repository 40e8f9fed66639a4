/* Frames on their way out. Everything here is called under the endpoint's lock. */
#ifndef MFUT_RPC_OUTBOX_H
#define MFUT_RPC_OUTBOX_H

#include "rpc/endpoint.h"

/* A frame whose data goes as a transfer. */
struct shipment {
    struct transfer transfer;
    TAILQ_ENTRY(shipment) link;
    mfut_rpc *rpc;
    struct peer *peer;
    struct packet *frame; /* until the transfer starts */
    bool has_forks;
    struct loan {
        /* The data is no longer needed; or, if `abandoned`, may never be freed. NULL to copy it. */
        void (*give_back)(mfut_rpc *rpc, const struct loan *loan, bool abandoned);
        void *lender;
        size_t index;
    } loan;
    _Alignas(max_align_t) unsigned char copy[];
};

/* NULL if there is no memory. */
struct peer *mfi_rpc_find_peer(mfut_rpc *rpc, int rank);

static inline struct peer *peer_of(mfut_rpc *rpc, int rank)
{
    return rpc->last_peer && rpc->last_peer->rank == rank ? rpc->last_peer
                                                          : mfi_rpc_find_peer(rpc, rank);
}

/* Whether a message may go to a rank. If not, gives a code and records why. */
int mfi_rpc_check_message(const char *call, const mfut_rpc *rpc, int rank,
                          const mfut_rpc_message *message);

/* Queues a frame, whose forks are made from `rrefs`. False, and nothing done, if there is no
 * memory. */
bool mfi_rpc_queue(mfut_rpc *rpc, struct peer *peer, const struct frame *frame,
                   mfut_rref *const rrefs[]);

/* The same for a frame that has a transfer. Gives NULL if there is no memory. */
struct shipment *mfi_rpc_ship(mfut_rpc *rpc, struct peer *peer, const struct frame *frame,
                              mfut_rref *const rrefs[], struct loan loan);

/* Takes back a shipment, and ends its loan, if it has not begun and the protocol allows that. */
bool mfi_rpc_recall(struct shipment *shipment);

/* Sends what can be sent, the protocol's notes included, and tells whether there was any. Only for
 * a thread that may call MPI. */
bool mfi_rpc_flush(mfut_rpc *rpc);

static inline bool rpc_has_output(const mfut_rpc *rpc)
{
    return !TAILQ_EMPTY(&rpc->dirty) || rpc->protocol.first_note;
}

/* After the transport has closed. */
void mfi_rpc_free_peers(mfut_rpc *rpc);

#endif
