/* An application in plain MPI that uses the library in merge.h. It has never heard of mfut.
 *
 * usage: mpiexec -n RANKS application */
#include "merge.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MERGES = 2, MOST_VALUES = 1000 };

static int rank, ranks;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "application: rank %d: %s failed\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

/* Deals the numbers below `total` to the ranks, highest first. Gives how many this rank has. */
static int deal(int total, int values[])
{
    int count = 0;
    for (int value = total - 1; value >= 0; value--)
        if (value % ranks == rank)
            values[count++] = value;
    return count;
}

static bool counts_up_to(const merged_list *list, int total)
{
    for (int i = 0; i < list->count; i++)
        if (list->values[i] != i)
            return false;
    return list->count == total;
}

int main(int argc, char **argv)
{
    static const int totals[MERGES] = {MOST_VALUES, 3};
    static int values[MERGES][MOST_VALUES];
    merged_list merged[MERGES];
    MPI_Request requests[MERGES + 1];
    MPI_Status statuses[MERGES + 1];
    merger *m = NULL;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0}); /* any level would do */
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(merger_create(MPI_COMM_WORLD, &m) == 0, "merger_create");
    for (int i = 0; i < MERGES; i++) {
        int count = deal(totals[i], values[i]);
        require(merger_imerge(m, values[i], count, &merged[i], &requests[i]) == 0, "merger_imerge");
    }

    /* Rank 0 sits in MPI_Recv until the last rank has its first result, which takes rank 0's help.
     * As with a collective of MPI's own, that is no deadlock. */
    if (rank == ranks - 1 && rank != 0) {
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else if (rank == 0 && ranks > 1) {
        MPI_Recv(NULL, 0, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    /* The library's requests share an array with one of MPI's. */
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[MERGES]);
    MPI_Waitall(MERGES + 1, requests, statuses);
    for (int i = 0; i < MERGES; i++) {
        require(counts_up_to(&merged[i], totals[i]), "the check of a result");
        free(merged[i].values);
    }

    require(merger_free(m) == 0, "merger_free");
    if (rank == 0)
        printf("library/application: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return 0;
}
