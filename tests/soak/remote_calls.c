/* Remote calls, and references that ranks share. */
#include "service.h"
#include "soak.h"

#include <stdlib.h>

enum { MAX_SMALL_CALLS = 8, MAX_SMALL_WORDS = 32, MAX_LARGE_WORDS = 65536, MAX_VALUE_WORDS = 2048 };

static mfut_rpc *rpc;
static mfut_pool *pool;
static bool has_forgotten;

static void open_rpc(void)
{
    must(mfut_pool_create(1, &pool));
    must(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    register_service(rpc, pool);
    must(mfut_rpc_start(rpc));
}

static const char *draw_advancing_function(void)
{
    static const char *const functions[] = {"advance", "advance on pool", "relay"};
    return functions[draw_below(COUNT_OF(functions))];
}

static void call_with_words(size_t count, uint64_t flags)
{
    mfut_rpc_call_options options = {.struct_size = sizeof options, .flags = flags};
    uint64_t first = draw() + world_rank, *words = new_words(first, count);
    mfut_rpc_message args = {.data = words, .size = count * sizeof *words};
    const char *function = draw_advancing_function();
    mfut_future *reply;
    must(mfut_rpc_async(rpc, draw_neighbours().to, function, &args, &options, &reply));
    if (flags & MFUT_RPC_BORROW)
        must(mfut_defer(reply, free, words));
    else
        free(words);
    expect_words(function, reply, first + 1, count);
}

static void make_calls(void)
{
    for (size_t left = draw_size(MAX_SMALL_CALLS); left > 0; left--)
        call_with_words(draw_size(MAX_SMALL_WORDS), left > 1 ? MFUT_RPC_MORE : 0);
    size_t count = draw_size(MAX_LARGE_WORDS);
    call_with_words(count, draw_below(2) ? MFUT_RPC_BORROW : 0);
}

static void make_failing_calls(void)
{
    mfut_future *reply;
    must(mfut_rpc_async(rpc, draw_neighbours().to, "refuse", NULL, NULL, &reply));
    expect_failure("a call that is refused", reply, REFUSED, "refused to rank");
    must(mfut_rpc_async(rpc, draw_neighbours().to, "unheard of", NULL, NULL, &reply));
    expect_failure("a call of no function", reply, MFUT_ERR_NOT_FOUND, "unheard of");
}

static mfut_future *call_with_reference(const char *function, mfut_rref *rref, double timeout)
{
    mfut_rpc_call_options options = {.struct_size = sizeof options, .timeout = timeout};
    mfut_rpc_message args = {.rrefs = &rref, .rref_count = 1};
    mfut_future *reply;
    must(mfut_rpc_async(rpc, draw_neighbours().to, function, &args, &options, &reply));
    return reply;
}

static int fetch_returned_reference(mfut_future *reply, mfut_future *result, void *unused)
{
    (void)unused;
    mfut_rpc_message message;
    mfut_future *value;
    must(mfut_rpc_result(reply, &message));
    require(message.rref_count == 1);
    must(mfut_rref_to_here(message.rrefs[0], &value));
    return mfut_forward(result, &value);
}

static mfut_rref *make_remotely(int owner, uint64_t first, size_t count)
{
    uint64_t *words = new_words(first - 1, count);
    mfut_rpc_message args = {.data = words, .size = count * sizeof *words};
    mfut_rref *rref;
    must(mfut_rpc_remote(rpc, owner, draw_advancing_function(), &args, NULL, &rref));
    free(words);
    return rref;
}

/* The handle is passed on and released before its owner may have heard of it. */
static void share_remote_value(void)
{
    uint64_t first = draw() + world_rank;
    size_t count = draw_size(MAX_VALUE_WORDS);
    mfut_rref *rref = make_remotely(draw_neighbours().to, first, count);
    expect_words("a reference passed on twice", call_with_reference("pass on", rref, 0), first,
                 count);

    mfut_future *f = call_with_reference("return", rref, 0);
    must(mfut_chain(&f, fetch_returned_reference, NULL));
    expect_words("a reference that came back", f, first, count);
    mfut_rref_release(rref);
}

static void keep_promise(mfut_future *reply, void *promise)
{
    (void)reply;
    must(set_word(promise, 0));
    mfut_release(promise);
}

/* The function waits for a value that is set only when its caller has given up. */
static void give_up_on_call(bool by_cancel)
{
    mfut_future *promise;
    mfut_rref *rref;
    must(mfut_create(&promise));
    must(mfut_rref_create(rpc, promise, &rref));
    mfut_future *reply = call_with_reference("fetch", rref, by_cancel ? 0 : 1e-6 + draw_delay());
    mfut_rref_release(rref);
    must(mfut_add_done_callback(reply, keep_promise, promise));
    if (by_cancel) {
        must(mfut_cancel(reply));
        expect_failure("a cancelled call", reply, MFUT_ERR_CANCELLED, "cancel");
    } else {
        expect_failure("a call that times out", reply, MFUT_ERR_TIMEOUT, "fetch");
    }
}

/* Calls time out on a coarse clock, which takes as long as several rounds. So they do it together.
 */
static void let_calls_time_out(void)
{
    enum { BATCH = 16 };
    for (int i = 0; rounds_done() % BATCH == 0 && i < BATCH; i++)
        give_up_on_call(false);
}

static void start(void)
{
    make_calls();
    make_failing_calls();
    share_remote_value();
    give_up_on_call(true);
    let_calls_time_out();
}

static void count_tables(void)
{
    mfut_rpc_stats stats = {.struct_size = sizeof stats};
    must(mfut_rpc_get_stats(rpc, &stats));
    require(stats.malformed == 0);
    count_alive("remote calls", stats.calls_pending);
    count_alive("owned values", stats.owned_values);
    count_alive("forks", stats.forks);
    count_alive("handles", stats.handles + stats.pending_handles);
}

static void forget_reference(void)
{
    make_remotely((world_rank + 1) % world_size, 0, 1);
    has_forgotten = true;
}

static void close_rpc(void)
{
    mfut_rpc_stats stats = {.struct_size = sizeof stats};
    must(mfut_rpc_shutdown_with_stats(rpc, &stats));
    require(has_forgotten || stats.values_let_go + stats.handles_let_go == 0);
    must(mfut_pool_destroy(pool));
}

const struct activity remote_calls = {.open = open_rpc,
                                      .start = start,
                                      .count = count_tables,
                                      .forget = forget_reference,
                                      .close = close_rpc};
