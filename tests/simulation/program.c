/* Random programs over the public interface, checked against a model of who refers to what.
 *
 * Every message starts with a label that says which value each of its references stands for, so
 * whoever receives one can tell that the value is still alive. */
#include "model.h"

struct totals totals;

static struct job *new_job(enum job_kind kind, int from, int to)
{
    struct job *job = &world.jobs[world.job_count++];
    *job = (struct job){.kind = kind, .from = from, .to = to, .value = NO_VALUE};
    if (kind == JOB_REMOTE || kind == JOB_CREATE) {
        job->value = world.value_count++;
        world.values[job->value] = (struct value){
            .kind = (enum sort_of_value)pick(VALUE_KINDS), .owner = to, .job = world.job_count - 1};
    }
    return job;
}

static void hold(int rank, int value, mfut_rref *rref)
{
    expect(mfut_rref_owner(rref) == world.values[value].owner, "a reference has another owner");
    if (world.handle_count < MOST_HANDLES)
        world.handles[world.handle_count++] = (struct handle){rank, value, rref};
    else
        mfut_rref_release(rref);
}

static void release(int index)
{
    mfut_rref *rref = world.handles[index].rref;
    world.handles[index] = world.handles[--world.handle_count];
    mfut_rref_release(rref);
}

static union letter *new_letter(void)
{
    union letter *letter = malloc(sizeof *letter);
    if (!letter)
        abort();
    return letter;
}

/* With some of a rank's handles, of values before `below`, in `rrefs`. */
static mfut_rpc_message write_letter(union letter *letter, const struct job *job, int rank,
                                     int below, mfut_rref *rrefs[])
{
    struct label *label = &letter->label;
    *label = (struct label){.job = (int)(job - world.jobs), .size = sizeof *label + 1};
    if (chance(25))
        label->size = chance(50) ? WIRE_INLINE + draw(2) : 60 + draw(LARGE - 60);
    for (int i = 0; i < world.handle_count; i++) {
        const struct handle *handle = &world.handles[i];
        while (handle->rank == rank && handle->value < below && label->count < MOST_REFERENCES &&
               chance(45)) {
            rrefs[label->count] = handle->rref;
            label->values[label->count++] = handle->value;
        }
    }
    letter->bytes[label->size - 1] = (unsigned char)label->job;
    return (mfut_rpc_message){letter, label->size, rrefs, (size_t)label->count};
}

/* Keeps some of its references. `extra` of them are not on the label. */
static void read_letter(const mfut_rpc_message *message, int rank, size_t extra)
{
    const union letter *letter = message->data;
    const struct label *label = message->data;
    if (!expect(message->size > sizeof *label && message->size == label->size &&
                    message->rref_count == (size_t)label->count + extra &&
                    ((const unsigned char *)letter)[label->size - 1] == label->job,
                "a message changed on its way"))
        return;
    for (int i = 0; i < label->count; i++) {
        totals.references_passed++;
        expect(world.values[label->values[i]].freed == 0, FREED_EARLY);
        expect(mfut_rref_confirmed(message->rrefs[i]), "a reference came unconfirmed");
        if (chance(60))
            hold(rank, label->values[i], mfut_rref_retain(message->rrefs[i]));
    }
}

static void destroy_value(void *letter)
{
    int index = world.jobs[((union letter *)letter)->label.job].value;
    for (int i = 0; i < world.handle_count && !world.closing; i++)
        expect(world.handles[i].value != index, FREED_EARLY);
    expect(++world.values[index].freed == 1, "a value was freed twice");
    totals.values_freed++;
    free(letter);
}

