/* Several threads build one random graph, and set, fail, link, cancel, release and wait for its
 * futures, and make requests of them. TEST_SEED repeats each thread's choices, though not how the
 * threads interleave.
 *
 * Races decide many outcomes, so the model does not predict them. Each node records how it ended,
 * and afterwards each must follow from the records of its inputs and from what was done to it.
 * Inputs are always older nodes, so there are no cycles.
 *
 * A new kind of node is an entry in `kinds`; a new thing to do is an entry in `actions`. */
#include "common.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

const struct plan plan = {.name = "random_graphs", .ranks = "1", .levels = USUAL_LEVELS};

enum {
    GRAPHS = SANITIZED ? 30 : 200,
    THREADS = 4,
    STEPS = 500, /* of each thread */
    MAX_NODES = THREADS * STEPS,
    MAX_INPUTS = 4,
    POOL_THREADS = 2,
    MAX_INFLIGHT = 3,
    RECENT = 12 /* most steps pick among this many newest nodes, so that threads collide */
};

struct outcome {
    int code;
    size_t size;
    uint64_t value;   /* the first bytes */
    uint64_t message; /* a hash */
};

struct node {
    const struct kind *kind;
    uint64_t salt; /* decides what its function does */
    struct node *inputs[MAX_INPUTS];
    size_t input_count;

    pthread_mutex_t mutex; /* guards the handle */
    mfut_future *handle;   /* NULL once released */

    /* Written by the first callback, and so visible to later ones with no lock of the test's. */
    struct outcome outcome;
    int endings;
    bool saw_cancel;

    /* Written by the one thread whose set succeeded. */
    struct outcome given;
    struct node *source;

    mfut_future *later; /* what the function will link; the function's own */
    int polls_left;
    atomic_int sets, function_calls, handler_calls, callbacks_due;
    atomic_bool cancelled; /* directly */
    bool expires;          /* a deadline that passes at once */
    bool cancel_may_reach; /* worked out afterwards */
};

/* `make` starts the future. Once nothing is running, `is_due` tells whether the node must have
 * ended, and `is_right` whether it could have ended as it did. */
struct kind {
    const char *name;
    size_t min_inputs, max_inputs;
    int (*make)(struct node *node, mfut_future *const inputs[], mfut_future **f);
    bool (*is_due)(const struct node *node);
    bool (*is_right)(const struct node *node);
    bool stops_cancel;
};

static struct {
    pthread_mutex_t mutex; /* guards the list; a node joins it when it has been made */
    struct node *nodes[MAX_NODES];
    size_t count;
    atomic_int running; /* work that ends by itself, given progress */
    atomic_int endings;
    mfut_pool *pool;
    mfut_throttle *throttle;
    _Atomic(const char *) complaint;
    pthread_t main_thread;
} graph = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Any thread may note a broken rule. The test asserts afterwards. */
#define expect(condition) ((condition) ? (void)0 : (void)(graph.complaint = #condition))

static bool may_call_mpi(void)
{
    return thread_level == MPI_THREAD_MULTIPLE || pthread_equal(pthread_self(), graph.main_thread);
}

/* Outcomes */

static uint64_t hash_text(const char *text)
{
    uint64_t hash = 0;
    for (; *text; text++)
        hash = hash * 131 + (unsigned char)*text;
    return hash;
}

static struct outcome outcome_of(const mfut_future *f)
{
    const void *data;
    struct outcome outcome = {.message = hash_text(mfut_error_message(f))};
    outcome.code = mfut_value(f, &data, &outcome.size);
    if (outcome.size >= sizeof outcome.value)
        memcpy(&outcome.value, data, sizeof outcome.value);
    return outcome;
}

static bool same(struct outcome a, struct outcome b)
{
    return a.code == b.code && a.size == b.size && a.value == b.value && a.message == b.message;
}

static const char *const messages[] = {"no fuel", "no spark", "no air"};

