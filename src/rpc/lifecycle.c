#include "rpc/lifecycle.h"

#include "base/options.h"
#include "diagnostics/unseen.h"
#include "future/closing.h"
#include "mpi/quirks.h"
#include "rpc/answer.h"
#include "rpc/call.h"
#include "rpc/posting.h"
#include "rpc/receive.h"
#include "rpc/roster.h"
#include "rpc/rref.h"
#include "rpc/serve.h"
#include "rpc/termination.h"

#include <pthread.h>

static pthread_mutex_t endpoints_mutex = PTHREAD_MUTEX_INITIALIZER;
static mfut_rpc *endpoints; /* all there have been; guarded by the mutex */

/* What is left over from earlier polls. It comes first, where it delays no answer. */
static NOINLINE bool catch_up(mfut_rpc *rpc)
{
    struct channel *channel = &rpc->channel;
    struct network *network = channel->network;
    bool active = network->needs_progress && network->type->progress(network);
    mfi_outbox_finish_transfers(channel);
    if (rpc->incoming.unanswered.first)
        mfi_answer_retry(rpc);
    active |= mfi_receive_admit(rpc);
    return mfi_outbox_flush_all(channel) || active;
}

HOT_INLINE bool is_behind(const mfut_rpc *rpc)
{
    const struct channel *channel = &rpc->channel;
    return channel->network->needs_progress | outbox_has_news(channel) |
           ((uintptr_t)channel->stalled.first | (uintptr_t)rpc->admission.waiting.first |
            (uintptr_t)rpc->incoming.unanswered.first);
}

/* Any call into MPI takes several times as long as a look at a ring, and would delay what comes
 * meanwhile. So a wait makes one only now and then, unless messages or a fence need it, or all is
 * quiet. */
HOT_INLINE bool call_mpi_if_due(mfut_rpc *rpc, const struct pass *pass, bool active)
{
    enum { POLLS_PER_CALL = 64 };
    bool uses_messages = rpc->channel.network->transports[1] != NULL;
    rpc->idle_polls = active ? 0 : rpc->idle_polls + (rpc->idle_polls < POLLS_PER_CALL);
    if (likely(pass->blocking && !rpc->fences.pending.first) && !uses_messages &&
        rpc->idle_polls < POLLS_PER_CALL && ++rpc->polls % POLLS_PER_CALL != 0)
        return false;
    if (termination_is_awaited(rpc))
        return mfi_termination_poll(rpc);
    if (!uses_messages && !pass->caller_tests_mpi)
        mfi_quirks_nudge();
    return false;
}

/* Posts that functions make in turn gather until the inbox is empty, or the coarse clock has moved.
 */
static NOINLINE bool move_posts(mfut_rpc *rpc, bool is_pass_of_post,
                                struct dispatch_frame *deferral)
{
    struct posting *posting = &rpc->posting;
    bool active = rpc->mailboxes.inbox.first && mfi_mailboxes_handle(rpc, deferral);
    if (rpc_state(rpc) != ENDPOINT_SERVING)
        return true;
    bool is_due = !active || !rpc->mailboxes.inbox.first || coarse_now() != posting->last_flush;
    if (posting->open.first && is_due && !is_pass_of_post) {
        posting->last_flush = coarse_now();
        mfi_posting_flush(rpc);
    }
    return mfi_outbox_flush(&rpc->channel) || active;
}

