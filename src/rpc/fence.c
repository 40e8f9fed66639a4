#include "rpc/fence.h"

#include "rpc/channel/outbox.h"

#include <stdio.h>

#define TIME_BEFORE_REPORT (100 * MILLISECOND)

/* The atomics are copies for diagnostics, which take no lock of an endpoint. */
struct fence {
    struct producer producer;
    struct node node;
    MPI_Comm comm;
    atomic_int lacks, lack_count;
    _Atomic size_t posts_made, posts_handled;
};
FITS_IN_CELL(struct fence);

static struct fence *first_fence(const mfut_rpc *rpc)
{
    return container_of(rpc->fences.pending.first, struct fence, node);
}

static void describe_fence(const struct producer *producer, struct description *description)
{
    const struct fence *fence = (const struct fence *)producer;
    int lacks = load_relaxed(&fence->lacks);
    int count = load_relaxed(&fence->lack_count);
    char who[48] = "";
    if (lacks >= 0)
        (void)snprintf(who, sizeof who,
                       count > 1 ? ", which lacks rank %d and %d more" : ", which lacks rank %d",
                       lacks, count - 1);
    else if (count == 0)
        (void)snprintf(who, sizeof who, ", which all ranks are in");
    (void)snprintf(description->detail, sizeof description->detail,
                   "%s; %zu posts made, %zu handled", who, load_relaxed(&fence->posts_made),
                   load_relaxed(&fence->posts_handled));
    description->wait = (struct peer_wait){"mfut_rpc_fence", fence->comm, .kind = WAIT_MEETING};
    description->hint =
        "every rank has to call mfut_rpc_fence and drive progress. A fence also waits "
        "for all earlier calls, and for the callbacks of their replies";
}

static void set_lacks(mfut_rpc *rpc, int lacks, int count)
{
    rpc->fences.lacks = lacks;
    rpc->fences.lack_count = count;
    store_relaxed(&first_fence(rpc)->lacks, lacks);
    store_relaxed(&first_fence(rpc)->lack_count, count);
}

static void begin_first(mfut_rpc *rpc)
{
    rpc->fences.next_report = coarse_now() + TIME_BEFORE_REPORT;
    rpc->fences.has_reported = false;
    set_lacks(rpc, -1, -1);
    mfi_mailboxes_resume(rpc);
}

void mfi_fence_note_all_in(mfut_rpc *rpc)
{
    rpc->fences.next_report = NEVER;
    set_lacks(rpc, -1, 0);
}

static bool has_reported(mfut_rpc *rpc, int rank)
{
    struct keyed *found =
        mfi_table_find(&rpc->channel.peers, (struct id){.rank = (uint32_t)rank}, NULL);
    return found && container_of(found, struct peer, keyed)->in_fence > rpc->fences.phase;
}

static void tell_lacks(struct keyed *item, void *arg)
{
    mfut_rpc *rpc = arg;
    struct peer *peer = container_of(item, struct peer, keyed);
    struct frame frame = {FRAME_FENCE_LACKS, PART_EXTRA, .number = rpc->fences.phase,
                          .extra = (uint64_t)rpc->fences.lack_count << 32 |
                                   (uint32_t)(rpc->fences.lacks + 1)};
    if (peer->in_fence > rpc->fences.phase)
        mfi_channel_queue(&rpc->channel, peer, &frame, NULL);
}

/* On rank 0. Larger groups are told more seldom. */
static void answer_reports(mfut_rpc *rpc)
{
    int lacks = -1;
    int count = 0;
    for (int rank = rpc->roster.size - 1; rank > 0; rank--)
        if (!has_reported(rpc, rank)) {
            lacks = rank;
            count++;
        }
    rpc->fences.next_report =
        coarse_now() + TIME_BEFORE_REPORT + rpc->roster.size * (10 * MICROSECOND);
    if (count == rpc->fences.lack_count)
        return;
    set_lacks(rpc, lacks, count);
    mfi_table_visit(&rpc->channel.peers, tell_lacks, rpc);
}

