/* One rank's part of the reference protocol, as a state machine. It knows nothing of MPI, futures
 * or threads: events come in through these functions, and control messages to other ranks pile up
 * until they are taken. Control messages may be delayed, reordered and repeated.
 * docs/rpc-protocol.md has the reasoning.
 *
 * No event can fail, because the memory that it needs is reserved first. */
#ifndef MFUT_RPC_PROTOCOL_H
#define MFUT_RPC_PROTOCOL_H

#include "rpc/table.h"

#include <stdatomic.h>

enum control_kind {
    CONTROL_FORK_REQUEST,
    CONTROL_CONFIRM,
    CONTROL_CHILD_ACCEPT,
    CONTROL_DELETE,
    CONTROL_KINDS
};

struct control {
    enum control_kind kind;
    struct id fork, value;
};

/* A reference inside a message. */
struct fork {
    uint32_t owner;
    struct id value, id;
};

/* What two ranks keep so that each control message counts once. Zero at first. */
struct sequence {
    uint64_t sent;
    uint64_t heard; /* all control messages below this have been; those above it that have are in a
                       table */
};

struct entry;

/* On the owner there is one for each value. Elsewhere there is one for each fork. */
struct mfut_rref {
    struct keyed keyed; /* by the value on the owner, and by the fork elsewhere */
    struct protocol *protocol;
    struct id value;
    uint32_t owner;
    atomic_bool confirmed; /* may be read without the host's lock */
    bool created;          /* on the owner: the call that makes the value has been seen */
    bool listed;           /* false once the protocol has closed */
    size_t references;     /* the host's, and one for each child not yet accepted */
    size_t forks;          /* on the owner */
    struct entry *acceptance, *deletion; /* control messages that a fork will owe */
    void *waiter;   /* the host's: told once the fork is confirmed, or on closing */
    void *content;  /* the host's: the value, on the owner */
    bool lent;      /* the host's: the content came from the application */
    double timeout; /* the host's */
};

/* Neither may call back into the protocol. */
struct protocol_host {
    void (*confirmed)(void *waiter);
    void (*let_go)(struct mfut_rref *value); /* of its content, which may be NULL */
};

struct protocol {
    const struct protocol_host *host;
    uint32_t rank;
    uint64_t last_number;
    struct table values;   /* owned here */
    struct table forks;    /* of those: the set that keeps each alive */
    struct table handles;  /* forks held here */
    struct table children; /* forks that were sent on, and whose parents stay alive for them */
    struct table early;    /* control messages heard ahead of their turn */
    size_t unconfirmed;
    size_t records; /* every mfut_rref not yet freed, also after closing */
    struct entry *first_control, *last_control;
    struct entry *spare_entries;
    struct mfut_rref *spare_records;
    size_t spare_entry_count, spare_record_count;
};

/* Makes sure that the next `events` can be handled. Only a release needs no such call. */
bool mfi_protocol_reserve(struct protocol *protocol, size_t events);

uint64_t mfi_protocol_new_number(struct protocol *protocol);

/* Whether this rank has yet to give out the id. No sound message names such a value. */
static inline bool protocol_id_is_unborn(const struct protocol *protocol, struct id id)
{
    return id.rank == protocol->rank && id.number > protocol->last_number;
}

/* The next three give the host a reference. */

/* A value that this rank makes itself. */
struct mfut_rref *mfi_protocol_own(struct protocol *protocol, void *content);

/* A value that this rank is asking `owner` to make, in a call that carries the new number. */
struct mfut_rref *mfi_protocol_request(struct protocol *protocol, uint32_t owner, uint64_t number);

/* On the owner, the value with this id. It may have yet to be created. */
struct mfut_rref *mfi_protocol_find(struct protocol *protocol, struct id value);

/* The call that makes a value found here has arrived. False if one had before. */
bool mfi_protocol_create(struct mfut_rref *value);

/* The reference is about to be sent. The message must then go. */
struct fork mfi_protocol_export(struct mfut_rref *rref);

/* A reference has arrived. Gives the host one, which may be unconfirmed. */
struct mfut_rref *mfi_protocol_import(struct protocol *protocol, uint32_t sender, struct fork fork);

void mfi_protocol_release(struct mfut_rref *rref);

/* False if the control message makes no sense, in which case it is ignored. */
bool mfi_protocol_hear(struct protocol *protocol, struct sequence *sequence, uint32_t sender,
                       uint64_t number, const struct control *control);

/* The oldest control message waiting to be sent, or NULL. Taking it gives its sequence number. */
const struct control *mfi_protocol_next_control(const struct protocol *protocol, uint32_t *rank);
uint64_t mfi_protocol_take_control(struct protocol *protocol, struct sequence *sequence);

/* Lets go of every value, and frees all but the records that the host still refers to. */
void mfi_protocol_close(struct protocol *protocol);

#endif
