/* A message that has come in, from its frame until nothing more is owed for it. Functions here are
 * called under the endpoint's lock. */
#ifndef MFUT_RPC_ARRIVAL_H
#define MFUT_RPC_ARRIVAL_H

#include "rpc/parcel.h"

struct function {
    struct keyed keyed; /* by a hash of the name */
    mfut_rpc_handler_fn *fn;
    void *arg;
    mfut_pool *pool; /* with a reference; or NULL */
    size_t name_size;
    char name[];
};

enum { SMALL_ARGUMENTS = 64 };

struct arrival {
    mfut_rpc_call call;
    enum frame_kind kind;
    unsigned generation; /* the endpoint's, when it came */
    uint64_t number;
    size_t missing; /* its transfer, and confirmations of its references */

    /* Set if it can only be answered with an error. The text is a literal. */
    int code;
    const char *complaint;

    struct parcel *parcel; /* or NULL, if the arguments are small or were thrown away */
    mfut_rpc_message small_message;
    _Alignas(max_align_t) unsigned char small[SMALL_ARGUMENTS];
    struct transfer transfer;

    struct function *function; /* NULL for a fetch */
    bool owns_function;        /* it is only the name of one that is not registered */
    mfut_future *value;        /* of a remote call: the promise that its references stand for */
    mfut_future *result; /* a handler's, with a handle; or what a fetch asks for, with a hold */
    mfut_future *bytes;  /* the result's, if they had to be fetched from a device */
    bool result_has_references;
    struct embedded_callback hook;
    STAILQ_ENTRY(arrival) link;
};

void mfi_arrival_free(struct arrival *arrival);

/* Lets go of its references, but never of its bytes, which MPI may yet touch. */
void mfi_arrival_abandon_parcel(struct arrival *arrival);

/* One of the things that it was missing has come. */
void mfi_arrival_advance(struct arrival *arrival);

void mfi_rpc_free_spare_arrivals(mfut_rpc *rpc);

/* serve.c */

/* Finds the function that a frame names, or makes up one that says so. False with no memory. */
bool mfi_serve_look_up(struct arrival *arrival, const struct frame *frame);

/* Goes on with a call or a fetch that is missing nothing. */
void mfi_serve(struct arrival *arrival);

/* Tries again to answer those for which there was no memory. */
void mfi_serve_retry(mfut_rpc *rpc);

/* Only when nothing that arrived is left. */
void mfi_serve_free_functions(mfut_rpc *rpc);

/* call.c */

/* Whether a call with this number is waiting for an answer from that rank. */
bool mfi_call_expects(const mfut_rpc *rpc, uint64_t number, int rank);

/* Its answer has come, but is still missing something. */
void mfi_call_note_answer(mfut_rpc *rpc, uint64_t number);

/* Each ends an expected call. The last consumes the parcel. */
void mfi_call_succeed(mfut_rpc *rpc, uint64_t number, const void *data, size_t size);
void mfi_call_fail(mfut_rpc *rpc, uint64_t number, int code, const char *text, size_t size);
void mfi_call_deliver(mfut_rpc *rpc, uint64_t number, struct parcel *parcel);

/* Ends the futures of calls whose time has run out. Tells whether there were any. `receiving` says
 * that the transport has just brought something, and so may have more. */
bool mfi_calls_expire(mfut_rpc *rpc, bool receiving);

/* For a closed endpoint. */
void mfi_calls_abandon(mfut_rpc *rpc);

/* rref.c */

/* The future that an owned reference stands for, made on first need. NULL with no memory. */
mfut_future *mfi_rref_content(mfut_rref *rref);

extern const struct protocol_host mfi_rref_host;

#endif
