/* From frames to arrivals. A frame is either handled whole, or left for later with nothing done. */
#include "rpc/arrival.h"

#include "rpc/outbox.h"

enum { SPARE_ARRIVALS = 512 };

#define NO_CALL UINT64_MAX /* the number of a reply that is only being thrown away */

static struct arrival *new_arrival(mfut_rpc *rpc, int source, const struct frame *frame)
{
    struct arrival *arrival = rpc->spare_arrivals;
    if (arrival) {
        rpc->spare_arrivals = STAILQ_NEXT(arrival, link);
        rpc->spare_arrival_count--;
    } else if (!(arrival = malloc(sizeof *arrival))) {
        return NULL;
    }
    arrival->small_message = (mfut_rpc_message){.data = arrival->small};
    arrival->call = (mfut_rpc_call){rpc, &arrival->small_message, source};
    arrival->kind = frame->kind;
    arrival->generation = rpc->draining.generation;
    arrival->number = frame->number;
    arrival->missing = 1; /* until the frame has been handled */
    arrival->code = 0;
    arrival->parcel = NULL;
    arrival->function = NULL;
    arrival->owns_function = arrival->result_has_references = false;
    arrival->value = arrival->result = arrival->bytes = NULL;
    rpc->arrivals++;
    return arrival;
}

static void free_later(struct embedded_callback *hook)
{
    struct arrival *arrival = container_of(hook, struct arrival, hook);
    mfut_rpc *rpc = arrival->call.rpc;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    mfi_arrival_free(arrival);
    rpc_unlock(rpc, &deferral);
}

/* A result's references are released by its destructor, after the lock. The arrival outlasts that,
 * or shutdown could find the rank quiet and count them as still held. */
void mfi_arrival_free(struct arrival *arrival)
{
    mfut_rpc *rpc = arrival->call.rpc;
    if (arrival->result && arrival->kind == FRAME_FETCH)
        mfi_future_unref(arrival->result);
    else
        mfut_release(arrival->result);
    arrival->result = NULL;
    if (arrival->result_has_references) {
        arrival->result_has_references = false;
        arrival->hook.run = free_later;
        mfi_callback_schedule(&arrival->hook);
        return;
    }
    if (arrival->parcel)
        mfi_parcel_free_locked(arrival->parcel);
    if (arrival->owns_function)
        free(arrival->function);
    if (arrival->bytes)
        mfut_release(arrival->bytes);
    if (arrival->value)
        mfut_release(arrival->value);
    bool closed = rpc_state(rpc) == ENDPOINT_CLOSED;
    if (--rpc->arrivals == 0 && closed)
        mfi_serve_free_functions(rpc);
    if (closed || rpc->spare_arrival_count == SPARE_ARRIVALS) {
        free(arrival);
        return;
    }
    STAILQ_NEXT(arrival, link) = rpc->spare_arrivals;
    rpc->spare_arrivals = arrival;
    rpc->spare_arrival_count++;
}

void mfi_arrival_abandon_parcel(struct arrival *arrival)
{
    for (size_t i = 0; arrival->parcel && i < arrival->parcel->message.rref_count; i++)
        mfi_protocol_release(arrival->parcel->rrefs[i]);
    arrival->parcel = NULL;
}

void mfi_rpc_free_spare_arrivals(mfut_rpc *rpc)
{
    for (struct arrival *arrival; (arrival = rpc->spare_arrivals); free(arrival))
        rpc->spare_arrivals = STAILQ_NEXT(arrival, link);
    rpc->spare_arrival_count = 0;
}

static void deliver_reply(struct embedded_callback *hook)
{
    struct arrival *arrival = container_of(hook, struct arrival, hook);
    mfut_rpc *rpc = arrival->call.rpc;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    bool wanted = rpc_state(rpc) != ENDPOINT_CLOSED && arrival->number != NO_CALL;
    if (wanted && arrival->code) {
        mfi_call_fail(rpc, arrival->number, arrival->code, arrival->complaint,
                      strlen(arrival->complaint));
    } else if (wanted) {
        mfi_call_deliver(rpc, arrival->number, arrival->parcel);
        arrival->parcel = NULL;
    }
    mfi_arrival_free(arrival);
    rpc_unlock(rpc, &deferral);
}

/* The protocol may be the caller, and may not be re-entered, so what follows is a hook. */
void mfi_arrival_advance(struct arrival *arrival)
{
    if (--arrival->missing > 0)
        return;
    if (arrival->kind != FRAME_REPLY) {
        mfi_serve(arrival);
        return;
    }
    arrival->hook.run = deliver_reply;
    mfi_callback_schedule(&arrival->hook);
}

