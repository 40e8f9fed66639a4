#include "rpc/receive.h"

#include "rpc/call.h"
#include "rpc/fence.h"
#include "rpc/incoming.h"
#include "rpc/rref.h"

static void end_transfer(struct channel *channel, struct bulk *bulk)
{
    struct incoming *incoming = container_of(bulk, struct incoming, bulk);
    (void)channel;
    if (bulk->transfer.failed && !incoming->code)
        incoming_refuse(incoming, MFUT_ERR_MPI, "the transfer of a message failed");
    if (bulk->transfer.abandoned)
        mfi_incoming_abandon_payload(incoming);
    incoming_advance(incoming);
}

static bool start_transfer(mfut_rpc *rpc, struct incoming *incoming)
{
    struct network *network = rpc->channel.network;
    return network->type->start_transfer(network, &incoming->bulk.transfer);
}

/* The references of a message that is refused are still taken in and let go, since their sender is
 * holding its own until then. So such a message has a payload with no bytes, as has one that
 * `waits` for room. */
static bool make_payload(struct incoming *incoming, const struct frame *frame, bool waits)
{
    if (frame->size > incoming->call.rpc->roster.limits.max_message)
        incoming_refuse(incoming, MFUT_ERR_LIMIT, "a message is over its receiver's max_message");
    if (!incoming->code && !waits) {
        incoming->payload = mfi_payload_create(frame->size, frame->fork_count);
        if (!incoming->payload && frame->parts & PART_BULK)
            incoming_refuse(incoming, MFUT_ERR_NOMEM, "out of memory for a message that arrived");
    }
    if (incoming->code || waits)
        incoming->payload = mfi_payload_create(0, frame->fork_count);
    if (!incoming->payload)
        return false;
    incoming->payload->message.rref_count = 0; /* until they have been imported */
    incoming->call.args = &incoming->payload->message;
    return true;
}

HOT_INLINE bool has_small_body(const mfut_rpc *rpc, const struct frame *frame)
{
    return frame->size <= SMALL_ARGUMENTS && frame->fork_count == 0 &&
           frame->size <= rpc->roster.limits.max_message;
}

/* Frames are padded, so whole blocks can be copied. */
HOT_INLINE void take_small_body(struct incoming *incoming, const struct frame *frame)
{
    if (likely(!frame->parts && frame->size && frame->size <= WIRE_ALIGNMENT))
        memcpy(incoming->small, frame->data, WIRE_ALIGNMENT);
    else
        memcpy(incoming->small, frame->data, frame->size);
    incoming->small_message.size = frame->size;
}

/* The last step that can fail. The transfer of a call that `waits` for room is only prepared. */
static bool take_body(struct incoming *incoming, const struct frame *frame, bool waits)
{
    mfut_rpc *rpc = incoming->call.rpc;
    if (frame->kind != FRAME_REPLY && has_small_body(rpc, frame)) {
        take_small_body(incoming, frame);
        return true;
    }
    if (!make_payload(incoming, frame, waits))
        return false;
    void *data = incoming->code || waits ? NULL : incoming->payload->data;
    if (!(frame->parts & PART_BULK)) {
        if (data)
            memcpy(data, frame->data, frame->size);
        return true;
    }
    incoming->bulk = (struct bulk){
        {.data = data, .size = frame->size, .rank = incoming->call.source, .tag = frame->tag},
        end_transfer};
    incoming->missing++;
    return waits || start_transfer(rpc, incoming);
}

static void import_forks(struct incoming *incoming, const struct frame *frame)
{
    struct payload *payload = incoming->payload;
    const unsigned char *forks = frame->forks;
    for (size_t i = 0; i < frame->fork_count; i++) {
        mfut_rref *rref =
            mfi_protocol_import(&incoming->call.rpc->protocol, (uint32_t)incoming->call.source,
                                mfi_wire_next_fork(&forks));
        payload->rrefs[payload->message.rref_count++] = rref;
        if (!atomic_load(&rref->confirmed)) {
            rref->waiter = incoming;
            incoming->missing++;
        }
    }
}

/* What a remote call makes, or a fetch asks for, with a reference; or NULL if there is no memory.
 * Its record stays, empty, for the next try. */
