/* What throttles, pools and timers cost. Both sides of a pipeline row use the same few buffers, so
 * the page faults that a throttle saves in real use do not hide what it costs. */
#include "bench.h"

#include <stdlib.h>
#include <time.h>

enum { IN_FLIGHT = 4, BLOCKS = 200, BLOCK_WORDS = 65536 / sizeof(uint32_t) };
enum { TASKS = 100000, TASK_SAMPLES = 21 };

static uint32_t block[BLOCK_WORDS];
static mfut_pool *consumer_pool;
static long blocks_digested;

/* The consumer's work: each step needs the one before, so the compiler cannot shorten it. */
static void digest(void)
{
    uint32_t hash = 1;
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        hash = (hash ^ block[i]) * 16777619;
    blocks_digested += hash % 2; /* it stays odd, because every word is even */
}

static void fill_block(void)
{
    for (uint32_t i = 0; i < BLOCK_WORDS; i++)
        block[i] = 2 * i;
}

static void launch_throttled(mfut_task_fn *launch, int items)
{
    mfut_throttle *throttle;
    mfut_throttle_options options = {.struct_size = sizeof options, .max_inflight = IN_FLIGHT};
    check(mfut_throttle_create(&options, &throttle));
    for (int i = 0; i < items; i++)
        check(mfut_throttle_submit(throttle, sizeof block, launch, NULL, NULL));
    check(mfut_throttle_destroy(throttle));
}

/* A pipeline from rank 0 to rank 1. */

static mfut_future *send_block(void)
{
    MPI_Request request;
    mfut_future *sent;
    MPI_Issend(block, BLOCK_WORDS, MPI_UINT32_T, 1, 0, MPI_COMM_WORLD, &request);
    check(mfut_from_request(&request, 0, &sent));
    return sent;
}

static int launch_send(mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *sent = send_block();
    return mfut_forward(result, &sent);
}

static void receive_blocks(int items)
{
    blocks_digested = 0;
    for (int i = 0; i < items; i++) {
        MPI_Recv(block, BLOCK_WORDS, MPI_UINT32_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        digest();
    }
    check_answer(blocks_digested, items);
}

static void start_all_then_wait(mfut_future *(*start)(void), int items)
{
    static mfut_future *futures[BLOCKS];
    for (int i = 0; i < items; i++)
        futures[i] = start();
    wait_and_release(futures, items);
}

static void sends_throttled(int items)
{
    if (world_rank == 0)
        launch_throttled(launch_send, items);
    else
        receive_blocks(items);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void sends_unthrottled(int items)
{
    if (world_rank == 0)
        start_all_then_wait(send_block, items);
    else
        receive_blocks(items);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* A pipeline from the main thread to a pool of one thread. */

static int digest_task(mfut_future *result, void *arg)
{
    (void)result;
    (void)arg;
    digest();
    return MFUT_SUCCESS;
}

static mfut_future *submit_block(void)
{
    mfut_future *digested;
    if (!consumer_pool)
        check(mfut_pool_create(1, &consumer_pool));
    check(mfut_submit(consumer_pool, digest_task, NULL, &digested));
    return digested;
}

static int launch_task(mfut_future *result, void *arg)
{
    (void)arg;
    mfut_future *digested = submit_block();
    return mfut_forward(result, &digested);
}

static void tasks_throttled(int items)
{
    blocks_digested = 0;
    launch_throttled(launch_task, items);
    check_answer(blocks_digested, items);
}

static void tasks_unthrottled(int items)
{
    blocks_digested = 0;
    start_all_then_wait(submit_block, items);
    check_answer(blocks_digested, items);
}

static int do_nothing(mfut_future *result, void *arg)
{
    (void)result;
    (void)arg;
    return MFUT_SUCCESS;
}

/* From the first submission until every task has ended and its handle is released. */
static double nanoseconds_per_empty_task(int threads)
{
    static mfut_future *tasks[TASKS];
    double samples[TASK_SAMPLES];
    mfut_pool *pool;
    check(mfut_pool_create(threads, &pool));
    for (int sample = 0; sample < TASK_SAMPLES; sample++) {
        double start = MPI_Wtime();
        for (int i = 0; i < TASKS; i++)
            check(mfut_submit(pool, do_nothing, NULL, &tasks[i]));
        wait_and_release(tasks, TASKS);
        samples[sample] = (MPI_Wtime() - start) * 1e9 / TASKS;
    }
    check(mfut_pool_destroy(pool));
    return quantile(samples, TASK_SAMPLES, 0.5);
}

static double empty_task_on_one_thread(void)
{
    return nanoseconds_per_empty_task(1);
}

static double empty_task_on_every_cpu(void)
{
    return nanoseconds_per_empty_task(0);
}

static double percent_of_core_in_timer_wait(void)
{
    mfut_future *timer;
    double start = MPI_Wtime();
    clock_t cpu_start = clock();
    check(mfut_after(1, &timer));
    check(mfut_wait(timer));
    double cpu_seconds = (double)(clock() - cpu_start) / CLOCKS_PER_SEC;
    double seconds = MPI_Wtime() - start;
    mfut_release(timer);
    if (seconds < 0.99)
        die("the timer ended early");
    return 100 * cpu_seconds / seconds;
}

/* The ratios are of times, and the target is 95% of the throughput. */
static void run_pipeline(const char *name, workload *work, workload *baseline)
{
    fill_block();
    run_row(&(struct row){name, BLOCKS, work, baseline, "the same with no throttle", 1 / 0.95},
            NULL);
}

void run_throttle_and_timer(void)
{
    run_pipeline("64 KiB to a rank, throttled to 4", sends_throttled, sends_unthrottled);
    run_figure("a 1 s timer wait, % of a core", percent_of_core_in_timer_wait, 10);
}

void run_pools(void)
{
    run_figure("an empty task, pool of one thread, ns", empty_task_on_one_thread, 1000);
    run_figure("an empty task, pool on every CPU, ns", empty_task_on_every_cpu, 1000);
    run_pipeline("64 KiB to a pool, throttled to 4", tasks_throttled, tasks_unthrottled);
    if (consumer_pool)
        check(mfut_pool_destroy(consumer_pool));
}
