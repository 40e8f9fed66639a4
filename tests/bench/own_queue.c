/* A step of examples/own_queue.c against its twin, which enqueues the same commands on the same
 * queue, and waits for the queue and for the messages in turn.
 *
 * usage: own_queue [TEXT], on two ranks */
#define main own_queue_main
#include "../../examples/own_queue.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#include "bench.h"

static void enqueued(int steps)
{
    for (int i = 0; i < steps; i++)
        step();
}

static void by_hand(int steps)
{
    for (int i = 0; i < steps; i++) {
        MPI_Request requests[4];
        MPI_Status statuses[4];
        enqueue_packing();
        check_opencl(clFinish(queue));
        for (int side = LEFT; side <= RIGHT; side++) {
            MPI_Irecv(incoming[side], ROWS, MPI_UINT32_T, neighbours[side], !side, MPI_COMM_WORLD,
                      &requests[side]);
            MPI_Isend(outgoing[side], ROWS, MPI_UINT32_T, neighbours[side], side, MPI_COMM_WORLD,
                      &requests[2 + side]);
        }
        unbound.waitall(4, requests, statuses);
        enqueue_unpacking_and_blending();
        check_opencl(clFinish(queue));
    }
}

static void check_and_refill(bool of_work)
{
    static bool has_run;
    (void)of_work;
    if (has_run)
        compare_with_plain_c();
    fill_grid();
    has_run = true;
}

int main(int argc, char **argv)
{
    static const struct section section = {"Devices", 2, .level = MPI_THREAD_SINGLE};
    static const struct row row = {"a step of own_queue",    STEPS, enqueued, by_hand,
                                   "OpenCL and MPI by hand", 1.1};
    begin_section(&section, argc > 1 ? argv[1] : "");
    if (is_wanted(row.name)) {
        start();
        run_row(&row, check_and_refill);
        compare_with_plain_c();
        stop();
    }
    end_section();
    return EXIT_SUCCESS;
}