/* A message has no destructor, so it also refers to an object that nothing else keeps. */
static void set_nested(struct value *value, mfut_future *f, mfut_rpc_message message,
                       mfut_rref *rrefs[])
{
    mfut_future *witness = NULL;
    value->label = value->letter->label;
    expect_ok(mfut_create(&witness));
    expect_ok(mfut_set_object(witness, value->letter, destroy_value));
    expect_ok(mfut_rref_create(network.rpc[value->owner], witness, &rrefs[message.rref_count++]));
    expect_ok(mfut_rpc_set_result(f, &message));
    mfut_rref_release(rrefs[message.rref_count - 1]);
    mfut_release(witness);
}

/* A value refers only to older ones, since a cycle would stay until shutdown. */
static void set_value(const struct job *job, mfut_future *f)
{
    struct value *value = &world.values[job->value];
    mfut_rref *rrefs[MOST_REFERENCES + 1];
    if (value->kind == VALUE_ERROR) {
        expect_ok(mfut_set_error(f, APP_ERROR, "as planned"));
        return;
    }
    value->made++;
    value->letter = new_letter();
    mfut_rpc_message message = write_letter(value->letter, job, job->to,
                                            value->kind == VALUE_NESTED ? job->value : 0, rrefs);
    if (value->kind == VALUE_BYTES)
        expect_ok(mfut_set_result_owned(f, value->letter, message.size, destroy_value));
    else if (value->kind == VALUE_OBJECT)
        expect_ok(mfut_set_object(f, value->letter, destroy_value));
    else
        set_nested(value, f, message, rrefs);
}

static void on_reply(mfut_future *reply, void *arg)
{
    static const int fetch_codes[VALUE_KINDS] = {
        [VALUE_OBJECT] = MFUT_ERR_TYPE, [VALUE_ERROR] = APP_ERROR};
    struct job *job = arg;
    const struct value *fetched = job->kind == JOB_FETCH ? &world.values[job->value] : NULL;
    mfut_rpc_message message;
    int code = mfut_rpc_result(reply, &message);
    job->answers++;
    free(job->lent);
    if (job->cancelled && code == MFUT_ERR_CANCELLED) {
        totals.cancelled++;
    } else if (expect(code == (fetched ? fetch_codes[fetched->kind] : 0), mfut_last_error()) &&
               code == 0) {
        read_letter(&message, job->from, fetched && fetched->kind == VALUE_NESTED);
        expect(!fetched || ((const struct label *)message.data)->job == fetched->job,
               "a fetch gave another value");
    }
    mfut_release(job->reply);
    job->reply = NULL;
}

static struct job *start_call(enum job_kind kind, int from)
{
    struct job *job = new_job(kind, from, pick(network.ranks));
    if (world.handle_count && chance(50)) /* so that many ranks do not thin the sharing out */
        job->to = world.handles[pick(world.handle_count)].rank;
    if (kind == JOB_REMOTE)
        world.values[job->value].owner = job->to;

    mfut_rref *rrefs[MOST_REFERENCES], *made = NULL;
    union letter *letter = new_letter();
    mfut_rpc_message args = write_letter(letter, job, from, MOST_VALUES, rrefs);
    mfut_rpc_call_options options = {.struct_size = sizeof options,
                                     .flags = chance(20) ? MFUT_RPC_MORE : 0};
    if (kind == JOB_CALL && chance(40)) {
        options.flags |= MFUT_RPC_BORROW;
        job->lent = letter;
    }
    mfut_rpc *rpc = network.rpc[from];
    if (kind == JOB_REMOTE)
        expect_ok(
            mfut_rpc_remote(rpc, job->to, "work", &args, &options, chance(90) ? &made : NULL));
    else if (expect_ok(mfut_rpc_async(rpc, job->to, "work", &args, &options, &job->reply)))
        expect_ok(mfut_add_done_callback(job->reply, on_reply, job));
    if (made)
        hold(from, job->value, made);
    if (!job->lent)
        free(letter);
    return job;
}