HOT_INLINE bool poll_locked(mfut_rpc *rpc, const struct pass *pass, struct dispatch_frame *deferral)
{
    struct channel *channel = &rpc->channel;
    struct transport *const *transports = channel->network->transports;
    bool active = unlikely(is_behind(rpc)) && catch_up(rpc);
    bool receiving = inbox_poll(channel, transports[0], mfi_receive_frame);
    if (transports[1])
        receiving |= inbox_poll(channel, transports[1], mfi_receive_frame);
    if ((uintptr_t)rpc->incoming.handlers.first | (uintptr_t)rpc->incoming.prompt.first) {
        active = true;
        mfi_serve(rpc, deferral);
        if (unlikely(rpc_state(rpc) != ENDPOINT_SERVING))
            return true;
    }
    if (receiving && unlikely(rpc->admission.waiting.first))
        mfi_receive_admit(rpc);
    if (receiving)
        outbox_flush_news(channel);
    if (rpc->calls.next_expiry)
        active |= mfi_calls_expire(rpc, receiving);
    active |= receiving;
    while (frame_has_work(deferral)) {
        rpc_run_callbacks(rpc, deferral);
        if (unlikely(rpc_state(rpc) != ENDPOINT_SERVING))
            return true;
    }
    if ((uintptr_t)rpc->mailboxes.inbox.first | (uintptr_t)rpc->posting.open.first) {
        active |= move_posts(rpc, pass->is_aside, deferral);
        if (unlikely(rpc_state(rpc) != ENDPOINT_SERVING))
            return true;
    }
    return call_mpi_if_due(rpc, pass, active) || active;
}

/* If another thread has the lock, the next pass will do. */
static bool poll_endpoint(struct progress_source *source, const struct pass *pass, size_t budget)
{
    (void)budget;
    mfut_rpc *rpc = container_of(source, mfut_rpc, source);
    if (unlikely(!flag_try_set(&rpc->locked)))
        return false;
    struct dispatch_frame deferral;
    defer_begin(&deferral);
    bool active = likely(rpc_state(rpc) == ENDPOINT_SERVING) && poll_locked(rpc, pass, &deferral);
    rpc_unlock(rpc, &deferral);
    return active;
}

/* Finalizing is not collective, so another rank may have closed its end already. This one stays
 * while answers keep coming. A call that makes a remote value is answered by its confirmation. */
static bool drain_locked(mfut_rpc *rpc)
{
    static const int64_t patience = 3 * SECOND;
    static const int64_t longest_step = 100 * MILLISECOND; /* a longer gap was spent elsewhere */
    struct draining *draining = &rpc->draining;
    mfi_mailboxes_resume(rpc);
    mfi_mailboxes_acknowledge(rpc);
    size_t awaited = rpc->stats.calls_pending + rpc->protocol.unconfirmed +
                     rpc->calls.remotes_to_self + mfi_posting_drain(rpc) +
                     (rpc->fences.pending.first != NULL);
    uint64_t sent = rpc->stats.calls_made + rpc->posting.frames_sent;
    int64_t step = coarse_now() - draining->last_look;
    if (!draining->last_look || awaited < draining->fewest_awaited) {
        draining->fewest_awaited = awaited;
        mfi_renew_closing_patience();
    }
    if (awaited < draining->awaited || sent != draining->sent)
        draining->silence = 0;
    else
        draining->silence += step < longest_step ? step : longest_step;
    draining->last_look += step;
    draining->awaited = awaited;
    draining->sent = sent;
    if (draining->silence < patience)
        return awaited || mfi_rpc_is_busy(rpc);
    mfi_calls_give_up(rpc);
    mfi_posting_give_up(rpc);
    mfi_termination_abandon(
        rpc, MFUT_ERR_CANCELLED,
        "other ranks have stopped answering; wait for the fence before mfut_finalize");
    return false;
}

static bool drain_endpoint(struct progress_source *source)
{
    mfut_rpc *rpc = container_of(source, mfut_rpc, source);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    bool busy = rpc_state(rpc) == ENDPOINT_SERVING && drain_locked(rpc);
    rpc_unlock(rpc, &deferral);
    return busy;
}

