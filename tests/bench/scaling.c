/* Whether the cost of an item depends on how many there are. Work and baseline handle the same
 * number of items: the work in one batch, and the baseline in ten of a tenth of the size. */
#include "bench.h"

#include <stdio.h>

enum { SCALE = 10 };

static mfut_future *futures[MOST_AT_ONCE];

static struct {
    void (*run)(int items, int size);
    void (*batch)(int size);
} measured;

static void in_batches(int items, int size)
{
    for (int done = 0; done < items; done += size)
        measured.batch(size);
}

static void all_at_once(int items)
{
    measured.run(items, items);
}

static void a_tenth_at_once(int items)
{
    measured.run(items, items / SCALE);
}

static void run_sizes(const char *what, void (*run)(int items, int size))
{
    measured.run = run;
    for (int size = MOST_AT_ONCE / SCALE; size <= MOST_AT_ONCE; size *= SCALE) {
        char name[64], baseline[32];
        snprintf(name, sizeof name, "%s, %d,000 at once", what, size / 1000);
        snprintf(baseline, sizeof baseline, "%d,000 at once", size / SCALE / 1000);
        run_row(&(struct row){name, size, all_at_once, a_tenth_at_once, baseline, 1.5}, NULL);
    }
}

static void run_batches(const char *what, void (*batch)(int size))
{
    measured.batch = batch;
    run_sizes(what, in_batches);
}

/* In [0, 1), and in no order. */
static double scattered(int i)
{
    return (double)((uint32_t)i * 2654435761U) / 0x1p32;
}

/* The delays are so short that no time goes to waiting for them. */
static void expire_timers(int size)
{
    for (int i = 0; i < size; i++)
        check(mfut_after(scattered(i) * 1e-6, &futures[i]));
    wait_and_release(futures, size);
}

/* As deadlines that are met do, these leave from anywhere in the order of time. */
static void cancel_timers(int size)
{
    for (int i = 0; i < size; i++)
        check(mfut_after(100 + 100 * scattered(i), &futures[i]));
    for (int i = 0; i < size; i++) {
        check(mfut_cancel(futures[i]));
        check_answer(mfut_wait(futures[i]), MFUT_ERR_CANCELLED);
        mfut_release(futures[i]);
    }
}

void run_local_scaling(void)
{
    run_batches("links of a chain", one_chain);
    run_batches("inputs to collect_all", one_collection);
    run_batches("timers that expire", expire_timers);
    run_batches("timers that are cancelled", cancel_timers);
}

/* All receives are pending before the first message is sent. They match in the order posted, so
 * MPI's own search for a match does not grow. */
static void receive(int size)
{
    static int64_t numbers[MOST_AT_ONCE];
    if (world_rank == 1) {
        MPI_Barrier(MPI_COMM_WORLD);
        for (int64_t i = 0; i < size; i++)
            MPI_Send(&i, 1, MPI_INT64_T, 0, 0, MPI_COMM_WORLD);
        return;
    }
    for (int i = 0; i < size; i++) {
        numbers[i] = -1;
        check(mfut_irecv(&numbers[i], 1, MPI_INT64_T, 1, 0, MPI_COMM_WORLD, &futures[i]));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    wait_and_release(futures, size);
    for (int i = 0; i < size; i++)
        check_answer(numbers[i], i);
}

static void call(int items, int size)
{
    call_in_windows(items, size, 0);
}

void run_remote_scaling(void)
{
    run_batches("pending receives", receive);
    start_rpc();
    run_sizes("outstanding remote calls", call);
    stop_rpc();
}