/* A failure, a small value or a large one. */
static struct outcome invent(uint64_t salt)
{
    if (salt % 4 == 0)
        return (struct outcome){.code = 1 + (int)(salt % 300),
                                .message = hash_text(messages[salt % 3])};
    return (struct outcome){.size = salt % 4 == 1 ? 64 : 8, .value = salt};
}

static int set_invented(mfut_future *f, uint64_t salt)
{
    struct outcome outcome = invent(salt);
    if (outcome.code)
        return mfut_set_error(f, outcome.code, "%s", messages[salt % 3]);
    return mfut_set_result(f, (uint64_t[8]){salt}, outcome.size);
}

static void record_ending(mfut_future *f, void *arg)
{
    struct node *node = arg;
    expect(may_call_mpi());
    node->outcome = outcome_of(f);
    node->saw_cancel = mfut_cancel_requested(f);
    node->endings++;
    graph.endings++;
}

/* Kinds of node */

static bool follows(const struct node *node, const struct node *source)
{
    return source->endings && same(node->outcome, source->outcome);
}

static bool was_cancelled(const struct node *node)
{
    return node->saw_cancel && node->outcome.code == MFUT_ERR_CANCELLED;
}

static size_t ended_inputs(const struct node *node)
{
    size_t ended = 0;
    for (size_t i = 0; i < node->input_count; i++)
        ended += node->inputs[i]->endings != 0;
    return ended;
}

static bool all_inputs_ended(const struct node *node)
{
    return ended_inputs(node) == node->input_count;
}

static void note_set(struct node *node, int code, struct outcome given, struct node *source)
{
    expect(code == 0 || code == MFUT_ERR_ALREADY_SET);
    if (code == 0 && node->sets++ == 0) {
        node->given = given;
        node->source = source;
    }
}

static void handle_cancel(mfut_future *promise, void *arg)
{
    struct node *node = arg;
    expect(may_call_mpi() && mfut_cancel_requested(promise) && node->endings == 0);
    node->handler_calls++;
    if (node->salt % 3 != 0)
        note_set(node, mfut_set_error(promise, MFUT_ERR_CANCELLED, "gave up"),
                 (struct outcome){.code = MFUT_ERR_CANCELLED, .message = hash_text("gave up")},
                 NULL);
}

static int make_promise(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)inputs;
    int code = mfut_create(f);
    return code || node->salt % 2 ? code : mfut_on_cancel(*f, handle_cancel, node);
}

/* Setting and releasing happen on threads that have been joined, so an unset one that is still
 * held stays pending. */
static bool promise_is_due(const struct node *node)
{
    return node->source ? node->source->endings : node->sets || !node->handle;
}

static bool promise_is_right(const struct node *node)
{
    if (node->sets == 0)
        return node->outcome.code == MFUT_ERR_ABANDONED;
    return node->sets == 1 && node->handler_calls <= node->saw_cancel &&
           (node->source ? follows(node, node->source) : same(node->outcome, node->given));
}

static int make_link(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)node;
    int code = mfut_create(f);
    return code ? code : mfut_set_from(*f, inputs[0]);
}

static bool link_is_right(const struct node *node)
{
    return follows(node, node->inputs[0]);
}

static void note_function_call(struct node *node, const mfut_future *parent)
{
    expect(may_call_mpi());
    expect(node->inputs[0]->endings == 1 && same(outcome_of(parent), node->inputs[0]->outcome));
    node->function_calls++;
}

/* Half of these recover from a failure, and the others pass it on. */
static int set_transformed(const struct node *node, const mfut_future *parent, mfut_future *result)
{
    struct outcome input = outcome_of(parent);
    return input.code && node->salt % 2 ? input.code
                                        : set_invented(result, node->salt / 2 + input.value);
}

static int transform(mfut_future *parent, mfut_future *result, void *node)
{
    note_function_call(node, parent);
    return set_transformed(node, parent, result);
}

static bool transformed(const struct node *node, bool passes_failure)
{
    struct outcome input = node->inputs[0]->outcome;
    return same(node->outcome,
                input.code && passes_failure ? input : invent(node->salt / 2 + input.value));
}

