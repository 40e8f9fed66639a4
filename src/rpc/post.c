/* The calls that open a mailbox and post to it. */
#include "progress/wait.h"
#include "rpc/channel/outbox.h"
#include "rpc/posting.h"

#include <stdio.h>

/* A post that has to ask the endpoint. */
struct post {
    mfut_rpc_mailbox *mailbox;
    int rank;
    const void *item;
    size_t size;
    bool is_in_callback; /* or in a task */
    bool may_wait;
    mfut_future *room; /* what it has to wait for first, with a handle; or NULL */
    bool is_ahead;     /* its peer is behind, so it makes a pass afterwards */
};

static int check_post(const char *call, mfut_rpc *rpc, const struct post *post)
{
    int code = rpc_check_state(call, rpc, ENDPOINT_SERVING);
    if (!code)
        code = rpc_check_rank(call, rpc, post->rank);
    if (code)
        return code;
    size_t most = max_message_with(&rpc->channel, post->rank);
    if (post->size > most || post->size > MFUT_RPC_MAX_ITEM)
        return fail(MFUT_ERR_LIMIT, "%s: an item of %zu bytes; the most for rank %d is %zu", call,
                    post->size, post->rank, most < MFUT_RPC_MAX_ITEM ? most : MFUT_RPC_MAX_ITEM);
    if (post->size && !post->item)
        return fail(MFUT_ERR_ARG, "%s: item is NULL but size is %zu", call, post->size);
    if (rpc->fences.pending.first && !post->is_in_callback)
        return fail(MFUT_ERR_STATE,
                    "%s: a fence is pending, so only callbacks may post; wait for it first", call);
    if (rpc->posting.is_given_up)
        return fail(MFUT_ERR_STATE,
                    "%s: mfut_finalize has given up on ranks that stopped answering", call);
    return 0;
}

static bool append_with_key(mfut_rpc *rpc, struct post_slot *slot, const struct post *post)
{
    uintptr_t key = (uintptr_t)post->mailbox | (rpc->fences.pending.first ? ONLY_CALLBACKS : 0);
    spin_lock(&slot->lock);
    bool appended = slot_append(slot, post->mailbox, post->item, post->size);
    if (appended)
        slot->key = mailboxes_are_paused(rpc) ? 0 : key;
    spin_unlock(&slot->lock);
    return appended;
}

struct room_producer {
    struct producer producer;
    MPI_Comm comm;
    int rank;
};

static void describe_room(const struct producer *producer, struct description *description)
{
    const struct room_producer *room = (const struct room_producer *)producer;
    description->wait = (struct peer_wait){NULL, room->comm, MPI_ANY_SOURCE, .kind = WAIT_CALLEE};
    (void)snprintf(description->detail, sizeof description->detail, " to rank %d, or to others",
                   room->rank);
    description->hint = "a rank takes posts only while it drives progress; and after a fence, only "
                        "once it has posted, fenced or called mfut_rpc_resume";
}

static int prepare_to_wait(const char *call, mfut_rpc *rpc, struct post *post)
{
    static const struct producer_type type = {
        .kind = "room for a post", .describe = describe_room, .dispose = mfi_producer_free};
    if (!rpc->posting.room) {
        struct room_producer *made = producer_create(&type, 0);
        if (!made)
            return fail_nomem(call);
        made->comm = rpc->roster.given_comm;
        made->rank = post->rank;
        rpc->posting.room = made->producer.future;
        future_publish(rpc->posting.room, NULL);
    }
    post->room = mfut_retain(rpc->posting.room);
    return 0;
}

BEGIN_HANDING_ON_MEMORY
/* An item that is too large for a buffer has one to itself, which is filled under no spin lock. */
static int post_to_new_buffer(const char *call, mfut_rpc *rpc, struct peer *peer, struct post *post)
{
    struct posting *posting = &rpc->posting;
    struct post_slot *slot = &posting->slots[post->rank];
    size_t alone = WIRE_HEADER + sizeof(struct run_header) + wire_round_up(stride_of(post->size));
    bool is_large = alone > posting->buffer_size;
    if (slot->buffer)
        mfi_posting_seal(rpc, peer);
    bool was_short = posting->bytes >= rpc->roster.post_budget;
    if (was_short &&
        (post->may_wait || posting->bytes < rpc->roster.post_budget + posting->buffer_size))
        mfi_posting_send_fullest(rpc);
    if (post->may_wait && posting->bytes >= rpc->roster.post_budget)
        return prepare_to_wait(call, rpc, post);
    struct packet *buffer =
        mfi_posting_new_buffer(rpc, post->rank, is_large ? alone : posting->buffer_size);
    if (!buffer)
        return fail_nomem(call);
    if (is_large) {
        struct post_slot own = {0};
        slot_open(&own, buffer);
        slot_append(&own, post->mailbox, post->item, post->size);
        mfi_posting_queue(rpc, peer, mfi_posting_take_buffer(rpc, &own));
    } else {
        list_append(&posting->open, &buffer->node);
        spin_lock(&slot->lock);
        slot_open(slot, buffer);
        spin_unlock(&slot->lock);
        append_with_key(rpc, slot, post);
    }
    post->is_ahead =
        post->may_wait && (was_short || peer->sealed_posts.first) && may_run_callbacks();
    return 0;
}
END_HANDING_ON_MEMORY