/* With no word from rank 0 for long, that is one that the fence lacks. */
void mfi_fence_report(mfut_rpc *rpc)
{
    struct fences *fences = &rpc->fences;
    store_relaxed(&first_fence(rpc)->posts_made, rpc->stats.posts_made);
    store_relaxed(&first_fence(rpc)->posts_handled, rpc->stats.posts_handled);
    if (coarse_now() < fences->next_report)
        return;
    if (rpc->roster.rank == 0) {
        answer_reports(rpc);
    } else if (fences->has_reported) {
        fences->next_report = NEVER;
        set_lacks(rpc, 0, 1);
    } else {
        struct peer *first = channel_peer(&rpc->channel, 0);
        struct frame frame = {FRAME_IN_FENCE, .number = fences->phase};
        fences->has_reported = first && mfi_channel_queue(&rpc->channel, first, &frame, NULL);
        fences->next_report =
            coarse_now() + 2 * TIME_BEFORE_REPORT + rpc->roster.size * (20 * MICROSECOND);
    }
}

void mfi_fence_hear(mfut_rpc *rpc, struct peer *peer, const struct frame *frame)
{
    struct fences *fences = &rpc->fences;
    if (frame->kind == FRAME_IN_FENCE) {
        peer->in_fence = frame->number + 1;
    } else if (fences->pending.first && frame->number == fences->phase && fences->lack_count != 0) {
        fences->next_report = NEVER;
        set_lacks(rpc, (int)(uint32_t)frame->extra - 1, (int)(frame->extra >> 32));
    }
}

void mfi_fence_end(mfut_rpc *rpc, struct outcome outcome, bool ends_phase)
{
    struct fences *fences = &rpc->fences;
    struct fence *fence = first_fence(rpc);
    list_remove(&fences->pending, &fence->node);
    future_end_with(fence->producer.future, outcome);
    fences->ended++;
    fences->phase += ends_phase;
    fences->late_pending = 0;
    rpc->posting.has_unfenced &= !ends_phase;
    if (fences->pending.first)
        begin_first(rpc);
    else if (rpc->termination.done)
        mfi_mailboxes_resume(rpc);
    mfi_posting_note_change(rpc);
    mfi_posting_thaw(rpc);
}

static int add_fence(const char *call, mfut_rpc *rpc, mfut_future **handle)
{
    static const struct producer_type type = {.kind = "fence of an rpc",
                                              .describe = describe_fence,
                                              .dispose = mfi_producer_free,
                                              .is_accepted = true};
    int code = rpc_check_state(call, rpc, ENDPOINT_SERVING);
    if (code)
        return code;
    if (rpc->termination.done || rpc->termination.is_quiet || rpc->posting.is_given_up)
        return fail(MFUT_ERR_STATE, "%s: the rpc is being shut down", call);
    struct fence *fence = producer_create(&type, FLAG_WATCHER_SPARE);
    if (!fence)
        return fail_nomem(call);
    *fence = (struct fence){fence->producer,
                            .comm = rpc->roster.given_comm,
                            .lacks = -1,
                            .lack_count = -1,
                            .posts_made = rpc->stats.posts_made + mfi_posting_open_items(rpc),
                            .posts_handled = rpc->stats.posts_handled};
    list_append(&rpc->fences.pending, &fence->node);
    if (first_fence(rpc) == fence)
        begin_first(rpc);
    future_publish(fence->producer.future, handle);
    mfi_posting_note_change(rpc);
    mfi_posting_flush(rpc);
    mfi_outbox_flush(&rpc->channel);
    return 0;
}

int mfut_rpc_fence(mfut_rpc *rpc, mfut_future **f)
{
    clear_output(f);
    int code = rpc ? check_may_start_mpi(__func__) : fail_null(__func__, "the rpc");
    if (code)
        return code;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = add_fence(__func__, rpc, f);
    rpc_unlock(rpc, &deferral);
    return code;
}

int mfut_rpc_resume(mfut_rpc *rpc)
{
    if (!rpc)
        return fail_null(__func__, "the rpc");
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    int code = rpc_check_state(__func__, rpc, ENDPOINT_SERVING);
    if (!code)
        mfi_mailboxes_resume(rpc);
    rpc_unlock(rpc, &deferral);
    return code;
}