static void give_result(const struct job *job, mfut_future *result)
{
    if (job->kind != JOB_CALL) {
        set_value(job, result);
        return;
    }
    mfut_rref *rrefs[MOST_REFERENCES];
    union letter letter;
    mfut_rpc_message message = write_letter(&letter, job, job->to, MOST_VALUES, rrefs);
    expect_ok(mfut_rpc_set_result(result, &message));
}

static int work(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    struct job *job = &world.jobs[((const struct label *)call->args->data)->job];
    totals.handlers++;
    if (!expect(++job->runs == 1, "a handler ran twice"))
        return APP_ERROR;
    expect(call->rpc == network.rpc[job->to] && call->source == job->from, "a call went astray");
    read_letter(call->args, job->to, 0);

    if (job->kind == JOB_CALL && world.job_count < MOST_JOBS - MOST_ACTIONS && chance(20)) {
        struct job *nested = start_call(JOB_CALL, job->to);
        nested->call = call; /* which also says that it is not to be cancelled */
        return mfut_set_from(result, nested->reply);
    }
    if (chance(30) && expect_ok(mfut_create(&job->promise))) {
        job->call = call;
        return mfut_set_from(result, job->promise);
    }
    give_result(job, result);
    return 0;
}

/* False if no result is waiting to be given. */
static bool give_deferred_result(void)
{
    for (int i = 0, first = pick(world.job_count); i < world.job_count; i++) {
        struct job *job = &world.jobs[(first + i) % world.job_count];
        if (!job->promise)
            continue;
        if (job->call && !world.closing)
            read_letter(job->call->args, job->to, 0);
        if (!world.closing)
            give_result(job, job->promise);
        mfut_release(job->promise);
        job->promise = NULL;
        return true;
    }
    return false;
}

static void create(int rank)
{
    struct job *job = new_job(JOB_CREATE, rank, rank);
    mfut_rref *rref = NULL;
    if (expect_ok(mfut_create(&job->promise)) &&
        expect_ok(mfut_rref_create(network.rpc[rank], job->promise, &rref)))
        hold(rank, job->value, rref);
    if (chance(70)) {
        set_value(job, job->promise);
        mfut_release(job->promise);
        job->promise = NULL;
    }
}

static void read_value(struct handle handle)
{
    int owner = world.values[handle.value].owner;
    mfut_future *local = NULL;
    if (handle.rank == owner && chance(50)) {
        expect_ok(mfut_rref_local(handle.rref, &local));
        mfut_release(local);
        return;
    }
    struct job *job = new_job(JOB_FETCH, handle.rank, owner);
    job->value = handle.value;
    totals.fetches++;
    if (expect_ok(mfut_rref_to_here(handle.rref, &job->reply)))
        expect_ok(mfut_add_done_callback(job->reply, on_reply, job));
}

static void cancel(struct job *job)
{
    if (!job->reply || job->call)
        return;
    mfut_future *reply = mfut_retain(job->reply);
    job->cancelled = true;
    size_t dropped = stats_of(job->from).calls_dropped;
    expect_ok(mfut_cancel(reply));
    job->dropped |= stats_of(job->from).calls_dropped > dropped;
    mfut_release(reply);
}

static void act(void)
{
    int index = pick(world.handle_count);
    int rank = world.handle_count && chance(85) ? world.handles[index].rank : pick(network.ranks);
    int choice = pick(world.handle_count ? 100 : 25);
    if (world.shutdowns[rank] || (choice >= 55 && world.shutdowns[world.handles[index].rank]))
        return;
    if (choice < 17)
        start_call(JOB_REMOTE, rank);
    else if (choice < 25)
        create(rank);
    else if (choice < 50)
        start_call(JOB_CALL, rank);
    else if (choice < 55)
        cancel(&world.jobs[world.job_count - 1 - pick(world.job_count < 3 ? 1 : 3)]);
    else if (choice < 70)
        read_value(world.handles[index]);
    else
        release(index);
}

