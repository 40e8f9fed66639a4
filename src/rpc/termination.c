#include "rpc/termination.h"

#include "rpc/channel/outbox.h"
#include "rpc/fence.h"

/* What a wave sums. ACTIVITY only grows, and does with all that a rank starts. UNFINISHED is what a
 * rank has sent, less what it has finished with. The others count ranks. */
enum { ACTIVITY, UNFINISHED, BUSY, LOST, STALLED, FAILED, SHUTTING_DOWN, COUNTS };

/* After a malformed frame some rank may wait for ever. So the waves then give up once they have
 * found no new activity for this long. */
#define LONGEST_STALL (3 * SECOND)

static bool is_fencing(const mfut_rpc *rpc)
{
    return rpc->fences.pending.first != NULL;
}

/* Callbacks that another thread or a timed wait has put off may be those of replies. */
static bool has_work_of_phase(const mfut_rpc *rpc)
{
    return rpc->stats.calls_pending > rpc->fences.late_pending || rpc->posting.bytes ||
           rpc->mailboxes.inbox.first || rpc->mailboxes.is_handling ||
           rpc->termination.running_callbacks || load_relaxed(&mfi_has_deferred);
}

bool mfi_rpc_is_busy(const mfut_rpc *rpc)
{
    const struct channel *channel = &rpc->channel;
    return rpc->stats.calls_pending || rpc->incoming.count || channel->waiting ||
           channel->transfers || channel->stalled.first || outbox_has_news(channel) ||
           channel->network->needs_progress || rpc->admission.waiting.first || rpc->posting.bytes ||
           rpc->mailboxes.waiting_bytes || rpc->mailboxes.inbox.first || rpc->mailboxes.is_handling;
}

/* A fence counts frames of posts, and calls. One with a reply keeps its caller busy until that has
 * come; a remote call is finished by its callee. Shutdown counts every packet. */
static void count(const mfut_rpc *rpc, int64_t counts[])
{
    const struct channel *channel = &rpc->channel;
    const struct fences *fences = &rpc->fences;
    uint64_t posts = rpc->posting.frames_sent;
    if (is_fencing(rpc)) {
        counts[ACTIVITY] = (int64_t)(posts + rpc->stats.calls_made - fences->late_calls);
        counts[UNFINISHED] = (int64_t)(posts + fences->remotes_made -
                                       rpc->mailboxes.frames_handled - fences->remotes_served);
    } else {
        counts[ACTIVITY] = (int64_t)channel->sent;
        counts[UNFINISHED] = (int64_t)(channel->sent - channel->received);
    }
    counts[LOST] = channel->network->has_lost;
    counts[STALLED] = channel->malformed > 0 && rpc->termination.last_change &&
                      coarse_now() - rpc->termination.last_change >= LONGEST_STALL;
    counts[FAILED] = rpc->mailboxes.failure != 0;
    counts[SHUTTING_DOWN] = !is_fencing(rpc);
}

static bool is_busy(const mfut_rpc *rpc)
{
    return is_fencing(rpc) ? has_work_of_phase(rpc)
                           : mfi_rpc_is_busy(rpc) || rpc->termination.running_callbacks;
}

static void start_counting(mfut_rpc *rpc, bool confirms)
{
    struct network *network = rpc->channel.network;
    count(rpc, network->wave);
    network->wave[BUSY] = is_busy(rpc);
    network->type->start_wave(network, COUNTS, WAVE_SUM);
    rpc->termination.stage = confirms ? CONFIRMING : COUNTING;
    rpc->termination.join_by = 0;
    rpc->stats.waves++;
    *(is_fencing(rpc) ? &rpc->posting.is_frozen : &rpc->channel.is_frozen) = confirms;
}

/* A busy rank keeps the others waiting, and not counting in vain. But it joins now and then, since
 * it may be waiting for a packet that another rank knows to be lost. */
static void join_if_due(mfut_rpc *rpc)
{
    struct termination *termination = &rpc->termination;
    if (!termination->join_by)
        termination->join_by = coarse_now() + SECOND;
    if (!is_busy(rpc) || coarse_now() >= termination->join_by)
        start_counting(rpc, false);
}

/* Ends the first fence, or else shutdown. */
static void end(mfut_rpc *rpc, struct outcome outcome, bool is_over)
{
    struct termination *termination = &rpc->termination;
    termination->stage = BETWEEN_WAVES;
    termination->last_change = 0;
    if (is_fencing(rpc)) {
        mfi_fence_end(rpc, outcome, is_over);
        return;
    }
    termination->is_quiet = is_over; /* the waiter reads this without the lock */
    future_end_with(termination->done, outcome);
    termination->done = NULL;
    rpc->channel.is_frozen = true;
}

