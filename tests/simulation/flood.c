/* Some handlers wait for a later call to their rank, their key. The program itself cannot deadlock:
 * a key is never given up, and a pool's key goes to an executor with a lower number. */
#include "flood.h"

enum {
    MOST_BURSTS = 10,
    MOST_JOBS = 256,
    MOST_STREAMS = 8,
    MOST_REFERENCES = 300,
    LARGEST = 3 * WIRE_INLINE,
    MOST_STEPS = 400000,
    ANY_EXECUTOR = -1
};

enum behaviour { RETURNS, DEFERS, NESTS, DEFERS_FOR_KEY, STICKS_FOR_KEY };

struct job {
    struct watched_call watched;
    struct node node; /* in `unsent_keys`, and later in `deferred` */
    int from, to, function;
    enum behaviour behaviour;
    size_t size, references, reply_size;
    int runs;
    bool is_stream;   /* it is made again whenever it has been answered */
    bool may_give_up; /* by a timeout or a cancel */
    bool gave_up;
    bool key_has_come;
    struct job *waiter; /* of a key */
    void *lent;
    mfut_future *reply;   /* while it is pending */
    mfut_future *promise; /* of a deferred result, until that is set */
};

struct rank {
    struct simulated_pool pools[EXECUTORS]; /* the first is not used */
    mfut_rref *own, *foreign;               /* the second is of its last remote call, or NULL */
    int stopped_until;                      /* a step */
};

static struct world {
    int executors, steps, job_count;
    int unanswered; /* other than streams */
    int streams;
    bool has_bursts, has_time, is_closing;
    struct list unsent_keys, deferred;
    struct rank ranks[FLOOD_RANKS];
    struct job jobs[MOST_JOBS];
} world;

struct flood_totals flood_totals;

