#include "rpc/answer.h"

#include "compose/pending_work.h"

#include <stdio.h>

/* The message with where it arose, or NULL if there is no memory. */
static char *locate(const struct incoming *incoming, const char *message)
{
    enum { LONGEST = WIRE_MAX_TEXT - 1024 };
    int rank = incoming->call.rpc->roster.rank;
    bool is_call = incoming->kind == FRAME_CALL || incoming->kind == FRAME_REMOTE;
    char *text = NULL;
    int size = incoming->function ? asprintf(&text, "%.*s (function \"%s\" on rank %d)", LONGEST,
                                             message, incoming->function->name, rank)
                                  : asprintf(&text, "%.*s (%s on rank %d)", LONGEST, message,
                                             is_call ? "a call" : "a value", rank);
    return size < 0 ? NULL : text;
}

static NOINLINE bool queue_failure(struct incoming *incoming, int code)
{
    char *text = locate(incoming, incoming->code ? incoming->complaint : mfut_last_error());
    const char *sent = text ? text : mfut_strerror(code);
    struct frame frame = {.kind = FRAME_FAILURE,
                          .parts = PART_EXTRA,
                          .number = incoming->number,
                          .extra = (uint32_t)code,
                          .data = sent,
                          .size = strlen(sent)};
    bool queued = mfi_channel_queue(&incoming->call.rpc->channel, incoming->peer, &frame, NULL);
    free(text);
    return queued;
}

/* The incoming call has kept its result for the bulk transfer. */
static void free_after_transfer(struct channel *channel, const struct outgoing *reply)
{
    (void)channel;
    struct incoming *incoming = reply->sender.pointer;
    if (reply->bulk.transfer.abandoned) { /* MPI may yet read them */
        incoming->result = incoming->bytes = NULL;
        mfi_incoming_abandon_payload(incoming);
    }
    mfi_incoming_free(incoming);
}

HOT_INLINE int read_result(const struct incoming *incoming, mfut_rpc_message *message)
{
    if (unlikely(incoming->code))
        return incoming->code;
    const mfut_future *result = unlikely(incoming->bytes) ? incoming->bytes : incoming->result;
    if (unlikely(incoming->kind == FRAME_READY))
        return outcome_report(&result->outcome);
    if (unlikely(result->outcome.form != FORM_INLINE || result->outcome.code))
        return mfut_rpc_result(result, message);
    message->data = result->outcome.bytes;
    message->size = result->outcome.size;
    return 0;
}

/* Consumes the incoming call, unless it gives false for lack of memory. */
HOT_INLINE bool try_to_answer(mfut_rpc *rpc, struct incoming *incoming)
{
    struct channel *channel = &rpc->channel;
    struct peer *peer = incoming->peer;
    mfut_rpc_message result = {0};
    int code = read_result(incoming, &result);
    if (!code)
        code = rpc_check_message("the result", rpc, peer, &result);
    incoming->result_has_references = result.rref_count > 0;

    struct frame frame;
    frame.kind = FRAME_REPLY;
    frame.parts = frame.function = 0;
    frame.number = incoming->number;
    frame_set_body(&frame, result.data, result.size, result.rref_count);
    if (unlikely(code)) {
        if (!queue_failure(incoming, code))
            return false;
    } else if (unlikely(frame.parts & PART_BULK)) {
        struct sender sender = {free_after_transfer, .pointer = incoming, .lends = true};
        return mfi_outbox_add(channel, peer, NULL, &frame, result.rrefs, &sender) != NULL;
    } else if (channel_send_in_place(channel, peer, &frame, result.rrefs) ||
               mfi_channel_queue(channel, peer, &frame, result.rrefs)) {
        channel->bytes_sent += frame.size;
    } else {
        return false;
    }
    mfi_incoming_free(incoming);
    return true;
}