static mfut_rref *find_value(struct incoming *incoming, const struct frame *frame)
{
    struct id made = {frame->number, (uint32_t)incoming->call.source};
    mfut_rref *rref = mfi_protocol_find(&incoming->call.rpc->protocol,
                                        frame->kind == FRAME_REMOTE ? made : frame->value);
    if (mfi_rref_content(rref))
        return rref;
    mfi_protocol_release(rref);
    return NULL;
}

static void attach_value(struct incoming *incoming, mfut_rref *rref)
{
    if (incoming->kind != FRAME_REMOTE) {
        incoming->result = rref->content;
        future_ref(incoming->result);
    } else if (mfi_protocol_create(rref)) {
        incoming->value = mfut_retain(rref->content);
    } else {
        incoming->call.rpc->channel.malformed++;
        incoming_refuse(incoming, MFUT_ERR_ARG, "the value had been made before");
    }
}

/* With no memory to tell it, the caller goes on sending the name. */
static void tell_id(mfut_rpc *rpc, struct peer *peer, const struct function *function)
{
    struct frame frame = {FRAME_FUNCTION_ID, PART_NAME, function->id, .name = function->name,
                          .name_size = function->name_size};
    if (function->id != FUNCTION_UNKNOWN && function->id != peer->last_told &&
        mfi_channel_queue(&rpc->channel, peer, &frame, NULL))
        peer->last_told = function->id;
}

/* Finds the function that a frame names, or makes up one that says so. False with no memory. */
static bool find_function(struct incoming *incoming, const struct frame *frame)
{
    incoming->function = function_of_frame(incoming->call.rpc, frame);
    if (incoming->function && frame->parts & PART_NAME)
        tell_id(incoming->call.rpc, incoming->peer, incoming->function);
    if (incoming->function)
        return true;
    incoming->function = mfi_function_create(frame->name, frame->name_size);
    incoming->owns_function = true;
    incoming_refuse(incoming, MFUT_ERR_NOT_FOUND, "no such function is registered");
    return incoming->function != NULL;
}

static void take_room(struct incoming *incoming, const struct frame *frame, struct ticket *ticket)
{
    mfut_rpc *rpc = incoming->call.rpc;
    incoming->ticket = ticket;
    if (ticket)
        mfi_admission_redeem(&rpc->admission, ticket, frame->parts & PART_BULK ? incoming : NULL);
    else if (frame->parts & PART_EXTRA)
        rpc->channel.malformed++;
    else if (frame->kind != FRAME_REPLY)
        incoming->credit = cost_of_call(frame);
}

/* For a call, a fetch or a reply. */
static NOINLINE bool take_message(mfut_rpc *rpc, struct peer *peer, const struct frame *frame,
                                  bool sound)
{
    bool is_fetch = frame->kind == FRAME_FETCH || frame->kind == FRAME_READY;
    bool has_value = frame->kind == FRAME_REMOTE || (sound && is_fetch);
    size_t events = (sound ? frame->fork_count : 0) + (has_value ? 2 : 0);
    if (events && !mfi_protocol_reserve(&rpc->protocol, events))
        return false;
    struct incoming *incoming = incoming_create(rpc, peer, frame);
    if (!incoming)
        return false;
    if (!sound)
        incoming_refuse(incoming, MFUT_ERR_ARG, "a malformed message arrived");

    struct ticket *ticket =
        sound && frame->parts & PART_EXTRA
            ? mfi_admission_find(&rpc->admission, peer->route.rank, frame->extra)
            : NULL;
    mfut_rref *value = has_value ? find_value(incoming, frame) : NULL;
    bool has_body = sound && !is_fetch;
    bool waits = ticket && ticket->state == TICKET_LAPSED && frame->parts & PART_BULK;
    bool ready = (value || !has_value) &&
                 (!has_body || frame->kind == FRAME_REPLY || find_function(incoming, frame)) &&
                 (!has_body || take_body(incoming, frame, waits));
    if (ready && value)
        attach_value(incoming, value);
    if (value)
        mfi_protocol_release(value);
    if (!ready) {
        mfi_incoming_free(incoming);
        return false;
    }
    if (frame->kind == FRAME_REMOTE && peer->route.rank == rpc->roster.rank &&
        rpc->calls.remotes_to_self)
        rpc->calls.remotes_to_self--;
    if (sound)
        take_room(incoming, frame, ticket);
    if (is_fetch) /* it has no handler to wait for, and its value may need a later call */
        incoming_give_room_back(rpc, incoming);
    if (has_body) {
        rpc->stats.bytes_received += waits ? 0 : frame->size;
        import_forks(incoming, frame);
    }
    incoming_advance(incoming);
    return true;
}

