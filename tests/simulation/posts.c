/* The budget of posts, and what they cost among many ranks. SIMULATION_RANKS is the number of
 * those.
 */
#include "harness.h"
#include "rpc/posting.h"
#include "simulation.h"

#include <stdio.h>

const struct plan plan = {.name = "posts", .ranks = "1", .levels = "single"};

enum { MOST_RANKS = 1 << 16, FEW_RANKS = 8, SMALL_BUFFER = 2048, MOST_ROUNDS = 10000 };

/* An item is the number of times that it is yet to be relayed, each time to a random rank. */
static struct rank {
    mfut_rpc_mailbox *mailbox;
    mfut_future *fence;
    size_t handled;
    size_t most_unsent; /* bytes */
} ranks[MOST_RANKS];
static size_t budget;

static void note_unsent(int rank)
{
    if (network.rpc[rank]->posting.bytes > ranks[rank].most_unsent)
        ranks[rank].most_unsent = network.rpc[rank]->posting.bytes;
}

static int relay(const void *item, size_t size, int source, void *arg)
{
    (void)source;
    struct rank *rank = arg;
    uint64_t hops = *(const uint64_t *)item;
    rank->handled++;
    return hops-- ? mfut_rpc_post(rank->mailbox, pick(network.ranks), &hops, size) : 0;
}

static void prepare_rank(int rank)
{
    ranks[rank] = (struct rank){0};
    network.rpc[rank]->roster.post_budget = budget;
    expect_ok(mfut_rpc_open_mailbox(network.rpc[rank], "relay", relay, &ranks[rank],
                                    &ranks[rank].mailbox));
}

static void open_ranks(int count, size_t bytes)
{
    budget = bytes;
    seed_draws(1);
    network.before_serving = prepare_rank;
    open_network(count, SIZE_MAX);
    network.weather.whole = 100;
}

static int post(int from, int to, uint64_t hops)
{
    int code = try_post(ranks[from].mailbox, to, &hops, sizeof hops);
    note_unsent(from);
    return code;
}

/* All that is in flight arrives. Then each rank from `first` on is polled until it has no work. */
static void advance_from(int first)
{
    while (network.in_flight)
        hand_over(0);
    for (int rank = first; rank < network.ranks; rank++)
        do
            poll_rank(rank);
        while (has_work(rank));
}

/* Gives the number of items that have ever been handled. */
static size_t fence_all(void)
{
    size_t handled = 0;
    for (int rank = 0; rank < network.ranks; rank++)
        expect_ok(mfut_rpc_fence(network.rpc[rank], &ranks[rank].fence));
    for (int round = 0; round < MOST_ROUNDS && !mfut_done(ranks[0].fence); round++)
        advance_from(0);
    for (struct rank *rank = ranks; rank < ranks + network.ranks; rank++) {
        expect(mfut_value(rank->fence, NULL, NULL) == 0, "a fence did not succeed");
        mfut_release(rank->fence);
        handled += rank->handled;
    }
    return handled;
}

START_TEST(the_fullest_buffers_go_first_when_the_budget_is_short)
{
    static const size_t posted[] = {0, 10, 40, 20, 50, 1}, sent[] = {0, 0, 40, 0, 50, 0};
    open_ranks(FEW_RANKS, (size_t)4 * SMALL_BUFFER);
    for (int to = 1; to <= 5; to++) {
        expect(network.in_flight == 0, "a buffer left while the budget was enough");
        for (size_t i = 0; i < posted[to]; i++)
            expect_ok(post(0, to, 0));
    }
    advance_from(1);
    for (int to = 1; to <= 5; to++)
        expect(ranks[to].handled == sent[to], "the wrong buffers left");
    expect(fence_all() == 121, "an item was lost");
    close_network();
    assert_no_problem();
}
END_TEST

START_TEST(a_program_keeps_to_the_budget_and_the_window_while_its_peers_sleep)
{
    enum { ITEMS = 100000 };
    size_t waits = 0;
    open_ranks(FEW_RANKS, (size_t)(1 + 5 * _i) * SMALL_BUFFER);
    const struct posting *posting = &network.rpc[0]->posting;
    size_t most_per_peer = posting->window + cost_of_posts(posting->buffer_size);
    for (int made = 0; made < ITEMS && waits < ITEMS;) {
        if (post(0, 1 + pick(FEW_RANKS - 1), 0) == 0) {
            made++;
            continue;
        }
        waits++;
        for (int to = 1; to < FEW_RANKS; to++)
            expect(channel_peer(&network.rpc[0]->channel, to)->posts_under_way <= most_per_peer,
                   "a window was overrun");
        advance_from(0);
    }
    expect(waits > 0, "no post had to wait");
    expect(ranks[0].most_unsent < budget + posting->buffer_size, "the budget was overrun");
    expect(fence_all() == ITEMS, "an item was lost");
    close_network();
    assert_no_problem();
}
END_TEST

