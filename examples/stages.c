/* A pipeline in which each rank is a stage. One item fails on rank 1. With plain messages the later
 * ranks would wait for it for ever; here each of them gets the failure, and goes on with the next
 * item.
 *
 * usage: mpiexec -n RANKS stages, with 2 ranks or more */
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 8, BAD_ITEM = 5, TAG = 0, NEGATIVE = 1 };

static int rank, ranks;

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "stages: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

/* mfut_chain skips this for an item that has failed. */
static int double_it(mfut_future *item, mfut_future *result, void *arg)
{
    (void)arg;
    long value = 0;
    int code = mfut_get(item, &value, sizeof value);
    if (code)
        return code;
    if (value < 0)
        return mfut_set_error(result, NEGATIVE, "rank %d cannot take %ld", rank, value);
    value *= 2;
    return mfut_set_result(result, &value, sizeof value);
}

static mfut_future *start_item(long number)
{
    mfut_future *item;
    if (rank == 0) {
        check(mfut_create(&item));
        check(mfut_set_result(item, &(long){number == BAD_ITEM ? -number : number}, sizeof(long)));
    } else {
        check(mfut_recv_future(rank - 1, TAG, MPI_COMM_WORLD, &item));
        check(mfut_chain(&item, double_it, NULL));
    }
    return item;
}

static void check_item(mfut_future *item, long number)
{
    long value = 0;
    int code = mfut_get(item, &value, sizeof value);
    if (number != BAD_ITEM && (code != MFUT_SUCCESS || value != number << rank))
        die("an item has the wrong value");
    if (number == BAD_ITEM && rank > 0 &&
        (code != NEGATIVE || strcmp(mfut_error_message(item), "rank 1 cannot take -5") != 0))
        die("the failure did not arrive");
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(mfut_init(NULL));
    if (ranks < 2 || ranks > 32)
        die("run it on 2 to 32 ranks");
    mfut_future *items[ITEMS], *sent[ITEMS];
    int next = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    for (int i = 0; i < ITEMS; i++) {
        items[i] = start_item(i);
        check(mfut_send_future(items[i], next, TAG, MPI_COMM_WORLD, &sent[i]));
    }
    check(mfut_wait_all(sent, ITEMS));
    for (int i = 0; i < ITEMS; i++) {
        check_item(items[i], i);
        mfut_release(items[i]);
        mfut_release(sent[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("stages: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return 0;
}