static int make_then(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    return mfut_then(inputs[0], transform, node, f);
}

static bool then_is_right(const struct node *node)
{
    return node->function_calls == 1 && transformed(node, node->salt % 2);
}

static int make_chain(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    *f = mfut_retain(inputs[0]);
    return mfut_chain(f, transform, node);
}

static bool chain_is_right(const struct node *node)
{
    return node->function_calls == (node->inputs[0]->outcome.code == 0) && transformed(node, true);
}

static int forward_later(mfut_future *parent, mfut_future *result, void *arg)
{
    struct node *node = arg;
    note_function_call(node, parent);
    return mfut_forward(result, &node->later);
}

/* The function keeps a link to its second input, since a handle would keep that from being
 * abandoned. */
static int make_linking_then(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    int code = make_link(node, &inputs[1], &node->later);
    return code ? code : mfut_then(inputs[0], forward_later, node, f);
}

static bool linking_then_is_right(const struct node *node)
{
    return node->function_calls == 1 && follows(node, node->inputs[1]);
}

static int make_all(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    return mfut_collect_all(inputs, node->input_count, f);
}

static bool all_is_right(const struct node *node)
{
    struct outcome expected = {0};
    for (size_t i = 0; i < node->input_count; i++) {
        struct outcome input = node->inputs[i]->outcome;
        if (input.code && (expected.code == 0 || (expected.code == MFUT_ERR_CANCELLED &&
                                                  input.code != MFUT_ERR_CANCELLED)))
            expected = input;
    }
    return same(node->outcome, expected);
}

static int make_any(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    return mfut_collect_any(inputs, node->input_count, f);
}

static bool any_is_due(const struct node *node)
{
    return ended_inputs(node) > 0;
}

static bool any_is_right(const struct node *node)
{
    return node->outcome.code == 0 && node->outcome.size == sizeof(size_t) &&
           node->outcome.value < node->input_count && node->inputs[node->outcome.value]->endings;
}

static int make_shield(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)node;
    return mfut_shield(inputs[0], f);
}

static bool shield_is_due(const struct node *node)
{
    return all_inputs_ended(node) || node->saw_cancel || mfut_cancel_requested(node->handle);
}

static bool shield_is_right(const struct node *node)
{
    return link_is_right(node) || was_cancelled(node);
}

static int poll_a_few_times(mfut_future *result, void *arg)
{
    struct node *node = arg;
    expect(may_call_mpi());
    if (--node->polls_left > 0)
        return MFUT_ERR_PENDING;
    graph.running--;
    return set_invented(result, node->salt);
}

static int make_poll(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)inputs;
    node->polls_left = 1 + (int)(node->salt % 5);
    graph.running++;
    return mfut_from_poll(poll_a_few_times, node, f);
}

static bool poll_is_right(const struct node *node)
{
    return node->polls_left == 0 && same(node->outcome, invent(node->salt));
}

static void note_timer_over(void *unused)
{
    (void)unused;
    graph.running--;
}

static int make_timer(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)inputs;
    graph.running++;
    int code = mfut_after((double)(node->salt % 4) * 1e-4, f);
    return code ? code : mfut_defer(*f, note_timer_over, NULL);
}

static bool timer_is_right(const struct node *node)
{
    return same(node->outcome, (struct outcome){0}) || was_cancelled(node);
}

static int make_deadline(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    node->expires = node->salt % 2;
    return mfut_with_timeout(inputs[0], node->expires ? 0 : 3600, f);
}

static bool deadline_is_right(const struct node *node)
{
    return link_is_right(node) || (node->expires && node->outcome.code == MFUT_ERR_TIMEOUT &&
                                   node->inputs[0]->outcome.code == MFUT_ERR_CANCELLED);
}

static int run_task(mfut_future *result, void *arg)
{
    struct node *node = arg;
    node->function_calls++;
    return set_invented(result, node->salt);
}

