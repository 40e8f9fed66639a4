/* Driving the simulated ranks, and looking at what they hold. */
#include "network.h"
#include "rpc/channel/outbox.h"
#include "rpc/lifecycle.h"
#include "rpc/mailbox.h"

enum { MOST_STEPS = 1000000 };

struct weather some_weather(void)
{
    struct weather weather = {.whole = (unsigned)pick(100)};
    weather.repeated = (unsigned)pick(40);
    weather.busy = (unsigned)pick(40);
    weather.room = (unsigned)pick(8);
    weather.in_order = chance(25);
    return weather;
}

void poll_rank(int rank)
{
    mfut_rpc *rpc = network.rpc[rank];
    if (!rpc)
        return;
    rpc->source.poll(&rpc->source, &(struct pass){.caller_tests_mpi = true}, BUDGET_OF_CALL);
    wake_rank(rank); /* a poll may leave something over */
}

void deliver(size_t index)
{
    poll_rank(hand_over(index));
}

static bool can_send_posts(mfut_rpc *rpc)
{
    const struct posting *posting = &rpc->posting;
    for (struct node *node = posting->open.first; node; node = list_next(&posting->open, node)) {
        int to = container_of(node, struct packet, node)->rank;
        if (channel_peer(&rpc->channel, to)->posts_under_way < posting->window)
            return !posting->is_frozen;
    }
    return false;
}

bool has_work(int rank)
{
    mfut_rpc *rpc = network.rpc[rank];
    return rpc &&
           (has_arrivals(rank) || outbox_has_news(&rpc->channel) || rpc->channel.stalled.first ||
            rpc->incoming.prompt.first || rpc->incoming.handlers.first ||
            rpc->incoming.unanswered.first || mfi_admission_next(&rpc->admission) ||
            rpc->mailboxes.inbox.first || can_send_posts(rpc));
}

bool poll_woken_rank(void)
{
    for (int rank; (rank = next_woken_rank()) >= 0;)
        if (has_work(rank)) {
            poll_rank(rank);
            return true;
        }
    return false;
}

bool poll_waiting_ranks(void)
{
    bool any = false;
    for (int rank = 0; rank < network.ranks; rank++)
        if (has_work(rank)) {
            poll_rank(rank);
            any = true;
        }
    return any;
}

void settle_except(bool (*held)(const struct event *event))
{
    for (int steps = 0; expect(steps < MOST_STEPS, "the network never came to rest"); steps++) {
        size_t index = 0;
        while (held && index < network.in_flight && held(network.flight[index]))
            index++;
        if (index < network.in_flight)
            deliver(index);
        else if (!poll_woken_rank() && !poll_waiting_ranks())
            return;
    }
}

void settle(void)
{
    settle_except(NULL);
}

static mfut_rpc *poster; /* while it is in try_post */

int __real_mfut_wait(mfut_future *f);
int __wrap_mfut_wait(mfut_future *f);
bool __real_mfi_progress_pass(const struct pass *pass);
bool __wrap_mfi_progress_pass(const struct pass *pass);

int __wrap_mfut_wait(mfut_future *f)
{
    return poster ? mfut_value(f, NULL, NULL) : __real_mfut_wait(f);
}

bool __wrap_mfi_progress_pass(const struct pass *pass)
{
    if (!poster)
        return __real_mfi_progress_pass(pass);
    struct pass own = *pass;
    own.caller_tests_mpi = true;
    return poster->source.poll(&poster->source, &own, pass->budget);
}

int try_post(mfut_rpc_mailbox *mailbox, int to, const void *item, size_t size)
{
    poster = mailbox->rpc;
    int code = mfut_rpc_post(mailbox, to, item, size);
    wake_rank(poster->roster.rank);
    poster = NULL;
    return code;
}

void run_round(void)
{
    for (int rank = 0; rank < network.ranks; rank++)
        poll_rank(rank);
    for (size_t events = network.in_flight; events > 0; events--)
        deliver(0);
    network.now += SECOND / 4;
}

mfut_future *begin_shutdown(int rank)
{
    static const struct producer_type type = {.kind = "shutdown", .dispose = mfi_producer_free};
    mfut_future *done = future_of_type(&type);
    if (!done)
        abort();
    mfi_rpc_begin_shutdown(network.rpc[rank], done, &done);
    return done;
}

int await_shutdown(void)
{
    mfut_future **done = resize(NULL, (size_t)network.ranks * sizeof(mfut_future *));
    for (int rank = 0; rank < network.ranks; rank++)
        done[rank] = begin_shutdown(rank);
    for (int64_t until = network.now + 60 * SECOND; network.now < until && !mfut_done(done[0]);)
        run_round();
    while (network.in_flight)
        deliver(0);
    int code = mfut_value(done[0], NULL, NULL);
    for (int rank = 0; rank < network.ranks; rank++) {
        expect(mfut_value(done[rank], NULL, NULL) == code, "shutdown ended in different ways");
        mfut_release(done[rank]);
    }
    free(done);
    return code;
}

mfut_rpc_stats stats_of(int rank)
{
    mfut_rpc_stats stats = {.struct_size = sizeof stats};
    expect(mfut_rpc_get_stats(network.rpc[rank], &stats) == 0, "a rank has no statistics");
    return stats;
}

static void expect_idle_peer(struct keyed *item, void *arg)
{
    const struct channel *channel = arg;
    const struct peer *peer = container_of(item, struct peer, keyed);
    struct channel *callee = &network.rpc[peer->route.rank]->channel;
    struct keyed *back =
        mfi_table_find(&callee->peers, (struct id){0, (uint32_t)channel->rank}, NULL);
    size_t owed = back ? container_of(back, struct peer, keyed)->owed : 0;
    expect(!peer->lanes.first && !peer->packets.first && !peer->transfers, "a message is left");
    expect(channel->malformed || callee->malformed ||
               peer->credit + owed == standing_credit(channel, callee->rank),
           "credit was lost or made up");
}

static void expect_unused_target(struct keyed *item, void *unused)
{
    (void)unused;
    expect(container_of(item, struct target, keyed)->users == 0, "a target is still in use");
}

void expect_empty_tables(void)
{
    for (int rank = 0; rank < network.ranks; rank++) {
        mfut_rpc_stats stats = stats_of(rank);
        mfut_rpc *rpc = network.rpc[rank];
        const struct admission *admission = &rpc->admission;
        expect(stats.calls_pending + rpc->incoming.count == 0, "a call is left");
        expect(rpc->channel.waiting + rpc->channel.transfers == 0, "a message is left");
        expect(stats.owned_values + stats.forks == 0, "a value or a fork is left");
        expect(stats.handles + stats.pending_handles == 0, "a handle is left");
        expect(rpc->protocol.records + rpc->protocol.early.count == 0, "a record is left");
        expect(admission->tickets.count + admission->granted + admission->pool_escapes == 0,
               "a ticket is left");
        mfi_table_visit(&rpc->channel.peers, expect_idle_peer, &rpc->channel);
        mfi_table_visit(&rpc->channel.targets, expect_unused_target, NULL);
    }
}