START_TEST(callbacks_on_all_ranks_may_post_beyond_the_budget_without_deadlock)
{
    enum { ITEMS = 10000 };
    const uint64_t hops = 2;
    open_ranks(FEW_RANKS, SMALL_BUFFER);
    for (int rank = 0; rank < FEW_RANKS; rank++) {
        struct dispatch_frame callback;
        frame_enter(&callback);
        for (int i = 0; i < ITEMS; i++)
            expect_ok(mfut_rpc_post(ranks[rank].mailbox, pick(FEW_RANKS), &hops, sizeof hops));
        frame_leave(&callback);
        expect(stats_of(rank).post_bytes_unsent > 10 * budget, "the budget was not short");
    }
    expect(fence_all() == (hops + 1) * ITEMS * FEW_RANKS, "an item was lost");
    close_network();
    assert_no_problem();
}
END_TEST

/* Prints the memory of rank 0, and how well the first `senders` ranks have packed their items. */
static void report_and_close(const char *load, int senders)
{
    const mfut_rpc *rpc = network.rpc[0];
    size_t items = 0, frames = 0;
    for (int rank = 0; rank < senders; rank++) {
        items += stats_of(rank).posts_made;
        frames += network.rpc[rank]->posting.frames_sent;
    }
    printf("%d ranks, %s: rank 0 has %zu KiB of buffers at most, %zu of slots, %zu of %zu peers; "
           "%.1f items for each frame; %zu waves for the fence\n",
           network.ranks, load, ranks[0].most_unsent >> 10,
           (size_t)network.ranks * sizeof(struct post_slot) >> 10,
           rpc->channel.peers.count * sizeof(struct peer) >> 10, rpc->channel.peers.count,
           (double)items / (double)frames, rpc->stats.waves);
    expect(ranks[0].most_unsent < POST_BUDGET + rpc->posting.buffer_size, "the budget was overrun");
    close_network();
}

static int many_ranks(void)
{
    const char *given = getenv("SIMULATION_RANKS");
    long count = given ? strtol(given, NULL, 0) : 512;
    ck_assert_msg(count >= 1 && count <= MOST_RANKS, "SIMULATION_RANKS is out of range");
    return (int)count;
}

/* One process has no room for the full buffers of thousands of ranks. So all post a little, and
 * rank 0 as much as each would in a dense exchange. */
START_TEST(a_dense_sender_keeps_to_the_budget_among_many_ranks)
{
    enum { FEW = 8, FOR_EACH_PEER = 2048, BETWEEN_ARRIVALS = 1 << 15 };
    int count = many_ranks();
    size_t dense = (size_t)count * FOR_EACH_PEER;
    open_ranks(count, 0);
    for (int rank = 0; rank < count; rank++)
        for (int i = 0; i < FEW; i++)
            expect_ok(post(rank, pick(count), 0));
    for (size_t made = 0; made < dense; made++) {
        int to = pick(count);
        for (int round = 0; round < MOST_ROUNDS && post(0, to, 0) != 0; round++)
            advance_from(0);
        if (made % BETWEEN_ARRIVALS == 0)
            advance_from(1);
    }
    expect(fence_all() == dense + (size_t)count * FEW, "an item was lost");
    report_and_close("dense", 1);
    assert_no_problem();
}
END_TEST

START_TEST(a_fence_among_many_ranks_waits_for_relayed_posts)
{
    enum { FEW = 8, HOPS = 3 };
    int count = many_ranks();
    open_ranks(count, 0);
    for (int rank = 0; rank < count; rank++)
        for (int i = 0; i < FEW; i++)
            expect_ok(post(rank, pick(count), HOPS));
    expect(fence_all() == (size_t)count * FEW * (HOPS + 1), "an item was lost");
    expect(stats_of(0).waves <= HOPS + 3, "the fence took too many waves");
    report_and_close("sparse and relayed", count);
    assert_no_problem();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_fullest_buffers_go_first_when_the_budget_is_short);
    tcase_add_loop_test(tests, a_program_keeps_to_the_budget_and_the_window_while_its_peers_sleep,
                        0, 3);
    tcase_add_test(tests, callbacks_on_all_ranks_may_post_beyond_the_budget_without_deadlock);
    tcase_add_test(tests, a_dense_sender_keeps_to_the_budget_among_many_ranks);
    tcase_add_test(tests, a_fence_among_many_ranks_waits_for_relayed_posts);
}