/* A handler's post does not resume, since the program may be reading its data meanwhile. */
static int post_locked(const char *call, mfut_rpc *rpc, struct post *post)
{
    int code = check_post(call, rpc, post);
    struct peer *peer = code ? NULL : channel_peer(&rpc->channel, post->rank);
    if (!peer)
        return code ? code : fail_nomem(call);
    if (!mfi_handlers_running)
        mfi_mailboxes_resume(rpc);
    if (!append_with_key(rpc, &rpc->posting.slots[post->rank], post))
        code = post_to_new_buffer(call, rpc, peer, post);
    if (!may_run_callbacks())
        eventcount_notify(&mfi_progress_events);
    else if (peer->listed_in || rpc->channel.dirty.first) {
        mfi_outbox_flush_peer(&rpc->channel, peer);
        outbox_flush_news(&rpc->channel);
    }
    return code;
}

static bool is_in_plain_task(void)
{
    return mfi_worker_hooks && !mfi_frame->outer && !mfi_frame->notifying && !mfi_handlers_running;
}

static int post_through_endpoint(const char *call, struct post *post)
{
    mfut_rpc *rpc = post->mailbox->rpc;
    post->is_in_callback = mfi_frame != NULL;
    post->may_wait = !mfi_frame || is_in_plain_task();
    for (int code = check_running(call); !code; post->room = NULL) {
        struct dispatch_frame deferral;
        rpc_lock(rpc, &deferral);
        code = post_locked(call, rpc, post);
        rpc_unlock(rpc, &deferral);
        if (post->is_ahead) /* for acknowledgements, and for the posts of others who are ahead */
            mfi_progress_pass(&(struct pass){.budget = BUDGET_OF_GLANCE, .is_aside = true});
        if (!post->room)
            return code;
        code = mfut_wait(post->room);
        mfut_release(post->room);
        if (code)
            return code;
    }
    return MFUT_ERR_STATE;
}

/* Any item for which the open buffer has room needs only the slot's lock. */
static NOINLINE int post_slowly(mfut_rpc_mailbox *mailbox, int rank, const void *item, size_t size)
{
    const char *call = "mfut_rpc_post";
    if (!mailbox)
        return fail_null(call, "the mailbox");
    if ((unsigned)rank < load_acquire(&mailbox->ranks) && (item || !size) &&
        size <= mailbox->small_item) {
        struct post_slot *slot = &mailbox->slots[rank];
        spin_lock(&slot->lock);
        uintptr_t restriction = slot->key & ONLY_CALLBACKS;
        bool appended =
            slot->key && (!restriction || mfi_frame) && slot_append(slot, mailbox, item, size);
        if (appended)
            slot->key = (uintptr_t)mailbox | restriction;
        spin_unlock(&slot->lock);
        if (appended)
            return 0;
    }
    return post_through_endpoint(call, &(struct post){mailbox, rank, item, .size = size});
}

/* While one thread has the library to itself, a short item of the open run needs no call and no
 * lock. */
int mfut_rpc_post(mfut_rpc_mailbox *mailbox, int rank, const void *item, size_t size)
{
    if (unlikely(!mailbox || !item || size - 1 >= INLINE_CAPACITY ||
                 (unsigned)rank >= load_acquire(&mailbox->ranks)))
        return post_slowly(mailbox, rank, item, size);
    struct post_slot *slot = &mailbox->slots[rank];
    bool fits = likely(bias_enter() == LOCK_BIASED) &&
                (likely(slot->key == (uintptr_t)mailbox) ||
                 (slot->key == ((uintptr_t)mailbox | ONLY_CALLBACKS) && mfi_frame)) &&
                slot->item_size == size && size <= (size_t)(slot->end - slot->at);
    if (likely(fits)) {
        unsigned char *at = slot->at;
        slot->at = at + size;
        copy_small(at, item, size);
    }
    bias_leave();
    return likely(fits) ? 0 : post_slowly(mailbox, rank, item, size);
}

BEGIN_HANDING_ON_MEMORY
static int add_mailbox(const char *call, mfut_rpc *rpc, const char *name, size_t size,
                       mfut_rpc_mailbox **made)
{
    int code = rpc_check_state(call, rpc, ENDPOINT_CREATED);
    if (code)
        return code;
    if (rpc_state(rpc) != ENDPOINT_CREATED)
        return fail(MFUT_ERR_STATE,
                    "%s: the rpc has been started; open every mailbox before mfut_rpc_start", call);
    if (mfi_mailbox_named(rpc, name))
        return fail(MFUT_ERR_ALREADY_SET, "%s: \"%s\" is already open", call, name);
    if (!rpc->posting.slots)
        rpc->posting.slots = calloc((size_t)rpc->roster.size, sizeof(struct post_slot));
    *made = rpc->posting.slots ? mfi_mailbox_add(rpc, name, size) : NULL;
    return *made ? 0 : fail_nomem(call);
}

int mfut_rpc_open_mailbox(mfut_rpc *rpc, const char *name, mfut_rpc_item_fn *fn, void *arg,
                          mfut_rpc_mailbox **mailbox)
{
    mfut_rpc_mailbox *made = NULL;
    size_t size = 0;
    if (mailbox)
        *mailbox = NULL;
    if (!rpc || !fn)
        return fail_null(__func__, rpc ? "the function" : "the rpc");
    int code = mfi_rpc_check_name(__func__, "the mailbox's name", name, &size);
    if (code)
        return code;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = add_mailbox(__func__, rpc, name, size, &made);
    if (made) {
        made->slots = rpc->posting.slots;
        made->fn = fn;
        made->arg = arg;
    }
    rpc_unlock(rpc, &deferral);
    if (mailbox)
        *mailbox = made;
    return code;
}
END_HANDING_ON_MEMORY