static int make_task(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)inputs;
    return mfut_submit(graph.pool, run_task, node, f);
}

static bool was_skipped(const struct node *node)
{
    return node->function_calls == 0 && was_cancelled(node);
}

static bool task_is_right(const struct node *node)
{
    return was_skipped(node) ||
           (node->function_calls == 1 && same(node->outcome, invent(node->salt)));
}

/* This may run ahead of the parent's callbacks, so it cannot look at their record. */
static int transform_on_pool(mfut_future *parent, mfut_future *result, void *arg)
{
    struct node *node = arg;
    expect(!pthread_equal(pthread_self(), graph.main_thread));
    node->function_calls++;
    return set_transformed(node, parent, result);
}

static int make_then_on(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    return mfut_then_on(graph.pool, inputs[0], transform_on_pool, node, f);
}

static bool then_on_is_right(const struct node *node)
{
    return was_skipped(node) || then_is_right(node);
}

/* A third of these end at once, and the others hold their slot until the pool gets to them. */
static int launch(mfut_future *result, void *arg)
{
    struct node *node = arg;
    mfut_future *task;
    expect(may_call_mpi());
    if (node->salt % 3 == 0)
        return run_task(result, node);
    int code = make_task(node, NULL, &task);
    return code ? code : mfut_forward(result, &task);
}

static int make_throttled(struct node *node, mfut_future *const inputs[], mfut_future **f)
{
    (void)inputs;
    return mfut_throttle_submit(graph.throttle, node->salt % 128, launch, node, f);
}

static const struct kind kinds[] = {
    {"promise", 0, 0, make_promise, promise_is_due, promise_is_right, false},
    {"link", 1, 1, make_link, all_inputs_ended, link_is_right, false},
    {"then", 1, 1, make_then, all_inputs_ended, then_is_right, false},
    {"chain", 1, 1, make_chain, all_inputs_ended, chain_is_right, false},
    {"linking then", 2, 2, make_linking_then, all_inputs_ended, linking_then_is_right, false},
    {"all", 0, MAX_INPUTS, make_all, all_inputs_ended, all_is_right, false},
    {"any", 1, MAX_INPUTS, make_any, any_is_due, any_is_right, false},
    {"shield", 1, 1, make_shield, shield_is_due, shield_is_right, true},
    {"poll", 0, 0, make_poll, all_inputs_ended, poll_is_right, false},
    {"timer", 0, 0, make_timer, all_inputs_ended, timer_is_right, false},
    {"deadline", 1, 1, make_deadline, all_inputs_ended, deadline_is_right, false},
    {"task", 0, 0, make_task, all_inputs_ended, task_is_right, false},
    {"then on", 1, 1, make_then_on, all_inputs_ended, then_on_is_right, false},
    {"throttled", 0, 0, make_throttled, all_inputs_ended, task_is_right, false}};

static const struct kind *const promise_kind = &kinds[0];

/* What the threads do */

struct worker {
    uint64_t random;
    struct thread thread;
    size_t request_count;
    MPI_Request requests[STEPS];
    struct node *requested[STEPS];
};

/* A node, its place in the list, and a handle of the worker's own. */
struct pick {
    struct node *node;
    size_t index;
    mfut_future *f;
};

static size_t below(struct worker *worker, size_t limit)
{
    return (size_t)(next_random(&worker->random) % limit);
}

/* Picks a node that comes before `end` and has not been released. Its `f` is NULL for bad luck. */
static struct pick pick_before(struct worker *worker, size_t end)
{
    struct pick pick = {0};
    bool anywhere = below(worker, 8) == 0;
    size_t distance = below(worker, MAX_NODES);
    pthread_mutex_lock(&graph.mutex);
    end = end < graph.count ? end : graph.count;
    if (end > 0) {
        pick.index = end - 1 - distance % (anywhere || end < RECENT ? end : RECENT);
        pick.node = graph.nodes[pick.index];
    }
    pthread_mutex_unlock(&graph.mutex);
    if (pick.node) {
        pthread_mutex_lock(&pick.node->mutex);
        pick.f = mfut_retain(pick.node->handle);
        pthread_mutex_unlock(&pick.node->mutex);
    }
    return pick;
}

