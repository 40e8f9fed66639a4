#include "rpc/mailbox.h"

#include "rpc/channel/outbox.h"

#include <stdio.h>

/* A frame of posts, copied out of its transport, since a function may make progress itself. */
struct batch {
    struct node node;
    struct peer *peer;
    uint64_t phase;
    size_t size;
    size_t run;    /* the offset of the one that is next */
    uint64_t done; /* of its items */
    int source;
    _Alignas(max_align_t) unsigned char runs[];
};

static struct batch *batch_at(struct node *node)
{
    return container_of(node, struct batch, node);
}

/* Where the name is, or belongs. */
static size_t place_of(const struct mailboxes *mailboxes, const char *name)
{
    size_t low = 0;
    for (size_t high = mailboxes->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(mailboxes->by_name[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

mfut_rpc_mailbox *mfi_mailbox_named(const mfut_rpc *rpc, const char *name)
{
    const struct mailboxes *mailboxes = &rpc->mailboxes;
    size_t place = place_of(mailboxes, name);
    return place < mailboxes->count && strcmp(mailboxes->by_name[place]->name, name) == 0
               ? mailboxes->by_name[place]
               : NULL;
}

BEGIN_HANDING_ON_MEMORY
mfut_rpc_mailbox *mfi_mailbox_add(mfut_rpc *rpc, const char *name, size_t size)
{
    struct mailboxes *mailboxes = &rpc->mailboxes;
    const size_t each = sizeof(mfut_rpc_mailbox *);
    mfut_rpc_mailbox **by_name = realloc(mailboxes->by_name, (mailboxes->count + 1) * each);
    if (!by_name)
        return NULL;
    mailboxes->by_name = by_name;
    mfut_rpc_mailbox *mailbox = calloc(1, sizeof *mailbox + size + 1);
    if (!mailbox)
        return NULL;
    mailbox->rpc = rpc;
    memcpy(mailbox->name, name, size);
    size_t place = place_of(mailboxes, name);
    memmove(&by_name[place + 1], &by_name[place], (mailboxes->count++ - place) * each);
    return by_name[place] = mailbox;
}

static bool names_only_mailboxes(const struct mailboxes *mailboxes, const struct frame *frame)
{
    const unsigned char *runs = frame->data;
    for (size_t at = 0; at < frame->size; at += wire_size_of_run(wire_run_at(runs + at)))
        if (wire_run_at(runs + at).mailbox >= mailboxes->count)
            return false;
    return true;
}

/* A sender may have seen a fence end that this rank has not, but no second one. */
bool mfi_mailboxes_receive(mfut_rpc *rpc, struct peer *peer, const struct frame *frame)
{
    struct mailboxes *mailboxes = &rpc->mailboxes;
    if (frame->number > rpc->fences.phase + 1 || !names_only_mailboxes(mailboxes, frame)) {
        rpc->channel.malformed++;
        return true;
    }
    struct batch *batch = malloc(sizeof *batch + frame->size);
    if (!batch)
        return false;
    *batch = (struct batch){
        .peer = peer, .phase = frame->number, .size = frame->size, .source = peer->route.rank};
    memcpy(batch->runs, frame->data, frame->size);
    list_append(batch->phase <= mailboxes->open_phase ? &mailboxes->inbox : &mailboxes->held,
                &batch->node);
    mailboxes->waiting_bytes += batch->size;
    return true;
}
END_HANDING_ON_MEMORY

void mfi_mailboxes_resume(mfut_rpc *rpc)
{
    struct mailboxes *mailboxes = &rpc->mailboxes;
    if (!mailboxes_are_paused(rpc))
        return;
    mailboxes->open_phase = rpc->fences.phase;
    for (struct node *node; (node = list_pop(&mailboxes->held));)
        list_append(&mailboxes->inbox, node);
    eventcount_notify(&mfi_progress_events);
}

static COLD void note_failure(const mfut_rpc_mailbox *mailbox, int source, int code,
                              unsigned errors_before)
{
    mfut_rpc *rpc = mailbox->rpc;
    bool has_text = code == mfi_last_error.code && mfi_last_error.serial != errors_before;
    char returned[96];
    char *message = NULL;
    struct dispatch_frame deferral;
    (void)snprintf(returned, sizeof returned, "a function returned %d (%s)", code,
                   mfut_strerror(code));
    rpc_lock(rpc, &deferral);
    if (!rpc->mailboxes.failure) {
        int size = asprintf(&message, "%.640s (mailbox \"%s\" on rank %d, for a post from rank %d)",
                            has_text ? mfut_last_error() : returned, mailbox->name,
                            rpc->roster.rank, source);
        rpc->mailboxes.message = size < 0 ? NULL : message;
        rpc->mailboxes.failure = code == MFUT_ERR_PENDING ? MFUT_ERR_STATE : code;
    }
    rpc_unlock(rpc, &deferral);
}

HOT_INLINE void run_items(const mfut_rpc_mailbox *mailbox, const unsigned char *item, size_t size,
                          size_t count, int source)
{
    mfut_rpc_item_fn *fn = mailbox->fn;
    void *arg = mailbox->arg;
    unsigned errors = mfi_last_error.serial;
    for (size_t stride = stride_of(size); count > 0; count--, item += stride) {
        int code = NO_UNWIND_VALUE("a mailbox's function", fn(item, size, source, arg));
        if (unlikely(code)) {
            note_failure(mailbox, source, code, errors);
            errors = mfi_last_error.serial;
        }
    }
}

/* Gives how many items it ran. Slow functions give way to the rest of progress once the coarse
 * clock has moved. A timed wait's limit holds for each item, and not for what a function sets off.
 */
static size_t run_batch(mfut_rpc *rpc, struct batch *batch, int64_t began)
{
    enum { ITEMS_PER_LOOK = 256 };
    struct time_limit *limit = mfi_time_limit;
    size_t ran = 0;
    for (size_t unseen = 0; batch->run < batch->size && has_time_for_more();) {
        struct run_header run = wire_run_at(batch->runs + batch->run);
        size_t most = limit ? 1 : ITEMS_PER_LOOK;
        size_t count = run.count - batch->done < most ? (size_t)(run.count - batch->done) : most;
        const unsigned char *items = batch->runs + batch->run + sizeof run;
        mfi_time_limit = NULL;
        run_items(rpc->mailboxes.by_name[run.mailbox],
                  items + batch->done * stride_of(run.item_size), run.item_size, count,
                  batch->source);
        mfi_time_limit = limit;
        ran += count;
        batch->done += count;
        if (batch->done == run.count) {
            batch->run += wire_size_of_run(run);
            batch->done = 0;
        }
        unseen += count;
        if (unseen >= ITEMS_PER_LOOK && coarse_now() != began)
            break;
        unseen %= ITEMS_PER_LOOK;
    }
    return ran;
}

static void acknowledge(struct keyed *item, void *channel)
{
    struct peer *peer = container_of(item, struct peer, keyed);
    struct frame credit = {FRAME_POST_CREDIT, .number = peer->posts_owed};
    if (peer->posts_owed && mfi_channel_queue(channel, peer, &credit, NULL))
        peer->posts_owed = 0;
}

void mfi_mailboxes_acknowledge(mfut_rpc *rpc)
{
    if (rpc->mailboxes.count)
        mfi_table_visit(&rpc->channel.peers, acknowledge, &rpc->channel);
}

/* A frame with no runs asks for the acknowledgement. With no memory for that, the batch stays. */
static bool finish_batch(mfut_rpc *rpc, struct batch *batch)
{
    struct peer *peer = batch->peer;
    size_t cost = cost_of_posts(batch->size);
    peer->posts_owed += cost;
    if (peer->posts_owed >= rpc->posting.window / 4 || batch->size == 0) {
        acknowledge(&peer->keyed, &rpc->channel);
        if (peer->posts_owed) {
            peer->posts_owed -= cost;
            return false;
        }
    }
    rpc->mailboxes.waiting_bytes -= batch->size;
    rpc->mailboxes.frames_handled++;
    free(batch);
    return true;
}

bool mfi_mailboxes_handle(mfut_rpc *rpc, struct dispatch_frame *deferral)
{
    enum { BATCHES_PER_POLL = 64 };
    struct mailboxes *mailboxes = &rpc->mailboxes;
    int64_t began = coarse_now();
    int count = 0;
    for (; count < BATCHES_PER_POLL && mailboxes->inbox.first && !mailboxes->is_handling; count++) {
        struct batch *batch = batch_at(mailboxes->inbox.first);
        struct dispatch_frame frame;
        list_remove(&mailboxes->inbox, &batch->node);
        mailboxes->is_handling = true;
        rpc_unlock(rpc, deferral);
        frame_enter(&frame);
        size_t ran = run_batch(rpc, batch, began);
        frame_leave(&frame);
        rpc_lock(rpc, deferral);
        mailboxes->is_handling = false;
        rpc->stats.posts_handled += ran;
        if (rpc_state(rpc) == ENDPOINT_CLOSED) {
            free(batch);
            return true;
        }
        if (batch->run < batch->size || !finish_batch(rpc, batch)) {
            list_prepend(&mailboxes->inbox, &batch->node);
            return true;
        }
        if (coarse_now() != began)
            return true;
    }
    return count > 0;
}

void mfi_mailboxes_forget_failure(mfut_rpc *rpc)
{
    free(rpc->mailboxes.message);
    rpc->mailboxes.message = NULL;
    rpc->mailboxes.failure = 0;
}

void mfi_mailboxes_close(mfut_rpc *rpc)
{
    struct mailboxes *mailboxes = &rpc->mailboxes;
    for (size_t i = 0; i < mailboxes->count; i++)
        store_relaxed(&mailboxes->by_name[i]->ranks, 0);
    for (struct node *node;
         (node = list_pop(mailboxes->inbox.first ? &mailboxes->inbox : &mailboxes->held));)
        free(batch_at(node));
}

void mfi_mailboxes_free(mfut_rpc *rpc)
{
    for (size_t i = 0; i < rpc->mailboxes.count; i++)
        free(rpc->mailboxes.by_name[i]);
    free(rpc->mailboxes.by_name);
    mfi_mailboxes_forget_failure(rpc);
}