/* Events to `slow` are mostly passed over, so that some are very late. */
static void step(int slow)
{
    if (chance(8) && give_deferred_result())
        return;
    if (!network.in_flight || chance(10)) {
        if (!poll_woken_rank())
            poll_rank(pick(network.ranks));
        return;
    }
    if (draw_event()->to == slow && chance(90))
        return;
    if (chance(20))
        hand_over(0);
    else
        deliver(0);
}

static void run_until_idle(int slow)
{
    for (int steps = 0;
         network.in_flight || poll_waiting_ranks() || give_deferred_result() || network.in_flight;
         steps++) {
        if (!expect(steps < MOST_STEPS, "the network never came to rest"))
            return;
        step(slow);
    }
}

static void release_everything(int slow)
{
    do {
        while (world.handle_count) {
            release(pick(world.handle_count));
            if (chance(50))
                step(slow);
        }
        run_until_idle(slow);
    } while (world.handle_count);
    check_values();
    expect_empty_tables();
}

/* Each rank closes as soon as it knows, while others may still be counting. */
static void shut_down(int slow)
{
    size_t alive = 0, let_go = 0;
    int open = network.ranks;
    for (int steps = 0; open && expect(steps < MOST_STEPS, "shutdown never ended"); steps++) {
        int rank = steps % network.ranks;
        if (!world.shutdowns[rank] && chance(70))
            world.shutdowns[rank] = begin_shutdown(rank);
        if (!world.closing)
            step(slow);
        else if (network.in_flight)
            hand_over(draw(network.in_flight));
        poll_rank(rank);
        if (!network.rpc[rank] || !world.shutdowns[rank] || !mfut_done(world.shutdowns[rank]))
            continue;
        mfut_rpc_stats last;
        expect_ok(mfut_value(world.shutdowns[rank], NULL, NULL));
        if (!world.closing)
            alive = check_quiet();
        world.closing = true;
        close_rank(rank, &last);
        let_go += last.values_let_go;
        open--;
    }
    expect(let_go == alive, "shutdown miscounted the values that were still referenced");
    totals.values_let_go += let_go;
}

static void clean_up(void)
{
    world.closing = true;
    close_network();
    while (give_deferred_result())
        continue;
    for (int i = 0; i < world.value_count; i++)
        expect(world.values[i].freed == world.values[i].made, "a value outlived the shutdown");
    for (int i = 0; i < world.handle_count; i++)
        expect(mfut_rref_to_here(world.handles[i].rref, NULL) == MFUT_ERR_STATE,
               "a handle outlived the shutdown");
    while (world.handle_count)
        release(0);
    for (int rank = 0; rank < network.ranks; rank++)
        mfut_release(world.shutdowns[rank]);
}

void run_program(uint64_t seed)
{
    seed_draws(seed);
    memset(&world, 0, offsetof(struct world, values));
    struct limits limits = {SIZE_MAX, chance(70) ? PTRDIFF_MAX : draw(50000)};
    open_network_with(2 + pick(chance(15) ? MOST_RANKS - 1 : 4), &limits, false);
    network.weather = some_weather();
    totals.most_ranks = network.ranks > totals.most_ranks ? network.ranks : totals.most_ranks;
    for (int rank = 0; rank < network.ranks; rank++)
        expect_ok(mfut_rpc_register(network.rpc[rank], "work", work, NULL, NULL));

    int slow = pick(2 * network.ranks);
    unsigned pace = 30 + (unsigned)pick(62);
    bool leaves_early = chance(30);
    for (int actions = 1 + pick(MOST_ACTIONS); actions > 0; actions--) {
        int rank = pick(network.ranks);
        if (leaves_early && !world.shutdowns[rank] && rank > 0 && chance(10))
            world.shutdowns[rank] = begin_shutdown(rank);
        act();
        while (chance(pace))
            step(slow);
    }
    if (chance(50))
        release_everything(slow);
    shut_down(slow);
    clean_up();
}