static void add_node(struct worker *worker, const struct kind *kind)
{
    struct node *node = calloc(1, sizeof *node);
    if (!node)
        abort();
    mfut_future *inputs[MAX_INPUTS] = {0};
    size_t wanted = kind->min_inputs + below(worker, kind->max_inputs - kind->min_inputs + 1);
    for (size_t i = 0; i < wanted; i++) {
        struct pick pick = pick_before(worker, MAX_NODES);
        if (pick.f) {
            inputs[node->input_count] = pick.f;
            node->inputs[node->input_count++] = pick.node;
        }
    }
    size_t held = node->input_count;
    if (held < kind->min_inputs) {
        kind = promise_kind;
        node->input_count = 0;
    }
    node->kind = kind;
    node->salt = next_random(&worker->random);
    pthread_mutex_init(&node->mutex, NULL);
    expect(kind->make(node, inputs, &node->handle) == 0);
    expect(mfut_add_done_callback(node->handle, record_ending, node) == 0);
    pthread_mutex_lock(&graph.mutex);
    graph.nodes[graph.count++] = node;
    pthread_mutex_unlock(&graph.mutex);
    release_all(inputs, held);
}

static void set_or_fail(struct worker *worker, struct pick pick)
{
    uint64_t salt = next_random(&worker->random);
    if (pick.node->kind == promise_kind)
        note_set(pick.node, set_invented(pick.f, salt), invent(salt), NULL);
}

static void link_to_older(struct worker *worker, struct pick pick)
{
    struct pick source = pick_before(worker, pick.index);
    if (source.f && pick.node->kind == promise_kind)
        note_set(pick.node, mfut_set_from(pick.f, source.f), (struct outcome){0}, source.node);
    mfut_release(source.f);
}

static void cancel(struct worker *worker, struct pick pick)
{
    (void)worker;
    pick.node->cancelled = true;
    expect(mfut_cancel(pick.f) == 0);
    expect(mfut_cancel_requested(pick.f) || mfut_done(pick.f));
}

static void release_node(struct node *node)
{
    pthread_mutex_lock(&node->mutex);
    mfut_future *handle = node->handle;
    node->handle = NULL;
    pthread_mutex_unlock(&node->mutex);
    mfut_release(handle);
}

static void release(struct worker *worker, struct pick pick)
{
    (void)worker;
    release_node(pick.node);
}

static void count_callback(mfut_future *f, void *arg)
{
    struct node *node = arg;
    expect(may_call_mpi() && node->endings == 1 && same(outcome_of(f), node->outcome));
    node->callbacks_due--;
}

static void add_callback(struct worker *worker, struct pick pick)
{
    (void)worker;
    pick.node->callbacks_due++;
    expect(mfut_add_done_callback(pick.f, count_callback, pick.node) == 0);
}

static void test_future(struct worker *worker, struct pick pick)
{
    (void)worker;
    int code = mfut_wait_for(pick.f, 0);
    expect(code == MFUT_ERR_PENDING ||
           (pick.node->endings == 1 && code == pick.node->outcome.code));
}

static void make_request(struct worker *worker, struct pick pick)
{
    if (!may_call_mpi())
        return;
    expect(mfut_request(pick.f, MFUT_REQUEST_QUIET, &worker->requests[worker->request_count]) == 0);
    worker->requested[worker->request_count++] = pick.node;
}

static void check_status(const struct node *node, MPI_Status *status)
{
    int cancelled, count;
    MPI_Test_cancelled(status, &cancelled);
    MPI_Get_count(status, MPI_BYTE, &count);
    expect(node->endings == 1);
    expect(cancelled == (node->outcome.code == MFUT_ERR_CANCELLED));
    expect(node->outcome.code != 0 || (size_t)count == node->outcome.size);
}

