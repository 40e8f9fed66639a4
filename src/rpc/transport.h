/* What carries an endpoint's bytes. It delivers each packet that it has accepted, in any order, and
 * may repeat the notes in them. Every function here, in both directions, is called under the
 * endpoint's lock. */
#ifndef MFUT_RPC_TRANSPORT_H
#define MFUT_RPC_TRANSPORT_H

#include <mfut/rpc.h>
#include <sys/queue.h>

enum { PACKET_CAPACITY = 8000 }; /* the usual; one with a very long frame has more */

struct packet {
    STAILQ_ENTRY(packet) link;
    size_t size, capacity;
    unsigned char headroom[8]; /* the transport's */
    unsigned char bytes[];
};

/* Bytes that travel on their own, straight from and to the endpoint's memory. */
struct transfer {
    int rank;
    unsigned tag; /* chosen by the sender's transport, and passed on in a frame */
    void *data;   /* NULL to receive the bytes and throw them away */
    size_t size;
    void (*done)(struct transfer *transfer, bool succeeded); /* from poll or close */
    bool abandoned; /* set by close: MPI may yet read the bytes, so they may never be freed */
};

enum sending {
    SENT,      /* a packet is now the transport's */
    SEND_BUSY, /* try again after a poll */
    SEND_FAILED
};

/* One rank's share of the question whether all is quiet, or the sum over all ranks. */
struct census {
    uint64_t sent, received, busy;
};

struct transport;
struct transport_type {
    enum sending (*send)(struct transport *transport, int rank, struct packet *packet);
    enum sending (*send_bytes)(struct transport *transport, struct transfer *transfer);
    bool (*receive_bytes)(struct transport *transport,
                          struct transfer *transfer); /* or try again */
    bool (*poll)(struct transport *transport);        /* tells whether anything happened */

    /* Adds the transport's own counts to a census, and starts summing it over all ranks. Then gives
     * MFUT_ERR_PENDING, 0 with the sum, or MFUT_ERR_MPI. */
    void (*start_census)(struct transport *transport, uint64_t busy);
    int (*test_census)(struct transport *transport, struct census *sum);

    void (*close)(struct transport *transport); /* ends every transfer, and frees the transport */
};

struct transport {
    const struct transport_type *type;
    mfut_rpc *endpoint; /* set by mfi_rpc_open */
};

/* Hands the endpoint a packet's bytes, and gives how many it took. With no memory it takes fewer,
 * and the rest are to be offered again. */
size_t mfi_rpc_receive(mfut_rpc *rpc, int source, const unsigned char *bytes, size_t size);

/* Gives back a packet that has been sent. */
void mfi_rpc_recycle(mfut_rpc *rpc, struct packet *packet);

#endif
