#include "rpc/roster.h"

#include <stdio.h>

static const char prefix[] = "worker";

struct default_name {
    struct keyed keyed; /* by the rank */
    char text[sizeof prefix + 3 * sizeof(int)];
};

/* The rank that has this name by default, or -1. */
static int rank_by_default(const struct roster *roster, const char *name)
{
    char spelled[sizeof prefix + 3 * sizeof(long)];
    if (strncmp(name, prefix, sizeof prefix - 1) != 0)
        return -1;
    long rank = strtol(name + sizeof prefix - 1, NULL, 10);
    (void)snprintf(spelled, sizeof spelled, "%s%ld", prefix, rank);
    if (rank < 0 || rank >= roster->size || strcmp(spelled, name) != 0)
        return -1;
    return given_name(roster, (int)rank)[0] ? -1 : (int)rank;
}

int mfi_roster_find(const struct roster *roster, const char *name, int except)
{
    for (int rank = 0; roster->names && name[0] && rank < roster->size; rank++)
        if (rank != except && strcmp(given_name(roster, rank), name) == 0)
            return rank;
    return rank_by_default(roster, name);
}

int mfut_rpc_rank_of(const mfut_rpc *rpc, const char *worker, int *rank)
{
    if (!rpc || !worker || !rank)
        return fail_null(__func__, !rpc      ? "the rpc"
                                   : !worker ? "the worker's name"
                                             : "the place for the rank");
    int code = rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (code)
        return code;
    int found = mfi_roster_find(&rpc->roster, worker, -1);
    if (found < 0)
        return fail(MFUT_ERR_NOT_FOUND, "%s: no rank has the name \"%s\"", __func__, worker);
    *rank = found;
    return 0;
}

BEGIN_HANDING_ON_MEMORY
/* Spelled out only when asked for, since most ranks' never are. NULL if there is no memory. */
static const char *default_name(mfut_rpc *rpc, int rank)
{
    struct id id = {.rank = (uint32_t)rank};
    struct keyed *found = mfi_table_find(&rpc->default_names, id, NULL);
    if (found)
        return container_of(found, struct default_name, keyed)->text;
    struct default_name *name = malloc(sizeof *name);
    if (!name)
        return NULL;
    name->keyed.id = id;
    (void)snprintf(name->text, sizeof name->text, "%s%d", prefix, rank);
    mfi_table_add(&rpc->default_names, &name->keyed);
    return name->text;
}

int mfut_rpc_name_of(const mfut_rpc *rpc, int rank, const char **worker)
{
    if (worker)
        *worker = NULL;
    if (!rpc || !worker)
        return fail_null(__func__, rpc ? "the place for the name" : "the rpc");
    mfut_rpc *endpoint = (mfut_rpc *)(uintptr_t)rpc; /* no endpoint's memory is constant */
    struct dispatch_frame deferral;
    rpc_lock(endpoint, &deferral);
    int code = rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (!code)
        code = rpc_check_rank(__func__, rpc, rank);
    if (!code) {
        const char *given = given_name(&rpc->roster, rank);
        *worker = given[0] ? given : default_name(endpoint, rank);
        code = *worker ? 0 : fail_nomem(__func__);
    }
    rpc_unlock(endpoint, &deferral);
    return code;
}
END_HANDING_ON_MEMORY

void mfi_roster_close(mfut_rpc *rpc)
{
    for (struct keyed *item = mfi_table_take_all(&rpc->default_names), *next; item; item = next) {
        next = item->next;
        free(container_of(item, struct default_name, keyed));
    }
    free(rpc->roster.names);
}