static void refuse(struct arrival *arrival, int code, const char *complaint)
{
    arrival->code = code;
    arrival->complaint = complaint;
}

static void finish_transfer(struct transfer *transfer, bool succeeded)
{
    struct arrival *arrival = container_of(transfer, struct arrival, transfer);
    if (!succeeded && !arrival->code)
        refuse(arrival, MFUT_ERR_MPI, "the transfer of a message failed");
    if (transfer->abandoned)
        mfi_arrival_abandon_parcel(arrival);
    mfi_arrival_advance(arrival);
}

/* The references of a message that is refused are still taken in and let go, since their sender is
 * holding its own until then. So such a message has a parcel with no bytes. */
static bool make_room(struct arrival *arrival, const struct frame *frame)
{
    if (frame->size > arrival->call.rpc->roster.max_message)
        refuse(arrival, MFUT_ERR_LIMIT, "a message is over its receiver's max_message");
    if (!arrival->code) {
        arrival->parcel = mfi_parcel_create(frame->size, frame->fork_count);
        if (!arrival->parcel && frame_has_transfer(frame))
            refuse(arrival, MFUT_ERR_NOMEM, "out of memory for a message that arrived");
    }
    if (arrival->code)
        arrival->parcel = mfi_parcel_create(0, frame->fork_count);
    if (!arrival->parcel)
        return false;
    arrival->parcel->message.rref_count = 0; /* until they have been imported */
    arrival->call.args = &arrival->parcel->message;
    return true;
}

/* The last step that can fail. */
static bool take_bytes(struct arrival *arrival, const struct frame *frame)
{
    mfut_rpc *rpc = arrival->call.rpc;
    if (frame->size <= SMALL_ARGUMENTS && frame->fork_count == 0 &&
        frame->size <= rpc->roster.max_message) {
        memcpy(arrival->small, frame->data, frame->size);
        arrival->small_message.size = frame->size;
        return true;
    }
    if (!make_room(arrival, frame))
        return false;
    void *data = arrival->code ? NULL : arrival->parcel->data;
    if (!frame_has_transfer(frame)) {
        if (data)
            memcpy(data, frame->data, frame->size);
        return true;
    }
    arrival->transfer = (struct transfer){.rank = arrival->call.source,
                                          .tag = frame->tag,
                                          .data = data,
                                          .size = frame->size,
                                          .done = finish_transfer};
    arrival->missing++;
    return rpc->transport->type->receive_bytes(rpc->transport, &arrival->transfer);
}

static void import_forks(struct arrival *arrival, const struct frame *frame)
{
    struct parcel *parcel = arrival->parcel;
    const unsigned char *forks = frame->forks;
    for (size_t i = 0; i < frame->fork_count; i++) {
        mfut_rref *rref =
            mfi_protocol_import(&arrival->call.rpc->protocol, (uint32_t)arrival->call.source,
                                mfi_wire_next_fork(&forks));
        parcel->rrefs[parcel->message.rref_count++] = rref;
        if (!atomic_load(&rref->confirmed)) {
            rref->waiter = arrival;
            arrival->missing++;
        }
    }
}

/* What a remote call makes, or a fetch asks for, with a reference; or NULL if there is no memory.
 * Its record stays, empty, for the next try. */
static mfut_rref *find_value(struct arrival *arrival, const struct frame *frame)
{
    struct id made = {frame->number, (uint32_t)arrival->call.source};
    mfut_rref *rref = mfi_protocol_find(&arrival->call.rpc->protocol,
                                        frame->kind == FRAME_FETCH ? frame->value : made);
    if (mfi_rref_content(rref))
        return rref;
    mfi_protocol_release(rref);
    return NULL;
}

static void attach_value(struct arrival *arrival, mfut_rref *rref)
{
    if (arrival->kind == FRAME_FETCH) {
        arrival->result = rref->content;
        future_ref(arrival->result);
    } else if (mfi_protocol_create(rref)) {
        arrival->value = mfut_retain(rref->content);
    } else {
        arrival->call.rpc->stats.malformed++;
        refuse(arrival, MFUT_ERR_ARG, "the value had been made before");
    }
}