/* An answer to no call. Its sender waits for its transfer to be taken, with later ones behind it.
 * Its references are left alone: if they had come before, deleting them could free a value early.
 */
static bool discard_answer(mfut_rpc *rpc, struct peer *peer, struct frame frame)
{
    frame.number = NO_CALL;
    frame.fork_count = 0;
    if (frame.parts & PART_BULK && !take_message(rpc, peer, &frame, true))
        return false;
    rpc->channel.malformed++;
    return true;
}

static bool take_answer(mfut_rpc *rpc, struct peer *peer, const struct frame *frame, bool sound)
{
    static const char malformed[] = "a malformed reply arrived";
    if (!call_expects(rpc, frame->number, peer))
        return !sound || discard_answer(rpc, peer, *frame);
    if (!sound)
        mfi_call_fail(rpc, frame->number, MFUT_ERR_ARG, malformed, sizeof malformed - 1);
    else if (frame->kind == FRAME_FAILURE)
        mfi_call_fail(rpc, frame->number, (int)(uint32_t)frame->extra, frame->data, frame->size);
    else if (take_message(rpc, peer, frame, true))
        mfi_call_note_answer(rpc, frame->number);
    else
        return false;
    return true;
}

static bool take_control(mfut_rpc *rpc, struct peer *peer, const struct frame *frame)
{
    struct control control = {(enum control_kind)frame->extra, frame->fork, frame->value};
    if (!mfi_protocol_reserve(&rpc->protocol, 1))
        return false;
    if (!mfi_protocol_hear(&rpc->protocol, &peer->sequence, (uint32_t)peer->route.rank,
                           frame->number, &control))
        rpc->channel.malformed++;
    return true;
}

/* A call of a function that is not registered is answered at once, as a fetch is. */
static bool take_ask(mfut_rpc *rpc, struct peer *peer, const struct frame *frame)
{
    const struct function *function = function_of_frame(rpc, frame);
    return mfi_admission_ask(&rpc->admission, peer,
                             function ? function->executor : &rpc->functions.callbacks, frame);
}

static void take_decline(mfut_rpc *rpc, const struct peer *peer, const struct frame *frame)
{
    struct ticket *ticket = mfi_admission_find(&rpc->admission, peer->route.rank, frame->number);
    if (ticket)
        mfi_admission_release(&rpc->admission, ticket);
    else
        rpc->channel.malformed++;
}

/* The caller has given up on a call that may be waiting for room. Its bytes are thrown away. */
static bool take_withdrawal(mfut_rpc *rpc, const struct peer *peer, const struct frame *frame)
{
    struct incoming *incoming =
        mfi_admission_waiting_call(&rpc->admission, peer->route.rank, frame->number);
    if (!incoming)
        return true;
    rpc->stats.calls_dropped += !incoming->code;
    incoming_refuse(incoming, MFUT_ERR_CANCELLED, "the call was withdrawn");
    if (!start_transfer(rpc, incoming))
        return false;
    incoming_give_room_back(rpc, incoming);
    return true;
}

/* Whether it has the id of a function or a value that this rank has yet to give out. A record made
 * for such a value would be taken for the one that gets its number later. */
static bool names_unborn(mfut_rpc *rpc, const struct frame *frame)
{
    if ((frame->kind == FRAME_CALL || frame->kind == FRAME_REMOTE) && !(frame->parts & PART_NAME) &&
        !function_of_frame(rpc, frame))
        return true;
    if (frame->parts & PART_IDS)
        return protocol_id_is_unborn(&rpc->protocol, frame->value);
    const unsigned char *forks = frame->fork_count ? frame->forks : NULL;
    for (size_t i = 0; i < frame->fork_count; i++)
        if (protocol_id_is_unborn(&rpc->protocol, mfi_wire_next_fork(&forks).value))
            return true;
    return false;
}

