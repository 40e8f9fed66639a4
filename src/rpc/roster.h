/* The names of a group's ranks. */
#ifndef MFUT_RPC_ROSTER_H
#define MFUT_RPC_ROSTER_H

#include "rpc/endpoint.h"

/* "" if the rank has the default. */
static inline const char *given_name(const struct roster *roster, int rank)
{
    return roster->names ? roster->names + (size_t)rank * roster->name_room : "";
}

/* The first rank other than `except` that has this name, or -1. */
int mfi_roster_find(const struct roster *roster, const char *name, int except);

void mfi_roster_close(mfut_rpc *rpc);

#endif