/* `sound` is false for a malformed frame, of which only the kind and the number are used. */
static bool admit(mfut_rpc *rpc, int source, const struct frame *frame, bool sound)
{
    bool has_value = frame->kind == FRAME_REMOTE || (sound && frame->kind == FRAME_FETCH);
    size_t events = (sound ? frame->fork_count : 0) + (has_value ? 2 : 0);
    if (events && !mfi_protocol_reserve(&rpc->protocol, events))
        return false;
    struct arrival *arrival = new_arrival(rpc, source, frame);
    if (!arrival)
        return false;
    if (frame->kind == FRAME_REMOTE && source == rpc->roster.rank && rpc->remotes_to_self)
        rpc->remotes_to_self--;
    if (!sound)
        refuse(arrival, MFUT_ERR_ARG, "a malformed message arrived");

    mfut_rref *value = has_value ? find_value(arrival, frame) : NULL;
    bool has_body = sound && frame_has_body(frame);
    bool ready = (value || !has_value) &&
                 (!has_body || frame->kind == FRAME_REPLY || mfi_serve_look_up(arrival, frame)) &&
                 (!has_body || take_bytes(arrival, frame));
    if (ready && value)
        attach_value(arrival, value);
    if (value)
        mfi_protocol_release(value);
    if (!ready) {
        mfi_arrival_free(arrival);
        return false;
    }
    if (has_body) {
        rpc->stats.bytes_received += frame->size;
        import_forks(arrival, frame);
    }
    mfi_arrival_advance(arrival);
    return true;
}

/* An answer to no call. Its sender waits for its transfer to be taken, with later ones behind it.
 * Its references are left alone: if they had come before, deleting them could free a value early.
 */
static bool discard_answer(mfut_rpc *rpc, int source, struct frame frame)
{
    frame.number = NO_CALL;
    frame.fork_count = 0;
    if (frame_has_transfer(&frame) && !admit(rpc, source, &frame, true))
        return false;
    rpc->stats.malformed++;
    return true;
}

static bool handle_answer(mfut_rpc *rpc, int source, const struct frame *frame, bool sound)
{
    static const char malformed[] = "a malformed reply arrived";
    if (!mfi_call_expects(rpc, frame->number, source))
        return !sound || discard_answer(rpc, source, *frame);
    if (!sound) {
        mfi_call_fail(rpc, frame->number, MFUT_ERR_ARG, malformed, sizeof malformed - 1);
    } else if (frame->kind == FRAME_FAILURE) {
        mfi_call_fail(rpc, frame->number, frame->code, frame->data, frame->size);
    } else if (frame->fork_count == 0 && !frame_has_transfer(frame) &&
               frame->size <= rpc->roster.max_message) {
        rpc->stats.bytes_received += frame->size;
        mfi_call_succeed(rpc, frame->number, frame->data, frame->size);
    } else if (admit(rpc, source, frame, true)) {
        mfi_call_note_answer(rpc, frame->number);
    } else {
        return false;
    }
    return true;
}

static bool handle_note(mfut_rpc *rpc, struct peer *peer, const struct frame *frame)
{
    if (!mfi_protocol_reserve(&rpc->protocol, 1))
        return false;
    if (!mfi_protocol_hear(&rpc->protocol, &peer->channel, (uint32_t)peer->rank, frame->number,
                           &frame->note))
        rpc->stats.malformed++;
    return true;
}

static bool handle_frame(mfut_rpc *rpc, struct peer *peer, const struct frame *frame, bool sound)
{
    if (frame->kind == FRAME_REPLY || frame->kind == FRAME_FAILURE)
        return handle_answer(rpc, peer->rank, frame, sound);
    if (frame->kind == FRAME_NOTE)
        return !sound || handle_note(rpc, peer, frame);
    return admit(rpc, peer->rank, frame, sound);
}

/* A record made for one would be taken for the value that gets its number later. */
static bool names_unborn_value(const struct protocol *protocol, const struct frame *frame)
{
    if (frame->kind == FRAME_FETCH)
        return protocol_id_is_unborn(protocol, frame->value);
    if (frame->kind == FRAME_NOTE)
        return protocol_id_is_unborn(protocol, frame->note.value);
    const unsigned char *forks = frame->fork_count ? frame->forks : NULL;
    for (size_t i = 0; i < frame->fork_count; i++)
        if (protocol_id_is_unborn(protocol, mfi_wire_next_fork(&forks).value))
            return true;
    return false;
}

size_t mfi_rpc_receive(mfut_rpc *rpc, int source, const unsigned char *bytes, size_t size)
{
    struct peer *peer = peer_of(rpc, source);
    size_t taken = 0;
    while (peer && taken < size) {
        struct frame frame;
        size_t used = 0;
        enum decoding decoding =
            mfi_wire_decode(bytes + taken, size - taken, (uint32_t)rpc->roster.size, &frame, &used);
        if (decoding == DECODED && names_unborn_value(&rpc->protocol, &frame))
            decoding = MALFORMED_FRAME;
        if (decoding != UNREADABLE_FRAME && !handle_frame(rpc, peer, &frame, decoding == DECODED))
            break;
        rpc->stats.malformed += decoding != DECODED;
        taken += used;
    }
    return taken;
}