static void end_in_failure(mfut_rpc *rpc, int code, const char *why)
{
    end(rpc,
        mfi_outcome_format(code, "%s: %s", is_fencing(rpc) ? "mfut_rpc_fence" : "mfut_rpc_shutdown",
                           why),
        false);
}

static int64_t claim_of(const mfut_rpc *rpc)
{
    return rpc->mailboxes.failure ? rpc->roster.size - rpc->roster.rank : 0;
}

/* Two more waves bring all ranks the failure of the lowest that has one. */
static void find_failure(mfut_rpc *rpc)
{
    struct network *network = rpc->channel.network;
    network->wave[0] = claim_of(rpc);
    network->type->start_wave(network, 1, WAVE_MAXIMUM);
    rpc->termination.stage = FINDING_FAILURE;
}

static void spread_failure(mfut_rpc *rpc)
{
    struct network *network = rpc->channel.network;
    const struct mailboxes *mailboxes = &rpc->mailboxes;
    bool is_chosen = network->wave[0] == claim_of(rpc);
    memset(network->wave, 0, sizeof network->wave);
    if (is_chosen) {
        network->wave[0] = mailboxes->failure;
        stpncpy((char *)&network->wave[1],
                mailboxes->message ? mailboxes->message : mfut_strerror(mailboxes->failure),
                sizeof network->wave - sizeof *network->wave - 1);
    }
    network->type->start_wave(network, WIDEST_WAVE, WAVE_SUM);
    rpc->termination.stage = SPREADING_FAILURE;
}

static void end_with_spread_failure(mfut_rpc *rpc)
{
    const int64_t *wave = rpc->channel.network->wave;
    mfi_mailboxes_forget_failure(rpc);
    end(rpc, mfi_outcome_format((int)wave[0], "%s", (const char *)&wave[1]), true);
}

/* It is over when two waves in a row find nobody busy, nothing unfinished, and the same activity.
 * What a rank would send during the second is held back, so none of it can be under way at the end.
 */
static void judge_counts(mfut_rpc *rpc)
{
    struct termination *termination = &rpc->termination;
    const int64_t *sums = rpc->channel.network->wave;
    bool is_mixed = sums[SHUTTING_DOWN] != 0 && sums[SHUTTING_DOWN] != rpc->roster.size;
    bool is_idle = !sums[BUSY] && !sums[UNFINISHED] && !is_mixed;
    bool is_unchanged = sums[ACTIVITY] == termination->last_activity;
    bool was_confirming = termination->stage == CONFIRMING;
    termination->last_activity = sums[ACTIVITY];
    if (!is_unchanged || !termination->last_change)
        termination->last_change = coarse_now();
    if (is_fencing(rpc) && !is_mixed)
        mfi_fence_note_all_in(rpc);

    if (sums[LOST]) {
        end_in_failure(rpc, MFUT_ERR_MPI,
                       "MPI failed on some rank, and messages may have been lost");
    } else if (is_mixed && is_fencing(rpc)) {
        end_in_failure(
            rpc, MFUT_ERR_STATE,
            "some rank has called mfut_rpc_shutdown instead; all ranks must make the same fences");
    } else if (is_idle && was_confirming && is_unchanged) {
        if (sums[FAILED])
            find_failure(rpc);
        else
            end(rpc, outcome_empty(), true);
    } else if (is_idle && !was_confirming) {
        start_counting(rpc, true);
    } else if (sums[STALLED] && is_unchanged) {
        end_in_failure(rpc, MFUT_ERR_MPI,
                       "some rank got a malformed message, and work is left that does not end");
    } else {
        termination->stage = BETWEEN_WAVES;
        rpc->channel.is_frozen = false;
        mfi_posting_thaw(rpc);
    }
}

bool mfi_termination_poll(mfut_rpc *rpc)
{
    struct network *network = rpc->channel.network;
    if (is_fencing(rpc))
        mfi_fence_report(rpc);
    if (rpc->termination.stage == BETWEEN_WAVES) {
        join_if_due(rpc);
        return false;
    }
    int code = network->type->test_wave(network);
    if (code == MFUT_ERR_PENDING)
        return false;
    if (code)
        end_in_failure(rpc, code, "MPI failed in a wave of counting");
    else if (rpc->termination.stage == FINDING_FAILURE)
        spread_failure(rpc);
    else if (rpc->termination.stage == SPREADING_FAILURE)
        end_with_spread_failure(rpc);
    else
        judge_counts(rpc);
    return true;
}

void mfi_termination_abandon(mfut_rpc *rpc, int code, const char *why)
{
    while (termination_is_awaited(rpc))
        end_in_failure(rpc, code, why);
}
