/* Bytes and references in one allocation: arguments that have arrived, or a future's value. */
#ifndef MFUT_RPC_PAYLOAD_H
#define MFUT_RPC_PAYLOAD_H

#include "rpc/endpoint.h"

struct payload {
    mfut_rpc_message message;
    void *data;
    mfut_rref *rrefs[]; /* each with a reference; the data lies behind them */
};

/* Leaves the bytes and the references to be filled in. NULL if there is no memory. */
struct payload *mfi_payload_create(size_t size, size_t rref_count);

/* Under the lock of the endpoint that they all belong to. The payload may be NULL. */
void mfi_payload_release_references(struct payload *payload);

/* The payload as a future's value, which then owns it. */
struct owned_value mfi_payload_value(struct payload *payload);

#endif