static void finalize_endpoint(struct progress_source *source)
{
    mfut_rpc *rpc = container_of(source, mfut_rpc, source);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    bool is_open = rpc_state(rpc) != ENDPOINT_CLOSED;
    size_t unconfirmed = is_open ? rpc->protocol.unconfirmed : 0;
    rpc_unlock(rpc, &deferral);
    mfi_rpc_close(rpc, NULL);
    if (unconfirmed)
        mfi_report_loss(
            MFUT_ERR_CANCELLED, "",
            "mfut_finalize cut short %zu calls that make or pass on remote values, whose "
            "owners had stopped answering; call mfut_rpc_shutdown on all ranks first",
            unconfirmed);
}

static void initialize(mfut_rpc *rpc, struct network *network, const struct roster *roster)
{
    mfi_mailboxes_free(rpc);
    free(rpc->posting.slots);
    memset(&rpc->channel, 0, sizeof *rpc - offsetof(mfut_rpc, channel));
    rpc->roster = *roster;
    store_relaxed(&rpc->watched_comm, roster->given_comm);
    rpc->is_traced = is_tracing();
    rpc->protocol.host = &mfi_rref_host;
    rpc->protocol.rank = (uint32_t)roster->rank;
    rpc->channel.network = network;
    rpc->channel.protocol = &rpc->protocol;
    rpc->channel.rank = roster->rank;
    rpc->channel.size = roster->size;
    rpc->channel.limits = roster->limits;
    rpc->channel.all_limits = roster->all_limits;
    mfi_admission_open(&rpc->admission, &rpc->channel);
    atomic_store(&rpc->state, ENDPOINT_CREATED);
}

static bool try_to_open(mfut_rpc *rpc, struct network *network, const struct roster *roster)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    bool unused = rpc_state(rpc) == ENDPOINT_CLOSED && !rpc->protocol.records &&
                  !rpc->incoming.count && !rpc->mailboxes.is_handling &&
                  !rpc->termination.running_callbacks;
    if (unused)
        initialize(rpc, network, roster);
    rpc_unlock(rpc, &deferral);
    return unused;
}

mfut_rpc *mfi_rpc_open(struct network *network, const struct roster *roster)
{
    pthread_mutex_lock(&endpoints_mutex);
    mfut_rpc *rpc = endpoints;
    while (rpc && (rpc_state(rpc) != ENDPOINT_CLOSED || !try_to_open(rpc, network, roster)))
        rpc = rpc->next_endpoint;
    if (!rpc && (rpc = calloc(1, sizeof *rpc))) {
        rpc->source = (struct progress_source){.poll = poll_endpoint,
                                               .drain = drain_endpoint,
                                               .close = finalize_endpoint,
                                               .urgency = POLL_IN_MPI};
        rpc->next_endpoint = endpoints;
        endpoints = rpc;
        initialize(rpc, network, roster);
        mfi_source_add(&rpc->source);
    }
    pthread_mutex_unlock(&endpoints_mutex);
    return rpc;
}

static void serve_locked(mfut_rpc *rpc)
{
    if (atomic_exchange(&rpc->state, ENDPOINT_SERVING) == ENDPOINT_SERVING)
        return;
    mfi_posting_start(rpc);
    mfi_source_start(&rpc->source);
}

void mfi_rpc_begin_serving(mfut_rpc *rpc)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    serve_locked(rpc);
    rpc_unlock(rpc, &deferral);
}

void mfi_rpc_begin_shutdown(mfut_rpc *rpc, mfut_future *done, mfut_future **handle)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    serve_locked(rpc);
    future_publish(done, handle);
    rpc->termination.done = done;
    if (!rpc->fences.pending.first)
        mfi_mailboxes_resume(rpc);
    rpc_unlock(rpc, &deferral);
}

