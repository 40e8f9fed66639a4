/* Making sure that all ranks have opened the same mailboxes. */
#ifndef MFUT_RPC_MAILBOX_CHECK_H
#define MFUT_RPC_MAILBOX_CHECK_H

#include "rpc/endpoint.h"

/* Collective, and so a barrier too. If they differ it fails on all ranks, with a name. */
int mfi_compare_mailboxes(const char *call, const mfut_rpc *rpc, MPI_Comm comm);

#endif
