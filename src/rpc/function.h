/* The functions that a rank serves. They are looked up under the endpoint's lock. */
#ifndef MFUT_RPC_FUNCTION_H
#define MFUT_RPC_FUNCTION_H

#include "rpc/endpoint.h"

struct function {
    struct keyed keyed; /* by a hash of the name */
    mfut_rpc_handler_fn *fn;
    void *arg;
    struct executor *executor;
    unsigned id; /* FUNCTION_UNKNOWN once they have run out */
    size_t name_size;
    char name[];
};

/* One that has only a name, for the caller to free; or NULL. */
struct function *mfi_function_create(const char *name, size_t size);

struct function *mfi_function_named(mfut_rpc *rpc, const char *name, size_t size);

/* The function that a frame is for, or NULL. */
HOT_INLINE struct function *function_of_frame(mfut_rpc *rpc, const struct frame *frame)
{
    size_t index = (size_t)frame->function - FIRST_FUNCTION;
    if (likely(index < rpc->functions.count))
        return rpc->functions.by_id[index];
    return frame->parts & PART_NAME ? mfi_function_named(rpc, frame->name, frame->name_size) : NULL;
}

/* Only when nothing that came in is left. */
void mfi_functions_close(mfut_rpc *rpc);

#endif
