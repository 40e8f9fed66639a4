/* Bytes and references in one allocation: arguments that have arrived, or a future's value. */
#ifndef MFUT_RPC_PARCEL_H
#define MFUT_RPC_PARCEL_H

#include "rpc/endpoint.h"

struct parcel {
    mfut_rpc_message message;
    void *data;
    mfut_rref *rrefs[]; /* each with a reference; the data lies behind them */
};

/* Leaves the bytes and the references to be filled in. NULL if there is no memory. */
struct parcel *mfi_parcel_create(size_t size, size_t rref_count);

/* Under the lock of the endpoint that all its references belong to. The parcel may be NULL. */
void mfi_parcel_free_locked(struct parcel *parcel);

/* The parcel as a future's value, which then owns it. */
struct owned_value mfi_parcel_value(struct parcel *parcel);

#endif