static bool take_by_kind(mfut_rpc *rpc, struct peer *peer, const struct frame *frame, bool sound)
{
    if (frame->kind <= FRAME_READY)
        return take_message(rpc, peer, frame, sound);
    if (frame->kind == FRAME_REPLY || frame->kind == FRAME_FAILURE)
        return take_answer(rpc, peer, frame, sound);
    if (sound && frame->kind == FRAME_CONTROL)
        return take_control(rpc, peer, frame);
    if (sound && frame->kind == FRAME_ASK)
        return take_ask(rpc, peer, frame);
    if (sound && frame->kind == FRAME_WITHDRAW)
        return take_withdrawal(rpc, peer, frame);
    if (sound && frame->kind == FRAME_POSTS)
        return mfi_mailboxes_receive(rpc, peer, frame);
    if (sound && frame->kind == FRAME_DECLINE)
        take_decline(rpc, peer, frame);
    else if (sound && frame->kind == FRAME_POST_CREDIT)
        mfi_posting_take_credit(rpc, peer, frame->number);
    else if (sound && (frame->kind == FRAME_IN_FENCE || frame->kind == FRAME_FENCE_LACKS))
        mfi_fence_hear(rpc, peer, frame);
    return true;
}

static NOINLINE bool take_any_frame(mfut_rpc *rpc, struct peer *peer, const struct frame *frame,
                                    bool sound)
{
    bool is_nonsense = sound && names_unborn(rpc, frame);
    bool taken = take_by_kind(rpc, peer, frame, sound && !is_nonsense);
    rpc->channel.malformed += taken && is_nonsense;
    return taken;
}

/* Short replies and calls, with nothing but their bytes, take a short way. */
bool mfi_receive_frame(struct channel *channel, struct peer *peer, const struct frame *frame,
                       bool sound)
{
    mfut_rpc *rpc = rpc_of_channel(channel);
    if (unlikely(!sound || frame->parts || frame->size > rpc->roster.limits.max_message))
        return take_any_frame(rpc, peer, frame, sound);
    if (frame->kind == FRAME_REPLY && call_expects(rpc, frame->number, peer)) {
        rpc->stats.bytes_received += frame->size;
        mfi_call_succeed(rpc, frame->number, frame->data, frame->size);
        return true;
    }
    struct function *function = frame->kind == FRAME_CALL && has_small_body(rpc, frame)
                                    ? function_of_frame(rpc, frame)
                                    : NULL;
    if (!function)
        return take_any_frame(rpc, peer, frame, true);
    struct incoming *incoming = incoming_create(rpc, peer, frame);
    if (unlikely(!incoming))
        return false;
    incoming->function = function;
    incoming->credit = cost_of_call(frame);
    rpc->stats.bytes_received += frame->size;
    take_small_body(incoming, frame);
    incoming_advance(incoming);
    return true;
}

/* For a bulk call that has waited, and now has room. False if it is to be tried again. */
static bool start_late_transfer(mfut_rpc *rpc, struct incoming *incoming)
{
    struct transfer *transfer = &incoming->bulk.transfer;
    size_t rref_count = incoming->payload->message.rref_count;
    struct payload *payload =
        incoming->code ? NULL : mfi_payload_create(transfer->size, rref_count);
    if (!payload && !incoming->code)
        incoming_refuse(incoming, MFUT_ERR_NOMEM, "out of memory for a message that arrived");
    transfer->data = payload ? payload->data : NULL;
    if (!start_transfer(rpc, incoming)) {
        transfer->data = NULL;
        free(payload);
        return false;
    }
    if (payload) {
        rpc->stats.bytes_received += transfer->size;
        memcpy(payload->rrefs, incoming->payload->rrefs, rref_count * sizeof(mfut_rref *));
        free(incoming->payload);
        incoming->payload = payload;
        incoming->call.args = &payload->message;
    }
    return true;
}

bool mfi_receive_admit(mfut_rpc *rpc)
{
    bool any = false;
    for (struct ticket *ticket; (ticket = mfi_admission_next(&rpc->admission)); any = true) {
        struct frame grant = {FRAME_GRANT, .number = ticket->keyed.id.number};
        if (ticket->call ? !start_late_transfer(rpc, ticket->call)
                         : !mfi_channel_queue(&rpc->channel, ticket->peer, &grant, NULL))
            break;
        mfi_admission_grant(&rpc->admission, ticket);
    }
    return any;
}

void mfi_receive_close(mfut_rpc *rpc)
{
    const struct list *waiting = &rpc->admission.waiting;
    for (struct node *node = waiting->first; node; node = list_next(waiting, node)) {
        struct incoming *incoming = container_of(node, struct ticket, node)->call;
        if (!incoming)
            continue;
        incoming->bulk.transfer.failed = true;
        end_transfer(&rpc->channel, &incoming->bulk);
    }
}
