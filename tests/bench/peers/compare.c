/* Runs rows of the benchmark on mfut and on a peer, in turns, in the peer's process. So both meet
 * the same baseline, the same allocator and the same state of the machine. */
#include "../bench.h"
#include "../cxx_chain.h"
#include "peer.h"

#include <dlfcn.h>
#include <stdio.h>

/* A peer's calls take a thousand times as long as the baseline, so a sample has fewer. */
enum { CALLS = 8 * WINDOW };

static struct peer rival;
static void (*rival_call)(int calls, int window);

void wrong_answer(void)
{
    die("a peer got a wrong answer");
}

static void begin(int ranks, const char *filter)
{
    static char title[64];
    static struct section section = {title, .level = MPI_THREAD_SINGLE, .without_targets = true};
    snprintf(title, sizeof title, "Beside %s %s%s", rival.name, rival.version,
             dlsym(RTLD_DEFAULT, "tc_malloc") ? " with tcmalloc" : "");
    section.ranks = ranks;
    begin_section(&section, filter);
}

static void compare_row(struct row row, workload *rivals_work)
{
    char ours[64], theirs[64];
    snprintf(ours, sizeof ours, "mfut: %s", row.name);
    snprintf(theirs, sizeof theirs, "%s: %s", rival.name, row.name);
    struct row rows[] = {row, row};
    rows[0].name = ours;
    rows[1].name = theirs;
    rows[1].work = rivals_work;
    run_rivals(rows);
}

static double rivals_bytes_per_promise(void)
{
    return rival.bytes_per_promise(PROMISES);
}

/* mfut goes first because it keeps its slabs, so that the peer finds nothing to reuse. */
static void compare_memory(void)
{
    char name[64];
    snprintf(name, sizeof name, "mfut: %s", memory_row_name);
    run_figure(name, bytes_per_promise, NO_TARGET);
    snprintf(name, sizeof name, "%s: %s", rival.name, memory_row_name);
    run_figure(name, rivals_bytes_per_promise, NO_TARGET);
}

static void rivals_chains(int items)
{
    for (int done = 0; done < items; done += LINKS)
        rival.chain(LINKS);
}

static void cxx_chains(int items)
{
    for (int done = 0; done < items; done += LINKS)
        check_answer(cxx_chain_with_a_word(LINKS, 1), LINKS);
}

/* The peers' links are C++ lambdas too. */
static void compare_cxx_chains(void)
{
    struct row row = local_rows[CHAIN_ROW];
    row.name = "a C++ then in a 1,000-link chain";
    row.work = cxx_chains;
    compare_row(row, rivals_chains);
}

static void rivals_collections(int items)
{
    for (int done = 0; done < items; done += INPUTS)
        rival.collection(INPUTS);
}

void compare_futures(const struct peer *peer, const char *filter)
{
    rival = *peer;
    begin(1, filter);
    compare_memory();
    compare_row(local_rows[PROMISE_ROW], rival.promises);
    compare_row(local_rows[CHAIN_ROW], rivals_chains);
    compare_cxx_chains();
    compare_row(local_rows[COLLECTION_ROW], rivals_collections);
    end_section();
}

static void rivals_calls_one_by_one(int calls)
{
    rival_call(calls, 1);
}

static void rivals_many_calls(int calls)
{
    rival_call(calls, WINDOW);
}

void compare_calls(const char *name, const char *version, void (*call)(int calls, int window),
                   const char *filter)
{
    struct row one = rpc_rows[ONE_CALL_ROW], many = rpc_rows[MANY_CALLS_ROW];
    one.items = many.items = CALLS;
    rival = (struct peer){.name = name, .version = version};
    rival_call = call;
    begin(2, filter);
    start_rpc();
    compare_row(one, rivals_calls_one_by_one);
    compare_row(many, rivals_many_calls);
    stop_rpc();
    end_section();
}
