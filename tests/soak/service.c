#include "service.h"
#include "soak.h"

#include <stdlib.h>

static int advance(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    const mfut_rpc_message *args = call->args;
    size_t count = args->size / sizeof(uint64_t);
    require(count > 0);
    uint64_t first = *(const uint64_t *)args->data;
    require(are_words(args->data, args->size, first, count));
    return mfut_set_result_owned(result, new_words(first + 1, count), args->size, free);
}

static int call_next_rank(const mfut_rpc_call *call, mfut_future *result, void *function)
{
    mfut_future *reply;
    must(mfut_rpc_async(call->rpc, (world_rank + 1) % world_size, function, call->args, NULL,
                        &reply));
    return mfut_forward(result, &reply);
}

static int fetch(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    mfut_future *value;
    require(call->args->rref_count == 1);
    must(mfut_rref_to_here(call->args->rrefs[0], &value));
    return mfut_forward(result, &value);
}

static int return_arguments(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_rpc_set_result(result, call->args);
}

static int refuse(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_set_error(result, REFUSED, "refused to rank %d", call->source);
}

void register_service(mfut_rpc *rpc, mfut_pool *pool)
{
    must(mfut_rpc_register(rpc, "advance", advance, NULL, NULL));
    must(mfut_rpc_register(rpc, "advance on pool", advance, NULL, pool));
    must(mfut_rpc_register(rpc, "relay", call_next_rank, "advance", NULL));
    must(mfut_rpc_register(rpc, "fetch", fetch, NULL, NULL));
    must(mfut_rpc_register(rpc, "pass on", call_next_rank, "fetch", NULL));
    must(mfut_rpc_register(rpc, "return", return_arguments, NULL, NULL));
    must(mfut_rpc_register(rpc, "refuse", refuse, NULL, NULL));
}
