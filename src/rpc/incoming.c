#include "rpc/incoming.h"

enum { MOST_SPARE = 512 };

static void free_later(struct embedded_callback *callback)
{
    struct incoming *incoming = container_of(callback, struct incoming, callback);
    mfut_rpc *rpc = incoming->call.rpc;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    mfi_incoming_free(incoming);
    rpc_unlock(rpc, &deferral);
}

HOT_INLINE void release_result(mfut_future *result, bool is_fetched)
{
    if (unlikely(is_fetched) && result)
        mfi_future_unref(result);
    else
        mfut_release(result);
}

static NOINLINE void release_parts(mfut_rpc *rpc, struct incoming *incoming)
{
    incoming_give_room_back(rpc, incoming);
    mfi_payload_release_references(incoming->payload);
    if (!incoming->result_has_arguments)
        free(incoming->payload);
    if (incoming->owns_function)
        free(incoming->function);
    mfut_release(incoming->bytes);
    mfut_release(incoming->value);
}

/* A result's references are released by its destructor, after the lock. The incoming call outlasts
 * that, or shutdown could find the rank quiet and count them as still held. */
void mfi_incoming_free(struct incoming *incoming)
{
    mfut_rpc *rpc = incoming->call.rpc;
    mfut_future *result = incoming->result;
    bool is_fetched = incoming->kind == FRAME_FETCH || incoming->kind == FRAME_READY;
    if (unlikely(incoming->result_has_references)) {
        release_result(result, is_fetched);
        incoming->result = NULL;
        incoming->result_has_references = false;
        incoming->callback.run = free_later;
        mfi_callback_schedule(&incoming->callback);
        return;
    }
    if (unlikely(incoming->credit | (uintptr_t)incoming->ticket | (uintptr_t)incoming->payload |
                 (uintptr_t)incoming->value | (uintptr_t)incoming->bytes | incoming->owns_function))
        release_parts(rpc, incoming);
    bool closed = rpc_state(rpc) == ENDPOINT_CLOSED;
    if (--rpc->incoming.count == 0 && unlikely(closed))
        mfi_functions_close(rpc);
    if (unlikely(incoming->result_has_arguments) && !incoming->payload) {
        /* the result's value frees it */
    } else if (unlikely(closed || rpc->incoming.spare_count == MOST_SPARE)) {
        free(incoming);
    } else {
        incoming->node.next = rpc->incoming.spare;
        rpc->incoming.spare = &incoming->node;
        rpc->incoming.spare_count++;
    }
    release_result(result, is_fetched);
}

void mfi_incoming_abandon_payload(struct incoming *incoming)
{
    mfi_payload_release_references(incoming->payload);
    incoming->payload = NULL;
    incoming->result_has_arguments = false;
}

void mfi_incoming_close(mfut_rpc *rpc)
{
    for (struct node *node; (node = rpc->incoming.spare);
         free(container_of(node, struct incoming, node)))
        rpc->incoming.spare = node->next;
    rpc->incoming.spare_count = 0;
    if (rpc->incoming.count == 0)
        mfi_functions_close(rpc);
}