/* Tests, cancels or frees the worker's newest request. */
static void use_request(struct worker *worker, struct pick pick)
{
    (void)pick;
    size_t choice = below(worker, 4);
    if (worker->request_count == 0)
        return;
    MPI_Request *request = &worker->requests[worker->request_count - 1];
    struct node *node = worker->requested[worker->request_count - 1];
    MPI_Status status;
    int complete = 0;
    if (choice == 0) {
        MPI_Request_free(request);
    } else if (choice == 1) {
        node->cancelled = true;
        MPI_Cancel(request);
    } else {
        MPI_Test(request, &complete, &status);
    }
    if (complete)
        check_status(node, &status);
    worker->request_count -= *request == MPI_REQUEST_NULL;
}

/* An action that is listed twice is twice as likely. */
static void (*const actions[])(struct worker *, struct pick) = {
    set_or_fail, set_or_fail,  set_or_fail, link_to_older, cancel,
    release,     add_callback, test_future, make_request,  use_request};

static int work(void *arg)
{
    struct worker *worker = arg;
    for (int step = 0; step < STEPS; step++) {
        size_t choice = below(worker, 16);
        if (choice == 0)
            sched_yield();
        if (choice < 6) {
            add_node(worker, choice < 2 ? promise_kind : &kinds[below(worker, COUNT(kinds))]);
            continue;
        }
        struct pick pick = pick_before(worker, MAX_NODES);
        size_t action = below(worker, COUNT(actions));
        if (pick.f)
            actions[action](worker, pick);
        mfut_release(pick.f);
    }
    return 0;
}

/* The model */

static int meet(mfut_future *result, void *barrier)
{
    (void)result;
    pthread_barrier_wait(barrier);
    return 0;
}

/* Once all its threads have met, the pool has finished whatever was queued before. */
static void flush_pool(void)
{
    pthread_barrier_t barrier;
    mfut_future *tasks[POOL_THREADS];
    pthread_barrier_init(&barrier, NULL, POOL_THREADS);
    for (int i = 0; i < POOL_THREADS; i++)
        expect(mfut_submit(graph.pool, meet, &barrier, &tasks[i]) == 0);
    expect(mfut_wait_all(tasks, POOL_THREADS) == 0);
    release_all(tasks, POOL_THREADS);
    pthread_barrier_destroy(&barrier);
}

/* One round with no ending is not enough: an earlier ending may queue a task behind its flush. */
static void let_running_work_end(void)
{
    for (int quiet_rounds = 0; quiet_rounds < 2 && !graph.complaint;) {
        int endings = graph.endings;
        expect(mfut_progress() == 0);
        flush_pool();
        expect(mfut_progress() == 0);
        quiet_rounds = graph.running == 0 && graph.endings == endings ? quiet_rounds + 1 : 0;
    }
}

static void trace_cancels(void)
{
    for (size_t i = graph.count; i-- > 0;) {
        struct node *node = graph.nodes[i];
        node->cancel_may_reach |= node->cancelled;
        if (!(node->cancel_may_reach || node->expires) || node->kind->stops_cancel)
            continue;
        for (size_t j = 0; j < node->input_count; j++)
            node->inputs[j]->cancel_may_reach = true;
        if (node->source)
            node->source->cancel_may_reach = true;
    }
}

static bool escaped_cancel(const struct node *node)
{
    return node && !node->endings && node->handle && !mfut_cancel_requested(node->handle);
}

/* Whether a pending node has passed its request on to all that it is waiting for. */
static bool passed_cancel_on(const struct node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (escaped_cancel(node->inputs[i]) && !(node->later && i == 1))
            return false;
    return !escaped_cancel(node->source);
}