static mfut_rpc_stats current_stats(mfut_rpc *rpc)
{
    const struct channel *channel = &rpc->channel;
    mfut_rpc_stats stats = rpc->stats;
    stats.bytes_sent = channel->bytes_sent;
    stats.malformed = channel->malformed;
    stats.peers = channel->peers.count;
    stats.retries = channel->network ? channel->network->retries : 0;
    stats.ranks_in_shared_memory = channel->network ? channel->network->ranks_in_shared_memory : 0;
    stats.posts_made += mfi_posting_open_items(rpc);
    stats.post_bytes_unsent = rpc->posting.bytes;
    stats.post_bytes_unhandled = rpc->mailboxes.waiting_bytes;
    stats.fences = (size_t)rpc->fences.phase;
    stats.fence_lacks = rpc->fences.pending.first ? rpc->fences.lacks : -1;
    stats.owned_values = rpc->protocol.values.count;
    stats.forks = rpc->protocol.forks.count;
    stats.handles = rpc->protocol.handles.count;
    stats.pending_handles = rpc->protocol.unconfirmed + rpc->protocol.children.count;
    return stats;
}

int mfut_rpc_get_stats(mfut_rpc *rpc, mfut_rpc_stats *stats)
{
    if (!rpc)
        return fail_null(__func__, "the rpc");
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    mfut_rpc_stats ours = current_stats(rpc);
    int code = rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    rpc_unlock(rpc, &deferral);
    return code ? code : mfi_write_stats(__func__, stats, &ours, sizeof ours);
}

static void close_locked(mfut_rpc *rpc)
{
    struct channel *channel = &rpc->channel;
    if (rpc_state(rpc) == ENDPOINT_SERVING)
        mfi_outbox_flush_all(channel);
    if (atomic_exchange(&rpc->state, ENDPOINT_CLOSED) == ENDPOINT_SERVING)
        mfi_source_stop(&rpc->source);
    mfi_termination_abandon(rpc, MFUT_ERR_STATE, "the rpc was closed meanwhile");
    mfi_posting_close(rpc);
    mfi_mailboxes_close(rpc);
    channel->network->type->close(channel->network);
    mfi_outbox_finish_transfers(channel);
    mfi_outbox_close(channel);
    mfi_receive_close(rpc);
    mfi_calls_abandon(rpc);
    mfi_admission_close(&rpc->admission);
    mfi_protocol_close(&rpc->protocol);
    mfi_serve_close(rpc);
    mfi_incoming_close(rpc);
    mfi_targets_close(channel);
    mfi_channel_close(channel);
    mfi_roster_close(rpc);
}

struct lost_posts {
    bool any;
    int failure;
    char *message;
};

static struct lost_posts find_lost_posts(mfut_rpc *rpc)
{
    const struct posting *posting = &rpc->posting;
    bool are_unconfirmed =
        posting->has_unfenced && posting->under_way && !rpc->termination.is_quiet;
    struct lost_posts lost = {posting->bytes || rpc->mailboxes.waiting_bytes || are_unconfirmed,
                              rpc->mailboxes.failure, rpc->mailboxes.message};
    rpc->mailboxes.message = NULL;
    return lost;
}

static void report_lost_posts(const struct lost_posts *lost)
{
    if (lost->any)
        mfi_report_loss(MFUT_ERR_CANCELLED, "",
                        "an rpc was closed with posts that may not have been handled; call "
                        "mfut_rpc_shutdown on all ranks, after their last posts");
    if (lost->failure)
        mfi_report_loss(lost->failure, "", "%s",
                        lost->message ? lost->message : mfut_strerror(lost->failure));
    free(lost->message);
}

void mfi_rpc_close(mfut_rpc *rpc, mfut_rpc_stats *stats)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    if (stats) {
        *stats = current_stats(rpc);
        stats->values_let_go = stats->owned_values;
        stats->handles_let_go = stats->handles;
        stats->owned_values = stats->forks = stats->handles = stats->pending_handles = 0;
    }
    struct lost_posts lost = {0};
    if (rpc_state(rpc) != ENDPOINT_CLOSED) {
        lost = find_lost_posts(rpc);
        close_locked(rpc);
    }
    rpc_unlock(rpc, &deferral);
    report_lost_posts(&lost);
}
