/* The transport through rings: to the rank itself, and to those that share memory with it. */
#ifndef MFUT_RPC_TRANSPORT_RING_TRANSPORT_H
#define MFUT_RPC_TRANSPORT_RING_TRANSPORT_H

#include "rpc/transport/ring.h"

struct ring_transport {
    struct transport transport;
    int rank;
    struct ring *own;  /* which it reads */
    uint64_t reserved; /* the position of the packet that is being written */
};

void mfi_ring_transport_open(struct ring_transport *transport, int rank, struct ring *own);

#endif