static const char *fault_of(const struct node *node)
{
    bool requested = node->saw_cancel || mfut_cancel_requested(node->handle);
    if (node->endings != node->kind->is_due(node))
        return node->endings ? "ended too early, or twice" : "has not ended";
    if (requested && !node->cancel_may_reach)
        return "got a request to cancel from nowhere";
    if (node->endings && !node->kind->is_right(node))
        return "has the wrong outcome";
    if (node->endings && node->callbacks_due != 0)
        return "did not run each callback once";
    if (!node->endings && node->cancelled && escaped_cancel(node))
        return "lost a request to cancel";
    if (!node->endings && (requested || node->expires) && !passed_cancel_on(node))
        return "kept a request to cancel to itself";
    return NULL;
}

static void check_graph(int round)
{
    let_running_work_end();
    const char *complaint = graph.complaint;
    ck_assert_msg(!complaint, "graph %d: expected %s", round, complaint);
    trace_cancels();
    for (size_t i = 0; i < graph.count; i++) {
        const struct node *node = graph.nodes[i];
        const char *fault = fault_of(node);
        if (fault)
            ck_abort_msg("graph %d: node %zu (%s, code %d) %s", round, i, node->kind->name,
                         node->outcome.code, fault);
    }
}

static void finish_requests(struct worker *worker)
{
    for (size_t i = 0; i < worker->request_count; i++) {
        MPI_Status status;
        int complete = 0;
        MPI_Test(&worker->requests[i], &complete, &status);
        expect(complete);
        if (complete)
            check_status(worker->requested[i], &status);
    }
}

static void start_pool_and_throttle(void)
{
    mfut_throttle_options options = {
        .struct_size = sizeof options, .max_inflight = MAX_INFLIGHT, .max_bytes = 120};
    assert_ok(mfut_pool_create(POOL_THREADS, &graph.pool));
    assert_ok(mfut_throttle_create(&options, &graph.throttle));
}

static void stop_pool_and_throttle(void)
{
    mfut_throttle_stats stats = {.struct_size = sizeof stats};
    assert_ok(mfut_throttle_get_stats(graph.throttle, &stats));
    ck_assert(stats.inflight == 0 && stats.bytes == 0 && stats.queued == 0);
    ck_assert_uint_le(stats.peak_inflight, MAX_INFLIGHT);
    int code = mfut_throttle_destroy(graph.throttle);
    bool explained = false, any_failed = false;
    for (size_t i = 0; i < graph.count; i++) {
        const struct node *node = graph.nodes[i];
        if (node->kind->make == make_throttled && node->outcome.code > 0) {
            any_failed = true;
            explained |= node->outcome.code == code;
        }
    }
    ck_assert_msg(any_failed ? explained : code == 0, "the throttle ended with %d", code);
    assert_ok(mfut_pool_destroy(graph.pool));
}

static void run_graph(int round, uint64_t *random)
{
    static struct worker workers[THREADS];
    int threads = thread_level == MPI_THREAD_SINGLE ? 1 : THREADS;
    start_pool_and_throttle();
    for (int i = 0; i < threads; i++)
        workers[i] = (struct worker){.random = next_random(random)};
    for (int i = 1; i < threads; i++)
        start_thread(&workers[i].thread, work, &workers[i]);
    work(&workers[0]);
    for (int i = 1; i < threads; i++)
        join_thread(&workers[i].thread);
    check_graph(round);

    /* This abandons the promises that are left, so now everything is due. */
    for (size_t i = 0; i < graph.count; i++)
        release_node(graph.nodes[i]);
    let_running_work_end();
    for (int i = 0; i < threads; i++)
        finish_requests(&workers[i]);
    check_graph(round);
    stop_pool_and_throttle();
    ck_assert_uint_eq(live_futures(), 0);
    ck_assert_uint_eq(live_requests(), 0);
    while (graph.count > 0) {
        struct node *node = graph.nodes[--graph.count];
        pthread_mutex_destroy(&node->mutex);
        free(node);
    }
}

START_TEST(random_graphs_end_as_the_model_allows)
{
    uint64_t random = test_seed();
    graph.main_thread = pthread_self();
    for (int round = 0; round < GRAPHS; round++)
        run_graph(round, &random);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, random_graphs_end_as_the_model_allows);
}
