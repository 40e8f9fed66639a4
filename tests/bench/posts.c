/* Posts against plain messages, and the examples of posts against their twins. */
#include "bench.h"
#include "resident.h"
#include "twins.h"

#include <mfut/rpc.h>
#include <stdlib.h>
#include <unistd.h>

enum { POSTS = 200000, DRAWS = 2000000, SCALE = 20, EDGES = 32 << SCALE, FLOOD = 50000000 };

static mfut_rpc *rpc;
static mfut_rpc_mailbox *mailbox;
static int64_t sum;
static double peak;

static int add(const void *item, size_t size, int source, void *unused)
{
    (void)size, (void)source, (void)unused;
    sum += *(const int64_t *)item;
    return MFUT_SUCCESS;
}

static void open_rpc(mfut_rpc_item_fn *fn)
{
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_open_mailbox(rpc, "add", fn, NULL, &mailbox));
    check(mfut_rpc_start(rpc));
}

static void end_phase(void)
{
    mfut_future *fence = NULL;
    check(mfut_rpc_fence(rpc, &fence));
    wait_and_release(&fence, 1);
}

/* Each rank sends as many as it handles, here and in the baseline. */
static void post_both_ways(int items)
{
    sum = 0;
    for (int64_t i = 0; i < items; i++)
        check(mfut_rpc_post(mailbox, 1 - world_rank, &i, sizeof i));
    end_phase();
    check_answer(sum, (long)items * (items - 1) / 2);
}

static void send_both_ways(int items)
{
    int64_t out[WINDOW], in[WINDOW];
    MPI_Request requests[2 * WINDOW];
    for (int64_t first = 0; first < items; first += WINDOW) {
        for (int i = 0; i < WINDOW; i++)
            MPI_Irecv(&in[i], 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, &requests[i]);
        for (int i = 0; i < WINDOW; i++) {
            out[i] = first + i;
            MPI_Isend(&out[i], 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD,
                      &requests[WINDOW + i]);
        }
        unbound.waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < WINDOW; i++)
            check_answer(in[i], first + i);
    }
}

static void run_against_messages(const char *name, double target)
{
    if (!is_wanted(name))
        return;
    open_rpc(add);
    run_row(&(struct row){name, POSTS, post_both_ways, send_both_ways,
                          "a message, in windows of 64", target},
            NULL);
    check(mfut_rpc_shutdown(rpc));
}

static void look_at_memory(int64_t number)
{
    double now = number % 65536 == 0 ? resident_bytes() : 0;
    peak = now > peak ? now : peak;
}

static int add_and_look(const void *item, size_t size, int source, void *unused)
{
    look_at_memory(*(const int64_t *)item);
    return add(item, size, source, unused);
}

static double growth_in_flood(void)
{
    open_rpc(add_and_look);
    double before = peak = resident_bytes();
    sum = 0;
    if (world_rank == 1)
        sleep(1);
    for (int64_t i = 0; world_rank == 0 && i < FLOOD; i++) {
        check(mfut_rpc_post(mailbox, 1, &i, sizeof i));
        look_at_memory(i);
    }
    end_phase();
    check_answer(sum, world_rank * ((long)FLOOD * (FLOOD - 1) / 2));
    check(mfut_rpc_shutdown(rpc));
    double growth = (peak - before) / (1 << 20);
    MPI_Allreduce(MPI_IN_PLACE, &growth, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return growth;
}

/* Each sample's answer is checked before the next, outside its time. */
static bool has_answer;

static void check_histogram(bool of_work)
{
    (void)of_work;
    if (has_answer)
        histogram_check(DRAWS);
    has_answer = true;
}

static void check_search(bool of_work)
{
    (void)of_work;
    if (has_answer)
        bfs_check();
    has_answer = true;
}

static void run_twins(void)
{
    static const char twin[] = "its twin with MPI_Alltoallv";
    static const struct row rows[] = {
        {"a draw of histogram", DRAWS, histogram_with_posts, histogram_by_hand, twin, NO_TARGET},
        {"an edge of bfs, at scale 20", EDGES, bfs_with_posts, bfs_by_hand, twin, 1.3}};
    packing_open(EDGES);
    if (is_wanted(rows[0].name)) {
        histogram_open();
        run_row(&rows[0], check_histogram);
        check_histogram(false);
        histogram_close();
    }
    has_answer = false;
    if (is_wanted(rows[1].name)) {
        bfs_open(SCALE);
        run_row(&rows[1], check_search);
        check_search(false);
        bfs_close();
    }
    packing_close();
}

void run_posts(void)
{
    run_figure("50,000,000 posts at a sleeping rank, MiB", growth_in_flood, 32);
    run_against_messages("8-byte post", 0.07);
    run_twins();
    setenv("MFUT_RPC_SHM", "off", true);
    run_against_messages("8-byte post, MFUT_RPC_SHM=off", NO_TARGET);
}
