/* Runs one section of the benchmark. Makefile.inc says how each is launched.
 *
 * usage: bench SECTION [TEXT], to run the section's rows that have TEXT in their name */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void run_futures(void)
{
    run_figure(memory_row_name, bytes_per_promise, 112.5 /* 112, in whole bytes */);
    run_table(local_rows);
}

static void run_messages(void)
{
    run_pingpongs();
    start_rpc();
    run_table(rpc_rows);
    stop_rpc();
    run_calls_without_shared_memory();
}

static void run_threads(void)
{
    run_two_threads();
    run_handoff();
}

static void run_funneled(void)
{
    run_pools();
    run_handoff();
}

enum { PLAIN = MPI_THREAD_SINGLE, FUNNELED = MPI_THREAD_FUNNELED, MULTIPLE = MPI_THREAD_MULTIPLE };

static const struct {
    const char *name;
    void (*run)(void);
    struct section section;
} launches[] = {
    {"futures", run_futures, {"Futures", 1, .level = PLAIN}},
    {"messages", run_messages, {"Messages", 2, .level = PLAIN}},
    {"futures-multiple", run_futures, {"Futures", 1, .level = MULTIPLE, .without_targets = true}},
    {"messages-multiple",
     run_messages,
     {"Messages", 2, .level = MULTIPLE, .without_targets = true}},
    {"patterns", run_patterns, {"Patterns", 2, .level = PLAIN}},
    {"posts", run_posts, {"Posts", 2, .level = PLAIN}},
    {"local-scaling", run_local_scaling, {"Scaling", 1, .level = PLAIN}},
    {"remote-scaling", run_remote_scaling, {"Scaling", 2, .level = PLAIN}},
    {"threads", run_threads, {"Threads", 1, .level = MULTIPLE}},
    {"funneled", run_funneled, {"Pools", 1, .level = FUNNELED}},
    {"throttle", run_throttle_and_timer, {"Throttles and timers", 2, .level = PLAIN}},
    {"lateness", run_lateness, {"Idle waits", 2, .level = PLAIN}},
    {"wrappers", run_wrappers, {"Wrappers", 2, .level = PLAIN}},
    {"collectives", run_collectives, {"Collectives", 2, .level = PLAIN}},
    {"wrappers-multiple", run_wrappers_with_threads, {"Wrappers", 2, .level = MULTIPLE}},
    {"progress", run_progress_thread, {"Progress thread", 2, .level = MULTIPLE}},
};

int main(int argc, char **argv)
{
    const size_t count = sizeof launches / sizeof *launches;
    for (size_t i = 0; i < count && (argc == 2 || argc == 3); i++)
        if (strcmp(argv[1], launches[i].name) == 0) {
            begin_section(&launches[i].section, argc == 3 ? argv[2] : "");
            launches[i].run();
            end_section();
            return EXIT_SUCCESS;
        }

    fputs("usage: bench SECTION [TEXT], with a section from:", stderr);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, " %s", launches[i].name);
    fputs("\n", stderr);
    return EXIT_FAILURE;
}
