/* Random graphs of tasks, throttled launches, sends and chains, finalized at a random moment. */
#include "fixtures.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

const struct plan plan = {
    .name = "random_finalizing", .ranks = "1", .levels = THREADED_LEVELS, .own_init = true};

enum { ROUNDS = 150, NODES = 60, ROOTS = 24, LARGE = 1 << 17 };

enum kind { TASK, LAUNCH, SEND, CHAIN, THEN_ON, STARVED_LAUNCH, KINDS };

/* Each node but a root is started by the function of an earlier one. */
static struct node {
    enum kind kind;
    int starter;       /* -1 for a root */
    int depth, yields; /* of the node in its tree; and how long its function takes */
    int after;         /* an earlier root that a root of the kinds CHAIN and THEN_ON follows */
    mfut_future *future;
    atomic_int accepted, runs, reports;
} nodes[NODES];

static mfut_pool *pool;
static mfut_throttle *throttle;
static atomic_int refusals, other_reports;
static char message[LARGE], inboxes[NODES][LARGE];

static void start(struct node *node);

static int run(mfut_future *result, void *arg)
{
    struct node *node = arg;
    node->runs++;
    for (int i = 0; i < node->yields; i++)
        sched_yield();
    for (int i = 0; i < NODES; i++)
        if (nodes[i].starter == node - nodes)
            start(&nodes[i]);
    if (node->kind != STARVED_LAUNCH)
        return 0;
    mfut_future *never;
    char name[16];
    snprintf(name, sizeof name, "%d", (int)(node - nodes));
    int code = mfut_set_name(result, name);
    code = code ? code : mfut_irecv(NULL, 0, MPI_BYTE, 0, NODES, MPI_COMM_SELF, &never);
    return code ? code : mfut_forward(result, &never);
}

static int run_after(mfut_future *parent, mfut_future *result, void *node)
{
    (void)parent;
    return run(result, node);
}

/* A launch, so that it runs on a thread that may call MPI. */
static int send_to_self(mfut_future *result, void *arg)
{
    int tag = (int)((struct node *)arg - nodes);
    mfut_future *f;
    int code = mfut_irecv(inboxes[tag], LARGE, MPI_BYTE, 0, tag, MPI_COMM_SELF, &f);
    code = code ? code : mfut_isend(message, LARGE, MPI_BYTE, 0, tag, MPI_COMM_SELF, NULL);
    code = code ? code : mfut_chain(&f, run_after, arg);
    return code ? code : mfut_forward(result, &f);
}

static void start(struct node *node)
{
    mfut_future **out = node->starter < 0 ? &node->future : NULL;
    int code = 0;
    if (node->kind == TASK) {
        code = mfut_submit(pool, run, node, out);
    } else if (node->kind == THEN_ON) {
        code = mfut_then_on(pool, nodes[node->after].future, run_after, node, out);
    } else if (node->kind == CHAIN) {
        node->future = mfut_retain(nodes[node->after].future);
        code = mfut_chain(&node->future, run_after, node);
    } else {
        code =
            mfut_throttle_submit(throttle, 0, node->kind == SEND ? send_to_self : run, node, out);
    }
    node->accepted += code == 0;
    refusals += code != 0;
}

static void note_report(const mfut_unseen_failure *failure, void *unused)
{
    (void)unused;
    if (failure->name[0] && failure->code == MFUT_ERR_CANCELLED)
        nodes[strtol(failure->name, NULL, 10)].reports++;
    else
        other_reports++;
}

/* Waiting in vain takes finalizing a while, so only the last round has a launch that does. */
static void draw_graph(uint64_t *random, bool starves)
{
    for (int i = 0; i < NODES; i++) {
        struct node *node = &nodes[i];
        *node = (struct node){.starter = -1, .yields = (int)(next_random(random) % 8)};
        node->kind = next_random(random) % (i > 0 && i < ROOTS ? STARVED_LAUNCH : CHAIN);
        node->after = i ? (int)(next_random(random) % (unsigned)i) : 0;
        if (i < ROOTS)
            continue;
        do
            node->starter = (int)(next_random(random) % (unsigned)i);
        while (nodes[node->starter].depth == 3);
        node->depth = nodes[node->starter].depth + 1;
    }
    if (starves)
        nodes[NODES - 1].kind = STARVED_LAUNCH;
}

START_TEST(accepted_work_runs_exactly_once_and_what_is_cut_short_is_reported)
{
    uint64_t random = test_seed();
    mfut_set_unseen_handler(note_report, NULL);
    for (int round = 1; round <= ROUNDS; round++) {
        assert_ok(mfut_init(NULL));
        pool = new_pool(1 + (int)(next_random(&random) % 2));
        throttle = new_throttle(2 + next_random(&random) % 3, 0, 0);
        draw_graph(&random, round == ROUNDS);
        for (int i = 0; i < ROOTS; i++)
            start(&nodes[i]);
        for (uint64_t passes = next_random(&random) % 16; passes > 0; passes--)
            mfut_progress();
        assert_ok(mfut_finalize());

        for (int i = 0; i < NODES; i++) {
            const struct node *node = &nodes[i];
            if (node->accepted != 1 || node->runs != 1 ||
                node->reports != (node->kind == STARVED_LAUNCH))
                ck_abort_msg("round %d: node %d of kind %d was accepted %d times, ran %d times and "
                             "was reported %d times",
                             round, i, node->kind, node->accepted, node->runs, node->reports);
            mfut_release(node->future);
        }
        ck_assert(refusals == 0 && other_reports == 0);
        assert_ok(mfut_throttle_destroy(throttle));
        assert_ok(mfut_pool_destroy(pool));
    }
    mfut_set_unseen_handler(NULL, NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, accepted_work_runs_exactly_once_and_what_is_cut_short_is_reported);
}
