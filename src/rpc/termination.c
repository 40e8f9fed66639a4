#include "rpc/termination.h"

#include "rpc/channel/outbox.h"

enum { SENT, RECEIVED, BUSY, LOST, DAMAGED, COUNTS };

/* With a malformed frame, some rank may wait for ever. Busy ranks join a wave once a second. */
enum { MOST_STALLED_WAVES = 3 };

bool mfi_rpc_is_busy(const mfut_rpc *rpc)
{
    const struct channel *channel = &rpc->channel;
    return rpc->stats.calls_pending || rpc->incoming.count || channel->waiting ||
           channel->transfers || channel->stalled.first || outbox_has_news(channel) ||
           channel->network->needs_progress || rpc->admission.waiting.first;
}

static void end(mfut_rpc *rpc, int code, const char *why)
{
    mfut_future *done = rpc->termination.done;
    rpc->termination.done = NULL;
    rpc->channel.is_frozen = true;
    future_end_with(done, code ? mfi_outcome_format(code, "mfut_rpc_shutdown: %s", why)
                               : outcome_empty());
}

/* A busy rank keeps the others waiting, and not counting in vain. But it joins now and then, since
 * it may be waiting for a packet that another rank knows to be lost. */
static void join_wave(mfut_rpc *rpc)
{
    struct termination *termination = &rpc->termination;
    struct channel *channel = &rpc->channel;
    struct network *network = channel->network;
    bool is_busy = mfi_rpc_is_busy(rpc);
    if (!termination->join_by)
        termination->join_by = coarse_now() + SECOND;
    if (is_busy && !channel->is_frozen && coarse_now() < termination->join_by)
        return;
    network->wave[SENT] = (int64_t)channel->sent;
    network->wave[RECEIVED] = (int64_t)channel->received;
    network->wave[BUSY] = is_busy;
    network->wave[LOST] = network->has_lost;
    network->wave[DAMAGED] = channel->malformed > 0;
    network->type->start_wave(network, COUNTS, WAVE_SUM);
    termination->is_counting = true;
    termination->join_by = 0;
}

/* All is quiet when two waves in a row find nobody busy, every packet received, and the same
 * counts. No rank sends during the second, so nothing can be in flight when it has ended. */
bool mfi_termination_poll(mfut_rpc *rpc)
{
    struct termination *termination = &rpc->termination;
    struct channel *channel = &rpc->channel;
    const int64_t *sums = channel->network->wave;
    if (!termination->is_counting) {
        join_wave(rpc);
        return false;
    }
    int code = channel->network->type->test_wave(channel->network);
    if (code == MFUT_ERR_PENDING)
        return false;
    bool is_balanced = sums[SENT] == sums[RECEIVED];
    bool is_unchanged = is_balanced && sums[SENT] == termination->last_sent;
    bool was_confirming = channel->is_frozen;
    termination->is_counting = false;
    termination->last_sent = sums[SENT];
    termination->stalled_waves =
        is_unchanged && sums[BUSY] && sums[DAMAGED] ? termination->stalled_waves + 1 : 0;
    /* Freezing twice in a row would keep a rank from sending what made it busy. */
    channel->is_frozen = is_balanced && !sums[BUSY] && !was_confirming;
    if (code || sums[LOST])
        end(rpc, MFUT_ERR_MPI, "MPI failed on some rank, and messages may have been lost");
    else if (termination->stalled_waves == MOST_STALLED_WAVES)
        end(rpc, MFUT_ERR_MPI,
            "some rank got a malformed message, and work is left that does not end");
    else if (was_confirming && is_unchanged && !sums[BUSY])
        end(rpc, 0, NULL);
    return true;
}

void mfi_termination_close(mfut_rpc *rpc)
{
    if (rpc->termination.done)
        end(rpc, MFUT_ERR_STATE, "the rpc was closed meanwhile");
}
