#include "rpc/serve.h"

#include "diagnostics/debug_info.h"
#include "future/closing.h"
#include "future/result.h"
#include "progress/blocked.h"
#include "rpc/answer.h"
#include "rpc/call.h"

/* A name costs more than a small call, so only traces and answers that take a while get one. */
static void name_result(const struct incoming *incoming, mfut_future *result)
{
    mfi_suggest_name(result, "%s for rank %d", incoming->function->name, incoming->call.source);
}

HOT_INLINE int call_handler(const struct incoming *incoming, mfut_future *result)
{
    if (unlikely(incoming->call.rpc->is_traced))
        name_result(incoming, result);
    mfi_handlers_running++;
    int code =
        NO_UNWIND_VALUE("the handler of a call",
                        incoming->function->fn(&incoming->call, result, incoming->function->arg));
    mfi_handlers_running--;
    return code;
}

/* This thread may not be one that can call MPI, so the credit leaves with the next poll. */
static int run_on_pool(mfut_future *result, void *arg)
{
    struct incoming *incoming = arg;
    mfut_rpc *rpc = incoming->call.rpc;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    if (incoming->function->executor->waiting.first)
        incoming->function->executor->overtaken += incoming->credit;
    incoming_give_room_back(rpc, incoming);
    bool has_news = rpc->channel.dirty.first || rpc->admission.waiting.first;
    rpc_unlock(rpc, &deferral);
    if (has_news)
        eventcount_notify(&mfi_progress_events);
    return call_handler(incoming, result);
}

/* A name costs too much for each call, so for the watchdog a handler's producer has these. */
struct watched_handler {
    struct producer producer;
    int caller;
    char function[SHORT_NAME];
};
FITS_IN_CELL(struct watched_handler);

static void describe_handler(const struct producer *producer, struct description *description)
{
    const struct watched_handler *handler = (const struct watched_handler *)producer;
    if (!load_relaxed(&producer->future->observer_index)) /* or else its name says as much */
        (void)snprintf(description->detail, sizeof description->detail, " of \"%s\" for rank %d",
                       handler->function, handler->caller);
}

static NOINLINE mfut_future *future_of_watched_handler(const struct incoming *incoming)
{
    static const struct producer_type type = {
        .kind = "handler", .describe = describe_handler, .dispose = mfi_producer_free};
    struct watched_handler *handler = producer_create(&type, FLAG_WATCHER_SPARE);
    if (!handler)
        return NULL;
    handler->caller = incoming->call.source;
    *stpncpy(handler->function, incoming->function->name, SHORT_NAME - 1) = '\0';
    return handler->producer.future;
}

/* Runs the handler here and now, as the function of a new future. */
HOT_INLINE int run_as_callback(struct incoming *incoming)
{
    static const struct producer_type type = {.kind = "handler", .dispose = mfi_producer_free};
    int code = check_running("a handler");
    mfut_future *result = code            ? NULL
                          : is_watching() ? future_of_watched_handler(incoming)
                                          : future_of_type(&type);
    if (unlikely(!result))
        return code ? code : fail_nomem("a handler");
    struct dispatch_frame frame;
    frame_enter(&frame);
    future_publish(result, &incoming->result);
    unsigned errors = result_open(result);
    int64_t start = trace_time();
    code = call_handler(incoming, result);
    trace_run("handler", result, NULL, start);
    result_finish(result, code, NULL, errors);
    frame_leave(&frame);
    return 0;
}

HOT_INLINE void start_handler(struct incoming *incoming)
{
    mfut_pool *pool = incoming->function->executor->pool;
    bool is_closing = unlikely(current_phase() != PHASE_RUNNING);
    unsigned outer_generation = is_closing ? mfi_swap_generation(incoming->generation) : 0;
    int code = pool ? mfut_submit(pool, run_on_pool, incoming, &incoming->result)
                    : run_as_callback(incoming);
    if (is_closing)
        mfi_swap_generation(outer_generation);
    if (unlikely(code))
        incoming_refuse(incoming, code,
                        code == MFUT_ERR_STATE ? "the callee is finalizing mfut"
                                               : "out of memory for the handler's result");
}

/* Without the lock. Gives true if the caller is to answer it now. */
HOT_INLINE bool begin(struct incoming *incoming)
{
    if (likely(!incoming->code && incoming->function))
        start_handler(incoming);
    if (unlikely(incoming->code) || likely(future_has_ended(incoming->result)))
        return answer_prepare(incoming);
    if (incoming->function)
        name_result(incoming, incoming->result);
    mfi_answer_later(incoming);
    return false;
}

static void deliver_reply(mfut_rpc *rpc, struct incoming *incoming)
{
    if (incoming->number != NO_CALL && incoming->code) {
        mfi_call_fail(rpc, incoming->number, incoming->code, incoming->complaint,
                      strlen(incoming->complaint));
    } else if (incoming->number != NO_CALL) {
        mfi_call_deliver(rpc, incoming->number, incoming->payload);
        incoming->payload = NULL;
    }
    mfi_incoming_free(incoming);
}

/* Each answer leaves before the next handler begins, since that may be slow. For the same reason,
 * handlers give way to the rest of progress once the coarse clock has moved. A callback may wait
 * for a call that has come, so none is taken from its list while callbacks are due. */
void mfi_serve(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    struct incoming_lists *lists = &rpc->incoming;
    bool is_one = lists->count == 1;
    int64_t began = is_one ? 0 : coarse_now();
    for (bool has_time = true; rpc_state(rpc) != ENDPOINT_CLOSED;) {
        outbox_flush_news(&rpc->channel);
        struct list *list = lists->prompt.first ? &lists->prompt : &lists->handlers;
        if (!list->first || (list == &lists->handlers && !has_time))
            return;
        struct incoming *incoming = container_of(list->first, struct incoming, node);
        if (unlikely(incoming->kind == FRAME_REPLY)) {
            list_remove(list, &incoming->node);
            deliver_reply(rpc, incoming);
            continue;
        }
        if (unlikely(frame_has_work(deferral))) {
            rpc_run_callbacks(rpc, deferral);
            continue;
        }
        if (list == &lists->handlers && !has_time_for_more())
            return;
        list_remove(list, &incoming->node);
        if (likely(list == &lists->handlers))
            incoming_give_room_back(rpc, incoming);
        rpc_unlock(rpc, deferral);
        bool answers = begin(incoming);
        rpc_lock(rpc, deferral);
        if (likely(answers))
            mfi_answer(incoming);
        has_time = lists->handlers.first && (is_one || coarse_now() == began);
        is_one = false;
    }
}

static void fail_for_closing(struct embedded_callback *callback)
{
    struct incoming *incoming = container_of(callback, struct incoming, callback);
    mfut_rpc *rpc = incoming->call.rpc;
    struct dispatch_frame deferral;
    if (!incoming->code)
        incoming_refuse(incoming, MFUT_ERR_STATE, "the rpc was closed");
    mfi_answer_prepare(incoming);
    rpc_lock(rpc, &deferral);
    mfi_incoming_free(incoming);
    rpc_unlock(rpc, &deferral);
}

void mfi_serve_close(mfut_rpc *rpc)
{
    struct incoming_lists *lists = &rpc->incoming;
    for (struct node *node;
         (node = list_pop(lists->prompt.first ? &lists->prompt : &lists->handlers));) {
        struct incoming *incoming = container_of(node, struct incoming, node);
        incoming->callback.run = fail_for_closing;
        mfi_callback_schedule(&incoming->callback);
    }
    mfi_answer_retry(rpc);
}