/* Each executor has two. */
static const char *const functions[2 * EXECUTORS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
static const unsigned char zeros[LARGEST];

static size_t some_size(void)
{
    int choice = pick(100);
    return sizeof(struct label) + 1 +
           (choice < 50   ? draw(70)
            : choice < 75 ? draw(WIRE_INLINE)
                          : WIRE_INLINE - 100 + draw(LARGEST - WIRE_INLINE));
}

static struct job *new_job(int from, int to, int executor)
{
    struct job *job = &world.jobs[world.job_count++];
    *job = (struct job){.from = from, .to = to, .size = some_size()};
    job->watched.executor = executor == ANY_EXECUTOR ? pick(world.executors) : executor;
    job->function = 2 * job->watched.executor + chance(30);
    job->reply_size = chance(70) ? sizeof(struct label) : some_size();
    job->references = chance(85) ? 0 : 1 + draw(3);
    if (draw(1000) < 12) { /* a frame that is longer than a packet */
        job->references = chance(90) ? 45 : MOST_REFERENCES;
        job->size = job->references == MOST_REFERENCES ? job->size : WIRE_INLINE;
    }
    job->watched.cost =
        cost_of_call(&(struct frame){.size = job->size, .fork_count = job->references});
    return job;
}

static bool has_spare_jobs(void)
{
    return world.job_count < MOST_JOBS - 2 && !world.is_closing;
}

static void send_job(struct job *job);

static void on_reply(mfut_future *reply, void *arg)
{
    struct job *job = arg;
    int code = mfut_value(reply, NULL, NULL);
    job->gave_up = job->may_give_up && (code == MFUT_ERR_CANCELLED || code == MFUT_ERR_TIMEOUT);
    flood_totals.timeouts += code == MFUT_ERR_TIMEOUT;
    expect(code == 0 || job->gave_up || world.is_closing, mfut_last_error());
    expect(code || job->runs == 1, "a call was answered without its handler");
    free(job->lent);
    mfut_release(job->reply);
    job->reply = job->lent = NULL;
    if (!job->is_stream) {
        world.unanswered--;
    } else if (!world.is_closing &&
               (world.has_bursts || world.unanswered || world.unsent_keys.first)) {
        flood_totals.streamed++;
        job->runs = 0;
        send_job(job);
    } else {
        world.streams--;
    }
}

/* The fetch has a lane of its own, and so often arrives before the call that makes its value. */
static void send_remote(struct job *job, const mfut_rpc_message *args)
{
    mfut_rref *made = NULL;
    expect_ok(mfut_rpc_remote(network.rpc[job->from], job->to, functions[job->function], args, NULL,
                              &made));
    expect_ok(chance(50) ? mfut_rref_ready(made, &job->reply)
                         : mfut_rref_to_here(made, &job->reply));
    mfut_rref *old = world.ranks[job->from].foreign;
    world.ranks[job->from].foreign = made;
    mfut_rref_release(old);
}

static void send_job(struct job *job)
{
    const struct rank *rank = &world.ranks[job->from];
    mfut_rref *rrefs[MOST_REFERENCES];
    for (size_t i = 0; i < job->references; i++)
        rrefs[i] = rank->foreign && i < 2 && chance(50) ? rank->foreign : rank->own;
    unsigned char *bytes =
        memcpy(resize(NULL, job->size), &(struct label){&job->watched}, sizeof(struct label));
    bytes[job->size - 1] = (unsigned char)(job - world.jobs);
    mfut_rpc_message args = {bytes, job->size, rrefs, job->references};
    mfut_rpc_call_options options = {.struct_size = sizeof options};
    if (job->may_give_up && chance(50))
        options.timeout = (double)(1 + draw(100)) / 1000;
    options.flags = chance(20) ? MFUT_RPC_MORE : 0;
    world.unanswered += !job->is_stream;
    if (!job->may_give_up && chance(15)) {
        send_remote(job, &args);
    } else {
        job->lent = chance(40) ? bytes : NULL;
        options.flags |= job->lent ? MFUT_RPC_BORROW : 0;
        expect_ok(mfut_rpc_async(network.rpc[job->from], job->to, functions[job->function], &args,
                                 &options, &job->reply));
    }
    if (!job->lent)
        free(bytes);
    wake_rank(job->from);
    expect_ok(mfut_add_done_callback(job->reply, on_reply, job));
}

static void keep_promise(struct job *job)
{
    mfut_future *promise = job->promise;
    job->promise = NULL;
    expect_ok(mfut_set_result(promise, zeros, job->reply_size));
    mfut_release(promise);
    wake_rank(job->to);
}

static void turn_key(struct job *waiter)
{
    waiter->key_has_come = true;
    if (waiter->behaviour == STICKS_FOR_KEY && waiter->runs)
        world.ranks[waiter->to].pools[waiter->watched.executor].is_stuck = false;
    if (waiter->promise)
        keep_promise(waiter);
}

static int work(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    const unsigned char *bytes = call->args->data;
    struct job *job =
        container_of(((const struct label *)call->args->data)->call, struct job, watched);
    flood_totals.handlers++;
    stop_counting(&job->watched, job->to);
    expect(++job->runs == 1, "a handler ran twice");
    expect(call->rpc == network.rpc[job->to] && call->source == job->from &&
               call->args->size == job->size && call->args->rref_count == job->references &&
               bytes[job->size - 1] == job - world.jobs,
           "a call changed on its way");
    if (job->waiter)
        turn_key(job->waiter);
    if (job->behaviour == NESTS && has_spare_jobs()) {
        struct job *nested = new_job(job->to, pick(network.ranks), ANY_EXECUTOR);
        nested->behaviour = chance(30) ? NESTS : RETURNS;
        send_job(nested);
        return mfut_set_from(result, nested->reply);
    }
    if (job->behaviour == RETURNS || job->behaviour == NESTS || job->key_has_come ||
        world.is_closing)
        return mfut_set_result(result, zeros, job->reply_size);
    if (job->behaviour == DEFERS)
        list_append(&world.deferred, &job->node);
    if (job->behaviour == STICKS_FOR_KEY) {
        world.ranks[job->to].pools[job->watched.executor].is_stuck = true;
        flood_totals.stuck_pools++;
    }
    expect_ok(mfut_create(&job->promise));
    return mfut_set_from(result, job->promise);
}

static bool is_running(int rank)
{
    return world.steps >= world.ranks[rank].stopped_until;
}

static void add_key(struct job *job)
{
    bool sticks = job->watched.executor > 0 && chance(70);
    job->behaviour = sticks ? STICKS_FOR_KEY : DEFERS_FOR_KEY;
    int from = chance(50) ? job->from : pick(network.ranks);
    struct job *key = new_job(from, job->to, sticks ? pick(job->watched.executor) : ANY_EXECUTOR);
    key->waiter = job;
    list_append(&world.unsent_keys, &key->node);
}

static void cancel(const struct job *job)
{
    if (!job->may_give_up || !job->reply || !is_running(job->from))
        return;
    mfut_future *reply = mfut_retain(job->reply);
    expect_ok(mfut_cancel(reply));
    mfut_release(reply);
    wake_rank(job->from);
}

/* Calls between two ranks, one way or both, mostly to one executor. */
static void burst(int one, int other)
{
    int executor = pick(world.executors);
    bool is_mutual = chance(50);
    for (int calls = 1 + pick(8); calls > 0 && has_spare_jobs(); calls--) {
        bool is_back = is_mutual && chance(50);
        if (!is_running(is_back ? other : one))
            continue;
        struct job *job = new_job(is_back ? other : one, is_back ? one : other,
                                  chance(75) ? executor : ANY_EXECUTOR);
        int choice = pick(100);
        if (choice < 20)
            add_key(job);
        else if (choice < 45)
            job->behaviour = choice < 33 ? DEFERS : NESTS;
        job->may_give_up = chance(25);
        send_job(job);
        if (chance(40))
            cancel(&world.jobs[pick(world.job_count)]);
    }
}

static void start_streams(int to)
{
    int executor = pick(world.executors);
    for (int count = 1 + pick(MOST_STREAMS); count > 0; count--) {
        struct job *job = new_job(pick(network.ranks), to, executor);
        job->is_stream = true;
        job->references = 0;
        job->watched.cost = cost_of_call(&(struct frame){.size = job->size});
        world.streams++;
        send_job(job);
    }
}

static bool send_key(void)
{
    struct node *node = list_pop(&world.unsent_keys);
    if (node)
        send_job(container_of(node, struct job, node));
    return node != NULL;
}

static bool give_deferred_result(void)
{
    struct node *node = list_pop(&world.deferred);
    if (node)
        keep_promise(container_of(node, struct job, node));
    return node != NULL;
}

static bool run_pool(int rank, int executor)
{
    wake_rank(rank);
    return is_running(rank) && run_next_task(&world.ranks[rank].pools[executor]);
}

/* With nothing in flight: does something that can be done, if there is any. Keys come last, so that
 * as much as possible has piled up in their way. Time stands still, so no timeout helps. */
static bool do_anything(void)
{
    bool any = false, is_any_stopped = false;
    for (int rank = 0; rank < network.ranks; rank++) {
        is_any_stopped |= !is_running(rank);
        for (int executor = 1; executor < world.executors; executor++)
            any |= run_pool(rank, executor);
        if (is_running(rank) && has_work(rank)) {
            poll_rank(rank);
            any = true;
        }
    }
    return any || give_deferred_result() || is_any_stopped || (!world.has_bursts && send_key());
}

/* False if nothing can happen any more. */
static bool step(void)
{
    int rank = pick(network.ranks), choice = pick(1000);
    world.steps++;
    if (world.has_time && choice < 30)
        network.now += (int64_t)draw(60) * MILLISECOND;
    if (world.has_time && choice < 4)
        world.ranks[rank].stopped_until = world.steps + pick(150);
    if (choice >= 30 && choice < 38)
        send_key();
    else if (choice >= 40 && choice < 70)
        give_deferred_result();
    else if (choice >= 70 && choice < 250)
        run_pool(rank, pick(world.executors));
    else if (!network.in_flight)
        return do_anything();
    else if (choice >= 400 && draw_event())
        rank = hand_over(0);
    if (choice >= 250 && is_running(rank) && chance(80))
        poll_rank(rank);
    return true;
}

static void open_world(void)
{
    static const size_t bounds[] = {1, 1500, 6000, 20000, 60000, 200000};
    struct limits limits[FLOOD_RANKS];
    int ranks = 1 + pick(FLOOD_RANKS);
    bool differ = chance(50);
    for (int rank = 0; rank < ranks; rank++) {
        size_t bound = bounds[draw(sizeof bounds / sizeof *bounds)];
        limits[rank] = rank && !differ ? limits[0] : (struct limits){SIZE_MAX, bound + draw(bound)};
    }
    memset(&world, 0, offsetof(struct world, jobs));
    open_network_with(ranks, limits, differ);
    watch_bound(limits);
    network.weather = some_weather();
    world.executors = 1 + pick(EXECUTORS);
    world.has_time = chance(50);
    for (int i = 0; i < ranks; i++) {
        struct rank *rank = &world.ranks[i];
        mfut_future *value = NULL;
        for (int f = 0; f < 2 * world.executors; f++)
            expect_ok(mfut_rpc_register(network.rpc[i], functions[f], work, NULL,
                                        f < 2 ? NULL : as_pool(&rank->pools[f / 2])));
        expect_ok(mfut_create(&value));
        expect_ok(mfut_set_result(value, NULL, 0));
        expect_ok(mfut_rref_create(network.rpc[i], value, &rank->own));
        mfut_release(value);
    }
}

/* Streams go on until all else has ended, so whatever they starve keeps this from coming to rest.
 */
static bool run_until_idle(void)
{
    while (step())
        if (!expect(world.steps < MOST_STEPS, "a call or a reply starved"))
            return false;
    return expect(world.unanswered + world.streams == 0, DEADLOCK);
}

static void release_references(void)
{
    for (struct rank *rank = world.ranks; rank < world.ranks + network.ranks; rank++) {
        mfut_rref_release(rank->own);
        mfut_rref_release(rank->foreign);
        rank->own = rank->foreign = NULL;
    }
}

static void check_jobs(void)
{
    size_t never_run = 0, dropped = 0;
    for (const struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        expect(job->runs == 1 || job->gave_up, "a call was lost");
        never_run += job->runs == 0;
    }
    for (int rank = 0; rank < network.ranks; rank++) {
        dropped += stats_of(rank).calls_dropped;
        expect(stats_of(rank).malformed == 0, "a sound message was refused");
    }
    expect(never_run == dropped, "a call ran though it was dropped, or was lost");
    flood_totals.dropped += dropped;
}

/* After a problem too, nothing may be left for the next seed. */
static void close_world(void)
{
    world.is_closing = true;
    close_network();
    release_references();
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        if (job->promise)
            keep_promise(job);
    for (struct rank *rank = world.ranks; rank < world.ranks + network.ranks; rank++)
        for (struct simulated_pool *pool = rank->pools; pool < rank->pools + EXECUTORS; pool++)
            for (pool->is_stuck = false; run_next_task(pool);)
                continue;
    for (struct rank *rank = world.ranks; rank < world.ranks + network.ranks; rank++)
        for (int executor = 1; executor < EXECUTORS; executor++)
            expect(rank->pools[executor].references == 0, "a pool is still retained");
}

void run_flood(uint64_t seed)
{
    seed_draws(seed);
    open_world();
    int busiest = pick(network.ranks);
    unsigned pace = 50 + (unsigned)pick(47);
    world.has_bursts = true;
    if (chance(15))
        start_streams(busiest);
    for (int bursts = 1 + pick(MOST_BURSTS); bursts > 0; bursts--) {
        int from = pick(network.ranks);
        burst(from, chance(60) ? busiest : pick(network.ranks));
        while (chance(pace))
            step();
    }
    world.has_bursts = false;
    if (run_until_idle()) {
        release_references();
        run_until_idle();
        check_jobs();
        expect_empty_tables();
        expect_ok(await_shutdown());
    }
    close_world();
}
