#include "rpc/endpoint.h"

#include <sched.h>

THREAD_LOCAL unsigned mfi_handlers_running;

void mfi_rpc_wait_for_lock(mfut_rpc *rpc)
{
    for (unsigned attempts = 0; load_relaxed(&rpc->locked) || !flag_try_set(&rpc->locked);
         attempts++)
        if (attempts > 2048)
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
        else if (attempts > 1024)
            sched_yield();
}

void mfi_rpc_explain_state(const char *call, const mfut_rpc *rpc)
{
    mfi_record_error(MFUT_ERR_STATE, "%s: %s", call,
                     rpc_state(rpc) == ENDPOINT_CLOSED ? "the rpc has been shut down"
                                                       : "call mfut_rpc_start first");
}

int mfi_rpc_check_name(const char *call, const char *what, const char *name, size_t *size)
{
    if (!name)
        return fail_null(call, what);
    *size = strnlen(name, MFUT_RPC_MAX_NAME + 1);
    if (*size > 0 && *size <= MFUT_RPC_MAX_NAME)
        return 0;
    return fail(MFUT_ERR_ARG, "%s: %s is %s; give one of 1 to %d characters", call, what,
                *size ? "too long" : "empty", MFUT_RPC_MAX_NAME);
}

static int check_references(const char *call, const mfut_rpc *rpc, const mfut_rpc_message *message)
{
    if (message->rref_count > MFUT_RPC_MAX_RREFS)
        return fail(MFUT_ERR_LIMIT, "%s: %zu references in a message; the most is %d", call,
                    message->rref_count, MFUT_RPC_MAX_RREFS);
    if (!message->rrefs)
        return fail(MFUT_ERR_ARG, "%s: rrefs is NULL but rref_count is %zu", call,
                    message->rref_count);
    for (size_t i = 0; i < message->rref_count; i++) {
        const mfut_rref *rref = message->rrefs[i];
        if (!rref)
            return fail(MFUT_ERR_ARG, "%s: reference %zu is NULL", call, i);
        if (rpc_state(rpc_of(rref)) == ENDPOINT_CLOSED)
            return fail(MFUT_ERR_STATE, "%s: the rpc of reference %zu has been shut down", call, i);
        if (rpc_of(rref) != rpc)
            return fail(MFUT_ERR_ARG, "%s: reference %zu belongs to another mfut_rpc", call, i);
    }
    return 0;
}

int mfi_rpc_check_message(const char *call, const mfut_rpc *rpc, int rank,
                          const mfut_rpc_message *message)
{
    size_t most = max_message_with(&rpc->channel, rank);
    if (message->size > most)
        return fail(MFUT_ERR_LIMIT,
                    "%s: a message of %zu bytes is over the max_message of rank %d, which is %zu",
                    call, message->size,
                    most < rpc->roster.limits.max_message ? rank : rpc->roster.rank, most);
    if (message->size && !message->data)
        return fail(MFUT_ERR_ARG, "%s: data is NULL but size is %zu", call, message->size);
    return message->rref_count ? check_references(call, rpc, message) : 0;
}