static NOINLINE void answer_or_keep(mfut_rpc *rpc, struct incoming *incoming)
{
    if (unlikely(incoming->kind == FRAME_REMOTE || rpc_state(rpc) == ENDPOINT_CLOSED))
        mfi_incoming_free(incoming);
    else if (unlikely(!try_to_answer(rpc, incoming)))
        list_append(&rpc->incoming.unanswered, &incoming->node);
}

void mfi_answer(struct incoming *incoming)
{
    mfut_rpc *rpc = incoming->call.rpc;
    rpc->stats.calls_served++;
    rpc->fences.remotes_served += incoming->kind == FRAME_REMOTE;
    answer_or_keep(rpc, incoming);
}

void mfi_answer_retry(mfut_rpc *rpc)
{
    struct list unanswered = rpc->incoming.unanswered;
    rpc->incoming.unanswered = (struct list){0};
    for (struct node *node; (node = list_pop(&unanswered));)
        answer_or_keep(rpc, container_of(node, struct incoming, node));
}

/* If the application has set the promise itself, that stands. */
static void set_value(struct incoming *incoming)
{
    int code = incoming->code ? incoming->code : outcome_report(&incoming->result->outcome);
    if (!code)
        code = mfut_set_from(incoming->value, incoming->result);
    if (!code)
        return;
    char *text = locate(incoming, incoming->code ? incoming->complaint : mfut_last_error());
    (void)mfut_set_error(incoming->value, code, "%s", text ? text : mfut_strerror(code));
    free(text);
}

static bool points_into(const void *pointer, const mfut_rpc_message *message)
{
    return (uintptr_t)pointer - (uintptr_t)message->data < message->size;
}

/* A value that is made of the arguments' own bytes takes over their memory. */
static void give_arguments_to_result(struct incoming *incoming)
{
    struct shared_value *value = outcome_shared(&incoming->result->outcome);
    const mfut_rpc_message *args = incoming->call.args;
    if (!value || !(points_into(value->data, args) || points_into(value->owned, args)))
        return;
    value->lent_from = incoming->payload ? (void *)incoming->payload : incoming;
    incoming->result_has_arguments = true;
}

static void await(struct incoming *incoming, mfut_future *f);

/* A value on a device is answered by a future of its bytes. True if that now has to be awaited. */
static bool awaits_bytes(struct incoming *incoming)
{
    if (incoming->bytes || incoming->kind == FRAME_REMOTE || incoming->kind == FRAME_READY)
        return false;
    int code = mfi_pending_work_fetch_bytes(incoming->result, &incoming->bytes);
    incoming_refuse(incoming, code,
                    code == MFUT_ERR_TYPE ? "only a value of exactly one tensor can be sent"
                                          : "the value could not be read from its device");
    if (!incoming->bytes)
        return false;
    await(incoming, incoming->bytes);
    return true;
}

bool mfi_answer_prepare(struct incoming *incoming)
{
    if (!incoming->code)
        give_arguments_to_result(incoming);
    if (!incoming->code && awaits_bytes(incoming))
        return false;
    if (incoming->value)
        set_value(incoming);
    return true;
}

static void answer_now(struct embedded_callback *callback)
{
    struct incoming *incoming = container_of(callback, struct incoming, callback);
    mfut_rpc *rpc = incoming->call.rpc;
    if (!answer_prepare(incoming))
        return;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    mfi_answer(incoming);
    if (rpc_state(rpc) != ENDPOINT_CLOSED)
        outbox_flush_news(&rpc->channel);
    rpc_unlock(rpc, &deferral);
}

/* Once the result's callbacks are over, the incoming call's handle of it is the last, unless the
 * application keeps one. */
static void answer_after_callbacks(struct embedded_callback *callback)
{
    callback->run = answer_now;
    mfi_callback_schedule(callback);
}

static void await(struct incoming *incoming, mfut_future *f)
{
    incoming->callback.run = answer_after_callbacks;
    mfi_callback_attach(f, &incoming->callback);
}

void mfi_answer_later(struct incoming *incoming)
{
    await(incoming, incoming->result);
}
