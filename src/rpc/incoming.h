/* A message that has come in, from its frame until nothing more is owed for it. Functions here are
 * called under the endpoint's lock. */
#ifndef MFUT_RPC_INCOMING_H
#define MFUT_RPC_INCOMING_H

#include "compose/callback.h"
#include "rpc/channel/outbox.h"
#include "rpc/function.h"
#include "rpc/payload.h"

enum { SMALL_ARGUMENTS = 64 };

#define NO_CALL UINT64_MAX /* the number of a reply that is only being thrown away */

struct incoming {
    mfut_rpc_call call;
    struct node node;  /* in one of the endpoint's lists */
    struct peer *peer; /* until the endpoint closes */
    uint64_t number;
    size_t missing; /* its bulk transfer, and confirmations of its references */
    enum frame_kind kind;
    unsigned generation; /* the endpoint's, when it came */

    /* From here to `complaint`, all is zero at first. */
    size_t credit; /* this or the next is the room that it has, until its handler begins */
    struct ticket *ticket;
    struct payload *payload;   /* or NULL, if the arguments are small or were thrown away */
    struct function *function; /* NULL for a fetch */
    mfut_future *value;        /* of a remote call: the promise that its references stand for */
    mfut_future
        *result;        /* a handler's, with a handle; or what a fetch asks for, with a reference */
    mfut_future *bytes; /* the result's, if they had to be fetched from a device */
    bool owns_function; /* it is only the name of one that is not registered */
    bool result_has_references;
    bool result_has_arguments; /* their memory, which may be this very struct, is now its value's */
    int code;                  /* set if it can only be answered with an error */
    const char *complaint;     /* a literal */

    mfut_rpc_message small_message;
    _Alignas(max_align_t) unsigned char small[SMALL_ARGUMENTS];
    struct bulk bulk;
    struct embedded_callback callback;
};

/* NULL if there is no memory. It is missing one thing, until its frame has been handled. */
HOT_INLINE struct incoming *incoming_create(mfut_rpc *rpc, struct peer *peer,
                                            const struct frame *frame)
{
    struct node *spare = rpc->incoming.spare;
    struct incoming *incoming =
        likely(spare) ? container_of(spare, struct incoming, node) : malloc(sizeof *incoming);
    if (likely(spare)) {
        rpc->incoming.spare = spare->next;
        rpc->incoming.spare_count--;
    } else if (!incoming) {
        return NULL;
    }
    memset(&incoming->credit, 0,
           offsetof(struct incoming, complaint) - offsetof(struct incoming, credit));
    incoming->small_message = (mfut_rpc_message){.data = incoming->small};
    incoming->call = (mfut_rpc_call){rpc, &incoming->small_message, peer->route.rank};
    incoming->peer = peer;
    incoming->number = frame->number;
    incoming->missing = 1;
    incoming->kind = frame->kind;
    incoming->generation = rpc->draining.generation;
    rpc->incoming.count++;
    return incoming;
}

static inline void incoming_refuse(struct incoming *incoming, int code, const char *complaint)
{
    incoming->code = code;
    incoming->complaint = complaint;
}

HOT_INLINE bool runs_as_callback(const struct incoming *incoming)
{
    return !incoming->code && incoming->function && !incoming->function->executor->pool;
}

/* One of the things that it was missing has come. With the last it joins a list, for serve.h. */
HOT_INLINE void incoming_advance(struct incoming *incoming)
{
    struct incoming_lists *lists = &incoming->call.rpc->incoming;
    if (--incoming->missing == 0)
        list_append(runs_as_callback(incoming) ? &lists->handlers : &lists->prompt,
                    &incoming->node);
}

/* It no longer counts against max_queued_bytes. This calls no MPI. */
HOT_INLINE void incoming_give_room_back(mfut_rpc *rpc, struct incoming *incoming)
{
    if (unlikely(rpc_state(rpc) == ENDPOINT_CLOSED))
        return;
    if (likely(incoming->credit))
        admission_return_credit(&rpc->admission, &rpc->channel, incoming->peer, incoming->credit);
    else if (incoming->ticket)
        mfi_admission_release(&rpc->admission, incoming->ticket);
    incoming->credit = 0;
    incoming->ticket = NULL;
}

void mfi_incoming_free(struct incoming *incoming);

/* Lets go of its references, but never of its bytes, which MPI may yet touch. */
void mfi_incoming_abandon_payload(struct incoming *incoming);

/* For a closed endpoint. Those that are left free themselves, and the last frees the functions. */
void mfi_incoming_close(mfut_rpc *rpc);

#endif
