/* What carries an endpoint's bytes. A transport moves packets, and a network joins a group's ranks
 * by one or two transports. Neither calls upward. Everything is called under the endpoint's lock.
 */
#ifndef MFUT_RPC_TRANSPORT_TRANSPORT_H
#define MFUT_RPC_TRANSPORT_TRANSPORT_H

#include "base/list.h"

enum { PACKET_CAPACITY = 8000 };

/* The way to one rank. Its memory lasts until the network closes. */
struct route {
    struct transport *transport;
    int rank;
    union { /* the transport's own */
        struct {
            struct ring *ring;
            uint64_t known_head;
        };
        struct {
            unsigned unmarked, markers;
            bool is_refused;
        };
    };
};

struct received_packet {
    const unsigned char *bytes; /* aligned for any type */
    size_t size;
    int source;
};

/* A transport delivers each packet once, and those of one route in order. It has room for a bounded
 * number on each route, whatever their sizes, until their receiver consumes some. */
struct transport_type {
    bool (*has_room)(struct route *route);
    /* Gives the place for a packet, or NULL if there is no room. `commit` must follow at once. */
    unsigned char *(*reserve)(struct route *route, size_t size);
    void (*commit)(struct route *route, size_t size);
    /* Shows the next packet, if there is one. It stays the next until it is consumed. */
    bool (*peek)(struct transport *transport, struct received_packet *packet);
    void (*consume)(struct transport *transport);
};

struct transport {
    const struct transport_type *type;
    size_t taken;    /* the reader's: how much of the next packet it has dealt with */
    bool was_active; /* the reader's too */
};

/* A bulk transfer: bytes that travel on their own, straight from and to the endpoint's memory. */
struct transfer {
    struct node node; /* in the network's `finished` */
    void *data;       /* NULL to receive the bytes and throw them away */
    size_t size;
    int rank;
    unsigned tag; /* chosen by the sender's network, and passed on in a frame */
    bool sends;
    bool failed;
    bool abandoned; /* set by closing: MPI may yet touch the bytes, so they may never be freed */
};

enum { WIDEST_WAVE = 128 };
enum wave_operation { WAVE_SUM, WAVE_MAXIMUM };

struct network;
struct network_type {
    /* Fills in a route that has its rank, and is otherwise zero. */
    void (*find_route)(struct network *network, struct route *route);
    /* False, with nothing begun, if there is no memory. */
    bool (*start_transfer)(struct network *network, struct transfer *transfer);
    /* Moves on what is under way, and tells whether anything happened. It is needed only while
     * `needs_progress`. */
    bool (*progress)(struct network *network);

    /* A wave combines the first `count` of `wave` over all ranks, in place. The second function
     * gives MFUT_ERR_PENDING, 0 or MFUT_ERR_MPI. */
    void (*start_wave)(struct network *network, int count, enum wave_operation operation);
    int (*test_wave)(struct network *network);

    /* Ends every transfer. The second frees the network. */
    void (*close)(struct network *network);
    void (*dispose)(struct network *network);
};

struct network {
    const struct network_type *type;
    struct transport *transports[2]; /* the second may be NULL */
    struct list finished;            /* transfers, for the endpoint to take */
    bool needs_progress;             /* a send or a transfer is under way */
    bool has_lost;                   /* MPI has failed, and packets may be gone */
    size_t retries;                  /* of sends that MPI refused */
    size_t ranks_in_shared_memory;   /* other than this one */
    int64_t wave[WIDEST_WAVE];
};

#endif
